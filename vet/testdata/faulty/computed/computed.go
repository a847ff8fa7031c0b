// States and events that are computed, and so may be none of their type's constants.
package computed

import "github.com/heddle-go/heddle/machine"

type Flags uint8

const (
	Busy Flags = 1 << iota
	Dirty
)

type flagged struct{ Extra Flags }

var Flagged = machine.New(Busy, flagged{Dirty}, func(d *flagged, m machine.Turn[Flags, bool], set bool) machine.Step[Flags, bool] {
	switch m.State() {
	case Busy, Dirty:
		if set {
			return m.Transition(m.State() | d.Extra)
		}
		return m.Transition(Dirty)
	}
	return m.Unhandled() // want `^events false and true in state 3 can reach Unhandled$` `^note: cannot follow which states get here`
})

type Power int

const (
	Off Power = iota
	On
)

// The constants are closed under |, but the data has a bit of its own.
var Hidden = machine.New(Off, Power(4), func(extra *Power, m machine.Turn[Power, bool], _ bool) machine.Step[Power, bool] {
	switch m.State() {
	case Off:
		return m.Transition(On)
	case On:
		return m.Transition(m.State() | *extra)
	}
	return m.Unhandled() // want `^note: cannot follow which states get here: some Power is computed`
})

type Link int

const (
	Down Link = iota
	Up
)

// Nothing here sets the bit, but nothing says that it is Up either.
var Unseen = machine.New(Down, Down, func(extra *Link, m machine.Turn[Link, bool], _ bool) machine.Step[Link, bool] {
	if m.State() == Down || m.State() == Up {
		return m.Transition(m.State() | *extra)
	}
	return m.Unhandled() // want `^note: cannot follow which states get here`
})

type Floor int

const (
	Ground Floor = iota
	Roof
)

var Added = machine.New(Ground, 0, func(n *int, m machine.Turn[Floor, bool], _ bool) machine.Step[Floor, bool] {
	switch m.State() {
	case Ground:
		return m.Transition(Roof)
	case Roof:
		return m.Transition(m.State() - Floor(*n))
	}
	return m.Unhandled() // want `^note: cannot follow which states get here`
})

type Gear int

const (
	Low Gear = iota
	High
)

var Converted = machine.New(Low, 0, func(n *int, m machine.Turn[Gear, bool], _ bool) machine.Step[Gear, bool] {
	switch m.State() {
	case Low:
		return m.Transition(High)
	case High:
		return m.Transition(Gear(*n % 3))
	}
	return m.Unhandled() // want `^note: cannot follow which states get here`
})

type Stage int

const (
	First Stage = iota
	Second
)

// One step computes the state, and a later one goes there.
var Saved = machine.New(First, First, func(next *Stage, m machine.Turn[Stage, bool], leave bool) machine.Step[Stage, bool] {
	if m.State() != First && m.State() != Second {
		return m.Unhandled() // want `^note: cannot follow which states get here`
	}
	if leave {
		return m.Transition(*next)
	}
	*next++
	return m.Transition(Second)
})

type Path string

const (
	Home Path = "/"
	Help Path = "/help"
)

var Joined = machine.New(Home, "", func(page *string, m machine.Turn[Path, bool], _ bool) machine.Step[Path, bool] {
	switch m.State() {
	case Home:
		return m.Transition(Help)
	case Help:
		return m.Transition(Home + Path(*page))
	}
	return m.Unhandled() // want `^note: cannot follow which states get here`
})

type Ready int

const (
	Readable Ready = 1 << iota
	Writable
)

var Polled = machine.New(0, 0, func(_ *int, m machine.Turn[int, Ready], ev Ready) machine.Step[int, Ready] {
	if ev == Readable || ev == Writable {
		return m.Keep()
	}
	return m.Unhandled() // want `^note: cannot follow which events get here: some Ready is computed`
})

func Notify(to machine.Ref[Ready], also Ready) { to.TrySend(Readable | also) }
