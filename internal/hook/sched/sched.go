// Package sched is how package sim takes over the order in which Heddle's
// goroutines run. Outside a simulation, each hook is one atomic load and does
// nothing.
//
// In a simulation one goroutine runs at a time: the one that the simulator has
// picked. The others are parked in a hook, or blocked. To keep it so, code that
// a simulation may run follows four rules:
//
//  1. It starts goroutines and timers with [Go], [AfterFunc] or [Callback]. They
//     park before they do anything.
//  2. It brackets each blocking wait with [Wait] and [Goroutine.Resume], so that
//     a goroutine that another one wakes parks too. If two cases of a select can
//     be ready together, it decides between them after Resume, in a fixed order.
//  3. It calls [Yield] before an operation that may wait, such as a send, and
//     [Enter] before one that never waits. A user may hold a mutex across the
//     second kind, so only the first lets another goroutine go ahead.
//  4. It holds no lock in a hook that parks. The next goroutine to be picked
//     might block on that lock, which the simulator cannot wait for.
package sched

import (
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/heddle-go/heddle/internal/hook/observe"
)

// A Who names something that runs, or that is waited for, in the story of a run.
type Who struct {
	Kind  string // such as "task" or "machine"
	Label string // the user's name for it, or ""
	Func  any    // the user's function, which names it if Label does not; or nil

	// ID is a pointer that stands for it, or nil. Goroutines that are started
	// with the same ID count as one actor, as the successive runners of a
	// machine do.
	ID any

	// Owner is the ID of what waits for it to end, or nil.
	Owner any
}

// A Handle is a simulator's side of one goroutine. [Goroutine] documents its
// methods.
type Handle interface {
	Enter()
	Yield(verb string, object Who)
	Block(verb string, object Who)
	Resume()
	Callback(who Who, fn func()) func()
	Random() uint64
	Observer() observe.Observer
}

// finder is nil unless a simulation is running somewhere in the process.
var finder atomic.Pointer[func() Handle]

// SetFinder installs the function that returns the calling goroutine's Handle,
// or nil if the caller is in no simulation. A nil find turns the hooks off.
func SetFinder(find func() Handle) {
	if find == nil {
		finder.Store(nil)
		return
	}
	finder.Store(&find)
}

// Active reports whether any goroutine may be in a simulation. A hot path checks
// it before it builds the arguments of a hook.
func Active() bool { return finder.Load() != nil }

// A Goroutine is the calling goroutine, as its simulator knows it. Outside a
// simulation it is the zero Goroutine, whose methods do nothing.
type Goroutine struct{ handle Handle }

// Current returns the calling goroutine. It never parks. A function that calls
// several hooks calls it once.
func Current() Goroutine {
	if find := finder.Load(); find != nil {
		return Goroutine{(*find)()}
	}
	return Goroutine{}
}

// Simulated reports whether g is in a simulation.
func (g Goroutine) Simulated() bool { return g.handle != nil }

// Enter parks g unless it is the one that was picked. That brings a goroutine
// under control that the user started, or that a plain channel has woken.
func (g Goroutine) Enter() {
	if g.handle != nil {
		g.handle.Enter()
	}
}

// Yield parks g, so that another goroutine may go first. The verb and its object
// say what g does next, as in "sends to" and a machine.
func (g Goroutine) Yield(verb string, object Who) {
	if g.handle != nil {
		g.handle.Yield(verb, object)
	}
}

// Block notes what g is about to wait for, in case it waits for ever. It never
// parks.
func (g Goroutine) Block(verb string, object Who) {
	if g.handle != nil {
		g.handle.Block(verb, object)
	}
}

// Resume ends a wait, and parks g.
func (g Goroutine) Resume() {
	if g.handle != nil {
		g.handle.Resume()
	}
}

// Callback returns fn, to be run on a new goroutine, now or later and any number
// of times. In a simulation, each call of the result first parks. Callback itself
// never parks.
func (g Goroutine) Callback(who Who, fn func()) func() {
	if g.handle != nil {
		return g.handle.Callback(who, fn)
	}
	return fn
}

// Observer returns what writes the story of g's simulation, or nil.
func (g Goroutine) Observer() observe.Observer {
	if g.handle != nil {
		return g.handle.Observer()
	}
	return nil
}

// Enter is [Goroutine.Enter] for the caller.
func Enter() {
	if Active() {
		enter()
	}
}

// enter is out of line so that Enter is small enough to be inlined.
//
//go:noinline
func enter() { Current().Enter() }

// Resume is [Goroutine.Resume] for the caller.
func Resume() {
	if Active() {
		resume()
	}
}

//go:noinline
func resume() { Current().Resume() }

// Yield is [Goroutine.Yield] for the caller.
func Yield(verb string, object Who) { Current().Yield(verb, object) }

// Wait is Enter and then Block. The caller calls Resume on the result as soon as
// its wait is over.
func Wait(verb string, object Who) Goroutine {
	g := Current()
	g.Enter()
	g.Block(verb, object)
	return g
}

// Callback is [Goroutine.Callback] for the caller.
func Callback(who Who, fn func()) func() {
	if !Active() {
		return fn
	}
	return Current().Callback(who, fn)
}

// Go is a go statement.
func Go(who Who, fn func()) {
	fn = Callback(who, fn)
	go fn()
}

// AfterFunc is time.AfterFunc.
func AfterFunc(d time.Duration, who Who, fn func()) *time.Timer {
	return time.AfterFunc(d, Callback(who, fn))
}

// Uint64 returns a random number, which in a simulation comes from the seed. It
// never parks.
func Uint64() uint64 {
	if g := Current(); g.Simulated() {
		return g.handle.Random()
	}
	return rand.Uint64()
}

// Float64 is [Uint64] for a number in [0, 1).
func Float64() float64 { return float64(Uint64()>>11) / (1 << 53) }
