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
	"github.com/heddle-go/heddle/internal/hook/owner"
	"github.com/heddle-go/heddle/internal/support/clock"
	"github.com/heddle-go/heddle/internal/support/panics"
	"github.com/heddle-go/heddle/task"
)

type phase uint8

const (
	starting phase = iota
	running
	stopping
	stuck
	ended
)

// A run is one call of a child's Run. It is also the context for that call.
type run struct {
	context.Context
	cancel context.CancelCauseFunc
	child  *child
	since  clock.Time

	restart  bool // observers are to be told, with previous
	wasReady bool
	phase    phase
	returned atomic.Bool
	previous error
	err      error // once stuck or ended: a *StartError unless wasReady

	timer    *time.Timer // for Startup, and then for the stop
	requests list.List[*job]
	stop     *stop // made on demand
}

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
	}
	return r.Context.Value(key)
}

// String keeps fmt from reading the run's fields without the lock.
func (r *run) String() string { return "supervisor.Child(" + r.child.ID + ")" }

func (s *Supervisor) launch(c *child, restart bool) *run {
	r := &run{child: c, since: s.now(), restart: restart, previous: c.exit}
	r.Context, r.cancel = context.WithCancelCause(s.values)
	if restart {
		c.restarts++
		c.lastRestart = r.since
	}
	if c.Startup > 0 {
		r.timer = time.AfterFunc(c.Startup, r.late)
	}
	c.set(r, c.due)
	s.fresh = r
	return r
}

// serve calls Run, and then that of each run that a return leads to.
func (r *run) serve() {
	for r != nil {
		r = r.call()
	}
}

func (r *run) call() (next *run) {
	c, s := r.child, r.child.sup
	var err error
	returned := false
	defer func() {
		if returned {
			next = r.exit(err)
			return
		}
		recovered := recover()
		next = r.exit(panics.ToErrorWithStack[task.PanicError](recovered, c.stack))
		if recovered == nil && next != nil {
			go next.serve() // runtime.Goexit is ending this goroutine
		}
	}()
	if r.restart {
		for _, o := range s.branch.Env.Observers() {
			o.Restart(s.spec.Label, c.ID, r.previous)
		}
	}
	err = c.Run(r, r.ready)
	returned = true
	return nil
}

func (r *run) ready() {
	s := r.child.sup
	s.mu.Lock()
	if r.phase == starting {
		r.phase, r.wasReady = running, true
		r.stopTimer()
	}
	s.proceed()
}

// late fails a start that has taken too long.
func (r *run) late() {
	s := r.child.sup
	s.mu.Lock()
	late := r.phase == starting
	timeout := &abort.TimeoutError{After: r.child.Startup}
	if late {
		r.tell(timeout, s.limit(clock.Now()))
	}
	s.mu.Unlock()
	if late {
		r.log("child was not ready in time", timeout)
	}
}

// exit takes the result of Run. The caller must serve next, unless it is nil.
func (r *run) exit(err error) (next *run) {
	c, s := r.child, r.child.sup
	told := r.Err() != nil
	switch {
	case err == nil:
	case !told:
		r.log("child crashed", err)
	case r.echo(err):
		err = nil
	default:
		r.log("child failed while stopping", err)
	}
	r.cancel(nil)

	s.mu.Lock()
	was := r.phase
	r.phase = ended
	r.returned.Store(true)
	r.stopTimer()
	if r.stop != nil {
		r.stop.release()
	}
	if was == stuck {
		if c.settle(); s.ending == nil {
			_ = s.stuck(c.ID) // drops the record
		}
		return s.advance()
	}
	r.record(err)
	switch {
	case s.ending != nil:
		s.ending.note(c, was, err)
	case was == running:
		s.enqueueExit(r)
	}
	return s.advance()
}

// echo reports whether err only repeats the order to stop.
func (r *run) echo(err error) bool {
	if _, below := errors.AsType[*stopError](err); below || !owner.Echo(r, err) {
		return false
	}
	if panicked, ok := errors.AsType[*task.PanicError](err); ok {
		return errors.Is(context.Cause(r), panicked)
	}
	// Where a deadline ended the supervisor, a missed shutdown deadline matches
	// the cause too.
	return errors.Is(err, context.Canceled) || !errors.Is(err, context.DeadlineExceeded) || !r.overran()
}

// record keeps how the run ended, or that it is stuck.
func (r *run) record(err error) {
	c := r.child
	if !r.wasReady {
		if r.stop != nil && r.stop.cause != nil {
			err = join(r.stop.cause, err)
		}
		err = &StartError{c.ID, cmp.Or(err, errNotReady)}
	}
	if r.err, c.exit = err, err; err != nil {
		c.lastErr = err
	}
}

func (r *run) stopTimer() {
	if r.timer != nil {
		r.timer.Stop()
		r.timer = nil
	}
}

func (r *run) log(msg string, err error) {
	s := r.child.sup
	if l := s.branch.Env.Logger(); l.Enabled(s.values, slog.LevelError) {
		l.LogAttrs(s.values, slog.LevelError, msg,
			slog.String("supervisor", s.spec.Label), slog.String("child", r.child.ID), slog.Any("err", err))
	}
}
