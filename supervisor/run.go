package supervisor

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/heddle-go/heddle/abort"
	"github.com/heddle-go/heddle/internal/container/list"
	"github.com/heddle-go/heddle/internal/hook/observe"
	"github.com/heddle-go/heddle/internal/hook/owner"
	"github.com/heddle-go/heddle/internal/hook/sched"
	"github.com/heddle-go/heddle/internal/support/clock"
	"github.com/heddle-go/heddle/internal/support/panics"
	"github.com/heddle-go/heddle/internal/value/describe"
	"github.com/heddle-go/heddle/task"
)

// A phase is how far a run has got. It only moves forward, and may skip some.
type phase uint8

const (
	starting phase = iota // it has yet to call ready
	running
	stopping // it has been told to stop
	stuck    // the supervisor has stopped waiting for it
	ended    // Run has returned
)

// A run is one call of a child's Run. It is also the context for that call.
type run struct {
	// These are fixed by launch.
	context.Context
	cancel    context.CancelCauseFunc
	child     *child
	since     clock.Time
	isRestart bool
	previous  error // how the run before it ended

	// returned says that phase is ended, to those who do not hold Supervisor.mu,
	// such as the supervisor above.
	returned atomic.Bool

	// Supervisor.mu guards the rest.
	phase    phase
	wasReady bool            // it called ready in time
	err      error           // set once it is stuck or ended; a *StartError unless wasReady
	timer    *time.Timer     // for Startup, and later for the stop; or nil
	urgent   list.List[*job] // requests to serve at once if the supervisor waits for this run
	stop     *stopState      // nil until needed
}

// runKey is the context key of the nearest run.
type runKey struct{}

func runOf(ctx context.Context) *run {
	r, _ := ctx.Value(runKey{}).(*run)
	return r
}

func (r *run) Value(key any) any {
	switch key.(type) {
	case runKey:
		return r
	case owner.BranchKey:
		return &r.child.branch
	case owner.GraceKey:
		return childGrace{r}
	}
	return r.Context.Value(key)
}

// String keeps fmt from reading the run's fields without the lock.
func (r *run) String() string { return "supervisor.Child(" + r.child.ID + ")" }

func (r *run) hasReturned() bool { return r.returned.Load() }

// launch makes a new run of c, which gets its goroutine once s.mu has been
// released. The caller holds s.mu.
func (s *Supervisor) launch(c *child, isRestart bool) *run {
	r := &run{child: c, since: s.now(), isRestart: isRestart, previous: c.lastExit}
	r.Context, r.cancel = context.WithCancelCause(s.values)
	if isRestart {
		c.restarts++
		c.restartsInARow++
		c.lastRestart = r.since
	}
	if c.Startup > 0 {
		r.timer = sched.AfterFunc(c.Startup, s.who(), r.startupExpired)
	}
	c.setRun(r)
	s.launched = r
	return r
}

// start gives r a new goroutine.
func (r *run) start() {
	c := r.child
	sched.Go(sched.Who{Kind: "child", Label: c.ID, Func: c.Run, ID: c, Owner: c.sup}, r.serve)
}

// serve calls r's Run, and then that of each run that a return leads to.
func (r *run) serve() {
	for r != nil {
		r = r.call()
	}
}

// call calls Run, and returns the run that this goroutine is to serve next, or nil.
func (r *run) call() (next *run) {
	c, s := r.child, r.child.sup
	var err error
	returned := false
	defer func() {
		if !returned {
			err = panics.ToErrorWithStack[task.PanicError](recover(), c.panicStack)
		}
		g := sched.Current()
		g.Enter()
		next = r.exit(err)

		// A Goexit is ending this goroutine. In a simulation, each run has its own.
		goexit := !returned && err == panics.ErrGoexit
		if next != nil && (goexit || g.Simulated()) {
			next.start()
			next = nil
		}
	}()
	if r.isRestart {
		for _, o := range s.branch.Env.Observers() {
			o.Restart(s.spec.Label, c.ID, r.previous)
		}
	}
	observe.Running(observe.MarkOf(c), func() { err = c.Run(r, r.ready) })
	returned = true
	return nil
}

