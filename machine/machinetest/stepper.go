package machinetest

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/heddle-go/heddle/internal/container/intern"
	"github.com/heddle-go/heddle/internal/value/deep"
)

// A stepper fills in a space by running the user's code, on one goroutine.
type stepper[S comparable, D, E any] struct {
	space
	sys      *System[S, D, E]
	node     []*node[S, D, E]
	codec    deep.Codec
	coverage coverage[S, D, E]

	// What the numbers of the space stand for. See numbers.go.
	states        states[S]
	watchesStates bool // a state may hold a pointer
	inputList     intern.Values[input]
	messageList   intern.Values[message]
	localKeys     intern.Table
	eventKeys     intern.Table
	listKeys      intern.Table
	failures      []error            // the first is nil
	emits         map[emitter]uint32 // lists of inputs

	// What the search has found out.
	reached       bool // Reach has been true
	omissions     omissions
	dependsOnTime bool

	// pastBound is set while the search looks at what lies past a bound, which
	// must not count as reached or covered.
	pastBound bool

	// effort measures the work of all steps so far: one for each callback, and
	// more for large data. Unlike time, it is the same in every run.
	effort int

	// The step being taken.
	active  *node[S, D, E]
	outbox  []message
	refusal error

	// copies are frozens of the local copiesOf, made in advance by the pool.
	copiesOf uint32
	copies   []any

	// Scratch.
	key, scratch []byte
	sends        []uint32
}

// A step is taken again to see that it comes out the same. Until earlyEffort has
// been spent, that is done many times, since the order of a small map, say, often
// does repeat. Until checkedEffort it is done once. After that, a lone machine's
// step is repeated only if it has led somewhere new.
const (
	earlyEffort   = 20_000
	earlyRepeats  = 48
	checkedEffort = 50_000
)

const maxRememberedSteps = 1 << 20

// init takes over the nodes, and returns them as they are before Init.
// knownStates are states whose memory the data may point into.
func (s *stepper[S, D, E]) init(sys *System[S, D, E], nodes []*node[S, D, E], knownStates []S) (c config, err error) {
	s.sys, s.node, s.nodes, s.reorder = sys, nodes, len(nodes), sys.Reorder
	for i, n := range []int{sys.Drops, sys.Duplicates, sys.Crashes} {
		s.budgets[i] = uint32(min(n, 1<<31-1))
	}
	s.failures = []error{nil}
	s.emits = make(map[emitter]uint32)
	s.coverage = newCoverage(s)
	s.numberList(nil)
	s.numberInput(input{cause: cause{kind: Crash, name: "start"}}) // startInput
	s.numberInput(input{cause: cause{kind: Crash}})                // crashInput

	// States are not copied, so data that points into one must go on doing so.
	s.states.codec, s.watchesStates = &s.codec, mayHoldPointers[S]()
	for _, n := range nodes {
		s.states.Add(n.spec.State)
	}
	for _, state := range knownStates {
		s.states.Add(state)
	}
	s.codec.Shared = s.states.memory()

	// Every error in a Spec or in Events existed before any callback ran.
	s.codec.Pin = true
	defer func() { s.codec.Pin = false }()
	for _, n := range nodes {
		if err := s.initNode(n); err != nil {
			return c, err
		}
		c.locals = append(c.locals, n.unstarted)
	}
	return c, nil
}

func (s *stepper[S, D, E]) initNode(n *node[S, D, E]) (err error) {
	n.stepper, n.cancelled, n.signals, n.headStart = s, nil, nil, 0
	n.reset(&n.spec.Data)

	n.sends, err = s.numberInputs(input{cause: cause{kind: Send}}, n.events)
	if err != nil {
		return err
	}
	if s.sys.Stops || n.spec.OnShutdown != nil {
		n.signals = append(n.signals, s.numberInput(input{cause: cause{kind: Shutdown}}))
	}
	if s.sys.Kills {
		n.signals = append(n.signals, s.numberInput(input{cause: cause{kind: Kill}}))
	}
	runsOnStop := n.spec.OnStop != nil || n.spec.OnDrop != nil || n.spec.OnExit != nil
	if runsOnStop && len(n.signals) < 2 {
		s.omit(omittedSignals)
	}

	s.key, err = n.freeze(s.key[:0])
	if err != nil {
		return err
	}
	// The extra byte keeps any input from leading back to this local.
	n.unstarted = s.localKeys.Append(append(s.key, 0))
	s.locals = append(s.locals, local{})
	return nil
}

