package durable

import (
	"context"
	"fmt"
	"reflect"
	"time"

	"github.com/heddle-go/heddle/durable/internal/activity"
	"github.com/heddle-go/heddle/durable/internal/cell"
	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/internal/hook/source"
	"github.com/heddle-go/heddle/internal/support/panics"
	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/supervisor"
	"github.com/heddle-go/heddle/task"
)

// An Activity is outside work, such as a call to a payment provider, that is tried
// until it is done. A step starts it with [Activity.With]. Exactly one event then
// reaches the machine, from Run or from Failed, unless the task is cancelled first.
// The event of an attempt that succeeds all the same goes to OnDrop.
//
// A durable machine stores the input, the number of attempts and the time of the
// next, so the activity goes on after a crash with no [Kind.Resume], and the machine
// can leave memory between attempts. A live machine keeps them in memory.
//
// Run may do its work and yet be tried again, if its host dies before the result is
// stored. [Attempt] gives it an id by which the other side can tell.
//
// An Activity must not be changed or copied once it is in use.
type Activity[In, E any] struct {
	// Name is what it is stored under. It is unique within a kind.
	Name string

	// Run makes one attempt. An error, a panic, and the loss of its host each count as
	// a failure. The input is stored as JSON and is not migrated, so In must go on
	// reading what earlier versions wrote.
	Run func(ctx context.Context, in In) (E, error)

	// Failed makes the event for the error of the last attempt, or for one that is
	// wrapped by [Permanent]. If it is nil, the failure is a dead letter, and
	// [Fleet.Retry] starts the attempts afresh. A live machine fails instead.
	Failed func(in In, err error) E

	// Attempts is the most that are made; 0 is no limit.
	Attempts int

	// Backoff gives the pauses between attempts. If it is zero, they double from a
	// second to a minute. A zero Min is always a second.
	Backoff supervisor.Backoff

	// Timeout is when the context of one attempt ends; 0 is never. The next attempt
	// does not begin until Run has returned.
	Timeout time.Duration

	// Limit is the most attempts that run at once for one [Engine], or for all the live
	// machines of a process; 0 is no limit. Waiting for a turn counts neither as an
	// attempt nor towards Timeout, and keeps the machine in memory.
	Limit int

	limiter activity.Limiter
}

// AnyActivity is an *[Activity] with any type of input, for [Kind.Activities].
type AnyActivity[E any] interface {
	untyped() cell.Activity[E]
}

func (a *Activity[In, E]) untyped() cell.Activity[E] {
	untyped := cell.Activity[E]{Name: a.Name, Input: reflect.TypeFor[In](), Policy: a.policy(), Limiter: &a.limiter}
	if a.Run != nil {
		untyped.Run = func(ctx context.Context, in any) (E, error) { return a.Run(ctx, *in.(*In)) }
	}
	if a.Failed != nil {
		untyped.Failed = func(in any, err error) E { return a.Failed(*in.(*In), err) }
	}
	return untyped
}

func (a *Activity[In, E]) policy() activity.Policy {
	return activity.Policy{Attempts: a.Attempts, Backoff: a.Backoff, Timeout: a.Timeout, Limit: a.Limit}
}

// With returns the activity with an input, for Step.Run or Step.RunNamed. For a
// durable machine, [Kind.Activities] must list a.
func (a *Activity[In, E]) With(in In) machine.Source[E] {
	check(a != nil, "With of a nil Activity")
	untyped := a.untyped()
	err := untyped.Check()
	check(err == nil, "%v", err)
	return machine.Source[E](source.FromWorker[E](&activityCall[In, E]{a, in}))
}

// Attempt returns, for the context of an [Activity]'s Run, an id that is the same at
// each attempt and unlike any other's, and the number of this attempt, counted from
// 1. Use the id as an idempotency key. For any other context it returns zeros.
func Attempt(ctx context.Context) (id string, n int) { return activity.Attempt(ctx) }

// Permanent wraps an error of an [Activity]'s Run so that no other attempt is made.
// It returns nil for nil.
func Permanent(err error) error { return activity.Permanent(err) }

// An activityCall is an activity with its input. A durable machine stores it, as a
// cell.ActivityCall, and a live one calls Work.
type activityCall[In, E any] struct {
	activity *Activity[In, E]
	input    In
}

var _ source.Activity[int] = (*activityCall[int, int])(nil) // for machinetest

func (c *activityCall[In, E]) ActivityName() string { return c.activity.Name }
func (c *activityCall[In, E]) Input() any           { return &c.input }
func (c *activityCall[In, E]) Func() any            { return c.activity.Run }

// Failure returns the event that gives up with err, if there is a Failed to make one.
func (c *activityCall[In, E]) Failure(err error) (ev E, ok bool) {
	if c.activity.Failed == nil {
		return ev, false
	}
	return c.activity.Failed(c.input, err), true
}

// Work makes all the attempts, for a live machine.
func (c *activityCall[In, E]) Work(ctx context.Context, emit func(E) bool) {
	policy := c.activity.policy()
	id := format.NewID()
	for n := 1; ctx.Err() == nil; n++ {
		ev, err := c.attempt(ctx, id, n)
		switch {
		case err == nil:
			emit(ev)
			return
		case ctx.Err() != nil:
			return
		case policy.GivesUp(n, err):
			c.giveUp(err, emit)
			return
		}
		_ = task.Sleep(ctx, policy.PauseAfter(n))
	}
}

func (c *activityCall[In, E]) attempt(ctx context.Context, id string, n int) (ev E, err error) {
	a := c.activity
	if a.Limit > 0 {
		const host = "live machines"
		if !a.limiter.Acquire(ctx, host, a.Limit) {
			return ev, ctx.Err()
		}
		defer a.limiter.Release(host)
	}
	policy := a.policy()
	ctx, cancel := policy.Begin(ctx, id, n)
	defer cancel()
	defer func() {
		if v := recover(); v != nil {
			err = panics.ToError[task.PanicError](v)
		}
	}()
	return a.Run(ctx, c.input)
}

func (c *activityCall[In, E]) giveUp(err error, emit func(E) bool) {
	ev, ok := c.Failure(err)
	if !ok {
		// A live machine has no dead letters, and would otherwise wait for ever.
		panic(fmt.Errorf("durable: activity %.80q has no Failed, and gave up: %w", c.activity.Name, err))
	}
	emit(ev)
}
