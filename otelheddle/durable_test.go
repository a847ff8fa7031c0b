package otelheddle_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/heddle-go/heddle/durable"
	"github.com/heddle-go/heddle/durable/memory"
	"github.com/heddle-go/heddle/machine"
	"go.opentelemetry.io/otel/codes"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
)

type bill struct {
	Do    string
	Reply machine.Reply[bool]
}

// charge fails at its first attempt.
var charge = &durable.Activity[int, bill]{
	Name: "charge",
	Run: func(ctx context.Context, _ int) (bill, error) {
		if _, attempt := durable.Attempt(ctx); attempt == 1 {
			return bill{}, declined{}
		}
		return bill{Do: "settle"}, nil
	},
}

var bills = durable.Kind[string, int, bill]{
	Name:       "bill",
	Activities: []durable.AnyActivity[bill]{charge},
	Spec:       func(string) machine.Spec[string, int, bill] { return machine.New("open", 0, handleBill) },
}

func handleBill(_ *int, m machine.Turn[string, bill], ev bill) machine.Step[string, bill] {
	switch ev.Do {
	case "pay":
		return m.Transition("paying").Run(charge.With(1))
	case "settle":
		return m.Transition("paid").StateTimeout(time.Minute, bill{Do: "archive"})
	case "archive":
		return m.Transition("archived")
	case "refund":
		ev.Reply.Fail(declined{})
		return m.Keep()
	}
	return m.Unhandled()
}

func (r rig) spansNamed(name string) (found []sdktrace.ReadOnlySpan) {
	for _, span := range r.spans.Ended() {
		if span.Name() == name {
			found = append(found, span)
		}
	}
	return found
}

func TestATraceReachesADurableStepAndItsActivity(t *testing.T) {
	withRig(t, func(r rig) {
		engine, err := new(memory.Storage).Open(r.scope)
		if err != nil {
			r.Fatal(err)
		}
		client, err := durable.Client(engine, bills)
		if err != nil {
			r.Fatal(err)
		}
		ctx, request := r.tracer.Start(context.Background(), "request")
		if err := client.Ref("17").Send(ctx, bill{Do: "pay"}); err != nil {
			r.Fatal(err)
		}
		request.End()

		// The host comes later, so the trace can reach it only through storage.
		if _, err := durable.Host(engine, bills); err != nil {
			r.Fatal(err)
		}
		time.Sleep(2 * time.Minute)

		step := r.spansNamed("bill otelheddle_test.bill")[0]
		if step.Parent().SpanID() != request.SpanContext().SpanID() {
			r.Error("the step's span is not a child of the sender's")
		}
		attempts := r.spansNamed("bill charge")
		if len(attempts) != 2 {
			r.Fatalf("%d spans of attempts, want 2", len(attempts))
		}
		for _, attempt := range attempts {
			if attempt.Parent().SpanID() != step.SpanContext().SpanID() {
				r.Error("an attempt's span is not a child of the step's")
			}
		}
		r.wantError(attempts[0], "declined", "otelheddle_test.declined")
		if attempts[1].Status().Code == codes.Error {
			r.Error("the attempt that succeeded is marked as failed")
		}

		for _, do := range []string{"unknown", "refund"} {
			_, err := machine.Call(context.Background(), client.Ref("17"), func(reply machine.Reply[bool]) bill { return bill{do, reply} })
			if err == nil {
				r.Errorf("%s succeeded", do)
			}
		}
		steps := r.spansNamed("bill otelheddle_test.bill")
		r.wantError(steps[len(steps)-1], "declined", "otelheddle_test.declined")

		r.wantSeries("heddle.durable.activity.attempts", "charge bill failed:1 charge bill succeeded:1")
		r.wantSeries("heddle.durable.activity.retries", "charge bill:1")
		r.wantSeries("heddle.durable.deadline.lateness", "bill:1")
		r.wantSeries("heddle.durable.backlog", "bill:0")
		r.wantSeries("heddle.durable.dead_letters", "otelheddle_test.bill bill:1")
		if r.series("heddle.durable.commit.duration")["bill"] < 4 {
			r.Error("commits were not timed")
		}
	})
}

