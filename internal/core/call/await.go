package call

import (
	"context"
	"sync"

	"github.com/heddle-go/heddle/abort"
	"github.com/heddle-go/heddle/internal/hook/sched"
)

// records holds the Records of blocking calls that are over.
var records = sync.Pool{New: func() any { return new(Record) }}

// Open opens a call whose caller will Await it, and then take its Result.
func Open[R any]() Ticket {
	r := records.Get().(*Record)
	if _, ok := r.slot.(*R); !ok {
		r.slot = new(R)
	}
	r.uses++
	r.state.Store(r.uses)
	return Ticket{r, r.uses}
}

// Result returns the result of a call made with Open, which has closed. The ticket's
// Record then serves other calls.
func Result[R any](t Ticket) (R, error) {
	r := t.r
	var zero R
	if r.state.Load() == abandoned {
		return zero, r.err // the Record is not reused
	}
	slot := r.slot.(*R)
	v, err := *slot, r.err
	*slot, r.err = zero, nil
	records.Put(r)
	return v, err
}

// Await returns once a call made with Open has closed. It abandons the call if ctx
// ends first.
//
// A channel must not pass from one synctest bubble to another, so the Record's is
// reused only for the same home. That is any number that stands for something
// within one bubble, or 0 if there is none, which is never the same.
func (t Ticket) Await(ctx context.Context, home uint64) {
	r, done := t.r, ctx.Done()
	if r.home != home || home == 0 || r.watch.isForAnother(done) {
		r.renewWake(home)
	}
	watched := r.watch.count(ctx, done, r)
	if !t.lockIfOpen() {
		return
	}
	r.blocked = true
	r.mu.Unlock()

	if done == nil || watched {
		<-r.wake
		sched.Resume()
		if done == nil || ctx.Err() == nil {
			return
		}
	} else {
		select {
		case <-r.wake:
			sched.Resume()
			return
		case <-done:
			sched.Resume()
		}
	}
	r.home = 0 // a token may still be on its way, so the next call needs a new channel
	t.Abandon(abort.Check(ctx))
}

// renewWake gives r a channel for that home, to which nothing else will send.
func (r *Record) renewWake(home uint64) {
	r.watch.reset()
	r.wake, r.home = make(chan struct{}, 1), home
}
