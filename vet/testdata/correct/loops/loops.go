// Loops of every kind, and many conditions in a row.
package loops

import (
	"fmt"
	"maps"
	"time"

	"github.com/heddle-go/heddle/machine"
)

type State int

const (
	Closed State = iota
	Open
	Locked
)

type Event int

const (
	Push Event = iota
	Pull
	Key
)

type (
	Turn = machine.Turn[State, Event]
	Step = machine.Step[State, Event]
)

type door struct {
	names map[string]int
	queue []int
	flags [12]bool
}

var Spec = machine.New(Closed, door{}, handle)

func handle(d *door, m Turn, ev Event) Step {
	step, total := m.Keep(), 0
	for i, on := range d.flags {
		if on {
			total += i
			step = step.NamedTimeout(fmt.Sprint(i), time.Second, Pull)
		}
	}
search:
	for _, n := range d.queue {
		for i := 0; i < n; i++ {
			if total += i; total > 1000 {
				break search
			}
		}
	}
	for name := range maps.Keys(d.names) {
		if name == "root" && ev == Key {
			return m.Transition(Locked)
		}
	}
	for len(d.queue) > 0 {
		d.queue = d.queue[1:]
	}
	switch ev {
	case Push:
		return m.Transition(Open)
	case Pull, Key:
		goto done
	}
	return m.Unhandled()
done:
	return step
}
