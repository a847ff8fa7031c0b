package durable

import (
	"encoding/json"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/heddle-go/heddle/durable/internal/format"
)

// effects are what steps have done, apart from changing the record.
type effects[E any] struct {
	dirty  bool  // the record has changed
	forget bool  // it has no machine and its ids have expired
	clock  int64 // when the latest letter was stored
	bytes  int   // of mail and dead

	// For the commit.
	mail []mail
	dead []format.DeadLetter

	// For after it.
	steps   []*step
	replies []format.Reply
	start   []startedTask[E]
	cancel  []string
}

func (fx *effects[E]) add(s *step, replies []format.Reply, mail []mail) {
	fx.steps, fx.replies, fx.mail = append(fx.steps, s), append(fx.replies, replies...), append(fx.mail, mail...)
	for _, m := range mail {
		fx.bytes += len(m.letter)
	}
}

func (fx *effects[E]) refuse(calls []string, err error) {
	for _, address := range calls {
		fx.replies = append(fx.replies, format.Reply{To: address, Err: format.FaultOf(err)})
	}
}

// A commit is all that must be stored as one.
type commit[E any] struct {
	effects[E]
	record []byte      // nil if nothing is to be stored
	spill  []format.ID // to store apart from the record
	wake   int64       // if not 0, when the server is to send a wake-up
	mark   bool        // the key now has tasks
	unmark bool        // it no longer has
}

const (
	maxIDs     = 64      // in a record between commits
	maxReplies = 8 << 10 // bytes in a record

	// minWake is how soon the server can wake a key. A host is more punctual with
	// the machines in its memory.
	minWake = 250 * time.Millisecond

	// revisit is when to look again at a record that could not be dealt with.
	revisit = time.Minute
)

var errReplyLost = errors.New("durable: the call took effect, but its reply was lost with its host")

// seal ends a series of steps. No letter up to trimmed can be read again.
func (c *cell[S, D, E]) seal(trimmed uint64) (out commit[E], err error) {
	out.effects, c.fx = c.fx, effects[E]{clock: c.fx.clock}
	if !out.dirty {
		return out, nil
	}
	r := &c.rec
	r.Replies, c.inherited = keepable(out.replies), 0
	if r.IDs = slices.DeleteFunc(r.IDs, func(id format.ID) bool { return id.Until <= out.clock }); len(r.IDs) > maxIDs {
		out.spill, r.Spilled, r.IDs = r.IDs, c.keepUntil(), nil
	}
	if has := len(r.Tasks) > 0; has != c.marked {
		out.mark, out.unmark, c.marked = has, !has, has
	}

	// Without its cursor, a key would take old letters for new ones.
	out.forget = out.forget && r.Cursor[0] <= trimmed
	now := c.now().UnixNano()
	next := c.deadline()
	if !r.Exists() && !out.forget {
		next = max(c.keepUntil(), later(now, min(revisit, c.idWindow)))
	} else if c.broken != nil && len(r.Timers) > 0 {
		next = later(now, revisit)
	}
	// A wake-up is never withdrawn, and one that is early is just armed again.
	if next = max(next, later(now, minWake)); next != math.MaxInt64 && (r.Wake <= now || r.Wake > next) {
		r.Wake, out.wake = next, next
	}
	out.record, err = json.Marshal(r)
	return out, err
}

// deadline returns that of the first timeout that can fire, or math.MaxInt64.
func (c *cell[S, D, E]) deadline() int64 {
	if len(c.rec.Timers) == 0 || c.broken != nil {
		return math.MaxInt64
	}
	return c.rec.Timers[0].Deadline
}

// keepUntil returns when the last of the key's ids expires.
func (c *cell[S, D, E]) keepUntil() int64 {
	until := c.rec.Spilled
	for _, id := range c.rec.IDs {
		until = max(until, id.Until)
	}
	return until
}

// keepable returns what a record can hold of replies, for the next host to send
// if this one dies between the commit and sending them.
func keepable(replies []format.Reply) (kept []format.Reply) {
	room := maxReplies
	for _, r := range replies {
		if len(r.Body)+r.Err.Size() > room/2 {
			r = format.Reply{To: r.To, Err: &format.Fault{Text: errReplyLost.Error()}}
		}
		if room -= len(r.To) + len(r.Body) + r.Err.Size() + 32; room < 0 {
			break
		}
		kept = append(kept, r)
	}
	return kept
}

// release lets out the replies of a commit that has been stored.
func (c *cell[S, D, E]) release(out *commit[E]) {
	for _, d := range out.dead {
		c.log.Warn("durable dead letter", "key", logKey(c.key), "event", d.Event.Name, "error", d.Err.Text)
	}
	for _, r := range out.replies {
		c.reply(r)
	}
	for _, s := range out.steps {
		late, _ := s.advance(committed)
		for _, r := range late {
			c.reply(r)
		}
	}
}

// later adds without overflowing.
func later(t int64, d time.Duration) int64 { return t + min(int64(d), math.MaxInt64-max(t, 0)) }
