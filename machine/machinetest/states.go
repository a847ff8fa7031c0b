package machinetest

import (
	"fmt"
	"reflect"

	"github.com/heddle-go/heddle/internal/container/intern"
	"github.com/heddle-go/heddle/internal/value/deep"
)

// states numbers states by ==, as the machine compares them. A copy of a state
// that holds a pointer would not equal the original, so states are never copied.
// What such a pointer leads to is thus shared by every branch of the search, and
// states watches that it does not change.
type states[S comparable] struct {
	intern.Values[S]
	codec *deep.Codec

	watched  []watchedState[S]
	compared int   // bytes of fingerprints, so far
	modified error // the first change that was noticed
}

// A watchedState is one that leads to other memory.
type watchedState[S comparable] struct {
	state       S
	fingerprint string // as it was first seen
}

// mayHoldPointers reports whether any S could lead to other memory.
func mayHoldPointers[S comparable]() bool {
	switch reflect.TypeFor[S]().Kind() {
	case reflect.Struct, reflect.Array, reflect.Interface, reflect.Pointer, reflect.Chan:
		return true
	}
	return false
}

// Add returns the number of a state.
func (s *states[S]) Add(state S) uint32 {
	known := len(s.List)
	id := s.Values.Add(state)
	if int(id) == known && mayHoldPointers[S]() && !s.codec.MemoryOf(state).Empty() {
		s.watched = append(s.watched, watchedState[S]{state, s.codec.Fingerprint(state)})
	}
	return id
}

// checkAfterStep is checkAll, as often as a search that has spent that much
// effort can afford it. Checking only at the end would miss a change that a later
// step undoes, such as flipping a flag.
func (s *states[S]) checkAfterStep(effort int) error {
	const allowance, perEffort = 1 << 24, 256 // bytes
	if len(s.watched) == 0 || (s.compared-allowance)/perEffort > effort {
		return s.modified
	}
	return s.checkAll()
}

// checkAll returns an error if any state has changed since it was first seen.
func (s *states[S]) checkAll() error {
	for _, w := range s.watched {
		if s.modified != nil {
			break
		}
		s.compared += len(w.fingerprint)
		if s.codec.Fingerprint(w.state) != w.fingerprint {
			s.modified = fmt.Errorf("%w: what a state of type %T points to has been modified, and states are not copied: keep what changes in the data",
				ErrUnexplorable, w.state)
		}
	}
	return s.modified
}

// memory returns all that the states lead to.
func (s *states[S]) memory() deep.Memory {
	values := make([]any, len(s.watched))
	for i, w := range s.watched {
		values[i] = w.state
	}
	return s.codec.MemoryOf(values...)
}
