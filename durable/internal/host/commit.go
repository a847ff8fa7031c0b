package host

import (
	"encoding/json"
	"errors"
	"math"
	"time"

	"github.com/heddle-go/heddle/durable/internal/cell"
	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/durable/internal/store"
	"github.com/heddle-go/heddle/internal/hook/sched"
	"github.com/heddle-go/heddle/internal/value/describe"
	"github.com/heddle-go/heddle/task"
)

// commit stores the steps so far, and then lets their effects out. If it cannot, it
// ends the partition. The caller holds the cell's lock.
func (a *actor) commit() {
	rejected := a.tryCommit()
	if rejected {
		// Only the last step of a commit can have statements, so this one has none.
		a.tryCommit()
	}
}

// tryCommit reports whether the database rejected a statement. The step that made it
// has then been undone, and those before it have yet to be stored.
func (a *actor) tryCommit() (rejected bool) {
	p, c := a.partition, a.cell
	if a.handled == 0 && !c.Dirty() {
		return false
	}
	entries, ok := a.beginCommit()
	if !ok {
		return false
	}
	sealed := c.Seal(func() bool { return p.claim.Removable(a.key, a.tag) })
	if len(sealed.SpilledIDs) > 0 {
		a.spilledIDs = nil
	}
	w, direct, err := a.writeOf(&sealed, entries)
	if err != nil {
		err = store.Unsent(err)
	} else {
		err = a.store(&sealed, w)
	}
	if rejection, ok := errors.AsType[*store.RejectedError](err); ok {
		undone := c.Reject(sealed, rejection.Err)
		if undone {
			a.handled--
		}
		a.abortCommit()
		return true
	}
	if err != nil {
		p.end(err)
		a.failCommit(err)
		return false
	}
	a.finishCommit(&sealed, w, direct)
	return false
}

// finishCommit lets out the effects of a commit that has been stored.
func (a *actor) finishCommit(sealed *cell.Commit, w *store.Write, direct []format.Reply) {
	if sealed.Changed {
		a.tag, a.summary, a.size, a.committed = w.Tag, w.Summary, len(w.Record), time.Now()
	}
	calls := a.endCommit()
	for _, r := range direct {
		a.partition.env.Calls.Answer(r)
	}
	for _, call := range calls {
		call.settle(nil)
	}
	for _, t := range a.cell.Release(*sealed) {
		a.startTask(t)
	}
	for _, id := range sealed.Cancel {
		a.cancelTask(id)
	}
}

// beginCommit returns the entries that have been handled. It fails once the partition
// has ended, since that may have cut a callback short.
func (a *actor) beginCommit() (entries []entry, ok bool) {
	p := a.partition
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ctx.Err() != nil {
		return nil, false
	}
	a.committing = a.handled
	return a.queue[:a.handled], true // others only append to the queue
}

func (a *actor) abortCommit() {
	a.partition.mu.Lock()
	defer a.partition.mu.Unlock()
	a.committing = 0
}

// failCommit tells the direct calls in a commit that failed. If it is certain that
// nothing was stored, they can go through the inbox instead.
func (a *actor) failCommit(err error) {
	a.partition.mu.Lock()
	defer a.partition.mu.Unlock()
	if store.IsInDoubt(err) {
		for _, e := range a.queue[:a.committing] {
			if e.call != nil {
				e.call.settle(err)
			}
		}
	}
	a.committing = 0
	a.returnCalls(0)
}

// endCommit takes the committed entries off the queue, and returns their direct calls.
func (a *actor) endCommit() (calls []*directCall) {
	p := a.partition
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, e := range a.queue[:a.handled] {
		if e.call != nil {
			calls = append(calls, e.call)
		}
	}
	p.dequeue(a, a.handled)
	a.handled, a.committing = 0, 0
	if !a.hasWakeUp {
		p.wakeAt(a.summary.Wake)
	}
	return calls
}

// writeOf returns what to store for a commit. The replies to direct calls are left out
// of it: their callers are in this process, and learn of a failure from failCommit.
func (a *actor) writeOf(sealed *cell.Commit, entries []entry) (w *store.Write, direct []format.Reply, err error) {
	p := a.partition
	w, err = NewWrite(p.claim, p.kind.Name(), a.key, sealed)
	if err != nil {
		return nil, nil, err
	}
	w.Prev, w.Was = a.tag, a.summary
	if sealed.Changed && !sealed.Forget {
		w.Record, w.Summary, err = a.cell.Encode()
	}
	for i := range entries {
		if entries[i].isStored() {
			w.Consumed = append(w.Consumed, entries[i].position)
		}
	}
	w.Replies, direct = splitReplies(sealed.Replies, entries)
	return w, direct, err
}

