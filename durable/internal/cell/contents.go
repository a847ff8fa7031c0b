package cell

import (
	"cmp"
	"container/heap"
	"iter"
	"math"
	"slices"

	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/internal/container/list"
)

// never is the deadline of what does not expire.
const never = math.MaxInt64

// contents is an encoded machine, indexed so that a step costs no more than what
// it changes, however many events, timeouts and tasks there are.
type contents struct {
	format.Machine // its Timers and Tasks are nil

	postponedSize int // of Machine.Postponed
	timers        timerSet
	tasks         taskSet
}

func newContents(m format.Machine) contents {
	c := contents{Machine: m}
	c.Postponed, c.Timers, c.Tasks = nil, nil, nil
	c.postpone(m.Postponed)
	for _, t := range m.Timers {
		c.timers.put(t)
	}
	for _, t := range m.Tasks {
		c.tasks.put(storedTask{Task: t})
	}
	return c
}

// flatten returns the machine as it is stored. The caller must not change its
// postponed events.
func (c *contents) flatten() format.Machine {
	m := c.Machine
	m.Timers = c.timers.sorted()
	for t := range c.tasks.all() {
		m.Tasks = append(m.Tasks, t.Task)
	}
	return m
}

// clone returns a copy that changes to c do not affect.
func (c *contents) clone() contents {
	m := c.Machine
	m.Timers = c.timers.sorted()
	clone := newContents(m)
	for t := range c.tasks.all() {
		clone.tasks.put(t)
	}
	return clone
}

// size bounds the length of the machine's encoding.
func (c *contents) size() int {
	const fixed = 128
	return fixed + len(c.State) + len(c.Parents) + len(c.Data) + format.CallsSize(c.Calls) + c.postponedSize + c.timers.size + c.tasks.size
}

// isRunning reports whether there is a machine that has not stopped.
func (c *contents) isRunning() bool { return c.Exists() && !c.Final }

func (c *contents) postpone(events []format.Event) {
	c.Postponed = append(c.Postponed, events...)
	for i := range events {
		c.postponedSize += events[i].Size()
	}
}

// removePostponed removes and returns the postponed event at index i.
func (c *contents) removePostponed(i int) format.Event {
	ev := c.Postponed[i]
	c.Postponed = slices.Delete(c.Postponed, i, i+1)
	c.postponedSize -= ev.Size()
	return ev
}

// A timerSet holds timers by slot and in the order of expiry. Those with the same
// deadline expire in the order that they were put in.
type timerSet struct {
	bySlot map[format.TimerSlot]*timerEntry
	queue  timerQueue // has the same entries
	puts   uint64
	size   int // of them all
}

type timerEntry struct {
	format.Timer
	order uint64
	index int // in the queue
}

func compareTimers(a, b *timerEntry) int {
	return cmp.Or(cmp.Compare(a.Deadline, b.Deadline), cmp.Compare(a.order, b.order))
}

// put adds t, in place of any timer in its slot.
func (s *timerSet) put(t format.Timer) {
	s.remove(t.Slot())
	if s.bySlot == nil {
		s.bySlot = map[format.TimerSlot]*timerEntry{}
	}
	s.puts++
	entry := &timerEntry{Timer: t, order: s.puts}
	s.bySlot[t.Slot()] = entry
	heap.Push(&s.queue, entry)
	s.size += t.Size()
}

func (s *timerSet) remove(slot format.TimerSlot) {
	entry := s.bySlot[slot]
	if entry == nil {
		return
	}
	delete(s.bySlot, slot)
	heap.Remove(&s.queue, entry.index)
	s.size -= entry.Size()
}

// deadline returns that of the first timer, or never.
func (s *timerSet) deadline() int64 {
	if len(s.queue) == 0 {
		return never
	}
	return s.queue[0].Deadline
}

// first returns the timer that expires first, of which there must be one.
func (s *timerSet) first() format.Timer { return s.queue[0].Timer }

// withID returns the timer that a dead letter refers to.
func (s *timerSet) withID(id string) (format.Timer, bool) {
	for _, entry := range s.queue {
		if entry.ID == id {
			return entry.Timer, true
		}
	}
	return format.Timer{}, false
}

func (s *timerSet) sorted() []format.Timer {
	if len(s.queue) == 0 {
		return nil
	}
	entries := slices.Clone(s.queue)
	slices.SortFunc(entries, compareTimers)
	timers := make([]format.Timer, len(entries))
	for i, entry := range entries {
		timers[i] = entry.Timer
	}
	return timers
}

// A timerQueue implements heap.Interface.
type timerQueue []*timerEntry

func (q timerQueue) Len() int           { return len(q) }
func (q timerQueue) Less(i, j int) bool { return compareTimers(q[i], q[j]) < 0 }

func (q timerQueue) Swap(i, j int) {
	q[i], q[j] = q[j], q[i]
	q[i].index, q[j].index = i, j
}

func (q *timerQueue) Push(x any) {
	entry := x.(*timerEntry)
	entry.index = len(*q)
	*q = append(*q, entry)
}

func (q *timerQueue) Pop() any {
	last := len(*q) - 1
	entry := (*q)[last]
	*q = slices.Delete(*q, last, last+1)
	return entry
}

// A storedTask is a task, and what this host knows of it.
type storedTask struct {
	format.Task

	// run is the ID of the Task that is running it here, or that the next commit will
	// start. It is "" if there is none.
	run string

	counted chan struct{} // of an activity that is queued here; closed when it may run
}

func (t *storedTask) isRunning() bool { return t.run != "" }

// A taskSet holds tasks by ID and in the order started.
type taskSet struct {
	byID  map[string]*list.Element[storedTask]
	order *list.List[storedTask] // has the same elements; nil if byID is

	// Totals over all the tasks.
	size, running int

	// retries has a timer for each activity that is waiting, named by the task's ID.
	retries timerSet
}

func (s *taskSet) get(id string) (storedTask, bool) {
	element := s.byID[id]
	if element == nil {
		return storedTask{}, false
	}
	return element.Value, true
}

// put adds t, or updates the task that has its ID.
func (s *taskSet) put(t storedTask) {
	if s.byID == nil {
		s.byID = map[string]*list.Element[storedTask]{}
		s.order = new(list.List[storedTask])
	}
	element := s.byID[t.ID]
	if element == nil {
		element = new(list.Element[storedTask])
		s.byID[t.ID] = element
		s.order.PushBack(element)
	} else {
		s.addToTotals(&element.Value, -1)
	}
	element.Value = t
	s.addToTotals(&t, +1)
}

func (s *taskSet) remove(id string) {
	element := s.byID[id]
	if element == nil {
		return
	}
	delete(s.byID, id)
	s.order.Remove(element)
	s.addToTotals(&element.Value, -1)
}

// addToTotals counts t in, if sign is +1, or out, if it is -1.
func (s *taskSet) addToTotals(t *storedTask, sign int) {
	s.size += sign * t.Size()
	if t.isRunning() {
		s.running += sign
	}
	if t.Activity.Phase != format.Waiting || t.Returned {
		return
	}
	retry := format.Timer{Kind: format.NamedTimer, Name: format.Name(t.ID), Deadline: t.Activity.NextTry}
	if sign > 0 {
		s.retries.put(retry)
	} else {
		s.retries.remove(retry.Slot())
	}
}

// all yields the tasks in the order started. The loop must not add or remove any.
func (s *taskSet) all() iter.Seq[storedTask] {
	return func(yield func(storedTask) bool) {
		if s.order == nil {
			return
		}
		for element := range s.order.All() {
			if !yield(element.Value) {
				return
			}
		}
	}
}
