package machine

import (
	"cmp"
	"slices"

	"github.com/heddle-go/heddle/internal/core/call"
)

// A machine must fail its open calls when it stops, so it has to know them all.
// Those whose events are waiting are in the mailbox's marks. Those that OnEvent
// has seen and left unanswered are held, in mailbox.held, until they close.

// A heldCall is what a machine knows of a call that it holds.
type heldCall struct {
	turn   uint64 // in which OnEvent last saw it
	serial uint64 // of its event's postponement, or 0 if the event has been handled
}

// holdCall holds a call that is still open after OnEvent. serial is that of its
// event, if that was postponed.
func (m *Machine[S, D, E]) holdCall(t call.Ticket, serial uint64) {
	if !t.IsCall() {
		return
	}
	m.p.mu.Lock()
	b := m.needBox()
	if b.held == nil {
		b.held = make(map[call.Ticket]heldCall)
	}
	b.held[t] = heldCall{turn: m.eng.Turns(), serial: serial}
	m.p.mu.Unlock()

	open := t.Keep(m.inner(), serial == 0)
	if !open { // it closed meanwhile, and had no keeper to tell
		m.inner().Forget(t, t.Abandoned())
	}
}

// Forget lets go of a held call that has closed. If its event is postponed and its
// caller has given up, that event is the first to make way at Spec.MaxPostponed.
func (h *inner[S, D, E]) Forget(t call.Ticket, abandoned bool) {
	h.p.mu.Lock()
	defer h.p.mu.Unlock()
	b := h.box
	if b == nil {
		return
	}
	if serial := b.held[t].serial; abandoned && serial != 0 && h.eng.Limited() {
		b.abandoned.Push(serial)
	}
	delete(b.held, t)
	if len(b.held) == 0 && !h.p.busy && !b.linger.active {
		h.outer().trim() // the call was all that kept the mailbox
	}
}

// Reclaim gives the engine a postponed event that nobody is waiting for.
func (h *inner[S, D, E]) Reclaim() (serial uint64, ok bool) {
	h.p.mu.Lock()
	defer h.p.mu.Unlock()
	if b := h.box; b != nil && b.abandoned.Len() > 0 {
		return b.abandoned.Pop(), true
	}
	return 0, false
}

// openCalls is the calls of a machine that is stopping, oldest first. They are
// gathered under its lock, and failed without it.
type openCalls struct {
	seen, unseen []call.Ticket // by OnEvent
	err          error
}

// openCalls gathers the machine's calls. The caller is the runner, and holds the lock.
func (m *Machine[S, D, E]) openCalls(b *mailbox[E]) (calls openCalls) {
	for t := range b.held {
		calls.seen = append(calls.seen, t)
	}
	slices.SortFunc(calls.seen, func(t, u call.Ticket) int { return cmp.Compare(b.held[t].turn, b.held[u].turn) })
	for _, marks := range [...][]mark{b.out.marks[b.mark:], b.in.marks} {
		for _, k := range marks {
			if k.Call.IsCall() {
				calls.unseen = append(calls.unseen, k.Call)
			}
		}
	}
	if calls.seen != nil || calls.unseen != nil {
		calls.err = m.p.errStopped()
	}
	return calls
}

func (c openCalls) fail() {
	for _, t := range c.seen {
		t.Fail(c.err)
	}
	for _, t := range c.unseen {
		t.FailUndelivered(c.err)
	}
}
