package chart

// This file lists the states and the events of a machine: first those that its
// types and its hierarchy declare, and then any that turn up as it is explored.

import (
	"cmp"
	"go/token"
	"slices"

	"github.com/heddle-go/heddle/internal/analysis/interp"
	"github.com/heddle-go/heddle/internal/analysis/ir"
)

// Limits past which the machine is still charted, but less exactly.
const (
	maxForms      = 16  // values of one State
	maxUndeclared = 256 // states that are not constants or types
	maxEvents     = 1 << 14
)

// A form is one value that a State takes. A constant has one form. A type such
// as Open{since int} has one for each Open that the code is seen to make.
type form struct {
	*State
	value   *interp.Value
	parent  *form
	initial *form // its first child
	entered bool  // some place enters it
}

// leaf returns the state that a transition to f ends in.
func (f *form) leaf() *form {
	for f.initial != nil {
		f = f.initial
	}
	return f
}

// lineage returns f and its ancestors, outermost first.
func (f *form) lineage() []*form {
	var forms []*form
	for ; f != nil; f = f.parent {
		forms = append(forms, f)
	}
	slices.Reverse(forms)
	return forms
}

func valuesOf(forms []*form) []*interp.Value {
	values := make([]*interp.Value, len(forms))
	for i, f := range forms {
		values[i] = f.value
	}
	return values
}

func (x *explorer) declareStates() {
	declare := func(v *interp.Value, pkg string, pos token.Pos) *State {
		s := x.stateNamed(x.in.Name(v, x.StateType))
		x.general[s] = v
		s.Declared = x.StateType != "bool" // a machine need not use both
		if pkg == x.pkg {
			s.Pos = pos
		}
		return s
	}
	for _, c := range x.prog.Consts(x.StateType) {
		s := declare(interp.Constant(x.StateType, c.Scalar), c.Pkg, c.Pos)
		s.sentinel = c.Sentinel
	}
	if members, sealed := x.prog.Members(x.StateType); sealed {
		for _, m := range members {
			t := cmp.Or(x.prog.Type(m.Elem()), &ir.Type{})
			declare(x.in.OfType(m), t.Pkg, t.Pos)
		}
	}
}

// declareHierarchy makes a form for each state of h, and links them.
func (x *explorer) declareHierarchy(h *interp.Hierarchy) {
	declare := func(v *interp.Value) *form {
		v = x.in.Detach(v)
		s := x.stateNamed(x.in.Name(v, x.StateType))
		s.Declared, s.Named, s.sentinel = true, true, false
		return x.addForm(s, v)
	}
	for _, family := range h.Families {
		parent := declare(family.Parent)
		for _, v := range family.Children {
			child := declare(v)
			child.parent = parent
			parent.initial = cmp.Or(parent.initial, child)
			// Forms of one State may be at several levels, and a State is drawn at only one.
			if child.Parent == nil && !parent.Within(child.State) {
				child.Parent = parent.State
				parent.Children = append(parent.Children, child.State)
			}
		}
	}
}

// variantsOf returns the constants or the types that an event of type typ can
// be, and whether there can be no others. sentinels are the constants left out.
func variantsOf(prog *ir.Program, typ ir.TypeID) (variants, sentinels []ir.Variant, complete bool) {
	enum := typ
	if kind := prog.KindOf(typ); kind != nil {
		enum = kind.Type
	}
	for _, c := range prog.Consts(enum) {
		v := ir.Variant{Type: enum, Scalar: c.Scalar}
		if c.Occurs() {
			variants = append(variants, v)
		} else {
			sentinels = append(sentinels, v)
		}
		complete = true
	}
	members, sealed := prog.Members(typ)
	for _, m := range members {
		variants = append(variants, ir.Variant{Type: m, Boxed: true})
	}
	return variants, sentinels, complete || sealed
}

func (x *explorer) declareEvents() {
	variants, sentinels, complete := variantsOf(x.prog, x.EventType)
	for _, v := range variants {
		x.addEvent(x.valueOf(v))
	}
	for _, v := range sentinels {
		x.addEvent(x.valueOf(v)).sentinel = true
	}
	x.ComputedEvents = complete && x.prog.SendsComputed(x.EventType)
	if !complete || x.ComputedEvents {
		x.Events = append(x.Events, &Event{Name: x.EventType.Name(), Other: true, value: x.in.Unlisted()})
	}
}

// valueOf returns the value that covers every event of a variant.
func (x *explorer) valueOf(v ir.Variant) *interp.Value {
	switch {
	case v.Boxed:
		return x.in.OfType(v.Type)
	case v.Type != x.EventType:
		return x.in.OfKind(x.EventType, v.Scalar)
	}
	return interp.Constant(v.Type, v.Scalar)
}

// addEvent returns the Event for v, and adds it to those explored if it is new.
func (x *explorer) addEvent(v *interp.Value) *Event {
	shape := v.Shape()
	if e := x.events[shape]; e != nil {
		return e
	}
	e := &Event{Name: cmp.Or(x.in.Name(v, x.EventType), x.EventType.Name()), value: v}
	e.variant, _ = x.in.VariantOf(v, x.EventType)
	if len(x.Events) < maxEvents {
		x.events[shape] = e
		x.Events = append(x.Events, e)
	}
	return e
}

// is reports whether e is of the variant v.
func (e *Event) is(v ir.Variant) bool {
	return e.variant.Boxed == v.Boxed && e.variant.Scalar == v.Scalar && e.variant.Type.Matches(v.Type)
}

// stateNamed returns the State of that name, and adds it if it is new.
func (x *explorer) stateNamed(name string) *State {
	s := x.states[name]
	if s == nil {
		s = &State{Name: name}
		x.states[name] = s
		x.States = append(x.States, s)
	}
	return s
}

// addForm returns the form of s whose value is v, and adds it if it is new.
func (x *explorer) addForm(s *State, v *interp.Value) *form {
	key := formKey{s, v.Shape()}
	f := x.formsByKey[key]
	if f == nil {
		f = &form{State: s, value: v}
		x.formsByKey[key] = f
		x.formCounts[s]++
		x.forms = append(x.forms, f)
	}
	return f
}

// A formKey identifies a form.
type formKey struct {
	state *State
	shape string
}

// knownForm returns the form that v is, if there is one already.
func (x *explorer) knownForm(v *interp.Value) *form {
	return x.formsByKey[formKey{x.states[x.in.Name(v, x.StateType)], v.Shape()}]
}

// locate returns the form that v is, or nil if it could be any.
func (x *explorer) locate(v *interp.Value) *form {
	v = x.in.Detach(v)
	if f := x.knownForm(v); f != nil {
		return f
	}
	name := x.in.Name(v, x.StateType)
	tooMany := x.states[name] == nil && len(x.States) >= len(x.general)+maxUndeclared
	if name == "" || tooMany {
		x.allowAnyState(tooMany || x.prog.Computed(x.StateType))
		return nil
	}
	s := x.stateNamed(name)
	switch {
	case x.formCounts[s] < maxForms:
		return x.addForm(s, v)
	case x.general[s] != nil:
		return x.addForm(s, x.general[s])
	}
	x.allowAnyState(false)
	return nil
}

// allowAnyState is called when the machine may be in a state that is not known.
// The declared states are all explored in any case. A state that stands for the
// rest is added if there are none, or if the unknown state was computed.
func (x *explorer) allowAnyState(computed bool) {
	if len(x.general) > 0 && !computed {
		return
	}
	x.ComputedStates = len(x.general) > 0
	s := x.stateNamed("any " + x.StateType.Name())
	s.Other = true
	x.addForm(s, x.in.Unlisted())
}
