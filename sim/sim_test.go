package sim_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/heddle-go/heddle/sim"
	"github.com/heddle-go/heddle/task"
	"github.com/heddle-go/heddle/worker"
)

type program = func(context.Context, *sim.Net) error

var (
	errBoom = errors.New("boom")
	quiet   = task.Logger(slog.New(slog.DiscardHandler))
)

// together runs fns as the tasks of one scope.
func together(ctx context.Context, fns ...func(context.Context) error) error {
	return task.Run(ctx, func(s *task.Scope) error {
		for _, fn := range fns {
			s.Go(fn)
		}
		return nil
	}, quiet)
}

// mustFail returns the failure of p, which must replay.
func mustFail(t *testing.T, c sim.Config, p program) *sim.Failure {
	t.Helper()
	f := sim.Find(t, c, p)
	if f == nil {
		t.Fatal("no run failed")
	}
	if !f.Replays {
		t.Errorf("it does not replay: %v", f)
	}
	return f
}

func wantText(t *testing.T, text string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile(pattern).MatchString(text) {
			t.Errorf("no match for %s in:\n%s", pattern, text)
		}
	}
}

// A journal records an order of events.
type journal struct {
	mu      sync.Mutex
	entries []string
}

func (j *journal) add(a ...any) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.entries = append(j.entries, fmt.Sprint(a...))
}

func (j *journal) String() string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return strings.Join(j.entries, " ")
}

// letters returns tasks that each write their name to j a number of times.
func letters(j *journal, names string, times int) (fns []func(context.Context) error) {
	for _, name := range names {
		fns = append(fns, func(ctx context.Context) error {
			for range times {
				j.add(string(name))
				_ = task.Sleep(ctx, 0)
			}
			return nil
		})
	}
	return fns
}

func TestEveryOrderOfASmallProgramIsReached(t *testing.T) {
	seen := map[string]bool{}
	runs := 0
	sim.Run(t, sim.Config{Runs: 100}, func(ctx context.Context, _ *sim.Net) error {
		var j journal
		defer func() { seen[j.String()] = true }()
		runs++
		return together(ctx, letters(&j, "ab", 2)...)
	})
	if len(seen) != 6 || runs != 100 {
		t.Errorf("%d runs gave the orders %v", runs, seen)
	}
}

func TestErrorAndPanicFailARun(t *testing.T) {
	f := mustFail(t, sim.Config{Seed: 7}, func(context.Context, *sim.Net) error { return errBoom })
	if f.Seed != 7 || f.Err != errBoom || !errors.Is(f, errBoom) {
		t.Errorf("got seed %d and %v", f.Seed, f.Err)
	}
	wantText(t, f.Error(), `boom`, `HEDDLE_SIM_SEED=7 go test -run '\^TestErrorAndPanicFailARun\$'`)

	explode := func(context.Context) error { panic("bang") }
	for _, p := range []program{
		func(ctx context.Context, _ *sim.Net) error { return explode(ctx) },
		func(ctx context.Context, _ *sim.Net) error { return together(ctx, explode) },
	} {
		f = mustFail(t, sim.Config{}, p)
		if p, ok := errors.AsType[*task.PanicError](f.Err); !ok || p.Value != "bang" {
			t.Errorf("got %v", f.Err)
		}
	}
	f = mustFail(t, sim.Config{}, func(context.Context, *sim.Net) error {
		runtime.Goexit()
		return nil
	})
	wantText(t, f.Err.Error(), "Goexit")
}

func TestDeadlockNamesWhoWaitsForWhom(t *testing.T) {
	f := mustFail(t, sim.Config{}, func(ctx context.Context, _ *sim.Net) error {
		return task.Run(ctx, func(s *task.Scope) error {
			stuck := task.Spawn(s, func(ctx context.Context) (int, error) {
				<-ctx.Done()
				return 0, nil
			})
			s.Go(func(ctx context.Context) error {
				_, err := stuck.Await(ctx)
				return err
			})
			return nil
		}, task.Label("server"))
	})
	if !errors.Is(f, sim.ErrDeadlock) {
		t.Errorf("got %v", f.Err)
	}
	wantText(t, f.Err.Error(),
		`main waits for scope server \(task #1, task #2\) at sim_test.go:\d+`,
		`task #1 waits to receive from a channel at sim_test.go:\d+`,
		`task #2 waits for task #1 at sim_test.go:\d+`)
}

