// Conditions on the payload and the data that leave no case out.
package payloads

import (
	"log"

	"github.com/heddle-go/heddle/machine"
)

type State int

const (
	Closed State = iota
	Open
	Locked
)

type Way int

const (
	In Way = iota
	Out
)

type Result interface{ result() }

type (
	Good struct{}
	Bad  struct{ Why string }
)

func (Good) result() {}
func (Bad) result()  {}

type Event interface{ event() }

type (
	Swing   struct{ Way Way }
	Weigh   struct{ N int }
	Checked struct{ Result Result }
	Done    struct{ Err error }
	Flip    struct{ On bool }
	Batch   []string
)

func (Swing) event()   {}
func (Weigh) event()   {}
func (Checked) event() {}
func (Done) event()    {}
func (Flip) event()    {}
func (Batch) event()   {}

type (
	Turn = machine.Turn[State, Event]
	Step = machine.Step[State, Event]
)

type door struct{ uses int }

var Spec = machine.New(Closed, door{}, handle)

func handle(d *door, m Turn, ev Event) Step {
	switch ev := ev.(type) {
	case Swing:
		switch ev.Way {
		case In:
			return m.Transition(Open)
		case Out:
			return m.Transition(Closed)
		}
	case Weigh:
		switch {
		case ev.N < d.uses:
			return m.Keep()
		case d.uses == ev.N, ev.N > d.uses:
			return m.Transition(Locked)
		}
	case Checked:
		switch ev.Result.(type) {
		case Good, Bad:
			return m.Keep()
		}
	case Done:
		if ev.Err != nil {
			return m.Fail(ev.Err)
		}
		log.Print("done")
		if ev.Err == nil {
			return m.Stop()
		}
	case Flip:
		switch ev.On {
		case true, false:
			return m.Keep()
		}
	case Batch:
		if len(ev) == 0 {
			return m.Keep()
		} else if len(ev) > 0 {
			return m.Reenter()
		}
	}
	return m.Unhandled()
}
