package agreement_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/task"
	"pgregory.net/rapid"
)

// A program is a machine and a script to play against it. The machine's callbacks,
// of whatever kind, follow its plans one after another. When those run out they do
// nothing, so every program comes to rest.
type program struct {
	Initial                           string
	Nested, TrapExits                 bool
	Init, OnEnter, OnExit, OnShutdown bool
	MaxPostponed                      int
	Plans                             []plan
	Script                            []move
}

// A plan is what one callback does: first its effect, and then its step. A callback
// that has no event in hand keeps the state in place of a verb that needs one.
type plan struct {
	Effect   string
	Verb, To string
	Actions  []action
}

type action struct {
	Op, Name string
	Millis   int
}

// A move is one line of a script.
type move struct {
	Op, Name string
	Millis   int
}

type (
	event struct {
		Name  string
		Reply machine.Reply[int]
	}
	data struct{ Callbacks int }

	spec  = machine.Spec[string, data, event]
	entry = machine.Entry[string, event]
	turn  = machine.Turn[string, event]
	step  = machine.Step[string, event]
)

var (
	states    = []string{"a", "a1", "a2", "a11", "a12", "b", "b1", "z"}
	hierarchy = machine.NewHierarchy(map[string][]string{"a": {"a1", "a2"}, "a1": {"a11", "a12"}, "b": {"b1"}})
	names     = []string{"x", "y"}

	errFail   = errors.New("Fail")
	errExit   = errors.New("exit by a callback")
	errSignal = errors.New("exit from outside")
)

// shutdownTimeout never falls on the same instant as a machine's own timeout, since
// nothing says which would come first.
const shutdownTimeout = 5*time.Millisecond + time.Microsecond

// weighted returns a generator of the words that follow each weight.
func weighted(table ...any) *rapid.Generator[string] {
	var words []string
	weight := 0
	for _, cell := range table {
		if n, ok := cell.(int); ok {
			weight = n
			continue
		}
		for range weight {
			words = append(words, cell.(string))
		}
	}
	// rapid favours the ends of a range, so the index is spread by multiplying.
	return rapid.Map(rapid.Uint32(), func(n uint32) string { return words[uint64(n)*2654435761%uint64(len(words))] })
}

// drawProgram draws a program. If durable is set, it has only what a durable machine
// can do too.
func drawProgram(t *rapid.T, durable bool) program {
	effects := []any{150, "", 3, "panic"}
	verbs := []any{16, "Keep", "Transition", 8, "Postpone", "Unhandled", 4, "PostponeInto", "Reenter", 1, "Stop", "Fail"}
	actions := []any{3, "Then", "StateTimeout", "In", "StateTask", "NamedTask", 1, "EventTimeout", "NamedTimeout", "Every",
		"CancelStateTimeout", "CancelTimeout", "CancelTask"}
	moves := []any{10, "send", "advance", 5, "emit"}
	if !durable {
		effects = append(effects, 2, "Exit", 1, "Kill", "Stop", 15, "send to self", 30, "reply")
		verbs = append(verbs, 2, "StopIfIdle")
		actions = append(actions, 4, "Own", 2, "OwnNamed", "move", 1, "CloseNamed")
		moves = append(moves, 8, "call", 2, "Stop", 1, "Exit", "Kill")
	}

	state, name, millis := rapid.SampledFrom(states), rapid.SampledFrom(names), rapid.IntRange(0, 4)
	effect, verb, actionOp, moveOp := weighted(effects...), weighted(verbs...), weighted(actions...), weighted(moves...)
	anAction := rapid.Custom(func(t *rapid.T) action {
		return action{actionOp.Draw(t, "op"), name.Draw(t, "name"), millis.Draw(t, "millis")}
	})
	aPlan := rapid.Custom(func(t *rapid.T) plan {
		return plan{effect.Draw(t, "effect"), verb.Draw(t, "verb"), state.Draw(t, "to"), rapid.SliceOfN(anAction, 0, 3).Draw(t, "actions")}
	})
	aMove := rapid.Custom(func(t *rapid.T) move {
		return move{moveOp.Draw(t, "op"), name.Draw(t, "name"), millis.Draw(t, "millis")}
	})
	has := func(label string) bool { return rapid.Bool().Draw(t, label) }
	return program{
		Initial: state.Draw(t, "initial"), Nested: has("nested"), TrapExits: !durable && has("TrapExits"),
		Init: has("Init"), OnEnter: has("OnEnter"), OnExit: has("OnExit"), OnShutdown: has("OnShutdown"),
		MaxPostponed: rapid.IntRange(0, 2).Draw(t, "MaxPostponed"),
		Plans:        rapid.SliceOfN(aPlan, 30, 60).Draw(t, "plans"),
		Script:       rapid.SliceOfN(aMove, 10, 30).Draw(t, "script"),
	}
}

