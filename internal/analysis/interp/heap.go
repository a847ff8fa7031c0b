package interp

// This file is the interpreter's memory. An object is looked for in three
// places in turn: among what the path has written, among what the machine was
// started with, and among the package-level variables.

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/heddle-go/heddle/internal/analysis/ir"
)

// A heap holds objects by name. One that is absent is unknown.
type heap map[string]*Value

func (h heap) names() []string { return slices.Sorted(maps.Keys(h)) }

// An object's name also says what sort of object it is.
const (
	finalPrefix    = "=" // a variable that is assigned only where it is declared
	pointeePrefix  = "*" // what the unknown with the rest of the name points to
	callbackPrefix = "@" // after any finalPrefix: the callback that is running made it
	repeatInfix    = "#" // one of the many that a loop makes in one place
	dataObject     = "data"
)

func isFinal(name string) bool { return strings.HasPrefix(name, finalPrefix) }

func madeByCallback(name string) bool {
	return strings.HasPrefix(strings.TrimPrefix(name, finalPrefix), callbackPrefix)
}

// A path is what one way through the code has done and assumed. A fork clones
// it, so it belongs to one cursor at a time.
type path struct {
	heap    heap // what it has written
	assumed *assumption
	pathFlags
}

// pathFlags say how far a path can be trusted, and how it has treated the event.
type pathFlags struct {
	unsure   bool // it took a branch that may be impossible
	invalid  bool // it needs a value that is none of its type's constants, or a nil interface
	rejected bool // it tested for some event, and this was not it
	acted    bool // and then it did something in an else or a default
}

func (p *path) clone() *path {
	c := *p
	c.heap = maps.Clone(p.heap)
	return &c
}

func (p *path) put(name string, v *Value) {
	if p.heap == nil {
		p.heap = heap{}
	}
	p.heap[name] = v
}

// allocate makes a variable that holds v. It is named for where it is made, so
// that paths which part and meet again agree on it.
func (in *Interp) allocate(f *frame, c *cursor, s ir.Storage, v *Value) *Value {
	name := f.id + ":" + strconv.Itoa(c.block) + "." + strconv.Itoa(c.next)
	if s == ir.Final {
		name = finalPrefix + name
	}
	if s != ir.Local && c.heap[name] != nil { // the earlier one may still be in use
		name += repeatInfix + strconv.Itoa(len(c.heap))
	}
	c.put(name, v)
	return &Value{kind: pointer, name: name}
}

// address returns v as a pointer. Distinct unknowns are taken not to alias.
func (in *Interp) address(v *Value) *Value {
	switch v.kind {
	case pointer, slice:
		return v
	case unknown:
		return &Value{kind: pointer, name: pointeePrefix + v.name, marks: v.marks & untracked}
	}
	return in.address(in.fresh(0))
}

// stored returns a heap object, or nil if nothing is known of it.
func (in *Interp) stored(p *path, name string) *Value {
	if v := p.heap[name]; v != nil {
		return v
	}
	if v := in.base[name]; v != nil {
		return v
	}
	switch pkg := in.prog.GlobalPackage(name); pkg {
	case "":
	case in.initialising:
		return zero // it has yet to be assigned
	default:
		in.initialise(pkg)
	}
	return in.globals[name]
}

// object returns a heap object, as an unknown if nothing is known of it.
func (in *Interp) object(p *path, name string) *Value {
	if v := in.stored(p, name); v != nil {
		return v
	}
	return &Value{kind: unknown, name: name}
}

func (in *Interp) load(p *path, addr *Value) *Value {
	addr = in.address(addr)
	v := in.object(p, addr.name)
	for _, i := range addr.offsets {
		v = v.part(i)
	}
	return v.with(addr.marks & untracked)
}

func (in *Interp) store(p *path, addr, v *Value) {
	addr = in.address(addr)
	if len(addr.offsets) > 0 {
		v = in.object(p, addr.name).withPart(v, addr.offsets...)
	}
	p.put(addr.name, v)
}

// reaches reports whether anything that can be reached from vs satisfies f.
func (in *Interp) reaches(p *path, f func(*Value) bool, vs ...*Value) bool {
	var seen map[string]bool
	var visit func(v *Value) bool
	visit = func(v *Value) bool {
		if f(v) {
			return true
		}
		if !v.isReference() || in.stored(p, v.name) == nil {
			return false
		}
		key := v.key()
		if seen[key] {
			return false
		}
		if seen == nil {
			seen = map[string]bool{}
		}
		seen[key] = true
		return in.load(p, v.target()).contains(visit)
	}
	return slices.ContainsFunc(vs, func(v *Value) bool { return v.contains(visit) })
}

// walk calls f for everything that can be reached from vs.
func (in *Interp) walk(p *path, f func(*Value), vs ...*Value) {
	in.reaches(p, func(v *Value) bool {
		f(v)
		return false
	}, vs...)
}

// clobber replaces whatever could be changed through vs with unknowns that have the marks m.
func (in *Interp) clobber(p *path, m marks, vs ...*Value) {
	var targets []*Value
	in.walk(p, func(v *Value) {
		if v.isReference() && !isFinal(v.name) {
			targets = append(targets, v.target())
		}
	}, vs...)
	for _, v := range vs {
		if v.kind == unknown {
			targets = append(targets, in.address(v))
		}
	}
	for _, addr := range targets {
		in.store(p, addr, in.fresh(m))
	}
}

// persist returns what will still be true of v when a machine runs, and copies
// the objects that it refers to into dst. Code and tables are taken to last.
// Other values last only if they are fixed, as those in a table or in a
// variable that is never assigned are.
func (in *Interp) persist(p *path, dst heap, v *Value, fixed bool) *Value {
	if v == nil {
		return nil
	}
	switch v.kind {
	case scalar:
		if !fixed {
			return in.fresh(0)
		}
	case box:
		if !fixed && !in.reaches(p, isCode, v) {
			return in.fresh(0)
		}
	case condition:
		return in.fresh(v.marks & untracked)
	case table:
		return in.persistTable(p, dst, v)
	case pointer, slice:
		return in.persistReference(p, dst, v)
	}
	c := *v
	c.base = in.persist(p, dst, v.base, fixed)
	c.elems = slices.Clone(v.elems)
	for i, e := range c.elems {
		c.elems[i] = in.persist(p, dst, e, fixed)
	}
	return &c
}

func (in *Interp) persistTable(p *path, dst heap, v *Value) *Value {
	entries := v.entries()
	if len(entries.keys) == 0 {
		return in.fresh(0) // an empty map is there to be filled
	}
	t := &Value{kind: table}
	for _, key := range entries.keys {
		t = t.withEntry(key, in.persist(p, dst, entries.get(key), true))
	}
	return t
}

func (in *Interp) persistReference(p *path, dst heap, v *Value) *Value {
	if v.kind == slice && v.Int == 0 {
		return in.fresh(0) // so is an empty slice
	}
	object := p.heap[v.name]
	if object != nil && dst[v.name] == nil {
		dst[v.name] = object // which ends the recursion, if the object refers to itself
		fixed := object != zero && (v.kind == slice || isFinal(v.name))
		dst[v.name] = in.persist(p, dst, object, fixed)
	}
	return v
}
