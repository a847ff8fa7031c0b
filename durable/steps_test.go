package durable_test

import (
	"context"
	"fmt"
	"runtime"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/heddle-go/heddle/durable"
	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/task"
	"github.com/nats-io/nats-server/v2/server"
)

func TestACallCanBeForwardedPostponedAndKeptAcrossHosts(t *testing.T) {
	t.Parallel()
	url, ctx := startServer(t, nil), deadline(t)
	e, _ := connect(t, url)
	f := client(t, e)
	first, s := connect(t, url)
	hostBank(t, first, nil)

	send(t, f.Ref("a"), add{N: 10})
	send(t, f.Ref("b"), moveTo{"frozen"})
	kept := machine.Ask(ctx, f.Ref("b"), awaiting)
	forwarded := machine.Ask(ctx, f.Ref("a"), func(r machine.Reply[int]) bankEvent { return transfer{"b", 3, r} })
	equal(t, balance(t, f.Ref("a")), 7)
	send(t, f.Ref("b"), note{"held"})
	awaitLog(t, f, "b", "[held]")
	shut(t, s)

	second, _ := connect(t, url)
	hostBank(t, second, nil)
	send(t, f.Ref("b"), moveTo{"open"})
	got, err := task.AwaitAll(ctx, kept, forwarded)
	ok(t, err)
	equal(t, fmt.Sprint(got), "[3 3]")

	_, err = machine.Call(ctx, f.Ref("b"), adding(-5))
	is(t, err, errFunds)
	equal(t, err.Error(), "short by 2: insufficient funds")
}

// logged is a user's own Ref.
type logged struct{ bankRef }

func TestRepliesPassThroughLiveMachinesAndOtherRefs(t *testing.T) {
	t.Parallel()
	f, ctx := solo(t, nil), deadline(t)
	relay, err := machine.Start(open(t), machine.New(0, 0, func(_ *int, m machine.Turn[int, bankEvent], ev bankEvent) machine.Step[int, bankEvent] {
		if err := f.Ref("a").Send(m.Context(), ev); err != nil {
			return m.Fail(err)
		}
		return m.Keep()
	}))
	ok(t, err)
	for i, to := range []bankRef{relay, logged{f.Ref("a")}, machine.Adapt(f.Ref("a"), func(ev bankEvent) bankEvent { return ev })} {
		n, err := machine.Call(ctx, to, adding(1))
		ok(t, err)
		equal(t, n, i+1)
	}
	reply, future := machine.NewReply[int]()
	send(t, f.Ref("a"), add{1, reply})
	n, err := future.Await(ctx)
	ok(t, err)
	equal(t, n, 4)
}

func TestNothingLeavesAStepBeforeItsCommit(t *testing.T) {
	t.Parallel()
	inside, proceed := make(chan struct{}), make(chan struct{})
	f := solo(t, func(a *account, m bankTurn, ev custom) bankStep {
		a.Balance = 9
		ev.Reply.Send(9)
		if err := a.Refs("b").Send(m.Context(), add{N: 1}); err != nil {
			return m.Fail(err)
		}
		close(inside)
		<-proceed
		return m.Keep()
	}, durable.Partitions(1))
	ctx := deadline(t)
	earlier := machine.Ask(ctx, f.Ref("a"), adding(4))
	reply := machine.Ask(ctx, f.Ref("a"), customCall(""))
	receive(t, inside)

	// Neither an earlier step of the key nor another key waits for the callback.
	_, err := earlier.Await(ctx)
	ok(t, err)
	equal(t, balance(t, f.Ref("b")), 0)
	equal(t, load(t, f, "a").Data.Balance, 4)
	select {
	case <-reply.Done():
		t.Fatal("the reply left before the commit")
	default:
	}

	close(proceed)
	_, err = reply.Await(ctx)
	ok(t, err)
	equal(t, load(t, f, "a").Data.Balance, 9)
	equal(t, balance(t, f.Ref("b")), 1)
}

func TestAStepCannotCallOrReachAnotherEngine(t *testing.T) {
	t.Parallel()
	other := solo(t, nil)
	errs := make(chan error, 4)
	f := solo(t, func(a *account, m bankTurn, _ custom) bankStep {
		_, err := machine.Call(m.Context(), a.Refs("b"), adding(1))
		errs <- err
		_, err = machine.Ask(m.Context(), m.Self(), adding(1)).Await(m.Context())
		errs <- err
		_, err = machine.Call(m.Context(), logged{a.Refs("b")}, adding(1))
		errs <- err
		errs <- other.Ref("b").Send(m.Context(), add{N: 1})
		return m.Keep()
	})
	send(t, f.Ref("a"), custom{})
	for range 3 {
		is(t, receive(t, errs), durable.ErrInStep)
	}
	mentions(t, receive(t, errs), "another namespace or server")
	equal(t, balance(t, f.Ref("b"))+balance(t, f.Ref("a"))+balance(t, other.Ref("b")), 0)
}

