package cell

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"unicode/utf8"

	"github.com/heddle-go/heddle/durable/internal/activity"
	"github.com/heddle-go/heddle/durable/internal/codec"
	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/internal/hook/observe"
	"github.com/heddle-go/heddle/internal/hook/sched"
	"github.com/heddle-go/heddle/internal/value/describe"
)

// An Activity is a durable.Activity without the type of its input. Its functions
// take a pointer to the input.
type Activity[E any] struct {
	Name    string
	Input   reflect.Type
	Policy  activity.Policy
	Limiter *activity.Limiter
	Run     func(ctx context.Context, input any) (E, error)
	Failed  func(input any, err error) E // or nil
}

// An ActivityCall is the source.Worker that durable.Activity.With makes.
type ActivityCall interface {
	ActivityName() string

	// Input returns a pointer to the input.
	Input() any
}

// Check returns what is wrong with a, whether its machine is durable or live.
func (a *Activity[E]) Check() error {
	err := a.Policy.Check()
	if a.Run == nil {
		err = errors.New("its Run is nil")
	}
	if err != nil {
		return fmt.Errorf("activity %.80q: %w", a.Name, err)
	}
	return nil
}

func (k *TypedKind[S, D, E]) listActivities() error {
	for _, a := range k.def.Activities {
		switch {
		case a.Name == "" || !utf8.ValidString(a.Name):
			return fmt.Errorf("Kind.Activities has one whose Name, %.80q, is empty or not UTF-8", a.Name)
		case k.activities[a.Name] != nil:
			return fmt.Errorf("Kind.Activities has two named %.80q", a.Name)
		}
		if err := cmp.Or(a.Check(), codec.Check(a.Input)); err != nil {
			return err
		}
		k.activities[a.Name] = &a
	}
	return nil
}

// IgnoreLimits is for an owner that runs no tasks, and so has no attempt wait for
// another. Call it before making any cell.
func (k *TypedKind[S, D, E]) IgnoreLimits() {
	for _, a := range k.activities {
		a.Policy.Limit = 0
	}
}

func (k *TypedKind[S, D, E]) policy(name string) activity.Policy {
	if a := k.activities[name]; a != nil {
		return a.Policy
	}
	return activity.Policy{}
}

// encodeInput refuses an input that could not be decoded again.
func (k *TypedKind[S, D, E]) encodeInput(call ActivityCall, export exportFunc) (input json.RawMessage, calls []string, err error) {
	a := k.activities[call.ActivityName()]
	if a == nil || reflect.PointerTo(a.Input) != reflect.TypeOf(call.Input()) {
		return nil, nil, k.notListed(call.ActivityName())
	}
	c := codec.For(a.Input)
	input, calls, err = encode(c, call.Input(), export)
	if err != nil {
		return nil, nil, err
	}
	if err := c.Verify(input); err != nil {
		return nil, nil, encodingError(c, err)
	}
	return input, calls, nil
}

func (k *TypedKind[S, D, E]) notListed(name string) error {
	return fmt.Errorf("durable: kind %q: Kind.Activities does not list the activity %.80q", k.def.Name, name)
}

// decodeInput returns t's activity, and a pointer to a new copy of its input.
func (k *TypedKind[S, D, E]) decodeInput(env *Env, t *format.Task) (*Activity[E], any, error) {
	a := k.activities[t.Activity.Name]
	if a == nil {
		return nil, nil, k.notListed(t.Activity.Name)
	}
	input := reflect.New(a.Input).Interface()
	if err := json.Unmarshal(t.Activity.Input, input); err != nil {
		return nil, nil, fmt.Errorf("%w: the input of activity %.80q: %w", errUndecodable, a.Name, err)
	}
	// The step that passed these Replies on has been committed.
	connect(codec.For(a.Input).Tickets(input), &step{env: env, phase: committed})
	return a, input, nil
}

func (k *TypedKind[S, D, E]) attemptTask(env *Env, key string, t format.Task, counted <-chan struct{}) Task {
	return Task{ID: format.NewID(), taskID: t.ID, run: func(ctx context.Context, out TaskOutput) {
		r := &attemptRunner[S, D, E]{taskOwner: taskOwner{env, out, key, t.ID}, kind: k, task: t}
		if t.Activity.Phase == format.Queued {
			r.runQueued(ctx, counted)
		} else {
			r.run(ctx)
		}
	}}
}

// An attemptRunner runs one attempt of an activity.
type attemptRunner[S comparable, D, E any] struct {
	taskOwner
	kind *TypedKind[S, D, E]
	task format.Task
}

