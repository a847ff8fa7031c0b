package machinetest

import (
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/heddle-go/heddle/internal/container/intern"
)

const (
	maxMemory     = 1 << 30 // bytes, for a search with no MaxStates
	progressEvery = 100_000 // transitions
	logEvery      = 10 * time.Second
	maxAudits     = 1000
)

// A search is one run through a System, breadth first or by random walks. It
// belongs to the goroutine that called ExploreSystem.
type search[S comparable, D, E any] struct {
	stepper[S, D, E]
	report Report
	over   bool // by a failure or a bound

	root          config
	rootKey       []byte    // nil if the machines could not be started
	trail         []arrival // by configuration
	variationList intern.Values[move]
	starvation    starvation
	audits        []audit

	// The failure, if there is one.
	err   error
	route route

	nextProgress int // in transitions
	lastLog      time.Time

	// Scratch.
	c, next config
	menu    []move
	packed  []byte
}

// An arrival is how a configuration was first reached.
type arrival struct {
	parent uint32

	// ordinal is an index into the parent's moves or, from firstVariation on,
	// into search.variationList.
	ordinal uint32
}

const firstVariation = 1 << 31

func (x *search[S, D, E]) numberVariation(m move) (ordinal uint32) {
	return firstVariation + x.variationList.Add(m)
}

// An audit is an early step, to be taken again when the search is over. That
// finds a callback that depends on what other callbacks have done outside the data.
type audit struct {
	arrival
	node         int
	local, input uint32
	step         step
}

// newSearch starts the machines, and checks the first configuration. If that
// fails, the search is over.
func newSearch[S comparable, D, E any](sys *System[S, D, E], nodes []*node[S, D, E], knownStates []S) *search[S, D, E] {
	x := &search[S, D, E]{nextProgress: progressEvery, lastLog: time.Now()}
	c, err := x.startNodes(sys, nodes, knownStates)
	if err != nil {
		x.fail(err, x.routeTo(0))
		return x
	}
	key, tupleLen := c.pack(nil)
	x.root, x.rootKey = c, key
	v, err := x.judge(key, tupleLen, &x.c)
	if v == outside {
		err = errors.New("machinetest: the start lies outside Within or MaxInFlight, so nothing was checked")
	} else {
		x.add(key, arrival{})
	}
	if err != nil {
		x.fail(err, x.routeTo(0))
	}
	return x
}

func (x *search[S, D, E]) startNodes(sys *System[S, D, E], nodes []*node[S, D, E], knownStates []S) (config, error) {
	c, err := x.init(sys, nodes, knownStates)
	if err != nil {
		return c, err
	}
	for i := range nodes {
		m := move{kind: Send, node: i, input: startInput, at: noMessage}
		st := x.take(&c, m)
		err := x.failures[st.failure]
		switch {
		case err != nil && len(nodes) > 1:
			return c, fmt.Errorf("starting node %d: %w", i, err)
		case err != nil:
			return c, err
		}
		var next config
		x.apply(&next, &c, m, st)
		c = next
	}
	return c, nil
}

func (x *search[S, D, E]) run() {
	if x.sys.Walks > 0 {
		x.walkAll()
	} else {
		x.breadthFirst()
	}
}

// add numbers a configuration that is new.
func (x *search[S, D, E]) add(key []byte, by arrival) uint32 {
	x.trail = append(x.trail, by)
	return x.seen.Append(key)
}

func (x *search[S, D, E]) fail(err error, r route) { x.err, x.route, x.over = err, r, true }

// cut notes that a bound has left something out. The report names the first.
func (x *search[S, D, E]) cut(bound string) {
	if x.report.Cut == "" {
		x.report.Cut = bound
	}
}

// sizeBound returns the name of the bound that leaves no room for another
// configuration, or "".
func (x *search[S, D, E]) sizeBound() string {
	if x.sys.MaxStates > 0 {
		if x.seen.Len() >= x.sys.MaxStates {
			return "MaxStates"
		}
		return ""
	}
	tables := x.seen.Size() + x.localKeys.Size() + x.tuples.Size() + x.eventKeys.Size()
	lists := 8*len(x.trail) + 16*len(x.locals) + 48*len(x.states.List) + 96*len(x.variationList.List)
	if tables+lists+x.starvation.size() >= maxMemory {
		return "a gigabyte of memory (set MaxStates)"
	}
	return ""
}

func (x *search[S, D, E]) stepFor(c *config, m move) step {
	if st, ok := x.recall(c, m); ok {
		return st
	}
	return x.take(c, m)
}

// countTransitions adds to the report, and tells of progress when that is due.
func (x *search[S, D, E]) countTransitions(n int) {
	x.report.Transitions += n
	if x.report.Transitions < x.nextProgress {
		return
	}
	x.nextProgress += progressEvery
	r := Report{States: x.seen.Len(), Transitions: x.report.Transitions, Depth: x.report.Depth}
	if x.sys.Progress != nil {
		x.sys.Progress(r)
	} else if time.Since(x.lastLog) >= logEvery {
		x.lastLog = time.Now()
		slog.Info("machinetest: searching", "states", r.States, "transitions", r.Transitions, "depth", r.Depth)
	}
}

// conclude makes the checks that need the whole search, and writes the report.
func (x *search[S, D, E]) conclude() Report {
	if err := x.states.checkAll(); err != nil {
		x.fail(err, x.routeTo(0)) // every branch saw the change, so no path can be trusted
	}
	if x.err == nil {
		x.audit()
	}
	if x.err == nil {
		x.findStarved()
	}
	if x.dependsOnTime {
		x.cut("a clock that stands still: what the machine does depends on Now")
	}

	r := x.report
	r.States, r.Complete = x.seen.Len(), r.Cut == ""
	r.Pairs, r.Omitted = x.coverage.list(), x.omissionList()
	unreached := x.sys.Reach != nil && !x.reached
	switch {
	case x.err != nil:
		r.Failure = x.explain()
	case unreached && r.Complete:
		r.Failure = &Failure{Err: ErrUnreached}
	case unreached:
		r.Failure = &Failure{Err: fmt.Errorf("%w before the search was cut short by %s", ErrUnreached, r.Cut)}
	}
	return r
}

func (x *search[S, D, E]) audit() {
	for _, a := range x.audits {
		if err := x.confirm(a.node, a.local, a.input, a.step); err != nil {
			x.fail(err, x.routeThrough(a.arrival))
			return
		}
	}
}
