package pgstore

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/durable/internal/store"
)

// A foundValue is a row that answers the read at Place, which counts from 1.
type foundValue struct {
	Place   int
	Version int64
	Data    []byte
}

func digestOf(key string) []byte { return []byte(format.Digest(key)) }

// maxReads bounds the values that one query asks for. Each can be a megabyte, and all
// must arrive within attemptTimeout.
const maxReads = 64

func (b *backend) Read(ctx context.Context, reads []*store.Read) {
	var records, attachments []*store.Read
	for _, r := range reads {
		r.Data, r.Tag, r.Err = nil, store.Tag{}, nil
		if r.Attachment == (store.AttachmentName{}) {
			records = append(records, r)
		} else {
			attachments = append(attachments, r)
		}
	}
	for some := range slices.Chunk(records, maxReads) {
		b.readAll(ctx, some, b.findRecords)
	}
	for some := range slices.Chunk(attachments, maxReads) {
		b.readAll(ctx, some, b.findAttachments)
	}
}

// A finder looks up reads of one sort, given the id of each one's kind.
type finder func(ctx context.Context, reads []*store.Read, kinds []int32) ([]foundValue, error)

func (b *backend) readAll(ctx context.Context, reads []*store.Read, find finder) {
	names := make([]string, len(reads))
	for i, r := range reads {
		names[i] = r.Kind
	}
	var found []foundValue
	kinds, err := b.findKinds(ctx, names)
	if err == nil {
		found, err = find(ctx, reads, kinds)
	}
	for _, r := range reads {
		r.Err = err
	}
	for _, f := range found {
		r := reads[f.Place-1]
		r.Data = f.Data
		r.Tag = store.Tag{Version: uint64(f.Version)}
	}
}

func (b *backend) findRecords(ctx context.Context, reads []*store.Read, kinds []int32) ([]foundValue, error) {
	digests := make([][]byte, len(reads))
	for i, r := range reads {
		digests[i] = digestOf(r.Key)
	}
	return query(ctx, b, pgx.RowToStructByPos[foundValue], `SELECT * FROM heddle.read_records($1, $2, true)`, kinds, digests)
}

func (b *backend) findAttachments(ctx context.Context, reads []*store.Read, kinds []int32) ([]foundValue, error) {
	classes := make([]string, len(reads))
	names := make([]string, len(reads))
	for i, r := range reads {
		classes[i] = r.Attachment.Class
		names[i] = r.Attachment.Name
	}
	return query(ctx, b, pgx.RowToStructByPos[foundValue], `
		SELECT asked.place, 0, a.data
		FROM unnest($1::integer[], $2::text[], $3::text[]) WITH ORDINALITY asked(kind, class, name, place)
		CROSS JOIN LATERAL (
			SELECT data FROM heddle.attachments
			WHERE kind = asked.kind AND class = asked.class AND name = asked.name LIMIT 1
		) a`, kinds, classes, names)
}
