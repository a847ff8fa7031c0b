package machinetest

import (
	"context"
	"slices"
	"sync"

	"github.com/heddle-go/heddle/abort"
)

// A Recorder is a [machine.Ref] that keeps what is sent to it, to stand in for
// the machines that the one under test talks to. The zero Recorder is ready for
// use, from any goroutine.
type Recorder[E any] struct {
	// OnSend, if set, sees each event first. It may answer a call, or return an
	// error, which refuses the event.
	OnSend func(ev E) error

	mu     sync.Mutex
	events []E
}

// Send records ev, unless ctx has ended or OnSend refuses it.
func (r *Recorder[E]) Send(ctx context.Context, ev E) error {
	if err := abort.Check(ctx); err != nil {
		return err
	}
	return r.TrySend(ev)
}

// TrySend records ev, unless OnSend refuses it.
func (r *Recorder[E]) TrySend(ev E) error {
	if r.OnSend != nil {
		if err := r.OnSend(ev); err != nil {
			return err
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.events = append(r.events, ev)
	return nil
}

// Events returns what has been recorded, in order.
func (r *Recorder[E]) Events() []E {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.events)
}

// Take is Events, and forgets them.
func (r *Recorder[E]) Take() []E {
	r.mu.Lock()
	defer r.mu.Unlock()
	events := r.events
	r.events = nil
	return events
}
