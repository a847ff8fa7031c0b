package inspect

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/heddle-go/heddle/internal/hook/admin"
	"github.com/heddle-go/heddle/internal/support/clock"
	"github.com/heddle-go/heddle/internal/value/describe"
)

// This file finds and describes the machines of a durable fleet.

const (
	maxKeys        = 100
	maxDeadLetters = 50

	// lookupWait bounds what an operator has asked for, and so will wait for.
	lookupWait = 5 * time.Second
)

// selectFleet adds the machine that q names, or else the keys that it asks for.
func (in *inspector) selectFleet(ctx context.Context, sel *selection, f *fleet, q query) {
	ctx, cancel := context.WithTimeout(ctx, lookupWait)
	defer cancel()
	if f.deadLetters > 0 {
		sel.DeadLetters = in.deadLetters(ctx, f, q)
	}
	if !q.hasKey {
		sel.Keys = f.listKeys(ctx, q)
		return
	}

	m, err := f.engine.Describe(ctx, f.kind, q.key)
	if err != nil {
		sel.Durable = &durableInfo{Key: q.key, Error: describe.Error(err)}
		return
	}
	sel.Durable = in.describeDurable(f, m)
	if in.payloads {
		sel.Data = describe.Clip(string(m.Data), maxData)
	}

	// The diagram has every state that the fleet is known to have.
	states := []*state{f.storedState(m.State, m.Parents)}
	for _, s := range first(f.states, maxStates) {
		states = append(states, s.state)
		sel.States = append(sel.States, s.name)
	}
	past, err := in.readHistory(ctx, f, m)
	sel.history = past.describe(states...)
	if err != nil {
		sel.HistoryError = describe.Error(err)
	}
}

// findKey returns the durable machines that have exactly that key.
func (s *snapshot) findKey(ctx context.Context, key string) []*node {
	ctx, cancel := context.WithTimeout(ctx, storageWait)
	defer cancel()
	var fleets []*item
	for _, it := range s.all {
		if it.fleet != nil {
			fleets = append(fleets, it)
		}
	}
	found := make([]*node, len(fleets))
	var looking sync.WaitGroup
	for i, it := range fleets {
		looking.Go(func() {
			m, err := it.fleet.engine.Describe(ctx, it.fleet.kind, key)
			if err != nil {
				return // there is no such key, or the fleet's own row tells of the error
			}
			info := s.describeDurable(it.fleet, m)
			found[i] = &node{
				ref: ref{ID: formatID(it.id()), Kind: kindDurable, Label: describe.Clip(key, maxLabel)},
				Age: info.Age, Durable: info, Path: append(it.path(), it.ref()),
			}
		})
	}
	looking.Wait()
	return slices.DeleteFunc(found, func(n *node) bool { return n == nil })
}

// listKeys returns the machines that have been longest in the state that q names.
func (f *fleet) listKeys(ctx context.Context, q query) *keyList {
	list := &keyList{Matches: []keyInfo{}}
	var filter admin.Query
	if q.keyAge > 0 {
		filter.EnteredBefore = time.Now().Add(-q.keyAge)
	}
	if q.keyState != "" {
		for _, s := range f.states {
			if s.is(q.keyState) {
				filter.States = append(filter.States, s.State)
			}
		}
		if filter.States == nil {
			return list
		}
	}
	for m, err := range f.engine.List(ctx, f.kind, filter) {
		switch {
		case err != nil:
			list.Error = describe.Error(err)
			return list
		case len(list.Matches) == maxKeys:
			list.More = true
			return list
		}
		list.Matches = append(list.Matches, keyInfo{m.Key, f.storedState(m.State, m.Parents).describe(), ago(m.Entered)})
	}
	return list
}

// ago returns nil for a time that is not known.
func ago(t time.Time) *seconds {
	if t.IsZero() {
		return nil
	}
	return new(inSeconds(time.Since(t)))
}

// storedError is errorText for an error that storage holds as text.
func (c config) storedError(text string) string {
	if text == "" {
		return ""
	}
	return c.errorText(errors.New(text))
}

// eventName names a stored event. Only its body could tell more, and that is a payload.
func eventName(e admin.Event) string {
	if e.Name == "" && len(e.Body) > 0 {
		return "event"
	}
	return describe.Clip(e.Name, maxLabel)
}

func (c config) payload(e admin.Event) string {
	if !c.payloads {
		return ""
	}
	return describe.Clip(string(e.Body), maxPayload)
}

func (c config) describeDurable(f *fleet, m admin.Machine) *durableInfo {
	const maxListed = 50
	info := &durableInfo{
		Key: m.Key, stateInfo: f.storedState(m.State, m.Parents).describe(), Final: m.Final, Reason: c.storedError(m.Error),
		Revision: strconv.FormatUint(m.Revision, 10), Age: ago(m.Entered), Created: ago(m.Created), Updated: ago(m.Updated),
		TimerCount: len(m.Timeouts), ActivityCount: len(m.Tasks),
	}
	for _, t := range first(m.Timeouts, maxListed) {
		info.Timers = append(info.Timers, timer{t.Kind, describe.Clip(t.Name, maxLabel), eventName(t.Event), inSeconds(time.Until(t.Deadline))})
	}
	for _, t := range first(m.Tasks, maxListed) {
		a := activityInfo{Name: describe.Clip(cmp.Or(t.Activity, t.Name), maxLabel), Attempts: t.Attempts, LastError: c.storedError(t.LastError)}
		if !t.NextTry.IsZero() {
			a.NextIn = inSeconds(time.Until(t.NextTry))
		}
		info.Activities = append(info.Activities, a)
	}
	var postponed []string
	for _, e := range m.Postponed {
		postponed = append(postponed, eventName(e))
	}
	info.PostponedTypes = countTypes(postponed)
	return info
}

// readHistory returns as much of a machine's history as it could read.
func (c config) readHistory(ctx context.Context, f *fleet, m admin.Machine) (past record, _ error) {
	// A change does not say what the parents of its states are, but the counts do.
	known := map[string]*state{string(m.State): f.storedState(m.State, m.Parents)}
	for _, s := range f.states {
		known[string(s.State)] = s.state
	}
	name := func(stored json.RawMessage) *state {
		if stored == nil {
			return nil
		}
		return cmp.Or(known[string(stored)], f.storedState(stored, nil))
	}

	for step, err := range f.engine.History(ctx, f.kind, m.Key) {
		if err != nil {
			return past, err
		}
		past.add(change{
			from: name(step.From), to: cmp.Or(name(step.To), new(state)),
			event: eventName(step.Event), payload: c.payload(step.Event), note: describe.Clip(step.Note, maxPayload),
			at: clock.Now() - time.Since(step.Time), timed: !step.Time.IsZero(),
		})
	}
	return past, nil
}

// deadLetters returns the oldest of a fleet's or, if q has a key, of one machine's.
func (c config) deadLetters(ctx context.Context, f *fleet, q query) (infos []deadLetterInfo) {
	seen := 0
	for dead, err := range f.engine.DeadLetters(ctx, f.kind) {
		if err != nil || len(infos) == maxDeadLetters || seen == maxDeadLettersCounted {
			break // the fleet's summary tells of an error, and of the total
		}
		seen++
		if !q.hasKey || dead.Key == q.key {
			infos = append(infos, deadLetterInfo{
				ID: dead.ID, Key: dead.Key, Event: eventName(dead.Event), Payload: c.payload(dead.Event),
				Error: c.storedError(dead.Error), Ago: ago(dead.Time),
			})
		}
	}
	return infos
}
