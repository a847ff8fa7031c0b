package vet

// A handler usually has one Unhandled, at its end, so its findings all stand on
// one line. This file puts them into a few sentences.

import (
	"go/token"
	"slices"
	"strings"

	"github.com/heddle-go/heddle/internal/analysis/chart"
)

// A pair is a state and an event.
type pair struct {
	state *chart.State
	event *chart.Event
}

// A pairSet holds the pairs that have one sort of fault, by where it is.
type pairSet struct {
	machine   *chart.Machine
	positions []token.Pos // in order of first appearance
	pairs     map[token.Pos]map[pair]bool
}

func newPairSet(m *chart.Machine) *pairSet {
	return &pairSet{machine: m, pairs: map[token.Pos]map[pair]bool{}}
}

func (s *pairSet) add(pos token.Pos, p pair) {
	if s.pairs[pos] == nil {
		s.pairs[pos] = map[pair]bool{}
		s.positions = append(s.positions, pos)
	}
	s.pairs[pos][p] = true
}

// A group stands for every pair of one of its states and one of its events.
// Both are in the order of the machine's.
type group struct {
	pos            token.Pos
	states, events []string
}

// groups returns the set as groups that have each pair once, and no other pair.
// It joins either the states that have the same events, or the events that have
// the same states, whichever makes fewer.
func (s *pairSet) groups() []group {
	var states, events []string
	for _, state := range s.machine.States {
		states = append(states, state.Name)
	}
	for _, event := range s.machine.Events {
		events = append(events, event.Name)
	}
	var all []group
	for _, pos := range s.positions {
		has := func(state, event int) bool {
			return s.pairs[pos][pair{s.machine.States[state], s.machine.Events[event]}]
		}
		byState := joinRows(states, events, has)
		byEvent := joinRows(events, states, func(event, state int) bool { return has(state, event) })
		if len(byState) <= len(byEvent) {
			for _, b := range byState {
				all = append(all, group{pos, b.rows, b.columns})
			}
		} else {
			for _, b := range byEvent {
				all = append(all, group{pos, b.columns, b.rows})
			}
		}
	}
	return all
}

// A block is some rows of a table, which all have the same columns set.
type block struct {
	rows, columns []string
	set           []int // the indexes of the columns
}

// joinRows returns the rows of a table that are not empty, with equal ones joined.
func joinRows(rows, columns []string, isSet func(row, column int) bool) []*block {
	var blocks []*block
	for r, row := range rows {
		b := &block{rows: []string{row}}
		for c, column := range columns {
			if isSet(r, c) {
				b.set = append(b.set, c)
				b.columns = append(b.columns, column)
			}
		}
		i := slices.IndexFunc(blocks, func(old *block) bool { return slices.Equal(old.set, b.set) })
		switch {
		case i >= 0:
			blocks[i].rows = append(blocks[i].rows, row)
		case len(b.set) > 0:
			blocks = append(blocks, b)
		}
	}
	return blocks
}

// listOf returns "state A", or "states A, B and C", for the noun "state".
func listOf(noun string, names []string) string {
	last := len(names) - 1
	if last == 0 {
		return noun + " " + names[0]
	}
	return noun + "s " + strings.Join(names[:last], ", ") + " and " + names[last]
}

// agreeing returns the form of a word that goes with so many names.
func agreeing(names []string, singular, plural string) string {
	if len(names) == 1 {
		return singular
	}
	return plural
}
