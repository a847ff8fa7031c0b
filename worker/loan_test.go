package worker_test

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/heddle-go/heddle/task"
	"github.com/heddle-go/heddle/worker"
)

const (
	slice = 100 * time.Microsecond
	trial = time.Second
)

// contend runs n unpinned tasks from worker 0, each calling work until the trial
// is over. It returns how often they did, and how often that was on another worker.
func contend(t *testing.T, cfg worker.Config, n int, work func(w *worker.Task, elapsed time.Duration)) (done, away int) {
	var total, moved atomic.Int32
	bubble(t, cfg, func(s *task.Scope, p *worker.Pool) {
		start := time.Now()
		worker.Go(s, p.At(0), func(w *worker.Task) error {
			for range n {
				worker.Go(s, w.Here(), func(w *worker.Task) error {
					for w.Yield(); time.Since(start) < trial; w.Yield() {
						work(w, time.Since(start))
						if total.Add(1); w.Worker() != 0 {
							moved.Add(1)
						}
					}
					return nil
				})
			}
			return nil
		})
	})
	return int(total.Load()), int(moved.Load())
}

const alone = int(trial / slice) // what one worker gets done

func TestBusyWorkerIsHelpedWhenThatPays(t *testing.T) {
	for _, workers := range []int{2, 4} {
		done, _ := contend(t, worker.Config{Workers: workers, NoRescue: true}, 8, func(*worker.Task, time.Duration) { time.Sleep(slice) })
		if done < alone*workers*9/10 {
			t.Errorf("%d workers did %d, and one does %d", workers, done, alone)
		}
	}
}

// parted is work that takes three times as long while the tasks are on different
// workers, from some time on.
func parted(from time.Duration) func(*worker.Task, time.Duration) {
	var busy [2]atomic.Int64 // until when each worker was last known to be
	return func(w *worker.Task, elapsed time.Duration) {
		cost := slice
		if elapsed >= from && busy[1-w.Worker()].Load() >= int64(elapsed) {
			cost *= 3
		}
		busy[w.Worker()].Store(int64(elapsed + cost + slice))
		time.Sleep(cost)
	}
}

func TestHelpIsWithdrawnWhenItDoesNotPay(t *testing.T) {
	done, away := contend(t, two, 8, parted(0))
	if done < alone*97/100 || away == 0 || away > done/20 {
		t.Errorf("did %d, %d of it away, and one worker does %d", done, away, alone)
	}
}

func TestHelpIsWithdrawnWhenItStopsPaying(t *testing.T) {
	if done, _ := contend(t, two, 8, parted(trial/2)); done < alone*145/100 {
		t.Errorf("did %d, and one worker does %d", done, alone)
	}
}

// Some of these holds begin just before the loan, when worker 1 still looks idle.
func TestUnstartedTasksLentToAHeldWorkerAreSpreadAgain(t *testing.T) {
	const tasks = 500
	for begin := 3 * ms; begin < 7*ms; begin += ms / 2 {
		bubble(t, worker.Config{Workers: 2, NoRescue: true}, func(s *task.Scope, p *worker.Pool) {
			var ran atomic.Int32
			worker.Go(s, p.At(0), func(w *worker.Task) error {
				for range tasks {
					worker.Go(s, w.Here(), func(w *worker.Task) error {
						ran.Add(1)
						return hold(20 * time.Microsecond)(w) // too brief for a burst
					})
				}
				return nil
			})
			time.Sleep(begin)
			worker.Go(s, p.At(1), hold(90*ms))
			time.Sleep(50 * ms)
			equal(t, "ran", ran.Load(), tasks)
		})
	}
}

func TestPerCoreSchedulerGivesNoHelp(t *testing.T) {
	t.Setenv("HEDDLE_SCHEDULER", "per-core")
	_, away := contend(t, two, 8, func(*worker.Task, time.Duration) { time.Sleep(slice) })
	equal(t, "away", away, 0)
}

func TestOneCallerStaysWithItsShard(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		run(t, two, func(s *task.Scope, p *worker.Pool) {
			c := worker.NewChan[task.Resolver[int]]()
			worker.Go(s, p.At(0), func(w *worker.Task) error {
				worker.Go(s, w.Here(), func(w *worker.Task) error {
					return drain(w, c, func(r task.Resolver[int]) {
						time.Sleep(10 * time.Microsecond)
						r.Resolve(w.Worker())
					})
				})
				worker.Go(s, w.Here(), func(w *worker.Task) error {
					defer c.Close()
					for range 10_000 {
						f, r := task.NewFuture[int]()
						c.TrySend(r)
						if at, _ := worker.Await(w.Context(), w, f); at != 0 || w.Worker() != 0 {
							t.Errorf("the shard is on worker %d and its caller on %d", at, w.Worker())
							break
						}
					}
					return nil
				})
				return nil
			})
		})
	})
}
