// Package list is an intrusive doubly linked list: a member carries its own
// links, so joining and leaving allocate nothing and take constant time.
package list

import "iter"

// An Element is a value and its place in at most one List.
type Element[T any] struct {
	prev, next *Element[T] // nil outside a list
	Value      T
}

// Listed reports whether e is in a list.
func (e *Element[T]) Listed() bool { return e.next != nil }

// A List is a ring of elements. The zero List is empty. It has no lock.
type List[T any] struct{ front *Element[T] }

// Front returns the oldest element, or nil.
func (l *List[T]) Front() *Element[T] { return l.front }

// Back returns the newest element, or nil.
func (l *List[T]) Back() *Element[T] {
	if l.front == nil {
		return nil
	}
	return l.front.prev
}

// PushBack adds e, which must be in no list.
func (l *List[T]) PushBack(e *Element[T]) {
	if l.front == nil {
		e.prev, e.next = e, e
		l.front = e
		return
	}
	e.prev, e.next = l.front.prev, l.front
	e.prev.next = e
	e.next.prev = e
}

// Remove takes e out of l and reports whether it was there. It must not be in
// another list.
func (l *List[T]) Remove(e *Element[T]) bool {
	switch e.next {
	case nil: // it is in no list
		return false
	case e: // it is the only element
		l.front = nil
	default:
		e.prev.next = e.next
		e.next.prev = e.prev
		if l.front == e {
			l.front = e.next
		}
	}
	e.prev, e.next = nil, nil
	return true
}

// All yields the elements, oldest first. The loop must not change the list.
func (l *List[T]) All() iter.Seq[*Element[T]] {
	return func(yield func(*Element[T]) bool) {
		for e := l.front; e != nil; e = e.next {
			if !yield(e) || e.next == l.front {
				return
			}
		}
	}
}

// Backward is All, newest first.
func (l *List[T]) Backward() iter.Seq[*Element[T]] {
	return func(yield func(*Element[T]) bool) {
		for e := l.Back(); e != nil; e = e.prev {
			if !yield(e) || e == l.front {
				return
			}
		}
	}
}
