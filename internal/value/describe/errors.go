package describe

import (
	"reflect"
	"regexp"
	"strings"
	"sync"
)

// UnhandledText is the text of machine.ErrUnhandled. The engine follows it with
// ": EVENT in state STATE", where EVENT comes from [Event].
const UnhandledText = "machine: unhandled event"

const (
	// maxError is the most characters that are shown of an error. It leaves
	// room for the stack of a panic.
	maxError = 16 << 10

	// maxPanic is the most characters that are shown of a panic's value.
	maxPanic = 4 << 10

	// quoted matches a Go string, even one whose end was cut off.
	quoted = `"(?:[^"\\]|\\.?)*(?:"|$)`
)

// The patterns are compiled at their first use, so that a program which never
// logs an error pays nothing for them at start-up.
var (
	// unhandledPattern captures the event, and what follows it up to the end of
	// the state.
	unhandledPattern = compileLater(UnhandledText + `: ((?:` + quoted + `|[^"\n])*?)` +
		`( in state (?:` + quoted + `|\{[^\n]*?\}|[^\s",;:])*|\n|$)`)

	// payloadPattern matches an event that is a string or a number, and captures
	// its type if that is given.
	payloadPattern = compileLater(`^(?:([^"]+)\()?(?:` + quoted + `|[-+(]?\d[^"]*?)\)?$`)
)

func compileLater(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

// Panic returns the text of a value that was given to panic.
func Panic(value any) string { return Value(value, maxPanic) }

// Error returns the text of err for a log. Where that tells of an unhandled
// event, the event's value is replaced by its type.
//
// It goes by the text alone, since err may quote such an error without
// wrapping it.
func Error(err error) string {
	return rewriteUnhandled(err, func(event, state string) string {
		return UnhandledText + ": " + withoutPayload(event) + state
	})
}

// BriefError is [Error] with no word of an unhandled event or its state, for
// places that show those beside it.
func BriefError(err error) string {
	return rewriteUnhandled(err, func(_, state string) string {
		if state == "\n" {
			return UnhandledText + "\n"
		}
		return UnhandledText
	})
}

func rewriteUnhandled(err error, rewrite func(event, state string) string) string {
	text := errorText(err)
	if !strings.Contains(text, UnhandledText) {
		return text
	}
	pattern := unhandledPattern()
	return pattern.ReplaceAllStringFunc(text, func(match string) string {
		parts := pattern.FindStringSubmatch(match)
		return rewrite(parts[1], parts[2])
	})
}

// errorText calls Error even if err has a Format method, whose %+v may add a
// stack and other details.
func errorText(err error) string {
	if err == nil {
		return "<nil>"
	}
	p := printer{room: maxError}
	p.callMethod(reflect.ValueOf(err), "Error", err.Error)
	return p.text.String()
}

func withoutPayload(event string) string {
	parts := payloadPattern().FindStringSubmatch(event)
	switch {
	case parts == nil:
		return event
	case parts[1] != "":
		return parts[1]
	case strings.HasPrefix(event, `"`):
		return "string"
	}
	return "number"
}
