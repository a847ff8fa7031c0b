package durable_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/heddle-go/heddle/durable"
	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/internal/testonly/conformance"
	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/task"
)

type traceDriver = durable.Driver[string, conformance.Uses, string]

func TestConformance(t *testing.T) {
	t.Parallel()
	for i, s := range conformance.Machines(t) {
		if !s.Busy() {
			t.Run(s.Name, func(t *testing.T) {
				replay(t, &s, (*traceDriver).Crash)
				if i%4 == 0 { // and as a machine that stays in memory
					replay(t, &s, func(*traceDriver) {})
				}
			})
		}
	}
}

// replay plays a trace on a new Driver, which it first passes to each of setUp.
func replay(t *testing.T, s *conformance.Scenario, afterStep func(*traceDriver), setUp ...func(*traceDriver)) {
	// The traces begin with a machine that has started. An event that is unhandled
	// creates one, and commits nothing more.
	const create = "create"
	var (
		d     *traceDriver
		start time.Time
		trace []string
	)
	d, err := durable.NewDriver(durable.Kind[string, conformance.Uses, string]{
		Name: "scenario",
		Spec: func(string) machine.Spec[string, conformance.Uses, string] {
			spec := s.Spec(func(entry string) { trace = append(trace, fmt.Sprint(d.Now().Sub(start).Milliseconds(), " ", entry)) })
			onEvent := spec.OnEvent
			spec.OnEvent = func(u *conformance.Uses, m machine.Turn[string, string], ev string) machine.Step[string, string] {
				if ev == create {
					return m.Unhandled()
				}
				return onEvent(u, m, ev)
			}
			return spec
		},
	})
	ok(t, err)
	for _, f := range setUp {
		f(d)
	}
	start = d.Now()
	send := func(events []string) { ok(t, d.Send("key", events...)) }
	d.AfterCommit(func() { afterStep(d) })
	send([]string{create})
	s.Play(send, d.Advance)
	conformance.Check(t, trace, s.Trace)
}

type bankDriver = durable.Driver[string, account, bankEvent]

func drive(t testing.TB, onCustom hook, adjust ...func(*machine.Spec[string, account, bankEvent])) (d *bankDriver) {
	t.Helper()
	k := bank(func(key string) bankRef { return d.Ref(key) }, onCustom)
	plain := k.Spec
	k.Spec = func(key string) machine.Spec[string, account, bankEvent] {
		spec := plain(key)
		for _, f := range adjust {
			f(&spec)
		}
		return spec
	}
	resumable(func(context.Context, func(bankEvent) bool) {})(&k)
	d, err := durable.NewDriver(k)
	ok(t, err)
	return d
}

func stored(t testing.TB, d *bankDriver, key string) durable.Record[string, account] {
	t.Helper()
	rec, err := d.Load(key)
	ok(t, err)
	return rec
}

// settled returns the result of a call that must have one by now.
func settled(t testing.TB, f *task.Future[int]) (int, error) {
	t.Helper()
	select {
	case <-f.Done():
	default:
		t.Fatal("the call is still open")
	}
	return f.Await(t.Context())
}

func TestAStoppedKeyIsFinal(t *testing.T) {
	d := drive(t, nil, func(s *machine.Spec[string, account, bankEvent]) {
		s.OnDrop = func(a *account, ev bankEvent) { a.Log = append(a.Log, fmt.Sprintf("%T", ev)) }
		s.OnStop = func(a *account, ctx context.Context, state string, reason error) {
			a.Waiter.Send(1) // too late
			_ = a.Refs("heir").Send(ctx, note{fmt.Sprint(state, " ", reason)})
		}
	})
	ok(t, d.Send("a", remind{After: time.Second, Text: "never"}, moveTo{"frozen"}))
	kept, postponed := machine.Ask(t.Context(), d.Ref("a"), awaiting), machine.Ask(t.Context(), d.Ref("a"), adding(1))
	d.Crash()
	ok(t, d.Send("a", closeUp{Fail: true}))
	d.Crash()
	d.Advance(time.Hour)
	for _, call := range []*task.Future[int]{kept, postponed, machine.Ask(t.Context(), d.Ref("a"), adding(1))} {
		_, err := settled(t, call)
		is(t, err, machine.ErrStopped, errFraud)
	}
	rec := stored(t, d, "a")
	equal(t, fmt.Sprint(rec.Final, rec.Data.Log, rec.Err), "true [durable_test.add] closed: fraud")
	equal(t, fmt.Sprint(stored(t, d, "heir").Data.Log), "[frozen closed: fraud]")
	equal(t, len(d.DeadLetters()), 1)

	ok(t, d.Delete(t.Context(), "a"))
	ok(t, d.Send("a", add{N: 1}, closeUp{}))
	rec = stored(t, d, "a")
	equal(t, fmt.Sprint(rec.Final, rec.Data.Balance, rec.Err), "true 1 <nil>")
}

