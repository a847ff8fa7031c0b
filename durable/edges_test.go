package durable_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/heddle-go/heddle/durable"
	"github.com/heddle-go/heddle/machine"
)

func TestAnEmptyInitialMapCanBeWrittenTo(t *testing.T) {
	type data struct {
		Seen map[string]int `json:"seen,omitempty"`
	}
	d, err := durable.NewDriver(durable.Kind[int, data, string]{Name: "seen", Spec: func(string) machine.Spec[int, data, string] {
		return machine.New(0, data{map[string]int{}}, func(d *data, m machine.Turn[int, string], ev string) machine.Step[int, string] {
			d.Seen[ev]++
			return m.Keep()
		})
	}})
	ok(t, err)
	ok(t, d.Send("k", "a"))
	rec, err := d.Load("k")
	ok(t, err)
	equal(t, rec.Data.Seen["a"], 1)
}

func TestMoreUndecodableEventsThanOneCommitHolds(t *testing.T) {
	t.Parallel()
	const n = 1100
	dir := t.TempDir()
	e, s := embed(t, dir)
	f := hostBank(t, e, func(_ *account, m bankTurn, _ custom) bankStep {
		step := m.Transition("frozen")
		for range n {
			step = step.Then(add{N: 1})
		}
		return step.Then(note{"held"})
	})
	send(t, f.Ref("a"), custom{})
	awaitLog(t, f, "a", "[held]")
	shut(t, s)

	e, _ = embed(t, dir)
	faulty := bankV2(nil)
	faulty.MigrateEvent = func(_ int, ev durable.Event) (durable.Event, error) { return ev, errors.New("a bug") }
	v2, err := durable.Host(e, faulty)
	ok(t, err)
	send(t, v2.Ref("a"), moveTo{"open"})
	equal(t, balance(t, v2.Ref("a")), 0)
	equal(t, len(deadLetters(t, client(t, e))), n)
}

func withResume(k *bankKind) {
	k.Resume = func(_ *account, m bankEntry, _ []string) bankStep { return m.Keep() }
}

func TestAStoppingEngineFailsItsOwnTasksCalls(t *testing.T) {
	t.Parallel()
	e, s := embed(t, t.TempDir())
	started, failed := make(chan struct{}), make(chan error, 1)
	f := hostBank(t, e, func(a *account, m bankTurn, _ custom) bankStep {
		other := a.Refs("b")
		return m.Keep().StateTask(func(ctx context.Context, _ func(bankEvent) bool) {
			close(started)
			<-ctx.Done()
			_, err := machine.Call(deadline(t), other, awaiting)
			failed <- err
		})
	}, withResume)
	send(t, f.Ref("a"), custom{})
	<-started
	shut(t, s)
	is(t, <-failed, machine.ErrStopped)
}

func TestAnEmitThatIsTooLargeLeavesADeadLetter(t *testing.T) {
	t.Parallel()
	e, _ := embed(t, t.TempDir())
	emitted := make(chan bool)
	f := hostBank(t, e, func(_ *account, m bankTurn, _ custom) bankStep {
		return m.Keep().StateTask(func(_ context.Context, emit func(bankEvent) bool) {
			emitted <- emit(note{strings.Repeat("x", 2<<20)})
		})
	}, withResume)
	send(t, f.Ref("a"), custom{})
	equal(t, <-emitted, false)
	dead := deadLetters(t, f)
	equal(t, len(dead), 1)
	is(t, dead[0].Err, durable.ErrTooLarge)
}
