package machinetest

import (
	"context"
	"errors"
	"fmt"

	"github.com/heddle-go/heddle/internal/core/drive"
	"github.com/heddle-go/heddle/internal/core/lifecycle"
	"github.com/heddle-go/heddle/machine"
)

// notLive has the parts of a machine.Process that a machine with no goroutine
// cannot offer.
type notLive struct{ unexportedMethods }

// unexportedMethods is embedded only for those of a machine.Process, through which
// machine.Link and package inspect learn that it is not live.
type unexportedMethods interface{ machine.Process }

func newNotLive() notLive { return notLive{drive.NotLive()} }

var errNoDebugPlane = fmt.Errorf("machinetest: a machine under test has no debug plane: %w", errors.ErrUnsupported)

// Status fails with [errors.ErrUnsupported].
func (notLive) Status(context.Context) (machine.Status, error) {
	return machine.Status{}, errNoDebugPlane
}

// Suspend fails with [errors.ErrUnsupported].
func (notLive) Suspend(context.Context) error { return errNoDebugPlane }

// Resume fails with [errors.ErrUnsupported].
func (notLive) Resume(context.Context) error { return errNoDebugPlane }

// A process is what Entry.Process returns in a machine under test. A callback can
// stop its own machine through it, but cannot wait for that.
type process[S comparable, D, E any] struct {
	notLive
	runner *runner[S, D, E]
	done   chan struct{} // nil in a search, where no other goroutine could wait for it
}

func (p *process[S, D, E]) Exit(reason error) {
	if reason != nil {
		p.runner.host.Signalled()
		p.runner.life.Exit(reason, lifecycle.BySignal)
	}
}

func (p *process[S, D, E]) Kill() {
	p.runner.host.Signalled()
	p.runner.life.Exit(machine.ErrKilled, lifecycle.ByKill)
}

func (p *process[S, D, E]) Stop(ctx context.Context) error {
	p.runner.host.Signalled()
	p.runner.life.Drain()
	return p.Wait(ctx)
}

func (p *process[S, D, E]) Done() <-chan struct{} { return p.done }

func (p *process[S, D, E]) hasStopped() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

func (p *process[S, D, E]) Err() error {
	if !p.hasStopped() {
		return nil
	}
	return p.runner.reason
}

func (p *process[S, D, E]) Wait(context.Context) error {
	if !p.hasStopped() {
		return fmt.Errorf("%w: a machine under test cannot stop while it is waited for", machine.ErrCallCycle)
	}
	return p.runner.reason
}
