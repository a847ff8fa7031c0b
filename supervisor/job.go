package supervisor

import (
	"time"

	"github.com/heddle-go/heddle/internal/container/list"
	"github.com/heddle-go/heddle/internal/hook/sched"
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
//     done at once, on top of the current job, which then resumes (request.go).
//  6. The shutdown replaces every other job (shutdown.go).
//
// In this file, update and apply take Supervisor.mu. All else runs under it.

type jobKind uint8

const (
	firstStartJob jobKind = iota
	restartJob            // job.child has ended, or has failed to start
	resumedJob            // a restartJob whose backoff is over
	requestJob
	shutdownJob
)

// A job is one thing that a supervisor has to do.
type job struct {
	link list.Element[*job] // in Supervisor.queue or Supervisor.backingOff, or neither
	kind jobKind

	child   *child   // what a restart or a request is about
	exited  *run     // the run whose return made a restartJob, until that begins
	request *request // of a requestJob

	// The plan, which begin makes.
	stops        []*child      // taken from the back
	stopsBy      clock.Time    // caps the deadlines of stops
	delay        time.Duration // between the stops and the starts
	starts       []*child      // taken from the front; skipped unless this job is their starter
	checkedStuck bool          // none of starts has a stuck run
	single       [1]*child     // the array of a plan for one child

	// The wait in progress.
	awaited      *run        // or nil
	awaitsReady  bool        // awaited is one of starts, not of stops
	waitingSince clock.Time  // when the wait began
	timer        *time.Timer // ends the backoff, or maxRequestDelay; or nil
}

// update makes a change under s.mu, and is then step 3.
func (s *Supervisor) update(change func()) {
	if r := s.apply(change); r != nil {
		r.start()
	}
}

// apply is update for a caller that will run the result, if it is not nil, on its
// own goroutine.
func (s *Supervisor) apply(change func()) (launched *run) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	s.advance()
	launched = s.launched
	s.launched = nil
	s.advancedAt = 0
	return launched
}

// advance works on the jobs until none is left, or the current one must wait.
func (s *Supervisor) advance() {
	for {
		var next *job
		if len(s.active) > 0 {
			current := s.active[len(s.active)-1]
			if current.awaited == nil || current.waitIsOver() {
				s.step(current)
				continue
			}
			next = s.requestOutOfTurn(current)
		} else if first := s.queue.Front(); first != nil {
			next = first.Value
		}
		if next == nil {
			return
		}
		s.queue.Remove(&next.link)
		s.active = append(s.active, next)
		s.begin(next)
	}
}

// now returns the time, and reads the clock only once for each advance.
func (s *Supervisor) now() clock.Time {
	if s.advancedAt == 0 {
		s.advancedAt = clock.Now()
	}
	return s.advancedAt
}

func (s *Supervisor) enqueue(j *job) {
	j.link.Value = j
	s.queue.PushBack(&j.link)
}

// begin makes j's plan. The shutdown has one from the start, and so has a resumed job.
func (s *Supervisor) begin(j *job) {
	switch j.kind {
	case firstStartJob:
		j.planStarts(s.allChildren())
	case restartJob:
		s.beginRestart(j)
	case requestJob:
		s.beginRequest(j)
	}
}

// planStarts makes j the job that is to start children, in place of any other.
func (j *job) planStarts(children []*child) {
	j.starts = children
	j.checkedStuck = false
	for _, c := range children {
		if c.Restart == Temporary && j.kind == restartJob {
			continue // it is stopped with its group, but not started again
		}
		c.setStarter(j)
	}
}

// only returns a slice that holds just c, without allocating.
func (j *job) only(c *child) []*child {
	j.single[0] = c
	return j.single[:]
}

func (j *job) await(r *run, ready bool, now clock.Time) {
	j.awaited = r
	j.awaitsReady = ready
	j.waitingSince = now
}

func (j *job) waitIsOver() bool {
	return j.awaited.phase >= stuck || j.awaitsReady && j.awaited.wasReady
}

func (j *job) stopTimer() {
	if j.timer != nil {
		j.timer.Stop()
		j.timer = nil
	}
}

// step does the next thing that the current job has to do.
func (s *Supervisor) step(j *job) {
	switch {
	case j.awaited != nil:
		s.endWait(j)
	case len(j.stops) > 0:
		s.stopNext(j)
	case len(j.starts) == 0:
		s.finishJob(j)
	case !j.checkedStuck && len(s.stuckRuns) > 0:
		s.checkStuck(j)
	case j.delay > 0:
		s.popActive()
		s.backOff(j)
	default:
		s.startNext(j)
	}
}

func (s *Supervisor) endWait(j *job) {
	r := j.awaited
	j.awaited = nil
	j.stopTimer()
	if j.awaitsReady {
		s.startEnded(j, r)
	} else {
		r.child.dropEndedRun()
	}
}

func (s *Supervisor) stopNext(j *job) {
	last := len(j.stops) - 1
	c := j.stops[last]
	j.stops = j.stops[:last]
	if r := c.run; r != nil {
		r.tellToStop(s.stopCause(), j.stopsBy)
		j.await(r, false, s.now())
	}
}

func (s *Supervisor) startNext(j *job) {
	c := j.starts[0]
	j.starts = j.starts[1:]
	if c.starter == j {
		isRestart := j.kind == restartJob || j.kind == resumedJob
		r := s.launch(c, isRestart)
		j.await(r, true, r.since)
	}
}

// startEnded takes the outcome of one of j's starts.
func (s *Supervisor) startEnded(j *job, r *run) {
	c := r.child
	stillWanted := c.starter == j // false if it has been terminated meanwhile
	if r.wasReady {
		c.adding = false
		if stillWanted {
			c.setStarter(nil)
		}
		return
	}
	c.dropEndedRun()
	switch {
	case j.kind == firstStartJob:
		s.beginShutdown(r.err, nil)
	case j.kind == requestJob:
		c.setStarter(nil)
		j.request.answer(s.labelled(r.err))
	case stillWanted:
		// This is a new crash. It goes to the back of the queue, so that a child
		// that keeps failing to start cannot keep requests waiting.
		s.popActive()
		j.kind = restartJob
		j.child = c
		s.enqueue(j)
	}
}

func (s *Supervisor) finishJob(j *job) {
	s.popActive()
	switch j.kind {
	case firstStartJob:
		close(s.started)
	case restartJob, resumedJob:
		*j = job{}
		s.freeJob = j
	case requestJob:
		s.finishRequest(j)
	case shutdownJob:
		sched.Go(s.who(), s.finish) // it logs and calls the scope, so not under the lock
	}
}

// popActive removes the current job.
func (s *Supervisor) popActive() {
	last := len(s.active) - 1
	s.active[last] = nil
	s.active = s.active[:last]
}
