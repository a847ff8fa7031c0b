package worker_test

import (
	"context"
	"errors"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/heddle-go/heddle/internal/hook/observe"
	"github.com/heddle-go/heddle/internal/hook/owner"
	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/task"
	"github.com/heddle-go/heddle/worker"
)

func TestPinnedWorkSharesAPlainMap(t *testing.T) {
	const tasks, rounds = 8, 100
	underEachScheduler(t, func(t *testing.T) {
		shared := [3]map[int]int{{}, {}, {}}
		run(t, worker.Config{Workers: 3}, func(s *task.Scope, p *worker.Pool) {
			var machines []machine.Ref[request]
			for i, counts := range shared {
				machines = append(machines, serve(t, s, p.At(i), "", func(_ turn, r request) {
					counts[0]++
					r.Send(0)
				}))
			}
			for n := range 3 * tasks {
				i := n % 3
				worker.Go(s, p.Unpinned(), func(w *worker.Task) error { return mix(w, rounds, machines[i], func() {}) })
				worker.Go(s, p.At(i), func(w *worker.Task) error {
					return mix(w, rounds, machines[n/3%3], func() {
						shared[i][1]++
						shared[i][0]++
						equal(t, "Worker", w.Worker(), i)
						equal(t, "Current", worker.Current(w.Context()), i)
					})
				})
			}
		})
		total := 0
		for _, counts := range shared {
			equal(t, "count", counts[1], tasks*rounds)
			total += counts[0] - counts[1]
		}
		equal(t, "calls", total, 2*3*tasks*rounds/4)
	})
}

// mix calls each between waits of every kind.
func mix(w *worker.Task, rounds int, m machine.Ref[request], each func()) (err error) {
	for i := 0; i < rounds && err == nil; i++ {
		switch each(); i % 4 {
		case 0:
			w.Yield()
		case 1:
			w.Block(runtime.Gosched)
		case 2:
			err = w.Sleep(time.Microsecond)
		case 3:
			_, err = worker.Call(w.Context(), w, m, ask)
		}
	}
	return err
}

func TestYieldTakesTurnsInOrder(t *testing.T) {
	var trace strings.Builder
	bubble(t, one, func(s *task.Scope, p *worker.Pool) {
		worker.Go(s, p.At(0), func(w *worker.Task) error {
			for i, at := range []worker.Place{p.At(0), w.Here(), p.At(0)} {
				worker.Go(s, at, func(w *worker.Task) error {
					for range 3 {
						trace.WriteByte("abc"[i])
						w.Yield()
					}
					return nil
				})
			}
			return nil
		})
	})
	equal(t, "trace", trace.String(), "abcabcabc")
}

func TestUnpinnedTaskStartsOnTheSpawningWorker(t *testing.T) {
	bubble(t, worker.Config{Workers: 4}, func(s *task.Scope, p *worker.Pool) {
		worker.Go(s, p.At(2), func(w *worker.Task) error {
			equal(t, "Pool", w.Pool(), p)
			for range 50 {
				worker.Go(s, w.Here(), func(w *worker.Task) error {
					equal(t, "Worker", w.Worker(), 2)
					return nil
				})
			}
			return nil
		})
	})
}

func TestCurrentIsZeroOutsideATask(t *testing.T) {
	run(t, two, func(s *task.Scope, p *worker.Pool) {
		kept, _ := worker.Spawn(s, p.At(1), func(w *worker.Task) (context.Context, error) {
			equal(t, "derived", worker.Current(context.WithoutCancel(w.Context())), 1)
			return w.Context(), nil
		}).Await(s.Context())
		equal(t, "after the task", worker.Current(kept), 0)
		equal(t, "in the scope", worker.Current(s.Context()), 0)
	})
}

// A tagger is an observer that adds to each task's context, as profile labels do.
type tagger struct{ observe.Nop }

func (tagger) Task(ctx context.Context, _ string, _ any) (context.Context, func()) {
	return context.WithValue(ctx, tagger{}, "tag"), nil
}

