package natsstore

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/heddle-go/heddle/durable/internal/store"
	"github.com/heddle-go/heddle/task"
	"github.com/nats-io/nats.go"
)

// A session is a time during which the stream has only grown. A server that
// restarts may have lost its last messages, and then gives their sequence numbers
// to others. All that a host remembers would be wrong, so every claim ends with its
// session.
//
// A session ends when the server may have restarted: the connection was made again,
// the stream elected a leader, or nobody answered. Behind a leaf node a restart may
// show in none of those ways, so it also ends on evidence of the loss itself:
//
//   - an acknowledgement, or the stream's last sequence, is below one seen before;
//   - the last thing that a claim wrote is not there (checkWitness);
//   - an inbox does not go on from the last pack that was read (inbox.go).
type session struct {
	ctx        context.Context
	cancel     context.CancelCauseFunc
	reconnects uint64 // of the connection, when it began

	highest atomic.Uint64 // sequence number seen in any way
	acked   atomic.Uint64 // the highest of this Store's own writes

	// settled is a sequence number up to which each write of this Store has been
	// reported to its claim, or has ended that claim.
	settled atomic.Uint64

	checked time.Time // when the witness was last known to be there; the writer's own
}

// errSessionEnded is an ErrConflict, because nothing more is sent under its claims.
var errSessionEnded = fmt.Errorf("%w, or the server may have restarted", store.ErrConflict)

func (s *session) end() { s.cancel(errSessionEnded) }

func raise(n *atomic.Uint64, to uint64) {
	for old := n.Load(); old < to && !n.CompareAndSwap(old, to); {
		old = n.Load()
	}
}

// currentSession returns the session, and begins a new one if need be. It asks the
// connection itself, because the notice of a reconnection comes too late.
func (s *Store) currentSession() *session {
	s.mu.Lock()
	defer s.mu.Unlock()
	reconnects := s.nc.Stats().Reconnects
	if s.session != nil && s.session.reconnects != reconnects {
		s.session.end()
	}
	if s.session == nil || s.session.ctx.Err() != nil {
		s.session = &session{reconnects: reconnects}
		s.session.ctx, s.session.cancel = context.WithCancelCause(s.env.Life)
	}
	return s.session
}

// intact reports whether a request sent now reaches the server that sess knows.
// The client keeps what is published during an outage, and sends it afterwards.
func (s *Store) intact(sess *session) bool {
	return s.nc.IsConnected() && s.currentSession() == sess
}

// lostTail ends a session that has met evidence of a loss.
func (s *Store) lostTail(sess *session, evidence string) {
	if sess.ctx.Err() == nil {
		s.env.Log.Warn("durable storage is not as this host left it; reading it again",
			"stream", s.names.stream, "evidence", evidence)
	}
	sess.end()
}

// A witness is the last message that a claim wrote. Nobody else writes its subject.
type witness struct {
	subject string
	seq     uint64
	expires bool
}

// restartTime is less than any server takes to restart and be reached again.
const restartTime = 10 * time.Millisecond

// checkWitness ends the session unless this Store's latest write is still there.
// The writer calls it between flights.
//
// It matters for a remote stream without replicas. A commit there is one message,
// which can make one check, and that is of its claim. This check stands in for
// that of the record: if the latest write survives, so do all before it.
func (s *Store) checkWitness(sess *session) {
	if s.info.Exclusive || s.replicated.Load() || time.Since(sess.checked) < restartTime {
		return
	}
	var latest witness
	for _, c := range s.liveClaims() {
		if c.witness.seq > latest.seq {
			latest = c.witness
		}
	}
	if latest.seq == 0 {
		return
	}
	seq, err := s.lastSequence(sess.ctx, latest.subject)
	switch {
	case err != nil:
		sess.end()
	case seq == latest.seq || seq == 0 && latest.expires:
		sess.checked = time.Now()
	default:
		s.lostTail(sess, "its last write is gone")
	}
}

// followConnection ends the session after each reconnection and election. It ends
// the era too, so that a request that was lost does not wait out its timeout.
func (s *Store) followConnection() error {
	const grace = time.Second // for requests that were not lost
	elected := make(chan struct{}, 1)
	sub, err := s.nc.Subscribe("$JS.EVENT.ADVISORY.STREAM.LEADER_ELECTED."+s.names.stream, func(*nats.Msg) {
		s.currentSession().end()
		signal(elected)
	})
	if err != nil {
		return err
	}
	s.subs = append(s.subs, sub)
	reconnected := s.nc.StatusChanged(nats.CONNECTED)
	endEra := s.beginEra()
	s.wg.Go(func() {
		defer s.nc.RemoveStatusListener(reconnected)
		for {
			select {
			case <-s.env.Life.Done():
				return
			case <-elected:
			case <-reconnected:
			}
			s.currentSession()
			s.watches.notifyAll()
			endOld := endEra
			endEra = s.beginEra()
			_ = task.Sleep(s.env.Life, grace)
			endOld()
			s.watches.notifyAll()
			s.wg.Go(func() { _, _ = s.streamInfo(s.env.Life, infoRequest{}) }) // it notes a change of Replicas
		}
	})
	return nil
}

func (s *Store) beginEra() (end context.CancelFunc) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.era, end = context.WithCancel(s.env.Life)
	return end
}

func (s *Store) currentEra() context.Context {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.era
}
