package worker

import (
	"github.com/heddle-go/heddle/internal/hook/owner"
	"github.com/heddle-go/heddle/internal/hook/sched"
)

// In a simulation (package sim) a pool keeps its queues, its turns and its pinning,
// and the simulator picks which worker goes next. Each turn of a task is a step,
// since the task parks as soon as it has been switched to. What depends on the real
// machine is left out:
//
//   - The default number of workers is fixed, and is not GOMAXPROCS.
//   - An idle worker takes any unpinned task that waits. Bursts and loans would
//     never move one, since a turn takes no time.
//   - A carrier neither stands by nor yields to Go's scheduler.
//   - No long turn is logged, since the simulator may be what holds it up.

// simulatedWorkers is the default size of a pool in a simulation.
const simulatedWorkers = 4

// timerWho names the goroutines of this package's timers and callbacks.
var timerWho = sched.Who{Kind: "timer"}

func (w *worker) who() sched.Who { return sched.Who{Kind: "worker", ID: w, Owner: w.pool} }

func (p *Pool) who() sched.Who { return sched.Who{Kind: "pool", ID: p, Owner: p.scope} }

func (t *Task) who() sched.Who {
	who := sched.Who{Kind: "worker task", Func: t.placed.Func(), Owner: t.scope}
	if valued, ok := t.placed.(owner.JobWithFuture); ok {
		who.ID = valued.FutureID()
	}
	return who
}

// suspendSimulated is suspend in a simulation.
func (t *Task) suspendSimulated() {
	g := sched.Current()
	g.Enter()
	t.active = false
	t.co.yield(struct{}{})
	t.active = true
	g.Resume()
}

// announceWait tells a simulation what the calling task is about to park for.
func announceWait(verb, kind string, id any) {
	if sched.Active() {
		announceWaitSlow(verb, kind, id)
	}
}

// announceWaitSlow is a function of its own so that announceWait is inlined.
//
//go:noinline
func announceWaitSlow(verb, kind string, id any) {
	sched.Current().Block(verb, sched.Who{Kind: kind, ID: id})
}
