// Package deep compares, copies and prints any Go value, unexported fields
// included.
//
// Comparing and copying are one mechanism. A value is encoded so that two
// values have the same bytes just when a program could not tell them apart,
// short of looking at addresses or capacities; decoding makes a copy that shares
// no memory with anything. The encoding keeps the shape of a value: cycles, two
// pointers to one variable, pointers into a struct or slice, overlapping slices.
//
// What has an identity that a copy would lose is not copied but kept by the
// Codec, and encoded as its number there: plan.go says what, and kept.go how.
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
	// Pin makes a sentinel of each error that is encoded.
	Pin bool

	plans map[reflect.Type]*plan
	types []*plan // by id

	kept       []reflect.Value
	byIdentity map[keptKey]int
	byContent  map[keptKey]int
	prints     map[int]string // the fingerprints of the immutables among them

	sifting bool // in the first call of Twice
	sighted map[sighting]bool
	inside  []sighting // those whose contents are being encoded

	enc encoder
	dec decoder
}

// An Error is a part of a value that can be neither compared nor copied.
type Error struct {
	Path string // such as .conns[2].done
	Type reflect.Type

	Changed bool // it is an error, which copies share, and has been modified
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
	b, err := Append(&c, nil, &v)
	if err != nil {
		return v, err
	}
	return *Decode[T](&c, b), nil
}

// Fingerprint returns text that is equal for equal values whatever Codec they came
// from, since it takes a handle for what it prints as. It cannot be decoded.
func Fingerprint(v any) string {
	var c Codec
	return c.fingerprint(c.plan(reflect.TypeFor[any]()), unsafe.Pointer(&v))
}