// A run is one driver's run of a program.
type run struct {
	*program
	elapsed func() time.Duration

	// The callbacks' own.
	process machine.Process // once a callback has been able to ask for it
	latest  *resource       // the one most recently made
	made    int

	mu       sync.Mutex
	trace    []string
	panicked int           // the length of the trace at the first panic, or 0
	tasks    []runningTask // only on drivers that run them

	// After a callback's Exit or Kill, another goroutine closes the resources while the
	// step goes on. Those closes are held back from the trace, so that it has one order.
	holdsCloses bool
	heldCloses  []int
}

type runningTask struct {
	name string
	ctx  context.Context
	emit func(event) bool
}

// note adds a line to the trace, and returns a function that adds to that line.
func (r *run) note(format string, args ...any) (amend func(string)) {
	line := fmt.Sprint(r.elapsed(), " ", fmt.Sprintf(format, args...))
	r.mu.Lock()
	defer r.mu.Unlock()
	i := len(r.trace)
	r.trace = append(r.trace, line)
	return func(more string) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.trace[i] += more
	}
}

// classify describes an error by what it matches, since texts may differ.
func classify(err error) (text string) {
	if err == nil {
		return "nil"
	}
	for _, known := range []error{
		errFail, errExit, errSignal, context.Canceled, machine.ErrKilled, machine.ErrStopped, machine.ErrUnhandled,
		machine.ErrShutdownTimeout, machine.ErrTooManyPostponed, machine.ErrNotDelivered,
	} {
		if errors.Is(err, known) {
			text += "[" + known.Error() + "]"
		}
	}
	if p, ok := errors.AsType[*task.PanicError](err); ok {
		text += fmt.Sprintf("[panic: %v]", p.Value)
	}
	return text + "!"
}

type resource struct {
	r      *run
	number int
}

func (c *resource) Close() error {
	r := c.r
	r.mu.Lock()
	held := r.holdsCloses
	if held {
		r.heldCloses = append(r.heldCloses, c.number)
	}
	r.mu.Unlock()
	if !held {
		r.note("close %d", c.number)
	}
	return nil
}

func (r *run) holdCloses() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.holdsCloses = true
}

// noteHeldCloses is for a moment by which the closing must be over.
func (r *run) noteHeldCloses() {
	r.mu.Lock()
	numbers := r.heldCloses
	r.holdsCloses, r.heldCloses = false, nil
	r.mu.Unlock()
	for _, number := range numbers {
		r.note("close %d", number)
	}
}

// spec returns the program's machine.
func (r *run) spec() spec {
	s := spec{State: r.Initial, TrapExits: r.TrapExits, MaxPostponed: r.MaxPostponed}
	if r.Nested {
		s.Hierarchy = hierarchy
	}
	s.OnEvent = func(d *data, m turn, ev event) step { //heddle:ignore the steps are random
		p := r.begin(d, m.Context(), new(m.Entry()), &ev, "event "+ev.Name)
		return r.act(d, p, m.Entry(), r.eventVerb(p, m))
	}
	s.OnDrop = func(d *data, ev event) { r.begin(d, context.Background(), nil, nil, "drop "+ev.Name) }
	s.OnStop = func(d *data, ctx context.Context, state string, reason error) {
		r.noteHeldCloses()
		r.begin(d, ctx, nil, nil, "stop in "+state+" with "+classify(reason))
	}
	withEntry := func(d *data, m entry, what string) step {
		p := r.begin(d, m.Context(), &m, nil, what)
		return r.act(d, p, m, entryVerb(p, m))
	}
	if r.Init {
		s.Init = func(d *data, m entry) step { return withEntry(d, m, "init") }
	}
	if r.OnEnter {
		s.OnEnter = func(d *data, m entry, from string) step { return withEntry(d, m, "enter from "+from) }
	}
	if r.OnExit {
		s.OnExit = func(d *data, ctx context.Context, state string) { r.begin(d, ctx, nil, nil, "exit "+state) }
	}
	if r.OnShutdown {
		s.OnShutdown = func(d *data, m entry) step { return withEntry(d, m, "shutdown") }
		s.ShutdownTimeout = shutdownTimeout
	}
	return s
}

