package supervisor

import (
	"time"

	"github.com/heddle-go/heddle/internal/container/list"
	"github.com/heddle-go/heddle/internal/support/clock"
)

// A supervisor has no goroutine of its own. It works like this:
//
//  1. Whatever it has to do is a job: the first start, a child's exit, a
//     request, the shutdown. Jobs wait in one queue, and are done in turn.
//  2. A job begins by listing children to stop and children to start. It goes
//     through them one at a time, and so is mostly waiting for one run.
//  3. Whoever brings news (a child that is ready or has returned, a timer, a
//     caller) takes the lock and advances the jobs until they must wait again.
//  4. If that launches a run and the news was a child's return, the goroutine
//     is reused. So the restart of one child wakes nobody.
//  5. The awaited child may itself be waiting for a request. Such a request is
//     done at once, on top of the job in hand, which then resumes (request.go).
//  6. The shutdown replaces every other job (shutdown.go).
//
// No code of the user's runs under the lock.

type jobKind uint8

const (
	booting    jobKind = iota
	restarting         // job.child has ended, or has failed to start
	resuming           // a restart whose backoff is over
	requested
	shuttingDown
)

type job struct {
	link list.Element[*job] // in Supervisor.queue or Supervisor.pauses
	kind jobKind

	child   *child
	exited  *run // the run whose return made the job, until it begins
	request *request

	stops  []*child // taken from the back
	starts []*child // taken from the front; skipped unless their due is this job
	only   [1]*child
	limit  clock.Time    // caps the deadlines of stops
	delay  time.Duration // between stops and starts
	vetted bool          // none of starts is stuck

	awaited  *run
	starting bool        // awaited is one of starts
	since    clock.Time  // when the wait began
	timer    *time.Timer // ends the backoff, or the patience with awaited
}

func (s *Supervisor) enqueue(j *job) {
	j.link.Value = j
	s.queue.PushBack(&j.link)
}

// proceed is step 3. It releases s.mu.
func (s *Supervisor) proceed() {
	if r := s.advance(); r != nil {
		go r.serve()
	}
}

// advance is proceed for a caller that will serve the result, if it is not nil.
func (s *Supervisor) advance() (fresh *run) {
	defer s.mu.Unlock()
	s.stamp = 0
	for {
		var next *job
		if n := len(s.active); n > 0 {
			j := s.active[n-1]
			if j.awaited == nil || j.satisfied() {
				s.step(j)
				continue
			}
			next = s.interjection(j)
		} else if e := s.queue.Front(); e != nil {
			next = e.Value
		}
		if next == nil {
			fresh, s.fresh = s.fresh, nil
			return fresh
		}
		s.queue.Remove(&next.link)
		s.active = append(s.active, next)
		s.begin(next)
	}
}

// now reads the clock once for each advance.
func (s *Supervisor) now() clock.Time {
	if s.stamp == 0 {
		s.stamp = clock.Now()
	}
	return s.stamp
}

func (s *Supervisor) begin(j *job) {
	switch j.kind {
	case booting:
		j.plan(s.from(nil))
	case restarting:
		s.beginRestart(j)
	case requested:
		s.beginRequest(j)
	}
}

// plan makes j the job that is to start children, in place of any other.
func (j *job) plan(children []*child) {
	j.starts, j.vetted = children, false
	for _, c := range children {
		if c.Restart != Temporary || j.kind != restarting {
			c.set(c.run, j)
		}
	}
}

func (j *job) alone(c *child) []*child {
	j.only[0] = c
	return j.only[:]
}

func (j *job) satisfied() bool {
	return j.awaited.phase >= stuck || j.starting && j.awaited.wasReady
}

func (j *job) stopTimer() {
	if j.timer != nil {
		j.timer.Stop()
		j.timer = nil
	}
}

// step does the next thing that the job in hand has to do.
func (s *Supervisor) step(j *job) {
	switch {
	case j.awaited != nil:
		r := j.awaited
		j.awaited = nil
		if j.stopTimer(); j.starting {
			s.started(j, r)
		} else {
			r.child.settle()
		}

	case len(j.stops) > 0:
		last := len(j.stops) - 1
		c := j.stops[last]
		j.stops = j.stops[:last]
		if r := c.run; r != nil {
			r.tell(s.stopCause(), j.limit)
			j.awaited, j.starting, j.since = r, false, s.now()
		}

	case len(j.starts) > 0 && !j.vetted && len(s.strays) > 0: // so that a group that cannot be restarted is not begun
		j.vetted = true
		for _, c := range j.starts {
			if c.due == j && s.gaveUpOn(c) {
				break
			}
		}

	case len(j.starts) > 0 && j.delay > 0:
		s.retire()
		s.backOff(j)

	case len(j.starts) > 0:
		c := j.starts[0]
		j.starts = j.starts[1:]
		if c.due == j {
			r := s.launch(c, j.kind == restarting || j.kind == resuming)
			j.awaited, j.starting, j.since = r, true, r.since
		}

	default:
		s.retire()
		switch j.kind {
		case booting:
			close(s.booted)
		case restarting, resuming:
			*j = job{}
			s.spare = j
		case requested:
			s.finishRequest(j)
		case shuttingDown:
			go s.finish()
		}
	}
}

// retire removes the job in hand.
func (s *Supervisor) retire() {
	last := len(s.active) - 1
	s.active[last] = nil
	s.active = s.active[:last]
}

// started takes the outcome of one of j's starts.
func (s *Supervisor) started(j *job, r *run) {
	c := r.child
	stillDue := c.due == j // or it has been terminated meanwhile
	if r.wasReady {
		if c.adding = false; stillDue {
			c.set(c.run, nil)
		}
		return
	}
	c.settle()
	switch j.kind {
	case booting:
		s.shutDown(r.err, nil)
	case requested:
		c.set(c.run, nil)
		j.request.answer(s.labelled(r.err))
	default:
		if stillDue { // a new crash, which takes its turn so that it cannot starve requests
			s.retire()
			j.kind, j.child = restarting, c
			s.enqueue(j)
		}
	}
}
