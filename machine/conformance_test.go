package machine_test

import (
	"testing"

	"github.com/heddle-go/heddle/internal/testonly/conformance"
	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/task"
)

func TestConformance(t *testing.T) {
	scheduler := func(*task.Scope) machine.Executor { return nil }
	inline := func(*task.Scope) machine.Executor { return machine.Inline }
	for _, s := range conformance.Machines(t) {
		t.Run(s.Name, func(t *testing.T) {
			s.Replay(t, true, scheduler)
			s.Replay(t, false, scheduler)
			if !s.Busy() {
				s.Replay(t, false, inline)
			}
		})
	}
}

func TestNestedConformance(t *testing.T) {
	for _, s := range conformance.NestedMachines(t) {
		t.Run(s.Name, func(t *testing.T) {
			s.Replay(t, func(*task.Scope) machine.Executor { return nil })
			s.Replay(t, func(*task.Scope) machine.Executor { return machine.Inline })
		})
	}
}
