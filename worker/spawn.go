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
	checkSpawn("Go", at, fn == nil)
	j := &funcTask{fn: fn}
	j.place(s, at, j)
}

// Spawn is [Go] for a function with a result. From another worker task, wait
// for it with [Await].
func Spawn[T any](s *task.Scope, at Place, fn func(w *Task) (T, error)) *task.Future[T] {
	checkSpawn("Spawn", at, fn == nil)
	j := &valueTask[T]{fn: fn, code: observe.CodeOf(fn)}
	j.place(s, at, j)
	return (*task.Future[T])(&j.result)
}

func checkSpawn(op string, at Place, nilFunc bool) {
	if nilFunc {
		panic("worker: " + op + " with a nil function")
	}
	if at.pool == nil {
		panic("worker: " + op + " with the zero Place: use Pool.At, Pool.Unpinned or Task.Here")
	}
}

// spawned is what the kinds of task have in common. With one of them around
// it, it is an owner.Placed: the scope calls Launch when the task may start, Run
// from within Task.execute, and Settle when it has ended or been skipped.
type spawned struct {
	task    Task
	spawner *Task // the task whose Here placed it, if any; dropped by Launch
}

// place hands the task to its scope. self is the value that j is part of.
func (j *spawned) place(s *task.Scope, at Place, self owner.Placed) {
	t := &j.task
	t.pool = at.pool
	t.pinned = at.pinned
	t.scope = owner.Of(s.Context())
	t.placed = self
	t.listWait.Value = t
	t.futureWait.Value = (*futureWaker)(t)
	t.home.Store(at.worker)
	j.spawner = at.from
	t.scope.Place(self)
}

// Launch queues the task for its first turn.
func (j *spawned) Launch() {
	t := &j.task
	p := t.pool
	spawner := j.spawner
	j.spawner = nil
	w := t.home.Load()
	if w == nil {
		w = p.pickWorker()
		t.home.Store(w)
	}

	w.mu.Lock()
	// The spawner's own turn is no burst. If it were, a long loop of spawns would
	// be spread even when the tasks are brief.
	behindOtherTurn := w.is(held) && (spawner == nil || spawner != w.task)
	burst := behindOtherTurn && !t.pinned && p.scheduler == affine
	if burst {
		w.burst = true
	}
	offer := w.addTaskLocked(t)
	w.mu.Unlock()

	if offer {
		p.offerTasks()
	}
	if burst {
		p.timeBurst()
	}
}

// begin returns the Task for a function that the scope runs with ctx.
func (j *spawned) begin(ctx context.Context) *Task {
	j.task.values = ctx
	return &j.task
}

// A funcTask is a task made by Go.
type funcTask struct {
	spawned
	fn func(*Task) error
}

func (j *funcTask) Run(ctx context.Context) error { return j.fn(j.begin(ctx)) }
func (j *funcTask) Settle(error)                  { j.task.finish() }
func (j *funcTask) Func() any                     { return j.fn }

// A valueTask is a task made by Spawn.
type valueTask[T any] struct {
	spawned
	result future.Future[T]
	fn     func(*Task) (T, error) // dropped at the end, since the future may be kept
	code   observe.Code           // names fn after it is dropped
	val    T
}

func (j *valueTask[T]) Run(ctx context.Context) (err error) {
	j.val, err = j.fn(j.begin(ctx))
	return err
}

func (j *valueTask[T]) Settle(err error) {
	j.task.finish()
	j.fn = nil
	j.result.Settle(j.val, err)
}

func (j *valueTask[T]) Func() any     { return j.code }
func (j *valueTask[T]) FutureID() any { return &j.result }