func TestContextHasWhatObserversAdd(t *testing.T) {
	bubble(t, two, func(s *task.Scope, p *worker.Pool) {
		check := func(w *worker.Task) error {
			equal(t, "value", w.Context().Value(tagger{}), "tag")
			equal(t, "Current", worker.Current(w.Context()), 1)
			return nil
		}
		worker.Go(s, p.At(1), check)
		worker.Spawn(s, p.At(1), func(w *worker.Task) (int, error) { return 0, check(w) })
	}, func(c *owner.Config) { c.Observers = append(c.Observers, tagger{}) })
}

func TestErrorFailsTheScopeAndCancelsParkedTasks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var woken atomic.Int32
		err := try(t.Context(), two, func(s *task.Scope, p *worker.Pool) {
			never, _ := task.NewFuture[int]()
			full := worker.NewBoundedChan[int](1)
			full.TrySend(0)
			mute := serve(t, s, p.At(0), "", func(turn, request) {})
			for _, wait := range []func(*worker.Task) (int, error){
				func(w *worker.Task) (int, error) { return 0, w.Sleep(time.Hour) },
				func(w *worker.Task) (int, error) { return 0, full.Send(w, 1) },
				func(w *worker.Task) (int, error) { return worker.NewChan[int]().Recv(w) },
				func(w *worker.Task) (int, error) { return worker.Await(w.Context(), w, never) },
				func(w *worker.Task) (int, error) { return worker.Await(s.Context(), w, never) },
				func(w *worker.Task) (int, error) { return worker.Call(w.Context(), w, mute, ask) },
			} {
				check := func(w *worker.Task) {
					_, err := wait(w)
					isErr(t, "wait", err, context.Canceled)
					isErr(t, "wait", err, errBoom)
					woken.Add(1)
				}
				worker.Go(s, p.At(0), func(w *worker.Task) error { check(w); return nil })
				worker.Go(s, p.Unpinned(), func(w *worker.Task) error { w.Block(func() { check(w) }); return nil })
			}
			synctest.Wait()
			worker.Go(s, p.At(0), func(*worker.Task) error { return errBoom })
		})
		equal(t, "scope", err, errBoom)
		equal(t, "woken", woken.Load(), 12)
	})
}

func TestPanicIsRaisedInTheOwner(t *testing.T) {
	v := recovered(func() {
		_ = try(t.Context(), one, func(s *task.Scope, p *worker.Pool) {
			worker.Go(s, p.At(0), func(*worker.Task) error { panic(errBoom) })
		})
	})
	if p, ok := v.(*task.PanicError); !ok || p.Value != errBoom || !strings.Contains(string(p.Stack), t.Name()) {
		t.Errorf("recovered %v, want a PanicError with the task's stack", v)
	}
}

func TestGoexitIsRaisedInTheOwner(t *testing.T) {
	var owner sync.WaitGroup
	owner.Go(func() {
		_ = try(t.Context(), one, func(s *task.Scope, p *worker.Pool) {
			worker.Go(s, p.At(0), func(*worker.Task) error { runtime.Goexit(); return nil })
		})
		t.Error("Run returned")
	})
	owner.Wait()
}

func TestWorkerSurvivesPanicAndGoexit(t *testing.T) {
	reports, unwound := 0, 0
	bubble(t, one, func(s *task.Scope, p *worker.Pool) {
		for range 10 {
			for _, escape := range []func(){runtime.Goexit, func() { panic("boom") }} {
				for _, how := range []func(*worker.Task, func()){(*worker.Task).Block, func(_ *worker.Task, fn func()) { fn() }} {
					worker.Go(s, p.At(0), func(w *worker.Task) error {
						defer func() {
							unwound++ // a race, unless it has the worker back
							w.Yield()
						}()
						how(w, escape)
						return nil
					})
				}
			}
		}
	}, task.Isolate(func(error) { reports++ }))
	equal(t, "reports", reports, 40)
	equal(t, "unwound", unwound, 40)
}

