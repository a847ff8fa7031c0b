package task

import (
	"slices"
	"sync"

	"github.com/heddle-go/heddle/internal/clock"
	"github.com/heddle-go/heddle/internal/list"
	"github.com/heddle-go/heddle/internal/observe"
	"github.com/heddle-go/heddle/internal/owner"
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

// A batch is a long run of ready tasks, from which goroutines help themselves
// without the scope's lock, and so without hindering whoever is spawning more.
type batch struct {
	jobs []owner.Job
	cursor
}

const minBatch = 8

func (b *batch) take(t *taker) (job owner.Job) {
	if i := t.take(&b.cursor); i < len(b.jobs) {
		job, b.jobs[i] = b.jobs[i], nil
	}
	return job
}

// A runner is a goroutine that is running the scope's tasks.
type runner struct {
	link  list.Element[*runner] // guarded by Scope.mu, as is since
	since clock.Time
	ended int // tasks that it has yet to tell the scope of

	mu  sync.Mutex // for the inspector, which also holds Scope.mu
	job owner.Job
}

// enlist returns a new runner. The caller holds s.mu.
func (s *Scope) enlist() *runner {
	r := new(runner)
	r.link.Value = r
	s.runners.PushBack(&r.link)
	s.staff++
	return r
}

// retire removes r. The caller holds s.mu.
func (s *Scope) retire(r *runner) {
	s.runners.Remove(&r.link)
	s.staff--
}

// makeReady is step 1. The caller holds s.mu, and must see to step 2.
func (s *Scope) makeReady(job owner.Job) {
	if old := s.ready; len(old) == cap(old) {
		s.ready = slices.Grow(old, max(32, len(old)))
		clear(old) // its array may live on, in s.first or in a batch
	}
	s.ready = append(s.ready, job)
}

// unstarted counts the ready tasks. The caller holds s.mu.
func (s *Scope) unstarted() int {
	n := len(s.ready)
	if b := s.batch; b != nil {
		n += int(max(0, int64(len(b.jobs))-b.next.Load()))
	}
	return n
}

// unlockAndStaff releases s.mu, and keeps the promise of step 2. Many runners
// mean that tasks are blocking, and then spares are called several at a time.
func (s *Scope) unlockAndStaff() {
	n := min(1+s.staff/8, 64) - s.spares
	if n > 0 {
		n = min(n, s.unstarted()-s.spares)
	}
	if n <= 0 {
		s.mu.Unlock()
		return
	}
	s.spares += n
	s.stamp = clock.Now()
	if s.spare == nil {
		s.spare = func() { s.work(true) }
	}
	s.mu.Unlock()
	for range n {
		go s.spare()
	}
}

// next removes the oldest ready task, or returns nil. The caller holds s.mu.
func (s *Scope) next() (job owner.Job, from *batch) {
	for {
		if from = s.batch; from != nil {
			if job = from.take(new(taker)); job != nil {
				return job, from
			}
			s.batch = nil
		}
		switch n := len(s.ready); {
		case n == 0:
			return nil, nil
		case n < minBatch || s.config.Limit > 0: // whose slots must be freed one by one
			job, s.ready[0] = s.ready[0], nil
			s.ready = s.ready[1:]
			return job, nil
		default:
			s.batch, s.ready = &batch{jobs: s.ready}, s.ready[n:]
		}
	}
}

// work runs ready tasks until there are none.
func (s *Scope) work(spare bool) {
	s.mu.Lock()
	if spare {
		s.spares--
	}
	var r *runner
	for job, from := s.next(); job != nil; job, from = s.next() {
		if r == nil {
			r = s.enlist()
		}
		r.job, r.since = job, s.stamp
		s.unlockAndStaff()
		if !s.execute(r, from) {
			return
		}
	}
	if r != nil {
		s.retire(r)
	}
	s.mu.Unlock()
}

// execute runs r's task, and then what it can take from more, which may be nil.
// If all of them return, so does execute, with true and with s.mu held.
// Otherwise r has been retired and the lock is not held.
func (s *Scope) execute(r *runner, more *batch) (returned bool) {
	defer func() {
		if !returned {
			s.escape(r, escaped(recover()))
		}
	}()
	var t taker
	for job := r.job; ; {
		r.ended++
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
		if more == nil {
			break
		}
		if job = more.take(&t); job == nil {
			break
		}
		r.mu.Lock()
		r.job = job
		r.mu.Unlock()
	}
	s.mu.Lock()
	s.vacate(r)
	return true
}

func (s *Scope) escape(r *runner, err error) {
	s.childEscaped(err)
	r.job.Settle(err)
	s.mu.Lock()
	s.retire(r)
	s.vacate(r)
	s.unlockAndStaff()
}

func (s *Scope) observed(job owner.Job) error {
	return observe.RunTask((*hooks)(s), s.branch.Env.Observers(), s.config.Label, job.Func(), job.Run)
}
