package pgstore

// A signal tells the other processes of a namespace to look at a table. Signals
// are sent after the commit that they tell of, and not in it: the server lets only
// one notifying transaction commit at a time, which would undo its group commit.
// So a signal can be lost, and polls make up for that.
//
// A notification is words with spaces between: the sender's engine, and then signals.

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/heddle-go/heddle/task"
)

// The first letter of a signal says what to look at.
const (
	inboxSignal     = "i" // and a partition's id; the schema's trigger sends it too
	replySignal     = "r" // and an engine
	heartbeatSignal = "h"
	recordSignal    = "k" // and what watchName returns
	anyRecordSignal = "K"
)

const (
	// maxNotification is just under the server's limit on a payload.
	maxNotification = 7900

	// recordSignalDelay gathers the signals of changed records, since every step
	// causes one and seldom does anyone wait for it.
	recordSignalDelay = 20 * time.Millisecond

	// maxRecordSignals is how many are sent before anyRecordSignal stands for all.
	maxRecordSignals = 400

	// A backend notifies itself each probeEvery, and counts as deaf once it has not
	// heard itself for deafAfter.
	probeEvery = 500 * time.Millisecond
	deafAfter  = 3 * probeEvery

	// relistenAfter is how long a listener may hear nothing before it connects again.
	relistenAfter = 10 * time.Second
)

// signals sends and receives a backend's signals.
type signals struct {
	b           *backend
	sendSoon    nudge
	recordsSoon nudge

	// heardSelf is when a notification of this backend's last came back, or nil.
	heardSelf atomic.Pointer[time.Time]

	mu      sync.Mutex
	urgent  map[string]bool // guarded by mu; signals to send at once
	records map[string]bool // guarded by mu; at most maxRecordSignals, and anyRecordSignal
}

func newSignals(b *backend) *signals {
	return &signals{b: b, sendSoon: newNudge(), recordsSoon: newNudge(), urgent: map[string]bool{}, records: map[string]bool{}}
}

func (s *signals) channel() string { return "heddle_" + strconv.Itoa(int(s.b.namespace)) }

// isDeaf reports whether notifications are failing to arrive.
func (s *signals) isDeaf() bool {
	heard := s.heardSelf.Load()
	return heard == nil || time.Since(*heard) > deafAfter
}

func (s *signals) inboxGrew(partition int32) {
	claimed := s.b.inboxes.grew(partition)
	if !claimed {
		s.send(inboxSignal + strconv.Itoa(int(partition)))
	}
}

func (s *signals) replyStored(engine string) { s.send(replySignal + engine) }

func (s *signals) recordChanged(kind, key string) {
	name := watchName(kind, key)
	s.b.watches.changed(name)

	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.records) == 0 {
		s.recordsSoon.give()
	}
	if len(s.records) < maxRecordSignals {
		s.records[recordSignal+name] = true
	} else {
		s.records[anyRecordSignal] = true
	}
}

func (s *signals) send(signal string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.urgent[signal] = true
	s.sendSoon.give()
}

// take returns the signals that wait, and forgets them.
func (s *signals) take() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	var all []string
	for _, set := range []map[string]bool{s.urgent, s.records} {
		for signal := range set {
			all = append(all, signal)
		}
		clear(set)
	}
	return all
}

// runSender sends signals, and the heartbeats and replies that are in no commit.
func (s *signals) runSender(ctx context.Context) {
	probe := time.NewTicker(probeEvery)
	defer probe.Stop()
	var recordsDue <-chan time.Time
	for ctx.Err() == nil {
		select {
		case <-s.recordsSoon:
			recordsDue = time.After(recordSignalDelay)
			continue
		case <-recordsDue:
		case <-s.sendSoon:
		case <-probe.C:
		case <-ctx.Done():
			continue
		}
		if err := s.flush(ctx); err != nil {
			_ = task.Sleep(ctx, longestRetryDelay) // the loop ends if ctx has
		}
	}

	// Hosts have just said goodbye, which lets others take over without waiting.
	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	_ = s.flush(last)
}

