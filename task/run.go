package task

import (
	"slices"
	"sync"

	"github.com/heddle-go/heddle/internal/container/list"
	"github.com/heddle-go/heddle/internal/hook/observe"
	"github.com/heddle-go/heddle/internal/hook/owner"
	"github.com/heddle-go/heddle/internal/support/clock"
	"github.com/heddle-go/heddle/internal/support/cursor"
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
	jobs   []owner.Job
	cursor cursor.Cursor
}

const minBatch = 8

func (b *batch) take(t *cursor.Taker) (job owner.Job) {
	if i := t.Take(&b.cursor); i < len(b.jobs) {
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
func (s *Scope) enlist(job owner.Job, since clock.Time) *runner {
	r := &runner{job: job, since: since}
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

// unstarted reports whether any task is ready. The caller holds s.mu.
func (s *Scope) unstarted() bool {
	return len(s.ready) > 0 || s.batch != nil && s.batch.cursor.Next() < len(s.batch.jobs)
}

// unlockAndStaff releases s.mu, and keeps the promise of step 2.
func (s *Scope) unlockAndStaff() {
	if s.spareComing || !s.unstarted() {
		s.mu.Unlock()
		return
	}
	s.spareComing, s.stamp = true, clock.Now()
	if s.spare == nil {
		s.spare = s.arrive
	}
	s.mu.Unlock()
	go s.spare()
}

// arrive is step 3. Many runners mean that tasks are blocking, and then a chain
// of spares is too slow: it hands tasks out to goroutines of their own as well.
func (s *Scope) arrive() {
	const many = 16
	var extra [32]*runner
	s.mu.Lock()
	s.spareComing = false
	r, from := s.start()
	n := 0
	for ; r != nil && s.staff >= many && n < len(extra); n++ {
		if extra[n], _ = s.start(); extra[n] == nil {
			break
		}
	}
	s.unlockAndStaff()
	for _, r := range extra[:n] {
		go s.work(r, nil)
	}
	s.work(r, from)
}

// help has the scope's owner run ready tasks, rather than wait for a spare to.
func (s *Scope) help() {
	s.mu.Lock()
	r, from := s.start()
	s.mu.Unlock()
	s.work(r, from)
}

// start returns a runner for the oldest ready task, or nil. The caller holds s.mu.
func (s *Scope) start() (*runner, *batch) {
	job, from := s.next()
	if job == nil {
		return nil, nil
	}
	return s.enlist(job, s.stamp), from
}

// next removes the oldest ready task, or returns nil. The caller holds s.mu.
func (s *Scope) next() (job owner.Job, from *batch) {
	for {
		if from = s.batch; from != nil {
			if job = from.take(new(cursor.Taker)); job != nil {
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

// work runs r's task, and then ready ones until there are none.
func (s *Scope) work(r *runner, from *batch) {
	for r != nil && s.execute(r, from) {
		var job owner.Job
		if job, from = s.next(); job == nil {
			s.retire(r)
			s.mu.Unlock()
			return
		}
		r.job, r.since = job, s.stamp
		s.unlockAndStaff()
	}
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
	var t cursor.Taker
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
		s.announce(job)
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
	s.announce(r.job)
	r.job.Settle(err)
	s.mu.Lock()
	s.retire(r)
	s.vacate(r)
	s.unlockAndStaff()
}

func (s *Scope) observed(job owner.Job) error {
	return observe.RunTask((*hooks)(s), s.branch.Env.Observers(), s.config.Label, job.Func(), job.Run)
}
