package call

import (
	"context"
	"sync"

	"github.com/heddle-go/heddle/abort"
	"github.com/heddle-go/heddle/internal/hook/sched"
)

// records holds the Records of blocking calls that are over.
var records = sync.Pool{New: func() any { return new(Record) }}

// Open opens a call whose caller will Await it.
func Open[R any]() Ticket {
	r := records.Get().(*Record)
	if _, ok := r.slot.(*R); !ok {
		r.slot = new(R)
	}
	r.uses++
	r.state.Store(r.uses)
	return Ticket{r, r.uses}
}

// Await waits for the result of a call made with Open, and abandons the call if
// ctx ends first.
//
// A channel must not pass from one synctest bubble to another, so the Record's is
// reused only for the same home. That is any number that stands for something
// within one bubble, or 0 if there is none, which is never the same.
func Await[R any](ctx context.Context, t Ticket, home uint64) (R, error) {
	r := t.r
	var zero R
	if t.Open() && t.requestToken(home) && !t.awaitToken(ctx) {
		return zero, r.err // the Record is not reused
	}
	slot := r.slot.(*R)
	v, err := *slot, r.err
	*slot, r.err = zero, nil
	records.Put(r)
	return v, err
}

// requestToken asks for a token on the wake channel when the call closes. It
// reports false if the call has closed already.
func (t Ticket) requestToken(home uint64) bool {
	r := t.r
	if r.home != home || home == 0 {
		r.wake, r.home = make(chan struct{}, 1), home
	}
	if !t.lock() {
		return false
	}
	r.blocked = true
	r.mu.Unlock()
	return true
}

// awaitToken waits for the call to close, and reports false if it abandoned it.
func (t Ticket) awaitToken(ctx context.Context) bool {
	done := ctx.Done()
	if done == nil {
		<-t.r.wake
		sched.Resume()
		return true
	}
	select {
	case <-t.r.wake:
		sched.Resume()
		return true
	case <-done:
		sched.Resume()
	}
	abandoned := t.Abandon(abort.Check(ctx))
	if !abandoned {
		<-t.r.wake // it has closed, so the token is there or on its way
	}
	return !abandoned
}
