package chart

import (
	"cmp"
	"go/token"
	"slices"

	"github.com/heddle-go/heddle/internal/analysis/interp"
	"github.com/heddle-go/heddle/internal/analysis/ir"
)

// Limits past which the machine is still charted, but less exactly.
const (
	maxVariants   = 16          // values of one state type
	maxUndeclared = 256         // states that are not constants or types
	maxWork       = 200_000_000 // instructions
)

// An explorer runs a machine's callbacks in every state that it can find.
type explorer struct {
	*Machine
	prog       *ir.Program
	in         *interp.Interp
	pkg        string
	work       int
	resumption *Event // stands for a call of a durable machine's Resume

	states    map[string]*State        // by name
	general   map[*State]*interp.Value // for each declared state, the value that covers it
	events    map[string]bool          // by shape
	reactions map[Reaction]bool

	// For the Spec being explored:
	spec     *interp.Spec
	variants []*variant
	byState  map[*State][]*variant
	stale    bool
}

// A variant is one value that a state takes.
type variant struct {
	*State
	value     *interp.Value
	shape     string
	entered   bool
	transient bool // OnEnter always leaves it, so it sees no event
	handled   int  // events
}

func newExplorer(prog *ir.Program, in *interp.Interp, pkg string, spec *interp.Spec) *explorer {
	x := &explorer{
		Machine: &Machine{Name: spec.Label, Pos: spec.Pos, StateType: spec.State, EventType: spec.Event},
		prog:    prog, in: in, pkg: pkg, resumption: &Event{Name: "on resume"},
		states: map[string]*State{}, general: map[*State]*interp.Value{}, events: map[string]bool{}, reactions: map[Reaction]bool{},
	}
	x.Name = cmp.Or(x.Name, spec.Handler.Name)
	x.declareStates()
	x.declareEvents()
	return x
}

func (x *explorer) declareStates() {
	declare := func(v *interp.Value, pkg string, pos token.Pos) *State {
		s := x.state(x.in.Name(v, x.StateType))
		if s.Declared, x.general[s] = true, v; pkg == x.pkg {
			s.Pos = pos
		}
		return s
	}
	for _, c := range x.prog.Consts(x.StateType) {
		s := declare(interp.Constant(x.StateType, c.Scalar), c.Pkg, c.Pos)
		s.sentinel, s.Declared = c.Sentinel, x.StateType != "bool"
	}
	if members, sealed := x.prog.Members(x.StateType); sealed {
		for _, m := range members {
			elem, _ := m.Elem()
			t := cmp.Or(x.prog.Type(elem), &ir.Type{})
			declare(x.in.OfType(m), t.Pkg, t.Pos)
		}
	}
}

func (x *explorer) declareEvents() {
	consts, value := x.prog.Consts(x.EventType), func(c ir.Scalar) *interp.Value { return interp.Constant(x.EventType, c) }
	elem, _ := x.EventType.Elem()
	if t := x.prog.Type(elem); t != nil && t.Kind != nil {
		consts, value = x.prog.Consts(t.Kind.Type), func(c ir.Scalar) *interp.Value { return x.in.OfKind(x.EventType, t.Kind, c) }
	}
	for _, c := range consts {
		e := x.event(value(c.Scalar))
		e.sentinel, e.named = c.Sentinel && !c.Made, x.EventType == "bool"
	}
	members, sealed := x.prog.Members(x.EventType)
	for _, m := range members {
		x.event(x.in.OfType(m))
	}
	if !sealed && len(consts) == 0 {
		x.Events = append(x.Events, &Event{Name: x.EventType.Name(), Other: true, value: x.in.Other()})
	}
}

func (x *explorer) state(name string) *State {
	s := x.states[name]
	if s == nil {
		s = &State{Name: name}
		x.states[name], x.States = s, append(x.States, s)
	}
	return s
}

func (x *explorer) event(v *interp.Value) *Event {
	e := &Event{Name: cmp.Or(x.in.Name(v, x.EventType), x.EventType.Name()), value: v}
	if shape := v.Shape(); !x.events[shape] && len(x.Events) < 1<<14 {
		x.events[shape], x.Events = true, append(x.Events, e)
	}
	return e
}

// explore adds what one Spec does. A run may turn out to change something that
// was taken for a constant; it no longer is, and everything is run again.
func (x *explorer) explore(spec *interp.Spec) {
	x.spec = spec
	for x.stale = true; x.stale; {
		x.variants, x.byState, x.stale = nil, map[*State][]*variant{}, false
		before := len(x.Reactions)
		x.start()
		x.close()
		for _, s := range x.States {
			if x.general[s] != nil && x.byState[s] == nil && !s.bypassed {
				x.variant(s, x.general[s])
			}
		}
		if x.close(); x.stale {
			for _, r := range x.Reactions[before:] {
				delete(x.reactions, r)
			}
			x.Reactions = x.Reactions[:before]
		}
	}
	if x.work > maxWork {
		x.Gaps = append(x.Gaps, Gap{x.Pos, "every path of so large a machine"})
		x.add(Reaction{Kind: interp.Opaque, Pos: x.Pos})
	}
}

