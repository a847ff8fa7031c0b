package cell

import (
	"cmp"
	"context"
	"errors"

	"github.com/heddle-go/heddle/internal/core/engine"
	"github.com/heddle-go/heddle/internal/hook/observe"
)

// An observer is told of each event in a step. What follows OnEvent belongs to that
// event too, such as a reply that OnEnter fails, or data that cannot be encoded. So
// the observer hears of its end only when the next event begins, or the step ends.

var errPanicked = errors.New("durable: the callback panicked")

// An observation is an event whose end the observer has yet to hear of.
type observation struct {
	end     func(observe.DurableOutcome) // nil if there is no such event
	outcome observe.DurableOutcome
}

// inTraceOf returns the context for a step's callbacks up to the first OnEvent. It is
// in the trace of the event that causes the step, so that what Init starts is too.
func (in *typedInstance[S, D, E]) inTraceOf(s *step, j *job) context.Context {
	if observer := in.cell.env.Observer; observer != nil {
		return observer.Continue(s, j.event.Trace)
	}
	return s
}

// currentTrace returns what to store with work that the running callback starts.
func (in *typedInstance[S, D, E]) currentTrace() observe.Carrier {
	if observer := in.cell.env.Observer; observer != nil {
		return observer.Carry(in.current.Load().ctx)
	}
	return nil
}

// offer gives an event to OnEvent, and tells the observer if there is one.
func (in *typedInstance[S, D, E]) offer(o *origin[E]) engine.Outcome[E] {
	it := o.item()
	observer := in.cell.env.Observer
	if observer == nil {
		return in.m.Handle(&it)
	}
	in.endObservation(nil)
	if o.isNewlyInjected() {
		o.stored.Trace = in.currentTrace()
	}
	ctx, end := observer.Step(in.step, observe.DurableStep{
		Kind: in.kind.def.Name, Key: in.cell.key, State: in.observedState(),
		Event: o.event, Call: len(o.stored.Calls) > 0, Carried: o.stored.Trace,
	})
	in.observation = observation{end: end}
	in.current.Store(&stepContext{ctx, in.firstTurn})

	out := in.m.Handle(&it)
	in.observation.outcome = observe.DurableOutcome{Postponed: out.Serial != 0, Err: out.Reason}
	return out
}

// endObservation tells the observer what became of the latest event, if it has not
// been told. stepErr is why the step has failed, or nil.
func (in *typedInstance[S, D, E]) endObservation(stepErr error) {
	end, outcome := in.observation.end, in.observation.outcome
	if end == nil {
		return
	}
	in.observation = observation{}
	outcome.State = in.observedState()
	outcome.Err = cmp.Or(stepErr, outcome.Err)
	outcome.ReplyErr = in.step.takeReplyError()
	end(outcome)
}

func (in *typedInstance[S, D, E]) observedState() any {
	if h := in.hierarchy(); h != nil {
		return observe.NestedState(h, in.m.Engine.State())
	}
	return observe.State(in.m.Engine.State())
}
