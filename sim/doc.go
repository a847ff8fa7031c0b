// Package sim runs a concurrent program many times, each time in another order, to
// find the orders in which it fails. A failure is replayed from its seed.
//
// The program is production code: a function that takes a context, and a [Net] to
// use in place of package net. Its tasks, machines, keyed machines, topics,
// supervisors, worker tasks and timers run one at a time, in the virtual time of a
// testing/synctest bubble. A seed picks which goes next whenever one of them
// sends, calls or waits.
//
//	func TestTransfers(t *testing.T) {
//		sim.Run(t, sim.Config{MaxPause: time.Second, Faults: true}, transfers)
//	}
//
// A run fails if the program returns an error, panics, deadlocks, leaves a
// goroutine behind or takes too many steps. The failure is shrunk, and printed as
// a story with the command that replays it.
//
// # What the seed does not control
//
// One seed gives one run, at any GOMAXPROCS, and with or without the race detector,
// which still reports the program's own races. These things are beyond the seed:
//
//   - The order of a map, and packages math/rand and crypto/rand. Sort the keys,
//     and use [Rand].
//   - A select statement of the program's own with two cases ready.
//   - A goroutine that a go statement started, or that a plain channel, a
//     sync.WaitGroup or time.Sleep has woken. It runs freely until its next call
//     into Heddle. Start work in a scope, and wait with task.Sleep and futures.
//   - Whatever outlasts a run, such as a global variable.
//
// So each failure is run again, and [Failure.Replays] says whether it took the
// same path.
//
// The program must not hold a mutex across a call that may wait, such as Send, Call
// or Await, if another of its goroutines wants that mutex. The simulation cannot go
// on past that, and reports it. Nor may the program wait for anything outside the
// bubble, such as a real socket. A panic on a goroutine that Heddle did not start
// ends the test binary, as it does anywhere.
package sim
