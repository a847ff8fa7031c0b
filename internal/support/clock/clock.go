// Package clock reads monotonic time as one integer, which is half the work
// of time.Now and a third of the size. It follows a synctest bubble's clock.
package clock

import "time"

// A Time is an instant. Only differences and order mean anything: inside a
// synctest bubble it is negative.
type Time = time.Duration

var epoch = time.Now()

// Now returns the current instant.
func Now() Time { return time.Since(epoch) }

// InBubble reports whether the caller is in a testing/synctest bubble. It relies
// on a bubble's clock having no monotonic reading, which a test checks.
func InBubble() bool {
	now := time.Now()
	return now == now.Round(0) //nolint:staticcheck // Equal would ignore the very difference
}

// Spin keeps the caller busy for about that many microseconds, touching no memory
// that is shared. It counts readings and does not compare them, since the clock of
// a bubble stands still.
func Spin(microseconds int) {
	const readingsPerMicrosecond = 40
	for range microseconds * readingsPerMicrosecond {
		Now()
	}
}
