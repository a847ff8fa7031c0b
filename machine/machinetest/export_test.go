package machinetest

import "testing"

// Impatient makes a machine count as endless much sooner, until the test is over.
func Impatient(t *testing.T) {
	was := maxCallbacks
	maxCallbacks = 1000
	t.Cleanup(func() { maxCallbacks = was })
}