func (x *explorer) start() {
	initial := x.in.Detach(x.spec.Initial)
	run := x.in.Init(x.spec)
	if run == nil {
		run = &interp.Run{Outcomes: []interp.Outcome{{}}}
	}
	for i, o := range run.Outcomes {
		if o.Kind == interp.Keep {
			run.Outcomes[i].Step = interp.Step{Kind: interp.Transition, To: initial}
		}
	}
	for i, a := range run.Actions {
		if a.Step.Kind == interp.Keep {
			run.Actions[i].Step = interp.Step{Kind: interp.Transition, To: initial}
		}
	}
	x.record(&variant{}, nil, run)
	if s := x.states[x.in.Name(initial, x.StateType)]; s != nil && x.byState[s] == nil {
		s.bypassed = true
	}
}

// close runs every variant with every event, until no more of either turn up.
func (x *explorer) close() {
	for again := true; again; {
		again = false
		for i := 0; i < len(x.variants); i++ {
			v := x.variants[i]
			if !v.entered {
				x.enter(v)
			}
			for ; v.handled < len(x.Events) && !v.transient; v.handled++ {
				if x.stale || x.work > maxWork {
					return
				}
				e := x.Events[v.handled]
				x.record(v, e, x.in.OnEvent(x.spec, v.value, e.value))
				again = true
			}
		}
	}
}

func (x *explorer) enter(v *variant) {
	v.entered = true
	for _, run := range x.in.Resumes(x.spec, v.value) {
		x.record(v, x.resumption, run)
	}
	if run := x.in.OnEnter(x.spec, v.value); run != nil {
		x.record(v, nil, run)
		v.transient = !slices.ContainsFunc(run.Outcomes, func(o interp.Outcome) bool {
			to := x.destination(v, o.Step)
			return o.Kind != interp.Stop && o.Kind != interp.Fail && (to == nil || to == v.State)
		})
	}
}

// variant returns s, having seen to it that it will be run with the value v.
func (x *explorer) variant(s *State, v *interp.Value) *State {
	if len(x.byState[s]) >= maxVariants {
		if v = x.general[s]; v == nil {
			x.anywhere()
			return s
		}
	}
	shape := v.Shape()
	if !slices.ContainsFunc(x.byState[s], func(old *variant) bool { return old.shape == shape }) {
		added := &variant{State: s, value: v, shape: shape}
		x.variants, x.byState[s] = append(x.variants, added), append(x.byState[s], added)
	}
	return s
}

// locate returns the state that v is, or nil if it could be any.
func (x *explorer) locate(v *interp.Value) *State {
	v = x.in.Detach(v)
	name := x.in.Name(v, x.StateType)
	if name == "" || x.states[name] == nil && len(x.States) >= len(x.general)+maxUndeclared {
		x.anywhere()
		return nil
	}
	return x.variant(x.state(name), v)
}

// anywhere allows for the machine's being in any state at all.
func (x *explorer) anywhere() {
	if len(x.general) == 0 {
		s := x.state("any " + x.StateType.Name())
		if s.Other = true; x.byState[s] == nil {
			x.variant(s, x.in.Other())
		}
	}
}

// destination returns the state that a step taken in from leads to, or nil.
func (x *explorer) destination(from *variant, step interp.Step) *State {
	if step.To == nil || step.To.Current() && from.State != nil {
		return from.State
	}
	return x.locate(step.To)
}

func (x *explorer) add(r Reaction) {
	if !x.reactions[r] {
		x.reactions[r], x.Reactions = true, append(x.Reactions, r)
	}
}

// record takes in a run of OnEvent for e, or of another callback if e is nil.
func (x *explorer) record(from *variant, e *Event, run *interp.Run) {
	x.work, x.stale = x.work+run.Work, x.stale || run.Stale
	if run.NamedState && from.State != nil {
		from.Named = true
	}
	for _, v := range run.States {
		if s := x.locate(v); s != nil {
			s.Named = true
		}
	}
	for _, v := range run.Events {
		x.event(x.in.Detach(v))
	}
	for _, o := range run.Outcomes {
		r := Reaction{From: from.State, Event: e, Kind: o.Kind, Pos: o.Pos, Changes: o.Kind == interp.Reenter || o.Kind == interp.Opaque}
		r.Unsure = o.Unsure && slices.ContainsFunc(run.Outcomes, func(p interp.Outcome) bool { return p.Kind != o.Kind || !p.Unsure })
		if r.Moves() {
			r.To = x.destination(from, o.Step)
			r.Changes = r.To != from.State || !o.To.Current() && (!o.To.Known() || o.To.Shape() != from.shape)
		}
		if o.Kind == interp.Opaque {
			r.Pos = cmp.Or(r.Pos, x.Pos)
			x.anywhere()
		}
		if o.Kind != interp.Keep {
			x.add(r)
		}
		if e != nil {
			e.named = e.named || run.NamedEvent || o.Refused && o.Acted || o.Kind == interp.Opaque || r.Unsure && o.Kind != interp.Keep
			if o.Kind == interp.Keep && o.Plain && o.Refused && !o.Unsure && !e.Swallowed.IsValid() {
				e.Swallowed = cmp.Or(o.Pos, x.Pos)
			}
		}
	}
	for _, a := range run.Actions {
		action := Action{Method: a.Method, Name: a.Name, After: a.After}
		if a.Event != nil {
			action.Event = x.in.Name(a.Event, x.EventType)
		}
		if s := x.destination(from, a.Step); s != nil && !slices.Contains(s.Actions, action) {
			s.Actions = append(s.Actions, action)
		}
	}
}
