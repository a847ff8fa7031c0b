package interp

// This file runs a machine's callbacks. Each method is given the active states,
// outermost first. A flat machine has one.

import (
	"slices"
	"strconv"
	"strings"

	"github.com/heddle-go/heddle/internal/analysis/ir"
)

const (
	runFuel    = 1_000_000
	maxActions = 1 << 10 // recorded in one run
)

// A Run is everything that one call of a callback may do. For an event, it also
// covers the calls that Unhandled leads to in the state's ancestors.
type Run struct {
	Outcomes []Outcome
	Actions  []Action
	Work     int // instructions run

	NamedStates []bool   // for each active state, whether a test for it succeeded
	NamedEvent  bool     // a test for the event succeeded
	States      []*Value // that the code compared an Unlisted state with
	Events      []*Value // that the code compared an Unlisted event with

	KeptEvent  bool // the event was stored or passed on, and so may be delivered again
	Incomplete bool // some actions may be missing from Actions
	Stale      bool // it changed what earlier runs took to be constant

	spec     *Spec
	active   []*Value
	asked    int  // the index in active of the state whose callback is running
	hasEvent bool // the callback is given an event
}

// An Outcome is a Step that a callback may return.
type Outcome struct {
	Step
	Asked    int  // the index, among the active states, of the one that returned it
	Unsure   bool // the path to it may be impossible
	Rejected bool // the event failed a test on the way
	Acted    bool // and an else or a default did something about it
}

// state returns the result of m.State().
func (r *Run) state() *Value { return r.active[r.asked].with(isState) }

func (r *Run) addAction(a Action) {
	switch {
	case len(r.Actions) < maxActions:
		r.Actions = append(r.Actions, a)
	case !slices.ContainsFunc(r.Actions, func(old Action) bool { return old.Site == a.Site && old.Step.key() == a.Step.key() }):
		r.Incomplete = true
	}
}

// Init runs s's Init, in active[asked]. It returns nil if there is none, as the
// methods for the other optional callbacks do.
func (in *Interp) Init(s *Spec, active []*Value, asked int) *Run {
	return in.runOnce(s, s.init, active, asked, aTurn)
}

// OnEnter runs s's OnEnter for active[asked], on the way down to the last of active.
func (in *Interp) OnEnter(s *Spec, active []*Value, asked int) *Run {
	return in.runOnce(s, s.onEnter, active, asked, aTurn, in.fresh(0))
}

// OnExit runs s's OnExit for active[asked]. It has no Step, and matters only for what it changes.
func (in *Interp) OnExit(s *Spec, active []*Value, asked int) *Run {
	return in.runOnce(s, s.onExit, active, asked, in.fresh(0), active[asked])
}

// OnShutdown runs s's OnShutdown.
func (in *Interp) OnShutdown(s *Spec, active []*Value) *Run {
	return in.runOnce(s, s.onShutdown, active, len(active)-1, aTurn)
}

// Resumes runs each function of the package that could resume s as a durable machine.
func (in *Interp) Resumes(s *Spec, active []*Value) []*Run {
	var runs []*Run
	for _, fn := range in.resumes {
		if *fn.Resumes == s.MachineTypes {
			resume := &Value{kind: function, fn: fn, elems: in.unknowns(fn.Free)}
			runs = append(runs, in.runOnce(s, resume, active, len(active)-1, aTurn, in.fresh(0)))
		}
	}
	return runs
}

// DropKeeps reports whether s's OnDrop may store an event or pass it on.
func (in *Interp) DropKeeps(s *Spec, event *Value) bool {
	if s.onDrop.isZero() {
		return false
	}
	run := in.begin(s, []*Value{in.fresh(0)}, 0)
	defer in.end()
	run.hasEvent = true
	_, ok := in.callback(s.onDrop, &path{}, nil, markEvent(event))
	return run.KeptEvent || !ok
}

// OnEvent offers an event to active[first], and to each ancestor in turn for as
// long as it is Unhandled. A parent goes on from its child's path, so it knows
// what the child has assumed and changed.
func (in *Interp) OnEvent(s *Spec, active []*Value, first int, event *Value) *Run {
	run := in.begin(s, active, first)
	defer in.end()
	run.hasEvent = true
	event = markEvent(event)
	for paths := []*path{{}}; len(paths) > 0; run.asked-- {
		var unhandled []*path
		for _, p := range paths {
			results, ok := in.callback(s.onEvent, p, s.receiver, aTurn, event)
			if !ok {
				run.addOpaque()
				return run
			}
			for _, r := range results {
				if stepOf(r.value).Kind == Unhandled && run.asked > 0 {
					unhandled = append(unhandled, r.path)
				} else {
					run.addOutcome(r)
				}
			}
		}
		paths = unhandled
	}
	return run
}

// markEvent marks event as the one in hand. A tagged union has the mark on its tag already.
func markEvent(event *Value) *Value {
	if event.kind == record || event.kind == pointer {
		return event
	}
	return event.with(isEvent)
}

// runOnce runs a callback that is given the data and args.
func (in *Interp) runOnce(s *Spec, callee *Value, active []*Value, asked int, args ...*Value) *Run {
	if callee.isZero() {
		return nil
	}
	run := in.begin(s, active, asked)
	defer in.end()
	results, ok := in.callback(callee, &path{}, nil, args...)
	if !ok {
		run.addOpaque()
	}
	for _, r := range results {
		if r.value.kind == record { // StartWith's init has a second result
			r.value = r.value.part(0)
		}
		run.addOutcome(r)
	}
	return run
}

