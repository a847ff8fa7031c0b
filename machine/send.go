package machine

import (
	"context"
	"slices"

	"github.com/heddle-go/heddle/abort"
	"github.com/heddle-go/heddle/internal/container/list"
	"github.com/heddle-go/heddle/internal/core/call"
	"github.com/heddle-go/heddle/internal/core/engine"
	"github.com/heddle-go/heddle/internal/core/waitgraph"
)

// Send puts ev in the mailbox, waiting while that is full. If it returns nil,
// ev will be handled or dropped, in order with the sender's other events. If it
// returns an error, neither: ctx has ended, or it is [ErrStopped].
//
// With a callback's context it may also be [ErrCallCycle], or [ErrMailboxFull]
// if the full mailbox is that callback's own.
func (m *Machine[S, D, E]) Send(ctx context.Context, ev E) error {
	if ctx.Err() != nil {
		return abort.Check(ctx)
	}
	if call.AnyClaims() {
		if claim := call.TakeClaim(ctx); claim != nil {
			return sendClaimed(ctx, m, claim, ev)
		}
	}
	m.p.mu.Lock()
	if b := m.box; b != nil && m.p.sched == busy && len(b.in.events) < b.room && identical(ctx, b.latest) {
		b.in.events = append(b.in.events, ev)
		m.p.mu.Unlock()
		return nil
	}
	return m.accept(&post{ctx: ctx, mode: modeSend}, ev)
}

// TrySend is Send that fails with [ErrMailboxFull] rather than wait. It never
// runs a handler, even of an [Inline] machine.
func (m *Machine[S, D, E]) TrySend(ev E) error {
	m.p.mu.Lock()
	return m.accept(&post{mode: modeTry}, ev)
}

// A post is how an event is to be delivered.
type post struct {
	ctx   context.Context // nil for TrySend
	call  call.Ticket
	mode  mode
	task  uint64          // for modeEmit, its generation
	block func(func())    // for modePatient
	wait  *waitgraph.Wait // of a call that a callback makes
}

type mode uint8

const (
	modeSend    mode = iota // these two may run an Inline machine
	modeCall                //
	modePatient             // see call.Patient
	modeEmit
	modeTry // never waits
)

func (p *post) origin() engine.Origin {
	if p.mode == modeEmit {
		return engine.Origin{}
	}
	return engine.Origin{Sender: p.ctx, Call: p.call}
}

//nolint:unused // called through native
func (m *Machine[S, D, E]) is(r Ref[E]) bool { return r == Ref[E](m) }

func (m *Machine[S, D, E]) deliver(p post, ev E) (receipt, error) {
	if p.mode == modeCall || p.mode == modePatient {
		var err error
		p.wait, err = p.call.Trace(p.ctx, &m.p)
		if err != nil {
			return receipt{}, err
		}
	}
	m.p.mu.Lock()
	err := m.accept(&p, ev)
	return receipt{to: &m.p, home: m.p.scope.ID(), refused: true}, err
}

// accept is called with the lock held, and releases it.
func (m *Machine[S, D, E]) accept(p *post, ev E) error {
	if !m.p.takes(p.mode == modeEmit) {
		defer m.p.mu.Unlock()
		return m.p.errStopped()
	}
	if m.p.inline && p.mode <= modeCall && m.p.sched == idle && !m.p.suspended {
		m.p.sched, m.p.lender = busy, p.ctx
		p.wait.Accepted()
		m.p.mu.Unlock()
		m.runInline(&engine.Item[E]{Event: ev, Origin: p.origin()})
		return nil
	}
	b := m.needBox()
	if b.blocked.Front() != nil {
		m.admitBlocked(b)
	}
	switch {
	case b.blocked.Front() == nil && (len(b.in.events) < b.room || b.hasRoom(m.p.capacity)):
		b.push(ev, p.origin(), p.task)
		p.wait.Accepted()
		if !m.p.status.TakesSends() {
			b.room = 0 // this was a task's event during a shutdown; Send must not skip its checks
		}
		m.mailAndUnlock()
		return nil
	case p.mode == modeTry:
		m.p.mu.Unlock()
		return labelled(m.p.label, ErrMailboxFull)
	}
	return m.awaitRoom(b, *p, ev)
}

