package worker

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
)

// This file reads the text of runtime.Stack, whose format no document promises.
// runtime_test.go checks each thing that is assumed here.

const (
	maxGoroutines = 10_000 // with more, a dump would stop the program for too long
	maxDumpSize   = 64 << 20
)

// dumpStacks returns the stack of every goroutine, or nil if there are too many.
func dumpStacks() []string {
	n := runtime.NumGoroutine()
	if n > maxGoroutines {
		return nil
	}
	for size := 64<<10 + n<<10; ; size *= 4 {
		buf := make([]byte, size)
		used := runtime.Stack(buf, true)
		if used < size || 4*size > maxDumpSize {
			return strings.Split(string(buf[:used]), "\n\n")
		}
	}
}

// A dump does not say which goroutine is whose, but it shows each frame's
// arguments. taskFrame and jobFrame return the start of the line that marks the
// goroutine of a task, and of a carrier that is running a machine.
func taskFrame(t *Task) string   { return fmt.Sprintf("worker.(*Task).execute(%p", t) }
func jobFrame(c *carrier) string { return fmt.Sprintf("worker.(*carrier).runJob(%p", c) }

// findStack returns the stack that has frame in it, or "".
func findStack(stacks []string, frame string) string {
	for _, stack := range stacks {
		if strings.Contains(stack, frame) {
			return stack
		}
	}
	return ""
}

// A goroutineState is what a dump tells of a goroutine.
type goroutineState int

const (
	unknown goroutineState = iota
	computing
	waiting
)

// How the names of goroutines' states begin.
var (
	waitingStates = []string{"chan ", "select", "sleep", "sync.", "IO wait", "syscall"}

	// In the first, a goroutine has resumed an iter.Pull, which may be doing
	// either. In the second, it waits for a file, or briefly for the runtime.
	unclearStates = []string{"coroutine", "semacquire"}
)

// stateOf reads a stack's header, such as "goroutine 7 [select]:".
func stateOf(stack string) goroutineState {
	_, name, found := strings.Cut(stack, "[")
	begins := func(prefix string) bool { return strings.HasPrefix(name, prefix) }
	switch {
	case !found, slices.ContainsFunc(unclearStates, begins):
		return unknown
	case slices.ContainsFunc(waitingStates, begins):
		return waiting
	}
	return computing
}
