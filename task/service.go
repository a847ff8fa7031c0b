package task

import (
	"context"

	"github.com/heddle-go/heddle/internal/hook/observe"
	"github.com/heddle-go/heddle/internal/hook/owner"
	"github.com/heddle-go/heddle/internal/hook/sched"
	"github.com/heddle-go/heddle/internal/support/clock"
	"github.com/heddle-go/heddle/internal/support/panics"
)

// Service starts fn as something that the scope's tasks rely on, and that runs
// until they are done. Its context has the scope's values but is cancelled
// only when its turn to stop comes, newest service first, so a task that is
// winding down can still use it. Its error fails the scope, unless that is
// the cancellation it was sent. Service panics once the scope has ended.
func (s *Scope) Service(fn func(ctx context.Context) error) {
	checkFunc("Service", fn == nil)
	sched.Enter()
	svc := &service{scope: s, fn: fn, since: clock.Now()}
	svc.ctx, svc.cancel = context.WithCancelCause(context.WithoutCancel(s.Context()))
	if err := s.view().Adopt(&svc.entry, svc, false); err != nil {
		svc.cancel(err)
		panic(err)
	}
	sched.Go(sched.Who{Kind: "service", Func: fn, Owner: s.view()}, svc.run)
}

// A service is the [owner.Member] for a function given to Scope.Service.
type service struct {
	entry  owner.Service
	scope  *Scope
	fn     func(context.Context) error
	since  clock.Time
	ctx    context.Context
	cancel context.CancelCauseFunc
}

func (svc *service) run() {
	s := svc.scope
	returned := false
	defer func() {
		if !returned {
			s.childEscaped(panics.ToError[PanicError](recover()))
		}
		svc.cancel(nil)
		s.view().Release(&svc.entry)
	}()
	var err error
	observe.Running(observe.MarkOf(svc), func() {
		err = observe.RunTask(svc.ctx, s.branch.Env.Observers(), s.config.Label, svc.fn, svc.fn)
	})
	if err != nil && !owner.RepeatsCancellation(svc.ctx, err) {
		s.childFailed(err)
	}
	returned = true
}

// Shutdown implements [owner.Member]. A function has only one way to be stopped,
// so a grace period makes no difference to it.
func (svc *service) Shutdown(error) { svc.cancel(context.Cause(svc.scope.ctx)) }

// Describe implements [observe.Source].
func (svc *service) Describe() observe.Node {
	return observe.Node{Service: &observe.Task{Func: svc.fn, Since: svc.since, Cancelled: svc.ctx.Err() != nil, Mark: observe.MarkOf(svc)}}
}

// hasServicesLocked reports whether any service has yet to end. The caller holds
// s.mu.
func (s *Scope) hasServicesLocked() bool {
	return s.extra != nil && s.extra.services.Front() != nil
}

// stopNewestService stops the newest service, with all that stop together with
// it, and waits for them. The caller holds s.mu, which is released for a while.
//
// A normal stop can be overtaken, when the scope is cancelled or its grace period
// ends. The services are then told a second time, with the cause.
func (s *Scope) stopNewestService(g sched.Goroutine) {
	group := s.extra.nextToStop()
	toldNormally := false
	for s.extra.numStopping > 0 {
		s.mu.Unlock()
		until, cause := s.stopCause()
		if cause != nil || !toldNormally {
			for _, member := range group {
				member.Shutdown(cause)
			}
			toldNormally = true
		}
		s.mu.Lock()

		for s.extra.numStopping > 0 {
			s.waitUnlocked(g, until)
			if until != nil {
				break // to ask again
			}
		}
	}
}

// nextToStop marks the newest service as stopping, and returns it. If it is one
// of those that stop together, it does so with all of them, newest first.
func (e *extras) nextToStop() []owner.Member {
	together := e.services.Back().Value.Together
	e.numStopping = 1
	if together {
		e.numStopping = e.numTogether
	}
	group := make([]owner.Member, 0, e.numStopping)
	for entry := range e.services.Backward() {
		if entry.Value.Together != together {
			continue
		}
		entry.Value.Stopping = true
		group = append(group, entry.Value.Member)
		if len(group) == e.numStopping {
			break
		}
	}
	return group
}