// errStopped is the error for what a stopping machine refuses. The caller holds
// the lock.
func (p *proc) errStopped() error { return p.status.Refusal(p.label) }

// takes reports whether the machine accepts an event from a task of its own, or
// from anyone else. The caller holds the lock.
func (p *proc) takes(fromTask bool) bool {
	if fromTask {
		return p.status.TakesOwnEvents()
	}
	return p.status.TakesSends()
}

// blocked is a sender waiting for room. Whoever takes it off the list accepts
// or refuses its event, and gives the answer.
type blocked[E any] struct {
	link     list.Element[*blocked[E]]
	ev       E
	from     engine.Origin
	task     uint64
	callWait *waitgraph.Wait // of a call, which goes on after its event is accepted
	response
}

// awaitRoom is called with the lock held, and releases it.
func (m *Machine[S, D, E]) awaitRoom(b *mailbox[E], p post, ev E) error {
	w := b.spare
	if b.spare = nil; w == nil {
		w = &blocked[E]{response: response{answer: make(chan error, 1)}}
		w.link.Value = w
	}
	w.ev, w.from, w.task, w.callWait = ev, p.origin(), p.task, p.wait
	b.blocked.PushBack(&w.link)
	b.room = 0
	// The runner counts an event as taken and then reads crowded, so either it
	// sees this sender or this sender sees the room.
	m.p.crowded.Store(true)
	m.admitBlocked(b)
	m.mailAndUnlock()

	answered, err := m.p.awaitAnswer(p, &w.response)
	m.p.mu.Lock()
	defer m.p.mu.Unlock()
	if !answered && !b.blocked.Remove(&w.link) {
		err = <-w.answer
	}
	*w = blocked[E]{link: w.link, response: response{answer: w.answer}}
	b.spare = w
	return err
}

func (p *proc) awaitAnswer(post post, r *response) (answered bool, err error) {
	if post.block != nil {
		block := post.block
		post.block = nil
		return p.awaitAnswerIn(block, post, r)
	}
	if from := waitgraph.CallbackOf(post.ctx); from != nil && post.mode == modeSend {
		if from.Machine() == p {
			return false, labelled(p.label, ErrMailboxFull)
		}
		wait := waitgraph.New(from, "Send", p)
		defer wait.End()
		p.mu.Lock()
		r.wait = wait
		answered = len(r.answer) > 0
		p.mu.Unlock()
		if answered {
			return true, <-r.answer
		}
		if err := wait.Begin(); err != nil {
			return false, err
		}
	}
	select {
	case err := <-r.answer:
		return true, err
	case <-post.ctx.Done():
		return false, abort.Check(post.ctx)
	}
}

// awaitAnswerIn is apart so that only it pays for the closure.
func (p *proc) awaitAnswerIn(block func(func()), post post, r *response) (answered bool, err error) {
	block(func() { answered, err = p.awaitAnswer(post, r) })
	return answered, err
}

// admitBlocked accepts waiting senders' events, in order, while there is room.
// The caller holds the lock, and is the runner or will wake it.
func (m *Machine[S, D, E]) admitBlocked(b *mailbox[E]) {
	for e := b.blocked.Front(); e != nil; e = b.blocked.Front() {
		if !b.hasRoom(m.p.capacity) {
			return
		}
		b.blocked.Remove(e)
		b.push(e.Value.ev, e.Value.from, e.Value.task)
		e.Value.callWait.Accepted()
		e.Value.give(nil)
	}
	m.p.crowded.Store(false)
}

// closeMailbox refuses the waiting senders that the machine, which has just been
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
		if !m.p.takes(e.Value.task != 0) {
			b.blocked.Remove(e)
			e.Value.give(m.p.errStopped())
		}
	}
}
