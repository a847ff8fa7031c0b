package durable_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/heddle-go/heddle/durable"
	"github.com/heddle-go/heddle/machine"
)

// buggy returns a driver whose custom events add 1, but panic until *fixed is set.
// One with the text "arm" returns the step that arm makes instead.
func buggy(t *testing.T, arm func(bankTurn) bankStep) (d *bankDriver, fixed *bool) {
	fixed = new(bool)
	return drive(t, func(a *account, m bankTurn, ev custom) bankStep {
		switch {
		case ev.Text == "arm":
			return arm(m)
		case m.State() == "frozen":
			return m.Postpone()
		case !*fixed:
			panic("a bug")
		}
		a.Balance++
		ev.Reply.Send(a.Balance)
		return m.Keep()
	}), fixed
}

func retryAll(t *testing.T, d *bankDriver, want int) {
	t.Helper()
	dead := d.DeadLetters()
	equal(t, len(dead), want)
	for _, letter := range dead {
		ok(t, d.Retry(letter.ID))
	}
}

func TestADeadLetterDoesNotSpendItsID(t *testing.T) {
	for name, withID := range map[string]func(context.Context, string) context.Context{"WithID": durable.WithID, "Idempotent": durable.Idempotent} {
		for _, postponed := range []bool{false, true} {
			t.Run(fmt.Sprint(name, " ", postponed), func(t *testing.T) {
				d, fixed := buggy(t, nil)
				ctx := withID(t.Context(), "id")
				if postponed {
					ok(t, d.Send("a", moveTo{"frozen"}))
				}
				first := machine.Ask(ctx, d.Ref("a"), customCall(""))
				for i := range 100 { // so that the id is spilled
					ok(t, d.Ref("a").Send(durable.WithID(t.Context(), fmt.Sprint(i)), note{}))
				}
				ok(t, d.Send("a", moveTo{"open"}))
				_, err := settled(t, first)
				mentions(t, err, "a bug")

				*fixed = true
				d.Crash()
				n, err := settled(t, machine.Ask(ctx, d.Ref("a"), customCall("")))
				ok(t, err)
				equal(t, n, 1)
				retryAll(t, d, 1)
				equal(t, stored(t, d, "a").Data.Balance, 1)
				equal(t, len(d.DeadLetters()), 0)
			})
		}
	}
}

func TestARetryThatCommitsSpendsTheID(t *testing.T) {
	d, fixed := buggy(t, nil)
	ctx := durable.WithID(t.Context(), "id")
	ok(t, errors.Join(d.Ref("a").Send(ctx, custom{}), d.Ref("a").Send(ctx, custom{})))
	*fixed = true
	retryAll(t, d, 2)
	_, err := settled(t, machine.Ask(ctx, d.Ref("a"), customCall("")))
	is(t, err, durable.ErrDuplicate)
	equal(t, stored(t, d, "a").Data.Balance, 1)
}

func TestARetriedTimeoutFiresOnlyIfNothingWouldHaveCancelledIt(t *testing.T) {
	state := func(m bankTurn) bankStep { return m.Keep().StateTimeout(time.Minute, custom{}) }
	quiet := func(m bankTurn) bankStep { return m.Keep().EventTimeout(time.Minute, custom{}) }
	named := func(m bankTurn) bankStep { return m.Keep().NamedTimeout("n", time.Minute, custom{}) }
	every := func(m bankTurn) bankStep { return m.Keep().Every("n", time.Minute, custom{}) }
	for name, c := range map[string]struct {
		arm     func(bankTurn) bankStep
		between []bankEvent
		want    int
	}{
		"state, stayed":        {state, []bankEvent{note{}}, 1},
		"state, left":          {state, []bankEvent{moveTo{"paid"}}, 0},
		"state, left and back": {state, []bankEvent{moveTo{"paid"}, moveTo{"open"}}, 0},
		"state, replaced":      {state, []bankEvent{custom{Text: "arm"}}, 0},
		"event, still quiet":   {quiet, nil, 1},
		"event, broken":        {quiet, []bankEvent{note{}}, 0},
		"named, other state":   {named, []bankEvent{moveTo{"paid"}}, 1},
		"named, replaced":      {named, []bankEvent{remind{After: time.Hour, Text: "n"}}, 0},
		"every, running":       {every, []bankEvent{moveTo{"paid"}}, 1},
		"every, replaced":      {every, []bankEvent{custom{Text: "arm"}}, 0},
		"stopped":              {named, []bankEvent{closeUp{}}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			d, fixed := buggy(t, c.arm)
			ok(t, d.Send("a", custom{Text: "arm"}))
			d.Advance(time.Minute)
			retryAll(t, d, 1) // it fails again, and is still a timeout
			d.Crash()
			ok(t, d.Send("a", c.between...))
			*fixed = true
			retryAll(t, d, 1)
			equal(t, stored(t, d, "a").Data.Balance, c.want)
			equal(t, len(d.DeadLetters()), 0)
		})
	}
}

