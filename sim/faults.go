package sim

import (
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/heddle-go/heddle/internal/container/list"
)

const (
	maxDelay     = time.Second
	maxPartition = 10 * time.Second

	// At most maxOutages resets and partitions fall in each outageWindow operations, so
	// that a program which tries again gets through in the end.
	maxOutages   = 3
	outageWindow = 512
)

// An operation is a kind of call that can have a fault.
type operation uint8

const (
	dialOperation operation = iota
	readOperation
	writeOperation
)

type faultKind uint8

const (
	noFault       faultKind = iota
	shortRead               // a read takes only some of what has arrived
	delay                   // a write or a dial arrives late
	partition               // the link is cut for a time, from just before the operation
	resetBefore             // the connection is reset, and the operation fails
	resetInFlight           // a write succeeds, only some of it arrives, and the connection is reset
	resetAfter              // a write arrives whole, and the connection is reset
	numFaultKinds
)

// A fault is its kind, in the low byte, and an amount: a duration, or a random
// number to take a share of the data by. The zero fault is none.
type fault uint64

func newFault(kind faultKind, amount uint64) fault { return fault(amount<<8 | uint64(kind)) }

func (f fault) kind() faultKind { return faultKind(f) }
func (f fault) amount() uint64  { return uint64(f >> 8) }
func (f fault) resets() bool    { return f.kind() >= resetBefore }

// share returns a number from 0 to n-1.
func (f fault) share(n int) int { return int(f.amount() % uint64(n)) }

func (f fault) delay() time.Duration {
	if f.kind() != delay {
		return 0
	}
	return time.Duration(f.amount())
}

// A faultPlan says which faults a seed has, and how often. Each seed leaves some
// kinds out, since a bug that needs one kind is often hidden by another.
type faultPlan struct {
	oneIn [numFaultKinds]int // for each kind; 0 is never
}

func newFaultPlan(seed uint64) (p faultPlan) {
	rng := stream(seed, 2)
	for kind := shortRead; kind < numFaultKinds; kind++ {
		if rng.IntN(2) == 0 {
			p.oneIn[kind] = []int{3, 8, 24, 96}[rng.IntN(4)]
		}
	}
	return p
}

var faultsOf = [...][]faultKind{
	dialOperation:  {resetBefore, partition, delay},
	readOperation:  {shortRead},
	writeOperation: {resetAfter, resetInFlight, resetBefore, partition, delay},
}

// draw returns the fault of one operation, usually none.
func (p *faultPlan) draw(rng *rand.Rand, op operation, mayBreak bool) fault {
	for _, kind := range faultsOf[op] {
		if p.oneIn[kind] == 0 || rng.IntN(p.oneIn[kind]) != 0 || kind >= partition && !mayBreak {
			continue
		}
		switch kind {
		case delay:
			return newFault(kind, uint64(logUniform(rng, maxDelay, 1000)))
		case partition:
			return newFault(kind, uint64(logUniform(rng, maxPartition, 100)))
		}
		return newFault(kind, uint64(rng.Uint32()))
	}
	return 0
}

// fault decides on the fault of the operation with the given key, over l. It carries
// out a partition, and leaves any other kind to the caller, who holds nw.mu.
func (nw *network) fault(g *goroutine, op operation, key uint64, l *link) fault {
	if g == nil || nw.faults == (faultPlan{}) {
		return 0
	}
	nw.operations++
	if nw.operations%outageWindow == 0 {
		nw.outages = 0
	}
	f := fault(g.decide(faultDecision, key, func(rng *rand.Rand) uint64 {
		return uint64(nw.faults.draw(rng, op, nw.outages < maxOutages))
	}))
	if f == 0 {
		return 0
	}
	g.note("", faultDetail{f, l.hosts})
	if f.kind() >= partition {
		nw.outages++
	}
	if f.kind() == partition {
		l.cut(time.Now().Add(time.Duration(f.amount())))
	}
	return f
}

type faultDetail struct {
	fault fault
	hosts [2]string
}

func (d faultDetail) text() string {
	amount := round(time.Duration(d.fault.amount()))
	switch d.fault.kind() {
	case shortRead:
		return "has its read cut short"
	case delay:
		return fmt.Sprintf("meets a delay of %v", amount)
	case partition:
		return fmt.Sprintf("finds %s parted from %s for %v", printable(d.hosts[0]), printable(d.hosts[1]), amount)
	case resetInFlight:
		return "has its connection reset before all of this arrives"
	case resetAfter:
		return "has its connection reset once this has arrived"
	}
	return "has its connection reset"
}

// forever is when a scripted partition ends by itself.
var forever = time.Unix(1<<40, 0)

// A link is the path between two hosts, in both directions. network.mu guards it.
type link struct {
	hosts   [2]string
	conns   list.List[*conn] // the ends that are open
	changed signal           // for dials

	cuts     int // how many times it has been cut
	cutSince time.Time
	cutUntil time.Time
}

// link returns the link between two hosts. The caller holds nw.mu.
func (nw *network) link(a, b string) *link {
	hosts := [2]string{min(a, b), max(a, b)}
	if nw.links[hosts] == nil {
		nw.links[hosts] = &link{hosts: hosts}
	}
	return nw.links[hosts]
}

func (l *link) isCut(now time.Time) bool { return now.Before(l.cutUntil) }

// cut parts the hosts until a time, unless they are parted for longer already.
func (l *link) cut(until time.Time) {
	if now := time.Now(); !l.isCut(now) {
		l.cuts++
		l.cutSince = now
	}
	if until.After(l.cutUntil) {
		l.cutUntil = until
	}
}

func (l *link) heal() {
	l.cutUntil = time.Time{}
	l.changed.broadcast()
	for e := range l.conns.All() {
		e.Value.wakeAll()
	}
}

// arrival returns when s can be read. That may be put off by a later cut.
func (l *link) arrival(s *segment) time.Time {
	arrivedFirst := s.cuts < l.cuts && !s.due.After(l.cutSince)
	if arrivedFirst || s.due.After(l.cutUntil) {
		return s.due
	}
	return l.cutUntil
}
