package machinetest

import (
	"cmp"
	"reflect"
	"slices"

	"github.com/heddle-go/heddle/internal/core/engine"
	"github.com/heddle-go/heddle/internal/value/deep"
)

// This file turns the user's values into the numbers of a space, and back.

// An input is a stimulus whose events are numbered.
type input struct {
	cause
	event  uint32
	behind uint32 // the list of inputs that wait behind it

	// in is one more than the number of the nested state that owns its task or
	// timeout, or 0. It is only for Move.In.
	in uint32
}

// plain returns the input that in is a variation of, or else in itself.
func (in input) plain() input {
	in.behind, in.mailboxFull = 0, false
	return in
}

// An emitter is the arguments of a call of Emits, and whether the task has been
// cancelled since.
type emitter struct {
	node      int
	state     uint32
	task      owner
	cancelled bool
}

func (s *stepper[S, D, E]) numberList(list []uint32) uint32 {
	if len(list) == 0 && len(s.lists) > 0 {
		return 0
	}
	s.scratch = appendNumbers(s.scratch[:0], list...)
	id, added := s.listKeys.Add(s.scratch)
	if added {
		s.lists = append(s.lists, slices.Clone(list))
	}
	return id
}

func (s *stepper[S, D, E]) numberEvent(ev E) (uint32, error) {
	var err *deep.Error
	s.scratch, err = deep.Append(&s.codec, s.scratch[:0], &ev)
	if err != nil {
		err.Path = "event " + cmp.Or(deep.TypeName(reflect.TypeOf(ev)), "value") + err.Path
		return 0, uncopyable(err)
	}
	id, _ := s.eventKeys.Add(s.scratch)
	return id, nil
}

// numberHeldEvent is numberEvent for one that has been encoded already, as part
// of a local, and so cannot fail.
func (s *stepper[S, D, E]) numberHeldEvent(ev E) uint32 {
	id, _ := s.numberEvent(ev)
	return id
}

// event returns a copy of the event with that number.
func (s *stepper[S, D, E]) event(id uint32) E { return *deep.Decode[E](&s.codec, s.eventKeys.Key(id)) }

func (s *stepper[S, D, E]) numberInput(in input) uint32 {
	id := s.inputList.Add(in)
	if int(id) == len(s.inputs) {
		s.inputs = append(s.inputs, in.kind)
	}
	return id
}

// numberInputs returns an input like the given one for each of the events.
func (s *stepper[S, D, E]) numberInputs(like input, events []E) (ids []uint32, _ error) {
	for _, ev := range events {
		var err error
		like.event, err = s.numberEvent(ev)
		if err != nil {
			return nil, err
		}
		ids = append(ids, s.numberInput(like))
	}
	return ids, nil
}

// stimulus returns in with a copy of its event. A timeout, or an event in the
// mailbox, needs none: the local holds it.
func (s *stepper[S, D, E]) stimulus(in input) stimulus[E] {
	if in.kind == Expire || in.fromMailbox || !in.kind.hasEvent() {
		return stimulus[E]{cause: in.cause}
	}
	return stimulus[E]{in.cause, s.event(in.event)}
}

// numberOwner returns the input.in for what belongs to o, in that state.
func (s *stepper[S, D, E]) numberOwner(n *node[S, D, E], o owner, state S) uint32 {
	if o.Kind != engine.OfState || n.spec.Hierarchy == nil {
		return 0
	}
	return 1 + s.states.Add(state)
}

// emitsOf returns the list of inputs for what a task may emit. state is the one that
// owns it or, for a named task, the innermost.
func (s *stepper[S, D, E]) emitsOf(n *node[S, D, E], state S, task frozenTask, cancelled bool) (list uint32, err error) {
	if s.sys.Emits == nil {
		s.omit(omittedEmits)
		return 0, nil
	}
	key := emitter{n.index, s.states.Add(state), task.owner, cancelled}
	if list, ok := s.emits[key]; ok {
		return list, nil
	}
	var ids []uint32
	like := input{
		cause: cause{kind: Emit, name: task.Name, level: task.Level, cancelled: cancelled},
		in:    s.numberOwner(n, task.owner, state),
	}
	s.codec.Twice(func() { ids, err = s.numberInputs(like, s.sys.Emits(n.index, state, task.Name)) })
	if err != nil {
		return 0, err
	}
	s.emits[key] = s.numberList(ids)
	return s.emits[key], nil
}

