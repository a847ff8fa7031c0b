package task

import (
	"context"

	"github.com/heddle-go/heddle/abort"
	"github.com/heddle-go/heddle/internal/container/list"
	"github.com/heddle-go/heddle/internal/hook/owner"
	"github.com/heddle-go/heddle/internal/support/clock"
)

// A waiter is a task behind the limit.
type waiter struct {
	job    owner.Job
	answer chan error // for GoWait, whose task is not the scope's until it has a slot
}

// GoWait is [Scope.Go] that first waits for a slot, in turn with queued tasks,
// which slows a producer to the pace of its work. If ctx ends first, or a scope
// with a [Limit] is cancelled, fn is not run, GoWait returns that cancellation
// and the scope is not failed. Once the scope has ended it returns [ErrEnded].
func (s *Scope) GoWait(ctx context.Context, fn func(ctx context.Context) error) error {
	checkFunc("GoWait", fn == nil)
	return s.spawnWait(ctx, funcJob(fn))
}

func (s *Scope) spawnWait(ctx context.Context, job owner.Job) error {
	err := abort.Check(ctx)
	s.mu.Lock()
	switch {
	case s.ended:
		err = s.errEnded()
	case err == nil && s.config.Limit > 0:
		err = abort.Check(s.ctx)
	}
	if err != nil {
		s.mu.Unlock()
		return err
	}
	s.tasks++
	if !s.full() {
		s.admit(job)
		return nil
	}
	answer := make(chan error, 1)
	w := s.enqueue(waiter{job, answer})
	s.mu.Unlock()

	select {
	case err := <-answer:
		return err
	case <-ctx.Done():
	}
	s.mu.Lock()
	withdrawn := s.rare.waiting.Remove(w)
	if withdrawn {
		s.rare.queued--
		s.forget(1)
	}
	s.mu.Unlock()
	if withdrawn {
		return abort.Check(ctx)
	}
	return <-answer
}

// full reports whether every slot is taken. The caller holds s.mu.
func (s *Scope) full() bool { return s.config.Limit > 0 && s.active >= s.config.Limit }

// announces reports whether job can be seen to end before its slot is free, and
// so is counted in s.leaving from its Settle until then.
func (s *Scope) announces(job owner.Job) bool {
	if s.config.Limit == 0 {
		return false
	}
	_, plain := job.(funcJob)
	return !plain
}

// announce comes before the Settle of a task that has a slot, and vacate after.
func (s *Scope) announce(job owner.Job) {
	if s.announces(job) {
		s.leaving.Add(1)
	}
}

// slotComing reports whether a slot that nobody is queued for is held by a task
// that has returned. TryGo takes that one early, or it could fail just after an
// Await. The caller holds s.mu.
func (s *Scope) slotComing() bool {
	return s.active-int(s.leaving.Load()) < s.config.Limit && (s.rare == nil || s.rare.queued == 0)
}

// enqueue puts w behind the limit. The caller holds s.mu.
func (s *Scope) enqueue(w waiter) *list.Element[waiter] {
	r := s.rarely()
	if r.unwatch == nil {
		r.unwatch = context.AfterFunc(s.ctx, s.skipQueued)
	}
	e := &list.Element[waiter]{Value: w}
	r.waiting.PushBack(e)
	r.queued++
	return e
}

// dequeue returns the oldest waiter. The caller holds s.mu.
func (s *Scope) dequeue() waiter {
	e := s.rare.waiting.Front()
	s.rare.waiting.Remove(e)
	s.rare.queued--
	return e.Value
}

// promote passes a free slot to the oldest waiter, with the locking of vacate.
func (s *Scope) promote() {
	if s.ctx.Err() != nil {
		return // skipQueued is on its way
	}
	w := s.dequeue()
	s.active++
	if p, ok := w.job.(owner.Placed); ok {
		s.mu.Unlock()
		p.Launch()
		s.mu.Lock()
		return
	}
	s.makeReady(w.job)
	s.stamp = clock.Now()
	if w.answer != nil {
		w.answer <- nil
	}
}

// skipQueued empties the queue of a cancelled scope.
func (s *Scope) skipQueued() {
	err := abort.Check(s.ctx)
	s.mu.Lock()
	for s.rare.queued > 0 {
		w := s.dequeue()
		if w.answer != nil {
			w.answer <- err
			s.forget(1)
			continue
		}
		s.mu.Unlock()
		s.skip(w.job, err)
		s.mu.Lock()
	}
	s.mu.Unlock()
}

// skip ends a task that never had a slot.
func (s *Scope) skip(job owner.Job, err error) {
	s.childFailed(err)
	job.Settle(err)
	s.mu.Lock()
	s.forget(1)
	s.mu.Unlock()
}
