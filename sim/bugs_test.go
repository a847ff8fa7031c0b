package sim_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/sim"
	"github.com/heddle-go/heddle/supervisor"
	"github.com/heddle-go/heddle/task"
	"github.com/heddle-go/heddle/worker"
)

// These are the bugs of the corpus that need no network.

// An op is a function for a machine to apply to its data. It lets each bug show its
// mistake in one place.
type op[D any] struct {
	Name  string
	apply func(*D)
}

func applyOp[D any](data *D, m machine.Turn[int, op[D]], o op[D]) machine.Step[int, op[D]] {
	o.apply(data)
	return m.Keep()
}

func serve[D any](s *task.Scope, label string, data D) *machine.Machine[int, D, op[D]] {
	spec := machine.New(0, data, applyOp[D])
	spec.Label = label
	m, err := machine.Start(s, spec)
	if err != nil {
		panic(err)
	}
	return m
}

func call[D, R any](ctx context.Context, to machine.Ref[op[D]], name string, fn func(*D) R) (R, error) {
	return machine.Call(ctx, to, func(r machine.Reply[R]) op[D] {
		return op[D]{name, func(data *D) { r.Send(fn(data)) }}
	})
}

func get[D any](ctx context.Context, from machine.Ref[op[D]]) (D, error) {
	return call(ctx, from, "get", func(data *D) D { return *data })
}

func inScope(ctx context.Context, body func(*task.Scope) error) error {
	return task.Run(ctx, body, quiet)
}

func checkThenAct(ctx context.Context, _ *sim.Net, fixed bool) error {
	return inScope(ctx, func(s *task.Scope) error {
		bank := serve(s, "bank", 100)
		spend := func(ctx context.Context) error {
			if have, err := get(ctx, bank); err != nil || have < 80 {
				return err
			}
			left, err := call(ctx, bank, "withdraw", func(balance *int) int {
				if !fixed || *balance >= 80 {
					*balance -= 80
				}
				return *balance
			})
			if left < 0 {
				return errors.New("overdrawn")
			}
			return err
		}
		return together(ctx, spend, spend)
	})
}

func sendRacesIdleStop(ctx context.Context, _ *sim.Net, fixed bool) error {
	var accepted, handled atomic.Int32
	err := inScope(ctx, func(s *task.Scope) error {
		rooms := machine.NewKeyed(s, func(string) machine.Spec[int, int, string] {
			return machine.New(0, 0, func(_ *int, m machine.Turn[int, string], ev string) machine.Step[int, string] {
				switch {
				case ev != "idle":
					handled.Add(1)
					return m.Keep().EventTimeout(time.Second, "idle")
				case fixed:
					return m.StopIfIdle()
				}
				return m.Stop()
			})
		})
		for range 2 {
			if rooms.Ref("lobby").Send(ctx, "hello") == nil {
				accepted.Add(1)
			}
			_ = task.Sleep(ctx, 1100*time.Millisecond)
		}
		return nil
	})
	if accepted.Load() != handled.Load() {
		return fmt.Errorf("%d events were accepted, and %d handled", accepted.Load(), handled.Load())
	}
	return err
}

func leaseFromTheWrongMoment(ctx context.Context, _ *sim.Net, fixed bool) error {
	const term = time.Second
	type grant struct {
		holder string
		until  time.Time
	}
	return inScope(ctx, func(s *task.Scope) error {
		grantor := serve(s, "grantor", grant{})
		var holder atomic.Value // whom the grantor has given the lease to
		contend := func(name string) func(context.Context) error {
			return func(ctx context.Context) error {
				for range 3 {
					asked := time.Now()
					granted, err := call(ctx, grantor, "acquire", func(g *grant) bool {
						if time.Now().After(g.until) {
							*g = grant{name, time.Now().Add(term)}
							holder.Store(name)
						}
						return g.holder == name && time.Until(g.until) == term
					})
					if err != nil {
						return err
					}
					expiry := time.Now().Add(term)
					if fixed {
						expiry = asked.Add(term)
					}
					_ = task.Sleep(ctx, 900*time.Millisecond)
					if granted && time.Now().Before(expiry) && holder.Load() != name {
						return errors.New("there are two holders")
					}
				}
				return nil
			}
		}
		return together(ctx, contend("a"), contend("b"))
	})
}