func TestDeadlockOnAHeldWorkerSaysSo(t *testing.T) {
	f := mustFail(t, sim.Config{}, func(ctx context.Context, _ *sim.Net) error {
		return task.Run(ctx, func(s *task.Scope) error {
			pool, err := worker.Start(s, worker.Config{Workers: 1})
			if err != nil {
				return err
			}
			ready, signal := task.NewFuture[int]()
			worker.Go(s, pool.At(0), func(w *worker.Task) error {
				_, err := ready.Await(w.Context()) // and not worker.Await
				return err
			})
			worker.Go(s, pool.At(0), func(*worker.Task) error {
				signal.Resolve(1)
				return nil
			})
			return nil
		})
	})
	wantText(t, f.Err.Error(), `worker is held by a task`, `worker task waits for future at sim_test.go:\d+`)
	// The second task starts only in the cleanup, which must not rename the first.
	wantText(t, f.Trace, `worker task +starts`)
}

func TestLongSleepIsNoDeadlock(t *testing.T) {
	sim.Run(t, sim.Config{Runs: 3}, func(ctx context.Context, _ *sim.Net) error {
		time.Sleep(10 * 365 * 24 * time.Hour)
		return task.Sleep(ctx, 10*365*24*time.Hour)
	})
}

func TestGoroutineLeftBehindFailsARun(t *testing.T) {
	for name, leave := range map[string]func(context.Context){
		"blocked":  func(context.Context) { go func() { <-make(chan int) }() },
		"sleeping": func(context.Context) { go func() { time.Sleep(time.Hour) }() },
		"detached": func(ctx context.Context) {
			task.Detach(ctx, func(ctx context.Context) (int, error) { return 0, task.Sleep(ctx, time.Hour) })
		},
		"busy": func(ctx context.Context) {
			go func() {
				for task.Sleep(ctx, 0) == nil {
				}
			}()
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := mustFail(t, sim.Config{MaxSteps: 50}, func(ctx context.Context, _ *sim.Net) error {
				leave(ctx)
				return nil
			})
			if !errors.Is(f, sim.ErrLeak) {
				t.Errorf("got %v", f.Err)
			}
			wantText(t, f.Err.Error(), `at sim_test.go:\d+$`)
		})
	}
}

func TestGoroutineThatIsAboutToEndIsNotLeftBehind(t *testing.T) {
	sim.Run(t, sim.Config{Runs: 20, MaxPause: time.Second}, func(ctx context.Context, _ *sim.Net) error {
		task.Detach(ctx, func(ctx context.Context) (int, error) { return 0, task.Sleep(ctx, 0) })
		return nil
	})
}

func TestEndlessProgramMeetsTheLimitOnSteps(t *testing.T) {
	f := mustFail(t, sim.Config{MaxSteps: 300}, func(ctx context.Context, _ *sim.Net) error {
		for task.Sleep(ctx, time.Second) == nil {
		}
		return nil
	})
	if !errors.Is(f, sim.ErrTooManySteps) || strings.Count(f.Trace, "\n") > 70 {
		t.Errorf("got %v", f)
	}
}

func TestMutexHeldAcrossAWaitGetsAMessage(t *testing.T) {
	t.Parallel()
	f := mustFail(t, sim.Config{}, func(ctx context.Context, _ *sim.Net) error {
		var mu sync.Mutex
		hold := func(ctx context.Context) error {
			mu.Lock()
			defer mu.Unlock()
			return task.Sleep(ctx, time.Second)
		}
		return together(ctx, hold, hold)
	})
	if !errors.Is(f, sim.ErrStalled) {
		t.Errorf("got %v", f.Err)
	}
	wantText(t, f.Err.Error(), `mutex is held across a wait`, `task #\d sleeps at sim_test.go`, `task #\d waits for a mutex at sim_test.go`)
}

