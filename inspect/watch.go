package inspect

import (
	"context"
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
	lease      = 30 * time.Second
	maxWatches = 16
	maxPayload = 500 // characters
)

type watches struct {
	mu   sync.Mutex
	live []*watch // guarded by mu; the latest to be renewed is last
}

// find returns the watch on the machine with that id, or nil.
func (ws *watches) find(id string) *watch {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	return ws.findLocked(id)
}

func (ws *watches) findLocked(id string) *watch {
	i := slices.IndexFunc(ws.live, func(w *watch) bool { return w.id == id })
	if i < 0 {
		return nil
	}
	return ws.live[i]
}

// expire forgets the watches whose leases have run out.
func (ws *watches) expire() {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	ws.live = slices.DeleteFunc(ws.live, (*watch).detachIfExpired)
}

// renew returns the watch on a machine, attaching one if need be.
func (ws *watches) renew(it *item, payloads bool) *watch {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	w := ws.findLocked(formatID(it.id()))
	ws.live = slices.DeleteFunc(ws.live, func(other *watch) bool { return other == w })
	attached := w != nil && w.extendLease()
	if !attached {
		w = newWatch(it, payloads)
	}
	ws.live = append(ws.live, w)
	if len(ws.live) > maxWatches {
		ws.live[0].detach()
		ws.live = slices.Delete(ws.live, 0, 1)
	}
	return w
}

// A watch is an observer that records one machine's transitions.
type watch struct {
	observe.Nop
	id       string
	source   observe.Source
	payloads bool
	payload  string // of the event in hand; only the machine's callbacks use it

	mu       sync.Mutex // guards the fields below
	detach   func()     // fixed by newWatch
	until    clock.Time // the end of the lease
	detached bool
	record   record
}

func newWatch(it *item, payloads bool) *watch {
	w := &watch{id: formatID(it.id()), source: it.source, payloads: payloads, until: clock.Now() + lease}
	m := it.source.Describe().Machine // the sample may be a while old
	states := append(m.History, m.State)
	for i := 1; i < len(states); i++ {
		// Only the time of the latest is known.
		w.record.add(change{from: nameState(states[i-1]), to: nameState(states[i]), at: m.Since, timed: i == len(states)-1})
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.detach = m.Attach(w)
	return w
}

// extendLease reports false if it is too late for that.
func (w *watch) extendLease() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.until = clock.Now() + lease
	return !w.detached
}

// detachIfExpired reports whether the lease has run out.
func (w *watch) detachIfExpired() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.detached && clock.Now() > w.until {
		w.detached = true
		w.detach()
	}
	return w.detached
}

// Event prints a payload while it still can: OnEvent may give it to another goroutine.
func (w *watch) Event(_ observe.Subject, e observe.Event) (context.Context, func(observe.Outcome)) {
	w.payload = ""
	expired := w.detachIfExpired()
	if !expired && w.payloads {
		w.payload = describe.Value(e.Value, maxPayload)
	}
	return nil, nil
}

func (w *watch) Transition(_ observe.Subject, t observe.Transition) {
	c := change{from: nameState(t.From), to: nameState(t.To), at: clock.Now(), timed: true}
	if !t.ByEnter {
		c.event, c.payload = describe.EventType(t.Event), w.payload
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.record.add(c)
}

func (w *watch) read(current *state) history {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.record.describe(current)
}