// NewWrite returns the Write for a commit, without its record, its history and the
// messages that it consumes.
func NewWrite(claim store.Claim, kind, key string, sealed *cell.Commit) (*store.Write, error) {
	w := &store.Write{Claim: claim, Kind: kind, Key: key, Remove: sealed.Forget, Replies: sealed.Replies, Statements: sealed.Statements}
	errs := []error{sealed.Err}
	for _, id := range sealed.SpilledIDs {
		data, err := json.Marshal(format.SpilledID{Stamp: format.Now, ID: id})
		errs = append(errs, err)
		// It outlasts its window, for repeats that are stored in time and read late.
		expires := id.Until + min(int64(DefaultIDWindow), math.MaxInt64-id.Until)
		w.Attachments = append(w.Attachments, store.Attachment{AttachmentName: SpilledIDName(key, id.ID), Data: data, Expires: expires})
	}
	for i := range sealed.Dead {
		d, err := encodeDeadLetter(&sealed.Dead[i])
		errs = append(errs, err)
		w.DeadLetters = append(w.DeadLetters, d)
	}
	for _, m := range sealed.Mail {
		w.Messages = append(w.Messages, store.Message{Kind: m.Kind, Key: m.Key, Data: m.Message})
	}
	return w, errors.Join(errs...)
}

func encodeDeadLetter(d *format.DeadLetter) (store.DeadLetter, error) {
	data, err := json.Marshal(d)
	return store.DeadLetter{ID: format.NewID(), Data: data}, err
}

// SpilledIDName returns the name of the attachment for an id, given its digest.
func SpilledIDName(key, id string) store.AttachmentName {
	return store.AttachmentName{Class: format.ClassID, Name: format.Digest(format.Digest(key) + id)}
}

// HistoryWrites returns what must be stored before a commit. Each part is a Write of
// its own, so that none needs an atomic batch.
func HistoryWrites(claim store.Claim, kind string, sealed *cell.Commit) (writes []*store.Write) {
	for _, part := range sealed.History {
		name := store.AttachmentName{Class: format.ClassHistory, Name: part.Name}
		writes = append(writes, &store.Write{Claim: claim, Kind: kind, Attachments: []store.Attachment{{AttachmentName: name, Data: part.Data}}})
	}
	return writes
}

// store writes a commit.
func (a *actor) store(sealed *cell.Commit, w *store.Write) error {
	p, e := a.partition, a.partition.engine
	if !sealed.Changed && len(w.Consumed)+len(w.Replies) == 0 {
		return nil
	}
	start := time.Now()
	if err := e.commits.do(p.ctx, HistoryWrites(p.claim, w.Kind, sealed)...); err != nil {
		return store.Unsent(err)
	}
	err := p.write(e.commits, w)
	if errors.Is(err, store.ErrBusy) {
		err = a.retryBusy(w)
	}
	if err == nil && sealed.Changed && e.observer != nil {
		e.observer.Committed(w.Kind, time.Since(start))
	}
	return err
}

// retryBusy tries w until it is no longer busy. The tries are batched apart from other
// commits, which would otherwise keep waiting for its statements.
func (a *actor) retryBusy(w *store.Write) error {
	const firstWarning = time.Second
	p := a.partition
	start, warnAfter := time.Now(), firstWarning
	for {
		if err := task.Sleep(p.ctx, retryPause); err != nil {
			return store.Unsent(err)
		}
		err := p.write(p.engine.retries, w)
		if !errors.Is(err, store.ErrBusy) {
			return err
		}
		if waited := time.Since(start); waited >= warnAfter {
			p.log.Warn("durable key waits for its statement", "key", cell.LogKey(a.key), "for", waited, "error", describe.Error(err))
			warnAfter = 4 * waited
		}
	}
}

// write queues a commit, and waits for the backend's answer even if the partition ends.
// Only that answer tells whether a direct call has taken effect, or can go through the
// inbox. The reason for the partition's end does not: it may be an ErrConflict that
// came just after w was stored.
func (p *partition) write(q queue[*store.Write], w *store.Write) error {
	result := make(chan error, 1)
	q(p.ctx, w, func(err error) { result <- err })
	err, answered := sched.Receive("waits for", storageWho, result, p.ctx.Done(), nil)
	if !answered {
		err, answered = sched.Receive("waits for", storageWho, result, p.engine.hosting.Done(), nil)
	}
	switch {
	case answered:
		return err
	case len(result) > 0:
		return <-result
	}
	return errClosed
}

// mayLogReadFailure allows one line a second, since every key would say the same.
func (e *Engine) mayLogReadFailure() bool {
	now := time.Now().Unix()
	return e.readFailureLogged.Swap(now) != now
}
