package machinetest

import (
	"fmt"
	"reflect"

	"github.com/heddle-go/heddle/internal/container/intern"
	"github.com/heddle-go/heddle/internal/value/deep"
)

// states numbers states by ==, as the machine compares them. One that is a pointer
// is thus shared by every branch, and must not change.
type states[S comparable] struct {
	intern.Values[S]
	pointers []pointerState
}

type pointerState struct {
	state       any
	fingerprint string // when it was first seen
}

func (s *states[S]) Add(state S) uint32 {
	known := len(s.List)
	id := s.Values.Add(state)
	if int(id) == known && reflect.ValueOf(state).Kind() == reflect.Pointer {
		s.pointers = append(s.pointers, pointerState{state, deep.Fingerprint(state)})
	}
	return id
}

// check returns an error if a state has changed since it was first seen.
func (s *states[S]) check() error {
	for _, p := range s.pointers {
		if deep.Fingerprint(p.state) != p.fingerprint {
			return fmt.Errorf("%w: a state of type %T has been modified, and states are not copied: keep what changes in the data",
				ErrUnexplorable, p.state)
		}
	}
	return nil
}
