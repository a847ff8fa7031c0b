package machinetest

import (
	"context"
	"errors"
	"fmt"

	"github.com/heddle-go/heddle/machine"
)

// A process stands in for the machine in Entry.Process. A callback can stop its
// own machine through it, but there is no goroutine to wait for or suspend.
type process[S comparable, D, E any] struct {
	machine.Process // drive.NotLive: only for the unexported methods
	runner          *runner[S, D, E]
	done            chan struct{}
}

var errNoDebugPlane = fmt.Errorf("machinetest: a machine under test has no debug plane: %w", errors.ErrUnsupported)

func (p *process[S, D, E]) Exit(reason error) {
	if reason != nil {
		p.runner.host.signalled()
		p.runner.exit.CompareAndSwap(nil, &reason)
	}
}

func (p *process[S, D, E]) Kill()                 { p.Exit(machine.ErrKilled) }
func (p *process[S, D, E]) Done() <-chan struct{} { return p.done }

func (p *process[S, D, E]) Stop(ctx context.Context) error {
	p.runner.host.signalled()
	p.runner.draining.Store(true)
	return p.Wait(ctx)
}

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

func (p *process[S, D, E]) Status(context.Context) (machine.Status, error) {
	return machine.Status{}, errNoDebugPlane
}

func (p *process[S, D, E]) Suspend(context.Context) error { return errNoDebugPlane }
func (p *process[S, D, E]) Resume(context.Context) error  { return errNoDebugPlane }
