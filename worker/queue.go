package worker

import (
	"github.com/heddle-go/heddle/internal/container/fifo"
	"github.com/heddle-go/heddle/internal/hook/exec"
)

// An entry is what takes a turn on a worker: a task, or a machine's job.
type entry struct {
	task *Task
	job  exec.Job
}

// A numbered entry has its place in the order of arrival.
type numbered struct {
	entry
	seq uint64
}

// A queue is a worker's entries, first in, first out. It keeps three kinds of
// entry apart, so that those which may move are found without a search, and
// merges them by their numbers. The worker's lock guards it.
type queue struct {
	pinned    fifo.Queue[numbered] // jobs, and pinned tasks
	woken     fifo.Queue[numbered] // unpinned tasks that have run before
	unstarted fifo.Queue[numbered] // unpinned tasks that have not
	len       int                  // of the three together
	lastSeq   uint64
}

func (q *queue) push(e entry) {
	q.len++
	q.lastSeq++
	n := numbered{e, q.lastSeq}
	switch {
	case e.task == nil || e.task.pinned:
		q.pinned.Push(n)
	case e.task.co != nil:
		q.woken.Push(n)
	default:
		q.unstarted.Push(n)
	}
}

// pop removes the oldest entry. The queue must not be empty.
func (q *queue) pop() entry {
	from := &q.pinned
	if q.movable() > 0 {
		from = older(older(from, &q.woken), &q.unstarted)
	}
	q.len--
	return from.Pop().entry
}

// older returns whichever of a and b has the older entry at its front.
func older(a, b *fifo.Queue[numbered]) *fifo.Queue[numbered] {
	if a.Len() == 0 || b.Len() > 0 && b.At(0).seq < a.At(0).seq {
		return b
	}
	return a
}

// popMovable removes the oldest unstarted task or, if preferWoken is set and
// there is one, the oldest woken task. It returns nil if there is no such task.
func (q *queue) popMovable(preferWoken bool) *Task {
	from := &q.unstarted
	if preferWoken && q.woken.Len() > 0 {
		from = &q.woken
	}
	if from.Len() == 0 {
		return nil
	}
	q.len--
	return from.Pop().task
}

// movable returns the number of unpinned tasks.
func (q *queue) movable() int { return q.len - q.pinned.Len() }
