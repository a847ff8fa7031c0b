package machinetest

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/heddle-go/heddle/internal/container/intern"
	"github.com/heddle-go/heddle/internal/core/engine"
	"github.com/heddle-go/heddle/internal/value/deep"
	"github.com/heddle-go/heddle/machine"
)

// A world fills in a space by running the user's code, on one goroutine.
type world[S comparable, D, E any] struct {
	space
	sys   *System[S, D, E]
	node  []*node[S, D, E]
	codec deep.Codec
	cover coverage[S, D, E]

	// What the numbers of the space stand for.
	states      states[S]
	inputList   intern.Values[input]
	messageList intern.Values[message]
	localKeys   intern.Table
	eventKeys   intern.Table
	listKeys    intern.Table
	failures    []error
	emits       map[emitter][]uint32
	reached     bool
	beyond      bool // what is being looked at lies past a bound, and does not count

	// The step being taken.
	active  *node[S, D, E]
	outbox  []message
	refusal error
	effort  int // of all steps so far: callbacks, and more for large data

	// Copies of one local that a helper has made in advance.
	copied uint32
	copies []any

	key, scratch []byte
	sends        []uint32
}

type input struct {
	kind  MoveKind
	timer engine.Kind
	name  string
	event uint32
	own   bool // it delivers what the machine sent to itself
}

type emitter struct {
	node  int
	state uint32
	task  string
}

const (
	// A step is taken again to see that it comes out the same: many times at first,
	// since the order of a small map, say, mostly does; then once; and in a long
	// search only if it has led somewhere new. These are amounts of world.effort.
	eager, wary  = 20_000, 50_000
	eagerRepeats = 48

	maxMemo = 1 << 20
)

// init makes the nodes, and returns them as they are before Init.
func (w *world[S, D, E]) init(sys *System[S, D, E]) (c config, err error) {
	w.sys, w.nodes, w.reorder, w.failures = sys, sys.Nodes, sys.Reorder, []error{nil}
	for i, n := range []int{sys.Drops, sys.Duplicates, sys.Crashes} {
		w.budgets[i] = uint32(min(n, 1<<31-1))
	}
	w.emits, w.cover.w = make(map[emitter][]uint32), w
	w.numberList(nil)
	w.numberInput(input{kind: Crash, name: "start"})
	w.numberInput(input{kind: Crash})

	var peers []machine.Ref[E]
	for i := range sys.Nodes {
		n := &node[S, D, E]{w: w, index: i, ref: peer[S, D, E]{w, i}}
		n.around, n.process.r = n, &n.runner
		w.node, peers = append(w.node, n), append(peers, &n.ref)
	}
	w.codec.Pin = true
	defer func() { w.codec.Pin = false }()
	for i, n := range w.node {
		spec := sys.Spec(i, slices.Clone(peers))
		checkSpec(&spec)
		n.Reset(n, &spec, &spec.Data)
		if sys.Events != nil {
			if n.events, err = w.numberInputs(Send, "", sys.Events(i)); err != nil {
				return c, err
			}
		}
		if w.key, err = n.freeze(w.key[:0]); err != nil {
			return c, err
		}
		// No input leads back to this local, whatever it is equal to.
		n.unborn, w.locals = w.localKeys.Append(append(w.key, 0)), append(w.locals, local{})
		c.locals = append(c.locals, n.unborn)
	}
	return c, nil
}

// refuse fails the step being taken, whatever its callback does with err.
func (w *world[S, D, E]) refuse(err error) error {
	w.refusal = cmp.Or(w.refusal, err)
	return err
}

func (w *world[S, D, E]) numberList(list []uint32) uint32 {
	if len(list) == 0 && len(w.lists) > 0 {
		return 0
	}
	w.scratch = appendNumbers(w.scratch[:0], list...)
	id, added := w.listKeys.Add(w.scratch)
	if added {
		w.lists = append(w.lists, slices.Clone(list))
	}
	return id
}

func (w *world[S, D, E]) numberEvent(ev E) (id uint32, _ error) {
	var err *deep.Error
	if w.scratch, err = deep.Append(&w.codec, w.scratch[:0], &ev); err != nil {
		err.Path = "event " + cmp.Or(deep.TypeName(reflect.TypeOf(ev)), "value") + err.Path
		return 0, uncopyable(err)
	}
	id, _ = w.eventKeys.Add(w.scratch)
	return id, nil
}

