package store

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/heddle-go/heddle/abort"
	"github.com/heddle-go/heddle/task"
	"github.com/nats-io/nats.go"
)

// fly stores units, and tells each how it went.
func (s *Store) fly(units []*Unit) {
	units = slices.DeleteFunc(units, func(u *Unit) bool {
		err := abort.Check(u.ctx)
		if s.ctx.Err() != nil {
			err = context.Cause(s.ctx)
		}
		if err != nil {
			u.done(err)
		}
		return err != nil
	})
	if parts := s.loosen(units); len(parts) > 0 && s.writer.costs.preferLoose(len(parts)) {
		s.scatter(parts)
		return
	}
	s.settle(units)
	if !s.replicated && len(units) >= crowd {
		s.writer.linger(min(s.writer.costs.batch/8, 10*time.Millisecond))
	}
}

// crowd is the size of a flight whose writers are worth waiting for.
const crowd = 32

// costs are how long writes have been taking. Without replicas, a server stages
// every batch in new files and syncs them, which can cost as much as a few plain
// writes or as hundreds, depending on the disk and on whether those are synced.
type costs struct{ plain, batch time.Duration }

func (c *costs) preferLoose(n int) bool {
	if n <= 4 || time.Duration(n)*c.plain < c.batch {
		return true
	}
	c.plain -= c.plain / 128 // so that one slow write is not believed for ever
	return false
}

func observe(cost *time.Duration, sample time.Duration) {
	if *cost == 0 || sample > 8**cost {
		*cost = sample
	}
	*cost += (sample - *cost) / 4
}

// loosen divides units into parts that need not be atomic together, and are
// each likely to be one message, or returns nil.
func (s *Store) loosen(units []*Unit) (parts [][]*Unit) {
	if s.replicated {
		return nil
	}
	inboxes := map[string]int{}
	for i, u := range units {
		if len(u.Writes)+len(u.Mail) != 1 {
			return nil
		}
		if len(u.Mail) == 1 && u.Fence == (Fence{}) {
			if part, ok := inboxes[u.Mail[0].Inbox]; ok {
				parts[part] = append(parts[part], u)
				continue
			}
			inboxes[u.Mail[0].Inbox] = len(parts)
		}
		parts = append(parts, units[i:i+1:i+1])
	}
	return parts
}

// scatter stores parts as plain writes, all in flight at once.
func (s *Store) scatter(parts [][]*Unit) {
	var loose, rest [][]*Unit
	var msgs []*nats.Msg
	for _, part := range parts {
		if composed, _ := s.compose(part); len(composed) == 1 {
			loose, msgs = append(loose, part), append(msgs, composed[0])
		} else {
			rest = append(rest, part)
		}
	}
	start := time.Now()
	s.exchange(msgs, func(i int, seq uint64, err error) {
		if refused(err) {
			rest = append(rest, loose[i])
			return
		}
		for _, u := range loose[i] {
			u.Seq = seq
			u.done(explain(err))
		}
	})
	if len(rest) == 0 {
		observe(&s.writer.costs.plain, time.Since(start)/time.Duration(len(msgs)))
	}
	s.settle(slices.Concat(rest...))
}

// settle stores units together. If one of them conflicts, it goes on by halves,
// so that the others do not suffer for it.
func (s *Store) settle(units []*Unit) {
	if len(units) == 0 {
		return
	}
	err := s.store(units)
	doomed := !slices.ContainsFunc(units, func(u *Unit) bool { return u.Fence == Fence{} || u.Fence != units[0].Fence })
	if err == ErrConflict && len(units) > 1 && !doomed {
		// A stable sort keeps senders' letters, which have no fence, in order.
		slices.SortStableFunc(units, func(a, b *Unit) int { return cmp.Compare(a.Fence.Seq, b.Fence.Seq) })
		s.settle(units[:len(units)/2])
		s.settle(units[len(units)/2:])
		return
	}
	for _, u := range units {
		u.done(err)
	}
}

// store tries again only after errors that prove that nothing was stored.
func (s *Store) store(units []*Unit) error {
	incomplete := 0
	for start, pause := time.Now(), time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		msgs, firsts := s.compose(units)
		last, err := s.publish(msgs)
		if err == nil {
			for i, u := range units {
				u.Seq = last - uint64(len(msgs)-1-firsts[i])
			}
			return nil
		}
		if hasCode(err, codeIncomplete) {
			incomplete++
		}
		wanted := slices.ContainsFunc(units, func(u *Unit) bool { return u.ctx.Err() == nil })
		if !refused(err) || !wanted || incomplete > 10 || time.Since(start) > patience {
			return explain(err)
		}
		if task.Sleep(s.ctx, pause) != nil {
			return context.Cause(s.ctx)
		}
	}
}
