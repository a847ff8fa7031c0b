package durable_test

import (
	"archive/zip"
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/heddle-go/heddle/durable"
	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/supervisor"
)

// Version 2 of the bank nests its data, and calls "add" "credit".
type ledger struct{ Account account }

func bankV2(refs func(string) bankRef) durable.Kind[string, ledger, bankEvent] {
	events := maps.Clone(bank(nil, nil).Events)
	events["credit"] = events["add"]
	delete(events, "add")
	return durable.Kind[string, ledger, bankEvent]{
		Name: "account", Version: 2, Events: events,
		Spec: func(string) machine.Spec[string, ledger, bankEvent] {
			return machine.New("open", ledger{account{Refs: refs}}, func(l *ledger, m bankTurn, ev bankEvent) bankStep {
				return l.Account.handle(m, ev)
			})
		},
		Migrate: func(from int, old durable.Snapshot) (durable.Snapshot, error) {
			if from != 0 {
				return old, fmt.Errorf("no version %d", from)
			}
			return durable.Snapshot{State: old.State, Data: fmt.Appendf(nil, `{"Account":%s}`, old.Data)}, nil
		},
		MigrateEvent: func(_ int, ev durable.Event) (durable.Event, error) {
			if ev.Name == "add" {
				ev.Name = "credit"
			}
			return ev, nil
		},
	}
}

func TestAnOlderHostLeavesNewerThingsUntouched(t *testing.T) {
	t.Parallel()
	dir, ctx := t.TempDir(), deadline(t)
	var v1 *bankFleet
	var v2 *durable.Fleet[string, ledger, bankEvent]
	run := func(version int, body func()) {
		e, s := embed(t, dir, durable.Partitions(1))
		defer shut(t, s)
		var err error
		if v1 = client(t, e); version == 2 {
			v2, err = durable.Host(e, bankV2(nil))
		} else {
			hostBank(t, e, nil)
			v2, err = durable.Client(e, bankV2(nil))
		}
		ok(t, err)
		body()
	}
	run(0, func() {
		send(t, v1.Ref("held"), add{N: 1}, moveTo{"frozen"}, add{N: 2}, note{"ready"})
		awaitLog(t, v1, "held", "[ready]")
		rec, err := v2.Load(ctx, "held") // migrated as it is read
		ok(t, err)
		equal(t, rec.Data.Account.Balance, 1)
	})
	run(2, func() {
		send(t, v2.Ref("held"), note{"migrated"})
		equal(t, balance(t, v1.Ref("new record")), 0)
	})
	run(0, func() {
		send(t, v1.Ref("new record"), add{N: 3})
		send(t, v1.Ref("new event"), note{"1"})
		send(t, v2.Ref("new event"), note{"2"})
		send(t, v1.Ref("new event"), note{"3"})
		send(t, v1.Ref("old"), add{N: 4})
		equal(t, balance(t, v1.Ref("old")), 4)
		awaitLog(t, v1, "new event", "[1]")
		_, err := v1.Load(ctx, "new record")
		is(t, err, durable.ErrNewer)
		equal(t, len(deadLetters(t, v1)), 0)
	})
	run(2, func() {
		send(t, v2.Ref("held"), moveTo{"open"})
		for key, want := range map[string]int{"held": 3, "new record": 3, "old": 4, "new event": 0} {
			equal(t, balance(t, v2.Ref(key)), want)
		}
		rec, err := v2.Load(ctx, "new event")
		ok(t, err)
		equal(t, fmt.Sprint(rec.Data.Account.Log), "[1 2 3]")
	})
}

func TestAFailedMigrationLosesNothing(t *testing.T) {
	t.Parallel()
	dir, ctx := t.TempDir(), deadline(t)
	e, s := embed(t, dir)
	f := hostBank(t, e, nil)
	send(t, f.Ref("a"), add{N: 1})
	balance(t, f.Ref("a"))
	shut(t, s)

	e, s = embed(t, dir)
	faulty, errBug := bankV2(nil), errors.New("a bug")
	faulty.Migrate = func(int, durable.Snapshot) (durable.Snapshot, error) { return durable.Snapshot{}, errBug }
	v2, err := durable.Host(e, faulty)
	ok(t, err)
	_, err = machine.Call(ctx, v2.Ref("a"), adding(2))
	is(t, err, errBug)
	shut(t, s)

	e, _ = embed(t, dir)
	v2, err = durable.Host(e, bankV2(nil))
	ok(t, err)
	for d, err := range v2.DeadLetters(ctx) {
		ok(t, errors.Join(err, v2.Retry(ctx, d.ID)))
	}
	equal(t, balance(t, v2.Ref("a")), 3)
}

func TestAnUndecodableEventIsADeadLetter(t *testing.T) {
	t.Parallel()
	e, _ := embed(t, t.TempDir())
	f := hostBank(t, e, nil, func(k *bankKind) { delete(k.Events, "custom") })
	_, err := machine.Call(deadline(t), client(t, e).Ref("a"), customCall(""))
	mentions(t, err, `no "custom"`)
	_, err = f.Load(deadline(t), "a")
	is(t, err, durable.ErrNotFound)
	equal(t, len(deadLetters(t, f)), 1)
	mentions(t, f.Ref("a").Send(deadline(t), custom{}), "does not list durable_test.custom")
}

var newFixture = flag.Bool("fixture", false, "write the fixture of the current format, if it has none")

