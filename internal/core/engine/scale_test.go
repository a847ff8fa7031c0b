package engine_test

import (
	"io"
	"runtime"
	"strconv"
	"testing"
	"time"

	"github.com/heddle-go/heddle/internal/core/engine"
	"github.com/heddle-go/heddle/internal/hook/source"
)

// A countingHost runs nothing.
type countingHost struct {
	engine.Host[int]
	resources         engine.Resources
	cancelled, closed int
}

func (h *countingHost) Clock() engine.Time                                     { return 0 }
func (h *countingHost) TimeoutChanged(string)                                  {}
func (h *countingHost) StartTask(engine.Task, source.Source[int], uintptr) any { return nil }
func (h *countingHost) CancelTask(engine.Task)                                 { h.cancelled++ }
func (h *countingHost) Resources() *engine.Resources                           { return &h.resources }
func (h *countingHost) CloseResource(io.Closer)                                { h.closed++ }

type numbered int

func (numbered) Close() error { return nil }

// burst is a size at which work that grew with its square would stand out at once.
const burst = 30_000

// started returns a machine, and a function that has it take a step.
func started(h *countingHost) (*engine.Machine[int, int], func(func(engine.Entry[int, int]) step)) {
	m := new(engine.Machine[int, int])
	m.Reset(h, engine.Config[int]{})
	m.Start(step{})
	return m, func(build func(engine.Entry[int, int]) step) {
		s := build(m.Entry())
		m.Claim(s)
		m.Apply(s, nil, nil, new(engine.Outcome[int]))
	}
}

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// A change of state can walk only through what the machine holds. So if a burst
// leaves no memory behind, it leaves no work for later changes either.
func TestABurstOfStateTasksLeavesNothingForLaterChangesToWalkThrough(t *testing.T) {
	for _, ending := range []string{"cancelled", "finished"} {
		h := new(countingHost)
		m, take := started(h)
		before := liveHeap()
		for range burst {
			take(func(e engine.Entry[int, int]) step {
				return e.Keep().StartTask(engine.OfState, "", source.Source[int]{}, 0).Own(engine.OfState, "", numbered(m.TaskCount()))
			})
		}
		if ending == "finished" {
			for gen := range uint64(burst) {
				m.Finished(gen + 1)
			}
		}
		take(func(e engine.Entry[int, int]) step {
			return e.Transition(1).StartTask(engine.OfState, "", source.Source[int]{}, 0)
		})
		if grown := liveHeap() - before; grown > burst {
			t.Errorf("%d tasks that were %s have left %d bytes", burst, ending, grown)
		}
		if m.TaskCount() != 1 || h.closed != burst {
			t.Errorf("%d tasks are live, and %d resources closed", m.TaskCount(), h.closed)
		}
	}
}

func TestChangesOfStateDoNotWalkThroughWhatIsNamed(t *testing.T) {
	h := new(countingHost)
	m, take := started(h)
	for i := range burst {
		name := strconv.Itoa(i)
		take(func(e engine.Entry[int, int]) step {
			return e.Keep().StartTask(engine.Named, name, source.Source[int]{}, 0).
				Own(engine.Named, name, numbered(i)).Arm(engine.Named, name, time.Hour, 0)
		})
	}
	for i := range burst {
		name := strconv.Itoa(i)
		take(func(e engine.Entry[int, int]) step {
			return e.Transition(i+1).StartTask(engine.OfState, "", source.Source[int]{}, 0).Own(engine.OfState, "", numbered(-1-i)).
				CancelTask(name).CloseNamed(name).Disarm(engine.Named, name)
		})
	}
	if h.cancelled != 2*burst-1 || h.closed != 2*burst-1 || m.TimerCount() != 0 {
		t.Errorf("%d tasks cancelled, %d resources closed, %d timeouts left", h.cancelled, h.closed, m.TimerCount())
	}
}
