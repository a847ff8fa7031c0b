package durable_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/heddle-go/heddle/durable"
	"github.com/heddle-go/heddle/durable/internal/host"
	"github.com/heddle-go/heddle/durable/internal/store"
	"github.com/heddle-go/heddle/durable/internal/store/memstore"
	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/task"
)

// These tests run hosts on the memory backend, in virtual time.

// A node is an engine on a memstore, whose writes a test can watch and delay.
type node struct {
	*memstore.Conn
	engine *durable.Engine
	scope  *task.Scope

	latency                 atomic.Int64 // of each call of Read or Write
	calls, records, letters atomic.Int64
	bytes                   atomic.Int64 // of records

	writeGate  atomic.Pointer[chan struct{}] // if set, each Write waits until it is closed
	answerGate atomic.Pointer[chan struct{}] // likewise, but once it has been stored
}

func (n *node) Write(ctx context.Context, writes []*store.Write) {
	n.calls.Add(1)
	for _, w := range writes {
		n.letters.Add(int64(len(w.Messages)))
		n.records.Add(int64(min(len(w.Record), 1)))
		n.bytes.Add(int64(len(w.Record)))
	}
	if gate := n.writeGate.Load(); gate != nil {
		select {
		case <-*gate:
		case <-ctx.Done():
		}
	}
	time.Sleep(time.Duration(n.latency.Load()))
	n.Conn.Write(ctx, writes)
	if gate := n.answerGate.Load(); gate != nil {
		<-*gate
	}
}

func (n *node) Read(ctx context.Context, reads []*store.Read) {
	time.Sleep(time.Duration(n.latency.Load()))
	n.Conn.Read(ctx, reads)
}

func newNode(t *testing.T, db *memstore.DB, opts ...durable.Option) *node {
	n := &node{scope: open(t)}
	options := host.Configure(append([]durable.Option{durable.Partitions(2)}, opts...))
	h, err := host.Start(n.scope, options, func(ctx context.Context, cfg store.Config, env store.Env) (_ store.Backend, err error) {
		n.Conn, err = db.Connect(ctx, cfg, env)
		return n, err
	})
	ok(t, err)
	n.engine = (*durable.Engine)(h)
	return n
}

// hostOn returns once the host has its share.
func hostOn(t *testing.T, n *node, onCustom hook, adjust ...func(*bankKind)) *bankFleet {
	f := hostBank(t, n.engine, onCustom, adjust...)
	time.Sleep(100 * time.Millisecond)
	synctest.Wait()
	return f
}

func TestACallToAnIdleKeyOfThisProcessIsOneCommit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNode(t, memstore.New(nil))
		f := hostOn(t, n, nil)
		for i := range 10 {
			got, err := machine.Call(t.Context(), f.Ref("a"), adding(1))
			ok(t, err)
			equal(t, got, i+1)
		}
		equal(t, fmt.Sprint(n.calls.Load(), n.records.Load(), n.letters.Load()), "10 10 0")
	})
}

func TestConcurrentCallsShareAWrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNode(t, memstore.New(nil))
		f := hostOn(t, n, nil)
		gate := make(chan struct{})
		n.writeGate.Store(&gate)
		var callers sync.WaitGroup
		for i := range 64 {
			callers.Go(func() {
				if _, err := machine.Call(t.Context(), f.Ref(fmt.Sprint(i)), adding(1)); err != nil {
					t.Error(err)
				}
			})
			synctest.Wait() // the first is now in its write, and any other is queued behind that
		}
		close(gate)
		callers.Wait()
		equal(t, fmt.Sprint(n.calls.Load(), n.records.Load()), "2 64")
	})
}

func TestADirectCallOvertakesNothing(t *testing.T) {
	t.Parallel()
	url := startServer(t, nil)
	e, _ := connect(t, url)
	elsewhere, _ := connect(t, url)
	f, remote := hostBank(t, e, nil), client(t, elsewhere)
	for i := range 60 {
		if i%2 == 0 {
			send(t, remote.Ref("a"), add{N: 1})
		} else {
			machine.Ask(deadline(t), f.Ref("a"), adding(1)) // which is not even stored yet
		}
		equal(t, balance(t, f.Ref("a")), i+1)
	}
}

func TestADirectCallFollowsItsKeyToAnotherHost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := memstore.New(nil)
		old := hostOn(t, newNode(t, db), func(_ *account, m bankTurn, ev custom) bankStep {
			<-m.Context().Done()
			ev.Reply.Send(-1)
			return m.Keep()
		})
		answer := make(chan int)
		go func() {
			n, _ := machine.Call(t.Context(), old.Ref("a"), customCall(""))
			answer <- n
		}()
		synctest.Wait()
		hostOn(t, newNode(t, db), func(_ *account, m bankTurn, ev custom) bankStep {
			ev.Reply.Send(2)
			return m.Keep()
		}, func(k *bankKind) { k.Version = 1 })
		equal(t, <-answer, 2)
	})
}

