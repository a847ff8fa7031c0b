package machine

import (
	"fmt"
	"io"
	"runtime"
	"time"

	"github.com/heddle-go/heddle/internal/core/engine"
	"github.com/heddle-go/heddle/internal/hook/source"
)

// A Step is what a machine does when a callback returns: where it goes, and
// then its actions in the order written. It is a value: each method returns a
// new Step, and one that is not returned has no effect. The zero Step is Keep.
//
// A state timeout, a state task or an owned resource belongs to a state: the one
// that the step's Transition names, and otherwise the one in which the callback
// runs. [Step.In] picks another.
//
// A Step with actions is for the callback that built it. Returning it from a
// later one is a panic.
type Step[S comparable, E any] engine.Step[S, E]

// Then injects ev ahead of everything else that is waiting. One step's events
// are handled in the order written.
func (s Step[S, E]) Then(ev E) Step[S, E] { return Step[S, E](engine.Step[S, E](s).Then(ev)) }

// StateTimeout delivers ev after d to the state that it belongs to, unless that is
// left first. It replaces any timeout that the state has.
//
// An expired timeout of any kind waits behind the events accepted before its
// deadline, takes no room in the mailbox, and can still be cancelled. With
// d <= 0 it follows injected and replayed events and precedes the mailbox.
func (s Step[S, E]) StateTimeout(d time.Duration, ev E) Step[S, E] {
	return Step[S, E](engine.Step[S, E](s).Arm(engine.OfState, "", d, ev))
}

// CancelStateTimeout cancels the state's timeout, if it has one.
func (s Step[S, E]) CancelStateTimeout() Step[S, E] {
	return Step[S, E](engine.Step[S, E](s).Disarm(engine.OfState, ""))
}

// EventTimeout delivers ev after d of quiet. Any event cancels it, be it
// injected, replayed or another timeout.
func (s Step[S, E]) EventTimeout(d time.Duration, ev E) Step[S, E] {
	return Step[S, E](engine.Step[S, E](s).Arm(engine.OfQuiet, "", d, ev))
}

// NamedTimeout delivers ev after d, in whatever state. It replaces any timeout
// of that name.
func (s Step[S, E]) NamedTimeout(name string, d time.Duration, ev E) Step[S, E] {
	return Step[S, E](engine.Step[S, E](s).Arm(engine.Named, name, d, ev))
}

// Every is a named timeout that is armed again each time OnEvent returns from
// it, so ticks never pile up behind a slow handler. It panics if d <= 0.
func (s Step[S, E]) Every(name string, d time.Duration, ev E) Step[S, E] {
	if d <= 0 {
		panic(fmt.Sprintf("machine: Every(%q) with a period that is not positive (%v)", name, d))
	}
	return Step[S, E](engine.Step[S, E](s).Arm(engine.Every, name, d, ev))
}

// CancelTimeout cancels the named timeout or Every of that name, if there is one.
func (s Step[S, E]) CancelTimeout(name string) Step[S, E] {
	return Step[S, E](engine.Step[S, E](s).Disarm(engine.Named, name))
}

// StateTask starts w, to be cancelled when the machine leaves the state that the
// action belongs to. A state may have any number of tasks.
func (s Step[S, E]) StateTask(w Work[E]) Step[S, E] {
	checkFunc("StateTask", w == nil)
	return Step[S, E](engine.Step[S, E](s).StartTask(engine.OfState, "", w.source(), callSite()))
}

// NamedTask starts w, cancelling any task of that name. It outlasts changes of
// state.
func (s Step[S, E]) NamedTask(name string, w Work[E]) Step[S, E] {
	checkFunc("NamedTask", w == nil)
	return Step[S, E](engine.Step[S, E](s).StartTask(engine.Named, name, w.source(), callSite()))
}

// Run is [Step.StateTask] for a Source.
func (s Step[S, E]) Run(src Source[E]) Step[S, E] {
	return Step[S, E](engine.Step[S, E](s).StartTask(engine.OfState, "", checkSource("Run", src), callSite()))
}

// RunNamed is [Step.NamedTask] for a Source.
func (s Step[S, E]) RunNamed(name string, src Source[E]) Step[S, E] {
	return Step[S, E](engine.Step[S, E](s).StartTask(engine.Named, name, checkSource("RunNamed", src), callSite()))
}

// CancelTask cancels the task of that name, if there is one.
func (s Step[S, E]) CancelTask(name string) Step[S, E] {
	return Step[S, E](engine.Step[S, E](s).CancelTask(name))
}

// Own gives c to the state that the action belongs to. When that state is left, c
// is closed, after OnExit has run and the state's tasks have been cancelled.
//
// What a machine owns is closed exactly once, newest first, and an error from Close
// is logged. At a stop that happens before tasks are joined, so a task that is
// blocked reading c is set free. Kill, and any other exit that the machine does not
// trap, closes it all at once on another goroutine, to set free a callback too. So
// Close must be safe to call while c is in use, as that of a net.Conn is.
//
// c is closed even if the step stops or fails the machine. If the machine owns c
// already, Own moves it without closing it. Durable machines refuse Own.
func (s Step[S, E]) Own(c io.Closer) Step[S, E] {
	checkCloser("Own", c)
	return Step[S, E](engine.Step[S, E](s).Own(engine.OfState, "", c))
}

// OwnNamed is [Step.Own] for a resource that outlasts changes of state. It is closed
// by CloseNamed, when another takes its name, or when the machine stops.
func (s Step[S, E]) OwnNamed(name string, c io.Closer) Step[S, E] {
	checkCloser("OwnNamed", c)
	return Step[S, E](engine.Step[S, E](s).Own(engine.Named, name, c))
}

// CloseNamed closes the resource of that name, if there is one.
func (s Step[S, E]) CloseNamed(name string) Step[S, E] {
	return Step[S, E](engine.Step[S, E](s).CloseNamed(name))
}

// In gives the actions that follow it to another state of the [Hierarchy]. That must
// be active after the step, or else returning the step is a panic.
//
// It affects the state timeout, state tasks, Run and Own. The event timeout and all
// that is named belong to the machine.
func (s Step[S, E]) In(state S) Step[S, E] { return Step[S, E](engine.Step[S, E](s).In(state)) }

func checkSource[E any](method string, src Source[E]) source.Source[E] {
	inside := source.Source[E](src)
	if inside.IsZero() {
		panic("machine: " + method + " with a zero Source")
	}
	return inside
}

func checkCloser(method string, c io.Closer) {
	if c == nil {
		panic("machine: " + method + " with a nil Closer")
	}
}

// callSite returns the program counter of the user's call to its caller.
func callSite() uintptr {
	var pc [1]uintptr
	runtime.Callers(3, pc[:]) // skip Callers, callSite and the method of Step
	return pc[0]
}
