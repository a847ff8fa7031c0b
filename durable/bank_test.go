package durable_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"testing"
	"time"

	"github.com/heddle-go/heddle/durable"
	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/task"
)

// The machine that most tests use: an account that is open, frozen or closed.

type account struct {
	Balance int
	Log     []string             `json:",omitempty"`
	Waiter  machine.Reply[int]   `json:",omitzero"`
	Refs    func(string) bankRef `json:"-"`
}

type (
	bankEvent interface{ bank() }
	bankRef   = machine.Ref[bankEvent]
	bankTurn  = machine.Turn[string, bankEvent]
	bankEntry = machine.Entry[string, bankEvent]
	bankStep  = machine.Step[string, bankEvent]
	bankKind  = durable.Kind[string, account, bankEvent]
	bankFleet = durable.Fleet[string, account, bankEvent]
)

type (
	// add is postponed while the account is frozen, and answers with the balance.
	add struct {
		N     int
		Reply machine.Reply[int]
	}
	// transfer passes its Reply on to the other account.
	transfer struct {
		To    string
		N     int
		Reply machine.Reply[int]
	}
	note   struct{ Text string }
	moveTo struct{ State string }
	remind struct {
		After time.Duration
		Every bool
		Text  string
	}
	// await is answered by the next add.
	await   struct{ Reply machine.Reply[int] }
	closeUp struct{ Fail bool }
	// custom is handled by a function of the test's.
	custom struct {
		Text  string
		Reply machine.Reply[int]
	}
)

func (add) bank()      {}
func (transfer) bank() {}
func (note) bank()     {}
func (moveTo) bank()   {}
func (remind) bank()   {}
func (await) bank()    {}
func (closeUp) bank()  {}
func (custom) bank()   {}

var (
	errFunds = errors.New("insufficient funds")
	errFraud = errors.New("fraud")
)

type hook func(a *account, m bankTurn, ev custom) bankStep

func bank(refs func(string) bankRef, onCustom hook) bankKind {
	return bankKind{
		Name: "account",
		Events: map[string]bankEvent{
			"add": add{}, "transfer": transfer{}, "note": note{}, "move": moveTo{},
			"remind": remind{}, "await": await{}, "close": closeUp{}, "custom": custom{},
		},
		Spec: func(string) machine.Spec[string, account, bankEvent] {
			return machine.New("open", account{Refs: refs}, func(a *account, m bankTurn, ev bankEvent) bankStep {
				if ev, ok := ev.(custom); ok && onCustom != nil {
					return onCustom(a, m, ev)
				}
				return a.handle(m, ev)
			})
		},
	}
}

func (a *account) handle(m bankTurn, ev bankEvent) bankStep {
	switch ev := ev.(type) {
	case add:
		if m.State() == "frozen" {
			return m.Postpone()
		}
		if a.Balance+ev.N < 0 {
			ev.Reply.Fail(fmt.Errorf("short by %d: %w", -a.Balance-ev.N, errFunds))
			break
		}
		a.Balance += ev.N
		ev.Reply.Send(a.Balance)
		a.Waiter.Send(a.Balance)
	case transfer:
		if ev.N > a.Balance {
			ev.Reply.Fail(errFunds)
			break
		}
		a.Balance -= ev.N
		if err := a.Refs(ev.To).Send(m.Context(), add{ev.N, ev.Reply}); err != nil {
			panic(err)
		}
	case note:
		a.Log = append(a.Log, ev.Text)
	case moveTo:
		return m.Transition(ev.State)
	case remind:
		if ev.Every {
			return m.Keep().Every(ev.Text, ev.After, note{ev.Text})
		}
		return m.Keep().NamedTimeout(ev.Text, ev.After, note{ev.Text})
	case await:
		a.Waiter = ev.Reply
	case closeUp:
		if ev.Fail {
			return m.Fail(fmt.Errorf("closed: %w", errFraud))
		}
		return m.Stop()
	default:
		return m.Unhandled()
	}
	return m.Keep()
}

