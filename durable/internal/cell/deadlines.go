package cell

import (
	"time"

	"github.com/heddle-go/heddle/durable/internal/format"
)

// Deadline returns when the cell next has something to do that no message will
// prompt, or math.MaxInt64.
func (c *Cell) Deadline() int64 {
	return min(c.timeoutDeadline(), c.contents.tasks.retries.deadline(), c.resumeDeadline(), c.retentionDeadline())
}

// timeoutDeadline is never for a machine that cannot be loaded. Its timeouts wait
// for a host that can.
func (c *Cell) timeoutDeadline() int64 {
	if c.loadErr != nil {
		return never
	}
	return c.contents.timers.deadline()
}

func (c *Cell) resumeDeadline() int64 {
	if c.contents.ResumeAt == 0 {
		return never
	}
	return c.contents.ResumeAt
}

func (c *Cell) retentionDeadline() int64 {
	if !c.contents.Final || c.settings.RetainFinal == 0 || c.contents.Updated == 0 {
		return never
	}
	return later(c.contents.Updated, c.settings.RetainFinal)
}

// updateRetention records in a final machine the setting that it is kept under, so
// that a host with another setting can tell that its wake-up is wrong.
func (c *Cell) updateRetention() {
	m := &c.contents
	if !m.Final || m.Retain == int64(c.settings.RetainFinal) {
		return
	}
	m.Retain = int64(c.settings.RetainFinal)
	if m.Updated == 0 {
		m.Updated = c.now() // it is of format 1, which does not say when it ended
	}
	c.markChanged()
}

// meetDeadline does one piece of the work for the first deadline, which is due.
func (c *Cell) meetDeadline() {
	switch c.Deadline() {
	case c.timeoutDeadline():
		c.fireTimeout()
	case c.contents.tasks.retries.deadline():
		t, _ := c.contents.tasks.get(string(c.contents.tasks.retries.first().Name))
		c.startAttempt(t)
	case c.resumeDeadline():
		c.resume()
	default:
		c.delete()
	}
}

func (c *Cell) fireTimeout() {
	t := c.contents.timers.first()
	late := time.Duration(c.now() - t.Deadline)
	done, err := c.try(job{cause: byTimeout, event: t.Event, timer: t})
	if err != nil {
		c.deadLetterTimeout(t, err)
	}
	if done && c.env.Observer != nil {
		c.env.Observer.DeadlineFired(c.settings.Name, late)
	}
}

// deadLetterTimeout makes a dead letter of t's event. An Every goes on ticking.
func (c *Cell) deadLetterTimeout(t format.Timer, err error) {
	if t.Kind != format.EveryTimer {
		c.retireTimeout(t, err)
		return
	}
	if t.ID == "" {
		t.ID = format.NewID()
	}
	c.deadLetter(format.DeadLetter{Event: t.Event, Timer: t.ID}, err)
	t.Deadline = later(c.now(), time.Duration(t.After))
	c.replaceTimer(t)
}

// retireTimeout makes a dead letter of t's event, and leaves t as one that has fired.
func (c *Cell) retireTimeout(t format.Timer, err error) {
	t.ID = format.NewID()
	c.deadLetter(format.DeadLetter{Event: t.Event, Timer: t.ID}, err)
	t.Fired = true
	t.Deadline = never
	t.Event = format.Event{}
	c.replaceTimer(t)
}

// replaceTimer changes a timer outside any step.
func (c *Cell) replaceTimer(t format.Timer) {
	c.contents.timers.put(t)
	c.timersChanged()
}

// timersChanged follows a change outside any step. An instance only needs to have the
// slots armed: it is told which timeout to fire, and with what event.
func (c *Cell) timersChanged() {
	if c.instance != nil && !c.instance.isCurrent() {
		c.instance = nil
	}
	c.markChanged()
}

// wake deals with a wake-up, once the deadlines that were due have been met. It
// is harmless to repeat.
func (c *Cell) wake(d *Delivery) {
	c.updateRetention()
	if c.rec.Wake == 0 || d.dueBy < c.rec.Wake {
		return
	}
	isUnneeded := !c.contents.Exists() && !c.effects.changed && c.keepUntil() <= d.storedAt
	c.effects.forget = c.effects.forget || isUnneeded
	c.effects.changed = true // until a commit moves its Wake, the key stays due
}

// revisit is how soon to look again at a record that could not be dealt with.
const revisit = time.Minute

// nextWake returns when a host should next wake the key, or never.
func (c *Cell) nextWake() int64 {
	switch {
	case !c.contents.Exists() && c.rec.History.HasAttachments():
		return later(c.now(), time.Second) // each commit removes some
	case !c.contents.Exists():
		return max(c.keepUntil(), later(c.now(), min(revisit, max(c.env.IDWindow, time.Second))))
	case c.loadErr != nil && c.contents.timers.deadline() != never:
		return min(c.Deadline(), later(c.now(), revisit))
	}
	return c.Deadline()
}

// keepUntil returns for how long a record with no machine is needed: until its
// ids have expired, and a new machine's first revision would be a higher one.
func (c *Cell) keepUntil() int64 {
	return max(c.idsExpire(), timeOfRevision(c.rec.Revision))
}

// later adds d to t, or returns never if that would overflow.
func later(t int64, d time.Duration) int64 {
	return t + min(int64(d), never-max(t, 0))
}
