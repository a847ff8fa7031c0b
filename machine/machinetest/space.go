package machinetest

import (
	"encoding/binary"
	"slices"

	"github.com/heddle-go/heddle/internal/container/intern"
)

// A search is cheap because the configurations of a system are combinations of
// far fewer configurations of its machines:
//
//  1. Each machine's own configuration, a local, is encoded and numbered once.
//     So is each event, each input and each message.
//  2. A configuration of the system is then a few small numbers. They are kept
//     in full, so two configurations are never confused by equal hashes.
//  3. Callbacks are deterministic, so what an input does to a local, a step, is
//     worked out once and remembered.
//
// A space holds all that, as numbers. It knows nothing of the user's types and
// runs none of the user's code; a stepper does that. A space only grows, so a
// copy of one is a snapshot that another goroutine may read.
type space struct {
	nodes   int
	reorder bool
	budgets faults // the most on one path

	// These are indexed by number.
	locals   []local
	inputs   []MoveKind
	messages []message
	lists    [][]uint32 // lists of other numbers; list 0 is empty

	stepKeys intern.Table // each is a local and an input
	steps    []step       // by their number in stepKeys

	// A tuple is a local for each node, which is all that Within and Invariant see.
	tuples   intern.Table
	verdicts []verdict // by their number in tuples

	seen intern.Table // the configurations, in the order found
}

// faults counts the Drop, Duplicate and Crash moves, in that order.
type faults [3]uint32

// A local is what the search needs to know of one machine's configuration.
type local struct {
	menu    uint32 // the list of inputs that it may get next, apart from messages
	owed    uint32 // the sorted list of what it has yet to handle: see starvation
	waiting uint32 // how many events are in its mailbox

	stopped bool
	closed  bool // it refuses messages, because it has stopped or is shutting down
	backlog bool // another's event is in its mailbox, so a message would wait behind that
	crowded bool // it holds at least crowd events
}

// A message is an event on its way from one node to another.
type message struct {
	from, to int
	input    uint32 // that delivers it
}

// A step is what an input does to a local.
type step struct {
	local   uint32 // the result
	sends   uint32 // a list of messages
	handled uint32 // the sorted list of postponed events that it handled
	failure uint32 // 0, or an index into stepper.failures; then there is no result
	race    race
}

// A verdict is what Within and Invariant say of a configuration.
type verdict uint8

const (
	inside  verdict = iota
	outside         // Within or MaxInFlight leaves it out
	broken          // Invariant fails
)

// Every search has these two inputs.
const (
	startInput = iota
	crashInput
)

// A config is a configuration of the system, unpacked.
type config struct {
	locals []uint32 // by node
	spent  faults

	// flight has the messages in flight, sorted by link. Within a link they are
	// in the order sent or, if they may overtake each other, in order of number.
	flight []uint32
}

// A move is a [Move] that is possible in some config.
type move struct {
	kind  MoveKind
	node  int
	input uint32
	at    int // the index of its message in config.flight, or noMessage

	// arrived lists the messages that leave the network to wait in the node's
	// mailbox while the move is made. See race.go.
	arrived uint32
}

const noMessage = -1

// sender returns the node that m's message is from, or 0 if it has none.
func (s *space) sender(c *config, m move) int {
	switch {
	case m.at != noMessage:
		return s.messages[c.flight[m.at]].from
	case m.kind == Deliver:
		return m.node
	}
	return 0
}

// runsCallbacks reports whether m reaches a machine, and not only the network.
func (m move) runsCallbacks() bool { return m.kind != Drop && m.kind != Duplicate }

func appendNumbers(dst []byte, numbers ...uint32) []byte {
	for _, n := range numbers {
		dst = binary.AppendUvarint(dst, uint64(n))
	}
	return dst
}

func readNumber(src []byte) (n uint32, rest []byte) {
	wide, size := binary.Uvarint(src)
	return uint32(wide), src[size:]
}

// pack appends the key of c to dst. The key begins with its tuple, whose length
// pack also returns.
func (c *config) pack(dst []byte) (_ []byte, tupleLen int) {
	start := len(dst)
	dst = appendNumbers(dst, c.locals...)
	tupleLen = len(dst) - start
	dst = appendNumbers(dst, c.spent[:]...)
	return appendNumbers(dst, c.flight...), tupleLen
}

// unpack sets c to the configuration with that key.
func (s *space) unpack(c *config, key []byte) {
	c.locals = slices.Grow(c.locals[:0], s.nodes)[:s.nodes]
	for i := range c.locals {
		c.locals[i], key = readNumber(key)
	}
	for i := range c.spent {
		c.spent[i], key = readNumber(key)
	}
	c.flight = c.flight[:0]
	for len(key) > 0 {
		var id uint32
		id, key = readNumber(key)
		c.flight = append(c.flight, id)
	}
}

// link numbers the sender and receiver of a message, as a pair.
func (s *space) link(message uint32) int {
	return s.messages[message].from*s.nodes + s.messages[message].to
}

func (s *space) affords(c *config, fault MoveKind) bool {
	return c.spent[fault-Drop] < s.budgets[fault-Drop]
}