// runQueued waits for a slot, and then for the attempt to be counted.
func (r *attemptRunner[S, D, E]) runQueued(ctx context.Context, counted <-chan struct{}) {
	a := r.kind.activities[r.task.Activity.Name]
	host := r.env.Calls // there is one for each engine
	if !a.Limiter.Acquire(ctx, host, a.Policy.Limit) {
		return
	}
	defer a.Limiter.Release(host)

	r.task.Activity.Attempts++
	if err := r.post(format.Message{Op: format.Attempt, N: uint64(r.task.Activity.Attempts)}); err != nil {
		return
	}
	g := sched.Wait("waits for the commit of", sched.Who{Kind: "activity", Label: a.Name})
	select {
	case <-counted:
	case <-ctx.Done():
	}
	g.Resume()
	if ctx.Err() == nil {
		r.run(ctx)
	}
}

func (r *attemptRunner[S, D, E]) run(ctx context.Context) {
	attemptCtx, observed := r.observe(ctx)
	var result format.Message
	protect(func() (err error) {
		result, err = r.attempt(attemptCtx)
		return err
	}, func(err error, panicked bool) {
		observed(err)
		switch {
		case err == nil:
			r.postOutcome(result) // even if the task is cancelled, so that it reaches OnDrop
		case ctx.Err() == nil:
			r.logFailure(err, panicked)
			r.postOutcome(r.kind.FailureMessage(r.env, r.key, r.task, err))
		}
	})
}

// postOutcome stores how the attempt ended. If it cannot, the next host finds the
// attempt lost. That host may also have done so already: it takes a late event, unless
// the activity has had one, and ignores a late failure.
func (r *attemptRunner[S, D, E]) postOutcome(m format.Message) {
	encoded, err := EncodeMessage(r.key, m, r.env.Limit)
	if err == nil {
		_ = r.out.PostOutcome(r.key, encoded)
	}
}

func (r *attemptRunner[S, D, E]) observe(ctx context.Context) (derived context.Context, end func(error)) {
	if r.env.Observer == nil {
		return ctx, func(error) {}
	}
	a := &r.task.Activity
	return r.env.Observer.Attempt(ctx, observe.Attempt{
		Kind: r.kind.def.Name, Key: r.key, Activity: a.Name, Number: a.Attempts, Carried: a.Trace,
	})
}

// attempt calls Run, and returns the message with its event.
func (r *attemptRunner[S, D, E]) attempt(ctx context.Context) (format.Message, error) {
	a, input, err := r.kind.decodeInput(r.env, &r.task)
	if err != nil {
		return format.Message{}, activity.Permanent(err)
	}
	ctx, cancel := a.Policy.Begin(ctx, r.task.ID, r.task.Activity.Attempts)
	defer cancel()
	ev, err := a.Run(ctx, input)
	if err != nil {
		return format.Message{}, err
	}
	m, err := r.kind.ResultMessage(r.key, r.task, ev)
	return m, activity.Permanent(err) // the work is done, so another attempt would not help
}

func (r *attemptRunner[S, D, E]) logFailure(err error, panicked bool) {
	log := r.env.Log.Info // failures are what an activity is for
	if panicked {
		log = r.env.Log.Error
	}
	a := &r.task.Activity
	log("durable activity failed", "key", LogKey(r.key), "activity", a.Name, "attempt", a.Attempts, "error", describe.Error(err))
}

// ResultMessage returns the message by which the activity t ends with ev.
func (k *TypedKind[S, D, E]) ResultMessage(key string, t format.Task, ev E) (format.Message, error) {
	stored, err := k.encodeEvent(ev, k.sender.Calls.Export)
	if err != nil {
		return format.Message{}, err
	}
	m := resultMessage(t, stored)
	_, err = EncodeMessage(key, m, k.sender.Limit) // only to check its size
	return m, err
}

// FailureMessage returns the message by which an attempt of t fails with cause. After
// the last attempt, that has the event from Failed if it can.
func (k *TypedKind[S, D, E]) FailureMessage(env *Env, key string, t format.Task, cause error) (m format.Message) {
	policy := k.policy(t.Activity.Name)
	if !policy.GivesUp(t.Activity.Attempts, cause) {
		return failedMessage(t, cause, false)
	}
	m = failedMessage(t, cause, true)
	if a := k.activities[t.Activity.Name]; a == nil || a.Failed == nil {
		return m
	}
	protect(func() error {
		a, input, err := k.decodeInput(env, &t)
		if err != nil {
			return err
		}
		m, err = k.ResultMessage(key, t, a.Failed(input, cause))
		return err
	}, func(err error, _ bool) {
		if err != nil {
			m = failedMessage(t, fmt.Errorf("%w, on reporting: %w", err, cause), true)
		}
	})
	return m
}
