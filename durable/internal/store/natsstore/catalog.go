package natsstore

import (
	"context"
	"errors"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/durable/internal/store"
)

// errStop ends a walk or a read because the loop over its results has ended.
var errStop = errors.New("stop")

// Kinds implements [store.Catalog]. Records and dead letters are written only where
// there is a claim subject.
func (s *Store) Kinds(ctx context.Context) ([]string, error) {
	kinds := map[string]bool{}
	for _, class := range []string{classClaim, classInbox} {
		subjects, err := s.listSubjects(ctx, s.names.everything(class))
		if err != nil {
			return nil, err
		}
		for _, subject := range subjects {
			_, kind, _ := s.names.split(subject)
			kinds[kind] = true
		}
	}
	return slices.Sorted(maps.Keys(kinds)), nil
}

// Keys implements [store.Catalog]. It remembers each key's digest, because a record
// that is rewritten meanwhile comes again.
func (s *Store) Keys(ctx context.Context, kind string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		seen := map[[digestLength]byte]struct{}{}
		err := s.scan(ctx, s.names.of(classRecord, kind, "*.*"), 0, func(msgs []message) (more bool, err error) {
			for _, m := range msgs {
				var digest [digestLength]byte
				copy(digest[:], lastToken(m.subject))
				rec := decodeRecord(m)
				if _, repeated := seen[digest]; repeated || rec.data == nil {
					continue
				}
				key, summary, err := format.Summarize(rec.data)
				if err != nil {
					return false, err
				}
				if summary.State == "" {
					continue
				}
				seen[digest] = struct{}{}
				if !yield(key, nil) {
					return false, nil
				}
			}
			return true, nil
		})
		if err != nil {
			yield("", err)
		}
	}
}

// scanTail calls visit for each record that dir may not reflect. It may call it
// again for a key, with a later record.
func (s *Store) scanTail(ctx context.Context, p *partition, dir *directory, visit func(digest string, s format.Summary)) error {
	return s.scan(ctx, p.records+"*", dir.through, func(msgs []message) (more bool, err error) {
		for _, m := range msgs {
			var summary format.Summary
			if rec := decodeRecord(m); rec.data != nil {
				_, summary, err = format.Summarize(rec.data)
			}
			if errors.Is(err, format.ErrNewer) {
				return false, err
			}
			visit(lastToken(m.subject), summary)
		}
		return true, nil
	})
}

// Count implements [store.Catalog].
func (s *Store) Count(ctx context.Context, kind string) (map[format.Group]int, error) {
	const tries = 3 // at counting a partition between two of its checkpoints
	total := map[format.Group]int{}
	for number := range s.info.Partitions {
		p := s.partition(kind, number)
		for try := 1; ; try++ {
			counts, exact, err := s.countPartition(ctx, &p)
			if err != nil {
				return nil, err
			}
			if exact || try == tries {
				for g, n := range counts {
					total[g] += n
				}
				break
			}
		}
	}
	delete(total, format.Group{}) // records without a machine
	return total, nil
}

func (s *Store) countPartition(ctx context.Context, p *partition) (counts map[format.Group]int, exact bool, err error) {
	dir, err := s.readDirectory(ctx, p)
	if err != nil {
		return nil, false, err
	}
	tail := map[string]format.Group{}
	err = s.scanTail(ctx, p, dir, func(digest string, s format.Summary) { tail[strings.Clone(digest)] = s.Group })
	if err != nil {
		return nil, false, err
	}
	counts = map[format.Group]int{}
	for _, g := range tail {
		counts[g]++
	}
	byPrefix := map[string]int{}
	wanted := between(stateEntry, tasksEntry)
	if len(tail) == 0 {
		// The entries of one group have one length, so a page of them need not be read.
		mixed := map[string]bool{}
		for i, page := range dir.pages {
			prefix := prefixOf(page.first)
			if prefix != "" && prefix != longGroup && prefix == prefixOf(dir.limitOf(i)) {
				byPrefix[prefix] += page.size / len(page.first)
			} else if prefix != "" {
				mixed[page.first] = true
			}
		}
		wanted = func(first, _ string) bool { return mixed[first] }
	}
	exact, err = s.walk(ctx, p, dir, wanted, func(entries []string) error {
		var long []string // the records of groups that the index leaves out
		for _, e := range entries {
			prefix := prefixOf(e)
			if _, inTail := tail[digestOf(e)]; inTail || prefix == "" {
				continue
			}
			if prefix == longGroup {
				long = append(long, p.records+digestOf(e))
			} else {
				byPrefix[prefix]++
			}
		}
		if len(long) == 0 {
			return nil
		}
		return s.readRecords(ctx, long, func(_ int, rec storedRecord) error {
			_, summary := rec.summary()
			counts[summary.Group]++
			return nil
		})
	})
	for prefix, n := range byPrefix {
		g, _ := groupOf(prefix)
		counts[g] += n
	}
	return counts, exact, err
}

// DeadLetters implements [store.Catalog].
func (s *Store) DeadLetters(ctx context.Context, kind string) iter.Seq2[store.DeadLetter, error] {
	return func(yield func(store.DeadLetter, error) bool) {
		filter := s.names.of(classDead, kind, "*")
		// A loop that retries each must not meet again those that fail again.
		end, err := s.lastSequence(ctx, filter)
		if err == nil && end != 0 {
			err = s.scan(ctx, filter, 0, func(msgs []message) (more bool, err error) {
				for _, m := range msgs {
					if m.seq > end {
						return false, nil
					}
					if len(m.data) > 0 && !yield(store.DeadLetter{ID: lastToken(m.subject), Data: m.data}, nil) {
						return false, nil
					}
				}
				return true, nil
			})
		}
		if err != nil {
			yield(store.DeadLetter{}, err)
		}
	}
}

// DeadLetter implements [store.Catalog].
func (s *Store) DeadLetter(ctx context.Context, kind, id string) ([]byte, error) {
	m, err := s.lastOf(ctx, s.names.of(classDead, kind, id))
	if len(m.data) == 0 {
		return nil, err
	}
	return m.data, err
}

// Backlog implements [store.Catalog]. It reads the first few megabytes, and takes
// the remaining packs to be like those.
func (s *Store) Backlog(ctx context.Context, kind string) (messages int, oldest int64, err error) {
	const maxReads = 4
	held := map[string]*inbox{}
	for _, c := range s.liveClaims() {
		held[c.partition.inbox] = &c.inbox
	}
	filter := s.names.of(classInbox, kind, "*")
	var packs, inPacks, reads int
	var last uint64
	err = s.scan(ctx, filter, 0, func(msgs []message) (more bool, err error) {
		for _, m := range msgs {
			deliveries, _ := decodePack(m) // one of a newer format counts for nothing
			waiting := len(deliveries)
			if in := held[m.subject]; in != nil {
				if n, delivered := in.unconsumed(m.seq); delivered {
					waiting = n
				}
			}
			if waiting > 0 && (oldest == 0 || deliveries[0].Stored < oldest) {
				oldest = deliveries[0].Stored
			}
			messages += waiting
			inPacks += len(deliveries)
			packs++
			last = m.seq
		}
		reads++
		return reads < maxReads, nil
	})
	if err != nil || reads < maxReads {
		return messages, oldest, err
	}
	rest, err := s.next(ctx, filter, last, 1)
	return messages + (len(rest.msgs)+int(rest.pending))*inPacks/packs, oldest, err
}
