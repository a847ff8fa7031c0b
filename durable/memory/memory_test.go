package memory_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/heddle-go/heddle/durable"
	"github.com/heddle-go/heddle/durable/memory"
	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/sim"
	"github.com/heddle-go/heddle/task"
)

var runs = flag.Int("runs", 8, "how many seeds each simulation tries")

var quiet = task.Logger(slog.New(slog.DiscardHandler))

// A Ledger records each of its events, so that a loss, a repeat or a change of order shows.
type Ledger struct {
	Entries []int
	Audits  int // of entries, by an activity
	Closed  bool
}

type Entry struct {
	Kind  string // "add", "audited", "close" or "count"
	N     int
	Reply machine.Reply[int]
}

var audit = &durable.Activity[int, Entry]{
	Name: "audit",
	Run: func(ctx context.Context, n int) (Entry, error) {
		return Entry{Kind: "audited", N: n}, task.Sleep(ctx, 100*time.Millisecond)
	},
}

func (l *Ledger) handle(m machine.Turn[string, Entry], ev Entry) machine.Step[string, Entry] {
	switch ev.Kind {
	case "add":
		l.Entries = append(l.Entries, ev.N)
		ev.Reply.Send(len(l.Entries))
		return m.Keep().RunNamed(fmt.Sprint("audit ", ev.N), audit.With(ev.N)).StateTimeout(2*time.Second, Entry{Kind: "close"})
	case "audited":
		l.Audits++
	case "close":
		l.Closed = true
	}
	return m.Keep()
}

var ledgers = durable.Kind[string, Ledger, Entry]{
	Name:       "ledger",
	Activities: []durable.AnyActivity[Entry]{audit},
	Spec: func(string) machine.Spec[string, Ledger, Entry] {
		return machine.New("open", Ledger{}, (*Ledger).handle)
	},
}

// runHost is one process. It crashes at a point that the seed picks, and starts again.
func runHost(ctx context.Context, storage *memory.Storage, crashes int) error {
	for {
		err := task.Run(ctx, func(s *task.Scope) error {
			engine, err := storage.Open(s)
			if err == nil {
				_, err = durable.Host(engine, ledgers)
			}
			if err != nil {
				return err
			}
			if crashes > 0 {
				crashes--
				storage.FailOneIn(engine, 20)
				_ = sim.Sometime(s.Context(), 3*time.Second)
				storage.Crash(engine)
			}
			<-s.Context().Done()
			return nil
		})
		if !errors.Is(err, memory.ErrCrashed) {
			return err
		}
	}
}

// crashingHosts adds entries to two ledgers while their hosts crash. With ids, each
// try at an entry is a repeat of the one before.
func crashingHosts(ctx context.Context, withIDs bool) error {
	storage := new(memory.Storage)
	return task.Run(ctx, func(s *task.Scope) error {
		for range 2 {
			s.Service(func(ctx context.Context) error { return runHost(ctx, storage, 2) })
		}
		engine, err := storage.Open(s)
		if err != nil {
			return err
		}
		fleet, err := durable.Client(engine, ledgers)
		if err != nil {
			return err
		}
		for _, key := range []string{"a", "b"} {
			s.Go(func(ctx context.Context) error { return keepLedger(ctx, fleet, key, withIDs) })
		}
		return nil
	}, quiet)
}

func keepLedger(ctx context.Context, fleet *durable.Fleet[string, Ledger, Entry], key string, withIDs bool) error {
	want := []int{1, 2, 3, 4}
	for _, n := range want {
		for {
			try, cancel := context.WithTimeout(ctx, time.Second)
			if withIDs {
				try = durable.WithID(try, fmt.Sprint(n))
			}
			_, err := machine.Call(try, fleet.Ref(key), func(r machine.Reply[int]) Entry { return Entry{"add", n, r} })
			cancel()
			if err == nil || errors.Is(err, durable.ErrDuplicate) {
				break
			}
			if ctx.Err() != nil {
				return ctx.Err()
			}
		}
		_ = task.Sleep(ctx, 500*time.Millisecond)
	}

	// No timeout or activity may be lost either, and none may count twice.
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	rec, err := fleet.Wait(ctx, key, func(r durable.Record[string, Ledger]) bool {
		return r.Data.Closed && r.Data.Audits >= len(want)
	})
	switch {
	case err != nil:
		return fmt.Errorf("ledger %s never settled: %w", key, err)
	case !slices.Equal(rec.Data.Entries, want):
		return errors.New("a ledger has the wrong entries")
	case rec.Data.Audits != len(want):
		return fmt.Errorf("ledger %s has %d audits", key, rec.Data.Audits)
	}
	return nil
}

func TestNothingIsLostOrRepeatedWhenHostsCrash(t *testing.T) {
	t.Parallel()
	sim.Run(t, sim.Config{Runs: *runs, MaxPause: 4 * time.Second}, func(ctx context.Context, _ *sim.Net) error {
		return crashingHosts(ctx, true)
	})
}

func TestSimulationOfDurableMachinesReplays(t *testing.T) {
	t.Parallel()
	ends := func() (all []time.Time) {
		sim.Run(t, sim.Config{Runs: *runs / 2, MaxPause: time.Second}, func(ctx context.Context, _ *sim.Net) error {
			err := crashingHosts(ctx, true)
			all = append(all, time.Now().Add(time.Duration(sim.Rand().Uint32())))
			return err
		})
		return all
	}
	if first, second := ends(), ends(); !slices.EqualFunc(first, second, time.Time.Equal) {
		t.Errorf("the runs ended at\n%v\nand then at\n%v", first, second)
	}
}

func TestRetryWithoutAnIDIsFoundOut(t *testing.T) {
	t.Parallel()
	f := sim.Find(t, sim.Config{Runs: 100}, func(ctx context.Context, _ *sim.Net) error { return crashingHosts(ctx, false) })
	if f == nil || !f.Replays || f.Err.Error() != "a ledger has the wrong entries" {
		t.Fatalf("got %v", f)
	}
}

func TestNamespacesAreApartAndKeepTheirPartitions(t *testing.T) {
	var storage memory.Storage
	err := task.Run(t.Context(), func(s *task.Scope) error {
		for i, opts := range [][]durable.Option{{durable.Partitions(2)}, {durable.Namespace("other")}} {
			engine, err := storage.Open(s, opts...)
			if err != nil {
				return err
			}
			fleet, err := durable.Host(engine, ledgers)
			if err != nil {
				return err
			}
			n, err := machine.Call(s.Context(), fleet.Ref("a"), func(r machine.Reply[int]) Entry { return Entry{"add", i, r} })
			if n != 1 || err != nil {
				return fmt.Errorf("engine %d has %d entries, and the error %w", i, n, err)
			}
		}
		if _, err := storage.Open(s, durable.Partitions(3)); err == nil {
			return errors.New("the number of partitions could be changed")
		}
		_, err := storage.Open(s)
		return err
	}, quiet)
	if err != nil {
		t.Error(err)
	}
}
