package durable

import (
	"context"
	"fmt"

	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/durable/internal/host"
)

// FinishActivity has an activity of the key succeed, with ev as the result of Run.
// name is that of its task, or else the activity's own Name. If the activity is
// pausing between attempts, the clock first advances to the next.
//
// It fails with [ErrNotFound] if the machine has no such activity.
func (d *Driver[S, D, E]) FinishActivity(key, name string, ev E) error {
	t, err := d.runningActivity(key, name)
	if err != nil {
		return err
	}
	m, err := d.kind.ResultMessage(key, t, ev)
	if err != nil {
		return err
	}
	return d.sendFromTask(key, m)
}

// FailAttempt is like [Driver.FinishActivity], but has Run return err. If the
// activity's rules allow another attempt, that comes after its backoff.
func (d *Driver[S, D, E]) FailAttempt(key, name string, err error) error {
	check(err != nil, "an activity cannot fail with a nil error")
	t, findErr := d.runningActivity(key, name)
	if findErr != nil {
		return findErr
	}
	return d.sendFromTask(key, d.kind.FailureMessage(&d.env, key, t, err))
}

// FailActivity is [Driver.FailAttempt] with an error that is [Permanent].
func (d *Driver[S, D, E]) FailActivity(key, name string, err error) error {
	return d.FailAttempt(key, name, Permanent(err))
}

// runningActivity returns an activity that is making an attempt.
func (d *Driver[S, D, E]) runningActivity(key, name string) (format.Task, error) {
	t, err := d.findActivity(key, name)
	if err != nil || t.Activity.Phase != format.Waiting {
		return t, err
	}
	d.Advance(max(host.TimeOf(t.Activity.NextTry).Sub(d.Now()), 0))
	return d.findActivity(key, name) // a timeout may have cancelled it meanwhile
}

func (d *Driver[S, D, E]) findActivity(key, name string) (format.Task, error) {
	var found *format.Task
	for t := range d.cell(key).Tasks() {
		if t.IsActivity() && string(t.Name) == name {
			return t, nil
		}
		if found == nil && t.IsActivity() && t.Activity.Name == name {
			found = new(t)
		}
	}
	if found == nil {
		return format.Task{}, fmt.Errorf("%w: key %.80q has no activity %.80q", ErrNotFound, key, name)
	}
	return *found, nil
}

func (d *Driver[S, D, E]) sendFromTask(key string, m format.Message) error {
	return d.sender.Post(context.Background(), key, m)
}
