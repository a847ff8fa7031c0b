// Computed states that are all answered.
package flags

import (
	"fmt"

	"github.com/heddle-go/heddle/machine"
)

type Flags uint8

const (
	Clean Flags = iota
	Busy
	Dirty
	BusyAndDirty
)

var Listed = machine.New(Clean, Dirty, func(extra *Flags, m machine.Turn[Flags, bool], set bool) machine.Step[Flags, bool] {
	switch m.State() {
	case Clean, Busy, Dirty, BusyAndDirty:
		if set {
			return m.Transition(m.State() | *extra&BusyAndDirty)
		}
		return m.Transition(m.State() &^ (*extra & Dirty))
	}
	return m.Unhandled()
})

type Bits uint8

const (
	Reading Bits = 1 << iota
	Writing
)

var Masked = machine.New(Reading, Writing, func(extra *Bits, m machine.Turn[Bits, bool], set bool) machine.Step[Bits, bool] {
	if m.State()&Writing != 0 {
		return m.Transition(Writing)
	}
	return m.Transition(m.State() | *extra)
})

type Gear int

const (
	Low Gear = iota
	Middle
	High
	numGears
)

type gearbox struct {
	turns uint
	last  Gear
}

var Bounded = machine.New(Low, gearbox{}, func(d *gearbox, m machine.Turn[Gear, int], n int) machine.Step[Gear, int] {
	switch m.State() {
	case Low:
		return m.Transition(Gear(d.turns % 3))
	case Middle:
		if to := Gear(n); Low <= to && to < numGears {
			return m.Transition(to)
		}
		return m.Transition(d.last)
	case High:
		return m.Transition((m.State() + 1) % numGears)
	}
	return m.Unhandled()
})

// Counting through the constants computes no other value.
func Gears() (all []Gear) {
	for g := Low; g < numGears; g++ {
		all = append(all, g)
	}
	fmt.Println(all[0] + 1)
	return all
}
