package natsstore

import (
	"context"
	"encoding/json"
	"math"
	"slices"
)

// A pageFilter says whether to read a page whose entries are from first up to limit.
type pageFilter func(first, limit string) bool

func everyPage(_, _ string) bool { return true }

// between returns the filter for the pages that may have entries from low up to high.
func between(low, high string) pageFilter {
	return func(first, limit string) bool { return first < high && limit > low }
}

// walk gives visit the entries of the wanted pages, in order.
//
// A checkpoint may rewrite pages meanwhile. Then walk reads the directory again and
// goes on from where it was, and exact is false: an entry that the checkpoint moved
// may be seen in both places or in neither.
func (s *Store) walk(ctx context.Context, p *partition, dir *directory, wanted pageFilter, visit func(entries []string) error) (exact bool, err error) {
	const maxPages = 64 // in one read; it starts with fewer, since wanted may soon change its mind
	exact = true
	position := "" // every entry before this has been dealt with
	for i, ahead := 0, 1; i < len(dir.pages); ahead = min(2*ahead, maxPages) {
		var indexes []int
		var subjects []string
		for ; i < len(dir.pages) && len(indexes) < ahead; i++ {
			if wanted(dir.pages[i].first, dir.limitOf(i)) {
				indexes = append(indexes, i)
				subjects = append(subjects, p.page(dir.pages[i].id))
			}
		}
		found, _, err := s.last(ctx, view{fresh: dir.seq}, subjects...)
		if err != nil {
			return false, err
		}
		for n, index := range indexes {
			entries, ok := decodePage(dir.pages[index], found[subjects[n]].data)
			if !ok {
				dir, err = s.newerDirectory(ctx, p, dir)
				if err != nil {
					return false, err
				}
				i, exact = dir.locate(position), false
				break
			}
			start, _ := slices.BinarySearch(entries, position)
			if err := visit(entries[start:]); err != nil {
				return false, err
			}
			position = dir.limitOf(index)
		}
	}
	return exact, nil
}

// readDirectory returns a partition's directory, which is empty if it has none.
func (s *Store) readDirectory(ctx context.Context, p *partition) (*directory, error) {
	m, err := s.lastOf(ctx, p.directory)
	return decodeDirectory(m), err
}

// newerDirectory is for a page that does not match old.
func (s *Store) newerDirectory(ctx context.Context, p *partition, old *directory) (*directory, error) {
	dir, err := s.readDirectory(ctx, p)
	if err == nil && (dir.seq == old.seq || dir.through < old.through) {
		return nil, errDamagedIndex
	}
	return dir, err
}

// readRecords calls visit, in order, with the record on each subject.
// One that is not there has no data.
func (s *Store) readRecords(ctx context.Context, subjects []string, visit func(i int, rec storedRecord) error) error {
	const atOnce = 64
	v, err := s.leaderView(ctx)
	for start := 0; err == nil && start < len(subjects); start += atOnce {
		chunk := subjects[start:min(start+atOnce, len(subjects))]
		s.readAhead(chunk[(len(chunk)+1)/2:])
		var found map[string]message
		found, _, err = s.last(ctx, v, chunk...)
		for i := 0; err == nil && i < len(chunk); i++ {
			var rec storedRecord
			if m := found[chunk[i]]; m.seq != 0 {
				rec = decodeRecord(m)
			}
			err = visit(start+i, rec)
		}
	}
	return err
}

// readAhead has the server look subjects up, and send none of their messages. That loads
// their block files, which takes it tens of milliseconds each. It serves a connection on
// one goroutine, so the spare connection lets it load two at a time.
func (s *Store) readAhead(subjects []string) {
	if s.spare == nil || len(subjects) == 0 {
		return
	}
	body, _ := json.Marshal(getRequest{LastOf: subjects, From: math.MaxInt64}) // it has no field that can fail
	_ = s.spare.PublishRequest(s.directGetSubject(), s.spare.NewInbox(), body) // nothing depends on it
}
