package cell

import (
	"encoding/base64"
	"time"

	"github.com/heddle-go/heddle/durable/internal/format"
)

// checkSize returns an error if the machine would be too large after a step.
func (c *Cell) checkSize(r *result) error {
	keySize := base64.StdEncoding.EncodedLen(len(c.key))
	if keySize+c.contents.size()+r.maxGrowth(&c.contents) <= c.env.Limit {
		return nil
	}
	// It is near the limit, so try the step on a copy.
	trial := c.contents.clone()
	r.applyTo(&trial)
	if size := keySize + trial.size(); size > c.env.Limit {
		return tooLarge("the machine with its key", size, c.env.Limit)
	}
	return nil
}

// accept makes a step that has succeeded part of the next commit.
func (c *Cell) accept(j *job, r *result, s *step, out output) {
	c.failure = failure{}
	if len(out.statements) > 0 {
		c.effects.savepoint = c.newSavepoint()
		c.effects.savepoint.replays = out.replays
		c.effects.statements = out.statements
	}
	c.recordStep(j, r)
	for _, id := range r.endedTasks {
		t, _ := c.contents.tasks.get(id)
		c.stop(&t)
		if r.final {
			out.replies = append(out.replies, failedReplies(t.Activity.Calls, stoppedError(r.reason.Err()))...)
		}
	}
	r.applyTo(&c.contents)
	c.updateRetention()
	c.markChanged()

	// The id comes before the replies, since it may be waiting for one of them.
	c.spendID(j.delivery)
	for _, address := range r.handledCalls {
		c.env.markHandled(address)
	}
	for _, reply := range out.replies {
		c.reply(reply)
	}
	for _, m := range out.mail {
		c.addMail(m)
	}
	c.effects.steps = append(c.effects.steps, s)
	for _, t := range r.startedTasks {
		if t.stored.IsActivity() {
			c.startAttempt(storedTask{Task: t.stored})
		} else {
			c.effects.start = append(c.effects.start, t.work)
		}
	}
}

// recordStep brings the revision, times and history up to date. It is called
// while the contents still have the state before the step.
func (c *Cell) recordStep(j *job, r *result) {
	m := &c.contents
	now := c.now()
	if j.cause == byInit || c.rec.Revision == 0 {
		c.rec.Revision = max(c.rec.Revision, revisionAt(now))
	}
	c.rec.Revision++
	m.Updated = now
	if j.cause == byInit {
		m.Created = now
	}
	if j.cause == byInit || r.entered {
		m.Entered = now
	}
	if c.settings.History == 0 {
		return
	}
	change := format.Change{
		Revision: c.rec.Revision, Time: now, Version: r.version,
		From: r.from, To: r.state, Cause: string(j.cause), Final: r.final,
	}
	if j.cause == byForce {
		change.Note = j.delivery.Note
	}
	if j.cause != byInit && j.event.Body != nil {
		change.Event = format.Event{Version: j.event.Version, Name: j.event.Name, Body: withoutReplies(&j.event)}
	}
	if change.Size() > c.env.Limit {
		change.Event.Body = nil
	}
	c.effects.history = append(c.effects.history, change)
	c.effects.bytes += change.Size()
}

// revisionAt returns the revision that a machine created at that time starts from.
func revisionAt(t int64) uint64 { return uint64(max(t, 0) / int64(time.Millisecond)) }

// timeOfRevision returns the first time at which revisionAt gives revision.
func timeOfRevision(revision uint64) int64 {
	return int64(min(revision, never/uint64(time.Millisecond))) * int64(time.Millisecond)
}
