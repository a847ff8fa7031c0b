package inspect

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/heddle-go/heddle/internal/hook/observe"
	"github.com/heddle-go/heddle/internal/support/clock"
	"github.com/heddle-go/heddle/internal/value/describe"
)

// A machine remembers only its last few states. Selecting one attaches a watch,
// which records more, for as long as requests keep renewing its lease. No timer
// ends it: the next event or request after the lease does.
const (
	lease          = 30 * time.Second
	maxWatches     = 16
	maxTransitions = 50
	maxEdges       = 200
	maxEdgeEvents  = 4

	dataWait   = 100 * time.Millisecond
	maxData    = 16 << 10
	maxPayload = 500
)

// selection describes the item with that id in full, or returns nil.
func (in *inspector) selection(ctx context.Context, s *snapshot, id uint64) *selection {
	var it *item
	if i := slices.IndexFunc(s.all, func(it *item) bool { return it.id() == id }); i >= 0 {
		it = s.all[i]
	} else if w := in.watches.find(id); w != nil { // it has stopped: show how
		it = snapshotOf(w.source)
		s.shape(it)
	} else {
		return nil
	}
	sel := &selection{node: s.tree(it)}
	sel.Path = it.path()
	if it.Machine == nil {
		return sel
	}
	sel.Transitions, sel.Edges = in.watches.renew(it, in.payloads).read()
	if in.payloads {
		ctx, cancel := context.WithTimeout(ctx, dataWait)
		defer cancel()
		err := it.Machine.Data(ctx, func(data any) {
			if _, prints := data.(fmt.Stringer); !prints {
				data = reflect.ValueOf(data).Elem() // or a map or a string would print as an address
			}
			sel.Data = describe.Value(data, maxData)
		})
		sel.DataError = s.errorText(err)
	}
	return sel
}

type watches struct {
	mu   sync.Mutex
	live []*watch // the latest to be renewed is last
}

func (ws *watches) find(id uint64) *watch {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if i := ws.index(id); i >= 0 {
		return ws.live[i]
	}
	return nil
}

func (ws *watches) index(id uint64) int {
	return slices.IndexFunc(ws.live, func(w *watch) bool { return w.id == id })
}

func (ws *watches) expire() {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	ws.live = slices.DeleteFunc(ws.live, (*watch).expired)
}

// renew returns the watch on a machine, attaching one if need be.
func (ws *watches) renew(it *item, payloads bool) *watch {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	var w *watch
	if i := ws.index(it.id()); i >= 0 {
		w = ws.live[i]
		ws.live = slices.Delete(ws.live, i, i+1)
	}
	if w == nil || !w.extend() {
		w = newWatch(it, payloads)
	}
	if ws.live = append(ws.live, w); len(ws.live) > maxWatches {
		ws.live[0].detach()
		ws.live = slices.Delete(ws.live, 0, 1)
	}
	return w
}

type watch struct {
	observe.Nop
	id       uint64
	source   observe.Source
	payloads bool
	payload  string // of the event in hand; the machine's

	mu     sync.Mutex // guards all below
	detach func()     // fixed by newWatch
	until  clock.Time
	over   bool
	recent []record
	edges  []edge
}

type record struct {
	transition
	at    clock.Time
	timed bool
}

func newWatch(it *item, payloads bool) *watch {
	w := &watch{id: it.id(), source: it.source, payloads: payloads, until: clock.Now() + lease}
	m := it.source.Describe().Machine // the sample may be a while old
	states := append(m.History, m.State)
	for i := 1; i < len(states); i++ {
		t := transition{From: observe.StateName(states[i-1]), To: observe.StateName(states[i])}
		w.add(record{t, m.Since, i == len(states)-1})
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.detach = m.Attach(w)
	return w
}

func (w *watch) extend() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.until = clock.Now() + lease
	return !w.over
}

// expired detaches the watch if its lease has run out.
func (w *watch) expired() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.over && clock.Now() > w.until {
		w.over = true
		w.detach()
	}
	return w.over
}

// Event prints a payload while it still can: OnEvent may give it to another goroutine.
func (w *watch) Event(_ observe.Subject, e observe.Event) (context.Context, func(observe.Outcome)) {
	if w.payload = ""; !w.expired() && w.payloads {
		w.payload = describe.Value(e.Value, maxPayload)
	}
	return nil, nil
}

func (w *watch) Transition(_ observe.Subject, t observe.Transition) {
	r := record{transition{From: observe.StateName(t.From), To: observe.StateName(t.To)}, clock.Now(), true}
	if !t.ByEnter {
		r.Event, r.Payload = describe.EventType(t.Event), w.payload
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.add(r)
}

func (w *watch) add(r record) {
	if w.recent = append(w.recent, r); len(w.recent) > maxTransitions {
		w.recent = w.recent[1:]
	}
	i := slices.IndexFunc(w.edges, func(e edge) bool { return e.From == r.From && e.To == r.To })
	if i < 0 {
		if len(w.edges) == maxEdges {
			w.edges = w.edges[1:]
		}
		i, w.edges = len(w.edges), append(w.edges, edge{From: r.From, To: r.To})
	}
	e := &w.edges[i]
	if e.Count++; r.Event != "" && len(e.Events) < maxEdgeEvents && !slices.Contains(e.Events, r.Event) {
		e.Events = append(e.Events, r.Event)
	}
}

func (w *watch) read() (transitions []transition, edges []edge) {
	w.mu.Lock()
	defer w.mu.Unlock()
	now := clock.Now()
	for _, r := range w.recent {
		if r.timed {
			r.Ago = new(inSeconds(now - r.at))
		}
		transitions = append(transitions, r.transition)
	}
	return transitions, slices.Clone(w.edges)
}
