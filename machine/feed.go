package machine

import (
	"sync/atomic"

	"github.com/heddle-go/heddle/internal/container/list"
	"github.com/heddle-go/heddle/internal/core/engine"
	"github.com/heddle-go/heddle/internal/hook/observe"
	"github.com/heddle-go/heddle/internal/hook/source"
	"github.com/heddle-go/heddle/internal/support/clock"
)

// A feed is a task that has no goroutine. Its events never sit in the mailbox:
//
//  1. When its source may have events, that calls Wake, which puts one mark in the
//     mailbox. A mark takes no room there.
//  2. The runner reaches the mark, and clears marked. Any event that comes after this
//     is followed by a new mark, so none is missed.
//  3. The runner asks for an event and handles it, until there is none.
//  4. If it has had a burst of them, the runner calls Wake itself, which sends the
//     feed to the back of the mailbox, behind the other senders.
//
// A value that was published before a normal stop counts as accepted. So the request
// to stop adds a mark for each subscription that is behind, which lets it catch up.
type feed[S comparable, D, E any] struct {
	m      *Machine[S, D, E]
	gen    uint64
	marked atomic.Bool // a mark is in the mailbox, or on its way

	// The runner's.
	taken  int32          // events that the mark in hand has yielded
	source source.Feed[E] // nil once it is closed

	// For the inspector. They change only under proc.mu.
	link   list.Element[anyFeed] // in extras.feeds
	name   string
	fn     any
	since  clock.Time
	reader topicReader // source, if that reads a topic
}

// A topicReader is the Feed of a subscription, whatever its types.
type topicReader interface {
	Subscription() *observe.Subscription
	NoteBacklog()
	HasBacklog() bool
}

// feedBurst is how many events a feed may deliver in a row while others wait. It is
// small, or the mailbox of a machine with a slow handler would fill up meanwhile.
const feedBurst = 4

// anyFeed is a feed, whatever its types.
type anyFeed interface {
	describe() observe.Task
	ready() bool
	markBacklog()
}

// feedList returns the machine's feeds. The caller holds the lock. If it is the
// runner, it may go on using the result without.
func (p *proc) feedList() list.List[anyFeed] {
	if p.extras == nil {
		return list.List[anyFeed]{}
	}
	return p.extras.feeds
}

func (m *Machine[S, D, E]) startFeed(t engine.Task, puller source.Puller[E]) *feed[S, D, E] {
	f := &feed[S, D, E]{m: m, gen: t.Gen, name: t.Name, fn: puller.Func(), since: clock.Now()}
	f.link.Value = f
	f.source = puller.Open(f, m.p.runner)
	f.reader, _ = f.source.(topicReader)

	m.p.mu.Lock()
	m.p.needExtras().feeds.PushBack(&f.link)
	m.p.mu.Unlock()
	f.Wake()
	return f
}

// Wake is step 1.
func (f *feed[S, D, E]) Wake() {
	wasMarked := f.marked.Swap(true)
	if wasMarked {
		return
	}
	m := f.m
	m.p.mu.Lock()
	if !m.p.status.TakesOwnEvents() {
		m.p.mu.Unlock()
		return
	}
	b := m.needBox()
	b.stampIfNeeded()
	b.addMark(markReady, f.gen)
	m.wakeForEventAndUnlock()
}

// pull is steps 2 to 4, for the mark of the task with that generation. If the machine
// has other work that cannot wait, it reports that there is more to do for this mark.
func (m *Machine[S, D, E]) pull(gen uint64) (handled int, more bool) {
	t, live := m.eng.Task(gen)
	if !live {
		return 0, false
	}
	f := t.Handle.(*feed[S, D, E])
	if f.taken == 0 {
		f.marked.Store(false)
	}
	for f.taken < feedBurst {
		found := f.handleNext()
		if !found {
			f.taken = 0
			return handled, false
		}
		f.taken++
		handled++
		if f.source == nil { // it has ended, or the step has cancelled it
			return handled, false
		}
		if m.eng.Busy() || m.p.alert.Load() {
			return handled, true
		}
	}
	f.taken = 0
	f.Wake()
	return handled, false
}

// markBacklog adds the mark for what a subscription has yet to read. The caller holds
// the lock.
func (f *feed[S, D, E]) markBacklog() {
	if f.reader == nil {
		return
	}
	f.reader.NoteBacklog()
	if f.reader.HasBacklog() {
		f.m.needBox().addMark(markBacklog, f.gen)
	}
}

// pullBacklog handles one event for that mark, and reports false if there is none.
func (m *Machine[S, D, E]) pullBacklog(gen uint64) bool {
	t, live := m.eng.Task(gen)
	if !live {
		return false
	}
	f := t.Handle.(*feed[S, D, E])
	if !f.reader.HasBacklog() {
		return false
	}
	return f.handleNext()
}

// handleNext handles the source's next event, and reports false if it has none.
func (f *feed[S, D, E]) handleNext() bool {
	ev, result := f.source.Next()
	if result == source.Empty {
		return false
	}
	if result == source.Last {
		f.m.eng.Finished(f.gen)
		f.close()
	}
	f.m.handle(&engine.Item[E]{Event: ev})
	return true
}

// WakeHere is Wake that spares an idle machine its mark, its mailbox and its goroutine:
// the caller borrows it, and handles the events.
func (f *feed[S, D, E]) WakeHere() {
	m, p := f.m, &f.m.p
	p.mu.Lock()
	borrowed := p.status.TakesOwnEvents() && m.canBorrow()
	if borrowed {
		p.busy = true
	}
	p.mu.Unlock()
	if !borrowed {
		f.Wake()
		return
	}

	returned := false
	defer func() {
		if !returned {
			m.crash(recover())
		}
		p.mu.Lock()
		m.releaseAndUnlock(neverLinger)
	}()
	f.handleWhileAlone()
	returned = true
}

// handleWhileAlone handles the feed's events until there are none, or the machine has
// other work. The feed then waits for its turn in the mailbox.
func (f *feed[S, D, E]) handleWhileAlone() {
	m := f.m
	for handled := 1; f.source != nil; handled++ {
		found := f.handleNext()
		if !found {
			return
		}
		m.catchUpUntilAlert()
		if m.p.alert.Load() || handled%feedBurst == 0 && m.hasMail() {
			f.Wake()
			return
		}
	}
}

// hasMail reports whether anything has come to the mailbox. It is for the runner.
func (m *Machine[S, D, E]) hasMail() bool {
	m.p.mu.Lock()
	defer m.p.mu.Unlock()
	return m.box != nil && m.box.hasWork()
}

// close ends the task. It is for the runner.
func (f *feed[S, D, E]) close() {
	p := &f.m.p
	p.mu.Lock()
	p.extras.feeds.Remove(&f.link)
	p.mu.Unlock()

	f.marked.Store(true) // for good, so that a late Wake does nothing
	opened := f.source
	f.source = nil
	opened.Close()
}

// ready reports whether the feed has an event waiting. It is for the runner.
func (f *feed[S, D, E]) ready() bool { return f.source.Ready() }

// describe may be called on any goroutine that does not hold the machine's lock.
func (f *feed[S, D, E]) describe() observe.Task {
	t := observe.Task{Name: f.name, Func: f.fn, Since: f.since}
	if f.reader != nil {
		t.Subscription = f.reader.Subscription()
	}
	return t
}