// repeats reports whether flight[i] equals the message before it, so that a
// move on it would lead nowhere new.
func repeats(flight []uint32, i int) bool { return i > 0 && flight[i-1] == flight[i] }

// arrivesNext reports whether flight[i] may be the next to leave its link.
func (s *space) arrivesNext(flight []uint32, i int) bool {
	if s.reorder {
		return !repeats(flight, i)
	}
	return i == 0 || s.link(flight[i-1]) != s.link(flight[i])
}

// moves appends what may happen next in c.
func (s *space) moves(dst []move, c *config) []move {
	for node, id := range c.locals {
		for _, input := range s.lists[s.locals[id].menu] {
			dst = append(dst, move{kind: s.inputs[input], node: node, input: input, at: noMessage})
		}
	}
	for i, id := range c.flight {
		m := s.messages[id]
		if s.arrivesNext(c.flight, i) && !s.locals[c.locals[m.to]].backlog {
			dst = append(dst, move{kind: Deliver, node: m.to, input: m.input, at: i})
		}
	}
	for _, fault := range [...]MoveKind{Drop, Duplicate} {
		if !s.affords(c, fault) {
			continue
		}
		for i, id := range c.flight {
			if !repeats(c.flight, i) {
				dst = append(dst, move{kind: fault, node: s.messages[id].to, input: s.messages[id].input, at: i})
			}
		}
	}
	if s.affords(c, Crash) {
		for node, id := range c.locals {
			if !s.locals[id].stopped {
				dst = append(dst, move{kind: Crash, node: node, input: crashInput, at: noMessage})
			}
		}
	}
	return dst
}

// recall returns the step for m, if that is remembered or m needs none.
func (s *space) recall(c *config, m move) (step, bool) {
	if !m.runsCallbacks() {
		return step{local: c.locals[m.node]}, true
	}
	var buf [2 * binary.MaxVarintLen32]byte
	if id, ok := s.stepKeys.Find(appendNumbers(buf[:0], c.locals[m.node], m.input)); ok {
		return s.steps[id], true
	}
	return step{}, false
}

// apply sets next to what c becomes by m, whose step is st.
func (s *space) apply(next, c *config, m move, st step) {
	next.locals = append(next.locals[:0], c.locals...)
	next.locals[m.node] = st.local
	next.spent = c.spent
	if m.kind.isFault() {
		next.spent[m.kind-Drop]++
	}

	flight := s.flightAfter(next.flight[:0], c, m)
	if s.locals[st.local].closed {
		flight = slices.DeleteFunc(flight, func(id uint32) bool { return s.messages[id].to == m.node })
	}
	for _, id := range s.lists[st.sends] {
		receiver := next.locals[s.messages[id].to]
		if !s.locals[receiver].closed {
			flight = s.enqueue(flight, id)
		}
	}
	next.flight = flight
}

// flightAfter appends to dst, which is empty, the messages of c that are still
// in flight after m.
func (s *space) flightAfter(dst []uint32, c *config, m move) []uint32 {
	flight := append(dst, c.flight...)
	switch {
	case m.kind == Duplicate:
		flight = slices.Insert(flight, m.at, flight[m.at])
	case m.at != noMessage:
		flight = slices.Delete(flight, m.at, m.at+1)
	}
	for _, id := range s.lists[m.arrived] {
		i := slices.Index(flight, id)
		flight = slices.Delete(flight, i, i+1)
	}
	return flight
}

// enqueue adds a message to flight, in its place.
func (s *space) enqueue(flight []uint32, id uint32) []uint32 {
	link := s.link(id)
	flight = append(flight, id)
	for i := len(flight) - 1; i > 0; i-- {
		linkBefore := s.link(flight[i-1])
		if linkBefore < link || linkBefore == link && (!s.reorder || flight[i-1] <= id) {
			break
		}
		flight[i-1], flight[i] = id, flight[i-1]
	}
	return flight
}

// congested reports whether a link, or a machine's mailbox, holds more than
// limit events.
func (s *space) congested(c *config, limit int) bool {
	for i := limit; i < len(c.flight); i++ {
		if s.link(c.flight[i]) == s.link(c.flight[i-limit]) {
			return true
		}
	}
	return slices.ContainsFunc(c.locals, func(id uint32) bool { return int(s.locals[id].waiting) > limit })
}

// owes reports whether any machine in c has postponed an event or is shutting down.
func (s *space) owes(c *config) bool {
	return slices.ContainsFunc(c.locals, func(id uint32) bool { return s.locals[id].owed != 0 })
}

// crowd is how many events may be postponed, waiting or in flight in a search
// that has no bounds. A queue that long is taken to grow for ever.
const crowd = 1000

func (s *space) crowded(c *config) bool {
	return len(c.flight) >= crowd || slices.ContainsFunc(c.locals, func(id uint32) bool { return s.locals[id].crowded })
}

// known reports whether a configuration has been seen, or been found to lie outside.
func (s *space) known(key []byte, tupleLen int) bool {
	if _, ok := s.seen.Find(key); ok {
		return true
	}
	id, ok := s.tuples.Find(key[:tupleLen])
	return ok && s.verdicts[id] == outside
}