func TestTimeBeforeAGoexitIsNotChargedToTheNextTurn(t *testing.T) {
	bubble(t, one, func(s *task.Scope, p *worker.Pool) {
		worker.Go(s, p.At(0), func(*worker.Task) error {
			time.Sleep(50 * ms)
			worker.Go(s, p.At(0), func(w *worker.Task) error {
				worker.Go(s, w.Here(), hold(0))
				return hold(1200 * time.Microsecond)(w) // too brief for a rescue
			})
			runtime.Goexit()
			return nil
		})
		time.Sleep(time.Second)
		equal(t, "Count", p.Count(), 1)
	}, task.Isolate(func(error) {}))
}

func TestTaskKeepsItsSlotWhileParked(t *testing.T) {
	bubble(t, two, func(s *task.Scope, p *worker.Pool) {
		start := time.Now()
		for i := range 6 {
			worker.Go(s, p.Unpinned(), func(w *worker.Task) error {
				equal(t, "start", time.Since(start), time.Duration(i/2)*time.Second)
				return w.Sleep(time.Second)
			})
		}
	}, task.Limit(2))
}

func TestTaskBehindALimitIsSkippedOnCancellation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		err := try(t.Context(), one, func(s *task.Scope, p *worker.Pool) {
			worker.Go(s, p.At(0), hold(time.Second))
			f := worker.Spawn(s, p.At(0), func(*worker.Task) (int, error) { return 0, errBoom })
			s.Cancel("")
			_, err := f.Await(t.Context())
			isErr(t, "future", err, context.Canceled)
		}, task.Limit(1))
		isErr(t, "scope", err, context.Canceled)
	})
}

func TestPoolServesTasksThatAreWindingDown(t *testing.T) {
	bubble(t, one, func(s *task.Scope, p *worker.Pool) {
		s.Cancel("")
		worker.Go(s, p.At(0), func(w *worker.Task) error {
			f := worker.Spawn(s, w.Here(), func(w *worker.Task) (int, error) {
				w.Block(func() { time.Sleep(time.Second) })
				return 3, nil
			})
			n, err := worker.Await(context.WithoutCancel(w.Context()), w, f)
			equal(t, "result", n, 3)
			return err
		})
	})
}

func TestAwaitEndsWithItsOwnContextAndLeavesNoStaleWake(t *testing.T) {
	bubble(t, one, func(s *task.Scope, p *worker.Pool) {
		worker.Go(s, p.At(0), func(w *worker.Task) error {
			f, r := task.NewFuture[int]()
			start := time.Now()
			for range 3 {
				ctx, cancel := context.WithTimeout(w.Context(), time.Second)
				_, err := worker.Await(ctx, w, f)
				isErr(t, "Await", err, context.DeadlineExceeded)
				cancel()
			}
			ctx, cancel := context.WithTimeout(w.Context(), 2*time.Second)
			defer cancel()
			time.AfterFunc(time.Second, func() { r.Reject(errBoom) })
			_, err := worker.Await(ctx, w, f)
			isErr(t, "Await", err, errBoom)
			err = w.Sleep(5 * time.Second) // through the end of ctx
			equal(t, "elapsed", time.Since(start), 9*time.Second)
			return err
		})
	})
}

func TestBlockGivesTheWorkerUp(t *testing.T) {
	bubble(t, worker.Config{Workers: 1, NoRescue: true}, func(s *task.Scope, p *worker.Pool) {
		start := time.Now()
		for range 100 {
			worker.Go(s, p.At(0), func(w *worker.Task) (err error) {
				w.Block(func() {
					time.Sleep(time.Second)
					w.Block(w.Yield)
					err = w.Sleep(time.Second)
				})
				equal(t, "elapsed", time.Since(start), 2*time.Second)
				return err
			})
		}
	})
}

