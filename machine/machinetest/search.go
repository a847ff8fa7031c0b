package machinetest

import (
	"errors"
	"fmt"
	"log/slog"
	"time"
)

const (
	maxMemory    = 1 << 30 // for a search with no MaxStates
	progressStep = 100_000 // transitions
	logEvery     = 10 * time.Second
	maxAudits    = 1000
)

// A search is one run of ExploreSystem.
type search[S comparable, D, E any] struct {
	world[S, D, E]
	report Report
	over   bool

	root    config
	rootKey []byte
	trail   []arrival // by configuration
	starved starvation
	audits  []audit

	// The failure, if there is one.
	err   error
	route route

	nextProgress int
	lastLog      time.Time

	c, next config // scratch
	menu    []move
	packed  []byte
}

// An arrival is how a configuration was first reached: by which of its parent's moves.
type arrival struct{ parent, ordinal uint32 }

// An audit is an early step, to be taken again when the search is over. That
// finds a callback that depends on what other callbacks have done outside the data.
type audit struct {
	arrival
	node         int
	local, input uint32
	step         step
}

// newSearch starts the machines.
func newSearch[S comparable, D, E any](sys *System[S, D, E]) *search[S, D, E] {
	x := &search[S, D, E]{nextProgress: progressStep, lastLog: time.Now()}
	c, err := x.init(sys)
	for i := 0; i < sys.Nodes && err == nil; i++ {
		m := move{kind: Send, node: i, input: startInput, at: -1}
		st := x.take(&c, m)
		if err = x.failures[st.failure]; err == nil {
			var next config
			x.apply(&next, &c, m, st)
			c = next
		} else if sys.Nodes > 1 {
			err = fmt.Errorf("starting node %d: %w", i, err)
		}
	}
	if err != nil {
		x.fail(err, x.routeTo(0))
		return x
	}
	key, tuple := c.pack(nil)
	x.root, x.rootKey = c, key
	v, err := x.judge(key, tuple, &x.c)
	if v == outside {
		x.fail(errors.New("machinetest: the start lies outside Within or MaxInFlight, so nothing was checked"), x.routeTo(0))
		return x
	}
	if x.add(key, arrival{}); err != nil {
		x.fail(err, x.routeTo(0))
	}
	return x
}

func (x *search[S, D, E]) add(key []byte, by arrival) uint32 {
	x.trail = append(x.trail, by)
	return x.seen.Append(key)
}

func (x *search[S, D, E]) fail(err error, r route) { x.err, x.route, x.over = err, r, true }

func (x *search[S, D, E]) cut(bound string) {
	if x.report.Cut == "" {
		x.report.Cut = bound
	}
}

// full returns the bound that leaves no room for another configuration, or "".
func (x *search[S, D, E]) full() string {
	if x.sys.MaxStates > 0 {
		if x.seen.Len() >= x.sys.MaxStates {
			return "MaxStates"
		}
		return ""
	}
	size := x.seen.Size() + x.localKeys.Size() + x.tuples.Size() + x.eventKeys.Size() +
		8*len(x.trail) + 16*len(x.locals) + 48*len(x.states.List) + x.starved.size()
	if size >= maxMemory {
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

// count adds to the transitions, and reports progress.
func (x *search[S, D, E]) count(transitions int) {
	if x.report.Transitions += transitions; x.report.Transitions < x.nextProgress {
		return
	}
	x.nextProgress += progressStep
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
	if err := x.states.check(); err != nil { // then no path can be trusted
		x.fail(err, x.routeTo(0))
	}
	if x.err == nil {
		x.audit()
	}
	if x.err == nil {
		x.findStarved()
	}
	r := x.report
	r.States, r.Complete, r.Pairs = x.seen.Len(), r.Cut == "", x.cover.list()
	switch {
	case x.err != nil:
		r.Failure = x.explain()
	case x.sys.Reach != nil && !x.reached && r.Complete:
		r.Failure = &Failure{Err: ErrUnreached}
	case x.sys.Reach != nil && !x.reached:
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
