package machine

import (
	"context"

	"github.com/heddle-go/heddle/supervisor"
	"github.com/heddle-go/heddle/task"
)

// Supervised describes a machine as a supervisor's child. Each start uses a
// fresh Spec, so nothing that crashed is carried over; give them one [Name] for
// senders to use. Without a Label, the machine takes id.
//
// The child is ready when Init has returned. When the supervisor stops it, the
// machine drains until the child's shutdown deadline, and is then killed.
func Supervised[S comparable, D, E any](id string, spec func() Spec[S, D, E]) supervisor.Child {
	checkFunc("Supervised", spec == nil)
	return supervisor.Child{ID: id, Run: func(ctx context.Context, ready func()) error {
		spec := spec()
		if spec.Label == "" {
			spec.Label = id
		}
		// The machine's reason is the result, not the scope's, and the machine has
		// stopped before the scope ends, so it is never sent the parent's exit.
		var reason error
		_ = task.Run(ctx, func(s *task.Scope) error {
			m, err := Start(s, spec)
			if err != nil {
				reason = err
				return nil
			}
			ready()
			select {
			case <-m.Done():
			case <-ctx.Done():
				m.drain()
				select {
				case <-m.Done():
				case <-supervisor.StopContext(ctx).Done():
					m.Kill()
					<-m.Done()
				}
			}
			reason = m.Err()
			return nil
		}, task.Label(id))
		return reason
	}}
}
