package chart

// The explorer walks a graph of places. A transition leads to the place where
// the first new state is entered. From there OnEnter leads down the hierarchy,
// or off to another state, until the machine comes to rest in a leaf. In a
// resting place every event is tried. A flat machine's states are their own
// leaves, so each has one place of each sort.

import (
	"cmp"
	"go/token"
	"slices"

	"github.com/heddle-go/heddle/internal/analysis/interp"
	"github.com/heddle-go/heddle/internal/analysis/ir"
)

// maxWork is the number of instructions after which a machine is left unfinished.
const maxWork = 200_000_000

// An explorer runs a machine's callbacks in every state that it can find.
type explorer struct {
	*Machine
	prog *ir.Program
	in   *interp.Interp
	pkg  string

	states  map[string]*State        // by name
	general map[*State]*interp.Value // for each state that its type declares, the value that covers it
	events  map[string]*Event        // by shape

	onResume, onShutdown *Event // they stand for those callbacks

	specs []*interp.Spec // those explored
	calls []*call        // of all those Specs
	work  int            // instructions run

	specState
}

// A specState is what an explorer knows of the Spec that it is exploring.
type specState struct {
	spec  *interp.Spec
	stale bool // a run has changed what was taken for a constant, so all must be run again

	forms      []*form
	formsByKey map[formKey]*form
	formCounts map[*State]int

	places   map[placeKey]*place
	entering []*place // in order of discovery

	timeouts []timeout // those of states that have children
}

// A place is a point in a machine's life at which callbacks run.
type place struct {
	placeKey

	explored bool             // its callbacks other than OnEvent have been run
	tried    int              // in a resting place, how many of the Events the leaf has been offered
	offered  map[timeout]bool // and which of its ancestors' timeouts have been
}

type placeKey struct {
	entering *form // nil in a resting place
	leaf     *form // where the machine is, or is heading
}

// A timeout is an event that goes straight to a state, past that state's children.
type timeout struct {
	owner  *form
	event  *Event
	unsure bool // the owner or the event is a guess
}

// A call is one run of a callback, with all that it may do.
type call struct {
	at    *place // nil at the start
	event *Event // nil at the start, in OnEnter and in OnExit
	first *form  // the state asked first

	reactions []Reaction
	next      []*place
	actions   []ownedAction

	keepsEvent bool      // the event may be delivered again, in any state
	incomplete bool      // it may have actions that were not seen
	namesEvent bool      // the code has an answer of its own for the event
	swallows   token.Pos // of a plain Keep that the event comes to by failing tests
}

// An ownedAction is an Action, with what is needed to tell which events it delivers where.
type ownedAction struct {
	Action
	owner *form // nil if it is not known
	site  ir.Site
	event *ir.Variant // of a timeout; nil if it is not known
}

func newExplorer(prog *ir.Program, in *interp.Interp, pkg string, spec *interp.Spec) *explorer {
	x := &explorer{
		Machine: &Machine{
			Name:      cmp.Or(spec.Label, spec.Handler.Name),
			Pos:       spec.Pos,
			StateType: spec.State,
			EventType: spec.Event,
			handler:   spec.Handler.ID,
		},
		prog:       prog,
		in:         in,
		pkg:        pkg,
		states:     map[string]*State{},
		general:    map[*State]*interp.Value{},
		events:     map[string]*Event{},
		onResume:   &Event{Name: "on resume"},
		onShutdown: &Event{Name: "on shutdown", Shutdown: true},
	}
	x.declareStates()
	x.declareEvents()
	return x
}

// explore adds the calls of one Spec.
func (x *explorer) explore(spec *interp.Spec) {
	x.specs = append(x.specs, spec)
	before := len(x.calls)
	x.exploreOnce(spec)
	// This ends, since each stale round has made part of the Spec unknown for good.
	for x.stale {
		x.calls = x.calls[:before]
		x.exploreOnce(spec)
	}
	switch {
	case spec.HierarchyUnknown:
		x.addGap("this Spec's Hierarchy")
	case x.work > maxWork:
		x.addGap("every path of so large a machine")
	}
}

// addGap records that the machine may do anything, for all that is known.
func (x *explorer) addGap(what string) {
	x.Gaps = append(x.Gaps, Gap{x.Pos, what})
	x.calls = append(x.calls, &call{reactions: []Reaction{{Kind: interp.Opaque, Pos: x.Pos}}, incomplete: true})
}

func (x *explorer) exploreOnce(spec *interp.Spec) {
	x.specState = specState{
		spec:       spec,
		formsByKey: map[formKey]*form{},
		formCounts: map[*State]int{},
		places:     map[placeKey]*place{},
	}
	if spec.Hierarchy != nil {
		x.declareHierarchy(spec.Hierarchy)
	}
	x.start()
	for !x.interrupted() {
		calls, places := len(x.calls), len(x.entering)
		x.visitPlaces()
		if len(x.calls) == calls {
			x.enterRemainingStates()
		}
		if len(x.calls) == calls && len(x.entering) == places {
			return
		}
	}
}

