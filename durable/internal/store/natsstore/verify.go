package natsstore

import (
	"bytes"
	"context"
	"fmt"

	"github.com/heddle-go/heddle/durable/internal/store"
)

// This file is for the package that embeds a server, and checks its files.

// IsRecord reports whether a subject, of any namespace, is that of a record.
func IsRecord(subject []byte) bool {
	_, rest, _ := bytes.Cut(bytes.TrimPrefix(subject, []byte("heddle.")), []byte("."))
	return bytes.HasPrefix(rest, []byte(classRecord+"."))
}

// IsRemoval reports whether a record's message only stands for its removal. It looks
// at the end of data, which may therefore begin with the headers.
func IsRemoval(data []byte) bool { return bytes.HasSuffix(data, []byte(`"removed":true}`)) }

// sequenceOf returns the sequence number of the record that has a tag, or 0 if there is none.
func sequenceOf(tag store.Tag) int64 {
	if tag.Version == expiring {
		return 0
	}
	return int64(tag.Version)
}

// FindLoss describes each sign that messages have been lost from the middle of the
// stream. It is for an exclusive Store that has no claims yet. hadAnchor says that this
// release has had the stream open before.
func (s *Store) FindLoss(ctx context.Context, hadAnchor bool) (damage []string, err error) {
	if hadAnchor {
		anchors, err := s.countSubjects(ctx, s.names.anchor())
		if err != nil {
			return nil, err
		}
		if anchors == 0 {
			damage = append(damage, "the block file with the stream's first messages is missing")
		}
	}
	// A record outlives its entry in the index, so there cannot be fewer.
	subjects, err := s.listSubjects(ctx, s.names.everything(classDirectory))
	if err != nil {
		return nil, err
	}
	for _, subject := range subjects {
		_, kind, number := s.names.split(subject)
		m, err := s.lastOf(ctx, subject)
		if err != nil {
			return nil, err
		}
		records, err := s.countSubjects(ctx, s.names.of(classRecord, kind, number+".*"))
		if err != nil {
			return nil, err
		}
		if machines := decodeDirectory(m).machines; uint64(records) < machines {
			damage = append(damage, fmt.Sprintf("a block file is missing: partition %s of kind %q has %d of its %d machines", number, kind, records, machines))
		}
	}
	return damage, nil
}

// DropIndexes has the next hosts build every index anew. It is for an exclusive
// Store that has no claims yet.
func (s *Store) DropIndexes(ctx context.Context) error {
	if err := s.purge(ctx, s.names.everything(classDirectory), 0); err != nil {
		return err
	}
	return s.purge(ctx, s.names.everything(classPage), 0)
}
