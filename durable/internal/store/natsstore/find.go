package natsstore

import (
	"context"
	"iter"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/durable/internal/store"
)

// Find implements [store.Catalog].
//
// It works in rounds. Each searches every partition's tail and pages for the first
// few candidates that are left, and then reads their records, which have the last
// word. That takes the same memory however many states and partitions there are.
func (s *Store) Find(ctx context.Context, kind string, q store.Query) iter.Seq2[store.Found, error] {
	const firstRound, largestRound = 1 << 10, 1 << 16
	return func(yield func(store.Found, error) bool) {
		began := time.Now().UnixNano()
		f := search{store: s, match: q.Match, after: q.After, end: store.Place{Entered: math.MaxInt64}, size: firstRound}
		if q.After == (store.Place{}) {
			f.after.Entered = math.MinInt64
		}
		if q.EnteredBefore != 0 {
			f.end.Entered = q.EnteredBefore
		}
		for number := range s.info.Partitions {
			f.partitions = append(f.partitions, s.partition(kind, number))
		}
		for {
			more, err := f.round(ctx, yield)
			if err != nil && err != errStop {
				yield(store.Found{}, err)
			}
			if err != nil || !more {
				return
			}
			// Machines that change state from now on must not keep the search going.
			f.end.Entered = min(f.end.Entered, max(began, f.newest)+1)
			f.size = min(4*f.size, largestRound)
		}
	}
}

// A search is the state of one Find.
type search struct {
	store      *Store
	partitions []partition
	match      func(format.Group) bool
	after, end store.Place // what is left to search lies between these
	newest     int64       // the latest Entered that has been seen
	size       int         // of a round

	// Of the round.
	candidates []candidate
	limit      store.Place // no candidate from here on can be among its first size

	// The last group that was tested. Entries come sorted by group.
	lastPrefix  string
	lastMatched bool
}

type candidate struct {
	store.Place
	partition *partition
}

func (f *search) round(ctx context.Context, yield func(store.Found, error) bool) (more bool, err error) {
	f.candidates, f.limit = f.candidates[:0], f.end
	for i := range f.partitions {
		if err := f.searchPartition(ctx, &f.partitions[i]); err != nil {
			return false, err
		}
	}
	f.narrow()
	subjects := make([]string, len(f.candidates))
	for i, c := range f.candidates {
		subjects[i] = c.partition.records + c.Digest
	}
	err = f.store.readRecords(ctx, subjects, func(i int, rec storedRecord) error {
		f.after = f.candidates[i].Place
		if rec.data == nil {
			return nil
		}
		_, summary, err := format.Summarize(rec.data)
		if err != nil {
			return err
		}
		if summary.Entered == f.after.Entered && f.matches(summary.Group) && !yield(store.Found{Place: f.after, Data: rec.data}, nil) {
			return errStop
		}
		return nil
	})
	return f.limit != f.end, err
}

func (f *search) searchPartition(ctx context.Context, p *partition) error {
	dir, err := f.store.readDirectory(ctx, p)
	if err != nil {
		return err
	}
	err = f.store.scanTail(ctx, p, dir, func(digest string, s format.Summary) {
		if f.matches(s.Group) {
			f.offer(store.Place{Entered: s.Entered, Digest: strings.Clone(digest)}, p)
		}
	})
	if err != nil {
		return err
	}
	_, err = f.store.walk(ctx, p, dir, f.wantsPage, func(entries []string) error {
		for _, e := range entries {
			if f.mayMatch(prefixOf(e)) {
				f.offer(placeOf(e), p)
			}
		}
		return nil
	})
	return err
}

// wantsPage is a pageFilter. It can judge a page only if all of it is in one group.
func (f *search) wantsPage(first, limit string) bool {
	prefix := prefixOf(first)
	if prefix == "" {
		return false
	}
	if prefix != prefixOf(limit) {
		return true
	}
	return f.mayMatch(prefix) && placeOf(first).Compare(f.limit) < 0 && placeOf(limit).Compare(f.after) > 0
}

func (f *search) matches(g format.Group) bool {
	return g.State != "" && (f.match == nil || f.match(g))
}

// mayMatch is matches for the prefix of an entry.
func (f *search) mayMatch(prefix string) bool {
	if prefix == "" {
		return false
	}
	if prefix != f.lastPrefix {
		g, known := groupOf(prefix)
		f.lastPrefix, f.lastMatched = prefix, !known || f.matches(g)
	}
	return f.lastMatched
}

func (f *search) offer(place store.Place, p *partition) {
	f.newest = max(f.newest, place.Entered)
	if place.Compare(f.after) <= 0 || place.Compare(f.limit) >= 0 {
		return
	}
	f.candidates = append(f.candidates, candidate{place, p})
	if len(f.candidates) >= 2*f.size {
		f.narrow()
	}
}

// narrow sorts the candidates, and keeps the first size.
func (f *search) narrow() {
	slices.SortFunc(f.candidates, func(a, b candidate) int { return a.Compare(b.Place) })
	f.candidates = slices.Compact(f.candidates)
	if len(f.candidates) > f.size {
		f.limit = f.candidates[f.size].Place
		f.candidates = f.candidates[:f.size]
	}
}
