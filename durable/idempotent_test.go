package durable_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/heddle-go/heddle/durable"
	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/task"
)

func askWithID(t *testing.T, to bankRef, id string, request func(machine.Reply[int]) bankEvent) *task.Future[int] {
	return machine.Ask(durable.Idempotent(t.Context(), id), to, request)
}

func answered(t *testing.T, f *task.Future[int], want int) {
	t.Helper()
	n, err := settled(t, f)
	ok(t, err)
	equal(t, n, want)
}

func failed(t *testing.T, f *task.Future[int], want error) {
	t.Helper()
	_, err := settled(t, f)
	is(t, err, want)
}

// spillIDs spends enough ids to move the key's others out of its record.
func spillIDs(t *testing.T, d *bankDriver, key string) {
	for i := range 70 {
		ok(t, d.Ref(key).Send(durable.WithID(t.Context(), fmt.Sprint("filler", i)), note{}))
	}
}

func TestARepeatedCallGetsTheFirstReplyOrError(t *testing.T) {
	d := drive(t, nil)
	a := d.Ref("a")
	for _, between := range []func(){func() {}, d.Crash, func() { spillIDs(t, d, "a") }, func() { ok(t, d.Delete(t.Context(), "a")) }} {
		between()
		answered(t, askWithID(t, a, "deposit", adding(5)), 5)
		failed(t, askWithID(t, a, "withdrawal", adding(-6)), errFunds)
		ok(t, d.Send("a", add{N: 10}))
		failed(t, askWithID(t, a, "deposit", adding(6)), durable.ErrIDReused)
		failed(t, askWithID(t, a, "deposit", awaiting), durable.ErrIDReused)
		failed(t, machine.Ask(durable.WithID(t.Context(), "deposit"), a, adding(5)), durable.ErrDuplicate)
	}
	equal(t, stored(t, d, "a").Data.Balance, 10)
}

func TestAnIDWithNoReplyToKeepIsADuplicate(t *testing.T) {
	d := drive(t, nil)
	a := d.Ref("a")
	ok(t, a.Send(durable.Idempotent(t.Context(), "sent"), add{N: 1}))
	answered(t, machine.Ask(durable.WithID(t.Context(), "plain"), a, adding(1)), 2)
	for _, id := range []string{"sent", "plain"} {
		failed(t, askWithID(t, a, id, adding(1)), durable.ErrDuplicate)
	}
	failed(t, askWithID(t, a, "sent", adding(2)), durable.ErrIDReused)
}

func TestARepeatedCallWaitsForTheFirstWhereverThatIs(t *testing.T) {
	forward := func(r machine.Reply[int]) bankEvent { return transfer{"b", 0, r} }
	for name, c := range map[string]struct {
		frozen  string
		request func(machine.Reply[int]) bankEvent
		release bankEvent
	}{
		"postponed":        {"a", adding(0), moveTo{"open"}},
		"kept in the data": {"", awaiting, add{}},
		"at another key":   {"b", forward, moveTo{"open"}},
	} {
		for _, spilled := range []bool{false, true} {
			t.Run(fmt.Sprint(name, " ", spilled), func(t *testing.T) {
				d := drive(t, nil)
				ok(t, d.Send("a", add{N: 3}))
				ok(t, d.Send("b", add{N: 3}))
				ok(t, d.Send(c.frozen, moveTo{"frozen"}))
				first := askWithID(t, d.Ref("a"), "id", c.request)
				if spilled {
					spillIDs(t, d, "a")
				}
				d.Crash()
				second := askWithID(t, d.Ref("a"), "id", c.request)
				if spilled {
					ok(t, d.Send("a", note{}))
				}
				d.Crash()
				ok(t, d.Send(map[bool]string{true: "b", false: "a"}[c.frozen == "b"], c.release))
				ok(t, d.Send("a", add{N: 100}))
				for _, f := range []*task.Future[int]{first, second, askWithID(t, d.Ref("a"), "id", c.request)} {
					answered(t, f, 3)
				}
			})
		}
	}
}

func TestRepeatsThatWaitGetTheErrorOfACallThatBecomesADeadLetter(t *testing.T) {
	d, fixed := buggy(t, nil)
	ok(t, d.Send("a", moveTo{"frozen"}))
	first, second := askWithID(t, d.Ref("a"), "id", customCall("")), askWithID(t, d.Ref("a"), "id", customCall(""))
	spillIDs(t, d, "a")
	ok(t, d.Send("a", moveTo{"open"}))
	for _, f := range []*task.Future[int]{first, second} {
		_, err := settled(t, f)
		mentions(t, err, "a bug")
	}
	*fixed = true
	answered(t, askWithID(t, d.Ref("a"), "id", customCall("")), 1)
}

func TestTheReplyOfATaskIsKept(t *testing.T) {
	t.Parallel()
	e, _ := embed(t, t.TempDir(), durable.Partitions(1))
	proceed := make(chan struct{})
	f := hostBank(t, e, func(a *account, m bankTurn, ev custom) bankStep {
		a.Balance++
		return m.Keep().StateTask(func(context.Context, func(bankEvent) bool) {
			<-proceed
			ev.Reply.Send(7)
		})
	}, withResume)
	first := askWithID(t, f.Ref("a"), "id", customCall(""))
	second := askWithID(t, f.Ref("a"), "id", customCall(""))
	equal(t, balance(t, f.Ref("a")), 1)
	close(proceed)
	got, err := task.AwaitAll(deadline(t), first, second, askWithID(t, f.Ref("a"), "id", customCall("")))
	ok(t, err)
	equal(t, fmt.Sprint(got), "[7 7 7]")
}

func TestAReplyThatJSONLeavesOutMakesNoOtherEvent(t *testing.T) {
	type event struct {
		First machine.Reply[int] `json:",omitzero"`
		N     int
		Last  machine.Reply[int] `json:",omitzero"`
	}
	d, err := durable.NewDriver(durable.Kind[int, int, event]{Name: "k", Spec: func(string) machine.Spec[int, int, event] {
		return machine.New(0, 0, func(_ *int, m machine.Turn[int, event], _ event) machine.Step[int, event] { return m.Keep() })
	}})
	ok(t, err)
	ctx := durable.Idempotent(t.Context(), "sent")
	ok(t, d.Ref("a").Send(ctx, event{N: 1}))
	for n, want := range map[int]error{1: durable.ErrDuplicate, 2: durable.ErrIDReused} {
		failed(t, machine.Ask(ctx, d.Ref("a"), func(r machine.Reply[int]) event { return event{First: r, N: n} }), want)
		failed(t, machine.Ask(ctx, d.Ref("a"), func(r machine.Reply[int]) event { return event{N: n, Last: r} }), want)
	}
}
