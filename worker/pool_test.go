package worker_test

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/heddle-go/heddle/internal/hook/observe"
	"github.com/heddle-go/heddle/internal/hook/owner"
	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/task"
	"github.com/heddle-go/heddle/worker"
)

func TestSizeComesFromConfigThenEnvironmentThenCores(t *testing.T) {
	cores := runtime.GOMAXPROCS(0)
	if runtime.GOARCH == "wasm" {
		cores = 1
	}
	for _, c := range []struct {
		workers int
		threads string
		want    int
	}{{0, "", cores}, {0, "3", 3}, {5, "3", 5}} {
		t.Setenv("HEDDLE_THREADS", c.threads)
		run(t, worker.Config{Workers: c.workers}, func(_ *task.Scope, p *worker.Pool) {
			equal(t, "Workers", p.Workers(), c.want)
			equal(t, "Count", p.Count(), c.want)
		})
	}
}

func TestBadVariableIsAnErrorThatNamesIt(t *testing.T) {
	for name, values := range map[string][]string{
		"HEDDLE_THREADS":   {"0", "-1", "many", "1.5", "4097", "99999999999999999999"},
		"HEDDLE_SCHEDULER": {"fifo", "Stealing"},
		"HEDDLE_RESCUE":    {"no", "2"},
	} {
		for _, v := range values {
			t.Run(name+"="+v, func(t *testing.T) {
				t.Setenv(name, v)
				err := try(t.Context(), worker.Config{}, func(*task.Scope, *worker.Pool) {})
				if err == nil || !strings.Contains(err.Error(), name) || !strings.Contains(err.Error(), v) {
					t.Errorf("Start = %v, want an error with the name and value", err)
				}
			})
		}
	}
}

func TestStartNeedsALiveScopeAndASaneSize(t *testing.T) {
	s := task.Open(t.Context())
	if _, err := worker.Start(s, worker.Config{Workers: 1 << 30}); err == nil {
		t.Error("Start made a billion workers")
	}
	s.Cancel("enough")
	_, err := worker.Start(s, one)
	isErr(t, "Start when cancelled", err, context.Canceled)
	isErr(t, "Close", s.Close(), nil)
	_, err = worker.Start(s, one)
	isErr(t, "Start when ended", err, task.ErrEnded)
}

func TestMistakesPanicWithTheirName(t *testing.T) {
	run(t, worker.Config{Workers: 4}, func(s *task.Scope, p *worker.Pool) {
		ended, _ := worker.Spawn(s, p.At(0), func(w *worker.Task) (*worker.Task, error) { return w, nil }).Await(s.Context())
		for want, mistake := range map[string]func(){
			"spawn: worker 7 is out of range (the runtime has 4 workers)": func() { p.At(7) },

			"worker 4 is out":         func() { p.At(4) },
			"worker -1 is out":        func() { p.At(-1) },
			"negative Config.Workers": func() { _, _ = worker.Start(s, worker.Config{Workers: -1}) },
			"Go with a nil function":  func() { worker.Go(s, p.At(0), nil) },
			"Spawn with a nil":        func() { worker.Spawn[int](s, p.At(0), nil) },
			"zero Place":              func() { worker.Go(s, worker.Place{}, hold(0)) },
			"capacity 0":              func() { worker.NewBoundedChan[int](0) },
			"nil future":              func() { _, _ = worker.Await[int](s.Context(), ended, nil) },
			"outside its own":         func() { ended.Yield() },
		} {
			if got := fmt.Sprint(recovered(mistake)); !strings.Contains(got, want) {
				t.Errorf("panic = %q, want %q", got, want)
			}
		}
	})
}

// A bubble fails if it ends with a goroutine blocked, and its clock could not
// jump a century past a timer that kept ticking.
func TestIdlePoolIsStillAndLeavesNothing(t *testing.T) {
	underEachScheduler(t, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			isErr(t, "scope", try(t.Context(), two, func(s *task.Scope, p *worker.Pool) {
				for range 200 {
					worker.Go(s, p.Unpinned(), func(w *worker.Task) error {
						w.Block(func() { time.Sleep(time.Millisecond) })
						return w.Sleep(time.Second)
					})
				}
				time.Sleep(100 * 365 * 24 * time.Hour)
			}), nil)
		})
	})
}

func TestLongHoldDoesNotKeepTheMonitorTicking(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		isErr(t, "scope", try(t.Context(), one, func(s *task.Scope, p *worker.Pool) {
			worker.Go(s, p.At(0), hold(100*365*24*time.Hour))
			worker.Go(s, p.At(0), hold(0))
		}), nil)
	})
}

func TestWorkOfAnOuterScopeOutlivesThePool(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		outer := task.Open(t.Context())
		var m *machine.Machine[int, int, request]
		var slept *task.Future[int]
		run(t, one, func(_ *task.Scope, p *worker.Pool) {
			m = serve(t, outer, p.At(0), "", func(_ turn, r request) { r.Send(7) })
			slept = worker.Spawn(outer, p.At(0), func(w *worker.Task) (int, error) { return 8, w.Sleep(time.Hour) })
		})
		n, _ := machine.Call(t.Context(), m, ask)
		equal(t, "reply", n, 7)
		n, _ = slept.Await(t.Context())
		equal(t, "result", n, 8)
		isErr(t, "Close", outer.Close(), nil)
	})
}

func TestScopeMayBeOnALockedThread(t *testing.T) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	run(t, one, func(s *task.Scope, p *worker.Pool) {
		n, _ := worker.Spawn(s, p.At(0), func(w *worker.Task) (int, error) {
			w.Yield()
			return 1, nil
		}).Await(s.Context())
		equal(t, "result", n, 1)
	})
}

func describe(s *task.Scope) *observe.Pool {
	return owner.Of(s.Context()).Describe().Children[0].Describe().Pool
}

func TestPoolDescribesItsWorkers(t *testing.T) {
	bubble(t, one, func(s *task.Scope, p *worker.Pool) {
		worker.Go(s, p.At(0), hold(20*time.Millisecond))
		worker.Go(s, p.At(0), hold(0))
		worker.Go(s, p.Unpinned(), hold(3*time.Millisecond))
		time.Sleep(10 * time.Millisecond)
		got := describe(s)
		equal(t, "scheduler", got.Scheduler, "default")
		equal(t, "worker", got.Workers[0], observe.Worker{Queue: 1, Busy: 10 * time.Millisecond, Age: 10 * time.Millisecond, Rescues: 1})
		equal(t, "spare", got.Workers[1], observe.Worker{Spare: true, Busy: 3 * time.Millisecond, Age: 8 * time.Millisecond})
	})
}
