package machine

import (
	"context"

	"github.com/heddle-go/heddle/abort"
	"github.com/heddle-go/heddle/internal/hook/owner"
	"github.com/heddle-go/heddle/internal/hook/sched"
	"github.com/heddle-go/heddle/internal/support/clock"
	"github.com/heddle-go/heddle/supervisor"
	"github.com/heddle-go/heddle/task"
)

// Supervised describes a machine as a supervisor's child. Each start uses a
// fresh Spec, so nothing that crashed is carried over; give them one [Name] for
// senders to use. Without a Label, the machine takes id.
//
// The child is ready when Init has returned. When the supervisor stops it, the
// machine gets a normal stop, and is killed at the child's shutdown deadline. If it
// has an OnShutdown, the deadline of a [task.Grace] ends it too, if that is earlier.
func Supervised[S comparable, D, E any](id string, spec func() Spec[S, D, E]) supervisor.Child {
	checkFunc("Supervised", spec == nil)
	return supervisor.Child{ID: id, Run: func(ctx context.Context, ready func()) error {
		spec := spec()
		if spec.Label == "" {
			spec.Label = id
		}
		// The scope only gives the machine a parent. Its error would repeat the exit
		// reason, so that is returned instead. The body waits for the machine, since a
		// cancelled scope that is left to stop it would skip the drain.
		var reason error
		_ = task.Run(ctx, func(s *task.Scope) error {
			m, err := Start(s, spec)
			if err != nil {
				reason = err
				return nil
			}
			ready()
			stopped := m.awaitStop(ctx.Done())
			if !stopped {
				m.stopAsChild(ctx)
			}
			reason = m.Err()
			return nil
		}, task.Label(id))
		return reason
	}}
}

// stopAsChild stops the machine of a child whose context, ctx, has been cancelled,
// and waits for it.
func (m *Machine[S, D, E]) stopAsChild(ctx context.Context) {
	deadline, asked := supervisor.StopContext(ctx), clock.Now()
	shutdownLimit := m.options().ShutdownLimit()
	hasOnShutdown := shutdownLimit > 0
	if grace := owner.GraceOf(ctx); grace != nil && hasOnShutdown {
		stopped := m.drainUntil(grace.Over())
		if !stopped && deadline.Err() == nil {
			m.inner().Shutdown(abort.Check(ctx))
		}
	} else {
		m.drain()
	}
	stopped := m.awaitStop(deadline.Done())
	if stopped {
		return
	}

	// By default both limits are five seconds, and their timers fire in either order. The
	// machine's own gives the reason, unless the supervisor's was earlier.
	if hasOnShutdown && clock.Now()-asked >= shutdownLimit {
		m.Exit(ErrShutdownTimeout)
	}
	m.Kill()
	m.awaitStop(nil)
}

// drainUntil gives the machine a normal stop, unless limit has ended already, and waits
// no longer than that. It reports whether the machine has stopped.
func (m *Machine[S, D, E]) drainUntil(limit context.Context) bool {
	if limit.Err() != nil {
		return false
	}
	m.drain()
	return m.awaitStop(limit.Done())
}

// awaitStop waits until the machine has stopped or giveUp, which may be nil, is
// closed. It reports whether the machine has stopped.
func (m *Machine[S, D, E]) awaitStop(giveUp <-chan struct{}) bool {
	_, stopped := sched.Receive("waits for the end of", m.who(), m.Done(), giveUp, nil)
	return stopped
}
