package supervisor

import (
	"context"
	"time"

	"github.com/heddle-go/heddle/abort"
	"github.com/heddle-go/heddle/internal/container/list"
	"github.com/heddle-go/heddle/internal/hook/sched"
	"github.com/heddle-go/heddle/internal/support/clock"
)

// Add starts c as the last child, and returns when it is ready. If the start
// fails, with a [*StartError], or ctx ends first, the child is not kept. If the
// ID is taken the error is [ErrAlreadyStarted] or [ErrAlreadyPresent].
//
// Add, Terminate, Restart and Delete take turns with each other and with
// restarts. One whose context ends before its turn has no effect. A child that
// makes them should pass a context derived from its own, so that it is served
// at once if the supervisor is waiting for it to start or stop. Otherwise the
// supervisor serves requests out of turn only after waiting for a minute.
func (s *Supervisor) Add(ctx context.Context, c Child) error {
	c.check()
	return s.submit(ctx, &request{op: opAdd, spec: c})
}

// Terminate stops a child, which stays listed unless it is Temporary. A start
// in progress is interrupted, and a pending restart is called off. The error is
// [ErrNotFound], or a [*StuckError] if the child would not stop.
//
// Once the child has been told to stop, ctx bounds only the wait. Given that
// child's own context, Terminate does not wait.
func (s *Supervisor) Terminate(ctx context.Context, id string) error {
	return s.submit(ctx, &request{op: opTerminate, spec: Child{ID: id}})
}

// Restart starts a child that is not running, and returns when it is ready. It
// does not count towards the Tolerance, and a failed start is not retried. The
// error is [ErrNotFound], [ErrRunning] or a [*StartError]. If ctx ends first,
// the child is stopped again.
func (s *Supervisor) Restart(ctx context.Context, id string) error {
	return s.submit(ctx, &request{op: opRestart, spec: Child{ID: id}})
}

// Delete forgets a child that is not running. The error is [ErrNotFound] or
// [ErrRunning].
func (s *Supervisor) Delete(ctx context.Context, id string) error {
	return s.submit(ctx, &request{op: opDelete, spec: Child{ID: id}})
}

// An operation says which of the four methods made a request.
type operation uint8

const (
	opAdd operation = iota
	opTerminate
	opRestart
	opDelete
)

// maxRequestDelay is how long one child's start or stop can hold requests up. It
// breaks the deadlock of a child that asks with a context not its own.
const maxRequestDelay = time.Minute

// A request is a call of Add, Terminate, Restart or Delete. Supervisor.mu guards
// it once it has been queued.
type request struct {
	job
	op        operation
	spec      Child           // only its ID, except for Add
	caller    *run            // the run whose context it was made with, or nil
	cancelled <-chan struct{} // that context's Done

	// While the supervisor is waiting for the run urgentFor, this request goes
	// ahead of the queue. It is in that run's urgent list for as long as it is
	// queued.
	urgentFor  *run
	urgentLink list.Element[*job]

	answered chan struct{} // closed once err is set
	err      error
}

// callerRun returns the run of s's that ctx derives from, through any subtrees.
func (s *Supervisor) callerRun(ctx context.Context) *run {
	r := runOf(ctx)
	for r != nil && r.child.sup != s {
		r = r.child.sup.parentRun
	}
	return r
}

// submit queues q, and waits for its answer. It takes s.mu; the functions below
// it run under that.
func (s *Supervisor) submit(ctx context.Context, q *request) error {
	g := sched.Current()
	g.Yield("makes a request of", s.who())
	if closed(s.done) {
		return s.labelled(ErrStopped)
	}
	if err := abort.Check(ctx); err != nil {
		return err
	}
	q.kind = requestJob
	q.request = q
	q.caller = s.callerRun(ctx)
	q.cancelled = ctx.Done()
	q.answered = make(chan struct{})
	s.update(func() { s.enqueueRequest(q) })

	g.Block("waits for an answer from", s.who())
	select {
	case <-q.answered:
	case <-q.cancelled:
	}
	g.Resume()
	if !closed(q.answered) {
		why := abort.Check(ctx)
		s.update(func() { s.withdraw(q, why) })
	}
	return q.err
}

