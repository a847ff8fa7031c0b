package cell

import (
	"strings"

	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/internal/value/describe"
)

// A handler may rely on a cancelled timeout or task never reaching it, and a dead
// letter can be retried long after its state was left. So a timeout or task that
// has a dead letter stays in the machine, doing nothing, where whatever would have
// cancelled it removes it. A retry takes effect only if it is still there.

// RetryMessage returns the message that retries a dead letter.
func RetryMessage(d *format.DeadLetter) format.Message {
	switch {
	case d.Resume:
		return format.Message{Op: format.Resume}
	case d.Activity:
		return format.Message{Op: format.Restart, Task: d.Task}
	case d.Task != "" || d.Timer != "":
		return format.Message{Op: format.Retry, Event: d.Event, Task: d.Task, Timer: d.Timer}
	}
	return format.Message{Event: d.Event}
}

// DiscardMessage returns the message to send when a dead letter is discarded, if
// its key needs to know.
func DiscardMessage(d *format.DeadLetter) (m format.Message, needed bool) {
	return format.Message{Op: format.Discard, Task: d.Task, Timer: d.Timer}, d.Task != "" || d.Timer != ""
}

// deadLetter completes d, adds it to the next commit, and fails its event's calls.
func (c *Cell) deadLetter(d format.DeadLetter, err error) {
	c.failCalls(d.Event.Calls, err)
	d.Stamp = format.Now
	d.Key = c.rec.Key
	d.Err = *format.FaultOf(err)
	d.Time = c.now()
	c.effects.dead = append(c.effects.dead, d)
	c.effects.bytes += d.Event.Size() + len(c.key)
	c.markChanged()
}

// deadLetterMessage makes a dead letter of the event in m.
func (c *Cell) deadLetterMessage(m *format.Message, err error) {
	c.deadLetter(format.DeadLetter{Event: m.Event, Task: m.Task, Timer: m.Timer}, err)
	if t, ok := c.contents.tasks.get(m.Task); ok {
		t.DeadLetters++
		c.contents.tasks.put(t)
	}
}

// deadLetterPostponed makes a dead letter of the postponed event at index i.
func (c *Cell) deadLetterPostponed(i int, err error) {
	ev := c.contents.removePostponed(i)
	c.instance = nil
	c.deadLetter(format.DeadLetter{Event: ev}, err)
	c.freeIDOf(&ev)
}

// retry handles the dead letter of a timeout or a task.
func (c *Cell) retry(d *Delivery) (done bool) {
	if d.Timer != "" {
		return c.retryTimeout(d)
	}
	done = c.handle(d)
	if done {
		c.forgetDeadLetter(d.Message)
	}
	return done
}

func (c *Cell) retryTimeout(d *Delivery) (done bool) {
	t, isWanted := c.contents.timers.withID(d.Timer)
	switch {
	case !isWanted:
		return true
	case !t.Fired || c.loadErr != nil:
		// This is a tick of an Every that is still running, or it will fail again.
		return c.handle(d)
	}
	// Arm it again, already due, so that it fires as it would have.
	t.ID, t.Fired = "", false
	t.Deadline = d.dueBy
	t.Event = d.Event
	c.replaceTimer(t)
	return false
}

// forgetDeadLetter removes what stayed in the machine for the sake of a dead letter.
func (c *Cell) forgetDeadLetter(m *format.Message) {
	if m.Timer != "" {
		if t, ok := c.contents.timers.withID(m.Timer); ok && t.Fired {
			c.contents.timers.remove(t.Slot())
			c.timersChanged()
		}
	}
	if t, ok := c.contents.tasks.get(m.Task); ok && t.DeadLetters > 0 {
		t.DeadLetters--
		c.updateTask(t)
	}
}

// reportDeadLetter follows the commit of d. It leaves out the event's fields,
// which may be private.
func (c *Cell) reportDeadLetter(d *format.DeadLetter) {
	eventType := c.kind.eventType(d.Event.Name)
	switch {
	case d.Resume:
		eventType = "Kind.Resume"
	case d.Activity:
		eventType = "activity " + d.Event.Name
	}
	why := describe.Error(&d.Err)
	if strings.HasPrefix(why, errUndecodable.Error()) {
		why = errUndecodable.Error() // the decoder may have quoted a field
	}
	c.env.Log.Warn("durable dead letter", "key", LogKey(c.key), "event", eventType, "error", why)
	if c.env.Observer != nil {
		c.env.Observer.DeadLetter(c.settings.Name, eventType)
	}
}
