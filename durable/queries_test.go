package durable_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/heddle-go/heddle/durable"
	"github.com/heddle-go/heddle/durable/internal/cell"
	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/task"
)

func nest(children map[string][]string) func(*bankKind) {
	return func(k *bankKind) {
		flat := k.Spec
		k.Spec = func(key string) bankSpec {
			spec := flat(key)
			spec.Hierarchy = machine.NewHierarchy(children)
			return spec
		}
	}
}

func clientOf(t *testing.T, e *durable.Engine, adjust func(*bankKind)) *bankFleet {
	k := bank(nil, nil)
	adjust(&k)
	f, err := durable.Client(e, k)
	ok(t, err)
	return f
}

// listed returns the keys that q finds, and the cursor of the last.
func listed(t *testing.T, f *bankFleet, q durable.Query[string]) (keys, cursor string) {
	t.Helper()
	for info, err := range f.List(deadline(t), q) {
		ok(t, err)
		keys, cursor = keys+info.Key, info.Cursor
	}
	return keys, cursor
}

func TestMachinesAreFoundByStateAndAge(t *testing.T) {
	t.Parallel()
	e, _ := embed(t, t.TempDir(), durable.Partitions(2))
	f, ctx := hostBank(t, e, nil, nest(map[string][]string{"unpaid": {"reminded", "overdue"}})), deadline(t)
	entered := map[string]time.Time{}
	for _, row := range []string{"a overdue", "b paid", "c reminded", "d overdue", "e paid", "f gone"} {
		key, state, _ := strings.Cut(row, " ")
		send(t, f.Ref(key), moveTo{state})
		balance(t, f.Ref(key))
		info, err := f.Describe(ctx, key)
		ok(t, err)
		entered[key] = info.Entered
	}
	ok(t, f.Delete(ctx, "f"))
	send(t, f.Ref("e"), closeUp{})
	_, err := f.Wait(ctx, "e", func(r durable.Record[string, account]) bool { return r.Final })
	ok(t, err)
	eventually(t, "f is deleted", func() bool {
		_, err := f.Describe(ctx, "f")
		return errors.Is(err, durable.ErrNotFound)
	})

	type query = durable.Query[string]
	expect := func(f *bankFleet, q query, want string) (cursor string) {
		t.Helper()
		keys, cursor := listed(t, f, q)
		equal(t, keys, want)
		return cursor
	}
	expect(f, query{}, "abcde")
	expect(f, query{States: []string{"paid", "reminded"}}, "bce")
	expect(f, query{States: []string{"nowhere"}}, "")
	expect(f, query{States: []string{"unpaid"}, EnteredBefore: entered["d"]}, "ac")
	expect(f, query{EnteredBefore: time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)}, "abcde")
	expect(f, query{EnteredBefore: time.Unix(0, 0)}, "")
	cursor := expect(f, query{States: []string{"unpaid"}, Limit: 2}, "ac")
	expect(f, query{States: []string{"unpaid"}, Limit: 2, After: cursor}, "d")
	counts, err := f.Count(ctx)
	ok(t, err)
	equal(t, fmt.Sprint(counts), "map[overdue:2 paid:2 reminded:1]")

	expect(clientOf(t, e, func(k *bankKind) { k.Spec = nil }), query{States: []string{"unpaid"}}, "acd")
	expect(clientOf(t, e, nest(map[string][]string{"settled": {"paid"}})), query{States: []string{"settled"}}, "be")

	renamed := clientOf(t, e, func(k *bankKind) {
		k.Version = 1
		k.Migrate = func(_ int, old durable.Snapshot) (durable.Snapshot, error) {
			old.State = bytes.Replace(old.State, []byte("overdue"), []byte("late"), 1)
			return old, nil
		}
	})
	expect(renamed, query{States: []string{"late"}}, "ad")
	counts, err = renamed.Count(ctx)
	ok(t, err)
	equal(t, fmt.Sprint(counts), "map[late:2 paid:2 reminded:1]")

	for _, err := range f.List(ctx, query{After: "nonsense"}) {
		mentions(t, err, "not the cursor")
	}
}

func TestWaitSeesCommitsFromAnotherEngine(t *testing.T) {
	t.Parallel()
	url, ctx := startServer(t, nil), deadline(t)
	hosting, _ := connect(t, url)
	inStep := make(chan error, 1)
	elsewhere, _ := connect(t, url)
	f := client(t, elsewhere)
	atLeast := func(n int) func(durable.Record[string, account]) bool {
		return func(r durable.Record[string, account]) bool { return r.Data.Balance >= n }
	}
	hostBank(t, hosting, func(_ *account, m bankTurn, _ custom) bankStep {
		_, err := f.Wait(m.Context(), "a", atLeast(0))
		inStep <- err
		return m.Keep()
	})
	s := open(t)
	wait := func(n int) *task.Future[durable.Record[string, account]] {
		return task.Spawn(s, func(context.Context) (durable.Record[string, account], error) { return f.Wait(ctx, "a", atLeast(n)) })
	}
	three := wait(3)
	send(t, f.Ref("a"), add{N: 1}, add{N: 2})
	rec, err := three.Await(ctx)
	ok(t, err)
	equal(t, rec.Data.Balance, 3)

	send(t, f.Ref("a"), custom{}, closeUp{Fail: true})
	is(t, receive(t, inStep), durable.ErrInStep)
	rec, err = f.Wait(ctx, "a", atLeast(4))
	is(t, err, machine.ErrStopped, errFraud)
	equal(t, rec.Final, true)
	_, err = f.Wait(ctx, "a", atLeast(3))
	ok(t, err)

	brief, cancel := context.WithTimeout(ctx, 20*time.Millisecond)
	defer cancel()
	_, err = f.Wait(brief, "nobody", atLeast(0))
	is(t, err, context.DeadlineExceeded)
}