// numberLocal numbers the local that n has just been frozen as, whose key is in s.key.
func (s *stepper[S, D, E]) numberLocal(n *node[S, D, E]) (uint32, error) {
	if id, ok := s.localKeys.Find(s.key); ok {
		return id, nil
	}
	f := &n.frozen
	menu, err := s.menuOf(n)
	if err != nil {
		return 0, err
	}
	owed := make([]uint32, 0, 8)
	for _, ev := range f.Postponed {
		owed = append(owed, s.numberHeldEvent(ev))
	}
	slices.Sort(owed)
	shuttingDown := f.extras().ShuttingDown
	if shuttingDown {
		owed = append(owed[:0], unfinishedShutdown)
	}

	waiting := len(f.extras().Mailbox)
	s.locals = append(s.locals, local{
		menu:    menu,
		owed:    s.numberList(slices.Compact(owed)),
		waiting: uint32(waiting),
		stopped: n.stopped,
		closed:  n.stopped || shuttingDown,
		backlog: f.hasBacklog(),
		crowded: len(f.Postponed) >= crowd || waiting >= crowd,
	})
	return s.localKeys.Append(s.key), nil
}

// menuOf returns the list of inputs that n, which has just been frozen, may get next.
func (s *stepper[S, D, E]) menuOf(n *node[S, D, E]) (uint32, error) {
	if n.stopped {
		return 0, nil
	}
	f, extras := &n.frozen, n.frozen.extras()
	menu := make([]uint32, 0, 32)

	// An event that the machine sent to itself may be overtaken by one that had
	// been accepted before it. Another's event need not be: the search also tries
	// each of its rivals in its place.
	if !f.hasBacklog() {
		if !extras.ShuttingDown {
			menu = append(menu, n.sends...)
		}
		for _, t := range f.Tasks {
			emits, err := s.emitsOf(n, n.stateOf(t.owner), t, false)
			if err != nil {
				return 0, err
			}
			menu = append(menu, s.lists[emits]...)
		}
		for _, t := range extras.Cancelled {
			menu = append(menu, s.lists[t.Emits]...)
		}
	}
	for _, t := range f.Timeouts {
		if !t.Behind {
			menu = append(menu, s.numberInput(input{
				cause: cause{kind: Expire, timer: t.Kind, name: t.Name, level: t.Level},
				event: s.numberHeldEvent(t.Event),
				in:    s.numberOwner(n, t.owner, n.stateOf(t.owner)),
			}))
		}
	}
	if len(extras.Mailbox) > 0 {
		deliver := cause{kind: Deliver, fromMailbox: true}
		menu = append(menu, s.numberInput(input{cause: deliver, event: s.numberHeldEvent(extras.Mailbox[0].Event)}))
	}
	for _, signal := range n.signals {
		if s.inputs[signal] == Kill || !extras.ShuttingDown {
			menu = append(menu, signal)
		}
	}
	return s.numberList(menu), nil
}

// open returns a copy of a local.
func (s *stepper[S, D, E]) open(local uint32) (S, *frozen[D, E]) {
	state, encoded := splitLocal(s.localKeys.Key(local))
	if len(s.copies) == 0 || s.copiesOf != local {
		return s.states.List[state], deep.Decode[frozen[D, E]](&s.codec, encoded)
	}
	last := len(s.copies) - 1
	f := s.copies[last].(*frozen[D, E])
	s.copies[last] = nil
	s.copies = s.copies[:last]
	return s.states.List[state], f
}

// copier returns a function with which another goroutine may copy any of the
// locals so far.
func (s *stepper[S, D, E]) copier() func(local uint32) (copied any, size int) {
	keys, decode := s.localKeys, deep.Decoder[frozen[D, E]](&s.codec)
	return func(local uint32) (any, int) {
		_, encoded := splitLocal(keys.Key(local))
		return decode(encoded), len(encoded)
	}
}
