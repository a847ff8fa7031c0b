package durable_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/heddle-go/heddle/durable"
	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/machine/machinetest"
	"github.com/heddle-go/heddle/supervisor"
	"github.com/heddle-go/heddle/task"
)

type bankActivity = durable.Activity[string, bankEvent]

var errDown = errors.New("the provider is down")

// newCharge returns an activity that reports a failure as a note.
func newCharge(run func(ctx context.Context, in string) (bankEvent, error)) *bankActivity {
	if run == nil {
		run = func(context.Context, string) (bankEvent, error) { panic("it ran") }
	}
	return &bankActivity{
		Name:   "charge",
		Run:    run,
		Failed: func(in string, err error) bankEvent { return note{in + " failed: " + err.Error()} },
	}
}

// charging makes a kind whose custom events run a, with their text as its input.
// What reaches OnDrop is logged.
func charging(a *bankActivity) func(*bankKind) {
	return func(k *bankKind) {
		plain := bank(nil, func(_ *account, m bankTurn, ev custom) bankStep {
			ev.Reply.Send(0)
			return m.Keep().Run(a.With(ev.Text))
		})
		k.Activities = []durable.AnyActivity[bankEvent]{a}
		k.Spec = func(key string) machine.Spec[string, account, bankEvent] {
			spec := plain.Spec(key)
			spec.OnDrop = func(a *account, ev bankEvent) { a.Log = append(a.Log, fmt.Sprint("dropped ", ev)) }
			return spec
		}
	}
}

func driveActivity(t *testing.T, a *bankActivity, adjust ...func(*bankKind)) *bankDriver {
	t.Helper()
	k := bank(nil, nil)
	charging(a)(&k)
	for _, f := range adjust {
		f(&k)
	}
	d, err := durable.NewDriver(k)
	ok(t, err)
	ok(t, d.Send("a", custom{Text: "card"}))
	return d
}

func describe(t *testing.T, d *bankDriver, key string) durable.Info[string, account] {
	t.Helper()
	info, err := d.Describe(key)
	ok(t, err)
	return info
}

func logOf(t *testing.T, d *bankDriver) string {
	t.Helper()
	return strings.Join(stored(t, d, "a").Data.Log, "; ")
}

func TestAnActivityBacksOffAndSurvivesCrashes(t *testing.T) {
	d := driveActivity(t, newCharge(nil))
	before := describe(t, d, "a")
	for i, seconds := range []int{1, 2, 4, 8, 16, 32, 60, 60} {
		ok(t, d.FailAttempt("a", "charge", errDown))
		d.Crash()
		info := describe(t, d, "a")
		charge := info.Tasks[0]
		equal(t, fmt.Sprint(charge.Activity, string(charge.Input), charge.Attempts, charge.LastError), fmt.Sprint("charge", `"card"`, i+1, errDown.Error()))
		equal(t, charge.NextTry.Sub(d.Now()), time.Duration(seconds)*time.Second)
		equal(t, info.Revision, before.Revision)
		equal(t, info.Updated, before.Updated)
	}
	ok(t, d.FinishActivity("a", "charge", note{"paid"}))
	d.Crash()
	equal(t, logOf(t, d), "paid")
	equal(t, len(storedRecord(t, d, "a").Tasks), 0)
	is(t, d.FinishActivity("a", "charge", note{}), durable.ErrNotFound)
}

func TestAnActivityGivesUp(t *testing.T) {
	for want, end := range map[string]func(d *bankDriver){
		"card failed: the provider is down": func(d *bankDriver) {
			ok(t, errors.Join(d.FailAttempt("a", "", errFunds), d.FailAttempt("a", "", errDown)))
		},
		"card failed: declined: fraud": func(d *bankDriver) {
			ok(t, d.FailAttempt("a", "", fmt.Errorf("declined: %w", durable.Permanent(errFraud))))
		},
		"card failed: fraud": func(d *bankDriver) { ok(t, d.FailActivity("a", "", errFraud)) },
		"card failed: durable: the attempt was cut short: its host died, stopped or gave up the key": func(d *bankDriver) {
			d.Crash()
			d.Advance(time.Second)
			equal(t, describe(t, d, "a").Tasks[0].Attempts, 2)
			d.Crash()
		},
	} {
		a := newCharge(nil)
		a.Attempts, a.Limit = 2, 1
		d := driveActivity(t, a, resumable(nil)) // which would log what it is told is lost
		end(d)
		d.Crash()
		d.Advance(time.Hour)
		equal(t, logOf(t, d), want)
		equal(t, len(d.Tasks("a"))+len(d.DeadLetters()), 0)
	}
}

func TestAFailureWithNoEventIsADeadLetterThatStartsTheActivityAgain(t *testing.T) {
	for _, failed := range []func(string, error) bankEvent{nil, func(string, error) bankEvent { panic("a bug") }} {
		for state, wantTasks := range map[string]int{"open": 1, "cancelled": 0} {
			a := newCharge(nil)
			a.Failed = failed
			d := driveActivity(t, a)
			ok(t, d.FailActivity("a", "charge", errFraud))
			d.Crash()
			dead := d.DeadLetters()[0]
			is(t, dead.Err, errFraud)
			equal(t, dead.Event.Name+string(dead.Event.Body), `charge"card"`)
			equal(t, len(d.Tasks("a")), 0)

			ok(t, d.Send("a", moveTo{state}))
			retryAll(t, d, 1)
			equal(t, len(d.Tasks("a")), wantTasks)
			equal(t, len(d.DeadLetters()), 0)
			equal(t, logOf(t, d), "")
		}
	}
}