// An invoice starts its activity in OnEnter, where a reply that it holds also fails.
type invoice struct{ Caller machine.Reply[bool] }

func invoices(first string) durable.Kind[string, invoice, bill] {
	spec := machine.New(first, invoice{}, func(inv *invoice, m machine.Turn[string, bill], ev bill) machine.Step[string, bill] {
		switch ev.Do {
		case "inject":
			return m.Keep().Then(bill{Do: "paying"})
		case "settle", "nothing":
			return m.Keep()
		case "stop":
			return m.Stop()
		}
		inv.Caller = ev.Reply
		return m.Transition(ev.Do)
	})
	spec.OnEnter = func(inv *invoice, m machine.Entry[string, bill], _ string) machine.Step[string, bill] {
		switch m.State() {
		case "paying":
			return m.Keep().Run(charge.With(1))
		case "refused":
			inv.Caller.Fail(declined{})
		case "broken":
			panic("a bug")
		}
		return m.Keep()
	}
	return durable.Kind[string, invoice, bill]{
		Name:       "invoice",
		Activities: []durable.AnyActivity[bill]{charge},
		Spec:       func(string) machine.Spec[string, invoice, bill] { return spec },
	}
}

func (r rig) hostInvoices(first string) *durable.Fleet[string, invoice, bill] {
	engine, err := new(memory.Storage).Open(r.scope)
	if err != nil {
		r.Fatal(err)
	}
	fleet, err := durable.Host(engine, invoices(first))
	if err != nil {
		r.Fatal(err)
	}
	return fleet
}

func TestATraceReachesAnActivityHoweverThatIsStarted(t *testing.T) {
	for by, start := range map[string]func(context.Context, rig) error{
		"Init": func(ctx context.Context, r rig) error {
			return r.hostInvoices("paying").Ref("a").Send(ctx, bill{Do: "nothing"})
		},
		"Then": func(ctx context.Context, r rig) error {
			return r.hostInvoices("open").Ref("a").Send(ctx, bill{Do: "inject"})
		},
		"Force": func(ctx context.Context, r rig) error {
			fleet := r.hostInvoices("open")
			err := fleet.Ref("a").Send(context.Background(), bill{Do: "nothing"})
			time.Sleep(time.Second)
			info, _ := fleet.Describe(ctx, "a")
			return errors.Join(err, fleet.Force(ctx, "a", info.Revision, "paying", "a test"))
		},
	} {
		withRig(t, func(r rig) {
			ctx, request := r.tracer.Start(context.Background(), "request")
			defer request.End()
			if err := start(ctx, r); err != nil {
				r.Fatal(err)
			}
			time.Sleep(time.Minute)
			attempts := r.spansNamed("invoice charge")
			if len(attempts) != 2 || attempts[1].SpanContext().TraceID() != request.SpanContext().TraceID() {
				r.Errorf("%s: the activity is not in the sender's trace", by)
			}
		})
	}
}

func TestACallThatFailsAfterOnEventMarksItsDurableSpan(t *testing.T) {
	for do, want := range map[string]string{"refused": "declined", "stop": "stopped", "broken": "panicked"} {
		withRig(t, func(r rig) {
			_, err := machine.Call(context.Background(), r.hostInvoices("open").Ref("a"), func(reply machine.Reply[bool]) bill { return bill{do, reply} })
			status := r.spansNamed("invoice otelheddle_test.bill")[0].Status()
			if err == nil || status.Code != codes.Error || !strings.Contains(status.Description, want) {
				r.Errorf("%s: the call gave %v, and its span has the status %v", do, err, status)
			}
		})
	}
}
