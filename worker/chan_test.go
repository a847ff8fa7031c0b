package worker_test

import (
	"context"
	"errors"
	"flag"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"pgregory.net/rapid"

	"github.com/heddle-go/heddle/task"
	"github.com/heddle-go/heddle/worker"
)

// drain calls each with every value until c is closed.
func drain[T any](w *worker.Task, c *worker.Chan[T], each func(T)) error {
	for {
		v, err := c.Recv(w)
		if errors.Is(err, worker.ErrClosed) {
			return nil
		} else if err != nil {
			return err
		}
		each(v)
	}
}

func TestChanDeliversEveryValueOnceAndInOrder(t *testing.T) {
	if seed := flag.Lookup("rapid.seed").Value; seed.String() == "0" {
		isErr(t, "seeding", seed.Set("1"), nil)
	}
	rapid.Check(t, func(rt *rapid.T) {
		type value struct{ sender, n int }
		var (
			workers   = rapid.IntRange(1, 3).Draw(rt, "workers")
			senders   = rapid.IntRange(1, 4).Draw(rt, "senders")
			receivers = rapid.IntRange(1, 4).Draw(rt, "receivers")
			each      = rapid.IntRange(0, 300).Draw(rt, "each")
			c         = worker.NewChan[value]()
			seen      = make([]atomic.Int32, senders*each)
			left      atomic.Int32
		)
		if capacity := rapid.IntRange(0, 3).Draw(rt, "capacity"); capacity > 0 {
			c = worker.NewBoundedChan[value](capacity)
		}
		left.Store(int32(senders))
		run(t, worker.Config{Workers: workers}, func(s *task.Scope, p *worker.Pool) {
			for i := range senders {
				worker.Go(s, p.At(i%workers), func(w *worker.Task) (err error) {
					for n := 0; n < each && err == nil; n++ {
						err = c.Send(w, value{i, n})
					}
					if left.Add(-1) == 0 {
						c.Close()
					}
					return err
				})
			}
			for range receivers {
				worker.Go(s, p.Unpinned(), func(w *worker.Task) error {
					next := make([]int, senders)
					return drain(w, c, func(v value) {
						if v.n < next[v.sender] {
							rt.Errorf("%v came late", v)
						}
						next[v.sender] = v.n + 1
						seen[v.sender*each+v.n].Add(1)
					})
				})
			}
		})
		for i := range seen {
			if n := seen[i].Load(); n != 1 {
				rt.Fatalf("value %d came %d times", i, n)
			}
		}
	})
}

func TestFullChanAdmitsSendersInTurnUntilItCloses(t *testing.T) {
	bubble(t, one, func(s *task.Scope, p *worker.Pool) {
		c := worker.NewBoundedChan[int](2)
		for n, want := range []error{nil, nil, nil, nil, worker.ErrClosed} {
			worker.Go(s, p.At(0), func(w *worker.Task) error {
				isErr(t, "Send", c.Send(w, n), want)
				return nil
			})
		}
		worker.Go(s, p.At(0), func(w *worker.Task) error {
			next := 0
			err := drain(w, c, func(n int) {
				equal(t, "value", n, next)
				equal(t, "TrySend", c.TrySend(-1), false)
				if next++; next >= 2 {
					c.Close()
				}
			})
			equal(t, "received", next, 4)
			isErr(t, "late Send", c.Send(w, 0), worker.ErrClosed)
			return err
		})
	})
}

func TestCancelledWaitsLeaveTheChanAsItWas(t *testing.T) {
	bubble(t, one, func(s *task.Scope, p *worker.Pool) {
		c, doomed := worker.NewBoundedChan[int](1), task.Open(s.Context())
		receive := func(w *worker.Task) (int, error) { return c.Recv(w) }
		worker.Spawn(doomed, p.At(0), receive)
		second := worker.Spawn(s, p.At(0), receive)
		worker.Go(doomed, p.At(0), func(w *worker.Task) error {
			c.TrySend(5) // wakes the first receiver, which will not take it
			doomed.Cancel("")
			isErr(t, "Send", c.Send(w, 6), context.Canceled)
			return nil
		})
		isErr(t, "first receiver", doomed.Close(), context.Canceled)
		n, _ := second.Await(s.Context())
		equal(t, "second receiver's value", n, 5)
		synctest.Wait()
		equal(t, "room", c.TrySend(7), true)
	})
}

func TestCancelledTaskDrainsAChanWithTryRecv(t *testing.T) {
	bubble(t, one, func(s *task.Scope, p *worker.Pool) {
		c, doomed := worker.NewBoundedChan[int](2), task.Open(s.Context())
		for n := range 4 { // the last two wait for room
			worker.Go(s, p.At(0), func(w *worker.Task) error { return c.Send(w, n) })
		}
		worker.Go(doomed, p.At(0), func(w *worker.Task) error {
			doomed.Cancel("")
			_, err := c.Recv(w)
			isErr(t, "Recv", err, context.Canceled)
			for want := range 4 {
				if want == 2 {
					c.Close()
				}
				n, ok := c.TryRecv()
				equal(t, "ok", ok, true)
				equal(t, "value", n, want)
			}
			_, ok := c.TryRecv()
			equal(t, "ok when drained", ok, false)
			return nil
		})
		isErr(t, "Close", doomed.Close(), nil)
	})
}

func TestShardCallAllocatesOnlyItsFuture(t *testing.T) {
	run(t, one, func(s *task.Scope, p *worker.Pool) {
		c := worker.NewChan[task.Resolver[int]]()
		worker.Go(s, p.At(0), func(w *worker.Task) error {
			return drain(w, c, func(r task.Resolver[int]) { r.Resolve(1) })
		})
		worker.Go(s, p.At(0), func(w *worker.Task) error {
			defer c.Close()
			equal(t, "allocations", testing.AllocsPerRun(1000, func() {
				f, r := task.NewFuture[int]()
				c.TrySend(r)
				_, _ = worker.Await(w.Context(), w, f)
			}), 1)
			return nil
		})
	})
}
