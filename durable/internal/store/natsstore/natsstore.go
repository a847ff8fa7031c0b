// Package natsstore keeps a namespace in one JetStream stream. The subjects and
// messages are described in docs/durable-format.md.
//
// The design follows from what the server does and does not promise:
//
//   - An atomic batch costs as much as ten synced messages, or a hundred unsynced.
//     So an ordinary commit is one message, and the index of states and deadlines
//     is derived from the records afterwards (indexer.go).
//   - Most ways to read say "not found" when the server cannot read its own files,
//     and a compare-and-set against "nothing" then succeeds. So an absence is
//     believed only from the server's in-memory list of subjects (read.go).
//   - A server that does not sync can come back without its last messages, and use
//     their sequence numbers again. So claims belong to a session, which ends at
//     any sign of that (session.go).
//
// A commit goes from write.go to writer.go and flight.go. A message comes back to
// its host through inbox.go.
package natsstore

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/heddle-go/heddle/durable/internal/store"
	"github.com/nats-io/nats.go"
)

// A Store is a [store.Backend] on JetStream.
type Store struct {
	env         store.Env
	info        store.Info
	names       names
	nc          *nats.Conn
	spare       *nats.Conn // or nil; see Options.Spare
	onAck       func(seq uint64)
	onRecordSum func(change int64)

	endLife context.CancelCauseFunc // of env.Life, for an Open that fails

	replicated atomic.Bool // the stream has more than one replica
	current    atomic.Bool // the stream's metadata names the current format
	upgrading  sync.Mutex  // lets one claim at a time set current

	readers  chan *port    // those that are free
	scanTurn chan struct{} // has a value while a long scan makes a read
	writer   writer
	watches  watches
	subs     []*nats.Subscription // to end at Close
	wg       sync.WaitGroup

	// For AwaitStall.
	waiting atomic.Int64  // requests that have no answer yet
	answers atomic.Uint64 // ever

	// mu guards what follows. It is never held during a request.
	mu      sync.Mutex
	session *session        // the latest, which may have ended
	era     context.Context // ends soon after requests may have been lost
	claims  map[*claim]bool // that have not been released
}

var _ store.Backend = (*Store)(nil)

// Options are for the package that embeds a server.
type Options struct {
	// OnAck is called with each new highest sequence number that the server has
	// acknowledged, before whoever waits for it is told.
	OnAck func(seq uint64)

	// Spare is a second connection, on which queries have the server read ahead.
	Spare *nats.Conn

	// OnRecordSum is called with the changes to the sum of the records' sequence numbers:
	// with a fall before it is stored, and with a rise afterwards. So their total is never
	// above the truth.
	OnRecordSum func(change int64)

	// Check is called before anything is stored. Its error is that of Open.
	Check func(*Store) error
}

// Opener returns the [store.Opener] for the server that nc reaches.
func Opener(nc *nats.Conn) store.Opener {
	return func(ctx context.Context, cfg store.Config, env store.Env) (store.Backend, error) {
		s, err := Open(ctx, nc, cfg, env, Options{})
		if err != nil {
			return nil, err
		}
		return s, nil
	}
}

// Open finds or creates the stream, unless ctx ends first. The Store works until
// env.Life ends, and Close must then be called.
func Open(ctx context.Context, nc *nats.Conn, cfg store.Config, env store.Env, opts Options) (*Store, error) {
	if err := checkServer(nc); err != nil {
		return nil, err
	}
	life, endLife := context.WithCancelCause(env.Life)
	env.Life = life
	s := &Store{
		env: env, endLife: endLife, nc: nc, spare: opts.Spare, onAck: opts.OnAck, onRecordSum: opts.OnRecordSum, names: newNames(cfg.Namespace),
		era: life, scanTurn: make(chan struct{}, 1), claims: map[*claim]bool{},
		info: store.Info{Limit: int(nc.MaxPayload()) - headroom, Address: nc.NewInbox() + ".", Exclusive: cfg.Local},
	}
	if err := s.start(ctx, cfg, opts.Check); err != nil {
		s.endLife(err)
		s.Close()
		return nil, err
	}
	return s, nil
}

// headroom is what a message may need beyond the event or machine in it.
const headroom = store.Headroom

func (s *Store) start(ctx context.Context, cfg store.Config, check func(*Store) error) error {
	if err := s.openStream(ctx, cfg); err != nil {
		return err
	}
	err := errors.Join(s.openReaders(), s.startWriter(), s.listenForReplies(), s.followConnection())
	if err != nil {
		return fmt.Errorf("durable: %w", err)
	}
	if check != nil {
		if err := check(s); err != nil {
			return err
		}
	}
	if err := s.ensureAnchor(ctx); err != nil {
		return fmt.Errorf("durable: opening stream %s: %w", s.names.stream, err)
	}
	if s.info.Exclusive {
		if err := s.undoInterruptedImport(ctx); err != nil {
			return fmt.Errorf("durable: undoing an interrupted restore: %w", err)
		}
	}
	s.wg.Go(s.survey)
	return nil
}

// Info implements [store.Backend].
func (s *Store) Info() store.Info { return s.info }

// Close implements [store.Backend]. The connection stays open.
func (s *Store) Close() {
	s.wg.Wait()
	for _, sub := range s.subs {
		_ = sub.Unsubscribe() // it fails only if the connection is closed
	}
	if s.nc.IsConnected() {
		_ = s.nc.FlushTimeout(flushTimeout) // the last replies, before the connection's owner closes it
	}
}

// signal wakes the goroutine that receives from c, which has room for one value.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
