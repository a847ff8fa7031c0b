// Package deep compares, copies and prints any Go value, unexported fields
// included.
//
// Comparing and copying are one mechanism. A value is encoded so that two
// values have the same bytes exactly when a program could not tell them apart,
// short of looking at addresses or capacities. Decoding makes a copy that shares
// no memory with the original. The encoding keeps the shape of a value: cycles,
// two pointers to one variable, pointers into a struct or slice, and slices that
// overlap.
//
// Some values have an identity that a copy would lose, such as a logger or a
// sentinel error. The Codec keeps those as they are, and encodes each as its
// number. plan.go says which values these are, and kept.go how they are kept.
package deep

import (
	"fmt"
	"reflect"
	"strings"
	"unsafe"
)

// A Codec encodes values, and decodes what it has encoded. The zero Codec is
// ready for use, by one goroutine at a time.
type Codec struct {
	// Pin says that the errors being encoded existed beforehand, so each is a
	// sentinel that equals no other.
	Pin bool

	// Shared is memory that is never copied: a copy points to it as the original
	// does. It must not change once a value has been encoded.
	Shared Memory

	plans map[reflect.Type]*plan
	types []*plan // by plan.id; only appended to, so a Decoder may hold a prefix

	// copyable has the element types whose channels may be copied.
	copyable map[reflect.Type]bool

	kept         []reflect.Value // by number; only appended to, like types
	byIdentity   map[keptKey]int
	byContent    map[keptKey]int
	fingerprints map[int]string // of the kept immutables, to notice a change

	firstPass bool               // Twice is in its first call
	seenOnce  map[reference]bool // the immutables which that call met
	enclosing []reference        // the immutables whose contents are being encoded

	enc encoder
	dec decoder
}

// An Error is a part of a value that can be neither compared nor copied.
type Error struct {
	Path string // such as .conns[2].done
	Type reflect.Type

	// Changed says that the part is an error, which all copies share, and that
	// it has been modified.
	Changed bool
}

func (e *Error) Error() string {
	what := "the value"
	if e.Path != "" {
		what = strings.TrimPrefix(e.Path, ".")
	}
	if e.Changed {
		return fmt.Sprintf("%s, an error of type %v, has been modified, and errors are not copied", what, e.Type)
	}
	return fmt.Sprintf("cannot compare or copy %s, of type %v", what, e.Type)
}

// prepend adds an outer step to the path. Of a long path, such as the way down
// a linked list, only the innermost steps are kept.
func (e *Error) prepend(step string) {
	const maxPath, cutMark = 300, "…"
	switch {
	case strings.HasPrefix(e.Path, cutMark):
	case len(e.Path) > maxPath:
		e.Path = cutMark + e.Path
	default:
		e.Path = step + e.Path
	}
}

// Append appends the encoding of *v to dst.
func Append[T any](c *Codec, dst []byte, v *T) ([]byte, *Error) {
	c.enc.Codec = c
	return c.enc.run(dst, c.plan(reflect.TypeFor[T]()), unsafe.Pointer(v))
}

// Decode returns a new copy of the T that c encoded as src.
func Decode[T any](c *Codec, src []byte) *T {
	p := c.plan(reflect.TypeFor[T]())
	c.dec.types, c.dec.kept = c.types, c.kept
	return (*T)(c.dec.run(src, p))
}

// Decoder returns Decode for what c has encoded so far, as a function that
// another goroutine may use while c goes on.
func Decoder[T any](c *Codec) func(src []byte) *T {
	p := c.plan(reflect.TypeFor[T]())
	d := &decoder{types: c.types, kept: c.kept}
	return func(src []byte) *T { return (*T)(d.run(src, p)) }
}

// Copy returns a copy of v.
func Copy[T any](v T) (T, *Error) {
	c := Codec{Pin: true}
	encoded, err := Append(&c, nil, &v)
	if err != nil {
		return v, err
	}
	return *Decode[T](&c, encoded), nil
}

// Fingerprint returns text that is equal for equal values, whichever Codec is
// asked. It covers all of v, even parts that cannot be copied, and it takes a
// handle for the text that it prints as. It cannot be decoded.
func (c *Codec) Fingerprint(v any) string {
	return c.fingerprint(c.plan(reflect.TypeFor[any]()), unsafe.Pointer(&v))
}

// TimelessFingerprint is Fingerprint less whatever could be a reading of a clock:
// every time.Time, int64 and float64, and types such as time.Duration that are
// defined on those.
func (c *Codec) TimelessFingerprint(v any) string {
	e := encoder{Codec: c, portable: true, timeless: true}
	text, _ := e.run(nil, c.plan(reflect.TypeFor[any]()), unsafe.Pointer(&v))
	return string(text)
}

func (c *Codec) fingerprint(p *plan, ptr unsafe.Pointer) string {
	e := encoder{Codec: c, portable: true}
	text, _ := e.run(nil, p, ptr) // a portable encoder refuses nothing
	return string(text)
}
