package worker_test

import (
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/heddle-go/heddle/task"
	"github.com/heddle-go/heddle/worker"
)

const ms = time.Millisecond

// waits are the ways for a task to be woken after d.
var waits = map[string]func(w *worker.Task, d time.Duration) error{
	"timer": (*worker.Task).Sleep,
	"Block": func(w *worker.Task, d time.Duration) error {
		w.Block(func() { time.Sleep(d) })
		return nil
	},
	"Chan": func(w *worker.Task, d time.Duration) error {
		c := worker.NewChan[int]()
		time.AfterFunc(d, c.Close)
		return drain(w, c, nil)
	},
}

// lateness runs a task on worker 0 that waits for d, beside one that holds the
// worker for 200 ms. It returns how late the first goes on, and where.
func lateness(s *task.Scope, p *worker.Pool, pinned bool, d time.Duration, wait func(*worker.Task, time.Duration) error) (late time.Duration, at int) {
	done := make(chan struct{})
	worker.Go(s, p.At(0), func(w *worker.Task) error {
		place := w.Here()
		if pinned {
			place = p.At(0)
		}
		worker.Go(s, place, func(w *worker.Task) error {
			defer close(done)
			worker.Go(s, p.At(0), hold(200*ms))
			start := time.Now()
			err := wait(w, d)
			late, at = time.Since(start)-d, w.Worker()
			return err
		})
		return nil
	})
	<-done
	return late, at
}

func TestWokenTasksLeaveAHeldWorker(t *testing.T) {
	for name, wait := range waits {
		for _, cfg := range []worker.Config{one, two} {
			for _, d := range []time.Duration{ms / 10, ms, 50 * ms} {
				bubble(t, cfg, func(s *task.Scope, p *worker.Pool) {
					if late, at := lateness(s, p, false, d, wait); late > 3*ms || at != 1 {
						t.Errorf("%s of %v with %d workers: %v late, on worker %d", name, d, cfg.Workers, late, at)
					}
					equal(t, "Count", p.Count(), 2)
					equal(t, "Workers", p.Workers(), cfg.Workers)
				})
			}
		}
	}
}

func TestTasksThatMayNotBeRescuedWait(t *testing.T) {
	for name, c := range map[string]struct {
		variable, value  string
		pinned, noRescue bool
	}{
		"pinned":          {pinned: true},
		"pinned stealing": {pinned: true, variable: "HEDDLE_SCHEDULER", value: "stealing"},
		"NoRescue":        {noRescue: true},
		"HEDDLE_RESCUE=0": {variable: "HEDDLE_RESCUE", value: "0"},
		"per-core":        {variable: "HEDDLE_SCHEDULER", value: "per-core"},
	} {
		t.Run(name, func(t *testing.T) {
			if c.variable != "" {
				t.Setenv(c.variable, c.value)
			}
			for workers := 1; workers <= 2; workers++ {
				bubble(t, worker.Config{Workers: workers, NoRescue: c.noRescue}, func(s *task.Scope, p *worker.Pool) {
					late, at := lateness(s, p, c.pinned, ms, waits["timer"])
					equal(t, "lateness", late, 199*ms)
					equal(t, "worker", at, 0)
					equal(t, "Count", p.Count(), workers)
				})
			}
		})
	}
}

func TestStealingMovesAWaitingTaskAtOnce(t *testing.T) {
	t.Setenv("HEDDLE_SCHEDULER", "stealing")
	bubble(t, worker.Config{Workers: 2, NoRescue: true}, func(s *task.Scope, p *worker.Pool) {
		late, _ := lateness(s, p, false, ms, waits["timer"])
		equal(t, "lateness", late, 0)
	})
}

func TestFourSparesAtMostAndTheRestWaitForAnyWorker(t *testing.T) {
	bubble(t, one, func(s *task.Scope, p *worker.Pool) {
		var started atomic.Int32
		worker.Go(s, p.At(0), hold(50*time.Second))
		for range 8 {
			worker.Go(s, p.Unpinned(), func(w *worker.Task) error {
				started.Add(1)
				return hold(time.Second)(w)
			})
		}
		time.Sleep(20 * ms)
		equal(t, "started", started.Load(), 4)
		equal(t, "Count", p.Count(), 5)
		time.Sleep(time.Second)
		equal(t, "started", started.Load(), 8)
		at, _ := worker.Spawn(s, p.At(4), func(w *worker.Task) (int, error) { return w.Worker(), nil }).Await(s.Context())
		equal(t, "worker of a task pinned to a spare", at, 4)
		equal(t, "Count", p.Count(), 5)
	})
}

