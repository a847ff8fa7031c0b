package task

import (
	"context"

	"github.com/heddle-go/heddle/abort"
	"github.com/heddle-go/heddle/internal/container/list"
	"github.com/heddle-go/heddle/internal/hook/owner"
	"github.com/heddle-go/heddle/internal/hook/sched"
	"github.com/heddle-go/heddle/internal/support/clock"
)

// A queuedTask is a task behind the limit.
type queuedTask struct {
	job owner.Job

	// answer is nil unless the task is GoWait's. It is sent nil when the task gets
	// a slot, or the cancellation if it never will, and has room for that.
	answer chan error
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
	g := sched.Current()
	g.Enter()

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
		s.admitAndUnlock(job)
		return nil
	}
	answer := make(chan error, 1)
	entry := s.enqueue(queuedTask{job, answer})
	s.mu.Unlock()

	g.Block("waits for a slot in", s.who())
	select {
	case err := <-answer:
		g.Resume()
		return err
	case <-ctx.Done():
		g.Resume()
	}
	withdrawn := s.withdraw(entry)
	if withdrawn {
		return abort.Check(ctx)
	}
	return <-answer // it was answered as ctx ended
}

// withdraw takes a task of GoWait's out of the queue, and reports false if it has
// left the queue already.
func (s *Scope) withdraw(entry *list.Element[queuedTask]) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	removed := s.extra.queue.Remove(entry)
	if removed {
		s.extra.queueLen--
		s.tasksEnded(1)
	}
	return removed
}

// full reports whether every slot is taken. The caller holds s.mu.
func (s *Scope) full() bool { return s.config.Limit > 0 && s.active >= s.config.Limit }

// queueLen returns how many tasks are behind the limit. The caller holds s.mu.
func (s *Scope) queueLen() int {
	if s.extra == nil {
		return 0
	}
	return s.extra.queueLen
}

// A task's future settles a moment before its slot is free. A TryGo just after an
// Await would then fail, though its caller knows that the task has ended. So such
// tasks are counted in Scope.settling, and TryGo may take their slots early.

// settle tells a task that has a slot how it ended.
func (s *Scope) settle(job owner.Job, err error) {
	if s.countsAsSettling(job) {
		s.settling.Add(1)
	}
	job.Settle(err)
}

// countsAsSettling reports whether job can be seen to end while it has a slot
// that others may want.
func (s *Scope) countsAsSettling(job owner.Job) bool {
	if s.config.Limit == 0 {
		return false
	}
	_, plain := job.(funcJob)
	return !plain
}

// slotComing reports whether a settling task holds a slot that no queued task is
// waiting for. The caller holds s.mu.
func (s *Scope) slotComing() bool {
	return s.active-int(s.settling.Load()) < s.config.Limit && s.queueLen() == 0
}

// enqueue puts t behind the limit. The caller holds s.mu.
func (s *Scope) enqueue(t queuedTask) *list.Element[queuedTask] {
	extra := s.extras()
	if extra.stopWatching == nil {
		extra.stopWatching = context.AfterFunc(s.ctx, sched.Callback(s.who(), s.skipQueued))
	}
	entry := &list.Element[queuedTask]{Value: t}
	extra.queue.PushBack(entry)
	extra.queueLen++
	return entry
}

// dequeue removes and returns the oldest queued task. The caller holds s.mu.
func (s *Scope) dequeue() queuedTask {
	entry := s.extra.queue.Front()
	s.extra.queue.Remove(entry)
	s.extra.queueLen--
	return entry.Value
}

// passSlotOn gives a free slot to the oldest queued task. The caller holds s.mu,
// which may be released for a while, and must then see to any task made ready.
func (s *Scope) passSlotOn() {
	if s.ctx.Err() != nil {
		return // skipQueued is on its way
	}
	t := s.dequeue()
	s.active++
	if placed, ok := t.job.(owner.Placed); ok {
		s.mu.Unlock()
		placed.Launch()
		s.mu.Lock()
		return
	}
	s.makeReady(t.job)
	s.readyAt = clock.Now()
	if t.answer != nil {
		t.answer <- nil
	}
}

// skipQueued empties the queue of a cancelled scope.
func (s *Scope) skipQueued() {
	err := abort.Check(s.ctx)
	s.mu.Lock()
	for s.queueLen() > 0 {
		t := s.dequeue()
		if t.answer != nil {
			t.answer <- err
			s.tasksEnded(1)
			continue
		}
		s.mu.Unlock()
		s.skip(t.job, err)
		s.mu.Lock()
	}
	s.mu.Unlock()
}

// skip ends a task that never had a slot, as if it had returned err.
func (s *Scope) skip(job owner.Job, err error) {
	s.childFailed(err)
	job.Settle(err)
	s.mu.Lock()
	s.tasksEnded(1)
	s.mu.Unlock()
}

// skipWithoutBlocking is skip for Go, which must not wait for an Isolate function.
// That may block, or want a lock that Go's caller holds.
func (s *Scope) skipWithoutBlocking(job owner.Job, err error) {
	if s.config.Report == nil {
		s.skip(job, err)
		return
	}
	sched.Go(s.who(), func() { s.skip(job, err) })
}