func mentions(t testing.TB, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got error %v, want one that mentions %q", err, text)
	}
}

func TestAStepCanSendMoreEventsThanABatchHasMessages(t *testing.T) {
	t.Parallel()
	f := solo(t, func(a *account, m bankTurn, ev custom) bankStep {
		for i := range 1500 {
			if err := a.Refs(strconv.Itoa(i%3)).Send(m.Context(), add{N: 1}); err != nil {
				return m.Fail(err)
			}
		}
		ev.Reply.Send(0)
		return m.Keep()
	})
	_, err := machine.Call(deadline(t), f.Ref("a"), customCall(""))
	ok(t, err)
	equal(t, balance(t, f.Ref("0"))+balance(t, f.Ref("1"))+balance(t, f.Ref("2")), 1500)
}

func TestAPanicCommitsNothingAndEndsInADeadLetter(t *testing.T) {
	t.Parallel()
	for name, escape := range map[string]func(){"boom": func() { panic("boom") }, "Goexit": runtime.Goexit} {
		var tries atomic.Int32
		f, ctx := solo(t, func(a *account, m bankTurn, ev custom) bankStep {
			a.Balance += 100
			ev.Reply.Send(a.Balance)
			_ = a.Refs("b").Send(m.Context(), add{N: 1})
			if tries.Add(1) <= 4 {
				escape()
			}
			return m.Keep()
		}), deadline(t)
		send(t, f.Ref("a"), add{N: 1})
		_, err := machine.Call(ctx, f.Ref("a"), customCall("poison"))
		mentions(t, err, name)
		equal(t, tries.Load(), 3)
		equal(t, balance(t, f.Ref("a")), 1)
		equal(t, balance(t, f.Ref("b")), 0)

		dead := deadLetters(t, f)
		equal(t, len(dead), 1)
		equal(t, dead[0].Key+" "+dead[0].Event.Name, "a custom")
		mentions(t, dead[0].Err, name)

		ok(t, f.Retry(ctx, dead[0].ID))
		is(t, f.Retry(ctx, dead[0].ID), durable.ErrNotFound)
		equal(t, balance(t, f.Ref("a")), 101)
		equal(t, balance(t, f.Ref("b")), 1)
		equal(t, len(deadLetters(t, f)), 0)
	}
}

func TestDeadLettersAreRetriedOrDiscardedOnce(t *testing.T) {
	t.Parallel()
	f, ctx := solo(t, nil), deadline(t)
	send(t, f.Ref("a"), custom{Text: "1"}, custom{Text: "2"})
	balance(t, f.Ref("a"))
	dead := deadLetters(t, f)
	equal(t, len(dead), 2)
	is(t, dead[0].Err, machine.ErrUnhandled)
	ok(t, f.Discard(ctx, dead[0].ID))
	for _, id := range []string{dead[0].ID, "", "*", ">", "a b"} {
		is(t, f.Discard(ctx, id), durable.ErrNotFound)
	}

	var won atomic.Int32
	ok(t, task.Run(ctx, func(s *task.Scope) error {
		for range 8 {
			s.Go(func(ctx context.Context) error {
				if f.Retry(ctx, dead[1].ID) == nil {
					won.Add(1)
				}
				return nil
			})
		}
		return nil
	}))
	equal(t, won.Load(), 1)

	// Each retry fails again, but the loop does not see that.
	balance(t, f.Ref("a"))
	seen := 0
	for d, err := range f.DeadLetters(ctx) {
		ok(t, err)
		ok(t, f.Retry(ctx, d.ID))
		balance(t, f.Ref("a"))
		seen++
	}
	equal(t, seen, 1)
}

func TestOversizedThingsAreRefusedAndNothingIsLost(t *testing.T) {
	t.Parallel()
	e, _ := connect(t, startServer(t, func(o *server.Options) { o.MaxPayload = 128 << 10 }))
	f, ctx := hostBank(t, e, nil), deadline(t)
	is(t, f.Ref("a").Send(ctx, note{strings.Repeat("x", 64<<10)}), durable.ErrTooLarge)
	is(t, f.Ref(strings.Repeat("k", 64<<10)).Send(ctx, add{}), durable.ErrTooLarge)

	half := strings.Repeat("x", 40<<10)
	send(t, f.Ref("a"), note{half}, note{half}, note{"small"})
	balance(t, f.Ref("a"))
	equal(t, len(load(t, f, "a").Data.Log), 2)
	dead := deadLetters(t, f)
	equal(t, len(dead), 1)
	is(t, dead[0].Err, durable.ErrTooLarge)
	equal(t, string(dead[0].Event.Body), `{"Text":"`+half+`"}`)
}

