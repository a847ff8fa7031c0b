package sim

import (
	"context"
	"time"

	"github.com/heddle-go/heddle/internal/hook/observe"
	"github.com/heddle-go/heddle/internal/hook/sched"
)

// observer makes a step of each event that a machine handles, and tells the story
// of machines and supervisors. Each root scope in a simulation has one.
type observer struct{ observe.Nop }

func machineOf(m observe.Subject) sched.Who {
	return sched.Who{Kind: "machine", Label: m.Label, ID: m.Source}
}

func noteAbout(subject sched.Who, verb string, d detail) {
	if g := current(); g != nil {
		g.post(&message{kind: noteMessage, subject: subject, verb: verb, detail: d})
	}
}

// Task brings a task under control when it returns, in case it was running freely.
func (observer) Task(context.Context, string, any) (context.Context, func()) {
	return nil, sched.Enter
}

func (observer) Event(m observe.Subject, e observe.Event) (context.Context, func(observe.Outcome)) {
	g := current()
	if g == nil {
		return nil, nil
	}
	g.park(&message{kind: yieldMessage, subject: machineOf(m), verb: "handles", detail: eventDetail{e.Value, e.State}})
	return nil, func(observe.Outcome) { g.Enter() }
}

func (observer) Transition(m observe.Subject, t observe.Transition) {
	noteAbout(machineOf(m), "goes to", stateDetail{t.To})
}

func (observer) Drop(m observe.Subject, e observe.Event) {
	noteAbout(machineOf(m), "drops", eventDetail{event: e.Value})
}

func (observer) Stop(m observe.Subject, reason error, _ bool) {
	noteAbout(machineOf(m), "stops", errorDetail{reason})
}

func (observer) Restart(_, _ string, err error) {
	noteAbout(sched.Who{}, "is restarted", errorDetail{err})
}

func (observer) Durable() observe.DurableObserver { return durableObserver{} }

// durableObserver tells the story of durable machines.
type durableObserver struct{}

// A durableKey is the ID of a durable machine, on whichever host it is.
type durableKey struct{ kind, key string }

func (k durableKey) who() sched.Who { return sched.Who{Kind: printable(k.kind), Label: k.key, ID: k} }

func (durableObserver) Step(ctx context.Context, s observe.DurableStep) (context.Context, func(observe.DurableOutcome)) {
	noteAbout(durableKey{s.Kind, s.Key}.who(), "handles", eventDetail{s.Event, s.State})
	return ctx, func(observe.DurableOutcome) { sched.Enter() }
}

func (durableObserver) Attempt(ctx context.Context, a observe.Attempt) (context.Context, func(error)) {
	who := durableKey{a.Kind, a.Key}.who()
	noteAbout(who, "attempts", textDetail(printable(a.Activity)))
	return ctx, func(err error) {
		sched.Enter()
		noteAbout(who, "ends "+printable(a.Activity), errorDetail{err})
	}
}

func (durableObserver) DeadLetter(kind, eventType string) {
	noteAbout(sched.Who{}, "stores a dead letter of", textDetail(printable(kind+": "+eventType)))
}

func (durableObserver) Continue(ctx context.Context, _ observe.Carrier) context.Context { return ctx }

func (durableObserver) Carry(context.Context) observe.Carrier { return nil }
func (durableObserver) Committed(string, time.Duration)       {}
func (durableObserver) DeadlineFired(string, time.Duration)   {}

func (durableObserver) Hosting(string, func(context.Context) (observe.Backlog, error)) func() {
	return func() {}
}
