package deep

import (
	"reflect"
	"slices"
	"strings"
	"unsafe"
)

// A handle is kept by its identity. An immutable, which is an error or an adapted
// Ref that an interface points to, is one of two things:
//
//   - A sentinel was there all along. It is like no other, whatever it holds.
//   - Any other is made afresh each time that its maker runs, so the first with
//     those contents stands for them all.
//
// Nothing in a value says which. Pin and Twice do.

type keptKey struct {
	plan  *plan
	bytes string
}

// A sighting is of an immutable. It keeps the address from being used again.
type sighting struct {
	plan *plan
	addr unsafe.Pointer
}

// Twice calls fn, which makes values and encodes them. If they hold immutables
// that are new to c it calls fn again, and takes those that come up both times for
// sentinels. Only the encodings of the last call can be decoded.
func (c *Codec) Twice(fn func()) {
	defer func() { c.sifting, c.sighted = false, nil }()
	c.sifting = true
	fn()
	if c.sifting = false; c.sighted != nil {
		fn()
	}
}

// keep holds a shallow copy of the value at ptr, and returns its number.
func (c *Codec) keep(p *plan, ptr unsafe.Pointer) int {
	if c.kept == nil {
		c.byIdentity, c.byContent, c.prints = make(map[keptKey]int), make(map[keptKey]int), make(map[int]string)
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
func (c *Codec) represent(p *plan, ptr unsafe.Pointer, content string) int {
	id, known := c.byContent[keptKey{p, content}]
	if !known {
		id = c.keep(p, ptr)
		c.byContent[keptKey{p, content}] = id
	}
	return id
}

// What stands in place of an immutable's number.
const (
	cyclic    = -1 - iota // it has been met inside itself
	undecided             // its contents follow, for the first call of Twice
)

// immutable encodes one. Every copy shares it, so it is an error if it has changed.
func (e *encoder) immutable(p *plan, ptr unsafe.Pointer) {
	if id, known := e.byIdentity[keptKey{p, p.memory(ptr)}]; known {
		if e.uint(id); p.typ != plainError && e.prints[id] != e.fingerprint(p, ptr) {
			e.err = &Error{Type: p.typ, Changed: true}
		}
		return
	}
	this := sighting{p, *(*unsafe.Pointer)(ptr)}
	if slices.Contains(e.inside, this) {
		e.uint(cyclic)
		return
	}
	e.inside = append(e.inside, this)
	content, err := (&encoder{Codec: e.Codec}).run(nil, p, ptr)
	e.inside = e.inside[:len(e.inside)-1]

	id := len(e.kept)
	switch {
	case e.sifting:
		if e.sighted == nil {
			e.sighted = make(map[sighting]bool)
		}
		e.sighted[this] = true
		e.uint(undecided)
		e.text(string(content))
		return
	case e.Pin || e.sighted[this]:
		e.keep(p, ptr)
	case err != nil:
		e.err = err
		return
	default:
		id = e.represent(p, ptr, string(content))
	}
	if _, ok := e.prints[id]; !ok {
		e.prints[id] = e.fingerprint(p, ptr)
	}
	e.uint(id)
}

// fingerprint goes as far as the value can be encoded.
func (c *Codec) fingerprint(p *plan, ptr unsafe.Pointer) string {
	b, _ := (&encoder{Codec: c, portable: true}).run(nil, p, ptr)
	return string(b)
}