func subscribeAfterSnapshot(ctx context.Context, _ *sim.Net, fixed bool) error {
	return inScope(ctx, func(s *task.Scope) error {
		store, changes := serve(s, "store", 0), machine.NewTopic[int](8)
		write := func(ctx context.Context) error {
			defer changes.Close()
			_, err := call(ctx, store, "set", func(v *int) int {
				*v = 1
				changes.Publish(*v)
				return *v
			})
			return err
		}
		mirror := func(ctx context.Context) error {
			updates := changes.All(ctx)
			copied, err := get(ctx, store)
			if !fixed {
				updates = changes.All(ctx)
			}
			for v := range updates {
				copied = max(copied, v)
			}
			if copied != 1 {
				return errors.New("the mirror missed a change")
			}
			return err
		}
		return together(ctx, write, mirror)
	})
}

func locksInTwoOrders(ctx context.Context, _ *sim.Net, fixed bool) error {
	type lock struct{ Granted machine.Reply[bool] }
	type unlock struct{}
	handle := func(_ *int, m machine.Turn[bool, any], ev any) machine.Step[bool, any] {
		request, isLock := ev.(lock)
		switch {
		case !isLock:
			return m.Transition(false)
		case m.State():
			return m.Postpone()
		}
		request.Granted.Send(true)
		return m.Transition(true)
	}
	return inScope(ctx, func(s *task.Scope) error {
		alice, _ := machine.Start(s, machine.Spec[bool, int, any]{Label: "alice", OnEvent: handle})
		bob, _ := machine.Start(s, machine.Spec[bool, int, any]{Label: "bob", OnEvent: handle})
		transfer := func(accounts ...machine.Ref[any]) func(context.Context) error {
			return func(ctx context.Context) error {
				for _, account := range accounts {
					if _, err := machine.Call(ctx, account, func(r machine.Reply[bool]) any { return lock{r} }); err != nil {
						return err
					}
					defer account.TrySend(unlock{}) //nolint:errcheck // there is room
				}
				return nil
			}
		}
		if fixed {
			return together(ctx, transfer(alice, bob), transfer(alice, bob))
		}
		return together(ctx, transfer(alice, bob), transfer(bob, alice))
	})
}

func staleCacheFill(ctx context.Context, _ *sim.Net, fixed bool) error {
	type entry struct{ value, invalidations int }
	return inScope(ctx, func(s *task.Scope) error {
		db, cache := serve(s, "db", 1), serve(s, "cache", entry{})
		read := func(ctx context.Context) error {
			miss, _ := get(ctx, cache)
			value, _ := get(ctx, db)
			return cache.Send(ctx, op[entry]{"fill", func(e *entry) {
				if !fixed || e.invalidations == miss.invalidations {
					e.value = value
				}
			}})
		}
		write := func(ctx context.Context) error {
			_, _ = call(ctx, db, "set", func(v *int) int { *v = 2; return *v })
			return cache.Send(ctx, op[entry]{"invalidate", func(e *entry) { *e = entry{0, e.invalidations + 1} }})
		}
		err := together(ctx, read, write)
		if e, _ := get(ctx, cache); e.value == 1 {
			return errors.New("the cache is stale")
		}
		return err
	})
}

func readyTooSoon(ctx context.Context, _ *sim.Net, fixed bool) error {
	name := machine.NewName[op[int]]("db")
	db := supervisor.Child{ID: "db", Run: func(ctx context.Context, ready func()) error {
		if !fixed {
			ready()
		}
		_ = task.Sleep(ctx, 0) // it reads its settings
		return inScope(ctx, func(s *task.Scope) error {
			_, err := machine.Start(s, machine.Spec[int, int, op[int]]{Name: name, OnEvent: applyOp[int]})
			ready()
			<-ctx.Done()
			return err
		})
	}}
	web := supervisor.Child{ID: "web", Run: func(ctx context.Context, ready func()) error {
		if _, err := get(ctx, name); err != nil {
			return fmt.Errorf("no machine to call: %w", err)
		}
		ready()
		<-ctx.Done()
		return nil
	}}
	return inScope(ctx, func(s *task.Scope) error {
		_, err := supervisor.Start(s, supervisor.Spec{Children: []supervisor.Child{db, web}})
		return err
	})
}

