package durable_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/heddle-go/heddle/durable"
	"github.com/heddle-go/heddle/internal/testonly/conformance"
	"github.com/heddle-go/heddle/machine"
)

type bankSpec = machine.Spec[string, account, bankEvent]

func TestNestedMachinesDoAsXStateDoesWithACrashAfterEveryStep(t *testing.T) {
	t.Parallel()
	for _, s := range conformance.NestedMachines(t) {
		t.Run(s.Name, func(t *testing.T) {
			var d *durable.Driver[string, struct{}, string]
			var start time.Time
			send := func(event string) {
				ok(t, d.Send("key", event))
				equal(t, len(d.DeadLetters()), 0)
			}
			s.Play(t, conformance.Player{
				Start: func(spec conformance.NestedSpec) {
					var err error
					d, err = durable.NewDriver(durable.Kind[string, struct{}, string]{
						Name:    "nested",
						History: 1,
						Spec:    func(string) conformance.NestedSpec { return spec },
						Resume: func(_ *struct{}, m machine.Entry[string, string], _ []string) machine.Step[string, string] {
							return s.Resume(m)
						},
					})
					ok(t, err)
					start = d.Now()
					crashAfterEveryStep(t, d, "key")
					send("")
				},
				Send:      send,
				Advance:   func(by time.Duration) { d.Advance(by) },
				Elapsed:   func() time.Duration { return d.Now().Sub(start) },
				TaskCount: func() int { return len(d.Tasks("key")) },
				Leaf: func() string {
					rec, err := d.Load("key")
					ok(t, err)
					return rec.State
				},
			})
		})
	}
}

// crashAfterEveryStep spares only Resume, which would otherwise never be done.
func crashAfterEveryStep(t *testing.T, d *durable.Driver[string, struct{}, string], key string) {
	d.AfterCommit(func() {
		history, err := d.History(key)
		ok(t, err)
		if history[0].Cause != "resume" {
			d.Crash()
		}
	})
}

// logging has a machine log its OnEnter and OnExit, as "+state" and "-state".
func logging(children map[string][]string) func(*bankSpec) {
	return func(s *bankSpec) {
		if children != nil {
			s.Hierarchy = machine.NewHierarchy(children)
		}
		s.OnEnter = func(a *account, m bankEntry, _ string) bankStep {
			if m.State() == "buggy" {
				panic("a bug")
			}
			a.Log = append(a.Log, "+"+m.State())
			return m.Keep()
		}
		s.OnExit = func(a *account, _ context.Context, state string) { a.Log = append(a.Log, "-"+state) }
	}
}

// owning gives the state that an event names a timeout and a task.
func owning(_ *account, m bankTurn, ev custom) bankStep {
	idle := func(context.Context, func(bankEvent) bool) {}
	return m.Keep().In(ev.Text).StateTimeout(time.Minute, note{"timeout of " + ev.Text}).StateTask(idle)
}

// redeploy gives the key "a" to a new driver, as to a host with other code.
func redeploy(t *testing.T, old *bankDriver, adjust func(*bankSpec), change func(*bankKind)) *bankDriver {
	k := bank(nil, owning)
	plain := k.Spec
	k.Spec = func(key string) bankSpec {
		spec := plain(key)
		adjust(&spec)
		return spec
	}
	k.Resume = func(a *account, m bankEntry, lost []string) bankStep {
		a.Log = append(a.Log, fmt.Sprint("lost ", len(lost)))
		return m.Keep()
	}
	if change != nil {
		change(&k)
	}
	d, err := durable.NewDriver(k)
	ok(t, err)
	d.Plant("a", old.Stored("a"))
	return d
}

func TestAFlatKindIsUpgradedToANestedOne(t *testing.T) {
	for name, c := range map[string]struct {
		children map[string][]string
		then     bankEvent
		want     string
	}{
		"a new parent":           {map[string][]string{"top": {"idle", "open"}}, note{"stay"}, "lost 1; stay; timeout of open"},
		"a new parent, and left": {map[string][]string{"top": {"idle", "open"}}, moveTo{"idle"}, "lost 1; -open; +idle"},
		"new children":           {map[string][]string{"open": {"new", "old"}}, moveTo{"old"}, "+new; lost 1; -new; +old; timeout of open"},
	} {
		t.Run(name, func(t *testing.T) {
			flat := drive(t, owning)
			ok(t, flat.Send("a", custom{Text: "open"}))
			d := redeploy(t, flat, logging(c.children), nil)
			d.Crash()
			ok(t, d.Send("a", c.then))
			d.Crash()
			d.Advance(time.Hour)
			equal(t, logOf(t, d), c.want)
			equal(t, len(d.DeadLetters()), 0)
		})
	}
}

