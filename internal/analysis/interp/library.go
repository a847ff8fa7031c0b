package interp

// This file models package machine: the methods of Turn, Entry and Step, and
// the functions that make a Spec.

import (
	"go/token"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/heddle-go/heddle/internal/analysis/ir"
)

// A Step is a machine.Step, without its actions.
type Step struct {
	Kind  StepKind
	To    *Value    // of a Transition or a PostponeInto
	In    *Value    // the state last given to Step.In, or nil
	Pos   token.Pos // where it was made
	Plain bool      // it has no action, and is no early return
}

// A StepKind is the method that made a Step.
type StepKind uint8

// The kinds of Step.
const (
	Keep StepKind = iota
	Transition
	Reenter
	Postpone
	PostponeInto
	Stop
	StopIfIdle
	Fail
	Unhandled
	Opaque // it came from code that was not followed
)

var stepKinds = map[string]StepKind{
	"Keep":         Keep,
	"Transition":   Transition,
	"Reenter":      Reenter,
	"Postpone":     Postpone,
	"PostponeInto": PostponeInto,
	"Stop":         Stop,
	"StopIfIdle":   StopIfIdle,
	"Fail":         Fail,
	"Unhandled":    Unhandled,
}

// Moves reports whether a step of this kind names a state to go to.
func (k StepKind) Moves() bool { return k == Transition || k == PostponeInto }

// Postpones reports whether a step of this kind sets its event aside.
func (k StepKind) Postpones() bool { return k == Postpone || k == PostponeInto }

// Stops reports whether a step of this kind is sure to stop the machine.
func (k StepKind) Stops() bool { return k == Stop || k == Fail }

func (s *Step) key() string {
	key := strconv.Itoa(int(s.Kind)) + "@" + strconv.Itoa(int(s.Pos))
	if s.To != nil {
		key += s.To.Shape()
	}
	if s.In != nil {
		key += " in " + s.In.Shape()
	}
	return key
}

// stepOf returns what is known of the Step v.
func stepOf(v *Value) Step {
	switch {
	case v.kind == step:
		return *v.step
	case v.isZero():
		return Step{Kind: Keep, Plain: true}
	}
	return Step{Kind: Opaque, Pos: v.pos}
}

// An Action is a timeout, a task, a resource or an injected event that a Step
// asks for. It is recorded when it is built, whether or not the Step is returned.
type Action struct {
	Step   Step
	Asked  int     // the index, among the active states, of the one whose callback built it
	Site   ir.Site // of the call
	Method string  // of machine.Step

	Name  string // of what is named
	What  string // a short name for a task's work or a resource, or ""
	After string // of a timeout
	Event *Value // of a timeout or of Then
}

// callMachine carries out a function or method of package machine. It returns
// nil for one that the checker has no interest in.
func (in *Interp) callMachine(f *frame, p *path, instr *ir.Instr, name string, callee *Value, args []*Value) []result {
	first, method, _ := strings.Cut(name, ".")
	switch first {
	case "Turn", "Entry":
		if kind, ok := stepKinds[method]; ok {
			return in.makeStep(f, p, instr, kind, args[1:])
		}
		return single(p, in.askTurn(f, method, args[1:]))
	case "Step":
		return single(p, in.addAction(f, p, instr, method, args))
	case "New":
		return single(p, in.newSpec(f, p, instr, callee, args))
	case "NewHierarchy":
		return single(p, in.newHierarchy(p, args[0]))
	case "StartWith":
		in.handOver(f, p, instr, []*Value{args[1].withPart(args[2], ir.SpecInit)})
		return single(p, in.fresh(0))
	}
	return nil
}

func (in *Interp) makeStep(f *frame, p *path, instr *ir.Instr, kind StepKind, args []*Value) []result {
	if instr.Fallback && kind != Keep && kind != Postpone {
		p.acted = true
	}
	results := single(p, nil)
	if kind.Moves() {
		results = in.destinations(p, args[0])
	}
	for i, r := range results {
		results[i].value = &Value{kind: step, step: &Step{Kind: kind, To: r.value, Pos: in.position(f, instr), Plain: true}}
	}
	return results
}

