package sim

import (
	"sync"
	"time"

	"github.com/heddle-go/heddle/internal/hook/observe"
	"github.com/heddle-go/heddle/internal/hook/sched"
	"github.com/heddle-go/heddle/internal/support/clock"
	"github.com/heddle-go/heddle/internal/support/goid"
)

// This file is the program's side of the scheduler: what Heddle's hooks do in a
// simulation. A goroutine of the program keeps no state. It posts a message, and
// perhaps parks until the scheduler picks it.
//
// If the race detector saw that, it would take every step to happen before the
// next, and would never find a race. So the scheduler learns of all that a
// goroutine has done, but passes nothing on: it wakes goroutines under hideFromRace,
// and whatever it writes for them to read is atomic, and hidden in the same way.

// runs maps the ID of each bubble that holds a simulation to its *run.
var runs sync.Map

// searches counts the calls of Find in progress. The hooks are on while there are any.
var searches struct {
	sync.Mutex
	n int
}

func turnHooksOn() {
	searches.Lock()
	defer searches.Unlock()
	searches.n++
	if searches.n == 1 {
		goid.Prepare()
		sched.SetFinder(findHandle)
	}
}

func turnHooksOff() {
	searches.Lock()
	defer searches.Unlock()
	searches.n--
	if searches.n == 0 {
		sched.SetFinder(nil)
	}
}

func findHandle() sched.Handle {
	if g := current(); g != nil {
		return g
	}
	return nil
}

// A goroutine is one of the program's. It implements [sched.Handle]. Outside a
// simulation it is nil, and the methods that Net uses do nothing.
type goroutine struct {
	run *run
	id  uint64 // the runtime's
}

// current returns the calling goroutine, or nil if it is in no simulation.
func current() *goroutine {
	if !sched.Active() || !clock.InBubble() {
		return nil
	}
	id, bubble := goid.Current()
	r, ok := runs.Load(bubble)
	if !ok {
		return nil
	}
	return &goroutine{run: r.(*run), id: id}
}

type messageKind uint8

const (
	// The sender of one of these parks until it is picked.
	startMessage  messageKind = iota // it is new, and has done nothing yet
	enterMessage                     // it was running freely, and has called into Heddle
	yieldMessage                     // it is about to do something that may wait
	resumeMessage                    // its wait is over

	// The sender of one of these goes on.
	blockMessage    // it is about to wait
	noteMessage     // it has done something that belongs in the story
	birthMessage    // it has arranged for a new goroutine
	decisionMessage // it has made a choice that can be shrunk away
	exitMessage     // it has ended
	resultMessage   // the program has ended
)

// A message tells the scheduler what a goroutine is doing. It does not change once
// it has been posted.
type message struct {
	next *message // the one posted before it
	kind messageKind
	from uint64        // the goroutine's ID
	wake chan struct{} // if it parks

	verb    string
	object  sched.Who // of the verb; for a birth, who is born
	subject sched.Who // the machine that the message is about, if any
	detail  detail
	stack   callStack

	birth    *message // of a start: the birth that it comes from
	hold     *hold    // of a yield by Sometime
	decision decision
	err      error // of a result
}

// post gives m to the scheduler.
func (g *goroutine) post(m *message) {
	m.from = g.id
	r := g.run
	for posted := false; !posted; {
		hideFromRace(func() { m.next = r.inbox.Load() })
		raceRelease(&r.inbox)
		hideFromRace(func() { posted = r.inbox.CompareAndSwap(m.next, m) })
	}
	if r.idle.Load() {
		hideFromRace(func() {
			select {
			case r.news <- struct{}{}:
			default:
			}
		})
	}
}

// park posts m, and waits to be picked.
func (g *goroutine) park(m *message) {
	wake := make(chan struct{}, 1)
	m.wake = wake
	g.post(m)
	hideFromRace(func() { <-wake })
}

// here returns a message that knows where in the program it was made.
func here(kind messageKind, verb string, object sched.Who) *message {
	m := &message{kind: kind, verb: verb, object: object}
	m.stack.capture()
	return m
}

func (g *goroutine) Enter() {
	if g != nil && g.run.picked.Load() != g.id {
		g.park(here(enterMessage, "", sched.Who{}))
	}
}

func (g *goroutine) Yield(verb string, object sched.Who) {
	if g != nil {
		g.park(here(yieldMessage, verb, object))
	}
}

func (g *goroutine) Block(verb string, object sched.Who) {
	if g != nil {
		g.post(&message{kind: blockMessage, verb: verb, object: object})
	}
}

func (g *goroutine) Resume() {
	if g != nil {
		g.park(here(resumeMessage, "", sched.Who{}))
	}
}

// note adds a line to the story.
func (g *goroutine) note(verb string, d detail) {
	if g != nil {
		m := here(noteMessage, verb, sched.Who{})
		m.detail = d
		g.post(m)
	}
}

func (g *goroutine) Callback(who sched.Who, fn func()) func() {
	birth := &message{kind: birthMessage, object: who}
	g.post(birth)
	r := g.run
	return func() {
		// A context from outside the simulation may be cancelled from outside too.
		if g := current(); g != nil && g.run == r {
			g.park(&message{kind: startMessage, birth: birth})
			defer g.post(&message{kind: exitMessage})
		}
		fn()
	}
}

func (g *goroutine) Random() uint64 {
	var n uint64
	hideFromRace(func() { n = g.run.randoms.Add(1) })
	return mix(g.run.seed, n)
}

func (g *goroutine) Observer() observe.Observer { return observer{} }

// A hold keeps a goroutine from being picked until some steps have been taken, or
// a time has come, or a channel is closed.
type hold struct {
	steps int
	until time.Time
	done  <-chan struct{}
}
