package supervisor

import (
	"context"
	"time"

	"github.com/heddle-go/heddle/abort"
	"github.com/heddle-go/heddle/internal/container/list"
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
	return s.ask(ctx, &request{verb: add, spec: c})
}

// Terminate stops a child, which stays listed unless it is Temporary. A start
// in progress is interrupted, and a pending restart is called off. The error is
// [ErrNotFound], or a [*StuckError] if the child would not stop.
//
// Once the child has been told to stop, ctx bounds only the wait. Given that
// child's own context, Terminate does not wait.
func (s *Supervisor) Terminate(ctx context.Context, id string) error {
	return s.ask(ctx, &request{verb: terminate, spec: Child{ID: id}})
}

// Restart starts a child that is not running, and returns when it is ready. It
// does not count towards the Tolerance, and a failed start is not retried. The
// error is [ErrNotFound], [ErrRunning] or a [*StartError]. If ctx ends first,
// the child is stopped again.
func (s *Supervisor) Restart(ctx context.Context, id string) error {
	return s.ask(ctx, &request{verb: restart, spec: Child{ID: id}})
}

// Delete forgets a child that is not running. The error is [ErrNotFound] or
// [ErrRunning].
func (s *Supervisor) Delete(ctx context.Context, id string) error {
	return s.ask(ctx, &request{verb: remove, spec: Child{ID: id}})
}

type verb uint8

const (
	add verb = iota
	terminate
	restart
	remove
)

// patience is how long one child's start or stop can hold requests up. It
// breaks the deadlock of a child that asks with a context not its own.
const patience = time.Minute

type request struct {
	job
	verb   verb
	spec   Child
	caller *run            // whose context it was made with, or nil
	gone   <-chan struct{} // that context's Done

	urgentFor *run // while the supervisor waits for this run, it need not queue
	urgent    list.Element[*job]

	answered chan struct{}
	err      error
}

// caller returns the run of s's that ctx derives from, through any subtrees.
func (s *Supervisor) caller(ctx context.Context) *run {
	r := runOf(ctx)
	for r != nil && r.child.sup != s {
		r = r.child.sup.host
	}
	return r
}

func (s *Supervisor) ask(ctx context.Context, q *request) error {
	if closed(s.done) {
		return s.labelled(ErrStopped)
	}
	if err := abort.Check(ctx); err != nil {
		return err
	}
	q.kind, q.request = requested, q
	q.caller, q.gone, q.answered = s.caller(ctx), ctx.Done(), make(chan struct{})

	s.mu.Lock()
	if s.ending != nil {
		s.mu.Unlock()
		return s.labelled(ErrStopped)
	}
	s.submit(q)
	s.proceed()

	select {
	case <-q.answered:
		return q.err
	case <-q.gone:
	}
	err := abort.Check(ctx)
	s.mu.Lock()
	defer s.proceed()
	if !closed(q.answered) {
		s.withdraw(q, err)
	}
	return q.err
}

func (s *Supervisor) submit(q *request) {
	s.enqueue(&q.job)
	q.urgentFor = q.caller
	if c := s.byID[q.spec.ID]; q.verb == terminate && c != nil && c.run != nil && c.run.phase == starting {
		if q.caller == nil || q.caller.phase == running {
			q.urgentFor = c.run
		}
	}
	if q.urgentFor != nil {
		q.urgent.Value = &q.job
		q.urgentFor.requests.PushBack(&q.urgent)
	}
}

// withdraw undoes what it can of a request whose caller has stopped waiting.
func (s *Supervisor) withdraw(q *request, why error) {
	if r := q.awaited; r != nil && q.starting {
		if r.wasReady {
			q.answer(nil)
			return
		}
		r.tell(why, s.limit(clock.Now()))
	}
	s.queue.Remove(&q.link)
	q.dequeued()
	q.answer(why)
}

func (q *request) dequeued() {
	if q.urgentFor != nil {
		q.urgentFor.requests.Remove(&q.urgent)
	}
}

func (q *request) answer(err error) {
	if !closed(q.answered) {
		q.err = err
		close(q.answered)
	}
}

// interjection returns a request to serve while j is waiting, or nil.
func (s *Supervisor) interjection(j *job) *job {
	if s.queue.Front() == nil {
		return nil
	}
	if e := j.awaited.requests.Front(); e != nil {
		return e.Value
	}
	if left := patience - (clock.Now() - j.since); left > 0 {
		if j.timer == nil {
			j.timer = time.AfterFunc(left, func() {
				s.mu.Lock()
				s.proceed()
			})
		}
		return nil
	}
	for e := range s.queue.All() {
		if e.Value.kind == requested {
			return e.Value
		}
	}
	return nil
}

func (s *Supervisor) beginRequest(j *job) {
	q := j.request
	if q.dequeued(); closed(q.gone) {
		return // its caller is on the way to withdraw it
	}
	id := q.spec.ID
	c := s.byID[id]
	busy := c != nil && c.run != nil || s.stuck(id) != nil
	switch {
	case q.verb == add && busy:
		q.answer(s.refusal(ErrAlreadyStarted, id))
	case q.verb == add && c != nil:
		q.answer(s.refusal(ErrAlreadyPresent, id))
	case q.verb == add:
		j.child = s.enrol(q.spec)
		j.child.adding = true
		j.plan(j.alone(j.child))
	case c == nil:
		q.answer(s.refusal(ErrNotFound, id))
	case q.verb == terminate:
		c.set(c.run, nil)
		j.child, j.stops, j.limit = c, j.alone(c), s.limit(clock.Now())
		if q.caller != nil && q.caller == c.run {
			q.answer(nil)
		}
	case busy:
		q.answer(s.refusal(ErrRunning, id))
	case q.verb == restart:
		j.child = c
		j.plan(j.alone(c))
	default:
		c.forget()
		q.answer(nil)
	}
}

func (s *Supervisor) finishRequest(j *job) {
	if j.child != nil { // it was neither refused nor abandoned
		j.request.answer(s.labelled(s.stuck(j.child.ID)))
	}
}
