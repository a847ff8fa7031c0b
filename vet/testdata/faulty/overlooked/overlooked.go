// Events that are easily taken for something else.
package overlooked

import "github.com/heddle-go/heddle/machine"

type Op int

const (
	OpUnknown Op = iota
	OpAdd
	OpCount
)

func Parse(string) Op               { return OpUnknown }
func Count(r machine.Ref[Op]) error { return r.TrySend(OpCount) }

var Counter = machine.New(0, 0, func(_ *int, m machine.Turn[int, Op], op Op) machine.Step[int, Op] {
	if op == OpAdd {
		return m.Keep()
	}
	return m.Unhandled() // want `^events OpUnknown and OpCount in`
})

type Word string

const (
	Open  Word = "open"
	Close      = "close"
)

var Untyped = machine.New(0, 0, func(_ *int, m machine.Turn[int, Word], w Word) machine.Step[int, Word] {
	if w == Open {
		return m.Keep().Then(Close)
	}
	return m.Unhandled() // want `event Close in`
})

type Event interface{ event() }

type (
	Put   struct{ Key string }
	Get   struct{}
	Retry struct{ Put }
)

func (Put) event() {}
func (Get) event() {}

var Extended = machine.New(0, 0, func(_ *int, m machine.Turn[int, Event], ev Event) machine.Step[int, Event] {
	switch ev.(type) {
	case Get, Retry:
		return m.Keep()
	}
	return m.Unhandled() // want `event Put in`
})

type Request struct {
	Op  Op
	Key string
}

var Pointed = machine.New(0, 0, func(_ *int, m machine.Turn[int, *Request], r *Request) machine.Step[int, *Request] {
	if r.Key = "seen"; r.Op != OpAdd {
		return m.Keep()
	}
	return m.Unhandled() // want `event OpAdd in`
})