func (in *Interp) begin(s *Spec, active []*Value, asked int) *Run {
	in.run = &Run{NamedStates: make([]bool, len(active)), spec: s, active: active, asked: asked}
	in.base = s.heap
	in.fuel = runFuel
	in.forks = 0
	return in.run
}

func (in *Interp) end() {
	in.run.Work = runFuel - in.fuel
	in.run = nil
	in.base = nil
}

// callback calls callee with any receiver, the data and args. ok is false if it cannot be followed.
func (in *Interp) callback(callee *Value, p *path, receiver []*Value, args ...*Value) (results []result, ok bool) {
	if callee.fn == nil {
		return nil, false
	}
	data := &Value{kind: pointer, name: dataObject}
	f := &frame{fn: callee.fn, types: callee.types, site: in.run.spec.Pos, id: callbackPrefix + strconv.Itoa(in.run.asked)}
	results, ok = in.execute(f, p, slices.Concat(receiver, []*Value{data}, args), callee.elems)
	for _, r := range results {
		in.noteWrites(r.path)
	}
	return results, ok
}

func (r *Run) addOpaque() {
	r.Outcomes = append(r.Outcomes, Outcome{Step: Step{Kind: Opaque}, Asked: r.asked})
}

func (r *Run) addOutcome(res result) {
	o := Outcome{Step: stepOf(res.value), Asked: r.asked, Unsure: res.unsure, Rejected: res.rejected, Acted: res.acted}
	// Unhandled is the right answer to a value that is none of its type's constants.
	if res.invalid && o.Kind == Unhandled {
		return
	}
	if !slices.Contains(r.Outcomes, o) {
		r.Outcomes = append(r.Outcomes, o)
	}
}

// noteWrites looks at what a finished path has written outside its own variables.
func (in *Interp) noteWrites(p *path) {
	for name, written := range p.heap {
		if !madeByCallback(name) {
			in.noteKept(p, written)
		}
		old := in.stored(&path{}, name)
		if old == nil {
			continue
		}
		// Later callbacks cannot count on what this one may have changed.
		if rest := in.unchangedPart(old, written); rest != old {
			in.base[name] = rest
			in.run.Stale = true
		}
	}
}

// unchangedPart returns old with unknowns wherever it differs from written.
func (in *Interp) unchangedPart(old, written *Value) *Value {
	switch {
	case old == written || old.kind == unknown:
		return old
	case old.kind != record:
		if old.key() == written.key() {
			return old
		}
		return in.fresh(0)
	case !old.isOpen() && (written.kind != record || written.base != old.base):
		return in.fresh(0) // it was replaced as a whole
	}
	rest := old
	for i := range max(len(old.elems), len(written.elems)) {
		before := old.part(i)
		after := in.unchangedPart(before, written.part(i))
		if after != before {
			rest = rest.withPart(after, i)
		}
	}
	return rest
}

// noteKept is told of values that go where they are not followed, or that
// outlast the callback. The event in hand may be among them.
func (in *Interp) noteKept(p *path, vs ...*Value) {
	run := in.run
	if run != nil && run.hasEvent && !run.KeptEvent {
		run.KeptEvent = in.reaches(p, func(v *Value) bool { return v.marks&isEvent != 0 }, vs...)
	}
}

// noteTest is told that a value with the marks m has passed or failed a test.
func (in *Interp) noteTest(f *frame, p *path, m marks, passed bool) {
	run := in.run
	if run == nil || m&(isState|isEvent) == 0 || f.isStringMethod() {
		return
	}
	if m&isState != 0 && passed {
		run.NamedStates[run.asked] = true
	}
	switch {
	case m&isEvent == 0:
	case passed:
		run.NamedEvent = true
	default:
		p.rejected = true
		p.acted = false
	}
}

// isStringMethod reports whether f is a String method, whose cases handle nothing.
func (f *frame) isStringMethod() bool {
	return f.fn.BasicResults && strings.HasSuffix(f.fn.Name, ".String")
}

// noteMention is told that the code looks for v in a value that is marked unlisted.
func (in *Interp) noteMention(unlisted, v *Value) {
	switch {
	case in.run == nil:
	case unlisted.marks&isEvent != 0:
		in.run.Events = append(in.run.Events, v)
	case unlisted.marks&isState != 0:
		in.run.States = append(in.run.States, v)
	}
}

// Unlisted returns a state or an event that is none of those the code mentions.
func (in *Interp) Unlisted() *Value { return in.fresh(unlisted) }

// OfType returns an interface that holds any value of a type.
func (in *Interp) OfType(typ ir.TypeID) *Value {
	return &Value{kind: box, typ: typ, base: in.payload(typ, in.fresh(0).name)}
}

// OfKind returns an event whose tag is c, and the rest unknown. typ is a tagged
// union, or a pointer to one.
func (in *Interp) OfKind(typ ir.TypeID, c ir.Scalar) *Value {
	kind := in.prog.KindOf(typ)
	v := in.fresh(0).withPart(Constant(kind.Type, c).with(isEvent), kind.Field)
	if !typ.IsPointer() {
		return v
	}
	name := finalPrefix + v.base.name
	in.globals[name] = v
	return &Value{kind: pointer, name: name}
}