// copiedFromStates reports whether the search has copied memory that a state has
// since turned out to point to. A callback may then have changed the copy, where
// in a live machine it would have changed the state.
func (s *stepper[S, D, E]) copiedFromStates() bool {
	if len(s.states.watched) == 0 || s.states.checkAll() != nil {
		return false
	}
	var originals []any
	for _, n := range s.node {
		originals = append(originals, &n.spec.Data, n.events)
	}
	return s.states.memory().Overlaps(s.codec.MemoryOf(originals...), s.codec.Shared)
}

func (s *stepper[S, D, E]) backlog() int { return cmp.Or(s.sys.Backlog, defaultBacklog) }

// refuse fails the step being taken, whatever its callback does with err.
func (s *stepper[S, D, E]) refuse(err error) error {
	s.refusal = cmp.Or(s.refusal, err)
	return err
}

// attempt runs the callbacks of one step. It leaves the resulting local in s.key
// and n.frozen, and the messages in s.outbox.
func (s *stepper[S, D, E]) attempt(n *node[S, D, E], local, inputID uint32) error {
	s.active, s.outbox, s.refusal = n, s.outbox[:0], nil
	var err error
	panicked := catch(func() { err = s.runStep(n, local, inputID) })
	s.active = nil
	s.effort += max(n.callbacks, 1) + len(s.key)/64
	return cmp.Or(s.refusal, s.states.checkAfterStep(s.effort), panicked, err)
}

func (s *stepper[S, D, E]) runStep(n *node[S, D, E], local, inputID uint32) (err error) {
	in := s.inputList.List[inputID]
	n.feed(local, inputID)
	if err := n.failure(in); err != nil {
		return err
	}
	s.key, err = n.freeze(s.key[:0])
	if err != nil || !in.cancelled || n.stopped || bytes.Equal(s.key, s.localKeys.Key(local)) {
		return err
	}
	n.spendLateEmit(s.numberInput(in.plain()))
	s.key, err = n.freeze(s.key[:0])
	return err
}

// take works out the step for m, checks it, and remembers it.
func (s *stepper[S, D, E]) take(c *config, m move) step {
	n, local, localsBefore := s.node[m.node], c.locals[m.node], len(s.locals)
	var err error
	s.codec.Twice(func() {
		s.coverage.begin(s.inputList.List[m.input])
		err = s.attempt(n, local, m.input)
	})
	handled := s.coverage.end()

	st := step{handled: handled}
	if err == nil {
		st.sends = s.numberList(s.numberOutbox())
		st.race = n.raceOf(local, s.inputList.List[m.input])
		panicked := catch(func() { st.local, err = s.numberLocal(n) }) // it calls Emits
		if panicked != nil || err != nil {
			return s.failedStep(cmp.Or(panicked, err))
		}
	} else {
		st = s.failedStep(err)
	}

	readClock, isNew := n.readClock, len(s.locals) > localsBefore
	if !errors.Is(err, ErrEndless) {
		st = s.repeat(m, local, st, isNew)
	}
	if readClock && st.failure == 0 {
		s.probeClock(n, local, m.input)
	}

	// A lone machine seldom meets a local twice, unless it is walking.
	if len(s.steps) < maxRememberedSteps && (s.nodes > 1 || s.sys.Walks > 0) {
		s.stepKeys.Append(appendNumbers(s.scratch[:0], local, m.input))
		s.steps = append(s.steps, st)
	}
	return st
}

