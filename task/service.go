package task

import (
	"context"

	"github.com/heddle-go/heddle/abort"
	"github.com/heddle-go/heddle/internal/hook/observe"
	"github.com/heddle-go/heddle/internal/hook/owner"
	"github.com/heddle-go/heddle/internal/support/clock"
)

// Service starts fn as something that the scope's tasks rely on, and that runs
// until they are done. Its context has the scope's values but is cancelled
// only when its turn to stop comes, newest service first, so a task that is
// winding down can still use it. Its error fails the scope, unless that is
// the cancellation it was sent. Service panics once the scope has ended.
func (s *Scope) Service(fn func(ctx context.Context) error) {
	checkFunc("Service", fn == nil)
	v := &service{scope: s, fn: fn, since: clock.Now()}
	v.ctx, v.cancel = context.WithCancelCause(context.WithoutCancel(s.Context()))
	if err := (*hooks)(s).Adopt(&v.place, v, false); err != nil {
		v.cancel(err)
		panic(err)
	}
	go v.run()
}

type service struct {
	place  owner.Service
	scope  *Scope
	fn     func(context.Context) error
	since  clock.Time
	ctx    context.Context
	cancel context.CancelCauseFunc
}

func (v *service) run() {
	returned := false
	defer func() {
		if !returned {
			v.scope.childEscaped(escaped(recover()))
		}
		v.cancel(nil)
		(*hooks)(v.scope).Release(&v.place)
	}()
	err := observe.RunTask(v.ctx, v.scope.branch.Env.Observers(), v.scope.config.Label, v.fn, v.fn)
	if err != nil && !owner.Echo(v.ctx, err) {
		v.scope.childFailed(err)
	}
	returned = true
}

func (v *service) Shutdown(cause error) {
	if cause != nil {
		cause = context.Cause(v.scope.ctx)
	}
	v.cancel(cause)
}

func (v *service) Describe() observe.Node {
	return observe.Node{Service: &observe.Task{Func: v.fn, Since: v.since, Cancelled: v.ctx.Err() != nil}}
}

// stopNewest stops the newest service, with all that stop together with it,
// and reports false if there is none. The caller holds s.mu, which is released
// during the wait.
func (s *Scope) stopNewest() bool {
	r := s.rare
	if r == nil || r.services.Back() == nil {
		return false
	}
	var group []owner.Member
	tell := func(e *owner.Service) {
		e.Value.Told = true
		group = append(group, e.Value.Member)
	}
	if newest := r.services.Back(); !newest.Value.Together {
		tell(newest)
	} else {
		for e := range r.services.Backward() {
			if e.Value.Together {
				if tell(e); len(group) == r.together {
					break
				}
			}
		}
	}
	r.told = len(group)

	shutdown := func() (cause error) {
		s.mu.Unlock()
		defer s.mu.Lock()
		cause = abort.Check(s.ctx)
		for _, m := range group {
			m.Shutdown(cause)
		}
		return cause
	}
	cause := shutdown()
	for r.told > 0 {
		switch {
		case cause != nil:
			s.pause(nil)
		case s.ctx.Err() != nil:
			cause = shutdown()
		default:
			s.pause(s.ctx.Done())
		}
	}
	return true
}
