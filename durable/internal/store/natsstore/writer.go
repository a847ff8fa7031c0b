package natsstore

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/heddle-go/heddle/abort"
	"github.com/heddle-go/heddle/durable/internal/store"
	"github.com/heddle-go/heddle/internal/container/fifo"
)

// A unit is stored whole or not at all.
type unit struct {
	fence fence
	claim *claim // whose fence that is, if a claim's
	puts  []put  // no two on one subject, unless they are marked first
	mail  []mail

	// If puts[0] is a record, these say what it does to the sum of their sequence numbers.
	writesRecord, removesRecord bool
	replacedSeq                 int64

	// Set once it is stored.
	seq     uint64 // of puts[0]
	session *session

	ctx  context.Context // once it has ended, the unit need not be stored
	done func(error)     // called once, by the writer; it must not block
	size int
}

// A fence, unless it is zero, is a message that must still be its subject's last.
type fence struct {
	subject string
	seq     uint64
}

// A put replaces whatever its subject holds.
type put struct {
	subject string
	data    []byte
	ttl     time.Duration // if not 0, the message is removed after this
	first   bool          // it has nothing to replace, which saves the server a search
	stored  int64         // for a pack that is restored: see headerStored

	// If checked is set, the subject's last message must be replaces, or none if 0.
	checked  bool
	replaces uint64
}

func (p put) replacing(seq uint64) put {
	p.checked, p.replaces = true, seq
	return p
}

// tombstoneTTL is for how long a removal leaves a message. A backup must see it.
const tombstoneTTL = 10 * time.Second

// erase returns the put that empties a subject, and soon removes it.
func erase(subject string) put { return put{subject: subject, ttl: tombstoneTTL} }

// mail is an encoded message for an inbox.
type mail struct {
	inbox string
	data  []byte
}

// The writer has one flight of units under way at a time, and gathers the next
// meanwhile. That keeps messages in order, shares each fsync among all who are
// waiting, and avoids the server's refusal of two writes in progress under one
// fence.
type writer struct {
	wake chan struct{} // the queue is no longer empty, or has reached awaited

	// Its goroutine's own.
	port   *port
	costs  costs
	claims map[string]uint64 // for an exclusive Store: the last message of each claim subject that it wrote

	// mu guards what follows.
	mu      sync.Mutex
	queue   fifo.Queue[*unit]
	awaited int  // if not 0, the next flight waits a little for this many units
	closed  bool // nothing more is queued
}

// Limits on a flight, unless one unit alone exceeds them. The server takes atomic
// batches of 1,000 messages.
const (
	flightMessages = 900
	flightBytes    = 4 << 20
)

func (s *Store) startWriter() (err error) {
	w := &s.writer
	w.wake = make(chan struct{}, 1)
	w.claims = map[string]uint64{}
	w.port, err = s.newPort(s.writeTimeout())
	if err != nil {
		return err
	}
	s.wg.Go(func() {
		for open := true; open; {
			select {
			case <-w.wake:
			case <-s.env.Life.Done():
				w.close()
				open = false
			}
			for units := w.gather(s.info.Limit); len(units) > 0; units = w.gather(s.info.Limit) {
				s.fly(units)
				w.awaitReturns()
			}
		}
	})
	return nil
}

func (w *writer) close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.closed = true
}

// submit queues u behind all earlier units.
func (s *Store) submit(u *unit) {
	for _, p := range u.puts {
		u.size += len(p.data)
	}
	for _, m := range u.mail {
		u.size += len(m.data)
	}
	open := s.writer.push(u)
	if !open {
		u.done(store.Unsent(context.Cause(s.env.Life)))
	}
}

func (w *writer) push(u *unit) (open bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed {
		return false
	}
	w.queue.Push(u)
	if w.queue.Len() >= w.awaited {
		signal(w.wake)
	}
	return true
}

// expectReturns precedes the answers to n units that shared a batch to save time.
// Their callers will probably be back soon. If the next flight left without them, they
// would split into groups that take turns, and each group would pay for a batch.
func (w *writer) expectReturns(n int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.awaited = min(w.queue.Len()+n, flightMessages)
}

// awaitReturns waits for those, but for no longer than a further batch would take.
func (w *writer) awaitReturns() {
	const longest = 10 * time.Millisecond
	if !w.expectsMore() {
		return
	}
	timer := time.NewTimer(min(w.costs.batch.Duration, longest))
	defer timer.Stop()
	for w.expectsMore() {
		select {
		case <-w.wake:
		case <-timer.C:
			return
		}
	}
}

func (w *writer) expectsMore() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.queue.Len() < w.awaited
}

// commit submits u and waits. If ctx ends first, u may be stored all the same.
func (s *Store) commit(ctx context.Context, u *unit) error {
	result := make(chan error, 1)
	u.ctx = ctx
	u.done = func(err error) { result <- err }
	s.submit(u)
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return abort.Check(ctx)
	}
}

// gather takes the next flight from the queue.
func (w *writer) gather(packSize int) (units []*unit) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.awaited = 0
	if w.queue.Len() == 1 {
		return []*unit{w.queue.Pop()}
	}
	shared := map[string]bool{} // fences and inboxes: several units can share their message
	written := map[string]bool{}
	used := func(p put) bool { return written[p.subject] || shared[p.subject] }
	puts, bytes := 0, 0
	for w.queue.Len() > 0 {
		u := w.queue.At(0)
		shared[u.fence.subject] = true
		for _, m := range u.mail {
			shared[m.inbox] = true
		}
		puts += len(u.puts)
		bytes += u.size
		// An atomic batch may not check or replace a subject that it has written.
		clashes := written[u.fence.subject] || slices.ContainsFunc(u.puts, used)
		messages := puts + len(shared) + 3*bytes/packSize // the last are further packs, and ballast
		if len(units) > 0 && (clashes || messages > flightMessages || bytes > flightBytes) {
			break
		}
		for _, p := range u.puts {
			written[p.subject] = true
		}
		units = append(units, w.queue.Pop())
	}
	return units
}