func updateAcrossAYield(ctx context.Context, _ *sim.Net, fixed bool) error {
	count := 0 // only tasks that are pinned to worker 0 touch it
	err := inScope(ctx, func(s *task.Scope) error {
		pool, err := worker.Start(s, worker.Config{Workers: 2})
		if err != nil {
			return err
		}
		prices := serve(s, "prices", 1)
		add := func(w *worker.Task) error {
			before := count
			price, err := worker.Call(w.Context(), w, prices, func(r machine.Reply[int]) op[int] {
				return op[int]{"get", func(v *int) { r.Send(*v) }}
			})
			if fixed {
				before = count
			}
			count = before + price
			return err
		}
		worker.Go(s, pool.At(0), add)
		_ = task.Sleep(ctx, time.Millisecond)
		worker.Go(s, pool.At(0), add)
		return nil
	})
	if count != 2 {
		return fmt.Errorf("the count is %d", count)
	}
	return err
}

func senderLeftBehind(ctx context.Context, _ *sim.Net, fixed bool) error {
	result := make(chan int)
	if fixed {
		result = make(chan int, 1)
	}
	work := task.Detach(ctx, func(ctx context.Context) (int, error) {
		err := task.Sleep(ctx, 100*time.Millisecond)
		result <- 42
		return 0, err
	})
	select {
	case <-result:
	case <-time.After(time.Second + 1):
	}
	_, _ = task.AwaitTimeout(ctx, work, time.Minute)
	return nil
}

func retryAfterATimeout(ctx context.Context, _ *sim.Net, fixed bool) error {
	type card struct {
		charges int
		lastKey string
	}
	return inScope(ctx, func(s *task.Scope) error {
		payments := serve(s, "payments", card{})
		for charged := false; !charged; {
			attempt, cancel := context.WithTimeout(ctx, time.Second)
			charged, _ = call(attempt, payments, "charge", func(c *card) bool {
				if !fixed || c.lastKey != "order 1" {
					*c = card{c.charges + 1, "order 1"}
				}
				return true
			})
			cancel()
		}
		c, err := get(ctx, payments)
		if c.charges != 1 {
			return fmt.Errorf("the card was charged %d times", c.charges)
		}
		return err
	})
}

func ackBeforeSave(ctx context.Context, _ *sim.Net, fixed bool) error {
	return inScope(ctx, func(s *task.Scope) error {
		disk := serve(s, "disk", 0)
		server, err := machine.Start(s, machine.Spec[int, int, machine.Reply[bool]]{
			Label: "server", Unlinked: true,
			OnEvent: func(_ *int, m machine.Turn[int, machine.Reply[bool]], ack machine.Reply[bool]) machine.Step[int, machine.Reply[bool]] {
				if !fixed {
					ack.Send(true)
				}
				if _, err := call(m.Context(), disk, "save", func(n *int) int { *n++; return *n }); err == nil {
					ack.Send(true)
				}
				return m.Keep()
			},
		})
		if err != nil {
			return err
		}
		acked := 0
		_ = together(ctx, func(ctx context.Context) error {
			err := sim.Sometime(ctx, time.Second)
			server.Kill()
			return err
		}, func(ctx context.Context) error {
			for range 3 {
				if ok, _ := machine.Call(ctx, server, func(r machine.Reply[bool]) machine.Reply[bool] { return r }); ok {
					acked++
				}
			}
			return nil
		})
		_ = server.Wait(ctx)
		saved, err := get(ctx, disk)
		if saved < acked {
			return errors.New("an acknowledged write was lost")
		}
		return err
	})
}