func TestACallThatIsPassedOnOutlivesTheStop(t *testing.T) {
	d := drive(t, func(a *account, m bankTurn, ev custom) bankStep {
		_ = a.Refs("b").Send(m.Context(), add{7, ev.Reply})
		return m.Fail(fmt.Errorf("someone else's: %w", machine.ErrUnhandled))
	})
	n, err := settled(t, machine.Ask(t.Context(), d.Ref("a"), customCall("")))
	ok(t, err)
	equal(t, n, 7)
	equal(t, stored(t, d, "a").Final, true)
}

func TestAReplayedEventThatPanicsIsTheDeadLetter(t *testing.T) {
	d := drive(t, func(_ *account, m bankTurn, _ custom) bankStep {
		if m.State() == "frozen" {
			return m.Postpone()
		}
		panic("boom")
	})
	ok(t, d.Send("a", moveTo{"frozen"}, add{N: 1}, custom{}, add{N: 2}, custom{}, moveTo{"open"}))
	rec := stored(t, d, "a")
	equal(t, fmt.Sprint(rec.State, rec.Data.Balance), "open3")
	dead := d.DeadLetters()
	equal(t, len(dead), 2)
	equal(t, dead[0].Event.Name+dead[1].Event.Name, "customcustom")
}

func TestATimeoutThatPanicsIsADeadLetterAndEveryGoesOn(t *testing.T) {
	d := drive(t, func(_ *account, m bankTurn, ev custom) bankStep {
		if ev.Text == "arm" {
			return m.Keep().Every("\xff", 2*time.Second, custom{}).StateTimeout(time.Second, custom{}).NamedTimeout("\xfe", 5*time.Second, note{"fine"})
		}
		panic("boom")
	})
	ok(t, d.Send("a", custom{Text: "arm"}))
	d.Advance(6 * time.Second)
	equal(t, len(d.DeadLetters()), 4)
	equal(t, fmt.Sprint(stored(t, d, "a").Data.Log), "[fine]")
}

func TestInitThatFailsOrPanics(t *testing.T) {
	d := drive(t, nil, func(s *machine.Spec[string, account, bankEvent]) {
		s.Init = func(_ *account, m bankEntry) bankStep { return m.Fail(errFraud) }
		s.OnStop = func(*account, context.Context, string, error) { t.Error("OnStop ran") }
	})
	ok(t, d.Send("a", add{}))
	is(t, stored(t, d, "a").Err, errFraud)
	equal(t, len(d.DeadLetters()), 1)

	for mistake, init := range map[string]func(bankEntry){"m.Scope": func(m bankEntry) { m.Scope() }, "m.Process": func(m bankEntry) { m.Process() }} {
		d = drive(t, nil, func(s *machine.Spec[string, account, bankEvent]) {
			s.Init = func(_ *account, m bankEntry) bankStep { init(m); return m.Keep() }
		})
		ok(t, d.Send("a", add{}))
		_, err := d.Load("a")
		is(t, err, durable.ErrNotFound)
		mentions(t, d.DeadLetters()[0].Err, mistake)
	}
}

func TestMaxPostponedFailsTheCallInHand(t *testing.T) {
	d := drive(t, nil, func(s *machine.Spec[string, account, bankEvent]) { s.MaxPostponed = 1 })
	ok(t, d.Send("a", moveTo{"frozen"}, add{N: 1}))
	d.Crash()
	_, err := settled(t, machine.Ask(t.Context(), d.Ref("a"), adding(2)))
	is(t, err, machine.ErrTooManyPostponed)
	ok(t, d.Send("a", moveTo{"open"}))
	equal(t, stored(t, d, "a").Data.Balance, 1)
}

func TestADriverRecordsAndResumesTasks(t *testing.T) {
	work := func(context.Context, func(bankEvent) bool) { t.Error("a task ran") }
	start := func(_ *account, m bankTurn, _ custom) bankStep {
		return m.Keep().StateTask(work).NamedTask("other", work)
	}
	d := drive(t, start)
	ok(t, d.Send("a", custom{}))
	ok(t, errors.Join(d.Emit("a", "", note{"1"}), d.Emit("a", "other", note{"2"}), d.Emit("a", "", moveTo{"next"})))
	is(t, d.Emit("a", "", note{}), durable.ErrNotFound)
	d.Crash()
	equal(t, fmt.Sprint(stored(t, d, "a").Data.Log, d.Tasks("a")), `[1 2 lost["other"]] [job]`)

	d, err := durable.NewDriver(bank(nil, start))
	ok(t, err)
	ok(t, d.Send("a", custom{}))
	mentions(t, d.DeadLetters()[0].Err, "no Resume")
}

func TestAnIDIsForgottenAfterADay(t *testing.T) {
	d := drive(t, nil)
	for _, step := range []struct {
		wait time.Duration
		want int
	}{{0, 100}, {24*time.Hour - 1, 100}, {1, 200}, {time.Hour, 200}} {
		d.Advance(step.wait)
		for i := range 100 {
			ok(t, d.Ref("a").Send(durable.WithID(t.Context(), fmt.Sprint(i)), add{N: 1}))
		}
		d.Crash()
		equal(t, stored(t, d, "a").Data.Balance, step.want)
	}
}