// ready is the function that Run is given.
func (r *run) ready() {
	sched.Enter()
	r.child.sup.update(func() {
		if r.phase == starting {
			r.phase = running
			r.wasReady = true
			r.stopTimer()
		}
	})
}

// startupExpired fails a start that has taken too long.
func (r *run) startupExpired() {
	s := r.child.sup
	timeout := &abort.TimeoutError{After: r.child.Startup}
	s.mu.Lock()
	late := r.phase == starting
	if late {
		r.tellToStop(timeout, s.groupDeadline(clock.Now()))
	}
	s.mu.Unlock()
	if late {
		r.log("child was not ready in time", timeout)
	}
}

// exit takes the result of Run. The caller must serve next, unless it is nil.
func (r *run) exit(err error) (next *run) {
	toldToStop := r.Err() != nil
	switch {
	case err == nil:
	case !toldToStop:
		r.log("child crashed", err)
	case r.repeatsStop(err):
		err = nil
	default:
		r.log("child failed while stopping", err)
	}
	r.cancel(nil)
	return r.child.sup.apply(func() { r.end(err) })
}

// end moves r to its last phase. The caller holds Supervisor.mu.
func (r *run) end(err error) {
	c, s := r.child, r.child.sup
	was := r.phase
	r.phase = ended
	r.returned.Store(true)
	r.stopTimer()
	if r.stop != nil {
		r.stop.cancelContext()
	}

	if was == stuck { // its outcome was recorded then
		c.dropEndedRun()
		if s.shutdown == nil { // a shutdown reports it even though it has returned
			s.dropReturnedRuns(c.ID)
		}
		return
	}
	r.recordOutcome(err)
	switch {
	case s.shutdown == nil && was == running:
		s.enqueueExit(r)
	case s.shutdown != nil && was == stopping && err != nil:
		s.shutdown.noteFailure(c, err)
	}
}

// repeatsStop reports whether err says no more than that r was told to stop.
func (r *run) repeatsStop(err error) bool {
	if _, failedBelow := errors.AsType[*stopError](err); failedBelow {
		return false
	}
	if !owner.RepeatsCancellation(r, err) {
		return false
	}
	// A panic is a new failure, unless it is the very one that caused the stop.
	if panicked, ok := errors.AsType[*task.PanicError](err); ok {
		return errors.Is(context.Cause(r), panicked)
	}
	// If a deadline ended the supervisor, the error of a cleanup that missed its
	// own deadline matches the cause too. That is a failure.
	onlyDeadline := errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, context.Canceled)
	return !onlyDeadline || !r.missedDeadline()
}

// recordOutcome keeps how the run ended, or that it is stuck. The caller holds
// Supervisor.mu.
func (r *run) recordOutcome(err error) {
	c := r.child
	if !r.wasReady {
		if r.stop != nil && r.stop.cause != nil {
			err = join(r.stop.cause, err)
		}
		err = &StartError{c.ID, cmp.Or(err, errNotReady)}
	}
	r.err = err
	c.lastExit = err
	if c.sup.now()-r.since >= observe.Recovery {
		c.restartsInARow = 0
	}
	if err != nil {
		c.lastErr = err
	}
}

func (r *run) stopTimer() {
	if r.timer != nil {
		r.timer.Stop()
		r.timer = nil
	}
}

// log writes an error of r's. The caller must not hold Supervisor.mu.
func (r *run) log(msg string, err error) {
	s := r.child.sup
	logger := s.branch.Env.Logger()
	if logger.Enabled(s.values, slog.LevelError) {
		logger.LogAttrs(s.values, slog.LevelError, msg,
			slog.String("supervisor", s.spec.Label),
			slog.String("child", r.child.ID),
			slog.String("err", describe.Error(err)))
	}
}
