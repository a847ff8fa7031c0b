package format

import (
	"slices"

	"github.com/heddle-go/heddle/internal/core/call"
)

// A Fault is an error that has been stored or sent. It keeps the texts of the
// errors that it wrapped, so that errors.Is finds a sentinel in any process.
type Fault struct {
	Text  string   `json:"text"`
	Wraps []string `json:"wraps,omitempty"`
}

// These keep a Fault under 32 KB however its text is escaped.
const (
	maxText        = 2048
	maxWraps       = 12
	maxWrappedText = 256
)

// FaultOf returns the Fault for err, or nil.
func FaultOf(err error) *Fault {
	if err == nil {
		return nil
	}
	f := &Fault{Text: clip(err.Error(), maxText)}
	budget := 256 // of errors to look at, since they may form a cycle
	f.addWrapped(err, &budget)
	f.Wraps = f.Wraps[:min(len(f.Wraps), maxWraps)]
	return f
}

// addWrapped adds the texts of err and of all that it wraps. The innermost come
// first, since those are the sentinels, and the list may be cut short.
func (f *Fault) addWrapped(err error, budget *int) {
	*budget--
	if err == nil || *budget < 0 {
		return
	}
	switch e := call.Unhide(err).(type) {
	case *Fault:
		f.Wraps = append(f.Wraps, e.Wraps...)
	case interface{ Unwrap() error }:
		f.addWrapped(e.Unwrap(), budget)
	case interface{ Unwrap() []error }:
		for _, inner := range e.Unwrap() {
			f.addWrapped(inner, budget)
		}
	}
	if text := clip(err.Error(), maxWrappedText); text != f.Text {
		f.Wraps = append(f.Wraps, text)
	}
}

// clip shortens s to n bytes, and makes it valid UTF-8 as JSON would.
func clip(s string, n int) string { return string([]rune(s[:min(len(s), n)])) }

func (f *Fault) Error() string { return f.Text }

// Is reports whether f, or an error that it wrapped, had target's text.
func (f *Fault) Is(target error) bool {
	if target == call.ErrNotDelivered {
		return false // whatever it came from, this error is about an event that was stored
	}
	text := clip(target.Error(), maxWrappedText)
	return text == f.Text || slices.Contains(f.Wraps, text)
}

// Err returns f, which may be nil, as an error.
func (f *Fault) Err() error {
	if f == nil {
		return nil
	}
	return f
}

// Size bounds the length of the encoding of f, which may be nil.
func (f *Fault) Size() int {
	if f == nil {
		return 0
	}
	n := 32 + TextSize(f.Text)
	for _, w := range f.Wraps {
		n += TextSize(w) + 1
	}
	return n
}