func TestAMachineThatAwaitsItsUpgradeCanBeForced(t *testing.T) {
	flat := drive(t, nil)
	ok(t, flat.Send("a", add{}))
	d := redeploy(t, flat, logging(map[string][]string{"open": {"new", "old"}}), nil)
	ok(t, d.Force("a", describe(t, d, "a").Revision, "old", ""))
	equal(t, logOf(t, d), "+old")
}

func TestTimeoutsAndTasksFollowTheirStatesThroughAChangeOfHierarchy(t *testing.T) {
	nested := drive(t, owning, func(s *bankSpec) {
		s.Hierarchy = machine.NewHierarchy(map[string][]string{"gone": {"renamed"}, "renamed": {"open"}})
	})
	ok(t, nested.Send("a", custom{Text: "gone"}, custom{Text: "renamed"}, custom{Text: "open"}))
	d := redeploy(t, nested, logging(map[string][]string{"parent": {"between", "other"}, "between": {"open"}}), func(k *bankKind) {
		k.Version = 1
		k.Migrate = func(_ int, old durable.Snapshot) (durable.Snapshot, error) {
			old.State = bytes.Replace(old.State, []byte("renamed"), []byte("parent"), 1)
			return old, nil
		}
	})
	ok(t, d.Send("a", moveTo{"other"}))
	d.Crash()
	d.Advance(time.Hour)
	equal(t, logOf(t, d), "lost 2; -open; -between; +other; timeout of renamed")
}

func TestAStopLeavesEveryStateBeforeOnStop(t *testing.T) {
	d := drive(t, nil, logging(map[string][]string{"top": {"open"}}), func(s *bankSpec) {
		logExit := s.OnExit
		s.OnExit = func(a *account, ctx context.Context, state string) {
			logExit(a, ctx, state)
			if a.Balance > 0 {
				ok(t, a.Refs("heir").Send(ctx, note{state}))
			}
		}
		s.OnStop = func(a *account, _ context.Context, _ string, _ error) { a.Log = append(a.Log, "stop") }
		s.OnShutdown = func(*account, bankEntry) bankStep { panic("OnShutdown was called") }
	})
	ok(t, d.Send("a", add{N: 1}))
	d.Crash()
	ok(t, d.Send("a", closeUp{}))
	equal(t, logOf(t, d), "+top; +open; -open; -top; stop")
	equal(t, fmt.Sprint(stored(t, d, "heir").Data.Log), "[+top +open open top]")
}

type closeCounter struct{ n *int }

func (c closeCounter) Close() error {
	*c.n++
	return nil
}

func TestWhatCannotBeStoredIsRefusedWithAReason(t *testing.T) {
	closed := 0
	var c io.Closer = closeCounter{&closed}
	for i, row := range []struct {
		want string
		step func(bankTurn) bankStep
	}{
		{"cannot use StopIfIdle", func(m bankTurn) bankStep { return m.StopIfIdle() }},
		{"cannot use Own", func(m bankTurn) bankStep { return m.Keep().Own(c) }},
		{"cannot use Own", func(m bankTurn) bankStep { return m.Stop().OwnNamed("c", c) }},
		{"cannot use Own", func(m bankTurn) bankStep { return m.Keep().OwnNamed("c", c).CloseNamed("c") }},
	} {
		d := drive(t, func(a *account, m bankTurn, _ custom) bankStep {
			a.Balance = 1
			return row.step(m)
		})
		_, err := settled(t, machine.Ask(t.Context(), d.Ref("a"), customCall("")))
		mentions(t, err, row.want)
		rec := stored(t, d, "a")
		equal(t, fmt.Sprint(rec.Data.Balance, rec.Final, len(d.DeadLetters()), closed), fmt.Sprint(0, false, 1, i))
	}
}

func TestASourceThatCannotBeStoredIsRefused(t *testing.T) {
	topic := machine.NewTopic[string](1)
	d := drive(t, func(_ *account, m bankTurn, _ custom) bankStep {
		return m.Keep().Run(machine.Subscribe(topic, func(text string, _ int, _ bool) bankEvent { return note{text} }))
	})
	ok(t, d.Send("a", custom{}))
	mentions(t, d.DeadLetters()[0].Err, "cannot use a Source that is not an activity")
	equal(t, len(d.Tasks("a")), 0)
}

func TestAStoredEventIsNeverReportedAsNotDelivered(t *testing.T) {
	hearsay := fmt.Errorf("asking another: %w: %w", machine.ErrStopped, machine.ErrNotDelivered)
	d := drive(t, func(_ *account, m bankTurn, ev custom) bankStep {
		if ev.Text == "reply" {
			ev.Reply.Fail(hearsay)
			return m.Keep()
		}
		return m.Fail(hearsay)
	})
	for _, text := range []string{"reply", "stop", "too late"} {
		_, err := settled(t, machine.Ask(t.Context(), d.Ref("a"), customCall(text)))
		is(t, err, machine.ErrStopped)
		equal(t, errors.Is(err, machine.ErrNotDelivered), false)
	}
}

