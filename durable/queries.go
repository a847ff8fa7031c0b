package durable

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/heddle-go/heddle/durable/internal/cell"
	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/durable/internal/host"
	"github.com/heddle-go/heddle/durable/internal/store"
	"github.com/heddle-go/heddle/machine"
)

// Describe is [Fleet.Load] with all else that is stored of the machine.
func (f *Fleet[S, D, E]) Describe(ctx context.Context, key string) (Info[S, D], error) {
	rec, err := f.engine.Load(ctx, f.kind.Name(), key)
	if err != nil {
		return Info[S, D]{}, err
	}
	return infoOf(f.kind, key, &rec)
}

// Wait returns a record of the key's machine that satisfies until. It tries the
// current one first, and then later ones as they are committed, though it may skip
// some. So wait for something that stays true, and not for a state that passes.
//
// It waits for a key that has no machine yet. If the machine has stopped and does
// not satisfy until, Wait returns its record and [machine.ErrStopped].
//
// Wait works from any process, does not poll, and stores nothing. A step cannot
// wait, and gets [ErrInStep].
func (f *Fleet[S, D, E]) Wait(ctx context.Context, key string, until func(Record[S, D]) bool) (Record[S, D], error) {
	check(until != nil, "Wait with a nil function")
	if cell.InStep(ctx) {
		return Record[S, D]{}, ErrInStep
	}
	var found Record[S, D]
	err := f.engine.Wait(ctx, f.kind.Name(), key, func(stored *format.Record) (done bool, err error) {
		if !stored.Exists() {
			return false, nil
		}
		rec, err := recordOf(f.kind, key, stored)
		switch {
		case err != nil:
			return false, err
		case until(rec):
			found = rec
			return true, nil
		case rec.Final:
			found = rec
			return false, f.stoppedError(key, rec.Err)
		}
		return false, nil
	})
	return found, err
}

func (f *Fleet[S, D, E]) stoppedError(key string, reason error) error {
	err := fmt.Errorf("%s %.80q: %w", f.kind.Name(), key, machine.ErrStopped)
	if reason == nil {
		return err
	}
	return fmt.Errorf("%w: %w", err, reason)
}

// A Query selects machines for [Fleet.List]. Its zero value selects all.
type Query[S any] struct {
	// States, unless it is empty, selects the machines that are in one of them. A
	// parent state matches its children. A machine that has stopped is in its last state.
	States []S

	// EnteredBefore, unless it is zero, selects those whose state has not changed since.
	EnteredBefore time.Time

	// Limit is the most to list, or 0 for all. For the next page, set After to the
	// Cursor of the last machine of this one.
	Limit int
	After string
}

// List yields the machines that match q, those that have been longest in their state
// first. It reads an index, so it costs what it finds, and uses bounded memory. A
// machine whose state changes meanwhile may be missed, or listed twice. An error ends
// the sequence.
//
// The index has states as they were stored. So if the kind has a Migrate, List and
// [Fleet.Count] read every machine that was last stored under a lower Version.
func (f *Fleet[S, D, E]) List(ctx context.Context, q Query[S]) iter.Seq2[Info[S, D], error] {
	check(q.Limit >= 0, "Query.Limit is negative (%d)", q.Limit)
	return func(yield func(Info[S, D], error) bool) {
		if err := f.list(ctx, &q, yield); err != nil {
			yield(Info[S, D]{}, err)
		}
	}
}

func (f *Fleet[S, D, E]) list(ctx context.Context, q *Query[S], yield func(Info[S, D], error) bool) error {
	wanted, err := newStateSet(f.kind, q.States)
	if err != nil {
		return err
	}
	find := store.Query{EnteredBefore: host.StoredTime(q.EnteredBefore)}
	find.After, err = host.ParseCursor(q.After)
	if err != nil {
		return err
	}
	if len(q.States) > 0 {
		find.Match = wanted.mayMatchGroup
	}

	listed := 0
	for found, err := range f.engine.Find(ctx, f.kind.Name(), find) {
		if err != nil {
			return err
		}
		info, err := infoOf(f.kind, string(found.Record.Key), &found.Record)
		if err != nil {
			return err
		}
		if len(q.States) > 0 && !wanted.matchesMachine(info.State, &found.Record.Machine) {
			continue
		}
		info.Cursor = found.Cursor
		listed++
		if !yield(info, nil) || listed == q.Limit {
			break
		}
	}
	return nil
}

