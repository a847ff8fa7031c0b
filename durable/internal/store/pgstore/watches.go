package pgstore

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"sync"

	"github.com/jackc/pgx/v5"
)

// watches are those who wait for a record to change. A signal tells them promptly.
// In case it is lost, each poll also compares the versions of their records.
type watches struct {
	b *backend

	mu     sync.Mutex
	byName map[string]map[*watch]bool // guarded by mu; no set is empty
}

type watch struct {
	kind, key string
	changed   func()

	// version is the record's at the latest poll, 0 if there was no record, or
	// notPolled. Only the poller uses it.
	version int64
}

const notPolled = -1

func newWatches(b *backend) *watches {
	return &watches{b: b, byName: map[string]map[*watch]bool{}}
}

// watchName stands for a record in a signal. Should two records share one, a
// watcher only looks once too often.
func watchName(kind, key string) string {
	return strconv.FormatUint(uint64(hashOf([]byte(kind+"\x00"+key))), 36)
}

func (b *backend) Watch(_ context.Context, kind, key string, changed func()) (stop func(), err error) {
	ws := b.watches
	name := watchName(kind, key)
	w := &watch{kind: kind, key: key, changed: changed, version: notPolled}
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if ws.byName[name] == nil {
		ws.byName[name] = map[*watch]bool{}
	}
	ws.byName[name][w] = true
	return func() { ws.remove(name, w) }, nil
}

func (ws *watches) remove(name string, w *watch) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	delete(ws.byName[name], w)
	if len(ws.byName[name]) == 0 {
		delete(ws.byName, name)
	}
}

// changed tells those who watch the record with that name. Their functions do not
// block, and calling them under the lock means that none is called after its stop.
func (ws *watches) changed(name string) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for w := range ws.byName[name] {
		w.changed()
	}
}

func (ws *watches) changedOne(w *watch) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if ws.byName[watchName(w.kind, w.key)][w] {
		w.changed()
	}
}

func (ws *watches) all() []*watch {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	var all []*watch
	for _, set := range ws.byName {
		all = slices.AppendSeq(all, maps.Keys(set))
	}
	return all
}

func (ws *watches) poll(ctx context.Context) error {
	all := ws.all()
	if len(all) == 0 {
		return nil
	}
	names := make([]string, len(all))
	digests := make([][]byte, len(all))
	for i, w := range all {
		names[i] = w.kind
		digests[i] = digestOf(w.key)
	}
	kinds, err := ws.b.findKinds(ctx, names)
	if err != nil {
		return err
	}
	found, err := query(ctx, ws.b, pgx.RowToStructByPos[foundValue], `SELECT * FROM heddle.read_records($1, $2, false)`, kinds, digests)
	if err != nil {
		return err
	}
	versions := make([]int64, len(all))
	for _, f := range found {
		versions[f.Place-1] = f.Version
	}
	for i, w := range all {
		if w.version != versions[i] {
			w.version = versions[i]
			ws.changedOne(w)
		}
	}
	return nil
}
