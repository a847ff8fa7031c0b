package machine

import (
	"context"
	"errors"

	"github.com/heddle-go/heddle/abort"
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

	proc() *proc
}

func (m *Machine[S, D, E]) proc() *proc { return &m.p }

// Stop drains the machine and stops it normally: it is resumed, refuses new
// sends, handles what it has accepted and what that injects, waits for no
// timeout or task, and drops what stays postponed. Stop then waits as Wait
// does; ctx bounds only that wait.
func (m *Machine[S, D, E]) Stop(ctx context.Context) error {
	m.drain()
	return m.p.wait(ctx, "Stop")
}

// Exit sends an exit signal, which stops the machine abnormally, with no drain,
// once the callback in progress has returned. That callback's context is
// cancelled unless the machine traps exits. A nil reason does nothing.
func (m *Machine[S, D, E]) Exit(reason error) {
	if reason != nil {
		m.inner().exit(reason, bySignal)
	}
}

// Kill is an Exit with [ErrKilled] that cannot be trapped, and that also cancels
// the context of OnStop.
func (m *Machine[S, D, E]) Kill() { m.inner().exit(ErrKilled, byKill) }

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

func (p *proc) result() (known bool, reason error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.phase != stopped {
		return false, nil
	}
	return true, p.reason()
}

func (p *proc) done() <-chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	r := p.rarely()
	if r.done == nil {
		if r.done = make(chan struct{}); p.over {
			close(r.done)
		}
	}
	return r.done
}

func (p *proc) closeDone() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.over = true; p.rare != nil && p.rare.done != nil {
		close(p.rare.done)
	}
}

func (p *proc) wait(ctx context.Context, op string) error {
	done := p.done()
	if known, _ := p.result(); !known {
		wait, err := p.block(ctx, op)
		if err != nil {
			return err
		}
		defer wait.End()
	}
	select {
	case <-done:
	case <-ctx.Done():
	}
	known, reason := p.result()
	if !known {
		return abort.Check(ctx)
	}
	if errors.Is(context.Cause(ctx), reason) {
		<-done // its failure is what cancelled ctx, a moment before Done closes
	}
	return reason
}

// Link ties two machines together: an abnormal stop of either, even a past
// one, is an exit signal to the other, with the same reason.
func Link(a, b Process) {
	if a == nil || b == nil {
		panic("machine: Link with a nil Process")
	}
	for _, p := range [...]Process{a, b} {
		if _, ok := p.(interface{ StandIn() }); ok {
			panic("machine: Link with a machine that is not live, such as one under machinetest")
		}
	}
	p, q := a.proc(), b.proc()
	if p == q {
		return
	}
	// Whichever stops first takes itself out of the other's links. If that was
	// before the link was whole, it is done for it here.
	p.link(q)
	q.link(p)
	p.relay(q)
	q.relay(p)
}

func (p *proc) link(to *proc) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.phase == stopped {
		return
	}
	r := p.rarely()
	if r.links == nil {
		r.links = make(map[*proc]struct{})
	}
	r.links[to] = struct{}{}
}

// relay tells to that p has stopped, if it has.
func (p *proc) relay(to *proc) {
	known, reason := p.result()
	if !known {
		return
	}
	to.mu.Lock()
	if to.rare != nil {
		delete(to.rare.links, p)
	}
	to.mu.Unlock()
	if p.failed {
		to.typed().exit(reason, bySignal)
	}
}

func (p *proc) leave(links map[*proc]struct{}) {
	for to := range links {
		p.relay(to)
	}
}
