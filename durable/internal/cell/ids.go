package cell

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/heddle-go/heddle/durable/internal/format"
)

// An id is spent by the commit of its event's step, and by nothing else. The
// record has the latest ids. When they are too many they are spilled: stored
// one by one, apart from it. An entry in the record hides a spilled one.
const (
	maxIDs     = 64       // in a stored record
	maxIDBytes = 16 << 10 // likewise
	maxWaiters = 1024     // for the answer to one id
)

type idKey struct{}

// A contextID is an id as a context carries it.
type contextID struct {
	digest     string
	idempotent bool
}

// WithID returns a context that gives an id, unless that is "", to the messages
// sent with it. If idempotent is set, the key keeps the reply with the id.
func WithID(ctx context.Context, id string, idempotent bool) context.Context {
	if id == "" {
		return context.WithValue(ctx, idKey{}, contextID{})
	}
	return context.WithValue(ctx, idKey{}, contextID{format.Digest(id), idempotent})
}

func idOf(ctx context.Context) contextID {
	id, _ := ctx.Value(idKey{}).(contextID)
	return id
}

// NeedsID reports whether the owner must look for d's id among the spilled ones,
// and set d.Spent, before it calls Advance.
func (c *Cell) NeedsID(d *Delivery) bool {
	return d.ID != "" && c.rec.Spilled > d.storedAt && c.indexOfID(d.ID) < 0
}

func (c *Cell) indexOfID(id string) int {
	return slices.IndexFunc(c.rec.IDs, func(spent format.ID) bool { return spent.ID == id })
}

// findID returns the entry of d's id if that has been spent, or else nil.
func (c *Cell) findID(d *Delivery) *format.ID {
	if d.ID == "" {
		return nil
	}
	spent := d.Spent
	if i := c.indexOfID(d.ID); i >= 0 {
		spent = &c.rec.IDs[i]
	}
	if spent == nil || spent.Freed || spent.Until <= d.storedAt {
		return nil
	}
	found := *spent
	found.ID = d.ID // a spilled one of format 1 has only its time
	return &found
}

// putID adds an entry to the record, in place of any for the same id.
func (c *Cell) putID(id format.ID) {
	if i := c.indexOfID(id.ID); i >= 0 {
		c.rec.IDs[i] = id
	} else {
		c.rec.IDs = append(c.rec.IDs, id)
	}
	c.effects.bytes += id.Reply.Size()
	c.markChanged()
}

// spendID records that the message d, which may be nil, has taken effect.
func (c *Cell) spendID(d *Delivery) {
	if d == nil || d.ID == "" {
		return
	}
	id := format.ID{ID: d.ID, Until: later(d.storedAt, c.env.IDWindow)}
	if d.Idempotent {
		id.Event = eventDigest(d.Name, withoutReplies(&d.Event))
		id.Version = d.Version
	}
	if hasKeptCall(&d.Event) {
		id.Call = d.Call
	}
	c.putID(id)
}

// freeIDOf undoes spendID, for an event that was postponed and then never handled. Its
// calls have just been failed.
func (c *Cell) freeIDOf(ev *format.Event) {
	if ev.ID == "" {
		return
	}
	if !hasKeptCall(ev) || c.indexOfID(ev.ID) >= 0 {
		c.freeID(ev.ID)
		return
	}
	// The id has been spilled, with any repeats that wait for the failure. That is on its
	// way to them through the inbox, and must find the id there, so this follows it.
	m := format.Message{Op: format.Answer, Final: true}
	m.ID = ev.ID
	c.mailToSelf(m)
}

func (c *Cell) freeID(id string) {
	until := max(c.idsExpire(), later(c.now(), c.env.IDWindow))
	c.putID(format.ID{ID: id, Until: until, Freed: true})
}

// idsExpire returns when the last of the key's ids expires.
func (c *Cell) idsExpire() int64 {
	until := c.rec.Spilled
	for _, id := range c.rec.IDs {
		until = max(until, id.Until)
	}
	return until
}

