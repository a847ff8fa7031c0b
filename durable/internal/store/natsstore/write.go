package natsstore

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/durable/internal/store"
)

// Write implements [store.Backend].
func (s *Store) Write(ctx context.Context, writes []*store.Write) {
	var wg sync.WaitGroup
	wg.Add(len(writes))
	for _, w := range writes {
		s.Queue(ctx, w, func(error) { wg.Done() })
	}
	wg.Wait()
}

// Queue implements [store.Queuer].
func (s *Store) Queue(ctx context.Context, w *store.Write, done func(error)) {
	u, err := s.unitOf(ctx, w)
	finish := func(err error) {
		s.finish(w, u, err)
		done(err)
	}
	if err != nil || len(u.puts)+len(u.mail) == 0 {
		finish(err)
		return
	}
	u.done = finish
	s.submit(u)
}

// unitOf returns the messages for w. Its record, if it has one, is the first put.
func (s *Store) unitOf(ctx context.Context, w *store.Write) (*unit, error) {
	u := &unit{ctx: ctx}
	if len(w.Statements) > 0 {
		return nil, &store.RejectedError{Err: errors.New("durable: this engine has no SQL database")}
	}
	if w.Claim != nil {
		c := w.Claim.(*claim)
		if c.ctx.Err() != nil {
			return nil, store.ErrConflict
		}
		u.claim, u.fence = c, c.fence
	}
	if w.Record != nil || w.Remove {
		record, err := recordPut(u.claim, w)
		if err != nil {
			return nil, err
		}
		u.puts = append(u.puts, record)
		u.writesRecord, u.removesRecord = !w.Remove, w.Remove
		u.replacedSeq = sequenceOf(w.Prev)
	}
	for _, a := range w.Attachments {
		u.puts = append(u.puts, attachmentPut(s.attachmentSubject(w.Kind, a.AttachmentName), a.Data, a.Expires))
	}
	for _, d := range w.DeadLetters {
		u.puts = append(u.puts, put{subject: s.names.of(classDead, w.Kind, d.ID), data: d.Data, first: true})
	}
	if w.Discard != "" {
		dead, err := s.lastOf(ctx, s.names.of(classDead, w.Kind, w.Discard))
		if err != nil {
			return nil, err
		}
		if len(dead.data) == 0 {
			return nil, store.ErrConflict
		}
		u.puts = append(u.puts, erase(dead.subject).replacing(dead.seq))
	}
	for _, m := range w.Messages {
		u.mail = append(u.mail, mail{s.inboxSubject(m.Kind, m.Key), m.Data})
	}
	return u, nil
}

func recordPut(c *claim, w *store.Write) (put, error) {
	data, err := encodeRecord(w.Record, trailer{Cursor: cursorAfter(w), Replies: format.Keepable(w.Replies)})
	p := put{subject: c.records + format.Digest(w.Key), data: data, first: w.Prev.Version == 0}
	if w.Prev.Version != expiring {
		p = p.replacing(w.Prev.Version)
	}
	if w.Remove {
		p.ttl = tombstoneTTL
	}
	return p, err
}

func cursorAfter(w *store.Write) format.Position {
	if n := len(w.Consumed); n > 0 && w.Prev.Cursor.Before(w.Consumed[n-1]) {
		return w.Consumed[n-1]
	}
	return w.Prev.Cursor
}

func attachmentPut(subject string, data []byte, expires int64) put {
	if data == nil {
		return erase(subject)
	}
	p := put{subject: subject, data: data}
	if expires != 0 {
		const longest = 100 * 365 * 24 * time.Hour // the server's clock would overflow
		p.ttl = min(max(time.Until(time.Unix(0, expires)), 0), longest) + time.Second
	}
	return p
}

// finish sets the results of w. The replies go out before anything that lets the
// next holder forget them: the trimming of the inbox, and the index's checkpoint.
func (s *Store) finish(w *store.Write, u *unit, err error) {
	w.Tag, w.Err = store.Tag{}, err
	if err != nil {
		return
	}
	for _, r := range w.Replies {
		s.Reply(r)
	}
	if u.claim == nil {
		return
	}
	if w.Record != nil || w.Remove {
		w.Tag = store.Tag{Version: u.seq, Cursor: cursorAfter(w)}
		if w.Remove {
			w.Tag.Version = expiring
		}
		u.claim.index.committed(lastToken(u.puts[0].subject), w, u.seq)
	}
	u.claim.inbox.consumed(w.Consumed)
}
