// Package call is the rendezvous between a caller and whoever replies.
//
// A synchronous call's Record is reused, so a Ticket names one use of it, and
// a ticket that turns up late does nothing. A call closes once: it is answered,
// failed or abandoned, whichever comes first.
package call

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/heddle-go/heddle/abort"
	"github.com/heddle-go/heddle/internal/core/waitgraph"
)

// A Record holds the state of one call at a time.
type Record struct {
	// open is the number of the open ticket, 0 once that has been answered, or
	// abandoned. It is set to those two under mu, after the result is written.
	open atomic.Uint64

	mu      sync.Mutex
	slot    any // a *R, for the value
	err     error
	sink    Sink
	keeper  Keeper
	export  Export
	wait    *waitgraph.Wait // of the caller, if that is a callback, until the event is handled
	handled bool
	waiting bool // the caller needs a token on wake

	// The caller's own.
	uses uint64
	wake chan struct{}
	home uint64 // where wake may be used
}

const abandoned = 1<<64 - 1 // such a Record is never reused

// A Ticket is the right to answer one call. The zero Ticket is no call.
type Ticket struct {
	r *Record
	n uint64
}

// A Reply is the representation of machine.Reply.
type Reply[R any] struct{ t Ticket }

// ReplyTo returns the Reply for t, whose call must be for an R.
func ReplyTo[R any](t Ticket) Reply[R] { return Reply[R]{t} }

// Ticket returns r's ticket.
func (r Reply[R]) Ticket() Ticket { return r.t }

// A Sink takes the result of a call that no goroutine is blocked on.
type Sink interface {
	// Closed is called once, with no lock held. If err is nil, the value is in
	// the slot that was given to New.
	Closed(err error)
}

// A Keeper holds a call beyond the callback that first saw it.
type Keeper interface {
	// Forget is called when the call closes, with no lock held.
	Forget(t Ticket, abandoned bool)
}

// New opens a call in r, which must be unused.
func New[R any](r *Record, slot *R, sink Sink) Ticket {
	r.slot, r.sink, r.uses = slot, sink, 1
	r.open.Store(1)
	return Ticket{r, 1}
}

var records = sync.Pool{New: func() any { return new(Record) }}

// Open opens a call whose caller will Await it.
func Open[R any]() Ticket {
	r := records.Get().(*Record)
	if _, ok := r.slot.(*R); !ok {
		r.slot = new(R)
	}
	r.uses++
	r.open.Store(r.uses)
	return Ticket{r, r.uses}
}

// Await waits for the result of a call made with Open, and abandons it if ctx
// ends first. A channel must not pass between synctest bubbles, so one is reused
// only for the same home, which must lie within a bubble; 0 is never the same.
func Await[R any](ctx context.Context, t Ticket, home uint64) (v R, err error) {
	r := t.r
	if t.Open() && r.park(t, home) {
		if done := ctx.Done(); done == nil {
			<-r.wake
		} else {
			select {
			case <-r.wake:
			case <-done:
				if err := abort.Check(ctx); t.Abandon(err) {
					return v, err
				}
				<-r.wake
			}
		}
	}
	slot := r.slot.(*R)
	v, *slot = *slot, v
	err, r.err = r.err, nil
	records.Put(r)
	return v, err
}

// park reports whether the call is still open, and if so asks for a token.
func (r *Record) park(t Ticket, home uint64) bool {
	if r.home != home || home == 0 {
		r.wake, r.home = make(chan struct{}, 1), home
	}
	if !t.lock() {
		return false
	}
	r.waiting = true
	r.mu.Unlock()
	return true
}

// lock takes the record's lock if the call is open.
func (t Ticket) lock() bool {
	if t.r == nil {
		return false
	}
	t.r.mu.Lock()
	if t.r.open.Load() != t.n {
		t.r.mu.Unlock()
		return false
	}
	return true
}

// close ends the call and releases the lock.
func (t Ticket) close(state uint64, err error) {
	r := t.r
	r.endWait()
	sink, keeper, export := r.sink, r.keeper, r.export
	var wake chan struct{}
	if r.waiting {
		wake = r.wake
	}
	r.err, r.keeper, r.export, r.handled, r.waiting = err, nil, nil, false, false
	r.open.Store(state)
	r.mu.Unlock()
	if keeper != nil {
		keeper.Forget(t, state == abandoned)
	}
	if export != nil {
		export.Withdraw()
	}
	if wake != nil {
		wake <- struct{}{}
	} else if sink != nil {
		sink.Closed(err)
	}
}

// Answer closes the call with v, unless it is closed.
func (r Reply[R]) Answer(v R) {
	if r.t.lock() {
		*r.t.r.slot.(*R) = v
		r.t.close(0, nil)
	}
}

// Fail closes the call with err, unless it is closed.
func (t Ticket) Fail(err error) {
	if t.lock() {
		t.close(0, err)
	}
}

// Abandon is Fail on behalf of the caller. It reports whether the call was open.
func (t Ticket) Abandon(err error) bool {
	open := t.lock()
	if open {
		t.close(abandoned, err)
	}
	return open
}

// IsCall reports whether t is not the zero Ticket.
func (t Ticket) IsCall() bool { return t.r != nil }

// Open reports whether the call is yet to be closed.
func (t Ticket) Open() bool { return t.r != nil && t.r.open.Load() == t.n }

// Abandoned reports whether the caller gave up.
func (t Ticket) Abandoned() bool {
	return t.r != nil && t.r.open.Load() == abandoned && t.r.uses == t.n
}

// Sink returns the sink of an open call, or nil.
func (t Ticket) Sink() Sink {
	if !t.lock() {
		return nil
	}
	defer t.r.mu.Unlock()
	return t.r.sink
}

// Keep has k told when the call closes, and records whether its event has been
// handled rather than postponed. It reports false if the call is closed.
func (t Ticket) Keep(k Keeper, handled bool) bool {
	open := t.lock()
	if open {
		t.r.keeper, t.r.handled = k, handled
		if handled {
			t.r.endWait()
		}
		t.r.mu.Unlock()
	}
	return open
}

// Unhandled reports whether the call is open and its event yet to be handled.
func (t Ticket) Unhandled() bool {
	if !t.lock() {
		return false
	}
	defer t.r.mu.Unlock()
	return !t.r.handled
}