func TestLoadingDoesNotBringBackInitialData(t *testing.T) {
	type data struct {
		Stock map[string]float64
		Count int  `json:",omitempty"`
		seen  *int `json:"-"`
	}
	seen, shared := 0, map[string]float64{"a": 1, "b": 2}
	d, err := durable.NewDriver(durable.Kind[int, data, string]{Name: "stock", Spec: func(string) machine.Spec[int, data, string] {
		return machine.New(0, data{shared, 5, &seen}, func(d *data, m machine.Turn[int, string], ev string) machine.Step[int, string] {
			if delete(d.Stock, ev); ev == "NaN" {
				d.Stock["b"] = math.NaN()
			} else if ev == "a" {
				d.Count = 0
			}
			*d.seen++
			return m.Keep()
		})
	}})
	ok(t, err)
	ok(t, d.Send("k", "a"))
	d.Crash()
	ok(t, d.Send("k", "NaN", "nothing"))
	rec, err := d.Load("k")
	ok(t, err)
	equal(t, fmt.Sprint(rec.Data.Stock, rec.Data.Count, seen, len(shared)), "map[b:2] 0 3 2")
	mentions(t, d.DeadLetters()[0].Err, "NaN")
}

func TestKindsThatMakeNoSenseAreRefused(t *testing.T) {
	type spec = machine.Spec[string, account, bankEvent]
	with := func(change func(*spec)) func(*bankKind) {
		return func(k *bankKind) {
			s := k.Spec("")
			change(&s)
			k.Spec = func(string) spec { return s }
		}
	}
	for want, spoil := range map[string]func(*bankKind){
		"Kind.Name":        func(k *bankKind) { k.Name = "" },
		"must list":        func(k *bankKind) { k.Events = nil },
		"is nil":           func(k *bankKind) { k.Events["x"] = nil },
		"as both":          func(k *bankKind) { k.Events["x"] = add{} },
		"secret.pin":       func(k *bankKind) { k.Events["x"] = secret{pin: 1} },
		"Spec.OnEvent":     with(func(s *spec) { s.OnEvent = nil }),
		"Spec.Name":        with(func(s *spec) { s.Name = machine.NewName[bankEvent]("") }),
		"Spec.On ":         with(func(s *spec) { s.On = machine.Inline }),
		"Spec.Mailbox":     with(func(s *spec) { s.Mailbox = 1 }),
		"Spec.InitTimeout": with(func(s *spec) { s.InitTimeout = 1 }),
		"Spec.TrapExits":   with(func(s *spec) { s.TrapExits = true }),
		"Spec.Unlinked":    with(func(s *spec) { s.Unlinked = true }),
	} {
		k := bank(nil, nil)
		spoil(&k)
		_, err := durable.NewDriver(k)
		mentions(t, err, want)
	}
}

type secret struct{ pin int }

func (secret) bank() {}

// FuzzDecode gives any bytes to the decoders of stored messages. Those that pass
// for a record are then run, which may make dead letters but must neither panic
// nor store a record that cannot be read.
func FuzzDecode(f *testing.F) {
	d := drive(f, func(_ *account, m bankTurn, _ custom) bankStep {
		work := func(context.Context, func(bankEvent) bool) {}
		return m.Keep().StateTask(work).NamedTask("job", work).StateTimeout(time.Second, add{}).EventTimeout(time.Minute, closeUp{})
	})
	for _, ev := range []bankEvent{add{N: 1}, moveTo{"frozen"}, add{N: 2}, remind{time.Second, true, "tick"}, custom{}, closeUp{Fail: true}} {
		ok(f, d.Ref("a").Send(durable.WithID(f.Context(), fmt.Sprint(ev)), ev))
		machine.Ask(f.Context(), d.Ref("a"), awaiting)
		f.Add(d.Stored("a"))
	}
	f.Add([]byte(`{"key":"YQ==","name":"add","body":{"N":1,"Reply":"driver.1"},"calls":["driver.1"],"id":"x"}`))
	f.Add([]byte(`{"key":"YQ==","op":"wake","at":1}`))
	f.Add([]byte(`{"format":1,"key":"","event":{"body":1},"error":{"text":"x","wraps":["y"]},"time":1}`))
	f.Add([]byte(`{"format":3}`))

	f.Fuzz(func(t *testing.T, data []byte) {
		_, _ = format.Decode[format.DeadLetter](data)
		_, _ = format.Decode[format.SpilledID](data)
		d := drive(t, nil)
		if m, err := format.Decode[format.Message](data); err == nil {
			d.Deliver(&m)
		}
		if _, err := format.Decode[format.Record](data); err != nil {
			if !errors.Is(err, durable.ErrNewer) && !strings.Contains(err.Error(), "malformed") {
				t.Fatal(err)
			}
			return
		}
		d.Plant("a", data)
		_, _ = d.Load("a")
		ok(t, d.Send("a", note{}, moveTo{"open"}))
		d.Advance(100) // any longer, and a tiny period would take for ever
		d.Crash()
		ok(t, d.Send("a", add{N: 1}, closeUp{}))
		_, err := format.Decode[format.Record](d.Stored("a"))
		ok(t, err)
	})
}
