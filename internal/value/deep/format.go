package deep

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

const (
	maxText  = 1000 // bytes, roughly
	maxDepth = 8
)

// Format returns v as one line that is the same in every run: unlike %v, it
// follows pointers and prints no address. It uses String and Error methods.
func Format(v any) string {
	var p printer
	p.value(reflect.ValueOf(v), 0, true)
	return p.String()
}

// TypeName returns the name of t without its package and type arguments, and of
// a pointer's element.
func TypeName(t reflect.Type) string {
	for t.Kind() == reflect.Pointer && t.Name() == "" {
		t = t.Elem()
	}
	name, _, _ := strings.Cut(t.Name(), "[")
	return name
}

// Line returns text as it is if that is one printable line, and otherwise quoted.
func Line(text string) string {
	if text == "" || strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return strconv.Quote(text)
	}
	return text
}

type printer struct{ strings.Builder }

// value prints v, and its type if nothing around it says what that is.
func (p *printer) value(v reflect.Value, depth int, typed bool) {
	kind := v.Kind()
	switch {
	case !v.IsValid() || kind >= reflect.Chan && kind <= reflect.Slice && v.IsNil():
		p.WriteString("nil")
		return
	case kind == reflect.Interface:
		p.value(v.Elem(), depth, true)
		return
	case depth > maxDepth || p.Len() > maxText:
		p.WriteString("...")
		return
	}
	t := v.Type()
	switch x := v.Interface().(type) {
	case error, fmt.Stringer:
		p.WriteString(Line(fmt.Sprintf("%.*s", maxText, fmt.Sprint(x)))) // to a Formatter, a precision may mean padding
		return
	}
	switch {
	case isShared(t) || t.PkgPath() == module+"machine" && TypeName(t) == "Reply":
		p.WriteString(TypeName(t))
	case kind == reflect.Func || kind == reflect.Chan || kind == reflect.UnsafePointer:
		p.WriteString(kind.String())
	case kind == reflect.Pointer:
		p.WriteByte('&')
		p.value(v.Elem(), depth+1, typed)
	case kind == reflect.Struct || kind == reflect.Map || kind == reflect.Slice || kind == reflect.Array:
		if typed {
			p.WriteString(TypeName(t))
		}
		p.WriteByte('{')
		p.parts(v, depth+1)
		p.WriteByte('}')
	default:
		p.scalar(v, depth == 0, typed && t.PkgPath() != "")
	}
}

func (p *printer) scalar(v reflect.Value, alone, typed bool) {
	text := fmt.Sprint(v)
	if v.Kind() == reflect.String {
		if alone && len(text) < maxText {
			p.WriteString(Line(text))
			return
		}
		text = fmt.Sprintf("%.*q", maxText, text)
	}
	if typed {
		text = TypeName(v.Type()) + "(" + text + ")"
	}
	p.WriteString(text)
}

func (p *printer) parts(v reflect.Value, depth int) {
	next := func(i int) bool {
		if i > 0 {
			p.WriteString(", ")
		}
		if p.Len() > maxText {
			p.WriteString("...")
			return false
		}
		return true
	}
	switch v.Kind() {
	case reflect.Struct:
		whole := reflect.New(v.Type()).Elem() // addressable, to get at unexported fields
		whole.Set(v)
		for i := 0; i < v.NumField() && next(i); i++ {
			f := whole.Field(i)
			p.WriteString(v.Type().Field(i).Name + ": ")
			p.value(reflect.NewAt(f.Type(), f.Addr().UnsafePointer()).Elem(), depth, false)
		}
	case reflect.Map:
		var entries []string
		for key, elem := range v.Seq2() {
			var entry printer
			entry.value(key, depth+1, false)
			entry.WriteString(": ")
			entry.value(elem, depth+1, false)
			entries = append(entries, entry.String())
		}
		slices.Sort(entries)
		for i := 0; i < len(entries) && next(i); i++ {
			p.WriteString(entries[i])
		}
	default:
		for i := 0; i < v.Len() && next(i); i++ {
			p.value(v.Index(i), depth, false)
		}
	}
}
