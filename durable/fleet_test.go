package durable_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/heddle-go/heddle/durable"
	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/task"
)

func TestMachinesOutliveTheirProcess(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	e, s := embed(t, dir)
	f := hostBank(t, e, nil)
	a := f.Ref("a")
	send(t, a, add{N: 5}, moveTo{"frozen"}, add{N: 2}, note{"one"})
	awaitLog(t, f, "a", "[one]")
	shut(t, s)
	is(t, a.Send(deadline(t), add{N: 100}), machine.ErrStopped)
	_, err := f.Load(deadline(t), "a")
	is(t, err, machine.ErrStopped)

	e, _ = embed(t, dir)
	f = client(t, e)
	rec := load(t, f, "a")
	equal(t, fmt.Sprint(rec.State, rec.Data.Balance), "frozen5")
	send(t, f.Ref("a"), moveTo{"open"}) // it waits for a host
	hostBank(t, e, nil)
	equal(t, balance(t, f.Ref("a")), 7)
}

func TestAnyStringIsAKey(t *testing.T) {
	t.Parallel()
	f := solo(t, nil)
	all := make([]byte, 10<<10)
	for i := range all {
		all[i] = byte(i * 7)
	}
	keys := []string{"", "a.b.*", ">", "*", "a", "A", "a b\r\nPUB x 0", "\xff", "\xfe", "\x00", "ключ", string(all), string(all[:len(all)-1])}
	for i, key := range keys {
		send(t, f.Ref(key), add{N: i + 1})
	}
	for i, key := range keys {
		equal(t, balance(t, f.Ref(key)), i+1)
		equal(t, load(t, f, key).Data.Balance, i+1)
	}
	var listed []string
	for key, err := range f.Keys(deadline(t)) {
		ok(t, err)
		listed = append(listed, key)
	}
	slices.Sort(keys)
	slices.Sort(listed)
	equal(t, slices.Equal(listed, keys), true)
}

func TestKindsAndNamespacesAreApart(t *testing.T) {
	t.Parallel()
	url := startServer(t, nil)
	for i, name := range []string{"a", "a.b", "a=2Eb", "*", "> \n"} {
		e, _ := connect(t, url, durable.Namespace(name))
		for j, kind := range []string{"k", "k.*"} {
			f := hostBank(t, e, nil, func(k *bankKind) { k.Name = kind })
			send(t, f.Ref("key"), add{N: 10*i + j})
			equal(t, balance(t, f.Ref("key")), 10*i+j)
		}
	}
}

func TestConcurrentSendersKeepTheirOrderThroughEviction(t *testing.T) {
	t.Parallel()
	const keys, senders, each = 12, 3, 10
	f := solo(t, nil, durable.Resident(2))
	ok(t, task.Run(deadline(t), func(s *task.Scope) error {
		for i := range keys * senders {
			s.Go(func(ctx context.Context) error {
				for n := range each {
					if err := f.Ref(strconv.Itoa(i%keys)).Send(ctx, note{fmt.Sprint(i, "/", n)}); err != nil {
						return err
					}
				}
				return nil
			})
		}
		return nil
	}))
	for key := range keys {
		balance(t, f.Ref(strconv.Itoa(key)))
		log, next := load(t, f, strconv.Itoa(key)).Data.Log, map[string]int{}
		equal(t, len(log), senders*each)
		for _, entry := range log {
			sender, n, _ := strings.Cut(entry, "/")
			equal(t, n, strconv.Itoa(next[sender]))
			next[sender]++
		}
	}
}

func TestAsksKeepTheirOrder(t *testing.T) {
	t.Parallel()
	f := solo(t, nil)
	ctx := deadline(t)
	var futures []*task.Future[int]
	for range 500 {
		futures = append(futures, machine.Ask(ctx, f.Ref("a"), adding(1)))
	}
	got, err := task.AwaitAll(ctx, futures...)
	ok(t, err)
	for i, n := range got {
		equal(t, n, i+1)
	}
}

func TestInitRunsOnceAndLoadingRunsNoCallback(t *testing.T) {
	t.Parallel()
	var inits, enters, stops, loads atomic.Int32
	e, _ := embed(t, t.TempDir(), durable.Resident(1))
	f := hostBank(t, e, nil, func(k *bankKind) {
		plain := k.Spec
		k.Spec = func(key string) machine.Spec[string, account, bankEvent] {
			spec := plain(key)
			if key == "a" {
				loads.Add(1)
				spec.Init = func(_ *account, m bankEntry) bankStep { inits.Add(1); return m.Keep().Then(add{N: 100}) }
				spec.OnEnter = func(_ *account, m bankEntry, _ string) bankStep { enters.Add(1); return m.Keep() }
				spec.OnStop = func(*account, context.Context, string, error) { stops.Add(1) }
			}
			return spec
		}
	})
	eventually(t, "the key has been evicted twice", func() bool {
		balance(t, f.Ref("b"))
		equal(t, balance(t, f.Ref("a")), 100)
		return loads.Load() >= 3
	})
	equal(t, fmt.Sprint(inits.Load(), enters.Load(), stops.Load()), "1 1 0")
}

