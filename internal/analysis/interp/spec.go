package interp

import (
	"go/token"
	"strings"

	"github.com/heddle-go/heddle/internal/analysis/ir"
)

// A Spec is a machine.Spec as the code that builds it leaves it.
type Spec struct {
	ir.MachineTypes
	Pos      token.Pos // where it is given its OnEvent
	Label    string
	Handler  *ir.Func // nil if it is not known
	Identity string   // the same for Specs that have the same OnEvent, Label and Hierarchy
	Initial  *Value

	Hierarchy        *Hierarchy // nil for a flat machine
	HierarchyUnknown bool       // it has one, which could not be read

	// The callbacks. One that the Spec lacks is zero.
	init, onEvent, onEnter, onExit, onShutdown, onDrop *Value

	receiver []*Value // of an OnEvent that is a method yet to be bound
	heap     heap     // the data, and all that the callbacks refer to; runs make parts of it unknown
}

// Alone returns a Spec that has fn for its OnEvent, and of which nothing else is known.
func (in *Interp) Alone(fn *ir.Func) *Spec {
	return &Spec{
		MachineTypes: *fn.Handles,
		Pos:          fn.Pos,
		Handler:      fn,
		Identity:     fn.ID,
		Initial:      in.fresh(0),
		onEvent:      &Value{kind: function, name: fn.ID, fn: fn, elems: in.unknowns(fn.Free)},
		init:         zero,
		onEnter:      zero,
		onExit:       zero,
		onShutdown:   zero,
		onDrop:       zero,
		receiver:     in.unknowns(fn.Params - 3),
		heap:         heap{dataObject: in.fresh(0)},
	}
}

// isSpec reports whether v is a machine.Spec that has been given its OnEvent.
func isSpec(v *Value) bool {
	return v.kind == record && len(v.elems) > ir.SpecOrigin && v.part(ir.SpecOrigin).kind == origin
}

// readSpec returns what will be true of the Spec v, as it is on p, when its machine runs.
func (in *Interp) readSpec(p *path, v *Value) *Spec {
	o := v.part(ir.SpecOrigin)
	h := heap{}
	field := func(part int) *Value { return in.persist(p, h, v.part(part), true) }
	s := &Spec{
		MachineTypes: ir.MachineTypes{State: o.types[0], Event: o.types[1]},
		Pos:          o.pos,
		Label:        v.part(ir.SpecLabel).Str,
		Initial:      field(ir.SpecState),
		init:         field(ir.SpecInit),
		onEvent:      field(ir.SpecOnEvent),
		onEnter:      field(ir.SpecOnEnter),
		onExit:       field(ir.SpecOnExit),
		onShutdown:   field(ir.SpecOnShutdown),
		onDrop:       field(ir.SpecOnDrop),
		heap:         h,
	}
	data := in.persist(p, h, v.part(ir.SpecData), false)
	h[dataObject] = data
	s.Handler = s.onEvent.fn

	tree := v.part(ir.SpecHierarchy)
	s.Hierarchy = tree.tree
	s.HierarchyUnknown = tree.tree == nil && !tree.isZero()

	s.Identity = string(s.State+" "+s.Event) + " " + s.Label + in.fingerprint(h, s.onEvent, tree)
	if in.reaches(&path{heap: h}, isCode, data) { // then the data is part of the handler
		s.Identity += in.fingerprint(h, data)
	}
	return s
}

// specKey returns text that is the same for Specs that behave alike.
func (in *Interp) specKey(s *Spec) string {
	return s.Identity + in.fingerprint(s.heap, s.Initial, s.init, s.onEnter, s.onExit, s.onShutdown, s.onDrop)
}

// hasSameParts reports whether s and t have the same optional parts that choose states.
func (s *Spec) hasSameParts(t *Spec) bool {
	return s.init.isZero() == t.init.isZero() &&
		s.onEnter.isZero() == t.onEnter.isZero() &&
		s.onShutdown.isZero() == t.onShutdown.isZero() &&
		(s.Hierarchy == nil) == (t.Hierarchy == nil)
}

// fingerprint describes vs and what they refer to, without the names that differ from one execution to the next.
func (in *Interp) fingerprint(h heap, vs ...*Value) string {
	var b strings.Builder
	seen := map[string]bool{}
	var writeName func(v *Value)
	writeName = func(v *Value) {
		b.WriteByte('?')
		if v.kind == unknown || seen[v.name] {
			return
		}
		seen[v.name] = true
		if object := h[v.name]; object != nil {
			object.write(&b, writeName)
		} else if in.globals[v.name] != nil {
			b.WriteString(v.name)
		}
	}
	tuple(vs...).write(&b, writeName)
	return b.String()
}

// newOrigin returns the record that a Spec is declared at instr. It has no
// position if the Spec is wholly another package's, which has checked it already.
func (in *Interp) newOrigin(f *frame, instr *ir.Instr, types ir.MachineTypes) *Value {
	o := &Value{kind: origin, types: []ir.TypeID{types.State, types.Event}, pos: in.position(f, instr)}
	if in.search != nil && f.fn.Pkg == in.pkg {
		in.search.reached[instr.Pos] = true
	}
	// Find the other package's function that ours called. If ours could not have
	// influenced it, the Spec is not ours.
	for ; f != nil && f.fn.Pkg != in.pkg; f = f.caller {
		calledByUs := f.caller == nil || f.caller.fn.Pkg == in.pkg
		influenced := f.fn.Configurable || f.fn.Literal || f.types != nil
		if calledByUs && !influenced {
			o.pos = token.NoPos
		}
	}
	return o
}

// declare carries out a Declare of the Spec that spec points to.
func (in *Interp) declare(f *frame, p *path, instr *ir.Instr, spec *Value) {
	o := in.newOrigin(f, instr, ir.MachineTypes{State: f.subst(instr.Machine.State), Event: f.subst(instr.Machine.Event)})
	field := in.address(spec).child(ir.SpecOrigin)
	// A Spec of ours whose OnEvent is replaced keeps its first place.
	if old := in.load(p, field); old.kind != origin || !old.pos.IsValid() {
		in.store(p, field, o)
	}
	if in.search != nil {
		in.search.record(p, declared, in.load(p, spec))
	}
}
