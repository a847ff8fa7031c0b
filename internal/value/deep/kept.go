package deep

import (
	"reflect"
	"slices"
	"strings"
	"unsafe"
)

// Two kinds of value are kept, instead of being copied.
//
// A handle, such as a logger, is kept by its identity.
//
// An immutable is a pointer, held in an interface, to an error or to an adapted
// Ref. It is one of two things:
//
//   - A sentinel existed all along. It equals no other, whatever it holds.
//   - Any other is made afresh each time that a callback runs, so the first one
//     with those contents stands for them all.
//
// Nothing in the value says which it is. Pin and Twice do.

// A keptKey finds a kept value: by the bytes of the value itself, or by the
// encoding of its contents.
type keptKey struct {
	plan  *plan
	bytes string
}

// A reference is one immutable. Holding it keeps its address from being reused.
type reference struct {
	plan    *plan
	address unsafe.Pointer
}

// Twice calls fn, which makes values and encodes them. If they hold immutables
// that are new to c, it calls fn again, and takes those that come up both times
// for sentinels. Only the encodings of the last call can be decoded. fn may call
// Twice in turn.
func (c *Codec) Twice(fn func()) {
	outerPass, outerSeen := c.firstPass, c.seenOnce
	defer func() { c.firstPass, c.seenOnce = outerPass, outerSeen }()
	c.firstPass, c.seenOnce = true, nil
	fn()
	c.firstPass = false
	if c.seenOnce != nil {
		fn()
	}
}

// keep holds a shallow copy of the value at ptr, and returns its number.
func (c *Codec) keep(p *plan, ptr unsafe.Pointer) int {
	if c.kept == nil {
		c.byIdentity = make(map[keptKey]int)
		c.byContent = make(map[keptKey]int)
		c.fingerprints = make(map[int]string)
	}
	v := reflect.New(p.typ).Elem()
	v.Set(p.at(ptr))
	id := len(c.kept)
	c.kept = append(c.kept, v)
	c.byIdentity[keptKey{p, strings.Clone(p.memory(ptr))}] = id
	return id
}

// keepByIdentity is keep, unless that very value is kept already.
func (c *Codec) keepByIdentity(p *plan, ptr unsafe.Pointer) int {
	if id, ok := c.byIdentity[keptKey{p, p.memory(ptr)}]; ok {
		return id
	}
	return c.keep(p, ptr)
}

// keepByContent is keep, unless a value with that content is kept already.
func (c *Codec) keepByContent(p *plan, ptr unsafe.Pointer, content string) int {
	id, ok := c.byContent[keptKey{p, content}]
	if !ok {
		id = c.keep(p, ptr)
		c.byContent[keptKey{p, content}] = id
	}
	return id
}

// These stand in place of an immutable's number.
const (
	cyclic    = -1 - iota // it has been met inside itself
	undecided             // its contents follow, in the first call of Twice
)

// immutable encodes the immutable at ptr. Every copy shares it, so it is an
// error if it has changed since it was kept.
func (e *encoder) immutable(p *plan, ptr unsafe.Pointer) {
	if id, ok := e.byIdentity[keptKey{p, p.memory(ptr)}]; ok {
		e.uint(id)
		if p.typ != plainError && e.fingerprints[id] != e.fingerprint(p, ptr) {
			e.err = &Error{Type: p.typ, Changed: true}
		}
		return
	}
	this := reference{p, *(*unsafe.Pointer)(ptr)}
	if slices.Contains(e.enclosing, this) {
		e.uint(cyclic)
		return
	}
	e.enclosing = append(e.enclosing, this)
	content, err := (&encoder{Codec: e.Codec}).run(nil, p, ptr)
	e.enclosing = e.enclosing[:len(e.enclosing)-1]

	var id int
	switch {
	case e.firstPass:
		if e.seenOnce == nil {
			e.seenOnce = make(map[reference]bool)
		}
		e.seenOnce[this] = true
		e.uint(undecided)
		e.text(string(content))
		return
	case e.Pin || e.seenOnce[this]:
		id = e.keep(p, ptr) // a sentinel's contents need not be comparable
	case err != nil:
		e.err = err
		return
	default:
		id = e.keepByContent(p, ptr, string(content))
	}
	if _, ok := e.fingerprints[id]; !ok {
		e.fingerprints[id] = e.fingerprint(p, ptr)
	}
	e.uint(id)
}
