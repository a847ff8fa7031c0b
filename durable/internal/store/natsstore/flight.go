package natsstore

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/heddle-go/heddle/abort"
	"github.com/heddle-go/heddle/durable/internal/store"
	"github.com/heddle-go/heddle/task"
	"github.com/nats-io/nats.go"
)

// A flight stores some units, and tells each how it went. It runs on the writer's
// goroutine. It sends those that are one message as such, if that is cheaper, and the
// rest as one atomic batch.
type flight struct {
	*Store
	session  *session
	floor    uint64 // every sequence number that it is given must be above this
	batched  int    // its units that go in the batch only to save time
	addedSum int64  // see Options.OnRecordSum
}

func (s *Store) fly(units []*unit) {
	f := flight{Store: s, session: s.currentSession()}
	// A unit that holds nothing asks only for this check, and for settled to move.
	underClaim := func(u *unit) bool { return u.claim != nil || len(u.puts)+len(u.mail) == 0 }
	if slices.ContainsFunc(units, underClaim) {
		s.checkWitness(f.session)
	}
	f.floor = f.session.highest.Load()
	f.noteSum(-removedSum(units))
	units = f.dropDoomed(units)
	parts, rest := f.loosen(units)
	n := s.writer.costs.howManyLoose(len(parts), len(rest) > 0)
	unsent := f.storeLoose(parts[:n])
	batched := slices.Concat(parts[n:]...)
	f.batched = len(batched)
	f.storeTogether(slices.Concat(unsent, batched, rest))
	f.session.settled.Store(f.session.highest.Load())
	f.noteSum(f.addedSum)
}

func removedSum(units []*unit) (sum int64) {
	for _, u := range units {
		if u.removesRecord {
			sum += u.replacedSeq
		}
	}
	return sum
}

func (f *flight) noteSum(change int64) {
	if f.onRecordSum != nil && change != 0 {
		f.onRecordSum(change)
	}
}

// dropDoomed answers the units that need not or must not be sent, and returns the rest.
func (f *flight) dropDoomed(units []*unit) []*unit {
	return slices.DeleteFunc(units, func(u *unit) bool {
		var err error
		switch {
		case f.env.Life.Err() != nil:
			err = store.Unsent(context.Cause(f.env.Life))
		case u.claim != nil && !f.holds(u.claim):
			u.claim.end(store.ErrConflict)
			err = store.ErrConflict
		case u.ctx.Err() != nil:
			err = store.Unsent(abort.Check(u.ctx))
		case len(u.puts)+len(u.mail) > 0:
			return false
		}
		u.done(err)
		return true
	})
}

// holds reports whether c may still be the latest claim. An exclusive Store knows,
// so its commits can use their one check on the record.
func (f *flight) holds(c *claim) bool {
	if f.info.Exclusive && f.writer.claims[c.fence.subject] != c.fence.seq {
		return false
	}
	return c.ctx.Err() == nil && c.session == f.session
}

// loosen divides units into parts that need not be atomic together and are each likely
// to be one message, and the rest. The sends to one inbox are one part, which keeps
// them in order.
func (f *flight) loosen(units []*unit) (parts [][]*unit, rest []*unit) {
	if f.replicated.Load() {
		return nil, units
	}
	partOf := map[string]int{} // by inbox
	for i, u := range units {
		if len(u.puts)+len(u.mail) != 1 {
			rest = append(rest, u)
			continue
		}
		if len(u.mail) == 1 && u.fence == (fence{}) {
			if part, ok := partOf[u.mail[0].inbox]; ok {
				parts[part] = append(parts[part], u)
				continue
			}
			partOf[u.mail[0].inbox] = len(parts)
		}
		parts = append(parts, units[i:i+1:i+1])
	}
	return parts, rest
}

