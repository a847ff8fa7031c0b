package durable

import (
	"context"
	"encoding/json"
	"errors"
	"strconv"
	"time"

	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/durable/internal/store"
	"github.com/heddle-go/heddle/internal/container/list"
	"github.com/heddle-go/heddle/task"
	"github.com/nats-io/nuid"
)

// An actor is a key in a host's memory: it feeds its cell, and commits for it.
type actor[S comparable, D, E any] struct {
	cell[S, D, E]
	tenure *tenure[S, D, E]
	digest string
	alarm  alarm

	// Guarded by cell.mu.
	loaded   bool
	seq      uint64 // of the stored record
	size     int
	expiring bool                          // the stored record is about to vanish, so seq may not hold
	handled  int                           // letters at the head of queue that wait for a commit
	cancels  map[string]context.CancelFunc // of its tasks

	// Guarded by host.mu.
	queue     []entry
	active    bool // it has a worker, or is ready for one
	place     list.Element[*actor[S, D, E]]
	idleSince time.Time
	weight    int
}

const (
	// A round ends at either of these, or after sending a message's worth, so that
	// its commit fits a batch.
	roundLetters = 128
	roundEffects = 64 // dead letters and mail

	// maxHold is how long a finished step waits for the next to share its commit.
	maxHold = 10 * time.Millisecond
)

func (t *tenure[S, D, E]) newActor(key string) *actor[S, D, E] {
	a := &actor[S, D, E]{tenure: t, digest: format.Digest(key)}
	a.world, a.kind, a.ctx, a.key, a.self = &t.world, t.kind, t.ctx, key, t.Ref(key)
	a.place.Value = a
	return a
}

func (a *actor[S, D, E]) subject() string {
	return a.tenure.subjects.Record(a.tenure.partition, a.digest)
}

// round handles some letters and commits. It returns the record's size, and
// whether the actor has tasks that keep it in memory.
func (a *actor[S, D, E]) round() (size int, pinned bool) {
	t := a.tenure
	a.mu.Lock()
	defer a.mu.Unlock()
	unusable := a.read()
	var hold *time.Timer
	for unusable == nil && t.tasks.Err() == nil && !a.full() {
		l := a.next()
		if l == nil {
			break
		}
		if unusable = a.tooNew(l); unusable != nil || !a.lookUpID(l) {
			break
		}
		if a.fx.dirty && hold == nil { // the next callback may be slow
			hold = time.AfterFunc(maxHold, func() {
				a.mu.Lock()
				defer a.mu.Unlock()
				a.flush()
				hold = nil
			})
		}
		tries := a.failure.tries
		if a.advance(l) {
			a.handled++
		} else if a.failure.tries > tries && a.failure.err == nil {
			a.flush()
			_ = task.Sleep(t.tasks, time.Duration(1+9*tries)*10*time.Millisecond) // the cause of a panic may pass
		}
	}
	if hold != nil {
		hold.Stop()
	}
	if a.flush(); unusable != nil && t.tasks.Err() == nil {
		t.park(a, unusable)
		for id := range a.cancels {
			a.cancelTask(id)
		}
	}
	return a.size, len(a.running) > 0
}

// read fetches the record, and returns an error if this host cannot use it.
func (a *actor[S, D, E]) read() error {
	t := a.tenure
	if a.loaded {
		return nil
	}
	msg, err := t.store.Last(t.tasks, a.subject())
	if t.check(err); err != nil {
		return err
	}
	var rec format.Record
	if msg.Seq != 0 {
		if rec, err = format.Decode[format.Record](msg.Data); err != nil {
			return err
		}
	}
	a.adopt(rec)
	a.loaded, a.seq, a.inherited, a.size = true, msg.Seq, msg.Seq, len(msg.Data)
	a.expiring = msg.Seq != 0 && !rec.Exists() && rec.Wake == 0
	return nil
}

func (a *actor[S, D, E]) full() bool {
	return a.handled >= roundLetters || len(a.fx.steps) >= 2*roundLetters ||
		len(a.fx.dead)+len(a.fx.mail) >= roundEffects || a.fx.bytes >= a.limit
}

