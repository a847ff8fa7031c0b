package task

import (
	"reflect"
	"slices"
	"sync"

	"github.com/heddle-go/heddle/internal/container/list"
	"github.com/heddle-go/heddle/internal/hook/observe"
	"github.com/heddle-go/heddle/internal/hook/owner"
	"github.com/heddle-go/heddle/internal/hook/sched"
	"github.com/heddle-go/heddle/internal/support/clock"
	"github.com/heddle-go/heddle/internal/support/cursor"
	"github.com/heddle-go/heddle/internal/support/panics"
)

// How a task gets to run:
//
//  1. With a free slot it joins Scope.ready. Otherwise it waits behind the
//     limit (limit.go), and joins ready when a slot passes to it.
//  2. While any ready task is unstarted, a spare goroutine is on its way.
//  3. A spare that arrives takes a task, calls another spare if it leaves any
//     behind, and goes on taking tasks until there are none.
//
// So tasks that end quickly share a goroutine, and those that block get one each.

// A batch is a long run of ready tasks. Goroutines take them without the scope's
// lock, and so without hindering whoever is spawning more.
type batch struct {
	jobs   []owner.Job // an element belongs to whoever takes its index
	cursor cursor.Cursor
}

// minBatch is the fewest ready tasks that are worth making a batch of.
const minBatch = 8

// take returns the next task, or nil if all have been taken.
func (b *batch) take(t *cursor.Taker) owner.Job {
	i := t.Take(&b.cursor)
	if i >= len(b.jobs) {
		return nil
	}
	job := b.jobs[i]
	b.jobs[i] = nil // so that it can be collected when it ends
	return job
}

// A runner is a goroutine that is running the scope's tasks.
type runner struct {
	link  list.Element[*runner] // in Scope.runners; guarded by Scope.mu
	since clock.Time            // about when job started; guarded by Scope.mu

	// begun counts the tasks that it has begun and whose slots it has yet to free.
	// Only its own goroutine uses it.
	begun int

	// The runner changes job under either mu or Scope.mu. The inspector reads it
	// under both.
	mu  sync.Mutex
	job owner.Job
}

func (r *runner) setJob(job owner.Job) {
	r.mu.Lock()
	r.job = job
	r.mu.Unlock()
}

// describe returns the job that r is running, for the inspector. The caller holds
// Scope.mu.
func (r *runner) describe() observe.Task {
	r.mu.Lock()
	defer r.mu.Unlock()
	t := observe.Task{Func: r.job.Func(), Since: r.since, Mark: observe.MarkOf(r)}
	if job, ok := r.job.(owner.JobWithFuture); ok {
		t.Future = observe.Mark(reflect.ValueOf(job.FutureID()).UnsafePointer())
	}
	return t
}

// addRunner returns a new runner for job. The caller holds s.mu.
func (s *Scope) addRunner(job owner.Job, since clock.Time) *runner {
	r := &runner{job: job, since: since}
	r.link.Value = r
	s.runners.PushBack(&r.link)
	s.numRunners++
	return r
}

// removeRunner undoes addRunner. The caller holds s.mu.
func (s *Scope) removeRunner(r *runner) {
	s.runners.Remove(&r.link)
	s.numRunners--
}

// makeReady is step 1. The caller holds s.mu, and must see to step 2.
func (s *Scope) makeReady(job owner.Job) {
	if sched.Active() && s.startSimulated(job) {
		return
	}
	if old := s.ready; len(old) == cap(old) {
		s.ready = slices.Grow(old, max(32, len(old)))
		clear(old) // its array may live on, in s.firstReady or in a batch
	}
	s.ready = append(s.ready, job)
}

// startSimulated gives job a goroutine of its own, so that a simulator can start
// tasks in any order. It reports false outside a simulation. The caller holds s.mu.
func (s *Scope) startSimulated(job owner.Job) bool {
	g := sched.Current()
	if !g.Simulated() {
		return false
	}
	who := sched.Who{Kind: "task", Func: job.Func(), Owner: s.view()}
	if j, ok := job.(owner.JobWithFuture); ok {
		who.ID = j.FutureID()
	}
	r := s.addRunner(job, clock.Now())
	go g.Callback(who, func() { s.work(r, nil) })()
	return true
}

// hasUnstarted reports whether any task is ready. The caller holds s.mu.
func (s *Scope) hasUnstarted() bool {
	return len(s.ready) > 0 || s.batch != nil && s.batch.cursor.Next() < len(s.batch.jobs)
}