func TestADirectCallWhoseCommitIsInDoubtFailsAndIsNotRepeated(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNode(t, memstore.New(nil))
		f := hostOn(t, n, nil)
		n.Inject(func(op memstore.Op) memstore.Fault {
			if op == memstore.OpWrite {
				return memstore.LoseAnswer
			}
			return memstore.NoFault
		})
		_, err := machine.Call(t.Context(), f.Ref("a"), adding(1))
		is(t, err, memstore.ErrInjected)
		n.Inject(nil)
		equal(t, balance(t, f.Ref("a")), 1)
	})
}

// takeClaim claims the only partition as another host would.
func takeClaim(t *testing.T, db *memstore.DB) {
	thief := newNode(t, db, durable.Partitions(1))
	last, err := thief.Holder(t.Context(), "account", 0)
	ok(t, err)
	_, err = thief.Claim(t.Context(), "account", 0, "thief", last)
	ok(t, err)
}

func TestADirectCallCountsOnceIfTheClaimIsLostDuringItsCommit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := memstore.New(nil)
		n := newNode(t, db, durable.Partitions(1))
		f := hostOn(t, n, nil)
		gate := make(chan struct{})
		n.answerGate.Store(&gate)
		var callers sync.WaitGroup
		for i := range 5 { // three commits are stored but not answered, and two are never sent
			callers.Go(func() {
				got, err := machine.Call(t.Context(), f.Ref(fmt.Sprint(i)), adding(1))
				if got != 1 || err != nil {
					t.Errorf("call %d: got %d, %v", i, got, err)
				}
			})
			time.Sleep(50 * time.Millisecond)
		}
		takeClaim(t, db)
		time.Sleep(2 * time.Second)
		close(gate)
		callers.Wait()
		for i := range 5 {
			equal(t, balance(t, f.Ref(fmt.Sprint(i))), 1)
		}
	})
}

func TestAnAbandonedDirectCallStillTakesEffect(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := hostOn(t, newNode(t, memstore.New(nil)), func(a *account, m bankTurn, _ custom) bankStep {
			time.Sleep(time.Second)
			a.Balance++
			return m.Keep()
		})
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		_, err := machine.Call(ctx, f.Ref("a"), customCall(""))
		is(t, err, context.DeadlineExceeded)
		equal(t, balance(t, f.Ref("a")), 1)
	})
}

func TestDeadlinesAndTasksSurviveCrashesAndFailedReads(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := memstore.New(nil)
		startJob := func(_ *account, m bankTurn, _ custom) bankStep {
			return m.Keep().NamedTask("job", func(ctx context.Context, _ func(bankEvent) bool) { <-ctx.Done() })
		}
		first := newNode(t, db)
		f := hostOn(t, first, startJob, resumable(func(context.Context, func(bankEvent) bool) {}))
		send(t, f.Ref("timer"), remind{After: 5 * time.Second, Text: "due"})
		send(t, f.Ref("task"), custom{})
		synctest.Wait()
		first.Crash()

		second := newNode(t, db)
		f = hostOn(t, second, startJob, resumable(func(context.Context, func(bankEvent) bool) {}))
		time.Sleep(4 * time.Second)
		equal(t, fmt.Sprint(load(t, f, "task").Data.Log), `[lost["job"]]`)
		second.Inject(func(memstore.Op) memstore.Fault { return memstore.Refuse })
		time.Sleep(5 * time.Second)
		second.Inject(nil)
		time.Sleep(3 * time.Second)
		equal(t, fmt.Sprint(load(t, f, "timer").Data.Log), "[due]")
	})
}

func TestAnAttemptThatSucceedsAsItsHostLetsGoIsNotRepeated(t *testing.T) {
	for _, isHandover := range []bool{false, true} {
		for _, takes := range []time.Duration{0, 500 * time.Millisecond, 5 * time.Second} {
			synctest.Test(t, func(t *testing.T) {
				var attempts attemptLog
				a := newCharge(func(ctx context.Context, _ string) (bankEvent, error) {
					if attempts.note(ctx) == 1 {
						<-ctx.Done()
						time.Sleep(takes)
					}
					return note{"paid"}, nil
				})
				a.Backoff.Min = time.Minute
				db := memstore.New(nil)
				old := newNode(t, db)
				send(t, hostOn(t, old, nil, charging(a)).Ref("a"), custom{})
				synctest.Wait()
				if !isHandover {
					shut(t, old.scope)
				}
				f := hostOn(t, newNode(t, db), nil, charging(a), func(k *bankKind) { k.Version = 1 })
				time.Sleep(2 * time.Minute)
				equal(t, fmt.Sprint(load(t, f, "a").Data.Log), "[paid]")
				attempts.check(t, "[1]")
			})
		}
	}
}

