package cell

import (
	"errors"

	"github.com/heddle-go/heddle/internal/core/engine"
	"github.com/heddle-go/heddle/internal/hook/observe"
)

var errPanicked = errors.New("durable: the callback panicked")

// offer gives an event to OnEvent, between the calls of the observer if there is one.
func (in *typedInstance[S, D, E]) offer(o *origin[E]) engine.Outcome[E] {
	it := o.item()
	observer := in.cell.env.Observer
	if observer == nil {
		return in.m.Handle(&it)
	}
	current := in.current.Load()
	parent := current.ctx // an injected event stays in the trace of the one before it
	if o.stored.Trace != nil {
		parent = in.step
	}
	ctx, end := observer.Step(parent, observe.DurableStep{
		Kind: in.kind.def.Name, Key: in.cell.key, State: in.observedState(),
		Event: o.event, Call: len(o.stored.Calls) > 0, Carried: o.stored.Trace,
	})
	in.current.Store(&stepContext{ctx, current.firstTurn})
	outcome := observe.DurableOutcome{State: in.observedState(), Err: errPanicked}
	defer func() { end(outcome) }()

	out := in.m.Handle(&it)
	outcome = observe.DurableOutcome{
		State: in.observedState(), Postponed: out.Serial != 0, Err: out.Reason, ReplyErr: in.step.takeReplyError(),
	}
	return out
}

func (in *typedInstance[S, D, E]) observedState() any {
	if h := in.hierarchy(); h != nil {
		return nestedState[S]{h, in.m.Engine.State()}
	}
	return observe.State(in.m.Engine.State())
}

// A nestedState is how an observer is shown the state of a machine with a hierarchy.
type nestedState[S comparable] struct {
	hierarchy *engine.Hierarchy[S]
	leaf      S
}

func (s nestedState[S]) Path() (path []any) {
	for _, state := range s.hierarchy.Path(s.leaf) {
		path = append(path, observe.State(state))
	}
	return path
}
