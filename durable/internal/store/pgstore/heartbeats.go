package pgstore

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
)

// cutOffAfter is how long heartbeats may go unread before this process counts as
// cut off, so that it does not take the others' silence for their death.
const cutOffAfter = time.Second

// heartbeats passes hosts' heartbeats through a table, so that they arrive where
// notifications do not.
type heartbeats struct {
	b *backend

	mu        sync.Mutex // guards all below
	unsent    map[hostOfKind][]byte
	listeners map[*heartbeatListener]bool
	readAt    time.Time // when the latest successful read began
}

type hostOfKind struct{ kind, host string }

type heartbeatListener struct {
	kind  string
	hear  func(heartbeat []byte)
	heard map[string]time.Time // when each host's latest was stored
}

func newHeartbeats(b *backend) *heartbeats {
	return &heartbeats{b: b, unsent: map[hostOfKind][]byte{}, listeners: map[*heartbeatListener]bool{}, readAt: time.Now()}
}

func (b *backend) Announce(kind, host string, heartbeat []byte) (connected bool) {
	h := b.heartbeats
	h.mu.Lock()
	defer h.mu.Unlock()
	h.unsent[hostOfKind{kind, host}] = heartbeat
	b.signals.sendSoon.give()
	return len(h.listeners) == 0 || time.Since(h.readAt) < cutOffAfter
}

func (b *backend) Listen(kind string, hear func(heartbeat []byte)) (stop func(), err error) {
	h := b.heartbeats
	listener := &heartbeatListener{kind: kind, hear: hear}
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.listeners) == 0 {
		h.readAt = time.Now()
	}
	h.listeners[listener] = true
	b.poller.ask(pollHeartbeats)
	return func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		delete(h.listeners, listener)
	}, nil
}

func (h *heartbeats) take() map[hostOfKind][]byte {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.unsent) == 0 {
		return nil
	}
	taken := h.unsent
	h.unsent = map[hostOfKind][]byte{}
	return taken
}

// putBack keeps for another try those heartbeats that no later one has replaced.
func (h *heartbeats) putBack(taken map[hostOfKind][]byte) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for who, heartbeat := range taken {
		if h.unsent[who] == nil {
			h.unsent[who] = heartbeat
		}
	}
}

func (h *heartbeats) queue(batch *pgx.Batch, beats map[hostOfKind][]byte) {
	for who, heartbeat := range beats {
		batch.Queue(`INSERT INTO heddle.heartbeats VALUES ($1, $2, $3, clock_timestamp(), $4)
			ON CONFLICT (namespace, kind, host) DO UPDATE SET stored = excluded.stored, data = excluded.data`,
			h.b.namespace, []byte(who.kind), who.host, heartbeat)
	}
}

type heartbeatRow struct {
	Kind   []byte
	Host   string
	Stored time.Time
	Data   []byte
}

// poll gives each listener the recent heartbeats that it has not heard. It holds no
// lock meanwhile, since a listener may answer with a heartbeat of its own.
func (h *heartbeats) poll(ctx context.Context) error {
	if len(h.currentListeners()) == 0 {
		return nil
	}
	began := time.Now()
	rows, err := query(ctx, h.b, pgx.RowToStructByPos[heartbeatRow], `
		SELECT kind, host, stored, data FROM heddle.heartbeats
		WHERE namespace = $1 AND stored > now() - interval '2 seconds' ORDER BY stored`, h.b.namespace)
	if err != nil {
		return err
	}
	for _, listener := range h.currentListeners() {
		listener.hearNew(rows)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.readAt = began
	return nil
}

func (h *heartbeats) currentListeners() []*heartbeatListener {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Collect(maps.Keys(h.listeners))
}

// hearNew runs on the poller, which alone uses l.heard.
func (l *heartbeatListener) hearNew(rows []heartbeatRow) {
	heard := map[string]time.Time{}
	for _, row := range rows {
		if string(row.Kind) != l.kind {
			continue
		}
		heard[row.Host] = row.Stored
		if !row.Stored.Equal(l.heard[row.Host]) {
			l.hear(row.Data)
		}
	}
	l.heard = heard
}
