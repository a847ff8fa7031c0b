package codec

import (
	"bytes"
	"encoding/json"
	"errors"
	"reflect"
	"slices"
	"strings"
	"sync"
	"unsafe"

	"github.com/heddle-go/heddle/internal/core/call"
)

// Marshal encodes *p, leaving room for the levels that a message puts around it.
func Marshal(p any) ([]byte, error) {
	const maxDepth = 10_000 // of what encoding/json reads
	data, err := json.Marshal(p)
	if err == nil && len(data) > maxDepth && bytes.Count(data, []byte("["))+bytes.Count(data, []byte("{")) > maxDepth-8 &&
		!json.Valid(slices.Concat([]byte("[[[[[[[["), data, []byte("]]]]]]]]"))) {
		return nil, errors.New("the value is nested too deeply for JSON")
	}
	return data, err
}

// A Finder finds the Replies in values. It remembers which types have none.
type Finder struct {
	holds sync.Map // reflect.Type → bool
}

// Tickets returns those of the Replies in *p, apart from fields tagged json:"-".
func (f *Finder) Tickets(p any) []call.Ticket {
	w := walk{Finder: f}
	w.value(reflect.ValueOf(p).Elem())
	return w.found
}

func (f *Finder) mayHold(t reflect.Type) bool {
	if holds, ok := f.holds.Load(t); ok {
		return holds.(bool)
	}
	holds := reaches(t, map[reflect.Type]bool{})
	f.holds.Store(t, holds)
	return holds
}

func reaches(t reflect.Type, seen map[reflect.Type]bool) bool {
	if seen[t] {
		return false
	}
	seen[t] = true
	switch t.Kind() {
	case reflect.Interface:
		return true
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		return reaches(t.Elem(), seen)
	case reflect.Struct:
		for f := range t.Fields() {
			if isReply(t) || !skipped(f) && reaches(f.Type, seen) {
				return true
			}
		}
	}
	return false
}

type walk struct {
	*Finder
	seen  map[reference]bool
	found []call.Ticket
}

type reference struct {
	t   reflect.Type
	to  unsafe.Pointer
	len int
}

func (w *walk) value(v reflect.Value) {
	if !v.IsValid() || !w.mayHold(v.Type()) {
		return
	}
	switch v.Kind() {
	case reflect.Interface:
		w.value(v.Elem())
	case reflect.Pointer:
		if w.first(v, 1) {
			w.value(v.Elem())
		}
	case reflect.Slice, reflect.Array:
		if v.Kind() == reflect.Array || w.first(v, v.Len()) {
			for i := range v.Len() {
				w.value(v.Index(i))
			}
		}
	case reflect.Map:
		if w.first(v, v.Len()) {
			for _, elem := range v.Seq2() {
				w.value(elem)
			}
		}
	case reflect.Struct:
		if isReply(v.Type()) {
			w.found = append(w.found, call.TicketIn(v.Field(0)))
			return
		}
		for i := range v.NumField() {
			if field := v.Field(i); w.mayHold(field.Type()) && !skipped(v.Type().Field(i)) {
				w.value(field)
			}
		}
	}
}

// first reports whether v refers to something not met before. A value may have
// cycles: it is for Marshal to complain of them.
func (w *walk) first(v reflect.Value, n int) bool {
	ref := reference{v.Type(), v.UnsafePointer(), n}
	if ref.to == nil || n == 0 || w.seen[ref] {
		return false
	}
	if w.seen == nil {
		w.seen = map[reference]bool{}
	}
	w.seen[ref] = true
	return true
}

// Graft copies the fields tagged json:"-" from *src to *dst, in nested structs
// too. Decoding over a copy of *src would not do: it would bring back map
// entries that had been deleted, and fields omitted for being empty.
func Graft[T any](dst, src *T) { graft(reflect.ValueOf(dst).Elem(), reflect.ValueOf(src).Elem(), 0) }

func graft(dst, src reflect.Value, depth int) {
	switch {
	case depth > 32:
	case dst.Kind() == reflect.Pointer:
		if !dst.IsNil() && !src.IsNil() {
			graft(dst.Elem(), src.Elem(), depth+1)
		}
	case dst.Kind() == reflect.Struct:
		for i := range dst.NumField() {
			if f := dst.Type().Field(i); skipped(f) {
				exposed(dst.Field(i)).Set(exposed(src.Field(i)))
			} else if f.Type.Kind() == reflect.Map && f.IsExported() && strings.Contains(f.Tag.Get("json"), ",omitempty") {
				if m := dst.Field(i); m.CanSet() && m.IsNil() && !src.Field(i).IsNil() {
					m.Set(reflect.MakeMap(f.Type)) // JSON cannot tell it from an empty one
				}
			} else if f.IsExported() || f.Anonymous {
				graft(dst.Field(i), src.Field(i), depth+1)
			}
		}
	}
}

// exposed lets an unexported field be read and set.
func exposed(field reflect.Value) reflect.Value {
	return reflect.NewAt(field.Type(), field.Addr().UnsafePointer()).Elem()
}
