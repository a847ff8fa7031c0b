package machine

import (
	"fmt"
	"time"

	"github.com/heddle-go/heddle/internal/core/engine"
)

// A Step is what a machine does when a callback returns: where it goes, and
// then its actions in the order written. It is a value: each method returns a
// new Step, and one that is not returned has no effect. The zero Step is Keep.
//
// A Step with actions is for the callback that built it. Returning it from a
// later one is a panic.
type Step[S comparable, E any] engine.Step[S, E]

// Then injects ev ahead of everything else that is waiting. One step's events
// are handled in the order written.
func (s Step[S, E]) Then(ev E) Step[S, E] { return Step[S, E](engine.Step[S, E](s).Then(ev)) }

// StateTimeout delivers ev after d unless the state changes first. It replaces
// any state timeout, and belongs to the state that the step leads to.
//
// An expired timeout of any kind waits behind the events accepted before its
// deadline, takes no room in the mailbox, and can still be cancelled. With
// d <= 0 it follows injected and replayed events and precedes the mailbox.
func (s Step[S, E]) StateTimeout(d time.Duration, ev E) Step[S, E] {
	return Step[S, E](engine.Step[S, E](s).Arm(engine.OfState, "", d, ev))
}

// CancelStateTimeout cancels the state timeout, if there is one.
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

// StateTask starts w, to be cancelled when the machine leaves the state that
// the step leads to. A state may have any number of tasks.
func (s Step[S, E]) StateTask(w Work[E]) Step[S, E] {
	checkFunc("StateTask", w == nil)
	return Step[S, E](engine.Step[S, E](s).StartTask(engine.OfState, "", w))
}

// NamedTask starts w, cancelling any task of that name. It outlasts changes of
// state.
func (s Step[S, E]) NamedTask(name string, w Work[E]) Step[S, E] {
	checkFunc("NamedTask", w == nil)
	return Step[S, E](engine.Step[S, E](s).StartTask(engine.Named, name, w))
}

// CancelTask cancels the task of that name, if there is one.
func (s Step[S, E]) CancelTask(name string) Step[S, E] {
	return Step[S, E](engine.Step[S, E](s).CancelTask(name))
}
