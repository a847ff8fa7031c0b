package task

import (
	"context"

	"github.com/heddle-go/heddle/abort"
	"github.com/heddle-go/heddle/internal/clock"
	"github.com/heddle-go/heddle/internal/list"
	"github.com/heddle-go/heddle/internal/owner"
)

// How a task gets to run:
//
//  1. With a free slot it joins Scope.ready. Otherwise it waits behind the
//     limit (limit.go), and joins ready when a slot passes to it.
//  2. While ready is not empty, one spare goroutine is on its way to it.
//  3. A goroutine takes tasks from ready until there are none, and starts a
//     new spare before running one if it leaves others behind.
//
// So tasks that end quickly share a goroutine, and those that block get one each.

// funcJob is the task of Go. Being a func, it becomes a Job without allocating.
type funcJob func(context.Context) error

func (f funcJob) Run(ctx context.Context) error { return f(ctx) }
func (f funcJob) Settle(error)                  {}
func (f funcJob) Func() any                     { return f }

// running is what the inspector sees of a task.
type running struct {
	job   owner.Job
	since clock.Time
}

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
	if s.ended || s.ctx.Err() != nil || s.full() {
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
		s.skip(job, abort.Check(s.ctx))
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
	s.ready.Push(job)
	s.unlockAndStaff()
}

// unlockAndStaff releases s.mu, and keeps the promise of step 2.
func (s *Scope) unlockAndStaff() {
	if s.spare || s.ready.Len() == 0 {
		s.mu.Unlock()
		return
	}
	s.spare, s.stamp = true, clock.Now()
	s.mu.Unlock()
	go s.work(true)
}

// work runs ready tasks until there are none.
func (s *Scope) work(spare bool) {
	s.mu.Lock()
	if spare {
		s.spare = false
	}
	if s.ready.Len() == 0 {
		s.mu.Unlock()
		return
	}
	r := new(list.Element[running])
	s.runners.PushBack(r)
	for s.ready.Len() > 0 {
		r.Value = running{s.ready.Pop(), s.stamp}
		s.unlockAndStaff()
		if !s.execute(r) {
			return
		}
	}
	s.runners.Remove(r)
	s.mu.Unlock()
}

// execute runs r's task and frees its slot. It returns true, with s.mu held, if
// the task returned. Otherwise r has been retired and the lock is not held.
func (s *Scope) execute(r *list.Element[running]) (returned bool) {
	job := r.Value.job
	defer func() {
		if !returned {
			err := escaped(recover())
			s.childEscaped(err)
			job.Settle(err)
			s.mu.Lock()
			s.runners.Remove(r)
			s.vacate()
			s.unlockAndStaff()
		}
	}()
	var err error
	if s.branch.Env.Observers() == nil {
		err = job.Run((*hooks)(s))
	} else {
		err = s.observed(job)
	}
	if err != nil {
		s.childFailed(err)
	}
	job.Settle(err) // second, so that whoever it wakes cannot fail the scope first
	s.mu.Lock()
	s.vacate()
	return true
}

func (s *Scope) observed(job owner.Job) error {
	for _, o := range s.branch.Env.Observers() {
		if end := o.Task((*hooks)(s), s.config.Label, job.Func()); end != nil {
			defer end()
		}
	}
	return job.Run((*hooks)(s))
}

// vacate ends a task that had a slot. The caller holds s.mu, which vacate may
// release for a while, and must see to ready afterwards.
func (s *Scope) vacate() {
	s.active--
	if s.rare != nil && s.rare.queued > 0 {
		s.promote()
	}
	s.forget(1)
}

// forget ends the scope's wait for n tasks. The caller holds s.mu.
func (s *Scope) forget(n int) {
	if s.tasks -= n; s.tasks == 0 {
		s.prompt()
	}
}
