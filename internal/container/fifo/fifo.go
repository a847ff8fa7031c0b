// Package fifo is a growing ring buffer.
package fifo

// maxIdleRing is the largest ring that an emptied Queue holds on to. A larger one
// is let go, so that one burst does not cost memory for ever.
const maxIdleRing = 1024

// A Queue is first in, first out. The zero Queue is empty. It has no lock.
type Queue[T any] struct {
	ring []T // its length is zero or a power of two, so a mask wraps an index
	head int // the index of the front
	n    int // how many elements, from head on, are in use; the rest are zero
}

// Len returns the number of values queued.
func (q *Queue[T]) Len() int { return q.n }

// At returns the i'th value from the front.
func (q *Queue[T]) At(i int) T { return q.ring[(q.head+i)&(len(q.ring)-1)] }

// Reset empties the queue.
func (q *Queue[T]) Reset() { *q = Queue[T]{} }

// Push adds v at the back.
func (q *Queue[T]) Push(v T) {
	if q.n == len(q.ring) {
		q.grow()
	}
	q.ring[(q.head+q.n)&(len(q.ring)-1)] = v
	q.n++
}

// grow doubles a full ring, and moves the front to its start.
func (q *Queue[T]) grow() {
	ring := make([]T, max(2, 2*len(q.ring)))
	n := copy(ring, q.ring[q.head:])
	copy(ring[n:], q.ring[:q.head])
	q.ring, q.head = ring, 0
}

// Pop removes the value at the front. The queue must not be empty.
func (q *Queue[T]) Pop() T {
	var zero T
	v := q.ring[q.head]
	q.ring[q.head] = zero
	q.head = (q.head + 1) & (len(q.ring) - 1)
	q.n--
	if q.n == 0 && len(q.ring) > maxIdleRing {
		*q = Queue[T]{}
	}
	return v
}