func adding(n int) func(machine.Reply[int]) bankEvent {
	return func(r machine.Reply[int]) bankEvent { return add{n, r} }
}

func customCall(text string) func(machine.Reply[int]) bankEvent {
	return func(r machine.Reply[int]) bankEvent { return custom{text, r} }
}

func awaiting(r machine.Reply[int]) bankEvent { return await{r} }

// patience bounds waits that only a bug should exhaust.
const patience = 60 * time.Second

func deadline(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	t.Cleanup(cancel)
	return ctx
}

// open returns a scope that ends with the test, if not before.
func open(t testing.TB) *task.Scope {
	logger := slog.New(slog.DiscardHandler)
	if testing.Verbose() {
		logger = slog.New(slog.NewTextHandler(t.Output(), nil))
	}
	s := task.Open(context.Background(), task.Logger(logger))
	t.Cleanup(func() { shut(t, s) })
	return s
}

func shut(t testing.TB, s *task.Scope) {
	t.Helper()
	if err := s.Close(); err != nil {
		t.Error(err)
	}
}

func embed(t testing.TB, dir string, opts ...durable.Option) (*durable.Engine, *task.Scope) {
	t.Helper()
	s := open(t)
	e, err := durable.Embedded(s, dir, append([]durable.Option{durable.Partitions(4)}, opts...)...)
	ok(t, err)
	return e, s
}

func client(t testing.TB, e *durable.Engine) *bankFleet {
	t.Helper()
	f, err := durable.Client(e, bank(nil, nil))
	ok(t, err)
	return f
}

func hostBank(t testing.TB, e *durable.Engine, onCustom hook, adjust ...func(*bankKind)) *bankFleet {
	t.Helper()
	k := bank(client(t, e).Ref, onCustom)
	for _, f := range adjust {
		f(&k)
	}
	f, err := durable.Host(e, k)
	ok(t, err)
	return f
}

// solo is a bank on an embedded engine of its own.
func solo(t testing.TB, onCustom hook, opts ...durable.Option) *bankFleet {
	t.Helper()
	e, _ := embed(t, t.TempDir(), opts...)
	return hostBank(t, e, onCustom)
}

func ok(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func is(t testing.TB, err error, targets ...error) {
	t.Helper()
	for _, target := range targets {
		if !errors.Is(err, target) {
			t.Fatalf("got error %v, want %v", err, target)
		}
	}
}

func equal[T comparable](t testing.TB, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("got %.300v, want %.300v", fmt.Sprint(got), fmt.Sprint(want))
	}
}

func send(t testing.TB, to bankRef, evs ...bankEvent) {
	t.Helper()
	for _, ev := range evs {
		ok(t, to.Send(deadline(t), ev))
	}
}

// balance also waits for all that the account was sent before.
func balance(t testing.TB, of bankRef) int {
	t.Helper()
	n, err := machine.Call(deadline(t), of, adding(0))
	ok(t, err)
	return n
}

func load(t testing.TB, f *bankFleet, key string) durable.Record[string, account] {
	t.Helper()
	rec, err := f.Load(deadline(t), key)
	ok(t, err)
	return rec
}

// eventually polls for what another process or the server does unannounced.
func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for start := time.Now(); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Since(start) > patience {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func awaitLog(t testing.TB, f *bankFleet, key, want string) {
	t.Helper()
	eventually(t, "the log is "+want, func() bool {
		rec, _ := f.Load(deadline(t), key)
		return fmt.Sprint(rec.Data.Log) == want
	})
}

func deadLetters(t testing.TB, f *bankFleet) (all []durable.DeadLetter) {
	t.Helper()
	for d, err := range f.DeadLetters(deadline(t)) {
		ok(t, err)
		all = append(all, d)
	}
	return all
}

func receive[T any](t testing.TB, c <-chan T) T {
	t.Helper()
	select {
	case v := <-c:
		return v
	case <-time.After(patience):
		t.Fatal("gave up waiting on a channel")
		panic("unreachable")
	}
}