// spillIDs drops from the record the ids that had expired at the given time. If
// it still has too many, it takes them all out and returns them.
func (c *Cell) spillIDs(now int64) (spilled []format.ID) {
	c.rec.IDs = slices.DeleteFunc(c.rec.IDs, func(id format.ID) bool { return id.Until <= now })
	size := 0
	for i := range c.rec.IDs {
		size += c.rec.IDs[i].Size()
	}
	if len(c.rec.IDs) <= maxIDs && size <= maxIDBytes {
		return nil
	}
	c.rec.Spilled = c.idsExpire()
	spilled, c.rec.IDs = c.rec.IDs, nil
	return spilled
}

// answerRepeat deals with a message whose id has been spent.
func (c *Cell) answerRepeat(spent format.ID, d *Delivery) {
	if !d.Idempotent || d.Call == "" {
		c.failCalls(d.Calls, ErrDuplicate)
		return
	}
	others := slices.DeleteFunc(slices.Clone(d.Calls), func(address string) bool { return address == d.Call })
	// The same event may have another encoding in another version.
	isComparable := spent.Event != "" && spent.Version == d.Version
	switch {
	case isComparable && !hasDigest(&d.Event, spent.Event):
		c.failCalls([]string{d.Call}, ErrIDReused)
	case spent.Reply != nil:
		c.reply(format.Reply{To: d.Call, Body: spent.Reply.Body, Err: spent.Reply.Err})
	case spent.Call != "":
		c.addWaiter(spent, d.Call)
	default:
		c.failCalls([]string{d.Call}, ErrDuplicate)
	}
	c.failCalls(others, ErrDuplicate)
}

// addWaiter has a call wait for the answer to the first call with its id.
func (c *Cell) addWaiter(spent format.ID, address string) {
	if len(spent.Waiters) >= maxWaiters {
		// The oldest is the most likely to have given up.
		err := fmt.Errorf("%w: %d later repeats are waiting for its reply", ErrDuplicate, maxWaiters)
		c.failCalls(spent.Waiters[:1], err)
		spent.Waiters = spent.Waiters[1:]
	}
	spent.Waiters = append(slices.Clip(spent.Waiters), address) // a savepoint may share the array
	c.putID(spent)
}

// keepAnswer keeps r with an id, if it is the first answer to that id's call.
func (c *Cell) keepAnswer(spent format.ID, r *format.Reply) {
	if r == nil || spent.Call == "" || spent.Call != r.To {
		return
	}
	waiters := spent.Waiters
	spent.Call, spent.Waiters = "", nil
	spent.Reply = &format.Reply{Body: r.Body, Err: r.Err}
	c.putID(spent)
	for _, address := range waiters {
		c.reply(format.Reply{To: address, Body: r.Body, Err: r.Err})
	}
}

func eventDigest(name string, body json.RawMessage) string {
	return format.Digest(name + "\x00" + string(body))
}

// hasDigest reports whether ev is the event with that digest, Replies aside. If that
// one had no Reply, JSON wrote it as null, or under omitzero left it out.
func hasDigest(ev *format.Event, digest string) bool {
	return digest == eventDigest(ev.Name, withoutReplies(ev)) || digest == eventDigest(ev.Name, withoutReplyFields(ev))
}

// withoutReplies returns the body of ev as if nobody were waiting for a reply.
func withoutReplies(ev *format.Event) json.RawMessage {
	body := ev.Body
	for _, address := range ev.Calls {
		body = bytes.ReplaceAll(body, quote(address), []byte("null"))
	}
	return body
}

// withoutReplyFields returns the body of ev without the fields that hold its Replies.
func withoutReplyFields(ev *format.Event) json.RawMessage {
	body := ev.Body
	for _, address := range ev.Calls {
		before, after, found := bytes.Cut(body, append([]byte(`":`), quote(address)...))
		nameStart := bytes.LastIndexByte(before, '"')
		if !found || nameStart < 0 {
			continue
		}
		before, hadComma := bytes.CutSuffix(before[:nameStart], []byte(","))
		if !hadComma {
			after = bytes.TrimPrefix(after, []byte(","))
		}
		body = slices.Concat(before, after)
	}
	return body
}

func quote(address string) []byte {
	quoted, _ := json.Marshal(address) // a string cannot fail
	return quoted
}
