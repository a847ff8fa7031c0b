package observe

import (
	"context"
	"slices"
	"time"
)

// A DurableObserver is told what the durable machines below a scope do. Their
// events outlive the sender's process, so a trace reaches a step as stored text
// and not as a context. Its methods may run on many goroutines at once.
type DurableObserver interface {
	// Carry returns what to store with an event so that its step continues the
	// sender's trace. It returns nil if the sender is in none.
	Carry(sender context.Context) Carrier

	// Continue returns ctx in the trace that was carried, or in none if that is nil.
	// It is for callbacks that no Step precedes, such as Init.
	Continue(ctx context.Context, carried Carrier) context.Context

	// Step precedes OnEvent. The callback's context takes its values from the
	// result, which derives from ctx. Carry of that result is what to store with
	// the activities that the step starts. end follows the callbacks that the
	// event leads to, such as OnEnter, even after a panic.
	Step(ctx context.Context, s DurableStep) (derived context.Context, end func(DurableOutcome))

	// Attempt precedes one attempt of an activity, which runs with the result.
	Attempt(ctx context.Context, a Attempt) (derived context.Context, end func(err error))

	// Committed follows each commit, with the time that storage took over it.
	Committed(kind string, took time.Duration)

	// DeadlineFired says how long after its deadline a timeout was handled.
	DeadlineFired(kind string, late time.Duration)

	// DeadLetter follows the commit that made an event a dead letter.
	DeadLetter(kind, eventType string)

	// Hosting precedes this process's hosting of a kind, and stop follows it.
	// Between the two, the observer may call backlog from any goroutine.
	Hosting(kind string, backlog func(context.Context) (Backlog, error)) (stop func())
}

// A Carrier is a trace context in the form of headers, such as "traceparent".
type Carrier = map[string]string

// A DurableStep is an event that is about to be given to a durable machine.
type DurableStep struct {
	Kind, Key string
	State     any // as [State] returns it
	Event     any
	Call      bool    // it came from Call or Ask
	Carried   Carrier // what was stored with the event, or nil
}

// A DurableOutcome is what became of a [DurableStep].
type DurableOutcome struct {
	State     any // after the step
	Postponed bool
	Err       error // the step failed, or the callback panicked
	ReplyErr  error // why the step failed a call, or nil
}

// An Attempt is one run of an activity.
type Attempt struct {
	Kind, Key string
	Activity  string
	Number    int     // the first is 1
	Carried   Carrier // what was stored with the activity, or nil
}

// A Backlog is the events that a host has been sent and has not yet handled.
type Backlog struct {
	Events int
	Age    time.Duration // of the oldest, or 0 if there are none
}

// DurableOf returns the innermost of a scope's observers that follows durable
// machines, or nil. One is enough, since an event is stored with one trace.
func DurableOf(observers []Observer) DurableObserver {
	for _, o := range slices.Backward(observers) {
		if durable := o.Durable(); durable != nil {
			return durable
		}
	}
	return nil
}
