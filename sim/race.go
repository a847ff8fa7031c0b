//go:build race

package sim

import (
	"runtime"
	"unsafe"
)

// hideFromRace calls fn, and hides its synchronisation from the race detector. Its reads
// and writes are still checked.
func hideFromRace(fn func()) {
	runtime.RaceDisable()
	fn()
	runtime.RaceEnable()
}

// raceRelease tells the race detector that all the caller has done happens before
// any later raceAcquire of p.
func raceRelease[T any](p *T) { runtime.RaceReleaseMerge(unsafe.Pointer(p)) }

func raceAcquire[T any](p *T) { runtime.RaceAcquire(unsafe.Pointer(p)) }