func (x *explorer) interrupted() bool { return x.stale || x.work > maxWork }

// start runs Init, and leads to the initial states.
func (x *explorer) start() {
	active := []*interp.Value{x.spec.Initial}
	asked := 0
	initial := x.in.Detach(x.spec.Initial)
	if f := x.knownForm(initial); f != nil { // it is in the hierarchy
		active = valuesOf(f.leaf().lineage())
		asked = len(f.lineage()) - 1
	}
	run := x.in.Init(x.spec, active, asked)
	if run == nil {
		run = keepingRun()
	}
	// At the start, keeping the state means going to Spec.State.
	toInitial := func(step *interp.Step) {
		if step.Kind == interp.Keep {
			*step = interp.Step{Kind: interp.Transition, To: initial, In: step.In}
		}
	}
	for i := range run.Outcomes {
		toInitial(&run.Outcomes[i].Step)
	}
	for i := range run.Actions {
		toInitial(&run.Actions[i].Step)
	}
	c := x.record(&call{}, run)

	s := x.states[x.in.Name(initial, x.StateType)]
	if s != nil && !slices.ContainsFunc(c.next, func(p *place) bool { return p.leaf.Within(s) }) {
		s.bypassed = len(s.Children) == 0 && s.Parent == nil
	}
}

// keepingRun stands for a callback that a Spec lacks.
func keepingRun() *interp.Run {
	return &interp.Run{Outcomes: []interp.Outcome{{Step: interp.Step{Kind: interp.Keep}}}}
}

// enterRemainingStates makes a place for each state that no transition was seen
// to enter. A transition that could not be followed may, and even if none does,
// the user will want its answers checked.
func (x *explorer) enterRemainingStates() {
	for _, s := range x.States {
		if x.general[s] != nil && x.formCounts[s] == 0 && !s.bypassed {
			x.addForm(s, x.general[s])
		}
	}
	for _, f := range x.forms {
		if !f.entered {
			x.placeAt(f, f.leaf())
		}
	}
}

// placeAt returns the place with this key, and adds it if it is new.
func (x *explorer) placeAt(entering, leaf *form) *place {
	key := placeKey{entering, leaf}
	p := x.places[key]
	if p != nil {
		return p
	}
	p = &place{placeKey: key}
	x.places[key] = p
	if entering != nil {
		entering.entered = true
		x.entering = append(x.entering, p)
	}
	return p
}

// visitPlaces makes every call that has not been made yet.
func (x *explorer) visitPlaces() {
	for i := 0; i < len(x.entering) && !x.interrupted(); i++ {
		p := x.entering[i]
		if !p.explored {
			x.visitEntering(p)
		}
		if rest := x.places[placeKey{nil, p.leaf}]; rest != nil && p.entering == p.leaf {
			x.visitResting(rest)
		}
	}
}

func (x *explorer) visitEntering(p *place) {
	p.explored = true
	active := valuesOf(p.leaf.lineage())
	asked := len(p.entering.lineage()) - 1
	run := x.in.OnEnter(x.spec, active, asked)
	if run == nil {
		run = keepingRun()
		run.Outcomes[0].Asked = asked
	}
	x.record(&call{at: p, first: p.entering}, run)
	if run := x.in.OnExit(x.spec, active, asked); run != nil {
		x.account(run)
	}
}

func (x *explorer) visitResting(p *place) {
	lineage := p.leaf.lineage()
	active := valuesOf(lineage)
	if !p.explored {
		p.explored = true
		p.offered = map[timeout]bool{}
		for _, run := range x.in.Resumes(x.spec, active) {
			x.record(&call{at: p, event: x.onResume, first: p.leaf}, run)
		}
		if run := x.in.OnShutdown(x.spec, active); run != nil {
			x.record(&call{at: p, event: x.onShutdown, first: p.leaf}, run)
		}
	}
	for ; p.tried < len(x.Events) && !x.interrupted(); p.tried++ {
		e := x.Events[p.tried]
		x.record(&call{at: p, event: e, first: p.leaf}, x.in.OnEvent(x.spec, active, len(active)-1, e.value))
	}
	for _, t := range x.timeouts {
		level := slices.Index(lineage, t.owner)
		if level < 0 || p.offered[t] {
			continue
		}
		p.offered[t] = true
		c := x.record(&call{at: p, event: t.event, first: t.owner}, x.in.OnEvent(x.spec, active, level, t.event.value))
		for i := range c.reactions {
			c.reactions[i].Unsure = c.reactions[i].Unsure || t.unsure
		}
	}
}
