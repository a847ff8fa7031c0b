// Package store is the JetStream stream of one namespace: reads from its
// leader, and atomic writes that are grouped to share the cost of a commit.
package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/heddle-go/heddle/abort"
	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/task"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nuid"
)

const (
	defaultPartitions = 32

	// MaxPartitions leaves room in one batch for a letter to each.
	MaxPartitions = 256

	// headroom is what a message may need beyond the event or machine in it:
	// headers, an error, recent ids and replies.
	headroom = 64 << 10

	remoteTimeout = 8 * time.Second  // for an answer
	localTimeout  = 2 * time.Minute  // nothing gets lost within a process, but a disk can be slow
	patience      = 20 * time.Second // with a stream that has no leader: two elections
	maxReads      = 64               // at a time
)

// Config says which stream to open. Zero is whatever it has, or the default.
type Config struct {
	Namespace            string
	Replicas, Partitions int
	Local                bool // the server is in this process, and has no quota
}

// A Store is an open stream.
type Store struct {
	format.Space
	ID    string // of the stream: the same in every process
	Limit int    // on the size of an event or a machine

	ctx        context.Context // ends when the store is closed or fails
	nc         *nats.Conn
	js         jetstream.JetStream
	stream     jetstream.Stream
	replicated bool
	local      bool
	timeout    time.Duration
	reads      chan struct{}
	writer     writer
	wg         sync.WaitGroup
	waiting    atomic.Int64 // requests
	answers    atomic.Uint64

	mu  sync.Mutex
	era context.Context // guarded by mu; ends soon after requests may have been lost
}

