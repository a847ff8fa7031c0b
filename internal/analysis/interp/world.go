package interp

import (
	"maps"
	"slices"
	"strconv"
)

// A heap holds objects by name. One that is absent is unknown.
type heap map[string]*Value

// A world is what one path through the code has done and assumed.
type world struct {
	heap    heap // what the path has written
	assumed *assumption
	trace
}

// A trace is how a path has treated the event.
type trace struct {
	unsure  bool // it took a branch that may be impossible
	invalid bool // it needs a value that is none of its type's constants, or a nil interface
	refused bool // it tested for some event, and this was not it
	acted   bool // and then did something in an else or a default
}

func (w *world) clone() *world {
	c := *w
	c.heap = maps.Clone(w.heap)
	return &c
}

func (w *world) put(name string, v *Value) {
	if w.heap == nil {
		w.heap = heap{}
	}
	w.heap[name] = v
}

// fresh returns an unknown that is related to no other.
func (in *Interp) fresh(m marks) *Value {
	in.serial++
	return &Value{kind: unknown, name: "?" + strconv.Itoa(in.serial), marks: m}
}

// address returns v as a pointer. Distinct unknowns are taken not to alias.
func (in *Interp) address(v *Value) *Value {
	switch v.kind {
	case pointer, slice:
		return v
	case unknown:
		return &Value{kind: pointer, name: "*" + v.name, marks: v.marks & lost}
	}
	return in.address(in.fresh(0))
}

// stored returns a heap object, or nil if nothing is known of it.
func (in *Interp) stored(w *world, name string) *Value {
	if v := w.heap[name]; v != nil {
		return v
	}
	if v := in.base[name]; v != nil {
		return v
	}
	if pkg, _ := in.prog.Global(name); pkg != "" {
		if in.initialising == pkg {
			return zero
		}
		in.initialise(pkg)
	}
	return in.globals[name]
}

func (in *Interp) object(w *world, name string) *Value {
	if v := in.stored(w, name); v != nil {
		return v
	}
	return &Value{kind: unknown, name: name}
}

func (in *Interp) load(w *world, p *Value) *Value {
	p = in.address(p)
	v := in.object(w, p.name)
	for _, i := range p.path {
		v = v.part(i)
	}
	return v.with(p.marks & lost)
}

func (in *Interp) store(w *world, p, v *Value) {
	if p = in.address(p); len(p.path) > 0 {
		v = in.object(w, p.name).withPart(p.path, v)
	}
	w.put(p.name, v)
}

// target returns a pointer to all that the pointer or slice v gives access to.
func (v *Value) target() *Value {
	if v.kind == slice {
		return &Value{kind: pointer, name: v.name, path: v.path[:len(v.path)-1]}
	}
	return v
}

// reaches reports whether anything that can be reached from vs satisfies f.
func (in *Interp) reaches(w *world, f func(*Value) bool, vs ...*Value) bool {
	var seen map[string]bool
	var visit func(v *Value) bool
	visit = func(v *Value) bool {
		if f(v) {
			return true
		}
		if v.kind != pointer && v.kind != slice || in.stored(w, v.name) == nil {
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
		return in.load(w, v.target()).contains(visit)
	}
	return slices.ContainsFunc(vs, func(v *Value) bool { return v.contains(visit) })
}

// havoc forgets whatever could be changed through vs.
func (in *Interp) havoc(w *world, m marks, vs ...*Value) {
	var targets []*Value
	in.reaches(w, func(v *Value) bool {
		if (v.kind == pointer || v.kind == slice) && v.name[0] != final {
			targets = append(targets, v.target())
		}
		return false
	}, vs...)
	for _, v := range vs {
		if v.kind == unknown {
			targets = append(targets, in.address(v))
		}
	}
	for _, p := range targets {
		in.store(w, p, in.fresh(m))
	}
}

// final begins the name of a variable that is assigned only where it is declared.
const final = '='

// freeze returns what will still be true of v when a machine runs, and puts
// the objects it refers to in into. Code and tables are taken to last. Other
// values last only if fixed, as in a table or a variable that is never assigned.
func (in *Interp) freeze(w *world, into heap, v *Value, fixed bool) *Value {
	if v == nil {
		return nil
	}
	c := *v
	switch v.kind {
	case scalar, box:
		if !fixed && (v.kind == scalar || !in.reaches(w, isCode, v)) {
			return in.fresh(0)
		}
	case condition:
		return in.fresh(v.marks & lost)
	case table:
		if v.base == nil { // somebody must mean to fill it
			return in.fresh(0)
		}
		frozen := &Value{kind: table}
		for _, k := range v.entries().keys {
			frozen = &Value{kind: table, base: frozen, elems: []*Value{k, in.freeze(w, into, v.index.values[k.key()], true)}}
		}
		return frozen
	case pointer, slice:
		if v.kind == slice && v.Int == 0 {
			return in.fresh(0)
		}
		if object := w.heap[v.name]; object != nil && into[v.name] == nil {
			into[v.name] = object
			into[v.name] = in.freeze(w, into, object, object != zero && (v.kind == slice || v.name[0] == final))
		}
		return v
	}
	c.base = in.freeze(w, into, v.base, fixed)
	c.elems = slices.Clone(v.elems)
	for i, e := range c.elems {
		c.elems[i] = in.freeze(w, into, e, fixed)
	}
	return &c
}

func isCode(v *Value) bool { return v.kind == function || v.kind == table }