func summary(c durable.Change[string]) string {
	return strings.TrimSpace(fmt.Sprintf("%s %s>%s %s%s", c.Cause, c.From, c.To, c.Event.Name, c.Note))
}

func TestHistoryHasTheStepsThatCommitted(t *testing.T) {
	k := bank(nil, nil)
	k.History = 100
	d, err := durable.NewDriver(k)
	ok(t, err)
	history := func() (lines []string) {
		changes, err := d.History("a")
		ok(t, err)
		for _, c := range changes {
			lines = append(lines, summary(c))
		}
		last := changes[len(changes)-1]
		equal(t, fmt.Sprint(last.Revision, last.Time), fmt.Sprint(describe(t, d, "a").Revision, d.Now()))
		return lines
	}
	ok(t, d.Send("a", moveTo{"frozen"}, custom{Text: "unhandled"}, remind{After: time.Second}))
	d.Advance(time.Second)
	d.Crash()
	ok(t, d.Force("a", describe(t, d, "a").Revision, "open", "ticket 7"))
	equal(t, strings.Join(history(), ", "),
		"init open>open, event open>frozen move, event frozen>frozen remind, timeout frozen>frozen note, force frozen>open ticket 7")

	for i := range 150 {
		ok(t, d.Send("a", moveTo{fmt.Sprint(i)}))
	}
	kept := history()
	equal(t, fmt.Sprint(len(kept), " ", kept[0]), "100 event 49>50 move")

	ok(t, d.Delete(t.Context(), "a"))
	_, err = d.History("a")
	is(t, err, durable.ErrNotFound)
	ok(t, d.Send("a", note{}))
	equal(t, len(history()), 2)
}

func TestAFleetForcesAndTellsTheHistory(t *testing.T) {
	t.Parallel()
	e, _ := embed(t, t.TempDir(), durable.Partitions(1))
	f, ctx := hostBank(t, e, nil, func(k *bankKind) { k.History = 2 }), deadline(t)
	send(t, f.Ref("a"), moveTo{"frozen"}, note{"stuck"})
	awaitLog(t, f, "a", "[stuck]")
	info, err := f.Describe(ctx, "a")
	ok(t, err)
	ok(t, f.Force(ctx, "a", info.Revision, "open", "ticket 7"))
	equal(t, load(t, f, "a").State, "open")
	is(t, f.Force(ctx, "a", info.Revision, "frozen", ""), durable.ErrConflict)
	is(t, f.Force(ctx, "b", 0, "frozen", ""), durable.ErrNotFound)

	// This Migrate renames a state, and cannot do without the data of the other.
	later := clientOf(t, e, func(k *bankKind) {
		k.Version = 1
		k.Migrate = func(_ int, old durable.Snapshot) (durable.Snapshot, error) {
			if string(old.State) == `"open"` {
				panic("no data")
			}
			return durable.Snapshot{State: []byte(`"cold"`), Data: old.Data}, nil
		}
	})
	for fleet, want := range map[*bankFleet]string{f: "frozen", later: "cold"} {
		var lines []string
		for change, err := range fleet.History(ctx, "a") {
			ok(t, err)
			lines = append(lines, summary(change))
		}
		equal(t, strings.Join(lines, ", "), fmt.Sprintf("event %[1]s>%[1]s note, force %[1]s>open ticket 7", want))
	}
}

func TestADriverRecordsTheStatementsOfStepsThatCommit(t *testing.T) {
	var kept context.Context
	exec := func(ctx context.Context, sql string) error {
		return cell.AddStatement(ctx, format.Statement{SQL: sql}, func(string) error { return nil })
	}
	d := drive(t, func(_ *account, m bankTurn, ev custom) bankStep {
		kept = m.Context()
		ok(t, exec(kept, ev.Text))
		if ev.Text == "unhandled" {
			return m.Unhandled()
		}
		return m.Keep()
	})
	ok(t, d.Send("a", custom{Text: "first"}, custom{Text: "unhandled"}, custom{Text: "second"}))
	mentions(t, exec(kept, "late"), "not the m.Context() of a durable step")
	equal(t, fmt.Sprint(d.Statements()), "[{first []} {second []}]")
}