// askTurn returns the result of a method of Turn or Entry that makes no Step.
func (in *Interp) askTurn(f *frame, method string, args []*Value) *Value {
	switch {
	case method == "Entry":
		return aTurn
	case method == "Postponed":
		return &Value{kind: unknown, name: lengthPrefix + "postponed"}
	case in.run == nil:
	case method == "State":
		return in.run.state()
	case method == "Leaf":
		return in.leaf()
	case method == "In":
		return in.isActive(f, args[0])
	}
	return in.fresh(0)
}

// addAction carries out a method of Step, which is args[0].
func (in *Interp) addAction(f *frame, p *path, instr *ir.Instr, method string, args []*Value) *Value {
	s := stepOf(args[0])
	s.Plain = false
	switch {
	case method == "In":
		s.In = in.resolve(p, args[1])
	case in.run == nil:
	case strings.HasPrefix(method, "Cancel") || method == "CloseNamed":
		// What is taken away is not drawn, and delivers no event.
	default:
		a := in.describeAction(p, method, instr.Text, args[1:])
		a.Step = s
		a.Asked = in.run.asked
		a.Site = ir.Site{Pkg: f.fn.Pkg, Paren: instr.Paren}
		in.run.addAction(a)
		// A state timeout of the event in hand is one more for the explorer to see.
		// Any other action may carry that event to another state.
		if method != "StateTimeout" || a.Event.subjects()&isEvent == 0 {
			in.noteKept(p, args[1:]...)
		}
	}
	return &Value{kind: step, step: &s}
}

// describeAction reads the arguments of an action. text is how they were
// written, if known; in a call of a method expression it has the receiver too.
func (in *Interp) describeAction(p *path, method string, text []string, args []*Value) Action {
	padded := slices.Concat(make([]string, len(args)), text)
	text = padded[len(padded)-len(args):]

	a := Action{Method: method}
	switch method {
	case "NamedTimeout", "Every", "NamedTask", "RunNamed", "OwnNamed":
		a.Name = text[0]
		if args[0].kind == scalar {
			a.Name = args[0].Str
		}
		text, args = text[1:], args[1:]
	}
	switch method {
	case "StateTimeout", "EventTimeout", "NamedTimeout", "Every":
		a.After = text[0]
		if args[0].kind == scalar {
			a.After = time.Duration(args[0].Int).String()
		}
		a.Event = in.eventValue(p, args[1])
	case "Then":
		a.Event = in.eventValue(p, args[0])
	case "StateTask", "NamedTask", "Run", "RunNamed", "Own", "OwnNamed":
		a.What = shortName(args[0], text[0])
	}
	return a
}

// eventValue returns ev, or what it points to if that lasts only as long as the path.
func (in *Interp) eventValue(p *path, ev *Value) *Value {
	if ev.kind == pointer && p.heap[ev.name] != nil {
		return in.load(p, ev)
	}
	return ev
}

// shortName returns what to call a task's work or a resource, which was written as text.
func shortName(v *Value, text string) string {
	name := strings.TrimSuffix(text, "()")
	name = strings.TrimSuffix(name, ".With") // an activity is known by its variable
	if v.fn != nil && !v.fn.Literal {
		name = v.fn.Name
	}
	name, _, _ = strings.Cut(name, "[") // type arguments or an index
	return name[strings.LastIndex(name, ".")+1:]
}

// newSpec carries out machine.New.
func (in *Interp) newSpec(f *frame, p *path, instr *ir.Instr, callee *Value, args []*Value) *Value {
	types := ir.MachineTypes{State: callee.types[0], Event: callee.types[2]}
	spec := tuple().
		withPart(args[0], ir.SpecState).
		withPart(args[1], ir.SpecData).
		withPart(args[2], ir.SpecOnEvent).
		withPart(in.newOrigin(f, instr, types), ir.SpecOrigin)
	if in.search != nil {
		in.search.record(p, declared, spec)
	}
	return spec
}
