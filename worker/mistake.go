package worker

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/heddle-go/heddle/internal/hook/exec"
	"github.com/heddle-go/heddle/internal/hook/observe"
	"github.com/heddle-go/heddle/internal/hook/owner"
	"github.com/heddle-go/heddle/internal/support/clock"
)

// Reporting an ordinary wait that holds a worker:
//
//  1. A turn becomes suspect when it has lasted suspectAfter with work behind it.
//  2. Only a dump of all goroutines can tell waiting from computing. That stops
//     the program, so dumps are spaced to take a hundredth of its time at most.
//  3. A wait is logged once for each function or machine. A computation is looked
//     at again when it has lasted twice as long.
//  4. With too many goroutines to dump, or a dump that does not tell, a turn that
//     lasts blindAfter is logged whichever it does.
const (
	suspectAfter  = 100 * time.Millisecond
	blindAfter    = 2 * time.Second
	maxGoroutines = 10_000
	maxDump       = 64 << 20
)

// mistakes is the state of the reports. Pool.mu guards it.
type mistakes struct {
	logged map[string]bool
	looked map[*worker]look
	dumped clock.Time
	rest   time.Duration // before the next dump
}

// A look is the last one taken at a worker.
type look struct {
	turn uint64
	age  time.Duration
}

// A suspect is a long turn.
type suspect struct {
	worker     *worker
	look       look
	queued     int
	kind, name string
	frame      string // how its goroutine is known in a dump
	env        *owner.Env
}

// consider returns the turn of a stalled worker if it is time to look at it, and
// how long until it may next be. The caller holds Pool.mu.
func (m *mistakes) consider(w *worker, now clock.Time) (*suspect, time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.stalled || w.queue.len == 0 {
		return nil, never // the end of a stall, or more work, sets the alarm
	}
	age, due := w.turnAge(now), suspectAfter
	if last := m.looked[w]; last.turn == w.turns {
		due = 2 * last.age
	}
	if age < suspectAfter {
		return nil, due - age
	}
	s := &suspect{worker: w, look: look{w.turns, age}, queued: w.queue.len}
	if t := w.task; t != nil {
		s.kind, s.name = "task", observe.FuncOf(t.placed.Func()).Name
		s.frame, s.env = fmt.Sprintf("worker.(*Task).execute(%p", t), t.scope.Env()
	} else {
		s.kind, s.name = "machine", machineName(w.job)
		s.frame, s.env = fmt.Sprintf("worker.(*driver).runJob(%p", w.driver), w.pool.scope.Env()
	}
	if m.logged[s.name] {
		return nil, never
	}
	if wait := due - age; wait > 0 {
		return nil, wait
	}
	if wait := m.rest - (now - m.dumped); m.rest > 0 && wait > 0 {
		return nil, wait
	}
	if m.looked == nil {
		m.looked, m.logged = make(map[*worker]look), make(map[string]bool)
	}
	m.looked[w] = s.look
	return s, age
}

// machineName returns the label of j's machine or, for want of one, its type.
func machineName(j exec.Job) string {
	if label := j.Label(); label != "" {
		return label
	}
	_, arguments, _ := strings.Cut(fmt.Sprintf("%T", j), "[")
	return "Machine[" + arguments
}

// investigate logs the suspects that are waiting. It is called with no lock held.
func (p *Pool) investigate(suspects []suspect) {
	start := clock.Now()
	goroutines := strings.Split(dump(), "\n\n")
	m := &p.mistakes
	p.mu.Lock()
	m.dumped = clock.Now()
	m.rest = 100 * (m.dumped - start)
	p.mu.Unlock()

	for _, s := range suspects {
		stack, guilty := "", s.look.age >= blindAfter
		if i := slices.IndexFunc(goroutines, func(g string) bool { return strings.Contains(g, s.frame) }); i >= 0 {
			stack = goroutines[i]
			guilty = inState(stack, waitStates) || guilty && inState(stack, unclearStates)
		}
		if guilty && p.convict(s) {
			s.env.Logger().Warn("an ordinary wait is holding a worker, with work queued behind it",
				s.kind, s.name, "use", s.remedy(stack),
				"worker", s.worker.index, "held", s.look.age, "queued", s.queued, "stack", stack)
		}
	}
}

// convict reports whether s is still in its turn, and the first of its name.
func (p *Pool) convict(s suspect) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	w := s.worker
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.stalled || w.turns != s.look.turn || p.mistakes.logged[s.name] {
		return false
	}
	p.mistakes.logged[s.name] = true
	return true
}

func dump() string {
	n := runtime.NumGoroutine()
	if n > maxGoroutines {
		return ""
	}
	for size := 64<<10 + n<<10; ; size *= 4 {
		buf := make([]byte, size)
		if used := runtime.Stack(buf, true); used < size || 4*size > maxDump {
			return string(buf[:used])
		}
	}
}

// How the states of a goroutine begin. In an unclear one, it has resumed an
// iter.Pull that may be doing either, or it waits for a file or for the runtime.
var (
	waitStates    = []string{"chan ", "select", "sleep", "sync.", "IO wait", "syscall"}
	unclearStates = []string{"coroutine", "semacquire"}
)

// inState reads the state from a header such as "goroutine 7 [select]:".
func inState(stack string, states []string) bool {
	_, state, _ := strings.Cut(stack, "[")
	return slices.ContainsFunc(states, func(s string) bool { return strings.HasPrefix(state, s) })
}

// remedy names what to use in place of the wait that stack shows.
func (s suspect) remedy(stack string) string {
	has := func(frame string) bool { return strings.Contains(stack, frame) }
	switch {
	case s.kind == "machine":
		return "Step.StateTask or Step.NamedTask, whose Work does not hold the worker"
	case has("heddle/machine.Call["):
		return "worker.Call, or Task.Block"
	case has("heddle/task.(*Future["), has("heddle/task.Await"):
		return "worker.Await, or Task.Block"
	case has("\ntime.Sleep("), has("heddle/task.Sleep("):
		return "Task.Sleep, or Task.Block"
	}
	return "Task.Block around the wait, or a worker.Chan, worker.Await or worker.Call"
}
