package machinetest

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/heddle-go/heddle/internal/core/engine"
	"github.com/heddle-go/heddle/internal/core/lifecycle"
	"github.com/heddle-go/heddle/internal/value/deep"
)

// A frozen is a local, less its state, in a form that is equal for machines that
// will behave alike. It is encoded as one value, so an event that points into the
// data still does in a copy. Its field names appear in errors.
type frozen[D, E any] struct {
	Data      *D
	Postponed []E
	Timeouts  []frozenTimeout[E] // sorted by owner

	// Tasks is sorted. It has no repeats apart from activities, since two tasks that
	// may each emit any number of times can do no more than one.
	Tasks []frozenTask

	// More is nil if it would be empty, as it mostly is, which saves time.
	More *frozenExtras[E]
}

type frozenExtras[E any] struct {
	Mailbox      []frozenMail[E]
	Cancelled    []cancelledTask // sorted
	Owned        []engine.Owned  // oldest first
	ShuttingDown bool
}

type frozenTimeout[E any] struct {
	owner
	Event E

	// Behind says that it was armed while another's event was in the mailbox, so
	// it cannot expire ahead of that.
	Behind bool
}

// An owner says what a task or a timeout belongs to.
type owner struct {
	Kind  engine.Kind
	Name  string
	Level int
}

func compareOwners(a, b owner) int {
	return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Level, b.Level))
}

type frozenTask struct {
	owner
	Form taskForm
}

// A taskForm says how a task emits. It is the Handle of a node's task.
type taskForm uint8

const (
	plainTask    taskForm = iota // any number of times, and even after it is cancelled
	activityTask                 // once, and then it ends
	pulledTask                   // only when the machine asks, so never after it is cancelled
)

// freezeTask describes a node's task.
func freezeTask(t engine.Task) frozenTask {
	return frozenTask{owner{t.Kind, t.Name, t.Level}, t.Handle.(taskForm)}
}

type frozenMail[E any] struct {
	Event E
	From  sender
	Task  int // for fromTask: one more than its index in Tasks, or 0 if it has been cancelled
}

// A cancelledTask is one that may still emit, to OnDrop.
type cancelledTask struct {
	Emits    uint32 // a list of inputs
	Left     int    // how many more of them may change the machine
	Activity bool
}

// thawedDeadline is the deadline of a timeout that was armed in an earlier move.
// No time passes in a search, so any will do that a callback would not choose.
const thawedDeadline = engine.Never - 1

func compareTasks(a, b frozenTask) int {
	return cmp.Or(compareOwners(a.owner, b.owner), cmp.Compare(a.Form, b.Form))
}

func (f *frozen[D, E]) extras() frozenExtras[E] {
	if f.More == nil {
		return frozenExtras[E]{}
	}
	return *f.More
}

// hasBacklog reports whether the mailbox holds an event that the machine did not
// send to itself.
func (f *frozen[D, E]) hasBacklog() bool {
	return slices.ContainsFunc(f.extras().Mailbox, func(m frozenMail[E]) bool { return m.From != fromSelf })
}

// freeze appends the key of the machine's local to dst, and leaves the local in
// n.frozen.
func (n *node[S, D, E]) freeze(dst []byte) ([]byte, error) {
	n.frozen = frozen[D, E]{Data: n.life.Data}
	stopped := uint32(1)
	if !n.stopped {
		stopped = 0
		n.freezeRunning(&n.frozen)
	}
	dst = appendNumbers(dst, uint32(n.index), n.stepper.states.Add(n.state()), stopped)
	dst, err := deep.Append(&n.stepper.codec, dst, &n.frozen)
	if err != nil {
		return dst, uncopyable(err)
	}
	return dst, nil
}

// splitLocal returns the state in the key of a local, and its encoded frozen.
func splitLocal(key []byte) (state uint32, encoded []byte) {
	_, key = readNumber(key) // the node
	state, key = readNumber(key)
	_, key = readNumber(key) // whether it has stopped
	return state, key
}

