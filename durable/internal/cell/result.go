package cell

import (
	"encoding/json"

	"github.com/heddle-go/heddle/durable/internal/format"
)

// A result is what one step changed, in encoded form.
type result struct {
	version     int
	from, state json.RawMessage // the state before and after
	entered     bool            // it changed state, if only to the same one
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

	// These take effect in the order given here.
	migratedTimers  []format.Timer
	cancelledTimers []format.TimerSlot // or expired
	armedTimers     []format.Timer

	endedTasks   []string // by ID
	startedTasks []startedTask
}

type startedTask struct {
	stored format.Task
	work   Task
}

// applyTo makes the changes.
func (r *result) applyTo(c *contents) {
	c.Version, c.State, c.Data, c.Calls = r.version, r.state, r.data, r.calls
	c.Final, c.Err = r.final, r.reason
	if r.final || r.replayed {
		c.Postponed, c.postponedSize = nil, 0
	}
	if r.final {
		c.timers, c.tasks = timerSet{}, taskSet{}
		c.ResumeAt, c.ResumeFailures = 0, 0
		return
	}
	c.postpone(r.postponed)
	for _, t := range r.migratedTimers {
		c.timers.put(t)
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
		c.tasks.put(storedTask{Task: t.stored, running: true})
	}
}

// maxGrowth bounds what applyTo adds to the size of c. It may be negative.
func (r *result) maxGrowth(c *contents) int {
	n := len(r.state) - len(c.State) + len(r.data) - len(c.Data) + format.CallsSize(r.calls)
	if r.replayed {
		n -= c.postponedSize
	}
	for i := range r.postponed {
		n += r.postponed[i].Size()
	}
	for i := range r.migratedTimers {
		n += r.migratedTimers[i].Size()
	}
	for i := range r.armedTimers {
		n += r.armedTimers[i].Size()
	}
	for i := range r.startedTasks {
		n += r.startedTasks[i].stored.Size()
	}
	return n
}
