package otelheddle_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/baggage"
	"go.opentelemetry.io/otel/codes"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/otelheddle"
	"github.com/heddle-go/heddle/supervisor"
	"github.com/heddle-go/heddle/task"
)

type (
	turn = machine.Turn[string, any]
	step = machine.Step[string, any]

	goTo  struct{ state string }
	query struct{ reply machine.Reply[int] }
	do    func(turn) step
)

func newQuery(r machine.Reply[int]) any { return query{r} }

// A rig is an instrumented scope, in a bubble, with the real SDK behind it.
type rig struct {
	*testing.T
	scope  *task.Scope
	spans  *tracetest.SpanRecorder
	tracer trace.Tracer
	reader *sdkmetric.ManualReader
}

func withRig(t *testing.T, test func(r rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := rig{T: t, spans: tracetest.NewSpanRecorder(), reader: sdkmetric.NewManualReader()}
		traces := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(r.spans))
		meters := otelheddle.WithMeterProvider(sdkmetric.NewMeterProvider(sdkmetric.WithReader(r.reader), sdkmetric.WithCardinalityLimit(0)))
		r.tracer = traces.Tracer("test")
		r.scope = task.Open(context.Background(), task.Label("app"), task.Logger(slog.New(slog.DiscardHandler)),
			otelheddle.Instrument(otelheddle.WithTracerProvider(traces), meters))
		if _, err := otelheddle.RegisterGauges(r.scope, meters); err != nil {
			t.Fatal(err)
		}
		defer func() {
			_ = r.scope.Close()
			if started, ended := len(r.spans.Started()), len(r.spans.Ended()); started != ended {
				t.Errorf("%d spans were started, and %d ended", started, ended)
			}
		}()
		test(r)
	})
}

// start runs a machine that answers queries only when it is "ready".
func (r rig) start(label string, maxPostponed int) *machine.Machine[string, int, any] {
	spec := machine.New("down", 0, func(_ *int, m turn, ev any) step {
		switch ev := ev.(type) {
		case goTo:
			return m.Transition(ev.state)
		case do:
			return ev(m)
		case query:
			if m.State() != "ready" {
				return m.Postpone()
			}
			_, span := r.tracer.Start(m.Context(), "lookup"+baggage.FromContext(m.Context()).Member("tenant").Value())
			span.End()
			ev.reply.Send(1)
			return m.Keep()
		}
		return m.Unhandled()
	})
	spec.Label, spec.MaxPostponed, spec.Unlinked = label, maxPostponed, true
	m, err := machine.Start(r.scope, spec)
	if err != nil {
		r.Fatal(err)
	}
	return m
}

func (r rig) send(ctx context.Context, to machine.Ref[any], events ...any) {
	for _, ev := range events {
		if err := to.Send(ctx, ev); err != nil {
			r.Fatal(err)
		}
	}
	synctest.Wait()
}

func (r rig) span(name string) sdktrace.ReadOnlySpan {
	r.Helper()
	synctest.Wait()
	found := slices.DeleteFunc(r.spans.Ended(), func(s sdktrace.ReadOnlySpan) bool { return s.Name() != name })
	if len(found) != 1 {
		r.Fatalf("%d spans are named %q, want 1", len(found), name)
	}
	return found[0]
}

// series returns a metric's sums or counts, by the values of their attributes in
// the order of the keys.
func (r rig) series(name string) map[string]int64 {
	synctest.Wait()
	var collected metricdata.ResourceMetrics
	if err := r.reader.Collect(context.Background(), &collected); err != nil {
		r.Fatal(err)
	}
	key := func(set attribute.Set) string {
		var values []string
		for _, kv := range set.ToSlice() {
			values = append(values, kv.Value.AsString())
		}
		return strings.Join(values, " ")
	}
	got := map[string]int64{}
	for _, m := range collected.ScopeMetrics[0].Metrics {
		if m.Name != name {
			continue
		}
		switch data := m.Data.(type) {
		case metricdata.Sum[int64]:
			for _, p := range data.DataPoints {
				got[key(p.Attributes)] = p.Value
			}
		case metricdata.Histogram[float64]:
			for _, p := range data.DataPoints {
				got[key(p.Attributes)] = int64(p.Count)
			}
		}
	}
	return got
}

func (r rig) wantSeries(name, want string) {
	r.Helper()
	if got := fmt.Sprint(r.series(name)); got != "map["+want+"]" {
		r.Errorf("%s = %s, want %s", name, got, want)
	}
}

