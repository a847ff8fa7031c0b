package machinetest

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/heddle-go/heddle/internal/value/deep"
	"github.com/heddle-go/heddle/task"
)

// How much is told of what follows from one event: by a Driver, and in a failure.
const manyLines, fewLines = 10_000, 12

// A transcript is a line for each thing that a machine did. Nothing is written
// to a nil one.
type transcript struct {
	lines []line
	burst int // the first line since the last event from outside
	limit int // of lines in a burst
}

type line struct {
	at   time.Duration
	text string
}

// open reports whether add would do anything.
func (t *transcript) open() bool {
	return t != nil && len(t.lines)-t.burst <= t.limit
}

// add returns the number of the line, or -1.
func (t *transcript) add(at time.Duration, text string) int {
	if !t.open() {
		return -1
	}
	if t.lines = append(t.lines, line{at, text}); !t.open() {
		t.lines[len(t.lines)-1].text = "..."
		return -1
	}
	return len(t.lines) - 1
}

func (t *transcript) extend(line int, joint string, v any) {
	if line >= 0 {
		t.lines[line].text += joint + deep.Format(v)
	}
}

func (t *transcript) task(at time.Duration, verb, name string) {
	if t.open() {
		t.add(at, "  "+verb+" "+taskName(name))
	}
}

func taskName(name string) string {
	if name == "" {
		return "state task"
	}
	return fmt.Sprintf("task %q", name)
}

// abridge cuts the present burst short.
func (t *transcript) abridge() {
	if t != nil {
		t.limit = fewLines
		if end := t.burst + fewLines; len(t.lines) > end {
			t.lines = append(t.lines[:end:end], line{t.lines[end].at, "..."})
		}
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
	return deep.Line(err.Error())
}

func (t *transcript) String() string {
	var b strings.Builder
	for _, l := range t.lines {
		fmt.Fprintf(&b, "%-6v %s\n", l.at, l.text)
	}
	return b.String()
}
