// Nested states with events that no level answers, and states that cannot be entered.
package levels

import (
	"context"
	"time"

	"github.com/heddle-go/heddle/machine"
)

type State int

const (
	Off State = iota
	On
	Warming // want `nothing leads to state Warming`
	Idle
	Working
	Servicing // want `nothing leads to state Servicing`
	Cleaning  // want `nothing leads to state Cleaning`
)

type Event int

const (
	Power Event = iota
	Work
	Tick
	drowsy
	jammed
)

type (
	turn = machine.Turn[State, Event]
	step = machine.Step[State, Event]
)

func watch(_ context.Context, emit func(Event) bool) { emit(jammed) }

var Printer = machine.Spec[State, int, Event]{
	Hierarchy: machine.NewHierarchy(map[State][]State{On: {Warming, Idle, Working, Servicing}, Servicing: {Cleaning}}),
	OnEnter: func(_ *int, m machine.Entry[State, Event], _ State) step {
		switch m.State() {
		case On: // it always steers past its initial child
			return m.Transition(Idle).In(On).StateTimeout(time.Hour, drowsy).StateTask(watch)
		case Working:
			return m.Keep().In(On).StateTimeout(time.Second, Tick)
		}
		return m.Keep()
	},
	OnEvent: func(_ *int, m turn, ev Event) step {
		switch s := m.State(); {
		case s == Off && ev == Power:
			return m.Transition(On)
		case s == Off && ev <= Tick:
			return m.Keep()
		case s == On && ev == Power:
			return m.Transition(Off)
		case s == On && ev == Work:
			return m.Transition(Working)
		case s != On && (ev == Tick || ev == drowsy): // but a timeout of On is not offered to its children
			return m.Keep()
		case s != On && s != Idle && ev == jammed:
			return m.Stop()
		}
		return m.Unhandled() // want `^events Tick and drowsy in state On can reach Unhandled$` `^event jammed in state Idle can reach Unhandled$`
	},
}

// A transition to an active state changes nothing, so it is no way out.
var Stuck = machine.Spec[string, int, bool]{
	State:     "outer",
	Hierarchy: machine.NewHierarchy(map[string][]string{"outer": {"inner", "spare"}}),
	OnEvent: func(_ *int, m machine.Turn[string, bool], urgent bool) machine.Step[string, bool] { // want `nothing leads to state "spare"`
		switch {
		case m.State() == "spare":
			return m.Transition("inner")
		case m.State() == "inner":
			return m.Unhandled()
		case urgent:
			return m.Transition("outer")
		}
		return m.Postpone() // want `^event false is postponed in state "inner", which can never be left$`
	},
}

type Key int

const (
	Escape Key = iota
	Enter
)

// A child that ends in Keep hides the event from its parent.
var Hidden = machine.Spec[int, int, Key]{
	Hierarchy: machine.NewHierarchy(map[int][]int{0: {1}}),
	OnEvent: func(_ *int, m machine.Turn[int, Key], k Key) machine.Step[int, Key] {
		if m.State() == 0 && k == Escape {
			return m.Stop()
		}
		if k == Enter {
			return m.Reenter()
		}
		return m.Keep() // want `^no case names event Escape, so this Keep drops it$`
	},
}