func TestARepeatedIDHasNoEffect(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	e, s := embed(t, dir)
	f := hostBank(t, e, nil)
	ctx := deadline(t)
	const ids = 150 // more than a record holds
	repeat := func() {
		ok(t, task.Each(ctx, slices.Values(upTo(ids)), 16, func(ctx context.Context, i int) error {
			return f.Ref("a").Send(durable.WithID(ctx, strconv.Itoa(i)), add{N: 1})
		}))
		equal(t, balance(t, f.Ref("a")), ids)
	}
	repeat()
	repeat()
	shut(t, s)
	e, _ = embed(t, dir)
	f = hostBank(t, e, nil)
	repeat()

	_, err := machine.Call(durable.WithID(ctx, "7"), f.Ref("a"), adding(1))
	is(t, err, durable.ErrDuplicate)
	n, err := machine.Call(durable.WithID(ctx, "7"), f.Ref("b"), adding(1))
	ok(t, err)
	equal(t, n, 1)

	ok(t, f.Delete(ctx, "b"))
	ok(t, f.Ref("b").Send(durable.WithID(ctx, "7"), add{N: 1}))
	equal(t, balance(t, f.Ref("b")), 0)
}

func upTo(n int) (all []int) {
	for i := range n {
		all = append(all, i)
	}
	return all
}

func TestDeleteTakesItsTurn(t *testing.T) {
	t.Parallel()
	e, _ := embed(t, t.TempDir())
	f, ctx := client(t, e), deadline(t)
	send(t, f.Ref("a"), add{N: 5}, remind{After: time.Nanosecond, Text: "old"})
	waiting := machine.Ask(ctx, f.Ref("a"), awaiting)
	ok(t, f.Delete(ctx, "a"))
	send(t, f.Ref("a"), add{N: 2})
	send(t, f.Ref("gone"), add{N: 1})
	ok(t, f.Delete(ctx, "gone"))
	gone := machine.Ask(durable.WithID(ctx, "x"), f.Ref("never"), customCall("unhandled"))
	ok(t, f.Delete(ctx, "never"))

	hostBank(t, e, nil)
	equal(t, balance(t, f.Ref("a")), 2)
	equal(t, len(load(t, f, "a").Data.Log), 0)
	_, err := waiting.Await(ctx)
	is(t, err, machine.ErrStopped)
	_, err = gone.Await(ctx)
	is(t, err, machine.ErrUnhandled)
	eventually(t, "only one key is left", func() bool {
		var keys []string
		for key := range f.Keys(ctx) {
			keys = append(keys, key)
		}
		return fmt.Sprint(keys) == "[a]"
	})
	_, err = f.Load(ctx, "gone")
	is(t, err, durable.ErrNotFound)
}

func TestDeadlinesFireOutOfMemoryAndAfterARestart(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	e, s := embed(t, dir, durable.Resident(1))
	f := hostBank(t, e, nil)
	start := time.Now()
	for i := range 8 {
		send(t, f.Ref(strconv.Itoa(i)), remind{After: 300 * time.Millisecond, Text: "due"}, remind{After: time.Hour, Text: "later"})
	}
	for i := range 8 {
		awaitLog(t, f, strconv.Itoa(i), "[due]")
		if early := 300*time.Millisecond - time.Since(start); early > 0 {
			t.Fatalf("a timeout was %v early", early)
		}
	}
	send(t, f.Ref("a"), remind{After: time.Second, Text: "due"})
	balance(t, f.Ref("a"))
	shut(t, s)

	e, _ = embed(t, dir)
	awaitLog(t, hostBank(t, e, nil), "a", "[due]")
}

func TestAnOverdueTimeoutFiresOnceInItsPlace(t *testing.T) {
	t.Parallel()
	const period = 500 * time.Millisecond
	url := startServer(t, nil)
	e, _ := connect(t, url)
	f := client(t, e)
	var key string
	var due time.Time
	// A stall of the test itself could let the deadline pass too soon.
	for early := false; !early; {
		key += "k"
		hosting, s := connect(t, url)
		hostBank(t, hosting, nil)
		balance(t, f.Ref(key))
		start := time.Now()
		send(t, f.Ref(key), remind{period, true, "tick"})
		balance(t, f.Ref(key))
		due = time.Now().Add(period)
		shut(t, s)
		send(t, f.Ref(key), note{"before"})
		early = time.Since(start) < period
	}
	time.Sleep(time.Until(due.Add(2 * period)))
	send(t, f.Ref(key), note{"after"}, closeUp{})
	hostBank(t, e, nil)
	awaitLog(t, f, key, "[before tick after]")
}

func TestAMachineInMemoryTicksFasterThanTheServerCan(t *testing.T) {
	t.Parallel()
	f := solo(t, nil)
	send(t, f.Ref("a"), remind{time.Millisecond, true, "tick"})
	// At the server's four a second, this would outlast the test's patience.
	eventually(t, "it has ticked", func() bool {
		rec, _ := f.Load(deadline(t), "a")
		return len(rec.Data.Log) > int(4*patience.Seconds())
	})
}

func TestTrySendIsUnsupported(t *testing.T) {
	d, err := durable.NewDriver(bank(nil, nil))
	ok(t, err)
	is(t, d.Ref("a").TrySend(add{}), errors.ErrUnsupported)
}
