package durable

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/heddle-go/heddle/durable/internal/format"
)

// Limits on what one step sends, which must fit one batch.
const (
	maxStepMessages = 16  // in units of the largest message
	maxStepInboxes  = 512 // partitions of any kinds
)

// A step is one attempt at an event and its consequences. It is the context of
// their callbacks, and holds back what they send and reply.
type step struct {
	context.Context
	world *world

	mu        sync.Mutex
	phase     phase           // guarded by mu
	replies   []format.Reply  // guarded by mu
	mail      []mail          // guarded by mu
	bytes     int             // guarded by mu; of mail
	inboxes   map[string]bool // guarded by mu; of mail
	forwarded map[string]bool // guarded by mu; the addresses of calls in mail
}

type phase uint8

const (
	running   phase = iota
	finished        // and not committed, as one that failed never will be
	committed       // replies now go straight out
)

// Mail is a letter that waits for its step's commit.
type mail struct {
	via    carrier
	key    string
	letter []byte
}

type stepKey struct{}

func (s *step) Value(key any) any {
	if key == (stepKey{}) {
		return s
	}
	return s.Context.Value(key)
}

// stepOf returns the step that ctx is from, if that is still running.
func stepOf(ctx context.Context) *step {
	s, _ := ctx.Value(stepKey{}).(*step)
	if s == nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.phase != running {
		return nil
	}
	return s
}

// enclose adds m, which holds those calls, unless it is too late to join the step.
func (s *step) enclose(m mail, calls []string) (joined bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	inbox := m.via.inbox(m.key)
	switch size, limit := s.bytes+len(m.letter), maxStepMessages*s.world.limit; {
	case s.phase != running:
		return false, nil
	case m.via.home() != s.world.home:
		return true, errors.New("durable: a step cannot commit a send to another namespace or server: send it from a task")
	case size > limit:
		return true, tooLarge("what the step sends", size, limit)
	case len(s.inboxes) == maxStepInboxes && !s.inboxes[inbox]:
		return true, fmt.Errorf("%w: the step sends to more than %d partitions", ErrTooLarge, maxStepInboxes)
	}
	if s.inboxes == nil {
		s.inboxes, s.forwarded = map[string]bool{}, map[string]bool{}
	}
	s.mail, s.bytes, s.inboxes[inbox] = append(s.mail, m), s.bytes+len(m.letter), true
	for _, address := range calls {
		s.forwarded[address] = true
	}
	return true, nil
}

// Result takes the answer to a call that the step has seen. That may come later,
// from any goroutine.
func (s *step) Result(address string, value any, err error) {
	r := replyOf(address, value, err, s.world.limit)
	s.mu.Lock()
	late := s.phase == committed
	if !late {
		s.replies = append(s.replies, r)
	}
	s.mu.Unlock()
	if late {
		s.world.reply(r)
	}
}

// refuse fails calls, apart from those that the step has passed on.
func (s *step) refuse(calls []string, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, address := range calls {
		if !s.forwarded[address] {
			s.replies = append(s.replies, format.Reply{To: address, Err: format.FaultOf(err)})
		}
	}
}

// advance begins a phase, and returns what has been held back so far.
func (s *step) advance(to phase) (replies []format.Reply, mail []mail) {
	s.mu.Lock()
	defer s.mu.Unlock()
	replies, mail = s.replies, s.mail
	s.phase, s.replies, s.mail, s.inboxes, s.forwarded = to, nil, nil, nil, nil
	return replies, mail
}
