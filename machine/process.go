package machine

import (
	"context"
	"errors"

	"github.com/heddle-go/heddle/abort"
	"github.com/heddle-go/heddle/internal/core/lifecycle"
	"github.com/heddle-go/heddle/internal/core/waitgraph"
	"github.com/heddle-go/heddle/internal/hook/observe"
	"github.com/heddle-go/heddle/internal/hook/sched"
)

// A Process is a machine of any type: every *[Machine] is one, and documents
// these methods.
type Process interface {
	Stop(ctx context.Context) error
	Exit(reason error)
	Kill()
	Done() <-chan struct{}
	Err() error
	Wait(ctx context.Context) error

	Status(ctx context.Context) (Status, error)
	Suspend(ctx context.Context) error
	Resume(ctx context.Context) error

	observe.Locatable

	// proc returns nil if the machine is not live. A test driver's Process gets the
	// unexported methods by embedding a zero Machine.
	proc() *proc
}

func (m *Machine[S, D, E]) proc() *proc {
	if m.p.scope == nil {
		return nil
	}
	return &m.p
}

// locatable is what a Machine embeds so that package inspect can get from a Process to
// its node in the tree, with no method that users would see.
type locatable = observe.Located[processLocator]

type processLocator struct{}

func (processLocator) Locate(process observe.Locatable) observe.Source {
	p := process.(Process).proc()
	if p == nil {
		return nil
	}
	return p.machine()
}

// Stop drains the machine and stops it normally: it is resumed, refuses new
// sends, handles what it has accepted and what that injects, waits for no
// timeout or task, and drops what stays postponed. With [Spec.OnShutdown] it goes
// on instead, until a step stops it.
//
// Stop then waits as Wait does; ctx bounds only that wait.
func (m *Machine[S, D, E]) Stop(ctx context.Context) error {
	sched.Yield("stops", m.who())
	m.drain()
	return m.p.wait(ctx, "Stop")
}

// Exit sends an exit signal, which stops the machine abnormally, with no drain,
// once the callback in progress has returned. Unless the machine traps exits,
// that callback's context is cancelled and what the machine owns is closed, both
// at once. A nil reason does nothing.
func (m *Machine[S, D, E]) Exit(reason error) {
	if reason != nil {
		sched.Enter()
		m.inner().Exit(reason, lifecycle.BySignal)
	}
}

// Kill is an Exit with [ErrKilled] that cannot be trapped, and that also cancels
// the context of OnStop. If the machine is stopping already, it cancels that of
// OnExit too.
func (m *Machine[S, D, E]) Kill() {
	sched.Enter()
	m.inner().Exit(ErrKilled, lifecycle.ByKill)
}

// Done returns a channel that is closed once the machine has stopped: its
// children have ended, OnStop has returned and its name is free.
func (m *Machine[S, D, E]) Done() <-chan struct{} { return m.p.done() }

// Err returns the exit reason once the machine has stopped, and nil until then.
// It stays nil after a normal stop.
func (m *Machine[S, D, E]) Err() error {
	_, reason := m.p.result()
	return reason
}

// Wait waits for the machine to stop and returns its exit reason, unless ctx
// ends first.
func (m *Machine[S, D, E]) Wait(ctx context.Context) error { return m.p.wait(ctx, "Wait") }

// result returns the exit reason, if the machine has stopped.
func (p *proc) result() (known bool, reason error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.status.Phase() != lifecycle.Stopped {
		return false, nil
	}
	return true, p.status.Reason()
}

// done returns the channel of Done, which is made only if somebody asks for it.
func (p *proc) done() <-chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	r := p.needExtras()
	if r.done == nil {
		r.done = make(chan struct{})
		if p.doneClosed {
			close(r.done)
		}
	}
	return r.done
}

func (p *proc) closeDone() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.doneClosed = true
	if p.extras != nil && p.extras.done != nil {
		close(p.extras.done)
	}
}

// wait is Wait. op names the caller's method, for a report of a call cycle.
func (p *proc) wait(ctx context.Context, op string) error {
	sched.Enter()
	done := p.done()
	if known, _ := p.result(); !known {
		wait, err := waitgraph.Begin(ctx, op, p)
		if err != nil {
			return err
		}
		defer wait.End()
	}
	observe.Waiting(p.mark(), observe.InWait, func() { sched.Receive("waits for the end of", p.who(), done, ctx.Done(), nil) })
	known, reason := p.result()
	if !known {
		return abort.Check(ctx)
	}
	if errors.Is(context.Cause(ctx), reason) {
		// The machine's failure has cancelled ctx, a moment before Done closes. The
		// caller may rely on Done being closed once it has the reason.
		sched.Await("waits for the end of", p.who(), done)
	}
	return reason
}
