package cell

import (
	"errors"
	"time"

	"github.com/heddle-go/heddle/durable/internal/activity"
	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/internal/value/describe"
)

// An activity is a task whose input is stored, so that any host can try it again.
// This file has its stored side, and activity_run.go the side that runs.
//
//  1. Queued. Only an activity with a Limit is here. Its goroutine waits for a slot,
//     and then sends Attempt. Waiting costs no attempt, even if the host dies.
//  2. Running. The commit that begins this counts the attempt, which therefore
//     counts even if it kills its host. The goroutine sends one message: the event
//     for the machine, or Failed.
//  3. Waiting, after a failure. It has no goroutine, and is a deadline of the key.
//     Then it goes back to 1 or 2.
//  4. Reporting. Its last attempt was lost with its host, and the event from
//     Activity.Failed is on its way through the inbox.
//
// None of this is a step, until the event arrives. That ends the task.

// errAttemptLost is the error of an attempt that its host did not see through.
var errAttemptLost = errors.New("durable: the attempt was cut short: its host died, stopped or gave up the key")

// maxErrorText is how much of an attempt's error is stored.
const maxErrorText = 256

// activityKind is what a Cell needs of its TypedKind for activities.
type activityKind interface {
	// policy returns the zero Policy for an activity that is not listed.
	policy(name string) activity.Policy

	// attemptTask returns the work of t's next attempt. If the activity is queued,
	// that waits for counted to be closed.
	attemptTask(env *Env, key string, t format.Task, counted <-chan struct{}) Task

	// FailureMessage may run the user's code, and recovers a panic.
	FailureMessage(env *Env, key string, t format.Task, err error) format.Message
}

// startAttempt has the next commit start an activity's next attempt.
func (c *Cell) startAttempt(t storedTask) {
	t.Activity.NextTry = 0
	if c.kind.policy(t.Activity.Name).Limit > 0 {
		t.Activity.Phase = format.Queued
		t.counted = make(chan struct{})
	} else {
		t.Activity.Phase = format.Running
		t.Activity.Attempts++
	}
	work := c.kind.attemptTask(c.env, c.key, t.Task, t.counted)
	t.run = work.ID
	c.updateTask(t)
	c.effects.start = append(c.effects.start, work)
}

// countAttempt lets a queued activity go ahead, once the next commit has counted it.
func (c *Cell) countAttempt(d *Delivery) {
	t, _ := c.contents.tasks.get(d.Task)
	if !t.isRunning() || t.Activity.Phase != format.Queued || d.N != uint64(t.Activity.Attempts+1) {
		return // the message is a repeat, or from an earlier host
	}
	c.effects.counted = append(c.effects.counted, t.counted)
	t.counted = nil
	t.Activity.Phase = format.Running
	t.Activity.Attempts++
	c.updateTask(t)
}

// attemptFailed deals with a Failed message.
func (c *Cell) attemptFailed(d *Delivery) {
	t, ok := c.contents.tasks.get(d.Task)
	isCurrent := t.Activity.Phase == format.Running || t.Activity.Phase == format.Reporting
	if !ok || t.Returned || !isCurrent || d.N != uint64(t.Activity.Attempts) || d.Err == nil {
		return
	}
	if !d.Final {
		c.backOff(t, d.Err)
		return
	}
	// There is no event to tell the machine by, so the input becomes a dead letter.
	a := &t.Activity
	input := format.Event{Version: c.settings.Version, Name: a.Name, Body: a.Input, Calls: a.Calls}
	c.deadLetter(format.DeadLetter{Event: input, Task: t.ID, Activity: true}, d.Err)
	c.stop(&t)
	t.Returned = true
	t.DeadLetters++
	c.updateTask(t)
}

// backOff makes an activity wait, after an attempt that failed with err.
func (c *Cell) backOff(t storedTask, err error) {
	policy := c.kind.policy(t.Activity.Name)
	c.stop(&t)
	t.Activity.Phase = format.Waiting
	t.Activity.NextTry = later(c.now(), max(policy.PauseAfter(t.Activity.Attempts), time.Nanosecond))
	t.Activity.LastError = describe.Clip(err.Error(), maxErrorText)
	if c.contents.size()+format.TextSize(t.Activity.LastError) > c.env.Limit {
		t.Activity.LastError = "" // only a step can be refused for its size
	}
	c.updateTask(t)
}

// resumeActivities takes over the activities that an earlier host had. It reports
// false if it has run the user's code for one, and must be called again.
func (c *Cell) resumeActivities() (done bool) {
	var lost []storedTask
	for t := range c.contents.tasks.all() {
		if t.IsActivity() && t.NeedsHost() && !t.isRunning() {
			lost = append(lost, t)
		}
	}
	for _, t := range lost {
		policy := c.kind.policy(t.Activity.Name)
		switch {
		case t.Activity.Phase == format.Queued:
			c.startAttempt(t)
		case policy.GivesUp(t.Activity.Attempts, errAttemptLost):
			c.reportLostAttempt(t)
			return false
		default:
			c.backOff(t, errAttemptLost)
		}
	}
	return true
}

// reportLostAttempt sends the message that the last attempt of t would have sent. It
// releases Mu while Activity.Failed runs.
func (c *Cell) reportLostAttempt(t storedTask) {
	var m format.Message
	c.withoutLock(func() error {
		m = c.kind.FailureMessage(c.env, c.key, t.Task, errAttemptLost)
		return nil
	}, func(err error, _ bool) {
		if err != nil {
			m = failedMessage(t.Task, err, true)
		}
		c.mailToSelf(m)
		t.Activity.Phase = format.Reporting
		c.updateTask(t)
	})
}

// retryActivity starts afresh an activity whose failure was a dead letter, unless
// it has been cancelled since.
func (c *Cell) retryActivity(id string) {
	t, ok := c.contents.tasks.get(id)
	if !ok || !t.IsActivity() || !t.Returned {
		return
	}
	t.Returned = false
	t.DeadLetters = 0
	t.Activity.Attempts = 0
	c.startAttempt(t)
}

// failedMessage says that the attempt of t has failed with err. If final is set
// there will be no other, and no event.
func failedMessage(t format.Task, err error, final bool) format.Message {
	return format.Message{Op: format.Failed, Task: t.ID, N: uint64(t.Activity.Attempts), Err: format.FaultOf(err), Final: final}
}

// resultMessage carries the one event of an activity. The task is forgotten as soon
// as that is handled, so it takes an id to tell a repeat of the message from the
// event of a cancelled task, which goes to OnDrop.
func resultMessage(t format.Task, ev format.Event) format.Message {
	ev.ID = format.Digest("activity " + t.ID)
	ev.Trace = t.Activity.Trace
	return format.Message{Event: ev, Task: t.ID}
}
