package machinetest

import (
	"encoding/binary"
	"slices"

	"github.com/heddle-go/heddle/internal/container/intern"
)

// How a search is cheap. The configurations of a system are combinations of far
// fewer configurations of its machines, so:
//
//  1. Each machine's own configuration, a local, is encoded and numbered once.
//     So is each event, and each message.
//  2. A configuration of the system is then a few small numbers, kept in full:
//     no two are ever taken for one because their hashes are equal.
//  3. Callbacks are deterministic, so what an input does to a local, a step, is
//     worked out once and remembered.
//
// A space is all that, as numbers. It knows nothing of the user's types and runs
// none of the user's code. It only grows, so a copy is a snapshot for a helper.
type space struct {
	nodes   int
	reorder bool
	budgets [3]uint32 // by kind of fault, from Drop

	locals   []local
	inputs   []MoveKind
	messages []message
	lists    [][]uint32 // 0 is the empty one

	memo  intern.Table // a local and an input
	steps []step       // by memo

	tuples   intern.Table // a local for each node: all that Within and Invariant see
	verdicts []verdict    // by tuples

	seen intern.Table // configurations, in the order found
}

type local struct {
	menu    uint32 // the list of inputs that need no message in flight
	held    uint32 // the sorted list of distinct postponed events
	mail    uint32 // how many events it has sent to itself and not yet handled
	stopped bool
	crowded bool // by those, or by postponed events
}

type message struct {
	from, to int
	input    uint32
}

type step struct {
	local   uint32
	sends   uint32 // a list of messages
	handled uint32 // a list of events that had been postponed
	failure uint32 // 0, or an index into world.failures
}

type verdict uint8

const (
	inside verdict = iota
	outside
	broken
)

// The two inputs that every node has.
const (
	startInput = iota
	crashInput
)

// A config is a configuration of the system, unpacked.
type config struct {
	locals []uint32
	spent  [3]uint32
	flight []uint32 // messages, by link; in a link as sent, or by number if order is free
}

// A move is a Move that is possible in some config.
type move struct {
	kind  MoveKind
	node  int
	input uint32
	at    int // of a message in flight, or else -1
}

// sender returns the node that m's message is from, or 0 if it has none.
func (s *space) sender(c *config, m move) int {
	switch {
	case m.at >= 0:
		return s.messages[c.flight[m.at]].from
	case m.kind == Deliver:
		return m.node
	}
	return 0
}

func (m move) runs() bool { return m.kind != Drop && m.kind != Duplicate }

func appendNumbers(dst []byte, ns ...uint32) []byte {
	for _, n := range ns {
		dst = binary.AppendUvarint(dst, uint64(n))
	}
	return dst
}

func readNumber(src []byte) (uint32, []byte) {
	n, size := binary.Uvarint(src)
	return uint32(n), src[size:]
}

// pack appends the key of c, and returns the length of its tuple, which begins it.
func (c *config) pack(dst []byte) (_ []byte, tuple int) {
	start := len(dst)
	dst = appendNumbers(dst, c.locals...)
	return appendNumbers(appendNumbers(dst, c.spent[:]...), c.flight...), len(dst) - start
}

func (s *space) unpack(c *config, key []byte) {
	c.locals, c.flight = slices.Grow(c.locals[:0], s.nodes)[:s.nodes], c.flight[:0]
	for i := range c.locals {
		c.locals[i], key = readNumber(key)
	}
	for i := range c.spent {
		c.spent[i], key = readNumber(key)
	}
	for len(key) > 0 {
		var id uint32
		id, key = readNumber(key)
		c.flight = append(c.flight, id)
	}
}

func (s *space) link(id uint32) int { return s.messages[id].from*s.nodes + s.messages[id].to }

func (s *space) affords(c *config, fault MoveKind) bool {
	return c.spent[fault-Drop] < s.budgets[fault-Drop]
}

// moves appends what may happen next. Of equal messages side by side, it takes the first.
func (s *space) moves(dst []move, c *config) []move {
	for node, id := range c.locals {
		for _, input := range s.lists[s.locals[id].menu] {
			dst = append(dst, move{kind: s.inputs[input], node: node, input: input, at: -1})
		}
	}
	for kind := Deliver; kind <= Duplicate; kind++ {
		if kind != Deliver && !s.affords(c, kind) {
			continue
		}
		for i, id := range c.flight {
			m := s.messages[id]
			if i == 0 || c.flight[i-1] != id && (kind != Deliver || s.reorder || s.link(c.flight[i-1]) != s.link(id)) {
				dst = append(dst, move{kind, m.to, m.input, i})
			}
		}
	}
	for node, id := range c.locals {
		if s.affords(c, Crash) && !s.locals[id].stopped {
			dst = append(dst, move{kind: Crash, node: node, input: crashInput, at: -1})
		}
	}
	return dst
}

// recall returns the step for m, if that is remembered or it needs none.
func (s *space) recall(c *config, m move) (step, bool) {
	if !m.runs() {
		return step{local: c.locals[m.node]}, true
	}
	var buf [2 * binary.MaxVarintLen32]byte
	if id, ok := s.memo.Find(appendNumbers(buf[:0], c.locals[m.node], m.input)); ok {
		return s.steps[id], true
	}
	return step{}, false
}

// apply sets next to what c becomes by m, whose step is st.
func (s *space) apply(next, c *config, m move, st step) {
	next.locals, next.spent = append(next.locals[:0], c.locals...), c.spent
	next.locals[m.node] = st.local
	if m.kind >= Drop {
		next.spent[m.kind-Drop]++
	}
	flight := append(next.flight[:0], c.flight...)
	if m.kind == Duplicate {
		flight = slices.Insert(flight, m.at, flight[m.at])
	} else if m.at >= 0 {
		flight = slices.Delete(flight, m.at, m.at+1)
	}
	if s.locals[st.local].stopped {
		flight = slices.DeleteFunc(flight, func(id uint32) bool { return s.messages[id].to == m.node })
	}
	for _, id := range s.lists[st.sends] {
		if !s.locals[next.locals[s.messages[id].to]].stopped {
			flight = s.enqueue(flight, id)
		}
	}
	next.flight = flight
}

func (s *space) enqueue(flight []uint32, id uint32) []uint32 {
	link := s.link(id)
	flight = append(flight, id)
	for i := len(flight) - 1; i > 0; i-- {
		if before := s.link(flight[i-1]); before < link || before == link && (!s.reorder || flight[i-1] <= id) {
			break
		}
		flight[i-1], flight[i] = id, flight[i-1]
	}
	return flight
}

// congested reports whether a link, or a machine's own mailbox, has more than limit messages.
func (s *space) congested(c *config, limit int) bool {
	for i := limit; i < len(c.flight); i++ {
		if s.link(c.flight[i]) == s.link(c.flight[i-limit]) {
			return true
		}
	}
	return slices.ContainsFunc(c.locals, func(id uint32) bool { return int(s.locals[id].mail) > limit })
}

// holds reports whether any machine in c has postponed an event.
func (s *space) holds(c *config) bool {
	return slices.ContainsFunc(c.locals, func(id uint32) bool { return s.locals[id].held != 0 })
}

// crowd is how many events may be postponed or in flight in a search with no bounds.
const crowd = 1000

func (s *space) crowded(c *config) bool {
	return len(c.flight) >= crowd || slices.ContainsFunc(c.locals, func(id uint32) bool { return s.locals[id].crowded })
}
