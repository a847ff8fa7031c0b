package cell

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/internal/core/waitgraph"
)

// Limits on what one step sends, which must fit one commit.
const (
	maxStepMessages = 16  // in units of the largest message
	maxStepInboxes  = 512 // partitions, of any kinds
)

// A step is one try at an event and its consequences. It is the context of
// their callbacks, and holds back what they send and reply.
//
// Callbacks may pass it, or a Reply, to other goroutines, and so it has a lock.
type step struct {
	context.Context
	env *Env
	key keyName

	mu        sync.Mutex
	phase     phase           // guarded by mu; it only rises
	out       output          // guarded by mu
	mailBytes int             // guarded by mu; of out.mail
	inboxes   map[inbox]bool  // guarded by mu; those that out.mail is for
	forwarded map[string]bool // guarded by mu; the addresses of the calls in out.mail
	replyErr  error           // guarded by mu; of the last call that failed, until it is taken
}

type phase uint8

const (
	running   phase = iota
	finished        // but not committed. A step that failed stays here.
	committed       // so that replies go straight out
)

// output is what a step holds back.
type output struct {
	replies    []format.Reply
	mail       []Mail
	statements []format.Statement
	replays    []replay // those that added statements
}

// Mail is an encoded message that is stored by the commit of its sender's step.
type Mail struct {
	Kind, Key string
	Message   []byte
}

type inbox struct {
	kind      string
	partition int
}

type stepKey struct{}

func (s *step) Value(key any) any {
	switch key.(type) {
	case stepKey, waitgraph.CallbackKey:
		return s
	}
	return s.Context.Value(key)
}

// runningStep returns the step that ctx derives from, if that is still running.
func runningStep(ctx context.Context) *step {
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

// InStep reports whether ctx derives from that of a callback whose step is running.
func InStep(ctx context.Context) bool { return runningStep(ctx) != nil }

// addMail adds m, which holds those calls, unless it is too late to join the step.
func (s *step) addMail(from *Sender, m Mail, calls []string) (joined bool, err error) {
	to := inbox{m.Kind, from.Partition(m.Key)}
	limit := maxStepMessages * s.env.Limit

	s.mu.Lock()
	defer s.mu.Unlock()
	size := s.mailBytes + len(m.Message)
	switch {
	case s.phase != running:
		return false, nil
	case from.Home() != s.env.Home:
		return true, errors.New("durable: a step cannot commit a send to another namespace or server: send it from a task")
	case size > limit:
		return true, tooLarge("what the step sends", size, limit)
	case len(s.inboxes) == maxStepInboxes && !s.inboxes[to]:
		return true, fmt.Errorf("%w: the step sends to more than %d partitions", ErrTooLarge, maxStepInboxes)
	}
	if s.inboxes == nil {
		s.inboxes = map[inbox]bool{}
		s.forwarded = map[string]bool{}
	}
	s.out.mail = append(s.out.mail, m)
	s.mailBytes = size
	s.inboxes[to] = true
	for _, address := range calls {
		s.forwarded[address] = true
	}
	return true, nil
}

// Result takes the result of a call that the step has seen. That may come later,
// from any goroutine. It implements call.Outlet.
func (s *step) Result(address string, value any, err error) {
	r := failedReply(address, err)
	if err == nil {
		r = encodeReply(address, value, s.env.Limit)
	}
	held := s.holdReply(r, err)
	if !held {
		s.env.sendLateReply(r)
	}
}

// holdReply keeps r for the commit, and reports false if that has been made.
func (s *step) holdReply(r format.Reply, err error) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.phase == committed {
		return false
	}
	s.out.replies = append(s.out.replies, r)
	if err != nil {
		s.replyErr = err
	}
	return true
}

// takeReplyError returns the error of the last call that the step has failed, once.
func (s *step) takeReplyError() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	err := s.replyErr
	s.replyErr = nil
	return err
}

// failCalls fails calls, apart from those that the step has passed on.
func (s *step) failCalls(calls []string, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, address := range calls {
		if !s.forwarded[address] {
			s.out.replies = append(s.out.replies, failedReply(address, err))
			s.replyErr = err
		}
	}
}

// enterPhase returns what has been held back so far.
func (s *step) enterPhase(next phase) output {
	s.mu.Lock()
	defer s.mu.Unlock()
	out := s.out
	s.phase = next
	s.out, s.inboxes, s.forwarded = output{}, nil, nil
	return out
}