// repeat takes a step again, as often as it is worth. It returns st, or a failure
// if the result differs.
func (s *stepper[S, D, E]) repeat(m move, local uint32, st step, isNew bool) step {
	atLeastOnce := s.effort < checkedEffort || isNew || s.nodes > 1
	for i := 0; i == 0 && atLeastOnce || i < earlyRepeats && s.effort < earlyEffort; i++ {
		if err := s.confirm(m.node, local, m.input, st); err != nil {
			return s.failedStep(err)
		}
	}
	return st
}

func (s *stepper[S, D, E]) failedStep(err error) step {
	s.failures = append(s.failures, err)
	return step{failure: uint32(len(s.failures) - 1)}
}

// confirm takes a step again, and returns an error unless it comes out as st.
func (s *stepper[S, D, E]) confirm(index int, local, inputID uint32, st step) error {
	n := s.node[index]
	err, firstErr := s.attempt(n, local, inputID), s.failures[st.failure]
	switch {
	case err != nil && firstErr != nil:
		return nil
	case err != nil || firstErr != nil:
		return fmt.Errorf("%w: the last move only sometimes fails: %w", ErrNondeterministic, cmp.Or(err, firstErr))
	case !slices.Equal(s.numberOutbox(), s.lists[st.sends]):
		return fmt.Errorf("%w: the last move sent %s, and another time %s",
			ErrNondeterministic, s.formatSends(s.lists[st.sends]), s.formatSends(s.sends))
	case !bytes.Equal(s.key, s.localKeys.Key(st.local)):
		first, second := n.formatLocal(s.open(st.local)), n.formatLocal(n.state(), &n.frozen)
		if first == second {
			second = "the same but for an address, in the state or in something that is not copied " +
				"(a topic, a name, and whatever a state or a field tagged \"shared\" points to must be made in Spec, and not in a callback)"
		}
		return fmt.Errorf("%w: the last move led to %s, and another time to %s", ErrNondeterministic, first, second)
	}
	return nil
}

// view returns copies of the machines of c, for the user's functions.
func (s *stepper[S, D, E]) view(c *config) []Node[S, D] {
	nodes := make([]Node[S, D], len(c.locals))
	for i, id := range c.locals {
		state, f := s.open(id)
		nodes[i] = Node[S, D]{state, f.Data, s.locals[id].stopped}
	}
	return nodes
}

// judge puts a packed configuration to Within, Invariant and Reach or, past a
// bound, only to Within. It returns an error for one that is broken. c is scratch.
func (s *stepper[S, D, E]) judge(key []byte, tupleLen int, c *config) (v verdict, err error) {
	if s.sys.MaxInFlight > 0 {
		s.unpack(c, key)
		if s.congested(c, s.sys.MaxInFlight) {
			return outside, nil
		}
	}
	within, invariant, reach := s.sys.Within, s.sys.Invariant, s.sys.Reach
	if s.pastBound {
		invariant = nil
	}
	if s.pastBound || s.reached {
		reach = nil
	}
	if within == nil && invariant == nil && reach == nil {
		return inside, nil
	}
	if id, ok := s.tuples.Find(key[:tupleLen]); ok {
		return s.verdicts[id], nil
	}

	s.unpack(c, key)
	nodes := s.view(c)
	panicked := catch(func() {
		if within != nil && !within(nodes) {
			v = outside
			return
		}
		if invariant != nil {
			err = invariant(nodes)
		}
		if reach != nil {
			s.reached = reach(nodes)
		}
	})
	if panicked != nil || err != nil {
		return broken, cmp.Or(panicked, err)
	}

	// A lone machine's tuple is nearly its configuration, which is judged only once.
	if v == outside || s.nodes > 1 && !s.pastBound {
		s.tuples.Append(key[:tupleLen])
		s.verdicts = append(s.verdicts, v)
	}
	return v, nil
}
