package worker

import (
	"context"

	"github.com/heddle-go/heddle/internal/hook/future"
	"github.com/heddle-go/heddle/internal/hook/observe"
	"github.com/heddle-go/heddle/internal/hook/owner"
	"github.com/heddle-go/heddle/task"
)

// Go starts fn at a place, as a task of s. It is [task.Scope.Go] in all else:
// it never blocks, the task counts towards the scope's limit, its error or
// panic is the scope's, and Go panics once the scope has ended.
func Go(s *task.Scope, at Place, fn func(w *Task) error) {
	check("Go", at, fn == nil)
	j := &funcJob{fn: fn}
	j.place(s, at, j)
}

// Spawn is [Go] for a function with a result. From another worker task, wait
// for it with [Await].
func Spawn[T any](s *task.Scope, at Place, fn func(w *Task) (T, error)) *task.Future[T] {
	check("Spawn", at, fn == nil)
	j := &valueJob[T]{fn: fn, code: observe.CodeOf(fn)}
	j.place(s, at, j)
	return (*task.Future[T])(&j.result)
}

func check(op string, at Place, nilFunc bool) {
	if nilFunc {
		panic("worker: " + op + " with a nil function")
	}
	if at.pool == nil {
		panic("worker: " + op + " with the zero Place: use Pool.At, Pool.Unpinned or Task.Here")
	}
}

// job is what the two kinds of task have in common.
type job struct {
	task Task
	from *Task // that of its Place, until it is launched
}

func (j *job) place(s *task.Scope, at Place, self owner.Placed) {
	t := &j.task
	t.pool, t.pinned, t.scope, t.placed = at.pool, at.pinned, owner.Of(s.Context()), self
	t.home.Store(at.worker)
	j.from = at.from
	t.scope.Place(self)
}

func (j *job) Launch() {
	t := &j.task
	p, w, from := t.pool, t.home.Load(), j.from
	j.from = nil
	if w == nil {
		w = p.choose()
		t.home.Store(w)
	}
	w.mu.Lock()
	// A spawner's own turn is no burst, or a long loop of spawns would be one.
	burst := !t.pinned && p.scheduler == affine && w.is(held) && (from == nil || from != w.task)
	w.burst = w.burst || burst
	w.addAndUnlock(t)
	if burst {
		p.sendScout()
	}
}

// begin returns the Task for a function that the scope runs with ctx.
func (j *job) begin(ctx context.Context) *Task {
	j.task.values = ctx
	return &j.task
}

type funcJob struct {
	job
	fn func(*Task) error
}

func (j *funcJob) Run(ctx context.Context) error { return j.fn(j.begin(ctx)) }
func (j *funcJob) Settle(error)                  { j.task.finish() }
func (j *funcJob) Func() any                     { return j.fn }

type valueJob[T any] struct {
	job
	result future.Future[T]
	fn     func(*Task) (T, error) // dropped at the end, since the future may be kept
	code   observe.Code
	val    T
}

func (j *valueJob[T]) Run(ctx context.Context) (err error) {
	j.val, err = j.fn(j.begin(ctx))
	return err
}

func (j *valueJob[T]) Settle(err error) {
	j.task.finish()
	j.fn = nil
	j.result.Settle(j.val, err)
}

func (j *valueJob[T]) Func() any { return j.code }