func TestARetriedTimeoutDoesNotReachTheKeysNextMachine(t *testing.T) {
	d, fixed := buggy(t, func(m bankTurn) bankStep { return m.Keep().StateTimeout(time.Minute, custom{}) })
	ok(t, d.Send("a", custom{Text: "arm"}))
	d.Advance(time.Minute)
	ok(t, d.Delete(t.Context(), "a"))
	*fixed = true
	retryAll(t, d, 1)
	_, err := d.Load("a")
	is(t, err, durable.ErrNotFound)
}

func TestARetriedEmitReachesOnlyTheStateOfItsTask(t *testing.T) {
	for to, want := range map[string]int{"open": 1, "paid": 0} {
		d, fixed := buggy(t, func(m bankTurn) bankStep { return m.Keep().StateTask(func(context.Context, func(bankEvent) bool) {}) })
		ok(t, errors.Join(d.Send("a", custom{Text: "arm"}), d.Emit("a", "", custom{}), d.EndTask("a", "")))
		d.Crash()
		equal(t, len(d.Tasks("a")), 0)
		ok(t, d.Send("a", moveTo{to}))
		*fixed = true
		retryAll(t, d, 1)
		rec := stored(t, d, "a")
		equal(t, fmt.Sprint(rec.Data.Balance, rec.Data.Log), fmt.Sprint(want, " []"))
	}
}

func TestDiscardLeavesNothingOfATimeoutOrATask(t *testing.T) {
	d, _ := buggy(t, func(m bankTurn) bankStep {
		return m.Keep().NamedTimeout("n", time.Minute, custom{}).NamedTask("n", func(context.Context, func(bankEvent) bool) {})
	})
	ok(t, errors.Join(d.Send("a", custom{Text: "arm"}), d.Emit("a", "n", custom{}), d.EndTask("a", "n")))
	d.Advance(time.Minute)
	for _, letter := range d.DeadLetters() {
		ok(t, d.Discard(letter.ID))
	}
	rec := storedRecord(t, d, "a")
	equal(t, len(rec.Timers)+len(rec.Tasks), 0)
}

func TestAResumeThatPanicsIsADeadLetterAndIsTriedAgain(t *testing.T) {
	for _, byRetry := range []bool{false, true} {
		work := func(context.Context, func(bankEvent) bool) {}
		k := bank(nil, func(_ *account, m bankTurn, _ custom) bankStep { return m.Keep().NamedTask("job", work) })
		fixed := false
		k.Resume = func(a *account, m bankEntry, lost []string) bankStep {
			if !fixed {
				panic("a bug")
			}
			a.Log = append(a.Log, lost...)
			return m.Keep().NamedTask("job", work)
		}
		d, err := durable.NewDriver(k)
		ok(t, err)
		ok(t, d.Send("a", custom{}))
		d.Crash()
		d.Advance(time.Hour)
		equal(t, len(d.DeadLetters()), 1)
		mentions(t, d.DeadLetters()[0].Err, `Kind.Resume of ["job"]`)

		fixed = true
		if byRetry {
			retryAll(t, d, 1)
		} else {
			d.Advance(10 * time.Minute)
		}
		equal(t, fmt.Sprint(stored(t, d, "a").Data.Log), "[job]")
		d.Advance(time.Hour)
		equal(t, fmt.Sprint(stored(t, d, "a").Data.Log, d.Tasks("a")), "[job] [job]")
	}
}

func TestATaskThatHasEndedIsNotLost(t *testing.T) {
	work := func(context.Context, func(bankEvent) bool) {}
	d := drive(t, func(_ *account, m bankTurn, _ custom) bankStep {
		return m.Keep().NamedTask("ended", work).NamedTask("running", work)
	})
	ok(t, errors.Join(d.Send("a", custom{}), d.EndTask("a", "ended")))
	is(t, d.EndTask("a", "ended"), durable.ErrNotFound)
	d.Crash()
	equal(t, fmt.Sprint(stored(t, d, "a").Data.Log), `[lost["running"]]`)
}
