package supervisor

import (
	"runtime"
	"runtime/debug"
	"slices"
)

// A trace is a stack, and the calls that it describes.
type trace struct {
	calls []uintptr
	text  []byte
}

// stack returns the stack of a panic in c. Formatting one takes many times as
// long as the rest of a restart, and a child tends to panic in the same place
// again, so the text is kept for as long as the calls are the same.
func (c *child) stack() []byte {
	var buf [64]uintptr
	calls := buf[:runtime.Callers(3, buf[:])]
	last := c.lastPanic.Load()
	if last == nil || len(calls) == len(buf) || !slices.Equal(calls, last.calls) {
		last = &trace{slices.Clone(calls), debug.Stack()}
		c.lastPanic.Store(last)
	}
	return slices.Clone(last.text)
}
