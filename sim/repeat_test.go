package sim_test

import (
	"context"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"io"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/heddle-go/heddle/abort"
	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/sim"
	"github.com/heddle-go/heddle/supervisor"
	"github.com/heddle-go/heddle/task"
	"github.com/heddle-go/heddle/worker"
)

type closerFunc func()

func (f closerFunc) Close() error {
	f()
	return nil
}

// everything uses each part of Heddle that a simulation orders, with many things due
// at the same instants, and records all that happens.
func everything(ctx context.Context, n *sim.Net, j *journal) error {
	const tick = time.Second
	type step = machine.Step[int, string]
	news := machine.NewTopic[string](2)
	spec := func(label string) machine.Spec[int, int, string] {
		return machine.Spec[int, int, string]{
			Label: label, Mailbox: 1,
			Init: func(_ *int, m machine.Entry[int, string]) step {
				return m.Keep().
					Own(closerFunc(func() { j.add(label, ":closed") })).
					RunNamed("news", machine.Subscribe(news, func(v string, missed int, _ bool) string { return fmt.Sprint(v, missed) })).
					StateTask(func(_ context.Context, emit func(string) bool) { emit("emitted") })
			},
			OnEvent: func(_ *int, m machine.Turn[int, string], ev string) step {
				j.add(label, ":", ev)
				switch ev {
				case "crash":
					return m.Fail(errBoom)
				case "idle":
					return m.Keep()
				}
				return m.Keep().EventTimeout(tick, "idle")
			},
			OnShutdown: func(_ *int, m machine.Entry[int, string]) step { return m.Stop() },
			OnDrop:     func(_ *int, ev string) { j.add(label, ":dropped:", ev) },
		}
	}
	nap := func(name string) func(context.Context) (string, error) {
		return func(ctx context.Context) (string, error) { return name, task.Sleep(ctx, tick) }
	}

	return task.Run(ctx, func(s *task.Scope) error {
		pool, err := worker.Start(s, worker.Config{})
		if err != nil {
			return err
		}
		name := machine.NewName[string]("supervised")
		_, err = supervisor.Start(s, supervisor.Spec{
			Backoff: supervisor.Backoff{Min: tick, Jitter: 0.5},
			Children: []supervisor.Child{machine.Supervised("child", func() machine.Spec[int, int, string] {
				spec := spec("supervised")
				spec.Name = name
				return spec
			})},
		})
		if err != nil {
			return err
		}
		keys := machine.NewKeyed(s, spec)
		pinnedSpec := spec("pinned")
		pinnedSpec.On = pool.At(0)
		pinned, err := machine.Start(s, pinnedSpec)
		if err != nil {
			return err
		}

		for _, word := range []string{"x", "crash"} {
			s.Go(func(ctx context.Context) error {
				for _, to := range []machine.Ref[string]{keys.Ref("k"), name, keys.Ref("k")} {
					j.add(word, ":", to.Send(ctx, word) == nil)
					news.Publish("news")
				}
				return nil
			})
		}
		s.Go(func(ctx context.Context) error {
			winner, _ := task.First(ctx, nap("a"), nap("b"))
			j.add("first:", winner)
			_, err := task.AwaitTimeout(abort.Any(ctx, abort.Timeout(tick)), task.Spawn(s, nap("c")), tick)
			j.add("await:", err)
			for word := range task.StreamUnordered(ctx, strings.FieldsSeq("d e f"), 2, func(ctx context.Context, word string) (string, error) {
				return nap(word)(ctx)
			}) {
				j.add("stream:", word)
			}
			return nil
		})
		ch := worker.NewBoundedChan[int](1)
		for i := range 2 {
			worker.Go(s, pool.Unpinned(), func(w *worker.Task) error {
				_ = w.Sleep(tick)
				w.Block(func() { _ = pinned.Send(w.Context(), fmt.Sprint("from", i)) })
				j.add("sent:", i, ch.Send(w, i) == nil, w.Worker())
				return nil
			})
		}
		worker.Go(s, pool.At(0), func(w *worker.Task) error {
			v, _ := ch.Recv(w)
			j.add("received:", v)
			return nil
		})

		l, _ := n.Listen("tcp", "server:1")
		worker.Serve(s, l, pool.Pinned, func(w *worker.Task, c *worker.Conn) error {
			_, _ = io.Copy(c.For(w), c.For(w))
			return nil
		})
		s.Go(func(ctx context.Context) error {
			conn, err := n.DialContext(ctx, "tcp", "server:1")
			if err != nil {
				return nil
			}
			defer conn.Close()
			_ = conn.SetDeadline(time.Now().Add(tick))
			_, _ = io.WriteString(conn, "echo")
			size, _ := conn.Read(make([]byte, 4))
			j.add("echoed:", size)
			return nil
		})

		_ = task.Sleep(ctx, 2*tick)
		_ = sim.Sometime(ctx, 2*tick)
		s.Cancel("")
		return nil
	}, quiet, task.Grace(10*tick))
}

// digests returns one for each run of everything.
func digests(t *testing.T) (all []string) {
	sim.Run(t, sim.Config{Runs: *repeatRuns, MaxPause: time.Second, Faults: true}, func(ctx context.Context, n *sim.Net) error {
		var j journal
		err := everything(ctx, n, &j)
		all = append(all, fmt.Sprintf("%.4x", sha256.Sum256([]byte(j.String()))))
		if errors.Is(err, context.Canceled) {
			return nil
		}
		return err
	})
	return all
}

var repeatRuns = flag.Int("repeat", 6, "how many seeds TestOneSeedGivesOneRun tries")

func TestOneSeedGivesOneRun(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	alone := strings.Join(digests(t), " ")
	t.Log(alone) // for comparing a build that has the race detector with one that has not
	if first, _, _ := strings.Cut(alone, " "); strings.Count(alone, first) > 1 {
		t.Errorf("seeds repeat each other: %s", alone)
	}

	runtime.GOMAXPROCS(4)
	t.Run("beside others", func(t *testing.T) {
		for range 2 {
			t.Run("simulation", func(t *testing.T) {
				t.Parallel()
				if got := strings.Join(digests(t), " "); got != alone {
					t.Errorf("the runs were\n%s\nand now are\n%s", alone, got)
				}
			})
		}
		t.Run("plain bubble", func(t *testing.T) {
			t.Parallel()
			for range 5 {
				synctest.Test(t, func(t *testing.T) { _ = everything(t.Context(), new(sim.Net), new(journal)) })
			}
		})
	})
}

func TestHooksAllocateNothingOutsideASimulation(t *testing.T) {
	s := task.Open(t.Context())
	defer s.Close()
	m, err := machine.Start(s, machine.Spec[int, int, op[int]]{OnEvent: applyOp[int], On: machine.Inline})
	if err != nil {
		t.Fatal(err)
	}
	nothing := op[int]{apply: func(*int) {}}
	allocs := func() float64 {
		return testing.AllocsPerRun(200, func() {
			_ = m.Send(s.Context(), nothing)
			_ = task.Sleep(s.Context(), 0)
		})
	}
	if n := allocs(); n != 0 {
		t.Errorf("with no simulation running, %v allocations", n)
	}

	running, release, done := make(chan struct{}), make(chan struct{}), make(chan struct{})
	go func() {
		defer close(done)
		_ = sim.Find(t, sim.Config{Runs: 1}, func(context.Context, *sim.Net) error {
			close(running)
			<-release
			return nil
		})
	}()
	<-running
	if n := allocs(); n != 0 {
		t.Errorf("beside a simulation, %v allocations", n)
	}
	close(release)
	<-done
}