func (n *node[S, D, E]) freezeRunning(f *frozen[D, E]) {
	s := &n.saved
	n.life.Engine.Save(s)
	for _, it := range s.Postponed {
		f.Postponed = append(f.Postponed, it.Event)
	}
	for _, t := range s.Tasks {
		f.Tasks = append(f.Tasks, freezeTask(t))
	}
	slices.SortFunc(f.Tasks, compareTasks)
	f.Tasks = slices.CompactFunc(f.Tasks, func(a, b frozenTask) bool { return a == b && a.Form != activityTask })

	shuttingDown := n.spec.OnShutdown != nil && !n.life.TakesSends()
	if shuttingDown || len(n.mailbox.queue)+len(n.cancelled)+len(s.Owned) > 0 {
		f.More = &frozenExtras[E]{ShuttingDown: shuttingDown}
		f.More.Owned = append(f.More.Owned, s.Owned...)
		f.More.Cancelled = append(f.More.Cancelled, n.cancelled...)
		for _, m := range n.mailbox.queue {
			mail := frozenMail[E]{Event: m.Event, From: m.from}
			i := slices.IndexFunc(s.Tasks, func(t engine.Task) bool { return t.Gen == m.task })
			if i >= 0 {
				mail.Task = 1 + slices.Index(f.Tasks, freezeTask(s.Tasks[i]))
			}
			f.More.Mailbox = append(f.More.Mailbox, mail)
		}
	}

	for _, t := range s.Timers {
		behind := t.Deadline != thawedDeadline && f.hasBacklog()
		f.Timeouts = append(f.Timeouts, frozenTimeout[E]{owner{t.Kind, t.Name, t.Level}, t.Event, behind})
	}
	slices.SortFunc(f.Timeouts, func(a, b frozenTimeout[E]) int { return compareOwners(a.owner, b.owner) })
}

// thaw makes the machine the one that state and f describe.
func (n *node[S, D, E]) thaw(state S, f *frozen[D, E]) {
	s := &n.saved
	s.State, s.Postponed, s.Timers, s.Tasks = state, s.Postponed[:0], s.Timers[:0], s.Tasks[:0]
	for _, ev := range f.Postponed {
		s.Postponed = append(s.Postponed, engine.Item[E]{Event: ev})
	}
	for _, t := range f.Timeouts {
		timer := engine.Timer[E]{Kind: t.Kind, Name: t.Name, Level: t.Level, Deadline: thawedDeadline, After: time.Second, Event: t.Event}
		if t.Behind {
			timer.Deadline--
		}
		s.Timers = append(s.Timers, timer)
	}
	for i, t := range f.Tasks {
		s.Tasks = append(s.Tasks, engine.Task{Gen: uint64(i + 1), Kind: t.Kind, Name: t.Name, Level: t.Level, Handle: t.Form})
	}
	s.Owned = append(s.Owned[:0], f.extras().Owned...)
	phase := lifecycle.Running
	if f.extras().ShuttingDown {
		phase = lifecycle.ShuttingDown
	}
	n.restore(s, phase, f.Data)
	n.callbackState = state

	if f.More != nil {
		n.cancelled = f.More.Cancelled
		for _, m := range f.More.Mailbox {
			n.mailbox.queue = append(n.mailbox.queue, mail[E]{engine.Item[E]{Event: m.Event}, m.From, uint64(m.Task)})
		}
	}
}

func uncopyable(err *deep.Error) error {
	advice := "if it never changes, tag its field `machinetest:\"shared\"`"
	switch {
	case strings.Contains(err.Path, "More.Owned"): // the user has no field there to tag
		advice = "what a machine owns is copied too: give Own a machinetest.Conn"
	case err.Type.Kind() == reflect.Chan:
		advice = "make a channel with machinetest.NewChan, or tag its field `machinetest:\"copy\"`; for a connection, use a machinetest.Conn"
	case err.Type.PkgPath() == "internal/poll":
		advice = "use a machinetest.Conn in place of a connection or a file"
	}
	return fmt.Errorf("%w: %w (%s)", ErrUnexplorable, err, advice)
}

// formatLocal prints a local for a failure.
func (n *node[S, D, E]) formatLocal(state S, f *frozen[D, E]) string {
	text := n.formatState(state) + " " + deep.Format(*f.Data)
	add := func(name string, events []E) {
		if len(events) > 0 {
			text += ", " + name + " " + deep.Format(events)
		}
	}
	var waiting, timeouts []E
	for _, m := range f.extras().Mailbox {
		waiting = append(waiting, m.Event)
	}
	for _, t := range f.Timeouts {
		timeouts = append(timeouts, t.Event)
	}
	add("postponed", f.Postponed)
	add("mailbox", waiting)
	add("timeouts", timeouts)
	for _, t := range f.Tasks {
		text += ", " + taskName(t.Name)
		if t.Kind == engine.OfState && n.spec.Hierarchy != nil {
			text += " of " + deep.Format(n.path(state)[t.Level])
		}
	}
	for _, owned := range f.extras().Owned {
		text += ", owns " + resourceName(owned.Closer)
	}
	if f.extras().ShuttingDown {
		text += ", shutting down"
	}
	return text
}
