// Machines with everything that a diagram shows, and with awkward names.
package drawn

import (
	"context"
	"errors"
	"time"

	"github.com/heddle-go/heddle/machine"
)

type State int

const (
	Idle State = iota
	Heating
	Prüfung
	待機
	end
)

type Event int

const (
	Start Event = iota
	Hot
	Tick
	Quit
)

type (
	Turn = machine.Turn[State, Event]
	Step = machine.Step[State, Event]
)

var Oven = machine.Spec[State, int, Event]{Label: "oven", OnEvent: handle, OnEnter: enter}

func heat(context.Context, func(Event) bool) {}

func enter(_ *int, m machine.Entry[State, Event], _ State) Step {
	switch m.State() {
	case Heating:
		return m.Keep().StateTask(heat).StateTimeout(90*time.Second, Quit)
	case Prüfung:
		return m.Keep().Every("probe", 10*time.Minute, Tick).NamedTask(`log "*all*"`, heat)
	case 待機:
		return m.Keep().EventTimeout(time.Hour, Quit)
	case end:
		return m.Stop()
	}
	return m.Keep()
}

func handle(_ *int, m Turn, ev Event) Step {
	switch s := m.State(); {
	case ev == Quit && s == Heating:
		return m.Fail(errors.New("cold"))
	case ev == Quit:
		return m.Transition(end)
	case s == Idle && ev == Start:
		return m.Transition(Heating)
	case s == Heating && ev == Hot:
		return m.PostponeInto(Prüfung)
	case s == Heating:
		return m.Postpone()
	case s == Prüfung && ev == Tick:
		return m.Transition(待機).Then(Start)
	case s == 待機 && ev == Start:
		return m.Reenter()
	}
	return m.Keep()
}

var Odd = machine.Spec[string, int, string]{
	Label: `<b>"odd"</b> & [names] \N`,
	State: "a --> b; {c}",
	OnEvent: func(_ *int, m machine.Turn[string, string], ev string) machine.Step[string, string] {
		switch ev {
		case `&lt;"x"`:
			return m.Transition("[*] %% #35; direction LR")
		case "line\nbreak: `_x_` $$y$$ fa:fa-car":
			return m.Transition("<script>")
		}
		return m.Transition("a --> b; {c}")
	},
}