// Each fixture is the directory of an embedded engine, as the first release with
// that format left it. None may ever be changed or removed.
func TestEveryReleasedFormatOpens(t *testing.T) {
	t.Parallel()
	fixture := func(n int) string { return filepath.Join("testdata", fmt.Sprintf("format%d.zip", n)) }
	if _, err := os.Stat(fixture(format.Current)); err != nil && *newFixture {
		writeFixture(t, fixture(format.Current))
	}
	for n := 1; n <= format.Current; n++ {
		ctx := deadline(t)
		e, _ := embed(t, unzip(t, fixture(n)))
		isFindable := func(f *bankFleet) {
			var keys []string
			for info, err := range f.List(ctx, durable.Query[string]{States: []string{"frozen"}, EnteredBefore: time.Now()}) {
				ok(t, err)
				keys = append(keys, info.Key)
			}
			equal(t, fmt.Sprint(keys), "[frozen]")
		}
		isFindable(client(t, e))
		f := hostBank(t, e, nil, resumable(func(context.Context, func(bankEvent) bool) {}), withFixtureFeatures)
		isFindable(f)
		var err error

		for _, id := range []string{"0", "69"} {
			_, err = machine.Call(durable.WithID(ctx, id), f.Ref("ids"), adding(1))
			is(t, err, durable.ErrDuplicate)
		}
		send(t, f.Ref("frozen"), moveTo{"open"})
		for key, want := range map[string]int{"ids": 70, "frozen": 3, "waiting": 4, "a.*\xff": 5} {
			equal(t, balance(t, f.Ref(key)), want)
		}
		awaitLog(t, f, "timer", "[overdue]")
		awaitLog(t, f, "task", `[lost["job"]]`)
		is(t, load(t, f, "final").Err, errFraud)
		_, err = f.Load(ctx, "deleted")
		is(t, err, durable.ErrNotFound)
		dead := deadLetters(t, f)
		equal(t, len(dead), 1)
		is(t, dead[0].Err, machine.ErrStopped, errFraud)
		if n == 1 {
			continue
		}

		awaitLog(t, f, "activity", "[input at attempt 2]")
		answer, err := machine.Call(durable.Idempotent(ctx, "once"), f.Ref("answer"), adding(6))
		ok(t, err)
		equal(t, answer, 6)
		changes := 0
		for _, err := range f.History(ctx, "ids") {
			ok(t, err)
			changes++
		}
		equal(t, changes, fixtureHistory)
	}
}

const fixtureHistory = 40

// fixtureActivity fails at its first attempt.
var fixtureActivity = &durable.Activity[string, bankEvent]{
	Name: "flaky", Backoff: supervisor.Backoff{Min: 10 * time.Second, Max: 10 * time.Second},
	Run: func(ctx context.Context, in string) (bankEvent, error) {
		if _, n := durable.Attempt(ctx); n > 1 {
			return note{fmt.Sprint(in, " at attempt ", n)}, nil
		}
		return nil, errFunds
	},
}

// withFixtureFeatures turns on what format 2 added.
func withFixtureFeatures(k *bankKind) {
	k.History, k.Activities = fixtureHistory, []durable.AnyActivity[bankEvent]{fixtureActivity}
}

func writeFixture(t *testing.T, path string) {
	dir, ctx := t.TempDir(), deadline(t)
	e, s := embed(t, dir, durable.IDWindow(100*365*24*time.Hour))
	f := hostBank(t, e, func(_ *account, m bankTurn, ev custom) bankStep {
		if ev.Text != "" {
			return m.Keep().Run(fixtureActivity.With(ev.Text))
		}
		return m.Keep().NamedTask("job", func(ctx context.Context, _ func(bankEvent) bool) { <-ctx.Done() })
	}, resumable(nil), withFixtureFeatures)
	_, err := machine.Call(durable.Idempotent(ctx, "once"), f.Ref("answer"), adding(6))
	ok(t, err)
	send(t, f.Ref("activity"), custom{Text: "input"})
	eventually(t, "the activity waits for its next try", func() bool {
		info, _ := f.Describe(ctx, "activity")
		return len(info.Tasks) == 1 && !info.Tasks[0].NextTry.IsZero()
	})
	for i := range 70 {
		_, err := machine.Call(durable.WithID(ctx, strconv.Itoa(i)), f.Ref("ids"), adding(1))
		ok(t, err)
	}
	send(t, f.Ref("frozen"), add{N: 1}, moveTo{"frozen"}, add{N: 2})
	machine.Ask(ctx, f.Ref("frozen"), awaiting)
	send(t, f.Ref("a.*\xff"), add{N: 5})
	send(t, f.Ref("task"), custom{})
	send(t, f.Ref("final"), closeUp{Fail: true}, note{"too late"})
	send(t, f.Ref("deleted"), add{N: 1})
	ok(t, f.Delete(ctx, "deleted"))
	send(t, f.Ref("timer"), remind{After: 10 * time.Second, Text: "overdue"})
	balance(t, f.Ref("timer"))
	eventually(t, "there is a dead letter", func() bool { return len(deadLetters(t, f)) == 1 })
	shut(t, s)
	e, s = embed(t, dir)
	send(t, client(t, e).Ref("waiting"), slices.Repeat([]bankEvent{add{N: 2}}, 2)...)
	shut(t, s)

	var packed bytes.Buffer
	w := zip.NewWriter(&packed)
	ok(t, errors.Join(w.AddFS(os.DirFS(dir)), w.Close(), os.MkdirAll("testdata", 0o755), os.WriteFile(path, packed.Bytes(), 0o644)))
}

func unzip(t testing.TB, file string) (dir string) {
	archive, err := zip.OpenReader(file)
	ok(t, err)
	dir = t.TempDir()
	ok(t, errors.Join(os.CopyFS(dir, archive), archive.Close()))
	return dir
}