func TestSpanFollowsCallAcrossPostponement(t *testing.T) {
	withRig(t, func(r rig) {
		m := r.start("db-17", 0)
		bag, _ := baggage.Parse("tenant=-acme")
		ctx, request := r.tracer.Start(baggage.ContextWithBaggage(context.Background(), bag), "request")
		r.scope.Go(func(bare context.Context) error {
			time.Sleep(time.Second)
			r.send(bare, m, goTo{"dialing"})
			time.Sleep(time.Second)
			return m.Send(bare, goTo{"ready"})
		})
		if _, err := machine.Call(ctx, m, newQuery); err != nil {
			r.Fatal(err)
		}
		request.End()

		span := r.span("db-* otelheddle_test.query")
		if span.Parent().SpanID() != request.SpanContext().SpanID() || span.SpanKind() != trace.SpanKindServer {
			r.Errorf("the call's span has parent %v and kind %v", span.Parent(), span.SpanKind())
		}
		if took := span.EndTime().Sub(span.StartTime()); took != 2*time.Second {
			r.Errorf("it lasted %v, want the 2s that the caller waited", took)
		}
		var events []string
		for _, e := range span.Events() {
			events = append(events, e.Name+" "+e.Attributes[0].Value.AsString())
		}
		if want := []string{"postponed down", "replayed dialing", "postponed dialing", "replayed ready"}; !slices.Equal(events, want) {
			r.Errorf("events = %q, want %q", events, want)
		}
		if r.span("lookup-acme").Parent().SpanID() != span.SpanContext().SpanID() {
			r.Error("the handler's own span is not a child of the call's")
		}
		if n := len(r.spans.Ended()); n != 3 {
			r.Errorf("%d spans, want none for sends outside a trace", n)
		}
	})
}

func TestPostponedCallsKeepTheirOwnTraces(t *testing.T) {
	withRig(t, func(r rig) {
		m := r.start("db", 0)
		var want []trace.TraceID
		for range 5 {
			ctx, request := r.tracer.Start(context.Background(), "request")
			defer request.End()
			want = append(want, request.SpanContext().TraceID())
			machine.Ask(ctx, m, newQuery)
		}
		r.send(context.Background(), m, goTo{"ready"})
		var got []trace.TraceID
		for _, s := range r.spans.Ended() {
			if s.Name() == "lookup" {
				got = append(got, s.SpanContext().TraceID())
			}
		}
		if !slices.Equal(got, want) {
			r.Errorf("the handler ran in traces %v, want %v", got, want)
		}
	})
}

func TestTraceGoesOnThroughASecondMachine(t *testing.T) {
	withRig(t, func(r rig) {
		front, back := r.start("front", 0), r.start("back", 0)
		r.send(context.Background(), back, goTo{"ready"})
		ctx, request := r.tracer.Start(context.Background(), "request")
		defer request.End()
		r.send(ctx, front, do(func(m turn) step {
			if _, err := machine.Call(m.Context(), back, newQuery); err != nil {
				r.Error(err)
			}
			if _, err := machine.Call(m.Context(), front, newQuery); !errors.Is(err, machine.ErrCallCycle) {
				r.Errorf("a call to itself returned %v under tracing", err)
			}
			return m.Keep()
		}))
		if r.span("back otelheddle_test.query").Parent().SpanID() != r.span("front otelheddle_test.do").SpanContext().SpanID() {
			r.Error("the second machine's span is not a child of the first's")
		}
	})
}

func TestSpansOfLostEventsEndInError(t *testing.T) {
	for name, c := range map[string]struct {
		span, status string
		act          func(r rig, ctx context.Context, m *machine.Machine[string, int, any])
	}{
		"postponed at the stop": {"m otelheddle_test.query", "dropped", func(_ rig, ctx context.Context, m *machine.Machine[string, int, any]) {
			machine.Ask(ctx, m, newQuery)
			_ = m.Stop(ctx)
		}},
		"too many postponed": {"m otelheddle_test.do", "dropped", func(r rig, ctx context.Context, m *machine.Machine[string, int, any]) {
			r.send(context.Background(), m, query{})
			r.send(ctx, m, do(turn.Postpone))
		}},
		"still in the mailbox": {"m otelheddle_test.goTo", "dropped", func(r rig, ctx context.Context, m *machine.Machine[string, int, any]) {
			_ = m.Suspend(ctx)
			r.send(ctx, m, goTo{"ready"})
			m.Kill()
		}},
		"panic": {"m otelheddle_test.do", "panicked", func(r rig, ctx context.Context, m *machine.Machine[string, int, any]) {
			r.send(ctx, m, do(func(turn) step { panic("boom") }))
		}},
		"unhandled": {"m string", "unhandled", func(r rig, ctx context.Context, m *machine.Machine[string, int, any]) {
			r.send(ctx, m, "hunter2")
		}},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(r rig) {
				ctx, request := r.tracer.Start(context.Background(), "request")
				defer request.End()
				c.act(r, ctx, r.start("m", 1))
				status := r.span(c.span).Status()
				if status.Code != codes.Error || !strings.Contains(status.Description, c.status) || strings.Contains(status.Description, "hunter2") {
					r.Errorf("status = %+v, want an error with %q and no payload", status, c.status)
				}
			})
		})
	}
}

