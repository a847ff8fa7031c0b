package machine

import (
	"slices"

	"github.com/heddle-go/heddle/abort"
	"github.com/heddle-go/heddle/internal/container/list"
	"github.com/heddle-go/heddle/internal/core/engine"
	"github.com/heddle-go/heddle/internal/core/waitgraph"
	"github.com/heddle-go/heddle/internal/hook/observe"
	"github.com/heddle-go/heddle/internal/hook/sched"
)

// A blockedSender is waiting for room in a mailbox. It leaves its event on the
// mailbox's list, and whoever takes that off decides the outcome under the machine's
// lock: the runner accepts it, a stop refuses it, or the sender withdraws it. So events
// enter in the order in which their senders came, and Send's result is never in doubt.
type blockedSender[E any] struct {
	link     list.Element[*blockedSender[E]]
	ev       E
	origin   engine.Origin
	task     uint64          // the generation of the task that emits ev, or 0
	callWait *waitgraph.Wait // of a call, which goes on after its event is accepted
	response
}

// A response is how a blocked sender or a request is answered.
type response struct {
	answer chan error      // has room for the one answer
	wait   *waitgraph.Wait // nil unless a callback is waiting
}

// give answers. It ends the wait first, since the machine may call the waiter
// before the waiter's goroutine wakes, and that is no cycle.
func (r *response) give(err error) {
	r.wait.End()
	r.answer <- err
}

// unlockAndAwaitRoom is the rest of acceptAndUnlock, for a full mailbox.
func (m *Machine[S, D, E]) unlockAndAwaitRoom(b *mailbox[E], d delivery, ev E) error {
	p := &m.p
	sender := b.newBlockedSender()
	sender.ev, sender.origin, sender.task, sender.callWait = ev, d.origin(), d.task, d.wait
	b.blocked.PushBack(&sender.link)
	b.room = 0

	// The runner counts an event as taken, and then reads hasBlocked. This does the
	// reverse, so either the runner sees this sender or this sender sees the room.
	p.hasBlocked.Store(true)
	m.admitBlocked(b)
	m.wakeForEventAndUnlock()

	var answered bool
	var err error
	observe.Waiting(p.mark(), observe.InSend, func() { answered, err = p.awaitAdmission(d, &sender.response) })

	p.mu.Lock()
	defer p.mu.Unlock()
	if !answered {
		withdrawn := b.blocked.Remove(&sender.link)
		if !withdrawn {
			err = <-sender.answer // it came at the last moment, and it stands
		}
	}
	*sender = blockedSender[E]{link: sender.link, response: response{answer: sender.answer}}
	b.spareBlocked = sender
	return err
}

// newBlockedSender reuses the last one, since a mailbox that is full tends to stay so.
func (b *mailbox[E]) newBlockedSender() *blockedSender[E] {
	sender := b.spareBlocked
	b.spareBlocked = nil
	if sender == nil {
		sender = &blockedSender[E]{response: response{answer: make(chan error, 1)}}
		sender.link.Value = sender
	}
	return sender
}

// awaitAdmission waits for a blocked sender's answer. If it gives up first, it says why.
func (p *proc) awaitAdmission(d delivery, r *response) (answered bool, err error) {
	if d.block != nil {
		return p.awaitAdmissionOffWorker(d, r)
	}
	if d.mode == modeSend { // a call has been traced already, and a task is no callback
		wait, err := p.traceBlockedSend(d, r)
		defer wait.End()
		if err != nil {
			return false, err
		}
	}
	err, answered = sched.Receive("waits for room in", p.who(), r.answer, d.ctx.Done(), nil)
	if !answered {
		err = abort.Check(d.ctx)
	}
	return answered, err
}

// awaitAdmissionOffWorker is a function of its own so that only a worker's task pays for
// the closure.
func (p *proc) awaitAdmissionOffWorker(d delivery, r *response) (answered bool, err error) {
	block := d.block
	d.block = nil
	block(func() { answered, err = p.awaitAdmission(d, r) })
	return answered, err
}

// traceBlockedSend declares the wait of a callback for room in p's mailbox, and returns
// an error if it could never end. The wait is nil if the sender is no callback.
func (p *proc) traceBlockedSend(d delivery, r *response) (*waitgraph.Wait, error) {
	from := waitgraph.CallbackOf(d.ctx)
	if from == nil {
		return nil, nil
	}
	if from.Machine() == p {
		return nil, labelled(p.label, ErrMailboxFull)
	}
	wait := waitgraph.New(from, "Send", p)
	p.mu.Lock()
	r.wait = wait
	answered := len(r.answer) > 0
	p.mu.Unlock()
	if answered {
		return wait, nil
	}
	return wait, wait.Begin()
}

// admitBlocked accepts blocked senders' events, in order, while there is room. The
// caller holds the lock, and is the runner or will wake it.
func (m *Machine[S, D, E]) admitBlocked(b *mailbox[E]) {
	for b.blocked.Front() != nil {
		fits := b.measureRoom(m.p.capacity)
		if !fits {
			return
		}
		sender := b.blocked.Front().Value
		b.blocked.Remove(&sender.link)
		b.push(sender.ev, sender.origin, sender.task)
		sender.callWait.Accepted()
		sender.give(nil)
	}
	m.p.hasBlocked.Store(false)
}

// closeMailbox refuses the blocked senders that the machine, which has just been
// told to stop, would refuse if they came now. The caller holds the lock.
func (m *Machine[S, D, E]) closeMailbox() {
	b := m.box
	if b == nil {
		return
	}
	b.room = 0
	b.stampIfNeeded() // timeouts that have expired by now count as accepted
	if !m.p.status.TakesOwnEvents() {
		b.stamping = false
	}
	for _, e := range slices.Collect(b.blocked.All()) {
		sender := e.Value
		if !m.p.takes(sender.task != 0) {
			b.blocked.Remove(e)
			sender.give(m.p.errStopped())
		}
	}
}
