package worker_test

import (
	"context"
	"errors"
	"log/slog"
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/task"
	"github.com/heddle-go/heddle/worker"
)

var (
	errBoom    = errors.New("boom")
	quiet      = task.Logger(slog.New(slog.DiscardHandler))
	schedulers = []string{"default", "stealing", "per-core"}
	one, two   = worker.Config{Workers: 1}, worker.Config{Workers: 2}
)

type poolBody func(s *task.Scope, p *worker.Pool)

// try runs body beside a pool, and returns the scope's result.
func try(ctx context.Context, cfg worker.Config, body poolBody, opts ...task.Option) error {
	return task.Run(ctx, func(s *task.Scope) error {
		p, err := worker.Start(s, cfg)
		if err == nil {
			body(s, p)
		}
		return err
	}, append([]task.Option{quiet}, opts...)...)
}

// run is try for a scope that must succeed. The timeout only ends a failing test.
func run(t *testing.T, cfg worker.Config, body poolBody, opts ...task.Option) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	if err := try(ctx, cfg, body, opts...); err != nil {
		t.Fatal(err)
	}
}

// bubble is run on a fake clock. There, time.Sleep stands for computing.
func bubble(t *testing.T, cfg worker.Config, body poolBody, opts ...task.Option) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { run(t, cfg, body, opts...) })
}

func underEachScheduler(t *testing.T, test func(t *testing.T)) {
	for _, name := range schedulers {
		t.Run(name, func(t *testing.T) {
			t.Setenv("HEDDLE_SCHEDULER", name)
			test(t)
		})
	}
}

// hold is a task that keeps its worker for d.
func hold(d time.Duration) func(*worker.Task) error {
	return func(*worker.Task) error {
		time.Sleep(d)
		return nil
	}
}

// spin keeps its worker, and never waits, until done is set.
func spin(w *worker.Task, done *atomic.Bool) error {
	for !done.Load() && w.Context().Err() == nil {
		runtime.Gosched() // WebAssembly does not preempt
	}
	return w.Context().Err()
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s = %v, want %v", what, got, want)
	}
}

func isErr(t *testing.T, what string, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Errorf("%s = %v, want %v", what, got, want)
	}
}

func recovered(fn func()) (v any) {
	defer func() { v = recover() }()
	fn()
	return nil
}

type (
	request = machine.Reply[int]
	turn    = machine.Turn[int, request]
	step    = machine.Step[int, request]
)

func ask(r request) request { return r }

// serve starts a machine that calls handle with each request.
func serve(t *testing.T, s *task.Scope, at worker.Place, label string, handle func(turn, request)) *machine.Machine[int, int, request] {
	spec := machine.New(0, 0, func(_ *int, m turn, r request) step {
		handle(m, r)
		return m.Keep()
	})
	spec.On, spec.Label = at, label
	return start(t, s, spec)
}

func start[E any](t *testing.T, s *task.Scope, spec machine.Spec[int, int, E]) *machine.Machine[int, int, E] {
	t.Helper()
	m, err := machine.Start(s, spec)
	if err != nil {
		t.Fatal(err)
	}
	return m
}
