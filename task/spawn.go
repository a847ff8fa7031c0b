package task

import (
	"context"

	"github.com/heddle-go/heddle/abort"
	"github.com/heddle-go/heddle/internal/hook/owner"
)

// funcJob is the task of Go. Being a func, it becomes a Job without allocating.
type funcJob func(context.Context) error

func (f funcJob) Run(ctx context.Context) error { return f(ctx) }
func (f funcJob) Settle(error)                  {}
func (f funcJob) Func() any                     { return f }

// A wrapperJob goes by the name of the user's function that it calls.
type wrapperJob struct {
	wrapped any
	funcJob
}

func (j wrapperJob) Func() any { return j.wrapped }

// Go starts fn as a task of the scope, and never blocks: behind a [Limit] the
// task is queued. With no limit it runs even if the scope is cancelled. Go
// panics once the scope has ended.
func (s *Scope) Go(fn func(ctx context.Context) error) {
	checkFunc("Go", fn == nil)
	s.spawn(funcJob(fn))
}

// TryGo is [Scope.Go] if the scope has a free slot and is neither cancelled
// nor ended. It reports whether it started fn.
func (s *Scope) TryGo(fn func(ctx context.Context) error) bool {
	checkFunc("TryGo", fn == nil)
	s.mu.Lock()
	if s.ended || s.ctx.Err() != nil || s.full() && !s.slotComing() {
		s.mu.Unlock()
		return false
	}
	s.tasks++
	s.admit(funcJob(fn))
	return true
}

func (s *Scope) spawn(job owner.Job) {
	s.mu.Lock()
	if s.ended {
		s.mu.Unlock()
		panic(s.errEnded())
	}
	s.tasks++
	switch {
	case s.config.Limit > 0 && s.ctx.Err() != nil:
		s.mu.Unlock()
		if err := abort.Check(s.ctx); s.config.Report == nil {
			s.skip(job, err)
		} else {
			go s.skip(job, err) // the report may block, or want a lock that the caller holds
		}
	case s.full():
		s.enqueue(waiter{job: job})
		s.mu.Unlock()
	default:
		s.admit(job)
	}
}

// admit gives job a slot and starts it. It is called with s.mu held, and
// releases it.
func (s *Scope) admit(job owner.Job) {
	s.active++
	if _, plain := job.(funcJob); !plain {
		if p, ok := job.(owner.Placed); ok {
			s.mu.Unlock()
			p.Launch()
			return
		}
	}
	s.makeReady(job)
	s.unlockAndStaff()
}

// vacate frees the slots of the tasks that r has ended. The caller holds s.mu,
// which vacate may release for a while, and must see to ready afterwards.
func (s *Scope) vacate(r *runner) {
	n := r.ended
	r.ended = 0
	s.active -= n
	if s.announces(r.job) {
		s.leaving.Add(-1)
	}
	if s.rare != nil && s.rare.queued > 0 && !s.full() {
		s.promote()
	}
	s.forget(n)
}

// forget ends the scope's wait for n tasks. The caller holds s.mu.
func (s *Scope) forget(n int) {
	if s.tasks -= n; s.tasks == 0 {
		s.prompt()
	}
}
