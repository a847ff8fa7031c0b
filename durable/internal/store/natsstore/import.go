package natsstore

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/durable/internal/store"
)

// dataClasses are those that make a namespace not empty.
var dataClasses = []string{classRecord, classDead, format.ClassID, format.ClassHistory, classInbox}

// Import implements [store.Archive].
//
// It takes many atomic batches, so it first stores a mark. While that is there no
// claim can be made, and every batch is fenced on it. If the process dies, the mark
// stays, and the next Import removes what this one wrote.
func (s *Store) Import(ctx context.Context, items iter.Seq2[store.Item, error]) error {
	old, err := s.lastOf(ctx, s.names.importing())
	if err != nil {
		return err
	}
	interrupted := len(old.data) > 0
	if !interrupted {
		// A namespace that is in use is not disturbed.
		if err := s.checkEmpty(ctx); err != nil {
			return err
		}
	}
	if err := s.markCurrent(ctx); err != nil {
		return err
	}
	im, err := s.beginImport(ctx, old.seq)
	if err != nil {
		return err
	}
	if interrupted {
		err = im.removeItems(ctx)
		if err != nil {
			return err
		}
	}
	// Cleaning up must outlast the context whose end may be the reason for it.
	life := s.env.Life
	if err := im.endClaims(ctx); err != nil {
		return errors.Join(err, im.end(life))
	}
	if err := s.checkEmpty(ctx); err != nil {
		return errors.Join(err, im.end(life))
	}
	if err := im.storeItems(ctx, items); err != nil {
		return errors.Join(err, im.undo(life))
	}
	return im.end(life)
}

// undoInterruptedImport is for an exclusive Store, which knows that a mark is from a
// process that has died.
func (s *Store) undoInterruptedImport(ctx context.Context) error {
	mark, err := s.lastOf(ctx, s.names.importing())
	if err != nil || len(mark.data) == 0 {
		return err
	}
	im := &importer{store: s, mark: fence{mark.subject, mark.seq}}
	return im.undo(ctx)
}

func (s *Store) checkEmpty(ctx context.Context) error {
	for _, class := range dataClasses {
		err := s.scan(ctx, s.names.everything(class), 0, func(msgs []message) (more bool, err error) {
			for _, m := range msgs {
				isTombstone := len(m.data) == 0 || class == classRecord && decodeRecord(m).data == nil
				if !isTombstone {
					return false, store.ErrNotEmpty
				}
			}
			return true, nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// An importer is an Import that has stored its mark.
type importer struct {
	store *Store
	mark  fence
	kinds map[string]bool // those that have been given a claim subject

	// The atomic batch that is being filled.
	puts     []put
	subjects map[string]bool
	bytes    int
}

func (s *Store) beginImport(ctx context.Context, oldMark uint64) (*importer, error) {
	u := &unit{puts: []put{put{subject: s.names.importing(), data: []byte("{}")}.replacing(oldMark)}}
	if err := s.commit(ctx, u); err != nil {
		return nil, err
	}
	return &importer{store: s, mark: fence{s.names.importing(), u.seq}, kinds: map[string]bool{}}, nil
}

func (im *importer) add(ctx context.Context, p put) error {
	const maxPuts, maxBytes = 800, 2 << 20
	replacesOwn := im.subjects[p.subject] && !p.first
	if replacesOwn || len(im.puts) == maxPuts || im.bytes > maxBytes {
		if err := im.flush(ctx); err != nil {
			return err
		}
	}
	if im.subjects == nil {
		im.subjects = map[string]bool{}
	}
	im.puts = append(im.puts, p)
	im.subjects[p.subject] = true
	im.bytes += len(p.data)
	return nil
}

func (im *importer) flush(ctx context.Context) error {
	u := &unit{fence: im.mark, puts: im.puts}
	im.puts, im.subjects, im.bytes = nil, nil, 0
	return im.store.commit(ctx, u)
}

// endClaims fences out the hosts that are running.
func (im *importer) endClaims(ctx context.Context) error {
	s := im.store
	subjects, err := s.listSubjects(ctx, s.names.everything(classClaim))
	if err != nil {
		return err
	}
	for _, subject := range subjects {
		if err := im.add(ctx, holderPut(subject, "")); err != nil {
			return err
		}
	}
	if err := im.flush(ctx); err != nil {
		return err
	}
	for _, c := range s.liveClaims() {
		c.end(store.ErrConflict) // sooner than their survey would
	}
	return nil
}

func (im *importer) storeItems(ctx context.Context, items iter.Seq2[store.Item, error]) error {
	for item, err := range items {
		if err != nil {
			return err
		}
		if !im.kinds[item.Kind] { // for Kinds
			im.kinds[item.Kind] = true
			if err := im.add(ctx, holderPut(im.store.partition(item.Kind, 0).claim, "")); err != nil {
				return err
			}
		}
		p, err := im.putOf(item)
		if err != nil {
			return err
		}
		if err := im.add(ctx, p); err != nil {
			return err
		}
	}
	return im.flush(ctx)
}

func (im *importer) putOf(item store.Item) (p put, err error) {
	s := im.store
	if err := item.Check(s.info.Limit); err != nil {
		return p, err
	}
	switch item.Type {
	case store.RecordItem:
		p.subject, p.first = s.recordSubject(item.Kind, item.Key), true // at most a tombstone is there, which expires
		p.data, err = encodeRecord(item.Data, trailer{})
	case store.MessageItem:
		stored := item.Time
		if stored == 0 {
			stored = time.Now().UnixNano()
		}
		p = put{subject: s.inboxSubject(item.Kind, item.Key), data: encodePack(item.Data), first: true, stored: stored}
	case store.AttachmentItem:
		p = attachmentPut(s.attachmentSubject(item.Kind, store.AttachmentName{Class: item.Class, Name: item.Name}), item.Data, item.Time)
	case store.DeadLetterItem:
		p = put{subject: s.names.of(classDead, item.Kind, item.Name), data: item.Data}
	}
	return p, err
}

// undo removes the items and then the mark, unless another Import has taken over.
func (im *importer) undo(ctx context.Context) error {
	s := im.store
	// The empty unit waits for a batch that may still be in flight.
	if err := s.commit(ctx, &unit{}); err != nil {
		return err
	}
	mark, err := s.lastOf(ctx, im.mark.subject)
	if err != nil || mark.seq != im.mark.seq {
		return err
	}
	if err := im.removeItems(ctx); err != nil {
		return fmt.Errorf("removing what was restored: %w", err)
	}
	return im.end(ctx)
}

// removeItems spares events that were sent meanwhile, and acknowledged.
func (im *importer) removeItems(ctx context.Context) error {
	s := im.store
	for _, class := range dataClasses {
		if class == classInbox {
			continue
		}
		if err := s.retry(ctx, func() error { return s.purge(ctx, s.names.everything(class), 0) }); err != nil {
			return err
		}
	}
	return s.scan(ctx, s.names.everything(classInbox), 0, func(msgs []message) (more bool, err error) {
		for _, m := range msgs {
			if m.header.Get(headerStored) == "" {
				continue
			}
			request := map[string]any{"seq": m.seq, "no_erase": true}
			if err := s.call(ctx, "STREAM.MSG.DELETE", request, &struct{}{}); err != nil {
				return false, err
			}
		}
		return true, nil
	})
}

// end removes the mark. A purge needs no room, which a failed Import may have used up.
func (im *importer) end(ctx context.Context) error {
	s := im.store
	return s.retry(ctx, func() error { return s.purge(ctx, im.mark.subject, im.mark.seq) })
}