// A stateSet is the states of a query. They are compared as JSON, since a state such
// as a time need not equal itself once it has been stored.
type stateSet[S comparable, D, E any] struct {
	kind    *cell.TypedKind[S, D, E]
	encoded map[string]bool
}

func newStateSet[S comparable, D, E any](k *cell.TypedKind[S, D, E], states []S) (stateSet[S, D, E], error) {
	set := stateSet[S, D, E]{k, map[string]bool{}}
	for _, state := range states {
		encoded, err := k.EncodeState(state)
		if err != nil {
			return set, err
		}
		set.encoded[string(encoded)] = true
	}
	return set, nil
}

func (s stateSet[S, D, E]) has(state S) bool {
	encoded, err := s.kind.EncodeState(state)
	return err == nil && s.encoded[string(encoded)]
}

// mayMatchGroup reports whether a group's machines are worth reading.
func (s stateSet[S, D, E]) mayMatchGroup(g format.Group) bool {
	if s.kind.NeedsMigration(g.Version) {
		return true
	}
	// A newer version's state is decoded as it stands. If it matches, List says that
	// it cannot read the machine, which is better than leaving that out.
	state, err := s.kind.DecodeState(s.kind.Version(), json.RawMessage(g.State), nil)
	return err == nil && s.matchesMachine(state, &format.Machine{Version: s.kind.Version(), Parents: json.RawMessage(g.Parents)})
}

// matchesMachine reports whether the set has state or one of its ancestors. Those are
// the Spec's, since the hierarchy may be newer than m, and also the stored ones, since
// a Client need have no Spec.
func (s stateSet[S, D, E]) matchesMachine(state S, m *format.Machine) bool {
	if slices.ContainsFunc(s.kind.Path(state), s.has) {
		return true
	}
	var parents []json.RawMessage
	_ = json.Unmarshal(m.Parents, &parents) // a flat machine has none
	return slices.ContainsFunc(parents, func(encoded json.RawMessage) bool {
		parent, err := s.kind.DecodeState(m.Version, encoded, m.Data)
		return err == nil && s.has(parent)
	})
}

// Count returns how many machines are in each state, final ones included. Each is
// counted once, in its innermost state. A state that has none is left out.
func (f *Fleet[S, D, E]) Count(ctx context.Context) (map[S]int, error) {
	groups, err := f.engine.Count(ctx, f.kind.Name())
	if err != nil {
		return nil, err
	}
	counts := map[S]int{}
	hasOlder := false
	for g, n := range groups {
		if f.kind.NeedsMigration(g.Version) {
			hasOlder = true
			continue
		}
		state, err := f.kind.DecodeState(g.Version, json.RawMessage(g.State), nil)
		if err != nil {
			return nil, fmt.Errorf("counting %s: %w", f.kind.Name(), err)
		}
		counts[state] += n
	}
	if hasOlder {
		if err := f.countOlder(ctx, counts); err != nil {
			return nil, err
		}
	}
	return counts, nil
}

// countOlder adds the machines whose state only Migrate can tell.
func (f *Fleet[S, D, E]) countOlder(ctx context.Context, counts map[S]int) error {
	isOlder := func(g format.Group) bool { return f.kind.NeedsMigration(g.Version) }
	for found, err := range f.engine.Find(ctx, f.kind.Name(), store.Query{Match: isOlder}) {
		if err != nil {
			return err
		}
		rec, err := recordOf(f.kind, string(found.Record.Key), &found.Record)
		if err != nil {
			return err
		}
		counts[rec.State]++
	}
	return nil
}