// next returns a copy of the first letter that has not been handled, or nil.
func (a *actor[S, D, E]) next() *letter {
	t := a.tenure
	t.mu.Lock()
	defer t.mu.Unlock()
	if a.handled == len(a.queue) {
		return nil
	}
	return new(a.queue[a.handled].letter)
}

// lookUpID sets l.seen, or ends the tenure and reports false.
func (a *actor[S, D, E]) lookUpID(l *letter) bool {
	if l.ID == "" || a.rec.Spilled <= l.stored {
		return true
	}
	t := a.tenure
	msg, err := t.store.Last(t.tasks, t.subjects.ID(a.digest, l.ID))
	if err == nil && msg.Seq != 0 {
		var note format.Note
		note, err = format.Decode[format.Note](msg.Data)
		l.seen = note.Until > l.stored
	}
	t.check(err)
	return err == nil
}

// flush commits the steps so far, and then lets their effects out.
func (a *actor[S, D, E]) flush() {
	t := a.tenure
	if t.ctx.Err() != nil { // a callback may have been cut short
		return
	}
	out, err := a.seal(t.trimmed.Load())
	if err == nil && out.record != nil {
		u, unitErr := a.unit(&out)
		if err = unitErr; err == nil {
			err = t.store.Commit(t.ctx, u)
		}
		if err == nil {
			a.seq, a.size, a.expiring = u.Seq, len(out.record), out.forget
		}
	}
	if err != nil {
		t.end(err)
		return
	}
	a.release(&out)
	for _, started := range out.start {
		if a.running[started.id] {
			a.startTask(started)
		}
	}
	for _, id := range out.cancel {
		a.cancelTask(id)
	}
	if out.record != nil || a.handled > 0 {
		a.alarm.set(a.deadline(), func(at int64) { _ = t.post(t.tasks, a.key, format.Letter{Op: format.Wake, At: at}) })
	}
	t.mu.Lock()
	t.dispose(a, a.handled)
	t.mu.Unlock()
	a.handled = 0
}

// unit returns the writes for a commit.
func (a *actor[S, D, E]) unit(out *commit[E]) (*store.Unit, error) {
	t, p := a.tenure, a.tenure.partition
	record := store.Write{Subject: a.subject(), Data: out.record, Checked: !a.expiring, Replaces: a.seq}
	if out.forget {
		record.TTL = time.Second
	}
	u := &store.Unit{Fence: t.fence, Writes: []store.Write{record}}
	var errs []error
	if out.wake != 0 {
		// Firing clears a schedule's subject, so each instant has its own. Arming
		// the same instant again replaces the schedule.
		letter, err := json.Marshal(format.Letter{Key: a.rec.Key, Op: format.Wake, At: out.wake})
		errs = append(errs, err)
		u.Writes = append(u.Writes, store.Write{
			Subject: t.subjects.Wake(p, format.Digest(a.digest+strconv.FormatInt(out.wake, 10))), Data: format.Enclose(letter),
			Target: t.subjects.Inbox(p), At: time.Unix(0, out.wake),
		})
	}
	if out.mark {
		u.Writes = append(u.Writes, store.Write{Subject: t.subjects.Tasks(p, a.digest), Data: format.Note{Key: a.rec.Key}.Encode()})
	} else if out.unmark {
		u.Writes = append(u.Writes, store.Erase(t.subjects.Tasks(p, a.digest)))
	}
	until := map[string]int64{}
	for _, id := range out.spill {
		until[id.ID] = max(until[id.ID], id.Until)
	}
	for id, until := range until {
		// It outlasts its window, for repeats that are stored in time and read late.
		ttl := min(a.idWindow, 100*365*24*time.Hour) + defaultIDWindow
		u.Writes = append(u.Writes, store.Write{Subject: t.subjects.ID(a.digest, id), Data: format.Note{Until: until}.Encode(), TTL: ttl})
	}
	for _, d := range out.dead {
		data, err := json.Marshal(d)
		errs = append(errs, err)
		u.Writes = append(u.Writes, store.Write{Subject: t.subjects.Dead(nuid.Next()), Data: data})
	}
	for _, m := range out.mail {
		u.Mail = append(u.Mail, store.Mail{Inbox: m.via.inbox(m.key), Letter: m.letter})
	}
	return u, errors.Join(errs...)
}
