package machinetest

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// A route is a path, with the keys of the configurations along it.
type route struct {
	hops []hop
	end  []byte // nil if the last move failed
}

type hop struct {
	from []byte
	move move
}

// routeTo returns the path that first led to a configuration.
func (x *search[S, D, E]) routeTo(id uint32) route {
	if id == 0 {
		return route{end: x.rootKey}
	}
	return route{x.routeThrough(x.trail[id]).hops, x.seen.Key(id)}
}

// routeThrough returns the path that ends with a move that failed.
func (x *search[S, D, E]) routeThrough(last arrival) (r route) {
	for a := last; ; a = x.trail[a.parent] {
		r.hops = append(r.hops, hop{x.seen.Key(a.parent), x.moveOf(a)})
		if a.parent == 0 {
			slices.Reverse(r.hops)
			return r
		}
	}
}

func (x *search[S, D, E]) moveOf(a arrival) move {
	if a.ordinal >= firstVariation {
		return x.variationList.List[a.ordinal-firstVariation]
	}
	var c config
	x.unpack(&c, x.seen.Key(a.parent))
	return x.moves(nil, &c)[a.ordinal]
}

// export returns m, which is possible in c, as the user sees it: a Move, and one
// more for each event that waits behind it.
func (x *search[S, D, E]) export(c *config, m move) []Move {
	in := x.inputList.List[m.input]
	first := x.exportInput(m.node, m.kind, in)
	first.From = x.sender(c, m)
	for i := m.at - 1; i >= 0 && x.link(c.flight[i]) == x.link(c.flight[m.at]); i-- {
		first.place++
	}
	if in.fromMailbox {
		_, f := x.open(c.locals[m.node])
		first.queued = f.extras().Mailbox[0].From != fromSelf
	}

	moves, arrived := []Move{first}, x.lists[m.arrived]
	for _, id := range x.lists[in.behind] {
		waiting := x.exportInput(m.node, x.inputs[id], x.inputList.List[id])
		waiting.Behind = true
		if waiting.Kind == Deliver {
			waiting.From, arrived = x.messages[arrived[0]].from, arrived[1:]
		}
		moves = append(moves, waiting)
	}
	return moves
}

func (x *search[S, D, E]) exportInput(node int, kind MoveKind, in input) Move {
	m := Move{Kind: kind, Node: node, Name: in.name, Cancelled: in.cancelled, MailboxFull: in.mailboxFull, several: x.nodes > 1}
	if kind.hasEvent() {
		m.Event = x.event(in.event)
	}
	if in.in != 0 {
		m.In = x.states.List[in.in-1]
	}
	if kind == Expire {
		m.timer = in.timer.String()
	}
	return m
}

// explain follows the route of the failure, taking each step again for its transcript.
func (x *search[S, D, E]) explain() *Failure {
	f := &Failure{Err: x.err}
	if x.rootKey == nil {
		return f
	}
	var story strings.Builder
	var c config
	for i, h := range x.route.hops {
		x.unpack(&c, h.from)
		for _, m := range x.export(&c, h.move) {
			f.Moves = append(f.Moves, m)
			fmt.Fprintf(&story, "%3d. %v\n", len(f.Moves), m)
		}
		if i == len(x.route.hops)-1 && errors.Is(x.err, ErrEndless) {
			// Only the first few callbacks are told, so there is no need to run a million.
			x.node[h.move.node].headStart = maxCallbacks - 2*fewLines
		}
		if h.move.runsCallbacks() && !errors.Is(x.err, ErrNondeterministic) {
			x.narrate(&story, &c, h.move)
		}
	}

	if x.route.end == nil {
		story.WriteString("before the last move:\n")
	} else {
		story.WriteString("at the end:\n")
		x.unpack(&c, x.route.end)
	}
	for i, local := range c.locals {
		story.WriteString("     ")
		if x.nodes > 1 {
			fmt.Fprintf(&story, "node %d: ", i)
		}
		story.WriteString(x.node[i].formatLocal(x.open(local)) + "\n")
	}
	f.story = story.String()
	return f
}

// narrate writes the transcript of one move.
func (x *search[S, D, E]) narrate(story *strings.Builder, c *config, m move) {
	n := x.node[m.node]
	n.log = &transcript{limit: fewLines}
	_ = x.attempt(n, c.locals[m.node], m.input) // the transcript has any error
	for _, l := range n.log.lines {
		story.WriteString("       " + l.text + "\n")
	}
	n.log = nil
}