// Open finds or creates the stream, unless setup ends first. The Store works
// until life ends, and Wait must then be called.
func Open(setup, life context.Context, nc *nats.Conn, cfg Config) (*Store, error) {
	if err := checkServer(nc); err != nil {
		return nil, err
	}
	js, err := jetstream.New(nc)
	if err != nil {
		return nil, fmt.Errorf("durable: %w", err)
	}
	s := &Store{
		Space: format.Space{Name: cfg.Namespace}, Limit: int(nc.MaxPayload()) - headroom,
		ctx: life, era: life, nc: nc, js: js, local: cfg.Local, timeout: remoteTimeout, reads: make(chan struct{}, maxReads),
	}
	if cfg.Local {
		s.timeout = localTimeout
	}
	err = s.persist(setup, func(ctx context.Context) (err error) {
		if s.stream, err = js.Stream(ctx, s.Stream()); errors.Is(err, jetstream.ErrStreamNotFound) {
			s.stream, err = js.CreateStream(ctx, s.config(cfg))
		}
		if errors.Is(err, nats.ErrNoResponders) && nc.ConnectedClusterName() == "" {
			return jetstream.ErrJetStreamNotEnabled
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("durable: opening stream %s: %w", s.Stream(), err)
	}
	if err := s.adopt(s.stream.CachedInfo().Config, cfg); err != nil {
		return nil, err
	}
	if err := errors.Join(s.watch(), s.writer.start(s)); err != nil {
		return nil, fmt.Errorf("durable: %w", err)
	}
	return s, nil
}

// Wait waits for the goroutines of a Store whose life has ended.
func (s *Store) Wait() { s.wg.Wait() }

func checkServer(nc *nats.Conn) error {
	text := nc.ConnectedServerVersion()
	if text == "" {
		return fmt.Errorf("durable: the NATS connection is %v", nc.Status())
	}
	var v [3]int
	if _, err := fmt.Sscanf(text, "%d.%d.%d", &v[0], &v[1], &v[2]); err != nil || slices.Compare(v[:], []int{2, 12, 3}) < 0 {
		return fmt.Errorf("durable: NATS server version %q is too old: 2.12.3 or later is needed", text)
	}
	if nc.MaxPayload() < 2*headroom {
		return fmt.Errorf("durable: the server's max_payload is %d: at least %d is needed", nc.MaxPayload(), 2*headroom)
	}
	return nil
}

const (
	metaFormat     = "heddle.format"
	metaPartitions = "heddle.partitions"
	metaID         = "heddle.id"
)

func (s *Store) config(cfg Config) jetstream.StreamConfig {
	if cfg.Replicas == 0 && s.nc.ConnectedClusterName() != "" {
		cfg.Replicas = 3
	}
	return jetstream.StreamConfig{
		Name:        s.Stream(),
		Description: "Heddle's durable machines",
		Subjects:    []string{s.Stored() + ">"},
		RePublish:   &jetstream.RePublish{Source: s.Stored() + "in.>", Destination: s.Live() + "in.>"},
		Storage:     jetstream.FileStorage,
		Replicas:    max(cfg.Replicas, 1),
		AllowRollup: true, AllowMsgTTL: true, AllowAtomicPublish: true, AllowMsgSchedules: true,
		Metadata: map[string]string{
			metaFormat:     strconv.Itoa(format.Current),
			metaPartitions: strconv.Itoa(cmp.Or(cfg.Partitions, defaultPartitions)),
			metaID:         nuid.Next(),
		},
	}
}

// adopt takes the settings of the stream as it is.
func (s *Store) adopt(has jetstream.StreamConfig, want Config) error {
	version, _ := strconv.Atoi(has.Metadata[metaFormat])
	s.Partitions, _ = strconv.Atoi(has.Metadata[metaPartitions])
	s.ID, s.replicated = has.Metadata[metaID], has.Replicas > 1
	switch {
	case version > format.Current:
		return fmt.Errorf("%w (stream %s)", format.Newer(version), has.Name)
	case version < 1 || s.Partitions < 1 || s.Partitions > MaxPartitions || s.ID == "":
		return fmt.Errorf("durable: stream %s exists but is not Heddle's: choose another Namespace", has.Name)
	case has.MaxAge > 0 || has.MaxMsgs > 0 || has.MaxBytes > 0 || has.MaxMsgsPerSubject > 0:
		return fmt.Errorf("durable: stream %s has been given limits, at which it would discard machines: remove them", has.Name)
	case want.Partitions != 0 && want.Partitions != s.Partitions:
		return fmt.Errorf("durable: Partitions(%d), but namespace %q was created with %d", want.Partitions, s.Name, s.Partitions)
	case want.Replicas > has.Replicas:
		return fmt.Errorf("durable: Replicas(%d), but stream %s has %d", want.Replicas, has.Name, has.Replicas)
	}
	return nil
}

// watch ends the era after each reconnection and election, so that a request
// that was lost in one does not wait out its timeout.
func (s *Store) watch() error {
	const grace = time.Second // for requests that were not lost
	elected := make(chan struct{}, 1)
	sub, err := s.nc.Subscribe("$JS.EVENT.ADVISORY.STREAM.LEADER_ELECTED."+s.Stream(), func(*nats.Msg) { signal(elected) })
	if err != nil {
		return err
	}
	reconnected := s.nc.StatusChanged(nats.CONNECTED)
	begin := func() context.CancelCauseFunc {
		s.mu.Lock()
		defer s.mu.Unlock()
		era, end := context.WithCancelCause(s.ctx)
		s.era = era
		return end
	}
	end := begin()
	s.wg.Go(func() {
		defer sub.Unsubscribe() //nolint:errcheck // the connection may be closed
		defer s.nc.RemoveStatusListener(reconnected)
		for {
			select {
			case <-s.ctx.Done():
				return
			case <-elected:
			case <-reconnected:
			}
			endOld := end
			end = begin()
			_ = task.Sleep(s.ctx, grace)
			endOld(errNoAnswer)
		}
	})
	return nil
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

var errNoAnswer = errors.New("no answer from JetStream")

// once makes one request, for as long as an answer can be expected.
func (s *Store) once(ctx context.Context, request func(context.Context) error) error {
	s.mu.Lock()
	era := s.era
	s.mu.Unlock()
	bounded, cancel := context.WithTimeout(era, s.timeout)
	defer cancel()
	if ctx.Done() != nil {
		defer context.AfterFunc(ctx, cancel)()
	}
	s.waiting.Add(1)
	err := request(bounded)
	if s.waiting.Add(-1); bounded.Err() == nil {
		s.answers.Add(1)
	}
	switch {
	case err == nil:
		return nil
	case s.ctx.Err() != nil:
		return context.Cause(s.ctx)
	case ctx.Err() != nil:
		return abort.Check(ctx)
	case bounded.Err() != nil:
		return errNoAnswer
	}
	return err
}

// AwaitStall returns true once the server has answered nothing for so many
// seconds, and false if the Store's life ends first. It counts ticks, so a pause
// of the whole process does not count.
func (s *Store) AwaitStall(seconds int) bool {
	for silent, answers := 0, uint64(0); silent < seconds; silent++ {
		if task.Sleep(s.ctx, time.Second) != nil {
			return false
		}
		if now := s.answers.Load(); now != answers || s.waiting.Load() == 0 {
			silent, answers = -1, now
		}
	}
	return true
}

// persist repeats a request that is safe to repeat, through an election.
func (s *Store) persist(ctx context.Context, request func(context.Context) error) error {
	for start, pause := time.Now(), 5*time.Millisecond; ; pause = min(2*pause, 250*time.Millisecond) {
		err := s.once(ctx, request)
		transient := err == errNoAnswer || errors.Is(err, nats.ErrNoResponders) ||
			hasCode(err, codeUnavailable, codeNotLeader, codeOffline, codeNoPeers, codeNameInUse)
		if !transient || time.Since(start) > patience {
			return explain(err)
		}
		if err := task.Sleep(ctx, pause); err != nil {
			return err
		}
	}
}

// A Message is one that is stored. The zero Message is none.
type Message struct {
	Subject string
	Seq     uint64
	Time    time.Time
	Data    []byte
}

// Last returns the latest message on subject.
func (s *Store) Last(ctx context.Context, subject string) (Message, error) {
	return s.get(ctx, func(ctx context.Context) (*jetstream.RawStreamMsg, error) {
		return s.stream.GetLastMsgForSubject(ctx, subject)
	})
}

// Next returns the first message after seq whose subject matches filter.
func (s *Store) Next(ctx context.Context, filter string, seq uint64) (Message, error) {
	return s.get(ctx, func(ctx context.Context) (*jetstream.RawStreamMsg, error) {
		return s.stream.GetMsg(ctx, seq+1, jetstream.WithGetMsgSubject(filter))
	})
}

func (s *Store) get(ctx context.Context, request func(context.Context) (*jetstream.RawStreamMsg, error)) (Message, error) {
	select {
	case s.reads <- struct{}{}:
		defer func() { <-s.reads }()
	case <-ctx.Done():
		return Message{}, abort.Check(ctx)
	}
	var found Message
	err := s.persist(ctx, func(ctx context.Context) error {
		m, err := request(ctx)
		if err == nil {
			found = Message{m.Subject, m.Sequence, m.Time, m.Data}
		} else if !errors.Is(err, jetstream.ErrMsgNotFound) {
			return err
		}
		return nil
	})
	return found, err
}

// Subjects returns those that match filter and have a message, sorted.
func (s *Store) Subjects(ctx context.Context, filter string) (subjects []string, err error) {
	err = s.persist(ctx, func(ctx context.Context) error {
		stream, err := s.js.Stream(ctx, s.Stream()) // Info is not safe beside other uses of a Stream
		if err != nil {
			return err
		}
		info, err := stream.Info(ctx, jetstream.WithSubjectFilter(filter))
		if err == nil {
			subjects = slices.Sorted(maps.Keys(info.State.Subjects))
		}
		return err
	})
	return subjects, err
}

// Trim removes the messages on subject up to and including seq, which is not 0.
func (s *Store) Trim(ctx context.Context, subject string, seq uint64) error {
	return s.once(ctx, func(ctx context.Context) error {
		return s.stream.Purge(ctx, jetstream.WithPurgeSubject(subject), jetstream.WithPurgeSequence(seq+1))
	})
}
