package machine_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/supervisor"
	"github.com/heddle-go/heddle/task"
	"github.com/heddle-go/heddle/worker"
)

// A timeline records what happens in a bubble, and when.
type timeline struct {
	began time.Time
	mu    sync.Mutex
	notes []string
}

func (l *timeline) note(format string, a ...any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.notes = append(l.notes, fmt.Sprint(time.Since(l.began), " ", fmt.Sprintf(format, a...)))
}

// flusher takes a second over each event, and flushFor over its shutdown.
func (l *timeline) flusher(name string, flushFor time.Duration) machine.Spec[int, int, string] {
	type step = machine.Step[int, string]
	return machine.Spec[int, int, string]{
		ShutdownTimeout: time.Minute,
		OnEvent: func(handled *int, m machine.Turn[int, string], ev string) step {
			if ev == "flushed" {
				return m.Stop()
			}
			if task.Sleep(m.Context(), time.Second) == nil {
				*handled++
			}
			return m.Keep()
		},
		OnShutdown: func(_ *int, m machine.Entry[int, string]) step {
			return m.Keep().StateTimeout(flushFor, "flushed")
		},
		OnDrop: func(*int, string) {},
		OnStop: func(handled *int, _ context.Context, _ int, reason error) {
			how := "cleanly"
			switch {
			case errors.Is(reason, machine.ErrKilled):
				how = "killed"
			case errors.Is(reason, context.Canceled):
				how = "cancelled"
			case reason != nil:
				how = reason.Error()
			}
			l.note("%s handled %d, %s", name, *handled, how)
		},
	}
}

// terminate runs body in a scope whose parent is cancelled as soon as body returns,
// as by a signal, and checks what happens.
func terminate(t *testing.T, grace time.Duration, body func(*task.Scope, *timeline), want ...string) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		l := &timeline{began: time.Now()}
		ctx, signal := context.WithCancel(t.Context())
		err := task.Run(ctx, func(s *task.Scope) error {
			body(s, l)
			synctest.Wait()
			signal()
			return nil
		}, task.Grace(grace))
		l.note("Run returned %v", err)
		if got := slices.Sorted(slices.Values(l.notes)); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
			t.Errorf("got:\n%s\nwant:\n%s", strings.Join(l.notes, "\n"), strings.Join(want, "\n"))
		}
	})
}

func startFlusher(s *task.Scope, spec machine.Spec[int, int, string], events int) {
	m, err := machine.Start(s, spec)
	if err != nil {
		panic(err)
	}
	for range events {
		_ = m.TrySend("work")
	}
}

func TestGraceStopsEveryKindOfServiceInItsTurn(t *testing.T) {
	terminate(t, time.Minute, func(s *task.Scope, l *timeline) {
		pool, _ := worker.Start(s, worker.Config{Workers: 1})
		pinned := l.flusher("pinned", time.Second)
		pinned.On = pool.At(0)
		startFlusher(s, pinned, 0)
		_, _ = supervisor.Start(s, supervisor.Spec{Children: []supervisor.Child{
			machine.Supervised("supervised", func() machine.Spec[int, int, string] { return l.flusher("supervised", time.Second) }),
		}})
		s.Service(func(ctx context.Context) error {
			<-ctx.Done()
			l.note("service cancelled")
			return ctx.Err()
		})
		keys := machine.NewKeyed(s, func(key string) machine.Spec[int, int, string] { return l.flusher(key, time.Second) })
		startFlusher(s, l.flusher("plain", time.Second), 2)
		s.Go(func(ctx context.Context) error {
			<-ctx.Done()
			l.note("task cancelled")
			for _, key := range []string{"a", "b", "b", "b", "b", "b"} { // keys still start
				_ = keys.Ref(key).Send(context.WithoutCancel(ctx), "work")
			}
			return nil
		})
	}, "0s task cancelled", "3s plain handled 2, cleanly", "4s a handled 1, cleanly", "6s b handled 5, cleanly",
		"6s service cancelled", "7s supervised handled 0, cleanly", "8s pinned handled 0, cleanly", "8s Run returned <nil>")
}

