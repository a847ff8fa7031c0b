package sim

import (
	"cmp"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"unicode"

	"github.com/heddle-go/heddle/internal/hook/observe"
	"github.com/heddle-go/heddle/internal/value/describe"
)

// A detail is the rest of a line, after its verb. It is put into words long after
// it was made, so it must hold nothing that can change.
type detail interface{ text() string }

const maxDetail = 80

type textDetail string

func (d textDetail) text() string { return " " + string(d) }

type errorDetail struct{ err error }

func (d errorDetail) text() string {
	if d.err == nil {
		return ""
	}
	first, _, _ := strings.Cut(describe.Error(d.err), "\n")
	return ": " + printable(describe.Clip(address.ReplaceAllString(first, "0x…"), maxDetail))
}

type stateDetail struct{ state any }

func (d stateDetail) text() string {
	return " " + printable(address.ReplaceAllString(observe.StateName(d.state), "0x…"))
}

type eventDetail struct {
	event any
	state any // or nil
}

func (d eventDetail) text() string {
	text := " " + printable(describe.Clip(plainParts(reflect.ValueOf(d.event), 0), maxDetail))
	// The state of a machine that has only the zero one says nothing.
	_, named := d.state.(fmt.Stringer)
	if d.state != nil && (named || !reflect.ValueOf(d.state).IsZero()) {
		text += " in" + stateDetail{d.state}.text()
	}
	return text
}

// plainParts prints the numbers and strings that v holds by value. What lies behind
// a pointer may have changed since, and an address would differ from run to run.
func plainParts(v reflect.Value, depth int) string {
	switch {
	case !v.IsValid():
		return "nil"
	case v.Kind() == reflect.String:
		return strconv.Quote(describe.Clip(v.String(), maxDetail))
	case v.Kind() == reflect.Bool || v.CanInt() || v.CanUint() || v.CanFloat():
		return describe.Value(v, maxDetail)
	case depth > 0:
		return ""
	case v.Kind() != reflect.Struct:
		return v.Type().String()
	}
	var fields []string
	for field, value := range v.Fields() {
		if text := plainParts(value, depth+1); text != "" {
			fields = append(fields, field.Name+": "+text)
		}
	}
	name, _, _ := strings.Cut(v.Type().Name(), "[")
	if fields == nil {
		return cmp.Or(name, "{}")
	}
	return name + "{" + strings.Join(fields, ", ") + "}"
}

// printable returns text, quoted if it would break the lines or columns of a story.
func printable(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return strconv.Quote(text)
	}
	return text
}
