package natsstore

import (
	"bufio"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/heddle-go/heddle/abort"
	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/durable/internal/store"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// Export implements [store.Archive].
//
// The server keeps no old versions, so there is no reading the stream as of its
// start. Export takes the moment at which it ends instead:
//
//  1. It copies the old part of the stream to a temporary file.
//  2. Between those reads, it copies to another all that is newly stored. That
//     includes each removal's tombstone, before it expires.
//  3. When the old part is done, one last read reaches the end of the stream. The
//     server answers it between atomic batches. That is the moment.
//  4. Of each subject it then gives put the last version, and of the inboxes the
//     messages that the records do not cover.
func (s *Store) Export(ctx context.Context, put func(store.Item) error) error {
	e := &export{store: s, put: put, newest: map[string]uint64{}, cursors: map[string]format.Position{}}
	for _, sp := range []*spool{&e.old, &e.recent} {
		if err := sp.create(); err != nil {
			return err
		}
		defer sp.remove()
	}
	if err := e.copyStream(ctx); err != nil {
		return err
	}
	for _, pass := range []func(message) error{e.putStored, e.putMessages} {
		for _, sp := range []*spool{&e.old, &e.recent} {
			if err := sp.replay(ctx, pass); err != nil {
				return err
			}
		}
	}
	return nil
}

type export struct {
	store       *Store
	put         func(store.Item) error
	old, recent spool

	head   uint64    // the last recent message copied
	copied time.Time // when recent messages were last looked for

	newest  map[string]uint64          // the last recent message of each subject
	cursors map[string]format.Position // by the subject of its record, for each key that has messages
}

var errInterrupted = errors.New("durable: the backup was held up, or the server changed, and it may have missed a change: try again")

func (e *export) copyStream(ctx context.Context) error {
	// A replica that is a little behind may show an old version of a subject and later
	// its new one. So the newest messages count as recent, where the last version wins.
	const replicaLag = 10_000
	s := e.store
	sess := s.currentSession()
	info, err := s.streamInfo(ctx, infoRequest{})
	if err != nil {
		return err
	}
	boundary := max(info.State.LastSeq, replicaLag) - replicaLag
	e.head, e.copied = boundary, time.Now()
	const all = ">"
	if boundary > 0 {
		err = s.scan(ctx, all, 0, func(msgs []message) (more bool, err error) {
			for _, m := range msgs {
				if m.seq > boundary {
					return false, nil
				}
				if err := e.keep(&e.old, m); err != nil {
					return false, err
				}
			}
			return true, e.catchUp(ctx, all)
		})
	}
	if err == nil {
		err = s.scan(ctx, all, e.head, func(msgs []message) (bool, error) { return true, e.keepRecent(msgs) })
	}
	if err == nil && s.currentSession() != sess {
		return errInterrupted
	}
	return err
}

// catchUp copies the recent messages that one server has now.
func (e *export) catchUp(ctx context.Context, filter string) error {
	for {
		result, err := e.store.next(ctx, filter, e.head, maxAnswers)
		if err == nil {
			err = e.keepRecent(result.msgs)
		}
		if err != nil || result.pending == 0 {
			return err
		}
	}
}

func (e *export) keepRecent(msgs []message) error {
	if time.Since(e.copied) > tombstoneTTL*9/10 {
		return errInterrupted
	}
	e.copied = time.Now()
	for _, m := range msgs {
		e.head = m.seq
		e.newest[m.subject] = m.seq
		if err := e.keep(&e.recent, m); err != nil {
			return err
		}
	}
	return nil
}

// keep spools a message, if a backup needs it.
func (e *export) keep(sp *spool, m message) error {
	if m.subject == e.store.names.importing() && len(m.data) > 0 {
		return errImporting
	}
	switch class, kind, _ := e.store.names.split(m.subject); class {
	case classInbox:
		err := eachMessage(m, func(key string, _ store.Delivery) error {
			e.cursors[e.store.recordSubject(kind, key)] = format.Position{}
			return nil
		})
		if err != nil {
			return err
		}
	case classRecord, classDead, format.ClassID, format.ClassHistory:
	default:
		return nil
	}
	return sp.add(m)
}

// eachMessage calls visit for each message in a pack. It skips what is foreign.
func eachMessage(pack message, visit func(key string, d store.Delivery) error) error {
	deliveries, err := decodePack(pack)
	for _, d := range deliveries {
		m, malformed := format.Decode[format.Message](d.Data)
		if malformed != nil {
			continue
		}
		if err := visit(string(m.Key), d); err != nil {
			return err
		}
	}
	return err
}

// putStored is the first pass: everything but the inboxes.
func (e *export) putStored(m message) error {
	class, kind, name := e.store.names.split(m.subject)
	item := store.Item{Kind: kind, Data: m.data}
	switch class {
	case classInbox:
		return nil
	case classRecord:
		rec := decodeRecord(m)
		// Every version counts, since a key that is removed and created again has no cursor.
		if cursor, wanted := e.cursors[m.subject]; wanted && cursor.Before(rec.tag.Cursor) {
			e.cursors[m.subject] = rec.tag.Cursor
		}
		item.Type, item.Data = store.RecordItem, rec.data
	case classDead:
		item.Type, item.Name = store.DeadLetterItem, name
	default:
		item.Type, item.Class, item.Name = store.AttachmentItem, class, name
		if ttl, err := time.ParseDuration(m.header.Get(jetstream.MsgTTLHeader)); err == nil {
			item.Time = m.time + int64(ttl)
		}
	}
	if len(item.Data) == 0 || m.seq < e.newest[m.subject] {
		return nil
	}
	if item.Type == store.RecordItem {
		var err error
		item.Key, _, err = format.Summarize(item.Data)
		if err != nil {
			return fmt.Errorf("%s: %w", m.subject, err)
		}
	}
	return e.put(item)
}

// putMessages is the second pass.
func (e *export) putMessages(m message) error {
	class, kind, _ := e.store.names.split(m.subject)
	if class != classInbox {
		return nil
	}
	return eachMessage(m, func(key string, d store.Delivery) error {
		if !e.cursors[e.store.recordSubject(kind, key)].Before(d.Position) {
			return nil
		}
		return e.put(store.Item{Type: store.MessageItem, Kind: kind, Key: key, Time: d.Stored, Data: d.Data})
	})
}

// A spool is a temporary file of messages.
type spool struct {
	file    *os.File
	buffer  *bufio.Writer
	encoder *gob.Encoder
}

// spooled is a message with the headers that matter.
type spooled struct {
	Subject     string
	Seq         uint64
	Time        int64
	TTL, Stored string
	Data        []byte
}

func (sp *spool) create() (err error) {
	sp.file, err = os.CreateTemp("", "heddle-export-")
	if err != nil {
		return err
	}
	_ = os.Remove(sp.file.Name()) // where the system allows it, not even a crash leaves the file
	sp.buffer = bufio.NewWriterSize(sp.file, 1<<16)
	sp.encoder = gob.NewEncoder(sp.buffer)
	return nil
}

func (sp *spool) remove() {
	_ = sp.file.Close() // nothing in it is needed
	_ = os.Remove(sp.file.Name())
}

func (sp *spool) add(m message) error {
	return sp.encoder.Encode(spooled{m.subject, m.seq, m.time, m.header.Get(jetstream.MsgTTLHeader), m.header.Get(headerStored), m.data})
}

func (sp *spool) replay(ctx context.Context, visit func(message) error) error {
	if err := sp.buffer.Flush(); err != nil {
		return err
	}
	decoder := gob.NewDecoder(bufio.NewReaderSize(io.NewSectionReader(sp.file, 0, 1<<62), 1<<16))
	for ctx.Err() == nil {
		var m spooled
		err := decoder.Decode(&m)
		if err == io.EOF {
			return nil
		}
		if err != nil {
			return err
		}
		header := nats.Header{jetstream.MsgTTLHeader: {m.TTL}, headerStored: {m.Stored}}
		if err := visit(message{m.Subject, m.Seq, m.Time, header, m.Data}); err != nil {
			return err
		}
	}
	return abort.Check(ctx)
}