func TestMutexMayBeHeldAcrossACallThatNeverWaits(t *testing.T) {
	sim.Run(t, sim.Config{Runs: 30, MaxPause: time.Second}, func(ctx context.Context, _ *sim.Net) error {
		var mu sync.Mutex
		return task.Run(ctx, func(s *task.Scope) error {
			for range 3 {
				s.Go(func(context.Context) error {
					mu.Lock()
					defer mu.Unlock()
					s.Go(func(context.Context) error { return nil })
					s.Cancel("")
					return nil
				})
			}
			return nil
		})
	})
}

func TestPausesAreBoundedAndLetATimeoutWin(t *testing.T) {
	race := func(ctx context.Context, _ *sim.Net) error {
		return task.Run(ctx, func(s *task.Scope) error {
			_, err := task.AwaitTimeout(ctx, task.Spawn(s, func(context.Context) (int, error) { return 1, nil }), time.Second)
			return err
		})
	}
	sim.Run(t, sim.Config{Runs: 50}, race)
	sim.Run(t, sim.Config{Runs: 200, MaxPause: time.Second - 1}, race)
	f := mustFail(t, sim.Config{MaxPause: 2 * time.Second}, race)
	wantText(t, f.Trace, `0 switches, 1 pause and 0 faults`, `\* 0s +task +is held up for .* before it starts`)
}

func TestFailureIsShrunkToFewSwitches(t *testing.T) {
	for seed := range uint64(4) {
		f := mustFail(t, sim.Config{Seed: seed * 1000, MaxPause: time.Second}, func(ctx context.Context, _ *sim.Net) error {
			var noise, j journal
			if err := together(ctx, slices.Concat(letters(&noise, "uvw", 6), letters(&j, "ab", 2))...); err != nil {
				return err
			}
			if j.String() == "a b b a" {
				return errBoom
			}
			return nil
		})
		wantText(t, f.Trace, `^It takes (1 switch, 0 pauses|0 switches, 1 pause) `, `task #4 +wakes +sim_test.go:\d+`)
	}
}

func TestRunThatTheSeedDoesNotControlSaysSo(t *testing.T) {
	for name, p := range map[string]program{
		"map order": func(ctx context.Context, _ *sim.Net) error {
			delays := map[int]bool{}
			for i := range 50 {
				delays[i] = true
			}
			for d := range delays {
				_ = task.Sleep(ctx, time.Duration(d))
			}
			return errBoom
		},
		"math/rand": func(context.Context, *sim.Net) error { return fmt.Errorf("drew %d", rand.Int()) },
	} {
		f := sim.Find(t, sim.Config{}, p)
		if f == nil || f.Replays {
			t.Fatalf("%s: got %v", name, f)
		}
		wantText(t, f.Trace, `does not replay`, `once: +\S`, `again: +\S`, `Hint: .*order of\sa map`)
	}
}

func TestRandFollowsTheSeed(t *testing.T) {
	draws := func() (all []uint64) {
		sim.Run(t, sim.Config{Runs: 5}, func(context.Context, *sim.Net) error {
			all = append(all, sim.Rand().Uint64(), sim.Rand().Uint64())
			return nil
		})
		return all
	}
	first := draws()
	if !slices.Equal(first, draws()) || len(slices.Compact(slices.Sorted(slices.Values(first)))) != 10 {
		t.Errorf("drew %v", first)
	}
	if outside := sim.Rand().Uint64(); outside == sim.Rand().Uint64() {
		t.Error("outside a simulation, Rand repeats")
	}
}