func TestForceIsAChangeOfStateLikeAnyOther(t *testing.T) {
	d := drive(t, owning, logging(map[string][]string{"top": {"open", "frozen"}}))
	ok(t, d.Send("a", moveTo{"frozen"}, add{N: 5}, custom{Text: "frozen"}))
	force := func(to, want string) {
		t.Helper()
		before := describe(t, d, "a")
		d.Advance(time.Second)
		ok(t, d.Force("a", before.Revision, to, "stuck"))
		d.Crash()
		after := describe(t, d, "a")
		equal(t, strings.Join(after.Data.Log[len(before.Data.Log):], " "), want)
		equal(t, fmt.Sprint(after.Entered, after.Final, after.Err), fmt.Sprint(d.Now(), false, nil))
		is(t, d.Force("a", before.Revision, to, "again"), durable.ErrConflict)
	}
	force("open", "-frozen +open")
	info := describe(t, d, "a")
	equal(t, fmt.Sprint(info.Data.Balance, len(info.Postponed), len(info.Timeouts), len(info.Tasks)), "5 0 0 0")
	force("open", "-open +open")
	force("top", "-open -top +top +open")
	ok(t, d.Send("a", closeUp{Fail: true}))
	d.Crash()
	force("frozen", "+top +frozen")

	revision := describe(t, d, "a").Revision
	mentions(t, d.Force("a", revision, "buggy", ""), "a bug")
	equal(t, fmt.Sprint(describe(t, d, "a").Revision, len(d.DeadLetters())), fmt.Sprint(revision, 0))
	is(t, d.Force("nobody", 0, "open", ""), durable.ErrNotFound)
}

func TestDescribeTellsAllThatIsStored(t *testing.T) {
	d := drive(t, owning)
	start := d.Now()
	ok(t, d.Send("a", note{}))
	d.Advance(time.Second)
	ok(t, d.Send("a", moveTo{"frozen"}))
	d.Advance(time.Second)
	ok(t, d.Send("a", add{N: 1}, custom{Text: "frozen"}))
	info := describe(t, d, "a")
	equal(t, fmt.Sprint(info.Created.Sub(start), info.Entered.Sub(start), info.Updated.Sub(start)), "0s 1s 2s")
	timeout := info.Timeouts[0]
	equal(t, fmt.Sprintf("%s %v %s", timeout.Kind, timeout.Deadline.Sub(start), timeout.Event), `state 1m2s {note {"Text":"timeout of frozen"}}`)
	equal(t, fmt.Sprintf("%s %s %d", info.Key, info.Postponed, len(info.Tasks)), `a [{add {"N":1,"Reply":null}}] 1`)

	// The revision goes on rising, even after the key is forgotten.
	for _, wait := range []time.Duration{0, 48 * time.Hour} {
		last := describe(t, d, "a").Revision
		ok(t, d.Delete(t.Context(), "a"))
		d.Advance(wait)
		ok(t, d.Send("a", note{}))
		equal(t, describe(t, d, "a").Revision > last, true)
	}
}

func TestAFinalMachineIsDeletedAfterRetainFinal(t *testing.T) {
	k := bank(nil, nil)
	k.RetainFinal = time.Hour
	d, err := durable.NewDriver(k)
	ok(t, err)
	ok(t, errors.Join(d.Send("ended", closeUp{}), d.Send("revived", closeUp{}), d.Send("running", note{})))
	d.Advance(time.Hour - 1)
	ok(t, d.Send("ended", note{})) // a dead letter does not put it off
	ok(t, d.Force("revived", describe(t, d, "revived").Revision, "open", ""))
	d.Crash()
	stored(t, d, "ended")
	d.Advance(1)
	_, err = d.Load("ended")
	is(t, err, durable.ErrNotFound)
	d.Advance(100 * time.Hour)
	stored(t, d, "revived")
	stored(t, d, "running")
	equal(t, len(d.DeadLetters()), 1)
}

// With no OnEnter or OnExit, no callback runs between the restore and the next event.
func TestTheEventAfterAForceIsOfferedToTheNewLeaf(t *testing.T) {
	var asked string
	whoIsAsked := func(_ *account, m bankTurn, _ custom) bankStep {
		asked = m.State()
		return m.Keep()
	}
	d := drive(t, whoIsAsked, func(s *machine.Spec[string, account, bankEvent]) {
		s.Hierarchy = machine.NewHierarchy(map[string][]string{"top": {"inner"}})
	})
	ok(t, d.Send("a", note{"created"}))
	for _, to := range []string{"inner", "open"} {
		d.Crash()
		ok(t, d.Force("a", describe(t, d, "a").Revision, to, ""))
		ok(t, d.Send("a", custom{}))
		equal(t, asked, to)
	}
}
