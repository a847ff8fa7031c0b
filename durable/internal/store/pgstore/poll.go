package pgstore

import (
	"context"
	"errors"
	"sync/atomic"
	"time"
)

const (
	// slowPoll is the safety net under signals, which can be lost.
	slowPoll = time.Second

	// quickPoll takes the place of signals where none arrive.
	quickPoll = 20 * time.Millisecond
)

// What a poll looks at, as a set of bits.
const (
	pollReplies = 1 << iota
	pollInboxes
	pollWatches
	pollHeartbeats

	pollEverything = pollReplies | pollInboxes | pollWatches | pollHeartbeats
)

// A poller reads what other processes have left in the tables for this one.
type poller struct {
	b     *backend
	asked atomic.Uint32 // the bits that the next poll must cover
	soon  nudge
}

func newPoller(b *backend) *poller { return &poller{b: b, soon: newNudge()} }

func (p *poller) ask(what uint32) {
	p.asked.Or(what)
	p.soon.give()
}

func (p *poller) run(ctx context.Context) {
	timer := time.NewTimer(quickPoll)
	defer timer.Stop()
	failing := false
	for {
		select {
		case <-ctx.Done():
			return
		case <-p.soon:
		case <-timer.C:
			p.asked.Or(pollEverything)
		}
		what := p.asked.Swap(0)
		err := p.poll(ctx, what)
		if err != nil && !failing && ctx.Err() == nil {
			p.b.env.Log.Warn("durable: cannot poll PostgreSQL", "error", err)
		}
		failing = err != nil
		if what == pollEverything {
			timer.Reset(p.interval(failing))
		}
	}
}

func (p *poller) interval(failing bool) time.Duration {
	if p.b.signals.isDeaf() && !failing {
		return quickPoll
	}
	return slowPoll
}

func (p *poller) poll(ctx context.Context, what uint32) error {
	b := p.b
	var errs []error
	if what&pollReplies != 0 {
		errs = append(errs, b.replies.poll(ctx))
	}
	if what&pollInboxes != 0 {
		errs = append(errs, b.inboxes.poll(ctx, b.inboxes.all()))
	}
	if what&pollWatches != 0 {
		errs = append(errs, b.watches.poll(ctx))
	}
	if what&pollHeartbeats != 0 {
		errs = append(errs, b.heartbeats.poll(ctx))
	}
	return errors.Join(errs...)
}
