package engine

import (
	"cmp"
	"iter"
	"slices"
)

// A backlog holds postponed events in the order last postponed, which is that
// of their serials. Evicting one leaves a hole until half of them are holes.
type backlog[E any] struct {
	entries []entry[E]
	holes   int
	next    int // how many Leftover has taken
}

type entry[E any] struct {
	Item[E]
	hole bool
}

func (b *backlog[E]) len() int { return len(b.entries) - b.holes - b.next }

// replay moves every event onto the stack, the oldest on top.
func (b *backlog[E]) replay(stack *[]Item[E]) {
	if len(b.entries) == 0 {
		return
	}
	*stack = slices.Grow(*stack, b.len())
	for _, e := range slices.Backward(b.entries) {
		if !e.hole {
			*stack = append(*stack, e.Item)
		}
	}
	clear(b.entries)
	b.entries, b.holes = b.entries[:0], 0
}

// evict removes the event with that serial, or returns nil.
func (b *backlog[E]) evict(serial uint64) *Item[E] {
	i, found := slices.BinarySearchFunc(b.entries, serial, func(e entry[E], serial uint64) int {
		return cmp.Compare(e.Serial, serial)
	})
	if !found || b.entries[i].hole {
		return nil
	}
	it := b.entries[i].Item
	b.entries[i] = entry[E]{Item[E]{Serial: serial}, true}
	if b.holes++; b.holes > len(b.entries)/2 {
		b.compact()
	}
	return &it
}

func (b *backlog[E]) compact() {
	b.entries, b.holes = slices.DeleteFunc(b.entries, func(e entry[E]) bool { return e.hole }), 0
}

func (b *backlog[E]) trim() {
	if len(b.entries) < cap(b.entries)/4 {
		b.entries = append([]entry[E](nil), b.entries...)
	}
}

// postpone stores the event in hand, if it can, and returns its serial and
// whatever had to go. A step that changes the state is about to empty the
// backlog, so the limit does not apply to it.
func (m *Machine[S, E]) postpone(hand *Item[E], changing bool) (serial uint64, dropped *Item[E]) {
	b := &m.needWork().postponed
	for !changing && m.maxPostponed > 0 && b.len() >= int(m.maxPostponed) {
		victim, ok := m.host.Reclaim()
		if !ok {
			it := *hand
			return 0, &it
		}
		dropped = b.evict(victim)
	}
	e := entry[E]{Item: *hand}
	e.Serial = m.stamp()
	b.entries = append(b.entries, e)
	return e.Serial, dropped
}

// Limited reports whether there is a limit to postponed events. Any goroutine
// may call it.
func (m *Machine[S, E]) Limited() bool { return m.maxPostponed > 0 }

// Postponed returns the number of postponed events.
func (m *Machine[S, E]) Postponed() int {
	if m.work == nil {
		return 0
	}
	return m.work.postponed.len()
}

// Held yields every event that the machine holds: the postponed ones, and
// then those that Next would return, timeouts apart.
func (m *Machine[S, E]) Held() iter.Seq[Item[E]] {
	return func(yield func(Item[E]) bool) {
		w := m.work
		if w == nil {
			return
		}
		for _, e := range w.postponed.entries[w.postponed.next:] {
			if !e.hole && !yield(e.Item) {
				return
			}
		}
		for _, it := range slices.Backward(w.pending) {
			if !yield(it) {
				return
			}
		}
	}
}

// Leftover removes the first event that Held would yield from a machine that
// has stopped.
func (m *Machine[S, E]) Leftover() (it Item[E], ok bool) {
	w := m.work
	if w == nil {
		return it, false
	}
	if b := &w.postponed; b.len() > 0 {
		if b.holes > 0 {
			b.compact()
		}
		b.next++
		return b.entries[b.next-1].Item, true
	}
	if len(w.pending) > 0 {
		return pop(&w.pending), true
	}
	return it, false
}
