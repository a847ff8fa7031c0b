// Package task runs functions concurrently in scopes that none of them
// outlives.
//
// [Run] opens a [Scope], runs a body that starts tasks in it, and returns
// when the body and every task have ended. The first error cancels the rest
// and is the result. A panic in a task is logged at once and raised again in
// the caller of Run. [Map], [Each], [Stream], [First] and [Hedge] are scopes
// shaped for common jobs, and a [Future] carries one task's value.
//
// With [Grace], a cancelled scope gives its machines and supervisors time to stop
// normally, which is how a server shuts down on a signal.
//
// Every wait here that a context ends returns an error that matches both
// ctx.Err() and context.Cause(ctx) under errors.Is.
//
// Short tasks share goroutines, the one that called Run included, and a task
// that blocks never holds up another. A task must therefore leave its
// goroutine as it found it, undoing any runtime.LockOSThread.
package task