// callSpareAndUnlock keeps the promise of step 2. The caller holds s.mu, and
// callSpareAndUnlock releases it, so that the goroutine starts outside the lock.
func (s *Scope) callSpareAndUnlock() {
	if s.spareComing || !s.hasUnstarted() {
		s.mu.Unlock()
		return
	}
	s.spareComing = true
	s.readyAt = clock.Now()
	if s.spare == nil {
		s.spare = s.runSpare
	}
	s.mu.Unlock()
	go s.spare()
}

// runSpare is step 3.
//
// When there are many runners, tasks must be blocking. To call one spare after
// another is then too slow, so this one starts several goroutines at once.
func (s *Scope) runSpare() {
	const manyRunners = 16
	var room [32]*runner
	others := room[:0]

	s.mu.Lock()
	s.spareComing = false
	r, from := s.runnerForNext()
	for r != nil && s.numRunners >= manyRunners && len(others) < len(room) {
		other, _ := s.runnerForNext()
		if other == nil {
			break
		}
		others = append(others, other)
	}
	s.callSpareAndUnlock()

	for _, other := range others {
		go s.work(other, nil)
	}
	s.work(r, from)
}

// lendGoroutine runs ready tasks on the goroutine that called Run, which would
// otherwise only wait for a spare to run them.
func (s *Scope) lendGoroutine() {
	s.mu.Lock()
	r, from := s.runnerForNext()
	s.mu.Unlock()
	s.work(r, from)
}

// runnerForNext returns a runner for the oldest ready task, or nil, and the batch
// that the task came from, or nil. The caller holds s.mu.
func (s *Scope) runnerForNext() (*runner, *batch) {
	job, from := s.takeReady()
	if job == nil {
		return nil, nil
	}
	return s.addRunner(job, s.readyAt), from
}

// takeReady removes and returns the oldest ready task, or nil, and the batch that
// it came from, or nil. The caller holds s.mu.
func (s *Scope) takeReady() (owner.Job, *batch) {
	for {
		if s.batch != nil {
			job := s.batch.take(new(cursor.Taker))
			if job != nil {
				return job, s.batch
			}
			s.batch = nil
		}
		n := len(s.ready)
		if n == 0 {
			return nil, nil
		}
		// A batch frees its tasks' slots only when it is done, which will not do
		// under a limit.
		if n < minBatch || s.config.Limit > 0 {
			job := s.ready[0]
			s.ready[0] = nil
			s.ready = s.ready[1:]
			return job, nil
		}
		s.batch = &batch{jobs: s.ready}
		s.ready = s.ready[n:]
	}
}

// work runs r's task, and then ready ones until there are none. r may be nil.
func (s *Scope) work(r *runner, from *batch) {
	if r == nil {
		return
	}
	for {
		returned := s.executeMarked(r, from)
		if !returned {
			return
		}
		s.mu.Lock()
		s.freeSlots(r)
		var job owner.Job
		job, from = s.takeReady()
		if job == nil {
			s.removeRunner(r)
			s.mu.Unlock()
			return
		}
		r.job, r.since = job, s.readyAt
		s.callSpareAndUnlock()
	}
}

// execute runs r's task, and then those that it can take from more, which may be
// nil. It reports whether all of them returned. If so, the caller must free their
// slots. After a panic or Goexit, execute has dismissed r.
func (s *Scope) execute(r *runner, more *batch) (returned bool) {
	defer func() {
		if !returned {
			err := panics.ToError[PanicError](recover())
			s.childEscaped(err)
			s.settle(r.job, err)
			s.dismiss(r)
		}
	}()
	var taker cursor.Taker
	for job := r.job; ; {
		r.begun++
		var err error
		if s.branch.Env.Observers() == nil {
			err = job.Run(s.view())
		} else {
			err = s.runObserved(job)
		}
		// The error is recorded before the future settles. Whoever awaits that
		// could otherwise fail the scope first, with an error of its own.
		if err != nil {
			s.childFailed(err)
		}
		s.settle(job, err)

		if more == nil {
			return true
		}
		job = more.take(&taker)
		if job == nil {
			return true
		}
		r.setJob(job)
	}
}

func (s *Scope) runObserved(job owner.Job) error {
	return observe.RunTask(s.view(), s.branch.Env.Observers(), s.config.Label, job.Func(), job.Run)
}

// dismiss frees the slots of a runner that will take no more tasks.
func (s *Scope) dismiss(r *runner) {
	s.mu.Lock()
	s.removeRunner(r)
	s.freeSlots(r)
	s.callSpareAndUnlock()
}

// executeMarked is execute, in a way that lets the inspector find r's goroutine.
func (s *Scope) executeMarked(r *runner, more *batch) (returned bool) {
	observe.Running(observe.MarkOf(r), func() { returned = s.execute(r, more) })
	return returned
}
