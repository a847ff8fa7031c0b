// Package chart finds the machines of a package and works out what each does
// with every event in every state. Both heddle vet and heddle graph read the
// result.
package chart

import (
	"go/token"
	"slices"

	"github.com/heddle-go/heddle/internal/analysis/interp"
	"github.com/heddle-go/heddle/internal/analysis/ir"
)

// A Machine is an OnEvent, with all that the Specs which have it add.
type Machine struct {
	Name                 string
	Pos                  token.Pos
	StateType, EventType ir.TypeID

	States    []*State
	Events    []*Event
	Reactions []Reaction // all but those that only keep the state
	Gaps      []Gap
}

// A State is a constant or a type, or a value that the machine is seen to take.
type State struct {
	Name string
	Pos  token.Pos // of its declaration, if that is in the machine's package

	Declared bool // it belongs to the state type whether or not the machine uses it
	Other    bool // it stands for the states that could not be listed
	Named    bool // a callback tests for it
	Reached  bool // transitions that could be followed lead to it from the start
	Spare    bool // it is no state of this machine, though it has the type
	Actions  []Action

	sentinel bool
	bypassed bool // it is Spec.State, which Init always replaces
}

// An Event is a constant or a type, or a value that the handler tests for.
type Event struct {
	Name  string
	Other bool // it stands for the events that could not be listed

	// Swallowed is where the handler ends in a plain Keep without ever having
	// named the event, if it does.
	Swallowed token.Pos

	value           *interp.Value
	named, sentinel bool
}

// A Reaction is something that the machine may do.
type Reaction struct {
	From  *State // nil at the start
	Event *Event // nil at the start and in OnEnter
	To    *State // of a transition; nil if that is not known
	Kind  interp.StepKind
	Pos   token.Pos

	Changes bool // it may count as a change of state
	Unsure  bool // the path to it may be impossible
}

// An Action is a timeout, a task or an injected event that may come with a state.
type Action struct {
	Method      string // of machine.Step
	Name, After string
	Event       string // "" if it is not known
}

// A Gap is something that could not be followed.
type Gap struct {
	Pos  token.Pos
	What string
}

// Moves reports whether r is a transition, to a known state or not.
func (r Reaction) Moves() bool { return r.Kind == interp.Transition || r.Kind == interp.PostponeInto }

// find charts the machines that pkg declares, and lists what seems to belong to
// one and could not be read. prog holds pkg and its imports.
func (r *Result) find(prog *ir.Program, pkg *ir.Package) {
	in := interp.New(prog, pkg.Path)
	specs, missed := in.Specs(pkg)
	for _, pos := range missed {
		r.Gaps = append(r.Gaps, Gap{pos, "the code that builds this Spec"})
	}
	explorers := map[string]*explorer{}
	for _, spec := range specs {
		switch {
		case spec.State.IsParam() || spec.Event.IsParam(): // plumbing, until it is instantiated
		case spec.Handler == nil:
			r.Gaps = append(r.Gaps, Gap{spec.Pos, "this Spec's OnEvent to a function"})
		default:
			x := explorers[spec.Identity]
			if x == nil {
				x = newExplorer(prog, in, pkg.Path, spec)
				explorers[spec.Identity], r.Machines = x, append(r.Machines, x.Machine)
			}
			x.explore(spec)
		}
	}
	r.Covered = coverage{}
	r.Covered.add(prog, in.Ran()...)
	r.adopt(prog, in, pkg)
	r.Loose = r.loose(prog, pkg)
	for _, m := range r.Machines {
		m.markReached()
	}
	for _, m := range r.Machines {
		m.setAsideSpares(r.Machines)
	}
}

func (m *Machine) markReached() {
	next := map[*State][]*State{}
	for _, r := range m.Reactions {
		if r.To != nil {
			next[r.From] = append(next[r.From], r.To)
		}
	}
	for queue := next[nil]; len(queue) > 0; queue = queue[1:] {
		if s := queue[0]; !s.Reached {
			s.Reached, queue = true, append(queue, next[s]...)
		}
	}
	for _, s := range m.States {
		s.Reached = s.Reached || s.bypassed
	}
}

// setAsideSpares marks the constants that are no states, the states that
// belong to another machine of the same type, and values reached only from those.
func (m *Machine) setAsideSpares(all []*Machine) {
	for _, s := range m.States {
		if s.Reached || s.Named && s.Declared && !s.sentinel || s.Other {
			continue
		}
		s.Spare = s.sentinel || !s.Declared && m.Blind() == nil || slices.ContainsFunc(all, func(n *Machine) bool {
			return n != m && n.StateType == m.StateType &&
				slices.ContainsFunc(n.States, func(t *State) bool { return t.Name == s.Name && t.Reached })
		})
	}
	m.Reactions = slices.DeleteFunc(m.Reactions, func(r Reaction) bool {
		return r.From != nil && r.From.Spare || r.Event != nil && r.Event.sentinel && !r.Event.named
	})
	for _, e := range m.Events {
		if e.named || e.sentinel || e.Other {
			e.Swallowed = token.NoPos
		}
	}
}

// Blind returns a reaction that may lead to any state at all, or nil. While
// there is one, a state that is not Reached may be reached none the less.
func (m *Machine) Blind() *Reaction {
	for i, r := range m.Reactions {
		if (r.From == nil || r.From.Reached) && (r.Kind == interp.Opaque || r.Moves() && r.To == nil) {
			return &m.Reactions[i]
		}
	}
	return nil
}