// resumable gives a kind a Resume that logs, and starts work again.
func resumable(work machine.Work[bankEvent]) func(*bankKind) {
	return func(k *bankKind) {
		k.Resume = func(a *account, m bankEntry, lost []string) bankStep {
			a.Log = append(a.Log, fmt.Sprintf("lost%q", lost))
			return m.Keep().NamedTask("job", work)
		}
	}
}

func TestTasksStartAfterTheCommitAndAreResumed(t *testing.T) {
	t.Parallel()
	dir, ctx := t.TempDir(), deadline(t)
	e, s := embed(t, dir)
	f := client(t, e)
	committed, ended := make(chan int, 1), make(chan struct{}, 2)
	idle := func(ctx context.Context, _ func(bankEvent) bool) { <-ctx.Done(); ended <- struct{}{} }
	hostBank(t, e, func(a *account, m bankTurn, ev custom) bankStep {
		a.Balance = 8
		return m.Keep().StateTask(idle).NamedTask("job", func(ctx context.Context, emit func(bankEvent) bool) {
			rec, _ := f.Load(ctx, "a")
			emit(note{"first"})
			ev.Reply.Send(1)
			committed <- rec.Data.Balance
			idle(ctx, emit)
		}).NamedTask("brief", func(context.Context, func(bankEvent) bool) {})
	}, resumable(nil))
	_, err := machine.Call(ctx, f.Ref("a"), customCall(""))
	ok(t, err)
	equal(t, receive(t, committed), 8)
	awaitLog(t, f, "a", "[first]")
	eventually(t, "the brief task is done", func() bool { return durable.StoredTasks(ctx, f, "a") == 2 })
	shut(t, s)
	equal(t, len(ended), 2)

	e, s = embed(t, dir)
	f = hostBank(t, e, nil, resumable(func(_ context.Context, emit func(bankEvent) bool) { emit(note{"second"}) }))
	awaitLog(t, f, "a", `[first lost["" "job"] second]`)
	eventually(t, "the task is done", func() bool { return durable.StoredTasks(ctx, f, "a") == 0 })
	shut(t, s)

	e, _ = embed(t, dir)
	f = hostBank(t, e, nil, resumable(nil))
	balance(t, f.Ref("a"))
	equal(t, len(load(t, f, "a").Data.Log), 3)
}

func TestACancelledTaskEmitsToOnDrop(t *testing.T) {
	t.Parallel()
	e, _ := embed(t, t.TempDir())
	goOn := make(chan bool, 1)
	f := hostBank(t, e, func(_ *account, m bankTurn, ev custom) bankStep {
		return m.Keep().StateTask(func(ctx context.Context, emit func(bankEvent) bool) {
			ev.Reply.Send(0)
			<-ctx.Done()
			goOn <- emit(note{"late"})
		})
	}, resumable(nil), func(k *bankKind) {
		plain := k.Spec
		k.Spec = func(key string) machine.Spec[string, account, bankEvent] {
			spec := plain(key)
			spec.OnDrop = func(a *account, ev bankEvent) { a.Log = append(a.Log, fmt.Sprint("dropped", ev)) }
			return spec
		}
	})
	_, err := machine.Call(deadline(t), f.Ref("a"), customCall(""))
	ok(t, err)
	send(t, f.Ref("a"), moveTo{"elsewhere"})
	equal(t, receive(t, goOn), false)
	awaitLog(t, f, "a", "[dropped{late}]")
}

func TestATaskThatPanicsIsResumed(t *testing.T) {
	t.Parallel()
	e, _ := embed(t, t.TempDir())
	f := hostBank(t, e, func(_ *account, m bankTurn, _ custom) bankStep {
		return m.Keep().NamedTask("job", func(context.Context, func(bankEvent) bool) { panic("boom") })
	}, resumable(func(_ context.Context, emit func(bankEvent) bool) { emit(note{"again"}) }))
	send(t, f.Ref("a"), custom{})
	awaitLog(t, f, "a", `[lost["job"] again]`)
}

func TestAStepCutShortByAStopIsNotCommitted(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	e, s := embed(t, dir)
	inside := make(chan struct{})
	f := hostBank(t, e, func(a *account, m bankTurn, _ custom) bankStep {
		close(inside)
		<-m.Context().Done()
		return m.Fail(m.Context().Err())
	})
	waiting := machine.Ask(deadline(t), f.Ref("a"), customCall(""))
	receive(t, inside)
	shut(t, s)
	_, err := waiting.Await(deadline(t))
	is(t, err, machine.ErrStopped)

	e, _ = embed(t, dir)
	f = hostBank(t, e, func(a *account, m bankTurn, _ custom) bankStep { return m.Keep().Then(add{N: 1}) })
	equal(t, balance(t, f.Ref("a")), 1)
}