func TestLeavingTheStateCancelsAnActivityThatIsPausing(t *testing.T) {
	d := driveActivity(t, newCharge(nil))
	ok(t, errors.Join(d.FailAttempt("a", "", errDown), d.Send("a", moveTo{"cancelled"})))
	d.Advance(time.Hour)
	equal(t, len(storedRecord(t, d, "a").Tasks), 0)
	equal(t, logOf(t, d), "")
}

func TestTheEventOfAnActivityArrivesOnceHoweverOftenItIsStored(t *testing.T) {
	for state, want := range map[string]string{"open": "paid", "cancelled": "dropped {paid}"} {
		d := driveActivity(t, newCharge(nil))
		result := durable.ActivityResult(d, "a", bankEvent(note{"paid"}))
		ok(t, d.Send("a", moveTo{state}))
		for range 3 {
			d.Deliver(new(result))
			d.Crash()
		}
		equal(t, logOf(t, d), want)
	}
}

func TestMistakesWithActivitiesAreNamed(t *testing.T) {
	type list = []durable.AnyActivity[bankEvent]
	with := func(change func(*bankActivity)) list {
		a := newCharge(nil)
		change(a)
		return list{a}
	}
	for want, activities := range map[string]list{
		"[0] is nil":           {(*bankActivity)(nil)},
		"two named":            {newCharge(nil), newCharge(nil)},
		"is empty":             with(func(a *bankActivity) { a.Name = "" }),
		"Run is nil":           with(func(a *bankActivity) { a.Run = nil }),
		"Attempts is negative": with(func(a *bankActivity) { a.Attempts = -1 }),
		"secret.pin":           {&durable.Activity[secret, bankEvent]{Name: "s", Run: func(context.Context, secret) (bankEvent, error) { return nil, nil }}},
	} {
		k := bank(nil, nil)
		k.Activities = activities
		_, err := durable.NewDriver(k)
		mentions(t, err, want)
	}
	d := driveActivity(t, newCharge(nil), func(k *bankKind) { k.Activities = nil })
	mentions(t, d.DeadLetters()[0].Err, `does not list the activity "charge"`)
}

// An attemptLog records what Attempt says.
type attemptLog struct {
	mu      sync.Mutex
	ids     []string
	numbers []int
}

func (l *attemptLog) note(ctx context.Context) int {
	id, n := durable.Attempt(ctx)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.ids = append(l.ids, id)
	l.numbers = append(l.numbers, n)
	return n
}

func (l *attemptLog) check(t *testing.T, want string) {
	t.Helper()
	l.mu.Lock()
	defer l.mu.Unlock()
	equal(t, fmt.Sprint(l.numbers), want)
	ids := slices.Compact(slices.Clone(l.ids))
	equal(t, len(ids) == 1 && ids[0] != "", true)
}

// flaky fails in each way once, and then succeeds.
func flaky(l *attemptLog) *bankActivity {
	a := newCharge(func(ctx context.Context, in string) (bankEvent, error) {
		switch l.note(ctx) {
		case 1:
			return nil, errDown
		case 2:
			panic("a bug")
		case 3:
			<-ctx.Done()
			return nil, ctx.Err()
		}
		return note{in + " paid"}, nil
	})
	a.Timeout = 20 * time.Millisecond
	return a
}

func TestAHostRetriesAnActivity(t *testing.T) {
	t.Parallel()
	var attempts attemptLog
	a := flaky(&attempts)
	a.Backoff = supervisor.Backoff{Min: time.Millisecond}
	e, _ := embed(t, t.TempDir(), durable.Partitions(1))
	f := hostBank(t, e, nil, charging(a))
	send(t, f.Ref("a"), custom{Text: "card"})
	awaitLog(t, f, "a", "[card paid]")
	attempts.check(t, "[1 2 3 4]")
}

func TestAnActivityGoesOnAfterARestart(t *testing.T) {
	t.Parallel()
	var attempts attemptLog
	running := make(chan struct{})
	a := newCharge(func(ctx context.Context, _ string) (bankEvent, error) {
		if attempts.note(ctx) == 1 {
			close(running)
			<-ctx.Done()
			return nil, ctx.Err()
		}
		return nil, durable.Permanent(&time.ParseError{Message: " from Run"})
	})
	a.Backoff = supervisor.Backoff{Min: time.Millisecond}
	a.Failed = func(_ string, err error) bankEvent {
		parseErr, _ := errors.AsType[*time.ParseError](err) // so it is the error itself
		return note{parseErr.Message}
	}
	dir := t.TempDir()
	e, s := embed(t, dir)
	send(t, hostBank(t, e, nil, charging(a)).Ref("a"), custom{})
	receive(t, running)
	shut(t, s)
	e, _ = embed(t, dir)
	awaitLog(t, hostBank(t, e, nil, charging(a)), "a", "[ from Run]")
	attempts.check(t, "[1 2]")
}

