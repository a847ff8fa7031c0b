// Handlers that no Spec of their package has.
package unstarted

import "github.com/heddle-go/heddle/machine"

type (
	Lamp   bool
	Fan    bool
	Pump   bool
	Heater bool
)

const (
	LampOff, LampOn     Lamp   = false, true
	FanOff, FanOn       Fan    = false, true
	PumpOff, PumpOn     Pump   = false, true
	HeaterOff, HeaterOn Heater = false, true
)

type Room struct{}

func (*Room) Handle(m machine.Turn[Lamp, bool], on bool) machine.Step[Lamp, bool] {
	if m.State() == LampOff {
		return m.Transition(LampOn)
	}
	return new(Room).Lit(m, on)
}

func (*Room) Lit(m machine.Turn[Lamp, bool], on bool) machine.Step[Lamp, bool] {
	if !on {
		return m.Transition(LampOff)
	}
	return m.Unhandled() // want `event true in state LampOn`
}

func (*Room) Bound(_ *int, m machine.Turn[Fan, bool], on bool) machine.Step[Fan, bool] {
	if m.State() == FanOff && !on {
		return m.Unhandled() // want `event false in state FanOff`
	}
	return m.Transition(!m.State())
}

var Variable = func(_ *int, m machine.Turn[Pump, bool], on bool) machine.Step[Pump, bool] {
	if m.State() == PumpOff && !on {
		return m.Unhandled() // want `event false in state PumpOff`
	}
	return m.Transition(!m.State())
}

func Factory(strict bool) func(*int, machine.Turn[Heater, bool], bool) machine.Step[Heater, bool] {
	return func(_ *int, m machine.Turn[Heater, bool], on bool) machine.Step[Heater, bool] {
		if m.State() == HeaterOff && !on && strict {
			return m.Unhandled() // want `event false in state HeaterOff`
		}
		return m.Transition(!m.State())
	}
}
