// Package activity holds the rules of an activity's attempts, which are the same
// whether its machine is durable or live.
package activity

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/heddle-go/heddle/supervisor"
)

// A Policy says how an activity is tried. durable.Activity documents the fields.
type Policy struct {
	Attempts int
	Backoff  supervisor.Backoff
	Timeout  time.Duration
	Limit    int
}

// Check returns what is wrong with p, or nil.
func (p *Policy) Check() error {
	switch {
	case p.Attempts < 0:
		return fmt.Errorf("its Attempts is negative (%d)", p.Attempts)
	case p.Timeout < 0:
		return fmt.Errorf("its Timeout is negative (%v)", p.Timeout)
	case p.Limit < 0:
		return fmt.Errorf("its Limit is negative (%d)", p.Limit)
	case p.Backoff.Min < 0 || p.Backoff.Max < 0:
		return errors.New("its Backoff is negative")
	case !(0 <= p.Backoff.Jitter && p.Backoff.Jitter <= 1):
		return errors.New("Backoff.Jitter is outside 0 to 1")
	}
	return nil
}

// GivesUp reports whether attempt n, which failed with err, is the last.
func (p *Policy) GivesUp(n int, err error) bool {
	_, isPermanent := errors.AsType[*permanentError](err)
	return isPermanent || p.Attempts > 0 && n >= p.Attempts
}

// PauseAfter returns how long to wait after attempt n has failed.
func (p *Policy) PauseAfter(n int) time.Duration {
	b := p.Backoff
	if b.Min == 0 { // retrying at once, for ever, is never what was meant
		b.Min = time.Second
		if b.Max == 0 {
			b.Max = time.Minute
		}
	}
	return b.Delay(n - 1)
}

type attemptKey struct{}

type attempt struct {
	id string
	n  int
}

// Begin returns the context for attempt n of the run that has that id.
func (p *Policy) Begin(ctx context.Context, id string, n int) (context.Context, context.CancelFunc) {
	ctx = context.WithValue(ctx, attemptKey{}, attempt{id, n})
	if p.Timeout == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, p.Timeout)
}

// Attempt returns what Begin was given, or zeros.
func Attempt(ctx context.Context) (id string, n int) {
	a, _ := ctx.Value(attemptKey{}).(attempt)
	return a.id, a.n
}

type permanentError struct{ error }

func (e *permanentError) Unwrap() error { return e.error }

// Permanent marks err, unless it is nil, as not worth another attempt.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return &permanentError{err}
}
