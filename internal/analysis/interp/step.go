package interp

import (
	"go/token"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/heddle-go/heddle/internal/analysis/ir"
)

// A Step is a machine.Step, less its actions.
type Step struct {
	Kind  StepKind
	To    *Value    // of a Transition or a PostponeInto
	Pos   token.Pos // where it was made
	Plain bool      // it has no action and is no early return
}

// A StepKind is the method that made a Step.
type StepKind uint8

// The kinds of Step. Opaque is one that came from code that was not followed.
const (
	Keep StepKind = iota
	Transition
	Reenter
	Postpone
	PostponeInto
	Stop
	Fail
	Unhandled
	Opaque
)

var stepKinds = map[string]StepKind{
	"Keep": Keep, "Transition": Transition, "Reenter": Reenter, "Postpone": Postpone,
	"PostponeInto": PostponeInto, "Stop": Stop, "Fail": Fail, "Unhandled": Unhandled,
}

func (s *Step) key() string {
	key := strconv.Itoa(int(s.Kind)) + "@" + strconv.Itoa(int(s.Pos))
	if s.To != nil {
		key += s.To.Shape()
	}
	return key
}

// An Action is a timeout, a task or an injected event that a Step asks for.
type Action struct {
	Step   Step
	Method string // of machine.Step
	Name   string // of a named timeout or task, or else of a task's Work
	After  string
	Event  *Value
}

// primitive carries out a function or method of package machine. It returns
// nil for one that the checker has no interest in.
func (in *Interp) primitive(f *frame, w *world, instr *ir.Instr, name string, callee *Value, args []*Value) *Value {
	recv, method, _ := strings.Cut(name, ".")
	switch recv {
	case "Turn", "Entry":
		if kind, ok := stepKinds[method]; ok {
			s := &Step{Kind: kind, Pos: in.at(f, instr), Plain: true}
			if kind == Transition || kind == PostponeInto {
				s.To = in.pinned(w, args[1])
			}
			w.acted = w.acted || instr.Fallback && kind != Keep && kind != Postpone
			return &Value{kind: step, step: s}
		}
		switch {
		case method == "Entry":
			return aTurn
		case method == "State" && in.run != nil:
			return in.run.state
		case method == "Postponed":
			return &Value{kind: unknown, name: "len postponed"}
		}
		return in.fresh(0)
	case "Step":
		s := stepOf(args[0])
		s.Plain = false
		if in.run != nil {
			in.act(w, s, method, instr.Text, args[1:])
		}
		return &Value{kind: step, step: &s}
	case "New":
		spec := tuple().withPart([]int{ir.SpecState}, args[0]).withPart([]int{ir.SpecData}, args[1])
		spec = spec.withPart([]int{ir.SpecOnEvent}, args[2]).withPart([]int{ir.SpecOrigin}, in.origin(f, instr, callee.types))
		if in.search != nil {
			in.search.sight(w, declared, spec)
		}
		return spec
	case "StartWith":
		in.escape(f, w, instr, []*Value{args[1].withPart([]int{ir.SpecInit}, args[2])})
		return in.fresh(0)
	}
	return nil
}

func stepOf(v *Value) Step {
	switch {
	case v.kind == step:
		return *v.step
	case v.isZero():
		return Step{Kind: Keep, Plain: true}
	}
	return Step{Kind: Opaque, Pos: v.pos}
}

// act records an action. text is how its arguments were written, if known.
func (in *Interp) act(w *world, s Step, method string, text []string, args []*Value) {
	text = slices.Concat(make([]string, len(args)), text)[len(text):]
	a := Action{Step: s, Method: method}
	switch method {
	case "NamedTimeout", "Every", "NamedTask":
		if a.Name = text[0]; args[0].kind == scalar {
			a.Name = args[0].Str
		}
		text, args = text[1:], args[1:]
	case "StateTask":
		if a.Name = strings.TrimSuffix(text[0], "()"); args[0].fn != nil && args[0].fn.Pkg != "" && !args[0].fn.Literal {
			a.Name = args[0].fn.Name
		}
		a.Name = a.Name[strings.LastIndex(a.Name, ".")+1:]
	case "CancelStateTimeout", "CancelTimeout", "CancelTask":
		return
	}
	if len(args) == 2 {
		if a.After = text[0]; args[0].kind == scalar {
			a.After = time.Duration(args[0].Int).String()
		}
	}
	if !strings.HasSuffix(method, "Task") {
		if a.Event = args[len(args)-1]; a.Event.kind == pointer && w.heap[a.Event.name] != nil {
			a.Event = in.load(w, a.Event)
		}
	}
	if len(in.run.Actions) < 1<<10 {
		in.run.Actions = append(in.run.Actions, a)
	}
}