// storeLoose stores parts as plain messages, all in flight at once. It returns the
// units that it has certainly not stored, and has not answered.
func (f *flight) storeLoose(parts [][]*unit) (unsent []*unit) {
	loose := make([][]*unit, 0, len(parts))
	msgs := make([]*nats.Msg, 0, len(parts))
	guarded := false
	for _, part := range parts {
		composed, _ := f.compose(part)
		if len(composed) != 1 {
			unsent = append(unsent, part...)
			continue
		}
		loose = append(loose, part)
		msgs = append(msgs, composed[0])
		guarded = guarded || part[0].claim != nil
	}
	start, stored := time.Now(), 0
	f.exchange(msgs, guarded, func(i int, seq uint64, err error) {
		if isRefusal(err) {
			unsent = append(unsent, loose[i]...)
			return
		}
		if err == nil {
			stored++
			f.stored(msgs[i].Subject, seq)
		}
		for _, u := range loose[i] {
			u.seq = seq
			f.report(u, explain(err))
		}
	})
	if stored > 0 && stored == len(msgs) {
		f.writer.costs.plain.observe(time.Since(start) / time.Duration(stored))
	}
	return unsent
}

// storeTogether stores units atomically. If one of them conflicts, it goes on by
// halves, so that the others do not suffer for it. It tries again only after errors
// that prove that nothing was stored.
func (f *flight) storeTogether(units []*unit) {
	const maxIncomplete = 10
	var err error
	start, pause, incomplete := time.Now(), time.Millisecond, 0
	for {
		units = f.dropDoomed(units)
		if len(units) == 0 {
			return
		}
		err = f.storeOnce(units)
		if hasCode(err, codeIncomplete) {
			incomplete++
		}
		if !isRefusal(err) || incomplete > maxIncomplete || time.Since(start) > patience {
			break
		}
		_ = task.Sleep(f.env.Life, pause) // dropDoomed sees its end
		pause = min(2*pause, 100*time.Millisecond)
		if sess := f.currentSession(); sess != f.session {
			f.session, f.floor = sess, sess.highest.Load()
		}
	}
	err = explain(err)
	if err == store.ErrConflict && len(units) > 1 && !shareOneClaim(units) {
		// A stable sort keeps senders' messages, which have no fence, in order.
		slices.SortStableFunc(units, func(a, b *unit) int { return cmp.Compare(a.fence.seq, b.fence.seq) })
		f.storeTogether(units[:len(units)/2])
		f.storeTogether(units[len(units)/2:])
		return
	}
	if err == nil && f.batched > 0 {
		f.writer.expectReturns(f.batched)
	}
	for _, u := range units {
		f.report(u, err)
	}
}

func shareOneClaim(units []*unit) bool {
	return !slices.ContainsFunc(units, func(u *unit) bool { return u.claim == nil || u.claim != units[0].claim })
}

func (f *flight) storeOnce(units []*unit) error {
	msgs, firsts := f.compose(units)
	guarded := slices.ContainsFunc(units, func(u *unit) bool { return u.claim != nil })
	last, err := f.publish(msgs, guarded)
	if err != nil {
		return err
	}
	first := last - uint64(len(msgs)-1)
	for i, msg := range msgs {
		f.stored(msg.Subject, first+uint64(i))
	}
	for i, u := range units {
		u.seq = first + uint64(firsts[i])
	}
	return nil
}

// stored notes an acknowledged message.
func (f *flight) stored(subject string, seq uint64) {
	if seq <= f.floor {
		f.lostTail(f.session, "a sequence number was used again")
	}
	raise(&f.session.highest, seq)
	raise(&f.session.acked, seq)
	if !f.info.Exclusive {
		return
	}
	switch class, _, _ := strings.Cut(subject[len(f.names.stored):], "."); class {
	case classClaim:
		f.writer.claims[subject] = seq
	case classInbox:
		f.announcePack(subject, seq)
	}
}

// report tells u how it went.
func (f *flight) report(u *unit, err error) {
	u.session = f.session
	if err == nil && u.writesRecord {
		f.addedSum += int64(u.seq) - u.replacedSeq
	}
	switch c := u.claim; {
	case c == nil:
	case err == nil:
		if len(u.puts) > 0 && (strings.HasPrefix(u.puts[0].subject, c.records) || u.puts[0].subject == c.directory) {
			c.witness = witness{u.puts[0].subject, u.seq, u.puts[0].ttl != 0}
		}
		f.session.checked = time.Now() // the server has been there since checkWitness
	case isFull(err):
		// Nothing was stored, so what the claim knows is still true.
	case errors.Is(err, store.ErrConflict):
		c.end(store.ErrConflict)
	default:
		c.end(errSessionEnded)
	}
	u.done(err)
}
