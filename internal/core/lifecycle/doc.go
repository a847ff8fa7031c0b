// Package lifecycle holds the rules of a machine's life: how it starts, which
// callback runs when, what its exit reason is, and how it stops and drops what is
// left. The rules of a single step are in package engine.
//
// It has no goroutine or clock. A driver brings a mailbox, a clock and tasks, as a
// [Host], and goes round this loop:
//
//  1. Run a callback with one of Init, CatchUp, Handle and Drained.
//  2. Do its own bookkeeping with the Outcome, and then give that to Conclude.
//  3. Once the [Status] is stopping, call Stop until it reports that it is done.
//
// Nothing here recovers a panic. The driver does that, and either calls Crashed and
// carries on from step 3, or throws the machine away.
//
// Package machine drives live machines. Package drive does for machinetest and
// durable, which run a machine on the caller's goroutine.
package lifecycle
