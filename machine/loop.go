package machine

import (
	"context"
	"runtime"

	"github.com/heddle-go/heddle/internal/core/engine"
	"github.com/heddle-go/heddle/internal/core/lifecycle"
	"github.com/heddle-go/heddle/internal/hook/observe"
	"github.com/heddle-go/heddle/internal/support/clock"
)

// This file is the runner's loop. It takes events from the mailbox with no lock,
// gives each to package lifecycle, and does the live machine's bookkeeping after
// each step. When it runs out of events, idle.go finds it more or retires it.

// workerShare is how many callbacks a machine runs before giving up a worker.
const workerShare = 256

// Run is the machine's runner, on a goroutine or a worker. If a callback does not
// return, the machine fails and a new runner stops it, since after runtime.Goexit
// this one cannot go on.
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
	observe.Running(observe.MarkOf(m), func() { m.serve(m.box) })
	returned = true
}

// serve works until the machine has nothing to do, or has had its share of a worker.
func (m *Machine[S, D, E]) serve(b *mailbox[E]) {
	sharesWorker := m.p.place == onWorker
	total := 0
	for {
		done := 0
		mayRun := !m.p.alert.Load()
		if !mayRun {
			mayRun = m.attend(b)
		}
		if mayRun {
			done = m.advance(b)
		}
		total += done

		if done == 0 {
			stillRunner := m.refill(b)
			if !stillRunner {
				return
			}
		} else if sharesWorker && total >= workerShare {
			m.dispatch() // to the back of the worker's queue
			return
		}
	}
}

// attend sees to whatever raised the alert, and reports whether the machine may
// go on to its next callback.
func (m *Machine[S, D, E]) attend(b *mailbox[E]) bool {
	m.answerRequests(b)

	p := &m.p
	p.mu.Lock()
	mustStop := p.status.HasStopWork()
	mayRun := !p.suspended && p.status.Phase() < lifecycle.Stopping
	p.alert.Store(!mayRun || b.requests.Front() != nil)
	p.mu.Unlock()

	if mustStop {
		m.stop(b)
	}
	return mayRun
}

// advance does the next piece of work in the runner's batch, and returns how much
// that was, in callbacks. It returns 0 if there is none.
func (m *Machine[S, D, E]) advance(b *mailbox[E]) int {
	if m.eng.Busy() {
		m.catchUp()
		return 1
	}
	if k := b.nextMark(); k != nil {
		return m.followMark(b, k)
	}
	if b.pos == len(b.out.events) {
		return 0
	}
	if m.p.observers.Load() == nil {
		return m.handleRun(b)
	}
	m.handle(&engine.Item[E]{Event: *m.take(b), Origin: engine.Origin{Sender: b.sender}})
	return 1
}

// followMark is advance for the mark that comes next. A mark that stands for
// several events stays in place until the last has been handled.
func (m *Machine[S, D, E]) followMark(b *mailbox[E], k *mark) int {
	switch k.kind {
	case markOrigin:
		b.mark++
		b.sender = k.Sender
		var it engine.Item[E] // filled in place, as the mark was
		it.Event, it.Sender, it.Call = *m.take(b), k.Sender, k.Call
		if fromTask := k.n != 0; fromTask && !m.eng.Live(k.n) {
			life := m.lifecycle()
			life.Drop(it)
		} else {
			m.handle(&it)
		}
	case markTime:
		it, due := m.eng.Due(clock.Time(k.n))
		if due {
			m.handle(&it)
		} else {
			b.mark++
		}
	case markReady:
		handled, more := m.pull(k.n)
		if !more {
			b.mark++
		}
		return max(1, handled)
	case markBacklog:
		found := m.pullBacklog(k.n)
		if !found {
			b.mark++
		}
	case markDone:
		b.mark++
		m.eng.Finished(k.n)
	case markDrained:
		b.mark++
		life := m.lifecycle()
		out := life.Drained()
		m.applied(&out, nil)
	}
	return 1
}

// catchUp runs one callback of those that precede the mailbox.
func (m *Machine[S, D, E]) catchUp() {
	if !m.eng.Entering() {
		it, _ := m.eng.Next()
		m.handle(&it)
		return
	}
	var life lifecycle.Machine[S, D, E]
	var out engine.Outcome[E]
	m.fillLifecycle(&life)
	kept := life.Enter(&out)
	if !kept {
		m.applied(&out, nil)
	}
}

// take removes the next event from the mailbox, which makes room for a sender.
// The result is valid until the batch is recycled.
func (m *Machine[S, D, E]) take(b *mailbox[E]) *E {
	ev := &b.out.events[b.pos]
	b.pos++
	b.taken.Add(1)
	if m.p.hasBlocked.Load() {
		m.makeRoom(b)
	}
	return ev
}

func (m *Machine[S, D, E]) makeRoom(b *mailbox[E]) {
	m.p.mu.Lock()
	m.admitBlocked(b)
	m.p.mu.Unlock()
}

