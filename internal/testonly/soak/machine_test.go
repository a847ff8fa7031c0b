package soak

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/worker"
)

// An event keeps its own books. The nil event is a timeout.
type event struct {
	sender    *int // events of one sender are numbered in order
	seq       int
	postponed bool
	reply     machine.Reply[int]

	owed, handled, dropped atomic.Int64
	unsure                 atomic.Bool // a call that failed may have been accepted or not
}

func (r *tree) event(sender *int) *event {
	ev := &event{sender: sender}
	if sender != nil {
		*sender++
		ev.seq = *sender
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.events = append(r.events, ev)
	return ev
}

// owed returns an event that is accepted by being made.
func (r *tree) owed() *event {
	ev := r.event(nil)
	ev.owed.Add(1)
	return ev
}

// books is a machine's data. The race detector checks that callbacks never overlap.
type books struct {
	latest       map[*int]int
	nested       bool
	entered      uint32 // a bit for each active state, if nested
	shuttingDown bool
	stopped      bool
}

type step = machine.Step[int, *event]

func (r *tree) spec(name *machine.Name[*event]) machine.Spec[int, books, *event] {
	spec := machine.Spec[int, books, *event]{
		Name: name, Mailbox: r.intn(4) - 1, MaxPostponed: r.intn(3), InitTimeout: time.Hour,
		TrapExits: r.oneIn(2), Unlinked: !r.oneIn(4),
		On:      []machine.Executor{nil, nil, machine.Inline, r.place()}[r.intn(4)],
		OnEvent: r.handle,
		Init: func(b *books, m machine.Entry[int, *event]) step {
			b.latest = map[*int]int{}
			if r.oneIn(40) {
				return m.Fail(errPlanted)
			}
			r.inits.Add(1)
			return m.Keep()
		},
		OnDrop: func(b *books, ev *event) {
			if b.stopped {
				r.errorf("OnDrop after OnStop")
			}
			ev.dropped.Add(1)
			if r.oneIn(200) {
				panic(errPlanted)
			}
		},
		OnStop: func(b *books, _ context.Context, _ int, reason error) {
			if b.stopped {
				r.errorf("OnStop ran twice")
			}
			b.stopped = true
			r.stops.Add(1)
			r.checkPanic(reason)
		},
	}
	if r.oneIn(3) {
		r.nest(&spec)
	}
	if r.oneIn(3) {
		r.shutDownSlowly(&spec)
	}
	return spec
}

func (r *tree) handle(b *books, m machine.Turn[int, *event], ev *event) step {
	hasParent := b.nested && m.In(20) && m.State() != 20
	switch {
	case hasParent && r.oneIn(4):
		return m.Unhandled()
	case ev == nil && b.shuttingDown:
		return m.Stop()
	case ev == nil:
		return m.Transition((m.Leaf() + 1) % leaves)
	}
	if ev.sender != nil && !ev.postponed {
		if ev.seq <= b.latest[ev.sender] {
			r.errorf("event %d came after %d", ev.seq, b.latest[ev.sender])
		}
		b.latest[ev.sender] = ev.seq
	}
	choice := r.intn(100)
	if choice < 10 {
		ev.postponed = true
		return m.Postpone().StateTimeout(r.moment(), nil)
	}
	ev.handled.Add(1)
	if choice == 10 {
		panic(errPlanted)
	}
	ev.reply.Send(ev.seq)
	switch {
	case choice == 11:
		return m.Fail(errPlanted)
	case choice == 12:
		return m.Stop()
	case choice < 20:
		return m.Keep().Then(r.owed())
	case choice < 25:
		return m.Keep().StateTask(r.work)
	case choice < 28:
		return m.Keep().NamedTask("work", r.work)
	case choice < 35:
		return m.Reenter().EventTimeout(r.moment(), nil)
	case choice < 38:
		return m.StopIfIdle()
	case choice < 42:
		return m.Keep().Own(r.resource())
	case choice < 45:
		return m.Keep().OwnNamed("conn", r.resource())
	case choice < 46:
		return m.Keep().CloseNamed("conn")
	case choice < 47:
		return m.Fail(errPlanted).Own(r.resource())
	case choice < 52:
		return m.Keep().RunNamed("numbers", r.subscribe())
	}
	return m.Keep()
}

func (r *tree) work(_ context.Context, emit func(*event) bool) {
	r.running.Add(1)
	defer r.running.Add(-1)
	for range r.intn(4) {
		emit(r.owed())
	}
	if r.oneIn(50) {
		panic(errPlanted)
	}
}

// send relies on every wait ending: it has no deadline unless it draws one.
func (r *tree) send(ctx context.Context, to machine.Ref[*event]) {
	sender := new(int)
	for range 1 + r.intn(60) {
		ctx, cancel := ctx, func() {}
		if r.oneIn(8) {
			ctx, cancel = context.WithTimeout(ctx, r.moment())
		}
		switch ev := r.event(sender); r.intn(5) {
		case 0:
			v, err := machine.Call(ctx, to, ev.with)
			r.answered(ev, v, err)
		case 1:
			v, err := machine.Ask(ctx, to, ev.with).Await(context.Background())
			r.answered(ev, v, err)
		case 2:
			ev.accepted(to.TrySend(ev))
		default:
			ev.accepted(to.Send(ctx, ev))
		}
		cancel()
		if r.oneIn(4) {
			r.counter.publish()
		}
	}
}

func (r *tree) callFromWorker(w *worker.Task, to machine.Ref[*event]) error {
	r.running.Add(1)
	defer r.running.Add(-1)
	sender := new(int)
	for range 1 + r.intn(20) {
		ev := r.event(sender)
		v, err := worker.Call(w.Context(), w, to, ev.with)
		r.answered(ev, v, err)
		switch r.intn(60) {
		case 0:
			panic(errPlanted)
		case 1, 2, 3:
			w.Yield()
		case 4, 5:
			w.Block(func() { time.Sleep(r.moment()) })
		case 6, 7:
			if err := w.Sleep(r.moment()); err != nil {
				return err
			}
		}
	}
	return nil
}

func (ev *event) with(reply machine.Reply[int]) *event {
	ev.reply = reply
	return ev
}

func (ev *event) accepted(err error) {
	if err == nil {
		ev.owed.Add(1)
	}
}

func (r *tree) answered(ev *event, v int, err error) {
	switch {
	case err == nil && v != ev.seq:
		r.errorf("call %d got the reply to %d", ev.seq, v)
	case err == nil, errors.Is(err, machine.ErrTooManyPostponed):
		ev.owed.Add(1)
	case errors.Is(err, machine.ErrNotDelivered) && ev.handled.Load() > 0:
		r.errorf("call %d was handled, and yet failed with %v", ev.seq, err)
	case !errors.Is(err, machine.ErrNoHolder) && !errors.Is(err, machine.ErrMailboxFull):
		ev.unsure.Store(true)
	}
}
