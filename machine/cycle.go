package machine

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/heddle-go/heddle/internal/core/call"
)

// Finding call cycles, with no lock shared by machines that are in none:
//
//  1. A callback about to wait records an edge in its own machine.
//  2. It follows live edges from the target, locking one machine at a time. Of
//     the waits that close a cycle, the last to be recorded sees all the others.
//  3. The edges of a path were read at different moments, so it checks them
//     again. An edge never revives, so if all are live, they were so together.
//  4. It ends its own edge and fails. Steps 3 and 4 hold a lock, so that only one
//     wait of a cycle fails.

// An edge is a callback's wait for a machine. It ends by itself, and is swept
// away later.
type edge struct {
	from *callbackContext
	to   *proc
	op   string
	call call.Ticket  // if set, the wait lasts until its event has been handled
	over *atomic.Bool // if set, it lasts until this is true
}

func (e *edge) live() bool {
	return e.from.running() && (e.over == nil || !e.over.Load()) && (!e.call.IsCall() || e.call.Unhandled())
}

// A response is how a blocked sender or a request is answered. The answer itself
// ends the waiter's edge, since the machine may call back before the waiter wakes.
type response struct {
	answer chan error
	over   *atomic.Bool
	traced bool // an edge has over
}

func (r *response) give(err error) {
	r.over.Store(true)
	r.answer <- err
}

// renewed returns what can be used for another wait. An edge must never revive.
func (r *response) renewed() response {
	if r.traced {
		return response{answer: r.answer}
	}
	r.over.Store(false)
	return *r
}

var verdict sync.Mutex

// waitFor records that c is about to wait, or returns ErrCallCycle.
func (c *callbackContext) waitFor(e edge) error {
	e.from = c
	c.p.record(e)
	if !e.to.standIn().isWaiting() || e.op == "Call" && e.to != c.p && e.to.refuses() {
		return nil
	}
	for {
		path := pathTo(c.p, []edge{e}, map[*proc]bool{})
		if path == nil {
			return nil
		}
		if err := confirm(path); err != nil || !e.live() {
			return err
		}
	}
}

func confirm(path []edge) error {
	verdict.Lock()
	defer verdict.Unlock()
	for i := range path {
		if !path[i].live() {
			return nil
		}
	}
	var text strings.Builder
	text.WriteString(path[0].from.p.name())
	for i, e := range path {
		fmt.Fprintf(&text, " -%s-> %s", e.op, e.to.name())
		if next := path[(i+1)%len(path)].from.p; next != e.to {
			fmt.Fprintf(&text, ", whose worker is held by %s", next.name())
		}
	}
	err := fmt.Errorf("%w: %s", ErrCallCycle, text.String())
	if own := path[0]; own.over != nil {
		own.over.Store(true)
	} else {
		own.call.Fail(err)
	}
	return err
}

func (p *proc) name() string {
	if p.label == "" {
		return fmt.Sprintf("machine(%p)", p)
	}
	return fmt.Sprintf("%q", p.label)
}

// record adds e to the edges of p, the machine that waits.
func (p *proc) record(e edge) {
	if p.runner != nil {
		if x := p.runner.Exclusion(); x != nil {
			x.Waiter.Store(p)
		}
	}
	p.mu.Lock()
	r := p.rarely()
	if n := len(r.edges); n > 0 && n == cap(r.edges) {
		r.edges = slices.DeleteFunc(r.edges, func(e edge) bool { return !e.live() })
		r.edges = slices.Grow(r.edges, len(r.edges))
	}
	r.edges = append(r.edges, e)
	lender := p.lender
	p.mu.Unlock()

	// A callback on whose goroutine an Inline machine runs is held up with it.
	if lender != nil {
		if from := callbackOf(lender); from != nil && from.p != p {
			e.from, e.to, e.op = from, p, "Send"
			from.p.record(e)
		}
	}
}

// standIn returns the machine whose waits hold up p: p itself or, if it is
// pinned, the last one to wait while holding its worker.
func (p *proc) standIn() *proc {
	if p.runner != nil {
		if x := p.runner.Exclusion(); x != nil {
			if waiter, ok := x.Waiter.Load().(*proc); ok {
				return waiter
			}
		}
	}
	return p
}

// refuses reports whether a call that is yet to be sent will fail at once.
func (p *proc) refuses() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.phase >= draining
}

func (p *proc) isWaiting() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.rare != nil && slices.ContainsFunc(p.rare.edges, func(e edge) bool { return e.live() })
}

func (p *proc) liveEdges() (edges []edge) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.rare != nil {
		for _, e := range p.rare.edges {
			if e.live() {
				edges = append(edges, e)
			}
		}
	}
	return edges
}

// pathTo extends path until it reaches goal, or returns nil.
func pathTo(goal *proc, path []edge, seen map[*proc]bool) []edge {
	at := path[len(path)-1].to.standIn()
	if at == goal {
		return path
	}
	if seen[at] {
		return nil
	}
	seen[at] = true
	for _, e := range at.liveEdges() {
		if found := pathTo(goal, append(path, e), seen); found != nil {
			return found
		}
	}
	return nil
}
