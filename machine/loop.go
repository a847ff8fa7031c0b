package machine

import (
	"github.com/heddle-go/heddle/internal/core/engine"
	"github.com/heddle-go/heddle/internal/support/clock"
)

// slice is how many callbacks a machine runs before giving up a worker.
const slice = 256

// Run is the loop of the machine's runner, on a goroutine or a worker.
func (h *inner[S, D, E]) Run() {
	m, returned := h.outer(), false
	defer func() {
		if !returned {
			m.crash(recover())
			if stopped, _ := m.p.result(); !stopped {
				m.dispatch()
			}
		}
	}()
	m.serve(m.box)
	returned = true
}

func (h *inner[S, D, E]) Label() string { return h.p.label }

func (m *Machine[S, D, E]) serve(b *mailbox[E]) {
	onWorker := m.p.runner != nil
	for spent := 0; ; {
		if !m.p.alert.Load() || m.attend(b) {
			if n := m.advance(b); n > 0 {
				if spent += n; onWorker && spent >= slice {
					m.dispatch()
					return
				}
				continue
			}
		}
		if !m.refill(b) {
			return
		}
	}
}

// advance does the next piece of work short of the lock, and returns how much
// that was.
func (m *Machine[S, D, E]) advance(b *mailbox[E]) int {
	if m.eng.Busy() {
		m.catchUp()
		return 1
	}
	k := b.nextMark()
	switch {
	case k == nil && b.pos == len(b.out.events):
		return 0
	case k == nil && m.p.observers.Load() == nil:
		return m.handleRun(b)
	case k == nil:
		m.handle(&engine.Item[E]{Event: *m.take(b), Origin: engine.Origin{Sender: b.sender}})
	case k.kind == markOrigin:
		b.mark++
		b.sender = k.Sender
		it := engine.Item[E]{Event: *m.take(b), Origin: k.Origin}
		if k.n != 0 && !m.eng.Live(k.n) {
			m.drop(&it)
		} else {
			m.handle(&it)
		}
	case k.kind == markTime:
		if it, due := m.eng.Due(clock.Time(k.n)); due {
			m.handle(&it)
		} else {
			b.mark++
		}
	default:
		b.mark++
		m.eng.Finished(k.n)
	}
	return 1
}

// catchUp runs one callback of those that precede the mailbox.
func (m *Machine[S, D, E]) catchUp() {
	if from, due := m.eng.Entering(); due {
		step := engine.Step[S, E](m.onEnter(&m.data, Entry[S, E](m.eng.Entry()), from))
		m.applied(m.eng.Entered(step, m.timeFor(step)), nil)
		return
	}
	it, _ := m.eng.Next()
	m.handle(&it)
}

// take removes the next event from the mailbox, which makes room for a sender.
// The result is valid until the batch is recycled.
func (m *Machine[S, D, E]) take(b *mailbox[E]) *E {
	ev := &b.out.events[b.pos]
	b.pos++
	b.taken.Add(1)
	if m.p.crowded.Load() {
		m.makeRoom(b)
	}
	return ev
}

func (m *Machine[S, D, E]) makeRoom(b *mailbox[E]) {
	m.p.mu.Lock()
	m.admitBlocked(b)
	m.p.mu.Unlock()
}

// handleRun is handle for the unmarked events that come next: the hot path.
func (m *Machine[S, D, E]) handleRun(b *mailbox[E]) (n int) {
	end := min(len(b.out.events), b.pos+slice)
	if b.mark < len(b.out.marks) {
		end = min(end, b.out.marks[b.mark].at)
	}
	start := b.pos
	defer func() {
		if n == 0 {
			m.blame(b.out.events[b.pos-1])
		}
	}()
	for {
		ev := m.take(b)
		m.handled++
		step := engine.Step[S, E](m.onEvent(&m.data, Turn[S, E](m.eng.Begin(b.sender)), *ev))
		if !m.eng.Kept(step) {
			if now := m.timeFor(step); !m.eng.Extended(step, now) {
				it := engine.Item[E]{Event: *ev, Origin: engine.Origin{Sender: b.sender}}
				if m.applied(m.eng.Apply(step, &it, now), &it); m.eng.Busy() {
					break
				}
			}
		}
		if b.pos == end || m.p.alert.Load() {
			break
		}
	}
	return b.pos - start
}

// handle gives one event to OnEvent, and applies the step.
func (m *Machine[S, D, E]) handle(it *engine.Item[E]) {
	if observers := m.p.observers.Load(); observers != nil {
		m.handleObserved(it, *observers)
		return
	}
	returned := false
	defer func() {
		if !returned {
			m.blame(it.Event)
			m.keepCall(it.Call, 0)
		}
	}()
	m.handled++
	step := engine.Step[S, E](m.onEvent(&m.data, Turn[S, E](m.eng.Begin(it.Sender)), it.Event))
	returned = m.eng.Kept(step)
	if !returned {
		out := m.eng.Apply(step, it, m.timeFor(step))
		returned = true
		m.applied(out, it)
	} else if it.Call.Open() {
		m.keepCall(it.Call, 0)
	}
}

func (m *Machine[S, D, E]) timeFor(step engine.Step[S, E]) clock.Time {
	if m.eng.Timed(step) {
		return clock.Now()
	}
	return 0
}

// applied does what follows from a step. hand is nil if it was not OnEvent's.
func (m *Machine[S, D, E]) applied(out engine.Outcome[E], hand *engine.Item[E]) {
	if out.Dropped != nil {
		out.Dropped.Call.Fail(labelled(m.p.label, ErrTooManyPostponed))
	}
	if out.Changed {
		m.moved(hand)
	}
	if hand != nil && (hand.Call.Open() || out.Serial != 0 && hand.Call.IsCall()) {
		m.keepCall(hand.Call, out.Serial)
	}
	if out.Stopped {
		if out.Reason != nil && hand != nil {
			m.blame(hand.Event)
		}
		m.inner().exit(out.Reason, byStep)
		return
	}
	if !m.eng.Lean() {
		m.setAlarm()
		m.show()
	}
	if out.Dropped != nil {
		m.drop(out.Dropped)
	}
}

// drop disposes of an event that will never be handled.
func (m *Machine[S, D, E]) drop(it *engine.Item[E]) {
	for _, o := range m.p.observing() {
		o.Drop(m.subject(), m.observed(it))
	}
	if m.onDrop != nil {
		m.onDrop(&m.data, it.Event)
		return
	}
	m.p.mu.Lock()
	r := m.p.rarely()
	r.dropped++
	n, live := r.dropped, m.p.phase < stopping
	m.p.mu.Unlock()
	if live && n&(n-1) == 0 { // ever more rarely; the total comes at the stop
		m.p.logDropped(n)
	}
}

// runInline handles an event, and what follows from it, as the runner.
func (m *Machine[S, D, E]) runInline(it *engine.Item[E]) {
	returned := false
	defer func() {
		if !returned {
			m.crash(recover())
		}
		m.p.mu.Lock()
		m.p.lender = nil
		m.release()
	}()
	m.handle(it)
	for m.eng.Busy() && !m.p.alert.Load() {
		m.catchUp()
	}
	returned = true
}
