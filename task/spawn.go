package task

import (
	"context"

	"github.com/heddle-go/heddle/abort"
	"github.com/heddle-go/heddle/internal/hook/owner"
	"github.com/heddle-go/heddle/internal/hook/sched"
)

// funcJob is the task of Go. Being a func, it becomes a Job without allocating.
type funcJob func(context.Context) error

func (f funcJob) Run(ctx context.Context) error { return f(ctx) }
func (f funcJob) Settle(error)                  {}
func (f funcJob) Func() any                     { return f }

// A wrapperJob is a task of this package's that calls a function of the user's.
// The inspector shows it by the name of that function.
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
	sched.Enter()
	s.mu.Lock()
	live := !s.ended && s.ctx.Err() == nil
	hasSlot := !s.full() || s.slotComing()
	if !live || !hasSlot {
		s.mu.Unlock()
		return false
	}
	s.tasks++
	s.admitAndUnlock(funcJob(fn))
	return true
}

// spawn adds a task of any kind to the scope.
func (s *Scope) spawn(job owner.Job) {
	sched.Enter()
	s.mu.Lock()
	if s.ended {
		s.mu.Unlock()
		panic(s.errEnded())
	}
	s.tasks++
	switch {
	case s.config.Limit > 0 && s.ctx.Err() != nil:
		s.mu.Unlock()
		s.skipWithoutBlocking(job, abort.Check(s.ctx))
	case s.full():
		s.enqueue(queuedTask{job: job})
		s.mu.Unlock()
	default:
		s.admitAndUnlock(job)
	}
}

// admitAndUnlock gives job a slot and starts it. The caller holds s.mu, and
// admitAndUnlock releases it, so that no goroutine is started under the lock.
func (s *Scope) admitAndUnlock(job owner.Job) {
	s.active++
	// The first test is much cheaper than the second, and usually spares it.
	if _, plain := job.(funcJob); !plain {
		if placed, ok := job.(owner.Placed); ok {
			s.mu.Unlock()
			placed.Launch()
			return
		}
	}
	s.makeReady(job)
	s.callSpareAndUnlock()
}

// freeSlots frees the slots of the tasks that r has ended. The caller holds s.mu,
// which may be released for a while, and must then see to any task made ready.
func (s *Scope) freeSlots(r *runner) {
	n := r.begun
	r.begun = 0
	s.active -= n
	if s.countsAsSettling(r.job) {
		s.settling.Add(-1)
	}
	if s.queueLen() > 0 && !s.full() {
		s.passSlotOn()
	}
	s.tasksEnded(n)
}

// tasksEnded ends the scope's wait for n tasks. The caller holds s.mu.
func (s *Scope) tasksEnded(n int) {
	s.tasks -= n
	if s.tasks == 0 {
		s.wakeCloser()
	}
}