func TestGraceDeadlineWinsOverShutdownTimeout(t *testing.T) {
	const grace = 2500 * time.Millisecond
	terminate(t, grace, func(s *task.Scope, l *timeline) {
		startFlusher(s, l.flusher("never asked", time.Second), 0)
		startFlusher(s, l.flusher("draining", time.Second), 9)
	}, "2.5s draining handled 2, cancelled", "2.5s never asked handled 0, cancelled", "2.5s Run returned <nil>")

	terminate(t, grace, func(s *task.Scope, l *timeline) {
		keys := machine.NewKeyed(s, func(key string) machine.Spec[int, int, string] { return l.flusher(key, time.Hour) })
		_ = keys.Ref("keyed").TrySend("work")
	}, "2.5s keyed handled 1, cancelled", "2.5s Run returned <nil>")

	terminate(t, grace, func(s *task.Scope, l *timeline) {
		s.Go(func(ctx context.Context) error {
			return task.Run(ctx, func(s *task.Scope) error {
				startFlusher(s, l.flusher("inner", time.Hour), 1)
				<-ctx.Done()
				return nil
			})
		})
	}, "2.5s inner handled 1, cancelled", "2.5s Run returned <nil>")

	terminate(t, grace, func(s *task.Scope, l *timeline) {
		_, _ = supervisor.Start(s, supervisor.Spec{Children: []supervisor.Child{
			machine.Supervised("m", func() machine.Spec[int, int, string] { return l.flusher("supervised", time.Hour) }),
		}})
	}, "2.5s supervised handled 0, cancelled", "2.5s Run returned <nil>")
}

func TestShutdownTimeoutWinsOverALaterGraceDeadline(t *testing.T) {
	terminate(t, time.Hour, func(s *task.Scope, l *timeline) {
		startFlusher(s, l.flusher("slow", 2*time.Hour), 0)
	}, "1m0s slow handled 0, "+machine.ErrShutdownTimeout.Error(), "1m0s Run returned "+machine.ErrShutdownTimeout.Error())
}

func TestSupervisorsDeadlineWinsOverGrace(t *testing.T) {
	terminate(t, time.Hour, func(s *task.Scope, l *timeline) {
		_, _ = supervisor.Start(s, supervisor.Spec{Children: []supervisor.Child{
			supervisor.Func("scope", func(ctx context.Context) error {
				return task.Run(ctx, func(s *task.Scope) error {
					startFlusher(s, l.flusher("in a child's scope", time.Hour), 0)
					<-ctx.Done()
					return nil
				})
			}),
			machine.Supervised("m", func() machine.Spec[int, int, string] { return l.flusher("supervised", time.Hour) }),
		}})
	}, "5s supervised handled 0, killed", "10s in a child's scope handled 0, cancelled", "10s Run returned <nil>")
}

func TestSupervisedShutdownsShareOneGracePeriod(t *testing.T) {
	terminate(t, 3*time.Second, func(s *task.Scope, l *timeline) {
		var children []supervisor.Child
		for _, id := range []string{"third", "second", "first"} {
			children = append(children, machine.Supervised(id, func() machine.Spec[int, int, string] {
				return l.flusher(id, 2*time.Second)
			}))
		}
		_, _ = supervisor.Start(s, supervisor.Spec{Children: children})
	}, "2s first handled 0, cleanly", "3s second handled 0, cancelled", "3s third handled 0, cancelled", "3s Run returned <nil>")
}

func TestShutdownTimeoutWinsATieWithASupervisorsDeadline(t *testing.T) {
	for range 20 { // the two timers fire in either order
		terminate(t, time.Hour, func(s *task.Scope, l *timeline) {
			spec := l.flusher("supervised", time.Hour)
			spec.ShutdownTimeout = 0
			_, _ = supervisor.Start(s, supervisor.Spec{Children: []supervisor.Child{
				machine.Supervised("m", func() machine.Spec[int, int, string] { return spec }),
			}})
		}, "5s supervised handled 0, "+machine.ErrShutdownTimeout.Error(), "5s Run returned <nil>")
	}
}

func TestGraceReachesAMachinesChildren(t *testing.T) {
	terminate(t, time.Minute, func(s *task.Scope, l *timeline) {
		parent := l.flusher("parent", time.Second)
		parent.Init = func(_ *int, m machine.Entry[int, string]) machine.Step[int, string] {
			startFlusher(m.Scope(), l.flusher("child", time.Second), 3)
			return m.Keep()
		}
		startFlusher(s, parent, 0)
	}, "4s child handled 3, cleanly", "4s parent handled 0, cleanly", "4s Run returned <nil>")
}