func TestMetricsCountWhatHappens(t *testing.T) {
	withRig(t, func(r rig) {
		ctx := context.Background()
		a, b := r.start("conn-1", 0), r.start("conn-2", 0)
		r.send(ctx, a, query{}, goTo{"ready"})
		r.send(ctx, b, query{})
		_ = b.Suspend(ctx)
		r.send(ctx, b, query{}, query{})
		r.scope.Go(func(ctx context.Context) error { return task.Sleep(ctx, time.Second) })

		r.wantSeries("heddle.machine.event.duration", "otelheddle_test.goTo conn-* handled:1 otelheddle_test.query conn-* handled:1 otelheddle_test.query conn-* postponed:2")
		r.wantSeries("heddle.machine.transitions", "conn-* down ready:1")
		r.wantSeries("heddle.machine.count", "conn-* down:1 conn-* ready:1")
		r.wantSeries("heddle.machine.mailbox", "conn-*:2")
		r.wantSeries("heddle.machine.postponed", "conn-*:1")
		r.wantSeries("heddle.scope.tasks.started", "app:1")
		r.wantSeries("heddle.scope.tasks.running", "app:1")

		_ = a.Stop(ctx)
		b.Kill()
		r.wantSeries("heddle.machine.stops", "conn-* failed:1 conn-* normal:1")
		r.wantSeries("heddle.machine.drops", "otelheddle_test.query conn-*:3")
		r.wantSeries("heddle.machine.count", "")
	})
}

func TestRestartsAreCounted(t *testing.T) {
	withRig(t, func(r rig) {
		runs := 0
		_, err := supervisor.Start(r.scope, supervisor.Spec{Label: "top", Children: []supervisor.Child{
			supervisor.Func("feed-7", func(ctx context.Context) error {
				if runs++; runs > 2 {
					<-ctx.Done()
				}
				return nil
			}),
		}})
		if err != nil {
			r.Fatal(err)
		}
		r.wantSeries("heddle.supervisor.restarts", "feed-* top:2")
	})
}

func TestMetricsHaveBoundedCardinality(t *testing.T) {
	withRig(t, func(r rig) {
		ctx := context.Background()
		counter := r.start("counter", 0)
		for i := range 500 {
			r.send(ctx, counter, goTo{fmt.Sprint("n", i)})
		}
		r.send(ctx, r.start("door", 0), goTo{"open"})
		got := r.series("heddle.machine.transitions")
		if len(got) != 102 || got["counter _OTHER _OTHER"] != 400 || got["door down open"] != 1 {
			r.Errorf("a machine with endless states crowded out another: %d series", len(got))
		}

		for i := range 1500 {
			r.send(ctx, r.start("user-"+string(rune(0x4e00+i)), 0), goTo{"open"})
		}
		for name, want := range map[string]int64{"heddle.machine.transitions": 2001, "heddle.machine.event.duration": 2001, "heddle.machine.count": 1502} {
			got, total := r.series(name), int64(0)
			for _, n := range got {
				total += n
			}
			if len(got) != 1001 || total != want {
				r.Errorf("%s has %d series that add up to %d, want 1001 and %d", name, len(got), total, want)
			}
		}
	})
}

// wantError checks the status of a span, and its attribute error.type.
func (r rig) wantError(span sdktrace.ReadOnlySpan, description, errorType string) {
	r.Helper()
	attributes := attribute.NewSet(span.Attributes()...)
	got, _ := attributes.Value("error.type")
	if span.Status() != (sdktrace.Status{Code: codes.Error, Description: description}) || got.AsString() != errorType {
		r.Errorf("span %q has status %v and error.type %q", span.Name(), span.Status(), got.AsString())
	}
}

type declined struct{}

func (declined) Error() string { return "declined" }

func TestAFailedReplyMarksItsSpan(t *testing.T) {
	withRig(t, func(r rig) {
		ctx := context.Background()
		machine.Ask(ctx, r.start("prompt", 0), func(reply machine.Reply[int]) any {
			return do(func(m turn) step {
				reply.Fail(fmt.Errorf("card: %w", declined{}))
				return m.Keep()
			})
		})
		r.wantError(r.span("prompt otelheddle_test.do"), "card: declined", "otelheddle_test.declined")

		var kept machine.Reply[int]
		machine.Ask(ctx, r.start("slow", 0), func(reply machine.Reply[int]) any {
			kept = reply
			return do(turn.Keep)
		})
		time.Sleep(time.Second)
		kept.Fail(declined{})
		span := r.span("slow otelheddle_test.do")
		r.wantError(span, "declined", "otelheddle_test.declined")
		if took := span.EndTime().Sub(span.StartTime()); took != time.Second {
			r.Errorf("the span lasted %v, want the second until its reply", took)
		}
	})
}
