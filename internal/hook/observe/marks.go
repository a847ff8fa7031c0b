package observe

import (
	"runtime"
	"unsafe"
)

// The inspector has to find the goroutine of a stuck callback or task, and what
// that goroutine waits for, in a program that set nothing up beforehand. Go has no
// cheap way to name a goroutine, but a dump of the goroutines shows the arguments
// of every frame. So the core runs users' code inside Running, and blocks inside
// Waiting, and the inspector reads their arguments from a dump. It costs two calls.
//
// No document promises that a dump shows arguments. The tests of package inspect
// fail if a new Go stops doing so.

// A Mark is the address of a machine, a task or the like, and stands for it.
type Mark unsafe.Pointer

// MarkOf returns the Mark of what p points to, which must be on the heap.
func MarkOf[T any](p *T) Mark { return Mark(p) }

// A WaitOp is the operation in which a goroutine waits.
type WaitOp int

const (
	InCall WaitOp = iota
	InSend
	InAwait
	InWait    // for a machine to stop, in Stop or Wait
	InRequest // for a machine to answer Status, State, Inspect, Suspend or Resume
)

func (op WaitOp) String() string {
	return [...]string{"Call", "Send", "Await", "Wait", "a request"}[op]
}

// Running calls fn, which runs the code of who.
//
//go:noinline
func Running(who Mark, fn func()) {
	fn()
	runtime.KeepAlive(who) // a dump shows only the arguments that are still in use
}

// Waiting calls fn, which waits for on. It returns op, to keep that in use.
//
//go:noinline
func Waiting(on Mark, op WaitOp, fn func()) WaitOp {
	fn()
	runtime.KeepAlive(on)
	return op
}
