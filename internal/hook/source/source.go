// Package source is the inside of machine.Source: a machine's task that the
// library itself provides, such as a subscription, a socket's frames or a durable
// activity.
//
// A source comes in one of two forms:
//
//   - A [Worker] pushes. It is a function that needs a goroutine, and emits events.
//   - A [Puller] is pulled. It has no goroutine: it wakes the machine, whose runner
//     then asks it for one event at a time. An event is handled before the next is
//     asked for, so a slow machine reads slowly, and the mailbox stays free for
//     other senders.
//
// A driver that treats some source specially, as durable does an activity, finds
// its own type behind the Worker or the Puller.
package source

import (
	"context"

	"github.com/heddle-go/heddle/internal/hook/exec"
)

// A Source is the representation of machine.Source. It never changes, and may be
// run any number of times. The zero Source cannot be run.
type Source[E any] struct {
	form form // a Worker[E] or a Puller[E]
}

// form is what a Worker and a Puller have in common.
type form interface {
	// Func returns the user's function that best names the task in logs and in the
	// inspector.
	Func() any
}

// A Worker is a source that runs on a goroutine, as a machine.Work does.
type Worker[E any] interface {
	form
	Work(ctx context.Context, emit func(E) bool)
}

// A Puller is a source that needs no goroutine.
type Puller[E any] interface {
	form

	// Open begins one run of the source. It is called on the machine's runner, must
	// not block, and runs no code of the user's. on is where the machine's
	// callbacks run, or nil if that is not a worker.
	//
	// The machine asks for the first event without being woken.
	Open(w Waker, on exec.Runner) Feed[E]
}

// A Feed is one run of a Puller. Its methods are called on the machine's runner,
// one at a time, and must not block.
type Feed[E any] interface {
	// Next returns the next event, if there is one yet. It may run the user's code:
	// a panic fails the machine.
	Next() (E, Result)

	// Ready reports whether Next would probably return an event. It takes nothing
	// and runs no code of the user's. A machine with a ready Feed is not idle.
	Ready() bool

	// Close is called exactly once, and is the last call: after the Last event,
	// or when the task is cancelled or the machine stops. A Feed that a step
	// cancels is closed before any that the step starts is opened.
	Close()
}

// A Result says what Feed.Next has returned.
type Result uint8

const (
	Empty Result = iota // no event: the Feed will call Wake when there may be one
	More                // an event, after which Next is called again unprompted
	Last                // an event, which ends the task
)

// A Waker tells a machine to ask a Feed for events.
type Waker interface {
	// Wake may be called from any goroutine, at any time, even after Close. It
	// never waits for the machine and never runs its callbacks. It does take the
	// machine's lock briefly, under which no Feed is ever called.
	Wake()
}

// A LiveWaker is the Waker of a live machine. A source that wakes many machines at
// once can spare each a goroutine by lending its own.
type LiveWaker interface {
	Waker

	// WakeHere is Wake, except that an idle machine may run its callbacks on the
	// calling goroutine, for however long they take. The caller holds no lock. It
	// does not panic, but a callback's runtime.Goexit passes through it.
	WakeHere()
}

// FromWorker returns the Source that runs w.
func FromWorker[E any](w Worker[E]) Source[E] { return Source[E]{w} }

// FromPuller returns the Source that runs p.
func FromPuller[E any](p Puller[E]) Source[E] { return Source[E]{p} }

// IsZero reports whether s is the zero Source.
func (s Source[E]) IsZero() bool { return s.form == nil }

// Func returns the user's function by which s is named.
func (s Source[E]) Func() any { return s.form.Func() }

// Worker returns the Worker that s was made from, or nil.
func (s Source[E]) Worker() Worker[E] {
	w, _ := s.form.(Worker[E])
	return w
}

// Puller returns the Puller that s was made from, or nil.
func (s Source[E]) Puller() Puller[E] {
	p, _ := s.form.(Puller[E])
	return p
}

// A Plain is the Worker of a task that the user wrote: a machine.Work.
type Plain[E any] func(ctx context.Context, emit func(E) bool)

func (p Plain[E]) Func() any                                   { return p }
func (p Plain[E]) Work(ctx context.Context, emit func(E) bool) { p(ctx, emit) }
