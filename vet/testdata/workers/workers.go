// Worker tasks that share their Task or wait without it, and ones that do neither.
package workers

import (
	"context"
	"iter"
	"sync"
	"time"

	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/task"
	"github.com/heddle-go/heddle/worker"
)

func Shares(s *task.Scope, w *worker.Task, wg *sync.WaitGroup) {
	go func() { w.Yield() }()                                              // want `another goroutine captures the \*worker.Task w`
	go w.Yield()                                                           // want `another goroutine`
	go pause(w)                                                            // want `another goroutine`
	wg.Go(w.Yield)                                                         // want `another goroutine`
	s.Go(func(context.Context) error { return w.Sleep(1) })                // want `another goroutine`
	worker.Go(s, w.Here(), func(*worker.Task) error { return w.Sleep(1) }) // want `another goroutine`
	later := func() { pause(w) }                                           // want `another goroutine`
	time.AfterFunc(1, later)
}

func pause(w *worker.Task) { w.Yield() }

func Waits(w *worker.Task, f *task.Future[int], m *machine.Machine[int, int, int]) {
	ctx := w.Context()
	f.Await(ctx)                                                    // want `Future.Await waits on a context inside a worker task.*use worker.Await`
	task.Sleep(ctx, 1)                                              // want `use Task.Sleep`
	machine.Call(ctx, m, func(machine.Reply[int]) int { return 0 }) // want `use worker.Call`
	m.Wait(ctx)                                                     // want `use Task.Block`
	nap(ctx)                                                        // want `nap waits`
	<-ctx.Done()                                                    // want `<-ctx.Done\(\) waits`
}

func nap(ctx context.Context) { task.Sleep(ctx, 1) }

func Behaves(s *task.Scope, w *worker.Task, f *task.Future[int], m *machine.Machine[int, int, int]) {
	ctx := w.Context()
	go nap(w.Context())
	s.Go(func(ctx context.Context) error { return task.Sleep(ctx, 1) })
	worker.Go(s, w.Here(), func(w *worker.Task) error { return w.Sleep(1) })
	w.Block(func() { f.Await(w.Context()) })
	worker.Await(ctx, w, f)
	worker.Call(ctx, w, m, func(machine.Reply[int]) int { return w.Worker() })
	m.Send(ctx, 1)
	defer func() { w.Yield() }()
	select {
	case <-ctx.Done():
	default:
	}
}

func WaitsIndirectly(w *worker.Task, f *task.Future[int], in iter.Seq[int]) {
	ctx := w.Context()
	done := ctx.Done()
	<-done // want `<-done waits`
	wait := func() { f.Await(ctx) }
	wait()                                                                                         // want `wait waits`
	twice(func() { f.Await(ctx) })                                                                 // want `Future.Await waits`
	go report(task.Sleep(ctx, 1))                                                                  // want `task.Sleep waits`
	for range task.Stream(ctx, in, 1, func(context.Context, int) (int, error) { return 0, nil }) { // want `task.Stream waits`
	}

	w.Block(wait)
	go wait()
	blocking(w, func() { f.Await(ctx) })
	select {
	case (<-done):
	default:
	}
}

func report(error)                       {}
func twice(fn func())                    { fn(); fn() }
func blocking(w *worker.Task, fn func()) { w.Block(func() { fn() }) }

func MayHaveNoTask(ctx context.Context, w *worker.Task, slow bool) {
	if w == nil {
		task.Sleep(ctx, 1)
	} else {
		task.Sleep(ctx, 1) // want `task.Sleep waits`
	}
	if nil != w {
		task.Sleep(ctx, 1) // want `task.Sleep waits`
	} else if slow {
		<-ctx.Done()
	}
	if slow && !(w != nil) {
		nap(ctx)
	}
	if slow || w == nil {
		nap(ctx) // want `nap waits`
	}
	switch {
	case slow:
		nap(ctx) // want `nap waits`
	case w != nil:
		nap(ctx) // want `nap waits`
	default:
		nap(ctx)
	}
	switch w {
	case nil:
		nap(ctx)
	default:
		nap(ctx) // want `nap waits`
	}
	if w != nil && slow {
		return
	}
	nap(ctx) // want `nap waits`
	if w != nil {
		w.Sleep(1)
		return
	}
	nap(ctx)
}

func NeedsATask(ctx context.Context, w *worker.Task) {
	if w == nil {
		return
	}
	nap(ctx) // want `nap waits`
}

type conn struct{ w *worker.Task }

func (c *conn) rest(ctx context.Context) {
	if c.w != nil {
		panic("not on a worker")
	}
	nap(ctx)
}

func AnotherTaskIsNil(ctx context.Context, w, peer *worker.Task, c *conn) {
	if peer == nil {
		nap(ctx) // want `nap waits`
	}
	if c.w == nil {
		nap(ctx) // want `nap waits`
	}
	c.rest(ctx)
}

func init() {}

func _(*worker.Task) { nap(context.Background()) } // want `nap waits`