func TestAnOutcomeThatCannotBeStoredDoesNotHoldUpTheStop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newCharge(func(ctx context.Context, _ string) (bankEvent, error) {
			<-ctx.Done()
			return note{"paid"}, nil
		})
		n := newNode(t, memstore.New(nil))
		send(t, hostOn(t, n, nil, charging(a)).Ref("a"), custom{})
		synctest.Wait()

		gate := make(chan struct{})
		n.writeGate.Store(&gate)
		defer time.AfterFunc(time.Minute, func() { close(gate) }).Stop()
		start := time.Now()
		shut(t, n.scope)
		if took := time.Since(start); took > 3*time.Second {
			t.Errorf("the stop took %v", took)
		}
	})
}

func TestAStreamOfEventsDoesNotRewriteALargeRecordForEach(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNode(t, memstore.New(nil))
		f := hostOn(t, n, nil)
		const size, events = 200 << 10, 300
		send(t, f.Ref("a"), note{strings.Repeat("x", size)}, moveTo{"frozen"})
		for range events {
			send(t, f.Ref("a"), add{N: 1})
			time.Sleep(time.Millisecond)
		}
		send(t, f.Ref("a"), moveTo{"open"})
		start := time.Now()
		equal(t, balance(t, f.Ref("a")), events)
		equal(t, time.Since(start), 0) // a caller does not wait for that
		equal(t, n.bytes.Load() < events*size/20, true)
	})
}

func TestABacklogOfEventsWithIDsDoesNotTakeARoundTripForEach(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const ids = 300
		n := newNode(t, memstore.New(nil))
		f := client(t, n.engine)
		for i := range 2 * ids { // each is repeated a little later, and again much later
			for _, id := range []int{i % ids, max(i-70, 0) % ids} {
				ok(t, f.Ref("a").Send(durable.WithID(t.Context(), fmt.Sprint(id)), add{N: 1}))
			}
		}
		n.latency.Store(int64(10 * time.Millisecond))
		start := time.Now()
		equal(t, balance(t, hostBank(t, n.engine, nil).Ref("a")), ids)
		equal(t, time.Since(start) < 1500*time.Millisecond, true)
	})
}

func TestStepsThatWaitForAKeyWithNoRunnerDoNotDeadlock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		released := make(chan struct{})
		f := hostOn(t, newNode(t, memstore.New(nil), durable.Partitions(1)), func(_ *account, m bankTurn, ev custom) bankStep {
			if ev.Text == "release" {
				close(released)
			}
			<-released
			return m.Keep()
		})
		for i := range 130 {
			send(t, f.Ref(fmt.Sprint(i)), custom{})
		}
		send(t, f.Ref("last"), custom{Text: "release"})
		<-released
	})
}

func TestASendInATransactionNeedsADatabase(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		inStep := make(chan error, 1)
		f := hostOn(t, newNode(t, memstore.New(nil)), func(a *account, m bankTurn, _ custom) bankStep {
			inStep <- a.Refs("b").Send(store.WithTx(m.Context(), t), add{})
			return m.Keep()
		})
		ctx := store.WithTx(t.Context(), t)
		mentions(t, f.Ref("a").Send(ctx, add{}), "not on PostgreSQL")
		_, err := machine.Call(ctx, f.Ref("a"), adding(1))
		mentions(t, err, "use Send")
		send(t, f.Ref("a"), custom{})
		mentions(t, <-inStep, "a step cannot")
	})
}

func TestAnEngineOnALabelledScopeThatHasEndedIsRefused(t *testing.T) {
	s := task.Open(t.Context(), task.Label("ended"))
	ok(t, s.Close())
	_, err := durable.Embedded(s, t.TempDir())
	equal(t, errors.Is(err, task.ErrEnded), true)
}

func TestRetainFinalReachesEarlierMachinesAndLeavesNothingStored(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := memstore.New(nil)
		stored := func(n *node) (items int) {
			ok(t, n.Export(t.Context(), func(store.Item) error {
				items++
				return nil
			}))
			return items
		}
		n := newNode(t, db)
		f := hostOn(t, n, nil, func(k *bankKind) { k.History = 100 })
		for range 40 {
			balance(t, f.Ref("a"))
		}
		send(t, f.Ref("a"), closeUp{})
		synctest.Wait()
		equal(t, stored(n), 3) // the record, and two chunks of its history
		shut(t, n.scope)

		n = newNode(t, db, durable.IDWindow(time.Second))
		f = hostOn(t, n, nil, func(k *bankKind) { k.History, k.RetainFinal = 100, 5*time.Second })
		time.Sleep(4 * time.Second)
		equal(t, load(t, f, "a").Final, true)
		time.Sleep(time.Second)
		_, err := f.Load(t.Context(), "a")
		is(t, err, durable.ErrNotFound)
		time.Sleep(3 * time.Second)
		equal(t, stored(n), 0)
	})
}
