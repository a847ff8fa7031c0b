package machinetest

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"
	"time"

	"github.com/heddle-go/heddle/internal/value/deep"
	"github.com/heddle-go/heddle/task"
)

// These limit the lines about what follows from one event.
const (
	manyLines = 10_000 // in a Driver's transcript
	fewLines  = 12     // in a failure
)

// noLine is the number of a line that was not written.
const noLine = -1

// A transcript is a line for each thing that a machine did. Nothing is written
// to a nil one.
type transcript struct {
	lines []line

	// A burst is the lines since the last event from outside.
	burst int // its first line
	limit int // the most lines that it may have
}

type line struct {
	at   time.Duration
	text string
}

func (t *transcript) beginBurst(limit int) { t.burst, t.limit = len(t.lines), limit }

// hasRoom reports whether add would do anything.
func (t *transcript) hasRoom() bool {
	return t != nil && len(t.lines)-t.burst <= t.limit
}

// add returns the number of the line, or noLine.
func (t *transcript) add(at time.Duration, text string) int {
	if !t.hasRoom() {
		return noLine
	}
	t.lines = append(t.lines, line{at, text})
	if !t.hasRoom() {
		t.lines[len(t.lines)-1].text = "..."
		return noLine
	}
	return len(t.lines) - 1
}

// nextLine returns what add would.
func (t *transcript) nextLine() int {
	if t == nil || len(t.lines)-t.burst >= t.limit {
		return noLine
	}
	return len(t.lines)
}

// extend adds text to a line that has been written.
func (t *transcript) extend(line int, text string) { t.lines[line].text += text }

// resourceName names a resource by its String method, or else by its type. The
// fields of a real connection differ from run to run.
func resourceName(c io.Closer) string {
	if _, printsItself := c.(fmt.Stringer); printsItself {
		return deep.Format(c)
	}
	return cmp.Or(deep.TypeName(reflect.TypeOf(c)), "resource")
}

func taskName(name string) string {
	if name == "" {
		return "state task"
	}
	return fmt.Sprintf("task %q", name)
}

// abridge cuts the present burst short.
func (t *transcript) abridge() {
	if t == nil {
		return
	}
	t.limit = fewLines
	end := t.burst + fewLines
	if len(t.lines) > end {
		t.lines = append(t.lines[:end:end], line{t.lines[end].at, "..."})
	}
}

func (t *transcript) stop(at time.Duration, reason error) {
	if t == nil {
		return
	}
	text := "stop"
	if reason != nil {
		text = "fail: " + headline(reason)
	}
	t.lines = append(t.lines, line{at, text})
}

// headline is err as one line, without the stack of a panic.
func headline(err error) string {
	if p, ok := errors.AsType[*task.PanicError](err); ok {
		return "panic: " + deep.Format(p.Value)
	}
	return deep.Format(err)
}

func (t *transcript) String() string {
	var b strings.Builder
	for _, l := range t.lines {
		fmt.Fprintf(&b, "%-6v %s\n", l.at, l.text)
	}
	return b.String()
}