func TestSometimeFallsBetweenAnyTwoStepsAndWithinItsTime(t *testing.T) {
	seen := map[string]bool{}
	sim.Run(t, sim.Config{Runs: 200}, func(ctx context.Context, _ *sim.Net) error {
		var j journal
		began := time.Now()
		defer func() { seen[j.String()] = true }()
		return together(ctx, func(ctx context.Context) error {
			_ = task.Sleep(ctx, time.Second)
			return letters(&j, "a", 3)[0](ctx)
		}, func(ctx context.Context) error {
			err := sim.Sometime(ctx, 2*time.Second)
			j.add("!")
			if late := time.Since(began); late > 2*time.Second {
				return fmt.Errorf("it came after %v", late)
			}
			return err
		})
	})
	if len(seen) != 4 {
		t.Errorf("it fell at %v", seen)
	}
}

func TestEnvironmentPicksOneSeed(t *testing.T) {
	p := func(ctx context.Context, _ *sim.Net) error {
		var j journal
		_ = together(ctx, letters(&j, "abc", 2)...)
		if j.String() == "c b a a b c" {
			return errBoom
		}
		return nil
	}
	found := mustFail(t, sim.Config{}, p)
	t.Setenv("HEDDLE_SIM_SEED", fmt.Sprint(found.Seed))
	if again := mustFail(t, sim.Config{Seed: found.Seed + 1, Runs: 1}, p); again.Trace != found.Trace {
		t.Errorf("the replay is another story:\n%s", again.Trace)
	}
	runs := 0
	sim.Run(t, sim.Config{}, func(context.Context, *sim.Net) error {
		runs++
		return nil
	})
	if runs != 1 {
		t.Errorf("there were %d runs", runs)
	}
}

// inChild runs one of the cases of TestChild in a process of its own, where it must
// fail, and returns its output.
func inChild(t *testing.T, name string, env ...string) string {
	t.Helper()
	if runtime.GOARCH == "wasm" {
		t.Skip("there are no processes")
	}
	cmd := exec.Command(os.Args[0], "-test.run=^TestChild$", "-test.timeout=60s")
	cmd.Env = slices.Concat(os.Environ(), env, []string{"SIM_TEST_CHILD=" + name, "GORACE=atexit_sleep_ms=0"})
	out, err := cmd.CombinedOutput()
	if err == nil {
		t.Fatalf("%s passed:\n%s", name, out)
	}
	return string(out)
}

// TestChild holds the cases that fail the test that runs them.
func TestChild(t *testing.T) {
	nothing := func(context.Context, *sim.Net) error { return nil }
	switch os.Getenv("SIM_TEST_CHILD") {
	case "":
		t.Skip("other tests run it")
	case "nothing":
		sim.Run(t, sim.Config{}, nothing)
	case "negative":
		sim.Run(t, sim.Config{MaxPause: -1}, nothing)
	case "t.Error":
		sim.Run(t, sim.Config{Seed: 5}, func(context.Context, *sim.Net) error {
			t.Error("reported to t")
			return nil
		})
	case "race":
		sim.Run(t, sim.Config{Runs: 1, Seed: 3}, func(ctx context.Context, _ *sim.Net) error {
			shared := 0
			first := func(ctx context.Context) error {
				shared++
				return task.Sleep(ctx, time.Hour)
			}
			// This one goes through the scheduler many times after the other's write.
			second := func(ctx context.Context) error {
				for range 50 {
					_ = task.Sleep(ctx, 0)
				}
				shared++
				return nil
			}
			return together(ctx, first, second)
		})
	}
}

func TestMistakesFailTheTestWithAReason(t *testing.T) {
	t.Parallel()
	wantText(t, inChild(t, "nothing", "HEDDLE_SIM_SEED=ten"), `HEDDLE_SIM_SEED is "ten"`)
	wantText(t, inChild(t, "negative"), `MaxPause.* is negative`)
	wantText(t, inChild(t, "t.Error"), `reported to t`, `seed 5 fails`, `HEDDLE_SIM_SEED=5`)
}
