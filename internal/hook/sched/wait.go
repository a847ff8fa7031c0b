package sched

import (
	"sync"
	"time"
)

// Receive waits for a value from c, or for c to be closed, and then reports true.
// It reports false if done is closed or timeout fires first. Any of the three may be
// nil.
//
// It follows rule 2 for its caller, who must not ask which of done and timeout it
// was, and can look at a context or the clock instead. In a simulation, c wins if
// it is ready at the start.
func Receive[T any](verb string, object Who, c <-chan T, done <-chan struct{}, timeout <-chan time.Time) (v T, ok bool) {
	if g := Current(); g.Simulated() {
		g.Enter()
		g.Block(verb, object)
		defer g.Resume()
		select {
		case v = <-c:
			return v, true
		default:
		}
	}
	select {
	case v = <-c:
		return v, true
	case <-done:
	case <-timeout:
	}
	return v, false
}

// Await is [Receive] with nothing to give up for.
func Await[T any](verb string, object Who, c <-chan T) T {
	g := Wait(verb, object)
	v := <-c
	g.Resume()
	return v
}

// A WaitGroup is a sync.WaitGroup that follows rules 1 and 2.
type WaitGroup struct{ sync.WaitGroup }

// Go is sync.WaitGroup.Go.
func (wg *WaitGroup) Go(who Who, fn func()) { wg.WaitGroup.Go(Callback(who, fn)) }

// Wait is sync.WaitGroup.Wait.
func (wg *WaitGroup) Wait() {
	g := Wait("waits for its goroutines", Who{})
	wg.WaitGroup.Wait()
	g.Resume()
}
