//go:build !race

package sim

// Without the race detector there is nothing to hide or to tell it. See race.go.

func hideFromRace(fn func()) { fn() }
func raceRelease[T any](*T)  {}
func raceAcquire[T any](*T)  {}