func (s *Supervisor) enqueueRequest(q *request) {
	if s.shutdown != nil {
		q.answer(s.labelled(ErrStopped))
		return
	}
	s.enqueue(&q.job)

	// The supervisor may be waiting for the very child that asks. A Terminate also
	// interrupts its target's start, unless its caller is the one being waited for.
	q.urgentFor = q.caller
	target := s.byID[q.spec.ID]
	targetIsStarting := target != nil && target.run != nil && target.run.phase == starting
	callerMayBeAwaited := q.caller != nil && q.caller.phase != running
	if q.op == opTerminate && targetIsStarting && !callerMayBeAwaited {
		q.urgentFor = target.run
	}
	if q.urgentFor != nil {
		q.urgentLink.Value = &q.job
		q.urgentFor.urgent.PushBack(&q.urgentLink)
	}
}

// withdraw undoes what it can of a request whose caller has stopped waiting, and
// sees to it that the request has an answer.
func (s *Supervisor) withdraw(q *request, why error) {
	if closed(q.answered) {
		return
	}
	if r := q.awaited; r != nil && q.awaitsReady {
		if r.wasReady {
			q.answer(nil)
			return
		}
		r.tellToStop(why, s.groupDeadline(clock.Now()))
	}
	s.queue.Remove(&q.link)
	q.leaveUrgent()
	q.answer(why)
}

func (q *request) leaveUrgent() {
	if q.urgentFor != nil {
		q.urgentFor.urgent.Remove(&q.urgentLink)
	}
}

// answer gives q its result, unless it has one.
func (q *request) answer(err error) {
	if !closed(q.answered) {
		q.err = err
		close(q.answered)
	}
}

// requestOutOfTurn returns a request to serve while j is waiting, or nil.
func (s *Supervisor) requestOutOfTurn(j *job) *job {
	if s.queue.Front() == nil {
		return nil
	}
	if first := j.awaited.urgent.Front(); first != nil {
		return first.Value
	}
	waited := clock.Now() - j.waitingSince
	if waited < maxRequestDelay {
		if j.timer == nil {
			lookAgain := func() { s.update(func() {}) }
			j.timer = sched.AfterFunc(maxRequestDelay-waited, s.who(), lookAgain)
		}
		return nil
	}
	for e := range s.queue.All() {
		if e.Value.kind == requestJob {
			return e.Value
		}
	}
	return nil
}

// beginRequest refuses j's request, or does it, or makes a plan for it.
func (s *Supervisor) beginRequest(j *job) {
	q := j.request
	q.leaveUrgent()
	if closed(q.cancelled) {
		return // its caller is on the way to withdraw it
	}
	id := q.spec.ID
	c := s.byID[id]
	busy := c != nil && c.run != nil || s.stuckError(id) != nil
	switch {
	case q.op == opAdd && busy:
		q.answer(s.refusal(ErrAlreadyStarted, id))
	case q.op == opAdd && c != nil:
		q.answer(s.refusal(ErrAlreadyPresent, id))
	case q.op == opAdd:
		j.child = s.addChild(q.spec)
		j.child.adding = true
		j.planStarts(j.only(j.child))
	case c == nil:
		q.answer(s.refusal(ErrNotFound, id))
	case q.op == opTerminate:
		c.setStarter(nil)
		j.child = c
		j.stops = j.only(c)
		j.stopsBy = s.groupDeadline(clock.Now())
		if q.caller != nil && q.caller == c.run {
			q.answer(nil) // a child cannot wait for its own end
		}
	case busy:
		q.answer(s.refusal(ErrRunning, id))
	case q.op == opRestart:
		j.child = c
		j.planStarts(j.only(c))
	default:
		c.remove()
		q.answer(nil)
	}
}

// finishRequest answers a request whose plan has been carried out.
func (s *Supervisor) finishRequest(j *job) {
	if j.child != nil { // nil if it was refused or withdrawn before it had a plan
		j.request.answer(s.labelled(s.stuckError(j.child.ID)))
	}
}