func TestWaitingUnderALimitIsNotAnAttempt(t *testing.T) {
	t.Parallel()
	const keys, limit = 6, 2
	var running atomic.Int32
	var blocking atomic.Bool
	a := newCharge(func(ctx context.Context, _ string) (bankEvent, error) {
		defer running.Add(-1)
		if n := running.Add(1); n > limit {
			t.Errorf("%d are running", n)
		}
		if blocking.Load() {
			<-ctx.Done()
			return nil, ctx.Err()
		}
		return add{N: 1}, nil
	})
	a.Attempts, a.Limit = 1, limit
	a.Failed = func(string, error) bankEvent { return add{N: 100} }

	blocking.Store(true)
	dir := t.TempDir()
	e, s := embed(t, dir)
	f := hostBank(t, e, nil, charging(a))
	for key := range keys {
		_, err := machine.Call(deadline(t), f.Ref(fmt.Sprint(key)), customCall(""))
		ok(t, err)
	}
	eventually(t, "the limit is reached", func() bool { return running.Load() == limit })
	shut(t, s)

	blocking.Store(false)
	e, _ = embed(t, dir)
	f = hostBank(t, e, nil, charging(a))
	eventually(t, "only those that were running have failed", func() bool {
		total := 0
		for key := range keys {
			total += load(t, f, fmt.Sprint(key)).Data.Balance
		}
		return total == limit*100+keys-limit
	})
}

func TestTheResultOfACancelledAttemptGoesToOnDrop(t *testing.T) {
	t.Parallel()
	running := make(chan struct{})
	e, _ := embed(t, t.TempDir(), durable.Partitions(1))
	f := hostBank(t, e, nil, charging(newCharge(func(ctx context.Context, _ string) (bankEvent, error) {
		close(running)
		<-ctx.Done()
		return note{"paid"}, nil
	})))
	send(t, f.Ref("a"), custom{})
	receive(t, running)
	send(t, f.Ref("a"), moveTo{"cancelled"})
	awaitLog(t, f, "a", "[dropped {paid}]")
}

// startLive starts the machine of a kind that runs a, as a live one.
func startLive(t *testing.T, s *task.Scope, a *bankActivity) *machine.Machine[string, account, bankEvent] {
	var k bankKind
	charging(a)(&k)
	spec := k.Spec("")
	spec.Unlinked = true
	m, err := machine.Start(s, spec)
	ok(t, err)
	ok(t, m.Send(t.Context(), custom{Text: "card"}))
	return m
}

func liveLog(t *testing.T, m *machine.Machine[string, account, bankEvent]) (log string) {
	synctest.Wait()
	ok(t, m.Inspect(t.Context(), func(_ string, a *account) { log = strings.Join(a.Log, "; ") }))
	return log
}

func TestMachinetestFinishesOrFailsAnActivity(t *testing.T) {
	var k bankKind
	charging(newCharge(nil))(&k)
	d := machinetest.NewDriver(t, k.Spec(""))
	d.Send(custom{Text: "first"}, custom{Text: "second"})
	d.FailActivity("charge", errDown)
	d.FinishActivity("charge", note{"paid"})
	equal(t, strings.Join(d.Data().Log, "; "), "first failed: the provider is down; paid")
	equal(t, len(d.Tasks()), 0)
}

func TestALiveMachineRetriesAnActivityInMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var attempts attemptLog
		a := flaky(&attempts)
		m := startLive(t, open(t), a)
		time.Sleep((1+2+4)*time.Second + a.Timeout - 1)
		equal(t, liveLog(t, m), "")
		time.Sleep(time.Nanosecond)
		equal(t, liveLog(t, m), "card paid")
		attempts.check(t, "[1 2 3 4]")
	})
}

func TestALiveActivityGivesUpIsLimitedAndIsCancelled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := open(t)
		var runs atomic.Int32
		a := newCharge(func(ctx context.Context, _ string) (bankEvent, error) {
			runs.Add(1)
			return nil, errors.Join(errDown, task.Sleep(ctx, time.Minute))
		})
		a.Attempts, a.Limit = 1, 1
		var machines []*machine.Machine[string, account, bankEvent]
		for range 3 {
			machines = append(machines, startLive(t, s, a))
			synctest.Wait()
		}
		equal(t, runs.Load(), 1)
		ok(t, machines[1].Send(t.Context(), moveTo{"cancelled"}))
		time.Sleep(2 * time.Minute)
		for i, want := range []string{"card failed: the provider is down", "", "card failed: the provider is down"} {
			equal(t, liveLog(t, machines[i]), want)
		}
		equal(t, runs.Load(), 2)

		silent := newCharge(func(context.Context, string) (bankEvent, error) { return nil, durable.Permanent(errFraud) })
		silent.Failed = nil
		m := startLive(t, s, silent)
		<-m.Done()
		is(t, m.Err(), errFraud)
	})
}
