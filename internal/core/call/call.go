// Package call is where a caller and whoever replies meet.
//
// A call's state is a [Record], and the right to answer it is a [Ticket]. A call
// closes once: it is answered, failed or abandoned, whichever comes first. The
// result goes to a goroutine blocked in [Ticket.Await], or else to a [Sink], which is a
// future or a proxy for another process (address.go).
//
// A blocking call takes its Record from a pool, so that it allocates nothing. A
// Ticket therefore names one use of a Record, and one that turns up late, when
// the Record serves another call, does nothing.
package call

import (
	"sync"
	"sync/atomic"

	"github.com/heddle-go/heddle/internal/core/waitgraph"
)

// A Record holds the state of one call at a time.
type Record struct {
	// state is the number of the open call's ticket, or else closed or abandoned.
	// It changes to those two under mu, after the result has been written, so a
	// caller that sees either may read the result without the lock.
	state atomic.Uint64

	// mu guards what follows while the call is open. Once it has closed, the fields
	// from keeper down are zero, and the rest belong to the caller.
	mu      sync.Mutex
	slot    any // a *R, for the value
	err     error
	sink    Sink // nil for a blocking call
	keeper  Keeper
	export  Export
	claim   *Claim
	watcher func(err error) // of a tracer, or nil
	wait    *waitgraph.Wait // of a caller that is a callback, until the event is handled
	handled bool            // OnEvent has seen the event, and has not postponed it
	blocked bool            // the caller is waiting for a token on wake

	// The caller's own.
	uses  uint64        // calls so far, which is the number of the latest ticket
	wake  chan struct{} // has room for one token
	home  uint64        // where wake may be used; see Await
	watch watch
}

// The states of a Record that has no open call.
const (
	closed    = 0
	abandoned = 1<<64 - 1 // such a Record is never reused, so Abandoned stays true
)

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

// New opens a call in r, which must be unused. Its result goes to sink.
func New[R any](r *Record, slot *R, sink Sink) Ticket {
	r.slot, r.sink, r.uses = slot, sink, 1
	r.state.Store(1)
	return Ticket{r, 1}
}

// lockIfOpen takes the record's lock if the call is open, and reports whether it is.
func (t Ticket) lockIfOpen() bool {
	if t.r == nil {
		return false
	}
	t.r.mu.Lock()
	if t.r.state.Load() != t.n {
		t.r.mu.Unlock()
		return false
	}
	return true
}

// closeAndUnlock ends the call, releases the lock that the caller holds, and then
// tells everyone who is interested.
func (t Ticket) closeAndUnlock(state uint64, err error) {
	r := t.r
	r.endWait()
	if r.claim != nil {
		r.claim = nil
		claimsInUse.Add(-1)
	}
	sink, keeper, export, watcher := r.sink, r.keeper, r.export, r.watcher
	var wake chan struct{}
	if r.blocked {
		wake = r.wake
	}
	r.keeper, r.export, r.handled, r.blocked = nil, nil, false, false
	r.watcher = nil
	r.err = err
	r.state.Store(state) // from here on, the caller may reuse the Record
	r.mu.Unlock()

	if keeper != nil {
		keeper.Forget(t, state == abandoned)
	}
	if export != nil {
		export.Withdraw()
	}
	if watcher != nil {
		watcher(err)
	}
	if wake != nil {
		signal(wake)
	} else if sink != nil {
		sink.Closed(err)
	}
}

// Watch has closed called when the call closes, with its error and no lock held. If
// the call has closed already, it does nothing and reports false.
func (t Ticket) Watch(closed func(err error)) bool {
	if !t.lockIfOpen() {
		return false
	}
	defer t.r.mu.Unlock()
	earlier := t.r.watcher
	if earlier == nil {
		t.r.watcher = closed
		return true
	}
	t.r.watcher = func(err error) {
		earlier(err)
		closed(err)
	}
	return true
}

// Answer closes the call with v, unless it is closed.
func (r Reply[R]) Answer(v R) {
	if r.t.lockIfOpen() {
		*r.t.r.slot.(*R) = v
		r.t.closeAndUnlock(closed, nil)
	}
}

// Fail closes the call with err, unless it is closed.
func (t Ticket) Fail(err error) {
	err = HideNotDelivered(err)
	if t.lockIfOpen() {
		t.closeAndUnlock(closed, err)
	}
}

// FailUndelivered is Fail for a call whose event OnEvent has not seen, and never
// will. The caller's error also matches ErrNotDelivered.
func (t Ticket) FailUndelivered(err error) {
	err = HideNotDelivered(err)
	if t.lockIfOpen() {
		t.closeAndUnlock(closed, &undeliveredError{err, t.r.claim})
	}
}

// Abandon is Fail on behalf of the caller. It reports whether the call was open.
func (t Ticket) Abandon(err error) bool {
	err = HideNotDelivered(err)
	if !t.lockIfOpen() {
		return false
	}
	t.closeAndUnlock(abandoned, err)
	return true
}

// IsCall reports whether t is not the zero Ticket.
func (t Ticket) IsCall() bool { return t.r != nil }

// Open reports whether the call is yet to be closed.
func (t Ticket) Open() bool { return t.r != nil && t.r.state.Load() == t.n }

// Abandoned reports whether the caller gave up.
func (t Ticket) Abandoned() bool {
	return t.r != nil && t.r.state.Load() == abandoned && t.r.uses == t.n
}

// Sink returns the sink of an open call, or nil.
func (t Ticket) Sink() Sink {
	if !t.lockIfOpen() {
		return nil
	}
	defer t.r.mu.Unlock()
	return t.r.sink
}

// Keep has k told when the call closes, and records whether its event has been
// handled rather than postponed. It reports false if the call is closed.
func (t Ticket) Keep(k Keeper, handled bool) bool {
	if !t.lockIfOpen() {
		return false
	}
	defer t.r.mu.Unlock()
	t.r.keeper = k
	t.r.handled = handled
	if handled {
		t.r.endWait()
	}
	return true
}

// Unhandled reports whether the call is open and its event yet to be handled.
func (t Ticket) Unhandled() bool {
	if !t.lockIfOpen() {
		return false
	}
	defer t.r.mu.Unlock()
	return !t.r.handled
}
