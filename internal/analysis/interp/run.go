package interp

import (
	"slices"
	"strings"

	"github.com/heddle-go/heddle/internal/analysis/ir"
)

const runFuel = 1_000_000

// A Run is everything that one call of a callback may do.
type Run struct {
	Outcomes []Outcome
	Actions  []Action
	Work     int // instructions run

	NamedState, NamedEvent bool     // a test for it succeeded
	States, Events         []*Value // that the code compared an Other with
	Stale                  bool     // it changed what earlier runs took to be constant

	state *Value
}

// An Outcome is a Step that a callback may return.
type Outcome struct {
	Step
	Unsure  bool // the path to it may be impossible
	Refused bool // the event failed a test on the way
	Acted   bool // and an else or a default did something about it
}

// Init runs s's Init. It returns nil if there is none.
func (in *Interp) Init(s *Spec) *Run { return in.callback(s, s.init, s.Initial) }

// OnEnter runs s's OnEnter. It returns nil if there is none.
func (in *Interp) OnEnter(s *Spec, state *Value) *Run {
	return in.callback(s, s.onEnter, state, in.fresh(0))
}

// Resumes runs each function of the package that could resume s as a durable machine.
func (in *Interp) Resumes(s *Spec, state *Value) (runs []*Run) {
	for _, fn := range in.resumes {
		if fn.Resumes[0] == s.State && fn.Resumes[1] == s.Event {
			runs = append(runs, in.callback(s, &Value{kind: function, fn: fn, elems: in.unknowns(fn.Free)}, state, in.fresh(0)))
		}
	}
	return runs
}

// OnEvent runs s's OnEvent.
func (in *Interp) OnEvent(s *Spec, state, event *Value) *Run {
	if event.kind != record && event.kind != pointer {
		event = event.with(isEvent)
	}
	return in.callback(s, s.onEvent, state, event)
}

const dataObject = "data"

func (in *Interp) callback(s *Spec, callee, state *Value, args ...*Value) *Run {
	if callee.isZero() {
		return nil
	}
	run := &Run{state: state.with(isState)}
	if s.heap[dataObject] == nil {
		s.heap[dataObject] = s.data
	}
	in.run, in.base, in.fuel, in.forks = run, s.heap, runFuel, 0
	defer func() { in.run, in.base = nil, nil }()

	var results []result
	ok := callee.fn != nil
	if ok {
		if args = append([]*Value{{kind: pointer, name: dataObject}, aTurn}, args...); callee == s.onEvent {
			args = slices.Concat(s.receiver, args)
		}
		f := &frame{fn: callee.fn, types: callee.types, site: s.Pos}
		results, ok = in.execute(f, &world{}, args, callee.elems)
	}
	if run.Work = runFuel - in.fuel; !ok {
		run.Outcomes = []Outcome{{Step: Step{Kind: Opaque}}}
	}
	for _, r := range results {
		v := r.value
		if v.kind == record { // from StartWith's init
			v = v.part(0)
		}
		o := Outcome{stepOf(v), r.unsure, r.refused, r.acted}
		if refusal := r.invalid && o.Kind == Unhandled; !refusal && !slices.Contains(run.Outcomes, o) {
			run.Outcomes = append(run.Outcomes, o)
		}
		for name, written := range r.heap {
			if old := in.stored(&world{}, name); old != nil {
				if kept := in.survivor(old, written); kept != old {
					s.heap[name], run.Stale = kept, true
				}
			}
		}
	}
	return run
}

// survivor returns what is left of old once it is known to become written.
func (in *Interp) survivor(old, written *Value) *Value {
	switch {
	case old == written || old.kind == unknown:
		return old
	case old.kind == record:
		kept := old
		if old.base.kind != unknown && (written.kind != record || written.base != old.base) {
			return in.fresh(0)
		}
		for i := range max(len(old.elems), len(written.elems)) {
			part := old.part(i)
			if left := in.survivor(part, written.part(i)); left != part {
				kept = kept.withPart([]int{i}, left)
			}
		}
		return kept
	case old.key() == written.key():
		return old
	}
	return in.fresh(0)
}

// matched is told that the values with marks m have passed or failed a test.
func (in *Interp) matched(f *frame, w *world, m marks, passed bool) {
	if m&isState != 0 && passed && in.run != nil && !in.run.NamedState && !f.printing() {
		in.run.NamedState = true
	}
	if m&isEvent != 0 {
		in.tested(f, w, passed)
	}
}

func (in *Interp) tested(f *frame, w *world, passed bool) {
	switch {
	case in.run == nil || f.printing():
	case passed:
		in.run.NamedEvent = true
	default:
		w.refused, w.acted = true, false
	}
}

// printing reports whether f is a String method, whose cases handle nothing.
func (f *frame) printing() bool { return f.fn.Dull && strings.HasSuffix(f.fn.Name, ".String") }

// mention is told that the code looks for v in something that is marked other.
func (in *Interp) mention(other, v *Value) {
	switch {
	case in.run == nil:
	case other.marks&isEvent != 0:
		in.run.Events = append(in.run.Events, v)
	case other.marks&isState != 0:
		in.run.States = append(in.run.States, v)
	}
}

// Other returns a state or an event that is none of those the code mentions.
func (in *Interp) Other() *Value { return in.fresh(other) }

// OfType returns an interface that holds any value of a type.
func (in *Interp) OfType(typ ir.TypeID) *Value {
	return &Value{kind: box, typ: typ, base: in.payload(typ, in.fresh(0).name)}
}

// OfKind returns an event whose field is c, and the rest unknown. typ is a
// struct type, or a pointer to one.
func (in *Interp) OfKind(typ ir.TypeID, kind *ir.Kind, c ir.Scalar) *Value {
	v := in.fresh(0).withPart([]int{kind.Field}, Constant(kind.Type, c).with(isEvent))
	if _, indirect := typ.Elem(); !indirect {
		return v
	}
	name := string(final) + v.base.name
	in.globals[name] = v
	return &Value{kind: pointer, name: name}
}

// Constant returns a value of an enumeration.
func Constant(typ ir.TypeID, c ir.Scalar) *Value { return &Value{Scalar: c, typ: typ} }