func TestTaskThatNeverHasToWaitStillSharesItsWorker(t *testing.T) {
	settled, r := task.NewFuture[int]()
	r.Resolve(0)
	for name, call := range map[string]func(*worker.Task, *worker.Chan[int]) (int, error){
		"Send":  func(w *worker.Task, c *worker.Chan[int]) (int, error) { return 0, c.Send(w, 0) },
		"Recv":  func(w *worker.Task, c *worker.Chan[int]) (int, error) { c.TrySend(0); return c.Recv(w) },
		"Await": func(w *worker.Task, _ *worker.Chan[int]) (int, error) { return worker.Await(w.Context(), w, settled) },
		"Block": func(w *worker.Task, _ *worker.Chan[int]) (int, error) { w.Block(func() {}); return 0, nil },
	} {
		run(t, one, func(s *task.Scope, p *worker.Pool) {
			worker.Go(s, p.At(0), func(w *worker.Task) error {
				c, served := worker.NewChan[int](), false
				worker.Go(s, p.At(0), func(*worker.Task) error { served = true; return nil })
				for range 1000 {
					if _, err := call(w, c); err != nil || served {
						return err
					}
				}
				return errors.New(name + " starved its neighbour")
			})
		})
	}
}

func TestTaskWhoseCallsFailAtOnceStillSharesItsWorker(t *testing.T) {
	never, _ := task.NewFuture[int]()
	closed := worker.NewChan[int]()
	closed.Close()
	for name, call := range map[string]func(*worker.Task){
		"Sleep": func(w *worker.Task) { _ = w.Sleep(time.Hour) },
		"Send":  func(w *worker.Task) { _ = closed.Send(w, 0) },
		"Recv":  func(w *worker.Task) { _, _ = closed.Recv(w) },
		"Await": func(w *worker.Task) { _, _ = worker.Await(w.Context(), w, never) },
	} {
		run(t, one, func(s *task.Scope, p *worker.Pool) {
			s.Cancel("")
			worker.Go(s, p.At(0), func(w *worker.Task) error {
				served := false
				worker.Go(s, p.At(0), func(*worker.Task) error { served = true; return nil })
				for range 1000 {
					call(w)
				}
				equal(t, "neighbour served despite "+name, served, true)
				return nil
			})
		})
	}
}

// Two tasks that take turns are resumed by each other rather than by a driver.
func TestOneOfAPairMayBlockOrExitWithoutHoldingUpTheOther(t *testing.T) {
	for name, then := range map[string]func(*worker.Task){
		"Block":  func(w *worker.Task) { w.Block(func() { time.Sleep(time.Second) }) },
		"Goexit": func(*worker.Task) { runtime.Goexit() },
		"return": func(*worker.Task) {},
	} {
		for leaver := range 2 {
			bubble(t, one, func(s *task.Scope, p *worker.Pool) {
				start := time.Now()
				var stayer *task.Future[int]
				_, _ = worker.Spawn(s, p.At(0), func(*worker.Task) (int, error) {
					for i := range 2 {
						f := worker.Spawn(s, p.At(0), func(w *worker.Task) (turns int, err error) {
							for ; turns < 10; turns++ {
								if w.Yield(); i == leaver && turns == 5 {
									then(w)
									break
								}
							}
							return turns, nil
						})
						if i != leaver {
							stayer = f
						}
					}
					return 0, nil
				}).Await(s.Context())
				turns, _ := stayer.Await(s.Context())
				equal(t, "turns after "+name, turns, 10)
				equal(t, "elapsed after "+name, time.Since(start), 0)
			}, task.Isolate(func(error) {}))
		}
	}
}

func TestAKeptFutureDoesNotHoldWhatItsTaskCaptured(t *testing.T) {
	bubble(t, one, func(s *task.Scope, p *worker.Pool) {
		big := new([64]int)
		captured := weak.Make(big)
		f := worker.Spawn(s, p.At(0), func(*worker.Task) (int, error) { return big[0], nil })
		synctest.Wait()
		runtime.GC()
		equal(t, "the captured variable", captured.Value(), nil)
		<-f.Done()
	})
}