func (w *world[S, D, E]) event(id uint32) E { return *deep.Decode[E](&w.codec, w.eventKeys.Key(id)) }

func (w *world[S, D, E]) numberInput(in input) uint32 {
	id := w.inputList.Add(in)
	if int(id) == len(w.inputs) {
		w.inputs = append(w.inputs, in.kind)
	}
	return id
}

func (w *world[S, D, E]) numberInputs(kind MoveKind, name string, evs []E) (ids []uint32, _ error) {
	for _, ev := range evs {
		event, err := w.numberEvent(ev)
		if err != nil {
			return nil, err
		}
		ids = append(ids, w.numberInput(input{kind: kind, name: name, event: event}))
	}
	return ids, nil
}

// splitLocal takes apart the key of a local: its node, state, whether it has
// stopped, and the rest.
func splitLocal(key []byte) (state uint32, frozen []byte) {
	_, key = readNumber(key)
	state, key = readNumber(key)
	_, key = readNumber(key)
	return state, key
}

// open returns a copy of a local.
func (w *world[S, D, E]) open(local uint32) (S, *frozen[D, E]) {
	state, rest := splitLocal(w.localKeys.Key(local))
	if n := len(w.copies); n > 0 && w.copied == local {
		f := w.copies[n-1].(*frozen[D, E])
		w.copies[n-1], w.copies = nil, w.copies[:n-1]
		return w.states.List[state], f
	}
	return w.states.List[state], deep.Decode[frozen[D, E]](&w.codec, rest)
}

// copier returns a function that a helper may use to copy the locals so far, and
// that also returns the size of a copy.
func (w *world[S, D, E]) copier() func(local uint32) (any, int) {
	keys, decode := w.localKeys, deep.Decoder[frozen[D, E]](&w.codec)
	return func(local uint32) (any, int) {
		_, rest := splitLocal(keys.Key(local))
		return decode(rest), len(rest)
	}
}

// numberLocal numbers the local that n has just been frozen as, in w.key.
func (w *world[S, D, E]) numberLocal(n *node[S, D, E]) (uint32, error) {
	if id, ok := w.localKeys.Find(w.key); ok {
		return id, nil
	}
	f := &n.frozen
	menu, held := make([]uint32, 0, 32), make([]uint32, 0, 8)
	if !n.stopped {
		menu = append(menu, n.events...)
	}
	for _, t := range f.Tasks {
		emits, err := w.emitsOf(n, t.Name)
		if err != nil {
			return 0, err
		}
		menu = append(menu, emits...)
	}
	for _, t := range f.Timeouts {
		event, _ := w.numberEvent(t.Event) // it has been encoded once already
		menu = append(menu, w.numberInput(input{kind: Expire, timer: t.Kind, name: t.Name, event: event}))
	}
	if len(f.Mailbox) > 0 {
		event, _ := w.numberEvent(f.Mailbox[0])
		menu = append(menu, w.numberInput(input{kind: Deliver, event: event, own: true}))
	}
	for _, ev := range f.Postponed {
		event, _ := w.numberEvent(ev)
		held = append(held, event)
	}
	slices.Sort(held)
	w.locals = append(w.locals, local{
		menu: w.numberList(menu), held: w.numberList(slices.Compact(held)), mail: uint32(len(f.Mailbox)),
		stopped: n.stopped, crowded: len(held) >= crowd || len(f.Mailbox) >= crowd,
	})
	return w.localKeys.Append(w.key), nil
}

func (w *world[S, D, E]) emitsOf(n *node[S, D, E], task string) (ids []uint32, err error) {
	key := emitter{n.index, w.states.Add(n.Engine.State()), task}
	ids, ok := w.emits[key]
	if !ok && w.sys.Emits != nil {
		w.codec.Twice(func() { ids, err = w.numberInputs(Emit, task, w.sys.Emits(n.index, n.Engine.State(), task)) })
		if err == nil {
			w.emits[key] = ids
		}
	}
	return ids, err
}

// attempt runs the callbacks of one step, and leaves the results in w.key and w.outbox.
func (w *world[S, D, E]) attempt(n *node[S, D, E], local, input uint32) (err error) {
	w.active, w.outbox, w.refusal = n, w.outbox[:0], nil
	escaped := catch(func() {
		if n.feed(local, input); n.reason == nil {
			w.key, err = n.freeze(w.key[:0])
		}
	})
	w.active, w.effort = nil, w.effort+max(n.callbacks, 1)+len(w.key)/64
	return cmp.Or(w.refusal, escaped, n.reason, err)
}

