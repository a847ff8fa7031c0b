package cell

import (
	"encoding/json"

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
	statements []format.Statement
	savepoint  *savepoint // set if there are statements

	// For after it.
	steps   []*step
	replies []format.Reply
	start   []Task
	cancel  []string
	counted []chan struct{} // of the attempts that may then run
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

// mailToSelf has the next commit put m in the key's own inbox, unless it is too large.
func (c *Cell) mailToSelf(m format.Message) {
	encoded, err := EncodeMessage(c.key, m, c.env.Limit)
	if err == nil {
		c.addMail(Mail{c.settings.Name, c.key, encoded})
	}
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

// HasReplies reports whether a caller is waiting for the next commit.
func (c *Cell) HasReplies() bool { return len(c.effects.replies) > 0 }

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

	SpilledIDs []format.ID // each replaces any with the same ID
	Dead       []format.DeadLetter
	Mail       []Mail
	Statements []format.Statement // from AddStatement; see Reject

	// Replies are for the owner to send once the commit is stored.
	Replies []format.Reply

	// History must be stored before the commit is, and need not be atomic with it.
	History []format.HistoryPart

	// Err says that the commit could not be encoded, and must not be stored.
	Err error

	// Cancel has the IDs of the tasks to cancel once the commit is stored.
	Cancel []string

	steps     []*step
	start     []Task
	counted   []chan struct{}
	savepoint *savepoint
}

// Seal ends a series of steps. removable says whether storage can do without a
// record that has no machine.
func (c *Cell) Seal(removable func() bool) Commit {
	e := c.effects
	c.effects = effects{clock: e.clock}
	commit := Commit{
		Changed: e.changed, Dead: e.dead, Mail: e.mail, Statements: e.statements, Replies: e.replies,
		Cancel: e.cancel, steps: e.steps, start: e.start, counted: e.counted, savepoint: e.savepoint,
	}
	if !e.changed {
		return commit
	}
	commit.SpilledIDs = c.spillIDs(e.clock)
	commit.History, commit.Err = c.rec.History.Update(c.key, e.deleted, e.history, c.settings.History)
	commit.Forget = e.forget && !c.rec.History.HasAttachments() && removable()
	c.rec.Wake = 0
	if next := c.nextWake(); next != never && !commit.Forget {
		c.rec.Wake = max(next, 1)
	}
	return commit
}

// Encode returns the record that goes with the commit that was just sealed.
func (c *Cell) Encode() ([]byte, format.Summary, error) {
	rec := c.Record()
	data, err := json.Marshal(&rec)
	return data, rec.Summary(), err
}

// Release follows a commit that has been stored, and the sending of its Replies. It
// lets out the replies that have come since, and returns the tasks to start.
func (c *Cell) Release(commit Commit) (start []Task) {
	for i := range commit.Dead {
		c.reportDeadLetter(&commit.Dead[i])
	}
	for _, s := range commit.steps {
		for _, r := range s.enterPhase(committed).replies {
			c.env.sendLateReply(r)
		}
	}
	for _, counted := range commit.counted {
		close(counted)
	}
	for _, t := range commit.start {
		// A later step of the same commit may have cancelled it.
		if stored, _ := c.contents.tasks.get(t.taskID); stored.run == t.ID {
			start = append(start, t)
		}
	}
	return start
}
