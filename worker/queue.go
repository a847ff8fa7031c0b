package worker

import (
	"github.com/heddle-go/heddle/internal/container/fifo"
	"github.com/heddle-go/heddle/internal/hook/exec"
)

// An entry is what takes a turn on a worker: a task or a machine's job.
type entry struct {
	task *Task
	job  exec.Job
	seq  uint64 // its place in the queue
}

// A queue is first in, first out. It keeps apart the three kinds of entry, so
// that those which may move are found without a search.
type queue struct {
	pinned fifo.Queue[entry]
	woken  fifo.Queue[entry] // unpinned, and have run before
	fresh  fifo.Queue[entry] // unpinned, and have not
	len    int
	seq    uint64
}

func (q *queue) push(e entry) {
	q.len++
	q.seq++
	e.seq = q.seq
	switch {
	case e.task == nil || e.task.pinned:
		q.pinned.Push(e)
	case e.task.co != nil:
		q.woken.Push(e)
	default:
		q.fresh.Push(e)
	}
}

// front returns the oldest entry. The queue must not be empty.
func (q *queue) front() entry { return q.oldest().At(0) }

// pop is front that removes it.
func (q *queue) pop() entry {
	from := q.oldest()
	q.len--
	return from.Pop()
}

func (q *queue) oldest() *fifo.Queue[entry] {
	if q.movable() == 0 {
		return &q.pinned
	}
	return older(older(&q.pinned, &q.woken), &q.fresh)
}

func older(a, b *fifo.Queue[entry]) *fifo.Queue[entry] {
	if a.Len() == 0 || b.Len() > 0 && b.At(0).seq < a.At(0).seq {
		return b
	}
	return a
}

// movable returns the number of unpinned tasks.
func (q *queue) movable() int { return q.len - q.pinned.Len() }
