package cell

import (
	"encoding/json"

	"github.com/heddle-go/heddle/durable/internal/format"
)

// A result is what one step changed, in encoded form.
type result struct {
	version     int
	from, state json.RawMessage // the state before and after
	parents     json.RawMessage
	entered     bool // it changed state, if only to the same one
	data        json.RawMessage
	calls       []string // the addresses of the open Replies in data

	handledCalls []string // the addresses in the events that it handled, and did not postpone

	// reload says that the instance differs from what restore would make.
	reload bool

	// If final is set, the machine holds nothing any more.
	final  bool
	reason *format.Fault

	postponed []format.Event // these follow the earlier ones,
	replayed  bool           // or replace them

	// If upgrade is not nil, its timers replace all, and its tasks have new levels.
	upgrade *format.Machine

	// These take effect in the order given here.
	cancelledTimers []format.TimerSlot // or expired
	armedTimers     []format.Timer

	endedTasks   []string // by ID
	startedTasks []startedTask
}

type startedTask struct {
	stored format.Task
	work   Task // unless it is an activity
}

// applyTo makes the changes.
func (r *result) applyTo(c *contents) {
	c.Version, c.State, c.Data, c.Calls = r.version, r.state, r.data, r.calls
	c.Parents = r.parents
	c.Final, c.Err = r.final, r.reason
	c.Retain = 0
	if r.final || r.replayed {
		c.Postponed, c.postponedSize = nil, 0
	}
	if r.final {
		c.timers, c.tasks = timerSet{}, taskSet{}
		c.ResumeAt, c.ResumeFailures = 0, 0
		return
	}
	c.postpone(r.postponed)
	if r.upgrade != nil {
		r.applyUpgrade(c)
	}
	for _, slot := range r.cancelledTimers {
		c.timers.remove(slot)
	}
	for _, t := range r.armedTimers {
		c.timers.put(t)
	}
	for _, id := range r.endedTasks {
		c.tasks.remove(id)
	}
	for _, t := range r.startedTasks {
		c.tasks.put(storedTask{Task: t.stored, run: t.work.ID})
	}
}

func (r *result) applyUpgrade(c *contents) {
	c.timers = timerSet{}
	for _, t := range r.upgrade.Timers {
		c.timers.put(t)
	}
	for _, upgraded := range r.upgrade.Tasks {
		if t, ok := c.tasks.get(upgraded.ID); ok {
			t.Level = upgraded.Level
			c.tasks.put(t)
		}
	}
}

// maxGrowth bounds what applyTo adds to the size of c. It may be negative.
func (r *result) maxGrowth(c *contents) int {
	n := len(r.state) + len(r.parents) - len(c.State) + len(r.data) - len(c.Data) + format.CallsSize(r.calls)
	if r.replayed {
		n -= c.postponedSize
	}
	for i := range r.postponed {
		n += r.postponed[i].Size()
	}
	if r.upgrade != nil {
		for i := range r.upgrade.Timers {
			n += r.upgrade.Timers[i].Size()
		}
	}
	for i := range r.armedTimers {
		n += r.armedTimers[i].Size()
	}
	for i := range r.startedTasks {
		n += r.startedTasks[i].stored.Size()
	}
	return n
}
