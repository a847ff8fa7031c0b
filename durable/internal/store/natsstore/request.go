package natsstore

import (
	"context"
	"encoding/json"
	"errors"
	"strconv"
	"time"

	"github.com/heddle-go/heddle/abort"
	"github.com/heddle-go/heddle/task"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	// A request is given up after this long a silence. A long answer on a slow link
	// is no silence.
	remoteTimeout = 8 * time.Second
	localTimeout  = 2 * time.Minute // nothing gets lost within a process, but a disk can be slow

	patience     = 20 * time.Second // with a stream that has no leader: two elections
	flushTimeout = time.Second

	// maxReaders bounds the reads in progress. With the limit on the size of each
	// answer, it bounds what the server must buffer for this connection. It cuts off
	// a connection for which that grows too large.
	maxReaders = 4

	maxAnswers = 4096 // to one read, or to one flight
)

func (s *Store) writeTimeout() time.Duration {
	if s.info.Exclusive {
		return localTimeout
	}
	return remoteTimeout
}

// A port sends requests and receives their answers, of which there may be many to
// a request. One goroutine uses it at a time.
type port struct {
	prefix  string // of its reply subjects
	answers chan *nats.Msg
	issued  uint64 // requests so far; each one's number ends its reply subject
	timeout time.Duration
	silence *time.Timer
}

func (s *Store) newPort(timeout time.Duration) (*port, error) {
	p := &port{prefix: s.nc.NewInbox() + ".", answers: make(chan *nats.Msg, maxAnswers+1024), timeout: timeout, silence: time.NewTimer(timeout)}
	p.silence.Stop()
	sub, err := s.nc.ChanSubscribe(p.prefix+"*", p.answers)
	if err != nil {
		return nil, err
	}
	s.subs = append(s.subs, sub)
	return p, nil
}

func (s *Store) openReaders() error {
	s.readers = make(chan *port, maxReaders)
	for range maxReaders {
		p, err := s.newPort(remoteTimeout)
		if err != nil {
			return err
		}
		s.readers <- p
	}
	return nil
}

// send publishes msg as the port's next request, and returns that one's number.
func (s *Store) send(p *port, msg *nats.Msg) (request uint64, err error) {
	p.issued++
	msg.Reply = p.prefix + strconv.FormatUint(p.issued, 10)
	return p.issued, s.transmit(msg)
}

// transmit gives msg to the connection. That counts as waiting for the server, since one
// that has stalled may not even read it.
func (s *Store) transmit(msg *nats.Msg) error {
	s.waiting.Add(1)
	defer s.waiting.Add(-1)
	return s.nc.PublishMsg(msg)
}

// receive gives hear the answers to the requests from first on, until it returns
// true.
func (s *Store) receive(ctx context.Context, p *port, first uint64, hear func(request uint64, answer *nats.Msg) (done bool)) error {
	era := s.currentEra()
	s.waiting.Add(1)
	defer s.waiting.Add(-1)
	p.silence.Reset(p.timeout)
	defer p.silence.Stop()
	for {
		select {
		case answer := <-p.answers:
			s.answers.Add(1)
			request, err := strconv.ParseUint(answer.Subject[len(p.prefix):], 10, 64)
			if err != nil || request < first || request > p.issued {
				continue // it is for a request that was given up
			}
			if hear(request, answer) {
				return nil
			}
			if len(p.answers) == 0 {
				p.silence.Reset(p.timeout)
			}
		case <-p.silence.C:
			if len(p.answers) == 0 {
				return errNoAnswer
			}
			p.silence.Reset(p.timeout)
		case <-ctx.Done():
			return abort.Check(ctx)
		case <-era.Done():
			if s.env.Life.Err() != nil {
				return context.Cause(s.env.Life)
			}
			return errNoAnswer
		}
	}
}

// ask makes one request on a free reader, and gives hear its answers until that
// returns true.
func (s *Store) ask(ctx context.Context, msg *nats.Msg, hear func(*nats.Msg) (done bool)) error {
	var p *port
	select {
	case p = <-s.readers:
		defer func() { s.readers <- p }()
	case <-ctx.Done():
		return abort.Check(ctx)
	}
	if s.env.Life.Err() != nil {
		return context.Cause(s.env.Life)
	}
	request, err := s.send(p, msg)
	if err != nil {
		return err
	}
	unheard := false
	err = s.receive(ctx, p, request, func(_ uint64, answer *nats.Msg) bool {
		unheard = isNoResponders(answer)
		return unheard || hear(answer)
	})
	if unheard {
		s.currentSession().end()
		return nats.ErrNoResponders
	}
	return err
}

func isNoResponders(answer *nats.Msg) bool {
	return len(answer.Data) == 0 && answer.Header.Get("Status") == "503"
}

// call makes one request of the JetStream API for this stream.
func (s *Store) call(ctx context.Context, api string, request, response any) error {
	body, err := json.Marshal(request)
	if err != nil {
		return err
	}
	var data []byte
	msg := &nats.Msg{Subject: jetstream.DefaultAPIPrefix + api + "." + s.names.stream, Data: body}
	err = s.ask(ctx, msg, func(answer *nats.Msg) bool {
		data = answer.Data
		return true
	})
	if err != nil {
		return err
	}
	var failure struct {
		Error *jetstream.APIError `json:"error"`
	}
	if json.Unmarshal(data, &failure) == nil && failure.Error != nil {
		return failure.Error
	}
	return json.Unmarshal(data, response)
}

// retry repeats a request that is safe to repeat, through an election.
func (s *Store) retry(ctx context.Context, request func() error) error {
	// The server may say that it cannot read a message that has just been removed.
	const unreadableTries = 4
	start, pause := time.Now(), time.Millisecond
	for tries := 1; ; tries++ {
		err := request()
		again := isTransient(err) || errors.Is(err, errUnreadable) && tries < unreadableTries
		if !again || time.Since(start) > max(patience, s.writeTimeout()) {
			return explain(err)
		}
		if err := task.Sleep(ctx, pause); err != nil {
			return err
		}
		pause = min(2*pause, 250*time.Millisecond)
	}
}

// AwaitStall returns true once the server has answered nothing for so many
// seconds, and false if the Store's life ends first. It counts ticks, so a pause
// of the whole process does not count.
func (s *Store) AwaitStall(seconds int) bool {
	var answers uint64
	for silent := 0; silent < seconds; {
		if task.Sleep(s.env.Life, time.Second) != nil {
			return false
		}
		silent++
		latest := s.answers.Load()
		if latest != answers || s.waiting.Load() == 0 {
			silent = 0
			answers = latest
		}
	}
	return true
}
