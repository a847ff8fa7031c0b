package supervisor_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/heddle-go/heddle/abort"
	"github.com/heddle-go/heddle/internal/hook/owner"
	"github.com/heddle-go/heddle/supervisor"
	"github.com/heddle-go/heddle/task"
)

// A storm is children and callers that act at random, on a coarse clock so that
// much of it coincides. A deadlock or a leftover goroutine fails the bubble.
type storm struct {
	*bench
	sup  atomic.Pointer[supervisor.Supervisor]
	live [6]atomic.Int32

	diceMu sync.Mutex
	dice   *rand.Rand
}

func (s *storm) roll(n int) int {
	s.diceMu.Lock()
	defer s.diceMu.Unlock()
	return s.dice.IntN(n)
}

func (s *storm) pause() time.Duration { return time.Duration(s.roll(4)) * second }

func (s *storm) child(i int) supervisor.Child {
	c := supervisor.Child{ID: strconv.Itoa(i), Run: func(ctx context.Context, ready func()) error {
		if s.live[i].Add(1) > 1 {
			s.Errorf("child %d runs beside itself", i)
		}
		defer s.live[i].Add(-1)
		for ctx.Err() == nil {
			switch s.roll(24) {
			case 0:
				return errBoom
			case 1:
				panic(errBoom)
			case 2:
				runtime.Goexit()
			case 3:
				return nil
			case 4:
				s.request(ctx)
			default:
				ready()
				_ = task.Sleep(ctx, s.pause())
			}
		}
		switch s.roll(40) {
		case 0:
			time.Sleep(10 * second)
		case 1, 2, 3:
			s.request(supervisor.StopContext(ctx))
		case 4, 5, 6:
			time.Sleep(s.pause())
		}
		return ctx.Err()
	}}
	if s.roll(4) == 0 {
		c = tree(c.ID, supervisor.Spec{}, c)
	}
	c.Restart, c.Startup, c.Significant = supervisor.Restart(s.roll(3)), s.pause(), s.roll(2) == 0
	return c
}

func (s *storm) request(ctx context.Context) {
	sup, i := s.sup.Load(), s.roll(len(s.live))
	if sup == nil {
		return
	}
	if s.roll(2) == 0 {
		ctx = abort.Any(ctx, abort.Timeout(s.pause()))
	}
	var err error
	switch id := strconv.Itoa(i); s.roll(6) {
	case 0, 1:
		err = sup.Add(ctx, s.child(i))
	case 2:
		err = sup.Terminate(ctx, id)
	case 3:
		err = sup.Restart(ctx, id)
	case 4:
		err = sup.Delete(ctx, id)
	default:
		draw(owner.Of(s.scope.Context()))
	}
	if err != nil {
		s.add(word(err, ""))
	}
}

func TestStorm(t *testing.T) {
	outcomes := map[string]bool{}
	for seed := range uint64(150) {
		inBubble(t, func(b *bench) {
			s := &storm{bench: b, dice: rand.New(rand.NewPCG(seed, 1))}
			sup, err := supervisor.Start(b.scope, supervisor.Spec{
				Strategy: supervisor.Strategy(seed % 3), AutoShutdown: supervisor.AutoShutdown(s.roll(2) * s.roll(3)),
				Tolerance: supervisor.Tolerance{Restarts: 3 + s.roll(20)}, Backoff: supervisor.Backoff{Min: s.pause() / 2, Max: 4 * second},
				Shutdown: s.pause(), Children: []supervisor.Child{s.child(0), s.child(1)},
			})
			if err == nil {
				s.sup.Store(sup)
				for range 3 {
					b.scope.Go(func(ctx context.Context) error {
						for range 20 {
							s.request(ctx)
							time.Sleep(s.pause())
						}
						return nil
					})
				}
				err = b.scope.Close()
			}
			_, stuck := errors.AsType[*supervisor.StuckError](err)
			for i := range s.live {
				if s.live[i].Load() > 0 && !stuck {
					b.Errorf("seed %d: child %d outlives its supervisor, which ended with %v", seed, i, err)
				}
			}
			time.Sleep(hour)
			for _, word := range b.take() {
				outcomes[word] = true
			}
		})
	}
	for _, word := range []string{"not_found", "running", "already_started", "already_present", "start_failed"} {
		if !outcomes[word] {
			t.Errorf("no request was answered with %s", word)
		}
	}
}

// lifeOf takes n children through everything that can happen to one.
func lifeOf(t testing.TB, n int) {
	var starts sync.WaitGroup
	crash := make(chan struct{})
	spec := supervisor.Spec{Tolerance: patient, AutoShutdown: supervisor.AllSignificant}
	for i := range n {
		runs := 0
		c := supervisor.Func(strconv.Itoa(i), func(ctx context.Context) error {
			if runs++; runs == 1 {
				<-crash
				return errBoom
			}
			starts.Done()
			return idle(ctx)
		})
		c.Restart, c.Significant = supervisor.Transient, true
		spec.Children = append(spec.Children, c)
	}
	err := task.Run(t.Context(), func(s *task.Scope) error {
		sup, err := supervisor.Start(s, spec)
		if err != nil {
			return err
		}
		starts.Add(n)
		close(crash)
		starts.Wait()
		starts.Add(n)
		for _, c := range spec.Children {
			ctx := s.Context()
			if err := errors.Join(sup.Terminate(ctx, c.ID), sup.Delete(ctx, c.ID), sup.Add(ctx, c)); err != nil {
				return err
			}
		}
		if got := len(sup.Children()); got != n {
			t.Errorf("%d children, want %d", got, n)
		}
		return nil
	}, quiet)
	if err != nil {
		t.Fatal(err)
	}
}

func TestTenThousandChildren(t *testing.T) { lifeOf(t, 10_000) }

// The time per child should not depend on their number.
func BenchmarkChildren(b *testing.B) {
	for _, n := range []int{1000, 10_000, 100_000} {
		b.Run(strconv.Itoa(n), func(b *testing.B) {
			for b.Loop() {
				lifeOf(b, n)
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*n), "ns/child")
		})
	}
}

func BenchmarkRestart(b *testing.B) {
	b.ReportAllocs()
	left := b.N
	c := supervisor.Func("a", func(context.Context) error {
		if left--; left < 0 {
			return nil
		}
		return errBoom
	})
	c.Restart, c.Significant = supervisor.Transient, true
	spec := supervisor.Spec{Tolerance: patient, AutoShutdown: supervisor.AnySignificant, Children: []supervisor.Child{c}}
	if err := task.Run(b.Context(), func(s *task.Scope) error { return supervisor.Run(s.Context(), spec) }, quiet); err != nil {
		b.Fatal(err)
	}
}