func TestRescueTakesALongQueue(t *testing.T) {
	bubble(t, two, func(s *task.Scope, p *worker.Pool) {
		var ran atomic.Int32
		worker.Go(s, p.At(0), func(w *worker.Task) error {
			for range 2000 {
				worker.Go(s, w.Here(), func(*worker.Task) error { ran.Add(1); return nil })
			}
			time.Sleep(3 * ms)
			equal(t, "ran", ran.Load(), 2000)
			return nil
		})
	})
}

func TestSleeperIsRescuedFromARealComputation(t *testing.T) {
	run(t, one, func(s *task.Scope, p *worker.Pool) {
		var woke atomic.Bool
		worker.Go(s, p.Unpinned(), func(w *worker.Task) error {
			defer woke.Store(true)
			worker.Go(s, p.At(0), func(w *worker.Task) error { return spin(w, &woke) })
			return w.Sleep(ms)
		})
	})
}

// Each task computes until all have begun, so without a spread none would end.
func TestComputationsSpawnedTogetherGetAWorkerEach(t *testing.T) {
	const n = 4
	run(t, worker.Config{Workers: n, NoRescue: true}, func(s *task.Scope, p *worker.Pool) {
		worker.Go(s, p.At(0), func(w *worker.Task) error {
			for range 1000 { // enough brief ones that bursts are left to the monitor
				worker.Go(s, w.Here(), hold(0))
			}
			var begun atomic.Int32
			var all atomic.Bool
			for range n {
				worker.Go(s, w.Here(), func(w *worker.Task) error {
					if begun.Add(1) == n {
						all.Store(true)
					}
					return spin(w, &all)
				})
			}
			return nil
		})
	})
}

func TestWorkerThatFinishesTakesTheNextOfABurst(t *testing.T) {
	for scheduler, want := range map[string]time.Duration{"default": 81 * ms, "stealing": 80 * ms, "per-core": 160 * ms} {
		t.Setenv("HEDDLE_SCHEDULER", scheduler)
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()
			run(t, worker.Config{Workers: 2, NoRescue: true}, func(s *task.Scope, p *worker.Pool) {
				worker.Go(s, p.At(0), func(w *worker.Task) error {
					for range 8 {
						worker.Go(s, w.Here(), hold(20*ms))
					}
					return nil
				})
			})
			equal(t, scheduler, time.Since(start), want)
		})
	}
}

func TestComputationsBehindALimitAreSpreadAsTheyGetSlots(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		run(t, worker.Config{Workers: 2, NoRescue: true}, func(s *task.Scope, p *worker.Pool) {
			worker.Go(s, p.At(0), func(w *worker.Task) error {
				for range 8 {
					worker.Go(s, w.Here(), hold(20*ms))
				}
				return nil
			})
		}, task.Limit(2))
		if took := time.Since(start); took > 90*ms {
			t.Errorf("took %v, and two workers need 80ms", took)
		}
	})
}

// Rescues, bursts and loans all happen here, among wakes from every direction. A
// lost wake ends in the scope's timeout, and two turns at once in the check.
func TestMovingTasksLosesNoneAndOverlapsNone(t *testing.T) {
	const tasks, rounds = 24, 150
	underEachScheduler(t, func(t *testing.T) {
		var inTurn [3 + 4]atomic.Int32
		var echoed atomic.Int32
		run(t, worker.Config{Workers: 3}, func(s *task.Scope, p *worker.Pool) {
			echo := serve(t, s, p.At(1), "", func(_ turn, r request) { r.Send(0) })
			relay := worker.NewBoundedChan[int](2)
			for i := range tasks {
				at := p.Unpinned()
				if i%3 == 0 {
					at = p.At(i % 2)
				}
				random := rand.New(rand.NewPCG(1, uint64(i)))
				worker.Go(s, at, func(w *worker.Task) error {
					return mix(w, rounds, echo, func() {
						equal(t, "turns at once", inTurn[w.Worker()].Add(1), 1)
						if random.IntN(100) == 0 {
							time.Sleep(4 * ms)
						}
						inTurn[w.Worker()].Add(-1)
						isErr(t, "Send", relay.Send(w, 1), nil)
						n, err := worker.Await(w.Context(), w, worker.Spawn(s, w.Here(), relay.Recv))
						isErr(t, "Recv", err, nil)
						echoed.Add(int32(n))
					})
				})
			}
		})
		equal(t, "values relayed", echoed.Load(), tasks*rounds)
	})
}
