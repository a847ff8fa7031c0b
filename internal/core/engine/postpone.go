package engine

import (
	"cmp"
	"iter"
	"slices"
)

// A backlog holds postponed events in the order last postponed, which is that
// of their serials. Evicting one leaves a hole, until half of them are holes.
type backlog[E any] struct {
	entries []backlogEntry[E]
	holes   int32 // how many entries are holes
	taken   int32 // how many entries Leftover has taken from the front, once there are no holes
}

type backlogEntry[E any] struct {
	Item[E]
	hole bool
}

func (b *backlog[E]) len() int { return len(b.entries) - int(b.holes+b.taken) }

// add appends an event, with a serial that is greater than all the others.
func (b *backlog[E]) add(it Item[E], serial uint64) {
	it.Serial = serial
	b.entries = append(b.entries, backlogEntry[E]{Item: it})
}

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

// evict removes the event with that serial and returns it, or nil.
func (b *backlog[E]) evict(serial uint64) *Item[E] {
	i, found := slices.BinarySearchFunc(b.entries, serial, func(e backlogEntry[E], serial uint64) int {
		return cmp.Compare(e.Serial, serial)
	})
	if !found || b.entries[i].hole {
		return nil
	}
	it := b.entries[i].Item
	b.entries[i] = backlogEntry[E]{Item: Item[E]{Serial: serial}, hole: true} // the serial is for the search
	b.holes++
	if int(b.holes) > len(b.entries)/2 {
		b.removeHoles()
	}
	return &it
}

func (b *backlog[E]) removeHoles() {
	b.entries = slices.DeleteFunc(b.entries, func(e backlogEntry[E]) bool { return e.hole })
	b.holes = 0
}

// trim gives back the memory of a burst.
func (b *backlog[E]) trim() {
	if len(b.entries) < cap(b.entries)/4 {
		b.entries = append([]backlogEntry[E](nil), b.entries...)
	}
}

// postpone stores the event in hand, if it can, and returns its serial and
// whatever had to go. A step that changes the state is about to empty the
// backlog, so the limit does not apply to it.
func (m *Machine[S, E]) postpone(hand *Item[E], changing bool) (serial uint64, dropped *Item[E]) {
	b := &m.needWork().postponed
	for !changing && m.Limited() && b.len() >= int(m.maxPostponed) {
		abandoned, ok := m.host.Reclaim()
		if !ok {
			refused := *hand // a copy, so that hand can stay on its caller's stack
			return 0, &refused
		}
		dropped = b.evict(abandoned)
	}
	serial = m.nextGen()
	b.add(*hand, serial)
	return serial, dropped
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

// Counted reports whether any callback has asked how many events are postponed,
// so that what the machine does may depend on that.
func (m *Machine[S, E]) Counted() bool { return m.counted }

// Held yields every event that the machine holds: the postponed ones, and
// then those that Next would return, timeouts apart.
func (m *Machine[S, E]) Held() iter.Seq[Item[E]] {
	return func(yield func(Item[E]) bool) {
		w := m.work
		if w == nil {
			return
		}
		for _, e := range w.postponed.entries[w.postponed.taken:] {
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
			b.removeHoles()
		}
		it = b.entries[b.taken].Item
		b.taken++
		return it, true
	}
	if len(w.pending) > 0 {
		return pop(&w.pending), true
	}
	return it, false
}
