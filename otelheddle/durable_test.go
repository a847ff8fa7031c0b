package otelheddle_test

import (
	"context"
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