// handleRun is handle for the unmarked events that come next, and returns how many
// it has handled. It is the hot path: none of them is a call or a timeout, and most
// steps change nothing.
func (m *Machine[S, D, E]) handleRun(b *mailbox[E]) (handled int) {
	start := b.pos
	end := min(len(b.out.events), start+workerShare)
	if b.mark < len(b.out.marks) {
		end = min(end, b.out.marks[b.mark].at)
	}
	defer func() {
		if handled == 0 { // the handler has not returned
			m.noteFailedEvent(b.out.events[b.pos-1])
		}
	}()
	nested := m.eng.Nested()
	for renewals := 0; ; {
		ev := m.take(b)
		m.handled++
		step := m.callbacks.OnEvent(&m.data, m.eng.OfferToLeaf(b.sender), *ev)
		if nested {
			step = engine.AskParents(&m.eng, step, m.callbacks.OnEvent, &m.data, ev)
		}
		kept := m.eng.Kept(step)
		extended := !kept && m.eng.Extended(step)
		if extended {
			renewals++
		} else {
			renewals = 0
		}
		if !kept && !extended {
			m.applyUnmarked(step, ev, b.sender)
			if m.eng.Busy() {
				break
			}
		}
		if renewals == renewalsInARow && !nested && m.mayDeferClock(end-b.pos) {
			m.handleRenewals(b, end)
			break
		}
		if b.pos == end || m.p.alert.Load() {
			break
		}
	}
	return b.pos - start
}

// applyUnmarked applies OnEvent's step for an event that is no call or timeout.
func (m *Machine[S, D, E]) applyUnmarked(step engine.Step[S, E], ev *E, sender context.Context) {
	it := engine.Item[E]{Event: *ev, Origin: engine.Origin{Sender: sender}}
	var out engine.Outcome[E]
	m.apply(step, &it, &out)
	m.applied(&out, &it)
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
			m.noteFailedEvent(it.Event)
			m.holdCall(it.Call, 0) // so that the stop fails it
		}
	}()
	m.handled++
	var step engine.Step[S, E]
	if m.eng.Nested() {
		step = m.callbacks.OnEvent(&m.data, m.eng.Offer(it.Sender), it.Event)
		step = engine.AskParents(&m.eng, step, m.callbacks.OnEvent, &m.data, &it.Event)
	} else {
		step = m.callbacks.OnEvent(&m.data, m.eng.OfferToLeaf(it.Sender), it.Event)
	}
	returned = m.eng.Kept(step) || m.eng.Extended(step)
	if !returned {
		var out engine.Outcome[E]
		m.apply(step, it, &out)
		returned = true
		m.applied(&out, it)
	} else if it.Call.Open() {
		m.holdCall(it.Call, 0)
	}
}

// apply applies a step of OnEvent's, and fills in out.
func (m *Machine[S, D, E]) apply(step engine.Step[S, E], hand *engine.Item[E], out *engine.Outcome[E]) {
	var life lifecycle.Machine[S, D, E]
	m.fillLifecycle(&life)
	life.Apply(step, hand, out)
}

// applied does what follows from a step. hand is nil if it was not OnEvent's.
func (m *Machine[S, D, E]) applied(out *engine.Outcome[E], hand *engine.Item[E]) {
	if out.Changed {
		m.recordTransition(hand)
	}
	if hand != nil {
		// A postponed call is kept even if its caller has just given up, so that its
		// event is known to be the first to make way for others.
		postponedCall := out.Serial != 0 && hand.Call.IsCall()
		if postponedCall || hand.Call.Open() {
			m.holdCall(hand.Call, out.Serial)
		}
		if out.Reason != nil {
			m.noteFailedEvent(hand.Event)
		}
	}
	if !out.Stopped && !m.eng.Lean() {
		m.setAlarm()
		m.publishCounts()
	}
	if out.Stopped || out.Dropped != nil {
		life := m.lifecycle()
		life.Conclude(*out)
	}
}

// runInline handles an event that has not passed through the mailbox, and what follows
// from it. The caller has borrowed the machine.
//
// The inspector knows this method by its name in a dump of the goroutines, and the
// machine by self. That spares every Inline event the cost of observe.Running.
func (m *Machine[S, D, E]) runInline(it *engine.Item[E], self observe.Mark) {
	returned := false
	defer func() {
		if !returned {
			m.crash(recover())
		}
		m.p.mu.Lock()
		m.p.lender = nil
		m.releaseAndUnlock(mayLinger)
	}()
	m.handle(it)
	if m.eng.Busy() { // spares most events a call
		m.catchUpUntilAlert()
	}
	runtime.KeepAlive(self)
	returned = true
}

// catchUpUntilAlert runs the callbacks that follow from a step, for a runner that has
// only borrowed the machine. It leaves an alert to the next runner.
func (m *Machine[S, D, E]) catchUpUntilAlert() {
	for m.eng.Busy() && !m.p.alert.Load() {
		m.catchUp()
	}
}