// flush sends all that waits. With nothing waiting, what it sends is a probe.
func (s *signals) flush(ctx context.Context) error {
	batch := lazyTransaction()
	signals := s.take()

	beats := s.b.heartbeats.take()
	if len(beats) > 0 {
		s.b.heartbeats.queue(batch, beats)
		signals = append(signals, heartbeatSignal)
	}
	replies := s.b.replies.take()
	replies.queue(batch)
	for _, engine := range replies.engines {
		signals = append(signals, replySignal+engine)
	}
	for _, payload := range notifications(s.b.engine, signals) {
		batch.Queue(`SELECT pg_notify($1, $2)`, s.channel(), payload)
	}

	if err := s.b.commitBatch(ctx, batch); err != nil {
		s.b.heartbeats.putBack(beats)
		s.b.replies.putBack(replies)
		return err
	}
	if len(beats) > 0 {
		s.b.poller.ask(pollHeartbeats)
	}
	return nil
}

// notifications packs signals into as few payloads as will hold them, and at least one.
func notifications(sender string, signals []string) []string {
	var payloads []string
	var payload strings.Builder
	payload.WriteString(sender)
	for _, signal := range signals {
		if payload.Len()+len(signal) >= maxNotification {
			payloads = append(payloads, payload.String())
			payload.Reset()
			payload.WriteString(sender)
		}
		payload.WriteString(" " + signal)
	}
	return append(payloads, payload.String())
}

// errPooled is for a connection that leads to a pooler and not to a server.
var errPooled = errors.New("the connection is through a pooler")

// runListener receives signals for as long as any can arrive.
func (s *signals) runListener(ctx context.Context) {
	for ctx.Err() == nil {
		err := s.listen(ctx)
		s.heardSelf.Store(nil)
		if errors.Is(err, errPooled) {
			s.b.env.Log.Info("durable: polling PostgreSQL, since notifications do not pass through a pooler")
			return
		}
		s.b.poller.ask(pollEverything)         // it will see that it must hurry
		_ = task.Sleep(ctx, longestRetryDelay) // the loop ends if ctx has
	}
}

// listen receives on one connection until that fails.
func (s *signals) listen(ctx context.Context) error {
	conn, err := takeConnection(ctx, s.b.db)
	if err != nil {
		return err
	}
	defer closeConnection(conn)
	if err := s.subscribe(ctx, conn); err != nil {
		return err
	}
	s.sendSoon.give() // a probe
	for {
		wait, cancel := context.WithTimeout(ctx, relistenAfter)
		notification, err := conn.WaitForNotification(wait)
		cancel()
		if err != nil {
			return err
		}
		s.receive(notification.Payload)
	}
}

// subscribe runs LISTEN, but not through a pooler. There it would stay on a session
// that the program's connections share, and pile notifications up in them.
func (s *signals) subscribe(ctx context.Context, conn *pgx.Conn) error {
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	pooled, err := isPooled(ctx, conn)
	if err != nil {
		return err
	}
	if pooled {
		return errPooled
	}
	_, err = conn.Exec(ctx, "LISTEN "+s.channel())
	return err
}

func (s *signals) receive(payload string) {
	sender, signals, _ := strings.Cut(payload, " ")
	if sender == s.b.engine {
		wasDeaf := s.isDeaf()
		s.heardSelf.Store(new(time.Now()))
		if wasDeaf {
			s.b.poller.ask(pollEverything) // for what it missed since the last quick poll
		}
		return
	}
	for signal := range strings.FieldsSeq(signals) {
		s.act(signal[:1], signal[1:])
	}
}

func (s *signals) act(letter, subject string) {
	switch letter {
	case inboxSignal:
		partition, err := strconv.ParseInt(subject, 10, 32)
		if err == nil {
			s.b.inboxes.grew(int32(partition))
		}
	case replySignal:
		if subject == s.b.engine {
			s.b.poller.ask(pollReplies)
		}
	case heartbeatSignal:
		s.b.poller.ask(pollHeartbeats)
	case recordSignal:
		s.b.watches.changed(subject)
	case anyRecordSignal:
		s.b.poller.ask(pollWatches)
	}
}
