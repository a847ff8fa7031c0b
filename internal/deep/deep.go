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
// Codec, and encoded as its number there: see plan.go.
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
	// Pin makes each error that is encoded distinct from every other, as sentinels
	// are. Otherwise a new one is taken for an earlier one with the same contents.
	Pin bool

	plans map[reflect.Type]*plan
	types []*plan // by id

	kept       []reflect.Value
	byIdentity map[keptKey]int
	byContent  map[keptKey]int

	enc encoder
	dec decoder
}

type keptKey struct {
	plan  *plan
	bytes string
}

// An Error is a part of a value that can be neither compared nor copied.
type Error struct {
	Path string // such as .conns[2].done
	Type reflect.Type
}

func (e *Error) Error() string {
	what := "the value"
	if e.Path != "" {
		what = strings.TrimPrefix(e.Path, ".")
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

// keep holds a shallow copy of the value at ptr, and returns its number.
func (c *Codec) keep(p *plan, ptr unsafe.Pointer) int {
	if c.kept == nil {
		c.byIdentity, c.byContent = make(map[keptKey]int), make(map[keptKey]int)
	}
	v := reflect.New(p.typ).Elem()
	v.Set(p.at(ptr))
	c.kept = append(c.kept, v)
	c.byIdentity[keptKey{p, strings.Clone(p.memory(ptr))}] = len(c.kept) - 1
	return len(c.kept) - 1
}

// identify is keep, unless that very value is kept already.
func (c *Codec) identify(p *plan, ptr unsafe.Pointer) int {
	if id, ok := c.byIdentity[keptKey{p, p.memory(ptr)}]; ok {
		return id
	}
	return c.keep(p, ptr)
}

// represent is keep, unless a value with that content is kept already.
func (c *Codec) represent(p *plan, ptr unsafe.Pointer, content string, distinct bool) int {
	key := keptKey{p, content}
	id, known := c.byContent[key]
	if !known || distinct {
		id = c.keep(p, ptr)
	}
	if !known {
		c.byContent[key] = id
	}
	return id
}
