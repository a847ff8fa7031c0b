// Package describe turns users' values into text for errors, logs and pages.
//
// Package fmt is not safe for that. It overflows the stack on a map that holds
// itself, which kills the program, and it prints all of a value however large.
// Here the depth, the size of the text and the work are all bounded. Only a
// value's own String, Error or Format method can take longer.
package describe

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"unicode/utf8"
)

const (
	// maxDepth is how many levels of structs, maps and slices are printed.
	maxDepth = 16

	// cutMark stands for whatever was left out.
	cutMark = "…"
)

// Value returns v as fmt's %+v prints it, cut to limit characters. Like fmt, it
// follows a pointer only at the top, and uses String, Error and Format methods.
func Value(v any, limit int) string {
	value, ok := v.(reflect.Value)
	if !ok {
		value = reflect.ValueOf(v)
	}
	p := printer{room: limit}
	p.print(value, 0)
	return p.text.String()
}

// Clip cuts text to limit characters, and marks the cut.
func Clip(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	count := 0
	for offset := range text {
		if count == limit {
			return text[:offset] + cutMark
		}
		count++
	}
	return text
}

// A printer writes a value until it runs out of room. Every element that it
// visits adds at least a separator, so the room bounds the work too.
type printer struct {
	text strings.Builder
	room int  // characters that may still be written
	full bool // the text was cut, and nothing more is written

	// inPanic is set while printing the value that a method panicked with. That
	// value's methods may panic in turn, and this is what ends the chain.
	inPanic bool
}

func (p *printer) write(text string) {
	if p.full {
		return
	}
	clipped := Clip(text, p.room)
	count := utf8.RuneCountInString(clipped)
	p.text.WriteString(clipped)
	p.full = count > p.room // the cut mark is the one character too many
	p.room -= count
}

func (p *printer) print(v reflect.Value, depth int) {
	if !v.IsValid() {
		p.write("<nil>")
		return
	}
	if v.Kind() == reflect.Interface {
		p.print(v.Elem(), depth)
		return
	}
	if depth > maxDepth {
		p.write(cutMark)
		return
	}
	if hasPrintMethod(v) {
		p.printByMethod(v)
		return
	}
	switch v.Kind() {
	case reflect.String:
		p.write(v.String())
	case reflect.Struct:
		p.printStruct(v, depth)
	case reflect.Slice, reflect.Array:
		p.printList(v, depth)
	case reflect.Map:
		p.printMap(v, depth)
	case reflect.Pointer:
		p.printPointer(v, depth)
	default:
		p.write(fmt.Sprint(v))
	}
}

// hasPrintMethod reports whether v says for itself how it is printed. The
// methods of an unexported field cannot be called.
func hasPrintMethod(v reflect.Value) bool {
	t := v.Type()
	return v.CanInterface() && (t.Implements(reflect.TypeFor[error]()) ||
		t.Implements(reflect.TypeFor[fmt.Stringer]()) ||
		t.Implements(reflect.TypeFor[fmt.Formatter]()))
}

func (p *printer) printByMethod(v reflect.Value) {
	switch value := v.Interface().(type) {
	case fmt.Formatter:
		p.write(fmt.Sprintf("%+v", value))
	case error:
		p.callMethod(v, "Error", value.Error)
	case fmt.Stringer:
		p.callMethod(v, "String", value.String)
	}
}

// callMethod writes what a method of v returns or, in fmt's words, that it
// panicked.
func (p *printer) callMethod(v reflect.Value, name string, method func() string) {
	defer func() {
		cause := recover()
		switch {
		case cause == nil:
		case v.Kind() == reflect.Pointer && v.IsNil():
			p.write("<nil>")
		case p.inPanic:
			p.write(cutMark)
		default:
			p.inPanic = true
			p.write("%!v(PANIC=" + name + " method: ")
			p.print(reflect.ValueOf(cause), 0)
			p.write(")")
			p.inPanic = false
		}
	}()
	p.write(method())
}

func (p *printer) printStruct(v reflect.Value, depth int) {
	p.write("{")
	for i := 0; i < v.NumField() && !p.full; i++ {
		if i > 0 {
			p.write(" ")
		}
		p.write(v.Type().Field(i).Name + ":")
		p.print(v.Field(i), depth+1)
	}
	p.write("}")
}

func (p *printer) printList(v reflect.Value, depth int) {
	p.write("[")
	for i := 0; i < v.Len() && !p.full; i++ {
		if i > 0 {
			p.write(" ")
		}
		p.print(v.Index(i), depth+1)
	}
	p.write("]")
}

// printMap prints entries in the order of their keys. Of a map that cannot fit,
// it takes any entries that fill the room, since finding the first would mean
// visiting them all.
func (p *printer) printMap(v reflect.Value, depth int) {
	type entry struct{ key, value reflect.Value }
	var entries []entry
	for key, value := range v.Seq2() {
		if len(entries) > p.room {
			break
		}
		entries = append(entries, entry{key, value})
	}
	slices.SortFunc(entries, func(a, b entry) int { return compareKeys(a.key, b.key) })

	p.write("map[")
	for i := 0; i < len(entries) && !p.full; i++ {
		if i > 0 {
			p.write(" ")
		}
		p.print(entries[i].key, depth+1)
		p.write(":")
		p.print(entries[i].value, depth+1)
	}
	p.write("]")
}

// compareKeys orders numbers and strings by value, and other keys by their text.
func compareKeys(a, b reflect.Value) int {
	switch {
	case a.CanInt():
		return cmp.Compare(a.Int(), b.Int())
	case a.CanUint():
		return cmp.Compare(a.Uint(), b.Uint())
	case a.CanFloat():
		return cmp.Compare(a.Float(), b.Float())
	case a.Kind() == reflect.String:
		return cmp.Compare(a.String(), b.String())
	}
	const enoughToTellApart = 64
	return cmp.Compare(Value(a, enoughToTellApart), Value(b, enoughToTellApart))
}

func (p *printer) printPointer(v reflect.Value, depth int) {
	if v.IsNil() {
		p.write("<nil>")
		return
	}
	if depth == 0 && isComposite(v.Elem().Kind()) {
		p.write("&")
		p.print(v.Elem(), depth+1)
		return
	}
	p.write(fmt.Sprintf("%#x", v.Pointer()))
}

func isComposite(kind reflect.Kind) bool {
	return kind == reflect.Struct || kind == reflect.Slice || kind == reflect.Array || kind == reflect.Map
}