// take works out the step for m, and remembers it.
func (w *world[S, D, E]) take(c *config, m move) (st step) {
	n, local, known := w.node[m.node], c.locals[m.node], len(w.locals)
	var err error
	w.codec.Twice(func() {
		w.cover.begin(w.inputList.List[m.input])
		err = w.attempt(n, local, m.input)
	})
	st.handled = w.cover.end()
	if err == nil {
		st.sends = w.numberList(w.sent())
		if escaped := catch(func() { st.local, err = w.numberLocal(n) }); escaped != nil || err != nil {
			return w.failed(cmp.Or(escaped, err)) // in Emits
		}
	} else {
		st = w.failed(err)
	}
	once := (w.effort < wary || len(w.locals) > known || w.nodes > 1) && !errors.Is(err, ErrEndless)
	for i := 0; i == 0 && once || i < eagerRepeats && w.effort < eager; i++ {
		if err := w.confirm(m.node, local, m.input, st); err != nil {
			st = w.failed(err)
			break
		}
	}
	// One machine seldom meets a local twice, unless it is walking.
	if len(w.steps) < maxMemo && (w.nodes > 1 || w.sys.Walks > 0) {
		w.memo.Append(appendNumbers(w.scratch[:0], local, m.input))
		w.steps = append(w.steps, st)
	}
	return st
}

func (w *world[S, D, E]) failed(err error) step {
	w.failures = append(w.failures, err)
	return step{failure: uint32(len(w.failures) - 1)}
}

// confirm takes a step again, and returns an error unless it comes out as st.
func (w *world[S, D, E]) confirm(index int, local, input uint32, st step) error {
	n := w.node[index]
	err, was := w.attempt(n, local, input), w.failures[st.failure]
	switch {
	case err != nil && was != nil:
		return nil
	case err != nil || was != nil:
		return fmt.Errorf("%w: the last move only sometimes fails: %w", ErrNondeterministic, cmp.Or(err, was))
	case !slices.Equal(w.sent(), w.lists[st.sends]):
		return fmt.Errorf("%w: the last move sent %s, and another time %s",
			ErrNondeterministic, w.formatSends(w.lists[st.sends]), w.formatSends(w.sends))
	case !bytes.Equal(w.key, w.localKeys.Key(st.local)):
		first, second := formatLocal(w.open(st.local)), formatLocal(n.Engine.State(), &n.frozen)
		if first == second {
			second = "the same but for an address, in the state or in something that is not copied"
		}
		return fmt.Errorf("%w: the last move led to %s, and another time to %s", ErrNondeterministic, first, second)
	}
	return nil
}

func (w *world[S, D, E]) view(c *config) []Node[S, D] {
	nodes := make([]Node[S, D], len(c.locals))
	for i, id := range c.locals {
		state, f := w.open(id)
		nodes[i] = Node[S, D]{state, f.Data, w.locals[id].stopped}
	}
	return nodes
}

// judge puts the nodes of a packed configuration to Within, Invariant and Reach,
// or beyond a bound only to Within. The error is for one that is broken.
func (w *world[S, D, E]) judge(key []byte, tuple int, c *config) (v verdict, err error) {
	if limit := w.sys.MaxInFlight; limit > 0 {
		if w.unpack(c, key); w.congested(c, limit) {
			return outside, nil
		}
	}
	within, invariant, reach := w.sys.Within, w.sys.Invariant, w.sys.Reach
	if w.beyond {
		invariant = nil
	}
	if w.beyond || w.reached {
		reach = nil
	}
	if within == nil && invariant == nil && reach == nil {
		return inside, nil
	}
	if id, ok := w.tuples.Find(key[:tuple]); ok {
		return w.verdicts[id], nil
	}
	w.unpack(c, key)
	nodes := w.view(c)
	escaped := catch(func() {
		if within != nil && !within(nodes) {
			v = outside
			return
		}
		if invariant != nil {
			err = invariant(nodes)
		}
		if reach != nil {
			w.reached = reach(nodes)
		}
	})
	if err = cmp.Or(escaped, err); err != nil {
		return broken, err
	}
	if v == outside || w.nodes > 1 && !w.beyond {
		w.tuples.Append(key[:tuple])
		w.verdicts = append(w.verdicts, v)
	}
	return v, nil
}
