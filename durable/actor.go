package durable

import (
	"context"
	"encoding/json"
	"errors"
	"strconv"
	"time"

	"github.com/heddle-go/heddle/durable/internal/cell"
	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/durable/internal/store"
	"github.com/heddle-go/heddle/internal/container/list"
	"github.com/heddle-go/heddle/task"
	"github.com/nats-io/nuid"
)

// An actor is a key in a host's memory: it feeds its cell, and commits for it.
type actor[S comparable, D, E any] struct {
	*cell.Cell
	key    string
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

// maxHold is how long a finished step waits for the next to share its commit.
const maxHold = 10 * time.Millisecond

func (t *tenure[S, D, E]) newActor(key string) *actor[S, D, E] {
	a := &actor[S, D, E]{Cell: t.kind.NewCell(t.ctx, &t.env, key), key: key, tenure: t, digest: format.Digest(key)}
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
	a.Mu.Lock()
	defer a.Mu.Unlock()
	unusable := a.read()
	var hold *time.Timer
	for unusable == nil && t.tasks.Err() == nil && !a.Full() {
		l := a.next()
		if l == nil {
			break
		}
		if unusable = a.TooNew(l); unusable != nil || !a.lookUpID(l) {
			break
		}
		if a.Dirty() && hold == nil { // the next callback may be slow
			hold = time.AfterFunc(maxHold, func() {
				a.Mu.Lock()
				defer a.Mu.Unlock()
				a.flush()
				hold = nil
			})
		}
		if a.Advance(l) {
			a.handled++
		} else if pause := a.Pause(); pause > 0 {
			a.flush()
			_ = task.Sleep(t.tasks, pause)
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
	return a.size, a.HasRunningTasks()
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
	a.Adopt(rec, msg.Seq)
	a.loaded, a.seq, a.size = true, msg.Seq, len(msg.Data)
	a.expiring = msg.Seq != 0 && !rec.Exists() && rec.Wake == 0
	return nil
}

// next returns a copy of the first letter that has not been handled, or nil.
func (a *actor[S, D, E]) next() *cell.Delivery {
	t := a.tenure
	t.mu.Lock()
	defer t.mu.Unlock()
	if a.handled == len(a.queue) {
		return nil
	}
	return new(a.queue[a.handled].Delivery)
}

// lookUpID sets l.Spent, or ends the tenure and reports false.
func (a *actor[S, D, E]) lookUpID(l *cell.Delivery) bool {
	if !a.NeedsID(l) {
		return true
	}
	t := a.tenure
	msg, err := t.store.Last(t.tasks, t.subjects.ID(a.digest, l.ID))
	if err == nil && msg.Seq != 0 {
		var spilled format.SpilledID
		spilled, err = format.Decode[format.SpilledID](msg.Data)
		l.Spent = &spilled.ID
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
	out := a.Seal(t.trimmed.Load())
	if out.Changed {
		u, err := a.unit(&out)
		if err == nil {
			err = t.store.Commit(t.ctx, u)
		}
		if err != nil {
			t.end(err)
			return
		}
		a.seq, a.size, a.expiring = u.Seq, len(u.Writes[0].Data), out.Forget
	}
	for _, started := range a.Release(out) {
		a.startTask(started)
	}
	for _, id := range out.Cancel {
		a.cancelTask(id)
	}
	if out.Changed || a.handled > 0 {
		a.alarm.set(a.Deadline(), func(at int64) { _ = t.post(t.tasks, a.key, format.Message{Op: format.Wake, At: at}) })
	}
	t.mu.Lock()
	t.dispose(a, a.handled)
	t.mu.Unlock()
	a.handled = 0
}

// unit returns the writes for a commit.
func (a *actor[S, D, E]) unit(out *cell.Commit) (*store.Unit, error) {
	t, p := a.tenure, a.tenure.partition
	encoded, err := a.Encode()
	record := store.Write{Subject: a.subject(), Data: encoded, Checked: !a.expiring, Replaces: a.seq}
	if out.Forget {
		record.TTL = time.Second
	}
	u := &store.Unit{Fence: t.fence, Writes: []store.Write{record}}
	errs := []error{err}
	if out.Wake != 0 {
		// Firing clears a schedule's subject, so each instant has its own. Arming
		// the same instant again replaces the schedule.
		letter, err := json.Marshal(format.Message{Key: []byte(a.key), Op: format.Wake, At: out.Wake})
		errs = append(errs, err)
		u.Writes = append(u.Writes, store.Write{
			Subject: t.subjects.Wake(p, format.Digest(a.digest+strconv.FormatInt(out.Wake, 10))), Data: format.EncodeBatch(letter),
			Target: t.subjects.Inbox(p), At: time.Unix(0, out.Wake),
		})
	}
	if out.MarkTasks {
		u.Writes = append(u.Writes, store.Write{Subject: t.subjects.Tasks(p, a.digest), Data: format.Note{Key: []byte(a.key)}.Encode()})
	} else if out.UnmarkTasks {
		u.Writes = append(u.Writes, store.Erase(t.subjects.Tasks(p, a.digest)))
	}
	for _, id := range out.SpilledIDs {
		// It outlasts its window, for repeats that are stored in time and read late.
		ttl := min(t.env.IDWindow, 100*365*24*time.Hour) + defaultIDWindow
		data, err := json.Marshal(format.SpilledID{Stamp: format.Now, ID: id})
		errs = append(errs, err)
		u.Writes = append(u.Writes, store.Write{Subject: t.subjects.ID(a.digest, id.ID), Data: data, TTL: ttl})
	}
	for _, d := range out.Dead {
		data, err := json.Marshal(d)
		errs = append(errs, err)
		u.Writes = append(u.Writes, store.Write{Subject: t.subjects.Dead(nuid.Next()), Data: data})
	}
	for _, m := range out.Mail {
		u.Mail = append(u.Mail, store.Mail{Inbox: t.engine.inbox(m.Kind, m.Key), Letter: m.Message})
	}
	return u, errors.Join(errs...)
}
