package worker

import (
	"fmt"
	"strings"
	"time"

	"github.com/heddle-go/heddle/internal/hook/exec"
	"github.com/heddle-go/heddle/internal/hook/observe"
	"github.com/heddle-go/heddle/internal/hook/owner"
	"github.com/heddle-go/heddle/internal/support/clock"
)

// A task or a callback that waits in the ordinary way, on a channel say, keeps its
// worker. That is nearly always a mistake, and may be a deadlock, so it is logged:
//
//  1. A turn is checked once it has lasted checkAfter with work queued behind it.
//  2. Only a dump of all goroutines can tell waiting from computing. A dump stops
//     the program, so dumps are spaced to take at most a hundredth of its time.
//  3. A wait is logged once for each function or machine. A computation is checked
//     again when it has lasted twice as long.
//  4. If there are too many goroutines to dump, or the dump does not tell, a turn
//     that lasts assumeBlockedAfter is logged whichever it is doing.
const (
	checkAfter         = 100 * time.Millisecond
	assumeBlockedAfter = 2 * time.Second
)

// blockedReports is what has been checked and logged so far. Pool.mu guards it.
type blockedReports struct {
	logged    map[string]bool     // by longTurn.name
	lastCheck map[*worker]turnAge // of each worker
	lastDump  clock.Time
	dumpPause time.Duration // from lastDump until the next is allowed
}

// A turnAge identifies a turn of some worker, and says how long it had lasted.
type turnAge struct {
	turn uint64
	age  time.Duration
}

// A longTurn is a turn that is to be checked for an ordinary wait.
type longTurn struct {
	turnAge
	worker *worker
	queued int        // entries behind it
	kind   string     // "task" or "machine"
	name   string     // of the task's function, or of the machine
	frame  string     // text that is in its goroutine's stack, and in no other's
	env    *owner.Env // has the logger to use
}

// dueForCheck returns the turn of a stalled worker if it is time to check it, and
// how long until the monitor should ask again. The caller holds Pool.mu.
func (b *blockedReports) dueForCheck(w *worker, now clock.Time) (*longTurn, time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.stalled || w.queue.len == 0 {
		return nil, never // the end of a stall, or more work, arms the monitor
	}
	age := w.turnAgeLocked(now)
	dueAt := checkAfter
	if last := b.lastCheck[w]; last.turn == w.turns {
		dueAt = 2 * last.age
	}
	if age < checkAfter {
		return nil, dueAt - age
	}

	turn := w.describeTurnLocked(age)
	sinceDump := now - b.lastDump
	switch {
	case b.logged[turn.name]:
		return nil, never
	case age < dueAt:
		return nil, dueAt - age
	case b.dumpPause > 0 && sinceDump < b.dumpPause:
		return nil, b.dumpPause - sinceDump
	}
	if b.lastCheck == nil {
		b.lastCheck = make(map[*worker]turnAge)
		b.logged = make(map[string]bool)
	}
	b.lastCheck[w] = turn.turnAge
	return turn, age
}

func (w *worker) describeTurnLocked(age time.Duration) *longTurn {
	turn := &longTurn{turnAge: turnAge{w.turns, age}, worker: w, queued: w.queue.len}
	if t := w.task; t != nil {
		turn.kind = "task"
		turn.name = observe.FuncOf(t.placed.Func()).Name
		turn.frame = taskFrame(t)
		turn.env = t.scope.Env()
	} else {
		turn.kind = "machine"
		turn.name = machineName(w.job)
		turn.frame = jobFrame(w.holder)
		turn.env = w.pool.scope.Env()
	}
	return turn
}

// machineName returns the label of j's machine or, if it has none, its type.
func machineName(j exec.Job) string {
	if label := j.Label(); label != "" {
		return label
	}
	_, typeArguments, _ := strings.Cut(fmt.Sprintf("%T", j), "[")
	return "Machine[" + typeArguments
}

// reportBlocked logs those of the turns that are waiting. It is called with no
// lock held, since it dumps the goroutines and calls the user's logger.
func (p *Pool) reportBlocked(turns []longTurn) {
	began := clock.Now()
	stacks := dumpStacks()
	ended := clock.Now()
	p.mu.Lock()
	p.blocked.lastDump = ended
	p.blocked.dumpPause = 100 * (ended - began)
	p.mu.Unlock()

	for _, turn := range turns {
		stack := findStack(stacks, turn.frame)
		state := stateOf(stack)
		isBlocked := state == waiting || state == unknown && turn.age >= assumeBlockedAfter
		if !isBlocked {
			continue
		}
		confirmed := p.confirmBlocked(turn)
		if confirmed {
			turn.env.Logger().Warn("an ordinary wait is holding a worker, with work queued behind it",
				turn.kind, turn.name, "use", remedy(turn.kind, stack),
				"worker", turn.worker.index, "held", turn.age, "queued", turn.queued, "stack", stack)
		}
	}
}

// confirmBlocked reports whether the turn is still going, so that the dump did
// show it, and is the first of its name. If so, it records the name as logged.
func (p *Pool) confirmBlocked(turn longTurn) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	w := turn.worker
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.stalled || w.turns != turn.turn || p.blocked.logged[turn.name] {
		return false
	}
	p.blocked.logged[turn.name] = true
	return true
}

// remedy names what to use in place of the wait that stack shows.
func remedy(kind, stack string) string {
	has := func(frame string) bool { return strings.Contains(stack, frame) }
	switch {
	case kind == "machine":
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