// begin notes a callback, takes its plan and has the plan's effect. m and ev are nil
// for a callback that has none.
func (r *run) begin(d *data, ctx context.Context, m *entry, ev *event, what string) plan {
	p := plan{Verb: "Keep"}
	if d.Callbacks < len(r.Plans) {
		p = r.Plans[d.Callbacks]
	}
	d.Callbacks++
	if m != nil {
		what += fmt.Sprintf(" in %s of %s, %d postponed", m.State(), m.Leaf(), m.Postponed())
	}
	amend := r.note("%s, context %s", what, classify(context.Cause(ctx)))

	signals := p.Effect == "Exit" || p.Effect == "Kill" || p.Effect == "Stop"
	if signals && m != nil {
		r.process = m.Process()
	}
	switch {
	case p.Effect == "panic":
		r.mu.Lock()
		if r.panicked == 0 {
			r.panicked = len(r.trace)
		}
		r.mu.Unlock()
		panic(d.Callbacks)
	case p.Effect == "reply" && ev != nil:
		ev.Reply.Send(d.Callbacks)
	case p.Effect == "send to self" && m != nil:
		err := m.Self().TrySend(event{Name: fmt.Sprint("self", d.Callbacks)})
		amend(", send " + classify(err))
	case signals && r.process != nil:
		r.signal(p.Effect)
		amend(fmt.Sprintf(", after %s %s", p.Effect, classify(context.Cause(ctx))))
	}
	return p
}

func (r *run) signal(how string) {
	switch how {
	case "Exit":
		if !r.TrapExits {
			r.holdCloses()
		}
		r.process.Exit(errExit)
	case "Kill":
		r.holdCloses()
		r.process.Kill()
	default:
		ended, cancel := context.WithCancel(context.Background())
		cancel()
		_ = r.process.Stop(ended) // it only asks: a callback cannot wait for its own machine
	}
}

func entryVerb(p plan, m entry) step {
	switch p.Verb {
	case "Transition":
		return m.Transition(p.To)
	case "Stop":
		return m.Stop()
	case "Fail":
		return m.Fail(errFail)
	}
	return m.Keep()
}

func (r *run) eventVerb(p plan, m turn) step {
	switch p.Verb {
	case "Postpone":
		return m.Postpone()
	case "PostponeInto":
		return m.PostponeInto(p.To)
	case "Reenter":
		return m.Reenter()
	case "StopIfIdle":
		return m.StopIfIdle()
	case "Unhandled":
		// At a root this ends the run, so there it is made as rare as Fail.
		if hasParent := r.Nested && len(m.State()) > 1; hasParent || p.To == "z" {
			return m.Unhandled()
		}
	}
	return entryVerb(p, m.Entry())
}

// act adds the plan's actions to a step.
func (r *run) act(d *data, p plan, m entry, s step) step {
	for i, a := range p.Actions {
		after := time.Duration(a.Millis) * time.Millisecond
		ev := event{Name: fmt.Sprint(a.Op, d.Callbacks, ".", i)}
		switch a.Op {
		case "Then":
			s = s.Then(ev)
		case "StateTimeout":
			s = s.StateTimeout(after, ev)
		case "EventTimeout":
			s = s.EventTimeout(after, ev)
		case "NamedTimeout":
			s = s.NamedTimeout(a.Name, after, ev)
		case "Every":
			s = s.Every(a.Name, after+time.Millisecond, ev)
		case "CancelStateTimeout":
			s = s.CancelStateTimeout()
		case "CancelTimeout":
			s = s.CancelTimeout(a.Name)
		case "StateTask":
			s = s.StateTask(r.task(""))
		case "NamedTask":
			s = s.NamedTask(a.Name, r.task(a.Name))
		case "CancelTask":
			s = s.CancelTask(a.Name)
		case "In":
			s = s.In(r.rootAfter(p, m))
		case "Own":
			s = s.Own(r.newResource())
		case "OwnNamed":
			s = s.OwnNamed(a.Name, r.newResource())
		case "CloseNamed":
			s = s.CloseNamed(a.Name)
		case "move":
			if r.latest != nil {
				s = s.Own(r.latest)
			}
		}
	}
	return s
}

// rootAfter returns the root that is active after the plan's step.
func (r *run) rootAfter(p plan, m entry) string {
	state := m.State()
	if p.Verb == "Transition" || p.Verb == "PostponeInto" {
		state = p.To // for PostponeInto with no event in hand this is wrong, which tests the panic
	}
	if r.Nested {
		return state[:1]
	}
	return state
}

func (r *run) newResource() *resource {
	r.made++
	r.latest = &resource{r, r.made}
	return r.latest
}

// task returns a task that lends its emit to the script.
func (r *run) task(name string) machine.Work[event] {
	return func(ctx context.Context, emit func(event) bool) {
		r.mu.Lock()
		r.tasks = append(r.tasks, runningTask{name, ctx, emit})
		r.mu.Unlock()
		<-ctx.Done()
	}
}

// emitOf returns that of the running task with this name, or nil.
func (r *run) emitOf(name string) func(event) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, t := range r.tasks {
		if t.name == name && t.ctx.Err() == nil {
			return t.emit
		}
	}
	return nil
}
