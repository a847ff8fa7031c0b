package supervisor

import (
	"runtime"
	"runtime/debug"
	"slices"
)

// A cachedStack is the text of a stack, and the calls that it describes.
type cachedStack struct {
	calls []uintptr
	text  []byte
}

// panicStack returns the stack of a panic in c. Formatting one takes many times as
// long as the rest of a restart, and a child tends to panic in the same place
// again, so the text is kept for as long as the calls are the same.
func (c *child) panicStack() []byte {
	var buf [64]uintptr
	calls := buf[:runtime.Callers(3, buf[:])]
	truncated := len(calls) == len(buf)
	last := c.lastPanic.Load()
	if last == nil || truncated || !slices.Equal(calls, last.calls) {
		last = &cachedStack{slices.Clone(calls), debug.Stack()}
		c.lastPanic.Store(last)
	}
	return slices.Clone(last.text)
}
