package cell

import (
	"encoding/json"
	"errors"
	"time"

	"github.com/heddle-go/heddle/durable/internal/format"
)

// effects are what has happened since the last Seal, apart from the changes to
// the record itself.
type effects struct {
	changed  bool  // the record must be stored
	forget   bool  // it has no machine, and is no longer needed
	deleted  bool  // a machine was deleted
	clock    int64 // when the latest message was stored; this one outlasts a Seal
	messages int   // how many were done
	bytes    int   // what the commit will store beside the record

	// For the commit.
	mail       []Mail
	dead       []format.DeadLetter
	history    []format.Change
	statements []any
	savepoint  *savepoint // set if there are statements

	// For after it.
	steps   []*step
	replies []format.Reply
	start   []Task
	cancel  []string
}

func (c *Cell) markChanged() {
	c.effects.changed = true
	c.effects.forget = false
}

func (c *Cell) addMail(m Mail) {
	c.effects.mail = append(c.effects.mail, m)
	c.effects.bytes += len(m.Message)
	c.markChanged()
}

// Limits on one commit, which one step may exceed.
const (
	maxCommitSteps  = 256 // and more for a large record: see Full
	maxCommitItems  = 128 // of replies, ids or history
	maxCommitWrites = 64  // dead letters and mail

	// A commit rewrites the whole record, so a large one takes a further step for
	// each so many bytes. That keeps the cost of a burst linear.
	bytesPerStep = 256
)

// Dirty reports whether there is something to store.
func (c *Cell) Dirty() bool { return c.effects.changed }

// Full reports whether the owner must commit before it calls Advance again.
func (c *Cell) Full() bool {
	e := &c.effects
	maxSteps := maxCommitSteps + c.contents.size()/bytesPerStep
	switch {
	case len(e.statements) > 0:
		return true
	case max(len(e.steps), e.messages) >= maxSteps:
		return true
	case max(len(e.replies), len(c.rec.IDs)-maxIDs, len(e.history)) >= maxCommitItems:
		return true
	}
	return len(e.dead)+len(e.mail) >= maxCommitWrites || e.bytes >= c.env.Limit
}

// A Commit is what must be stored as one, with the record.
type Commit struct {
	// Changed says whether there is anything to store. Even if not, the owner must
	// call Release, and see to Cancel.
	Changed bool

	// Forget says that the record need not be kept: it has no machine, and nothing
	// else in it matters any more.
	Forget bool

	// MarkTasks asks storage to list the key, so that the next host sends it
	// Resume. UnmarkTasks takes it off the list.
	MarkTasks, UnmarkTasks bool

	// Wake, if not 0, is when storage is to send the key a Wake message.
	Wake int64

	SpilledIDs []format.ID // each replaces any with the same ID
	Dead       []format.DeadLetter
	Mail       []Mail
	Statements []any // from AddStatement; see Reject

	// For queries. State is nil if there is no machine.
	State    json.RawMessage
	Entered  int64
	Revision uint64

	// Deleted says that the key's history ends, before History is added to it. Of
	// the result, storage keeps the last KeepHistory. Their revisions are consecutive.
	Deleted     bool
	History     []format.Change
	KeepHistory int

	// Cancel has the IDs of the tasks to cancel once the commit is stored.
	Cancel []string

	steps     []*step
	replies   []format.Reply
	start     []Task
	savepoint *savepoint
}

// minWake is how soon storage can wake a key. A host is more punctual with the
// machines in its memory.
const minWake = 250 * time.Millisecond

// Seal ends a series of steps. No batch up to the sequence number trimmed can be
// read again.
func (c *Cell) Seal(trimmed uint64) Commit {
	e := c.effects
	c.effects = effects{clock: e.clock}
	commit := Commit{
		Changed: e.changed, Dead: e.dead, Mail: e.mail, Statements: e.statements,
		State: c.contents.State, Entered: c.contents.Entered, Revision: c.rec.Revision,
		Deleted: e.deleted, History: e.history, KeepHistory: c.settings.History,
		Cancel: e.cancel, steps: e.steps, replies: e.replies, start: e.start, savepoint: e.savepoint,
	}
	if !e.changed {
		return commit
	}
	c.rec.Replies = repliesToStore(e.replies)
	c.resendFor = 0
	commit.SpilledIDs = c.spillIDs(e.clock)

	needsMark := c.contents.tasks.needingHost > 0
	commit.MarkTasks = needsMark && !c.marked
	commit.UnmarkTasks = !needsMark && c.marked
	c.marked = needsMark

	// Without its cursor, a key would take old messages for new ones.
	commit.Forget = e.forget && c.rec.Cursor[0] <= trimmed
	if !commit.Forget {
		commit.Wake = c.scheduleWake()
	}
	return commit
}

// scheduleWake returns the time of a new wake-up, or 0 if none is needed. One is
// never withdrawn: if it turns out to be early, it only schedules the next.
func (c *Cell) scheduleWake() int64 {
	now := c.now()
	next := max(c.nextWake(), later(now, minWake))
	isCovered := now < c.rec.Wake && c.rec.Wake <= next
	if next == never || isCovered {
		return 0
	}
	c.rec.Wake = next
	return next
}

// Encode returns the record that goes with the commit that was just sealed.
func (c *Cell) Encode() ([]byte, error) { return json.Marshal(new(c.Record())) }

// maxReplyBytes is how much of a record may be replies.
const maxReplyBytes = 8 << 10

var errReplyLost = errors.New("durable: the call took effect, but its reply was lost with its host")

// repliesToStore returns what a record can hold of replies, for the next host to
// send if this one dies between the commit and sending them.
func repliesToStore(replies []format.Reply) (stored []format.Reply) {
	room := maxReplyBytes
	for _, r := range replies {
		if len(r.Body)+r.Err.Size() > room/2 {
			r = format.Reply{To: r.To, Err: &format.Fault{Text: errReplyLost.Error()}}
		}
		room -= r.Size()
		if room < 0 {
			break
		}
		stored = append(stored, r)
	}
	return stored
}

// Release lets out the replies of a commit that has been stored, and returns the
// tasks to start.
func (c *Cell) Release(commit Commit) (start []Task) {
	for i := range commit.Dead {
		c.reportDeadLetter(&commit.Dead[i])
	}
	for _, r := range commit.replies {
		c.env.Reply(r)
	}
	for _, s := range commit.steps {
		for _, r := range s.enterPhase(committed).replies {
			c.env.sendLateReply(r)
		}
	}
	for _, t := range commit.start {
		// A later step of the same commit may have cancelled it.
		if stored, ok := c.contents.tasks.get(t.ID); ok && stored.running {
			start = append(start, t)
		}
	}
	return start
}
