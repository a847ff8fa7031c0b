package store

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/heddle-go/heddle/abort"
	"github.com/heddle-go/heddle/internal/container/fifo"
	"github.com/nats-io/nats.go"
)

// The writer has one flight of Units under way at a time, and gathers the next
// meanwhile. That keeps letters in order, shares each fsync among all who are
// waiting, and avoids the server's refusal of two writes in progress under one
// Fence.

// A Unit is stored whole or not at all.
type Unit struct {
	Fence  Fence
	Writes []Write // no two on one subject
	Mail   []Mail

	Seq uint64 // of Writes[0], once stored

	ctx  context.Context // once it has ended, the Unit need not be stored
	done func(error)
	size int
}

// A Fence, unless it is zero, is a claim that must still be the latest.
type Fence struct {
	Subject string
	Seq     uint64
}

// A Write replaces whatever its subject holds.
type Write struct {
	Subject string
	Data    []byte
	TTL     time.Duration // if not 0, the message is removed after this

	// If Checked is set, Replaces is the sequence number of the subject's message,
	// or 0 for none. Under a Fence it guards only against a stale read, and so is
	// not sent to a stream that has no replicas.
	Checked  bool
	Replaces uint64

	// If Target is set, the server moves the message there at the time At.
	Target string
	At     time.Time
}

// Erase returns the Write that empties a subject, and soon removes it.
func Erase(subject string) Write { return Write{Subject: subject, TTL: time.Second} }

// Mail is an encoded letter for an inbox.
type Mail struct {
	Inbox  string
	Letter []byte
}

// Limits on a flight, unless one Unit alone exceeds them. The server takes
// batches of 1,000 messages.
const (
	flightMessages = 900
	flightBytes    = 4 << 20
)

// perMessage bounds what the subject and headers add to a message.
const perMessage = 1024

type writer struct {
	wake chan struct{}

	// Its goroutine's own.
	inbox    string // the prefix of the subjects of acks
	acks     chan *nats.Msg
	requests uint64
	costs    costs

	mu     sync.Mutex
	queue  fifo.Queue[*Unit] // guarded by mu
	bytes  int               // guarded by mu
	closed bool              // guarded by mu
}

func (w *writer) start(s *Store) error {
	w.wake, w.inbox, w.acks = make(chan struct{}, 1), s.nc.NewInbox()+".", make(chan *nats.Msg, 4*flightMessages)
	sub, err := s.nc.ChanSubscribe(w.inbox+"*", w.acks)
	if err != nil {
		return err
	}
	s.wg.Go(func() {
		defer sub.Unsubscribe() //nolint:errcheck // the connection may be closed
		for open := true; open; {
			select {
			case <-w.wake:
			case <-s.ctx.Done():
				w.mu.Lock()
				w.closed, open = true, false
				w.mu.Unlock()
			}
			for units := w.gather(s.Limit); len(units) > 0; units = w.gather(s.Limit) {
				s.fly(units)
			}
		}
	})
	return nil
}

// Submit queues u behind all earlier Units. done is called once, and must not
// block. After an error other than ErrConflict, u may be stored all the same.
func (s *Store) Submit(ctx context.Context, u *Unit, done func(error)) {
	u.ctx, u.done = ctx, done
	for _, w := range u.Writes {
		u.size += len(w.Data)
	}
	for _, m := range u.Mail {
		u.size += len(m.Letter)
	}
	w := &s.writer
	w.mu.Lock()
	closed := w.closed
	if !closed {
		w.queue.Push(u)
		w.bytes += u.size
	}
	w.mu.Unlock()
	if closed {
		done(context.Cause(s.ctx))
	}
	signal(w.wake)
}

// Commit is Submit, and waits.
func (s *Store) Commit(ctx context.Context, u *Unit) error {
	result := make(chan error, 1)
	s.Submit(ctx, u, func(err error) { result <- err })
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return abort.Check(ctx)
	}
}

// Backlog returns the number of bytes that wait for a flight.
func (s *Store) Backlog() int {
	s.writer.mu.Lock()
	defer s.writer.mu.Unlock()
	return s.writer.bytes
}

// linger gives those whom a batch has released a moment to write again. Without
// it, a crowd splits into several batches that each cost nearly as much as one.
func (w *writer) linger(pause time.Duration) {
	for range 3 {
		before := w.waiting()
		if before >= flightMessages {
			return
		}
		if time.Sleep(pause); w.waiting() == before {
			return
		}
	}
}

func (w *writer) waiting() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.queue.Len()
}

// gather takes the next flight from the queue.
func (w *writer) gather(packSize int) (units []*Unit) {
	w.mu.Lock()
	defer w.mu.Unlock()
	shared := map[string]bool{} // subjects whose message several Units can share
	written := map[string]bool{}
	for messages, bytes := 0, 0; w.queue.Len() > 0; {
		u := w.queue.At(0)
		shared[u.Fence.Subject] = true
		for _, m := range u.Mail {
			shared[m.Inbox] = true
		}
		messages, bytes = messages+len(u.Writes), bytes+u.size
		// A batch may not check a subject that it has written.
		clash := written[u.Fence.Subject] || slices.ContainsFunc(u.Writes, func(w Write) bool { return written[w.Subject] || shared[w.Subject] })
		if len(units) > 0 && (clash || messages+len(shared)+3*bytes/packSize > flightMessages || bytes > flightBytes) {
			break
		}
		for _, w := range u.Writes {
			written[w.Subject] = true
		}
		units = append(units, w.queue.Pop())
		w.bytes -= u.size
	}
	return units
}
