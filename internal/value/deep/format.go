package deep

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/heddle-go/heddle/internal/value/describe"
)

// Limits on what Format prints, which bound its work too.
const (
	maxText    = 1000 // bytes, roughly
	maxDepth   = 8
	maxEntries = 4000 // of all the maps in a value, since each has to be sorted whole
)

// Format returns v as one line that is the same in every run, for transcripts
// that tests compare. That is why it is not describe.Value, which prints as fmt
// does: Format follows pointers, and prints no address. It uses String and Error
// methods.
func Format(v any) string {
	p := printer{entriesLeft: maxEntries}
	p.value(reflect.ValueOf(v), 0, true)
	return p.String()
}

// TypeName returns the name of t without its package and type arguments. For a
// pointer type with no name of its own, it returns that of the element.
func TypeName(t reflect.Type) string {
	for t.Kind() == reflect.Pointer && t.Name() == "" {
		t = t.Elem()
	}
	name, _, _ := strings.Cut(t.Name(), "[")
	return name
}

// Line returns the start of text, quoted unless it is one printable line.
func Line(text string) string {
	text = describe.Clip(text, maxText)
	if text == "" || strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return strconv.Quote(text)
	}
	return text
}

type printer struct {
	strings.Builder
	entriesLeft int // a map with more than this is printed as its size alone
}

var stringerType = reflect.TypeFor[fmt.Stringer]()

// value prints v. withType says that nothing around it tells its type.
func (p *printer) value(v reflect.Value, depth int, withType bool) {
	kind := v.Kind()
	switch {
	case isNil(v):
		p.WriteString("nil")
		return
	case kind == reflect.Interface:
		p.value(v.Elem(), depth, true)
		return
	case depth > maxDepth || p.Len() > maxText:
		p.WriteString("...")
		return
	}

	// The wrappers hide a Format method, which might print something else.
	t := v.Type()
	switch {
	case t.Implements(errorType):
		p.WriteString(Line(describe.Value(struct{ error }{v.Interface().(error)}, maxText)))
	case t.Implements(stringerType):
		p.WriteString(Line(describe.Value(struct{ fmt.Stringer }{v.Interface().(fmt.Stringer)}, maxText)))
	case isHandle(t) || t.PkgPath() == module+"machine" && TypeName(t) == "Reply":
		p.WriteString(TypeName(t))
	case kind == reflect.Func || kind == reflect.Chan || kind == reflect.UnsafePointer:
		p.WriteString(kind.String())
	case kind == reflect.Pointer:
		p.WriteByte('&')
		p.value(v.Elem(), depth+1, withType)
	case kind == reflect.Struct || kind == reflect.Map || kind == reflect.Slice || kind == reflect.Array:
		if withType {
			p.WriteString(TypeName(t))
		}
		p.WriteByte('{')
		p.parts(v, depth+1)
		p.WriteByte('}')
	case kind == reflect.String && depth == 0:
		p.WriteString(Line(v.String()))
	default:
		p.scalar(v, withType && t.PkgPath() != "")
	}
}

func isNil(v reflect.Value) bool {
	switch v.Kind() {
	case reflect.Invalid:
		return true
	case reflect.Chan, reflect.Func, reflect.Interface, reflect.Map, reflect.Pointer, reflect.Slice:
		return v.IsNil()
	}
	return false
}

func (p *printer) scalar(v reflect.Value, withType bool) {
	text := describe.Value(v, maxText)
	if v.Kind() == reflect.String {
		text = strconv.Quote(text)
	}
	if withType {
		text = TypeName(v.Type()) + "(" + text + ")"
	}
	p.WriteString(text)
}

// startPart begins the i'th field or element, and reports whether there is room
// for it.
func (p *printer) startPart(i int) bool {
	if i > 0 {
		p.WriteString(", ")
	}
	if p.Len() > maxText {
		p.WriteString("...")
		return false
	}
	return true
}

func (p *printer) parts(v reflect.Value, depth int) {
	switch v.Kind() {
	case reflect.Struct:
		p.fields(v, depth)
	case reflect.Map:
		p.entries(v, depth)
	default:
		for i := 0; i < v.Len() && p.startPart(i); i++ {
			p.value(v.Index(i), depth, false)
		}
	}
}

func (p *printer) fields(v reflect.Value, depth int) {
	// Calling a method of an unexported field takes its address.
	if !v.CanAddr() {
		addressable := reflect.New(v.Type()).Elem()
		addressable.Set(v)
		v = addressable
	}
	for i := 0; i < v.NumField() && p.startPart(i); i++ {
		f := v.Field(i)
		p.WriteString(v.Type().Field(i).Name + ": ")
		p.value(reflect.NewAt(f.Type(), f.Addr().UnsafePointer()).Elem(), depth, false)
	}
}

// entries prints a map in the order of its entries' text. That text leaves out
// the maps within an entry, or a map that holds itself would be sorted again for
// each entry at each level.
func (p *printer) entries(m reflect.Value, depth int) {
	if m.Len() > p.entriesLeft {
		fmt.Fprintf(p, "%d entries", m.Len())
		return
	}
	p.entriesLeft -= m.Len()

	type entry struct {
		key, elem reflect.Value
		text      string
	}
	entries := make([]entry, 0, m.Len())
	for key, elem := range m.Seq2() {
		var shallow printer
		shallow.entry(key, elem, depth)
		entries = append(entries, entry{key, elem, shallow.String()})
	}
	slices.SortFunc(entries, func(a, b entry) int { return strings.Compare(a.text, b.text) })
	for i := 0; i < len(entries) && p.startPart(i); i++ {
		p.entry(entries[i].key, entries[i].elem, depth)
	}
}

func (p *printer) entry(key, elem reflect.Value, depth int) {
	p.value(key, depth+1, false)
	p.WriteString(": ")
	p.value(elem, depth+1, false)
}
