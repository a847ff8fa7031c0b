package supervisor

import (
	"slices"
	"sync/atomic"

	"github.com/heddle-go/heddle/internal/container/list"
	"github.com/heddle-go/heddle/internal/hook/observe"
	"github.com/heddle-go/heddle/internal/hook/owner"
	"github.com/heddle-go/heddle/internal/support/clock"
)

// A child is a Child's entry with its supervisor, across all of its runs. Unless
// a method says otherwise, its caller holds sup.mu.
type child struct {
	Child
	sup    *Supervisor
	link   list.Element[*child] // in sup.children
	branch owner.Branch         // from which the scopes that it opens hang

	// These three change only in set, which keeps sup.numSignificant right.
	run     *run // the latest, until its end has been dealt with; or nil
	starter *job // the job that is going to start it, or nil
	counted bool // it is counted in sup.numSignificant

	adding bool // Add has yet to succeed, so it is not shown, nor kept if it ends

	restarts       int
	restartsInARow int // since it last ran for observe.Recovery
	lastRestart    clock.Time
	attempt        int   // for Backoff.Delay
	lastErr        error // the latest that was not nil
	lastExit       error // how the latest run ended

	lastPanic atomic.Pointer[cachedStack] // not guarded by sup.mu
}

// addChild adds a child at the end of the start order.
func (s *Supervisor) addChild(spec Child) *child {
	c := &child{Child: spec, sup: s}
	c.link.Value = c
	c.branch.Env = s.branch.Env
	s.children.PushBack(&c.link)
	s.byID[c.ID] = c
	return c
}

// allChildren returns the children in start order.
func (s *Supervisor) allChildren() []*child { return s.childrenFrom(nil) }

// childrenFrom returns c and the children after it, or all of them if c is nil.
func (s *Supervisor) childrenFrom(c *child) []*child {
	var rest []*child
	for e := range s.children.Backward() {
		rest = append(rest, e.Value)
		if e.Value == c {
			break
		}
	}
	slices.Reverse(rest)
	return rest
}

func (c *child) setRun(r *run)     { c.set(r, c.starter) }
func (c *child) setStarter(j *job) { c.set(c.run, j) }

func (c *child) set(r *run, starter *job) {
	c.run, c.starter = r, starter
	alive := r != nil && r.phase != stuck
	counts := c.Significant && (alive || starter != nil)
	switch {
	case counts && !c.counted:
		c.sup.numSignificant++
	case !counts && c.counted:
		c.sup.numSignificant--
	}
	c.counted = counts
}

// dropEndedRun lets go of c's run if that has ended. It then removes c too, if c
// is not of a kind to be kept.
func (c *child) dropEndedRun() {
	if c.run == nil || c.run.phase != ended {
		return
	}
	c.setRun(nil)
	if c.Restart == Temporary || c.adding {
		c.remove()
	}
}

// remove takes c out of its supervisor. A second call does nothing, even if
// another child has taken the ID.
func (c *child) remove() {
	c.set(nil, nil)
	listed := c.sup.children.Remove(&c.link)
	if listed {
		delete(c.sup.byID, c.ID)
	}
}

func (c *child) running() bool { return c.run != nil && c.run.wasReady && c.run.phase != ended }

// stuckError returns the error of a run that the child id, or a subtree under that
// name, has left behind and that has still not returned; or nil.
func (s *Supervisor) stuckError(id string) error {
	s.dropReturnedRuns(id)
	if runs := s.stuckRuns[id]; len(runs) > 0 {
		return runs[0].stop.stuckErr
	}
	return nil
}

// dropReturnedRuns forgets the oldest of id's stuck runs, as far as they have
// returned after all.
func (s *Supervisor) dropReturnedRuns(id string) {
	runs := s.stuckRuns[id]
	for len(runs) > 0 && runs[0].hasReturned() {
		runs = runs[1:]
	}
	if len(runs) == 0 {
		delete(s.stuckRuns, id)
	} else {
		s.stuckRuns[id] = runs
	}
}

func (s *Supervisor) addStuckRuns(id string, runs ...*run) {
	if s.stuckRuns == nil {
		s.stuckRuns = make(map[string][]*run)
	}
	s.stuckRuns[id] = append(s.stuckRuns[id], runs...)
}

// Describe implements [observe.Source]. It takes sup.mu.
func (c *child) Describe() observe.Node {
	s := c.sup
	s.mu.Lock()
	info := &observe.Child{
		Running:        c.running(),
		Restarts:       c.restarts,
		RestartsInARow: c.restartsInARow,
		LastErr:        c.lastErr,
		LastRestart:    c.lastRestart,
		Stuck:          slices.ContainsFunc(s.stuckRuns[c.ID], func(r *run) bool { return !r.hasReturned() }),
	}
	s.mu.Unlock()
	return observe.Node{Label: c.ID, Child: info, Mark: observe.MarkOf(c), Children: c.branch.Children(nil)}
}

// member is a Supervisor as its scope and the inspector see it.
type member Supervisor

// Shutdown implements [owner.Member].
func (m *member) Shutdown(cause error) {
	s := (*Supervisor)(m)
	s.update(func() {
		s.beginShutdown(nil, cause)
		if s.shutdown.cause == nil {
			s.shutdown.cause = cause // for the children whose turn is still to come
		}
	})
}

// Describe implements [observe.Source].
func (m *member) Describe() observe.Node {
	m.mu.Lock()
	defer m.mu.Unlock()
	info := &observe.Supervisor{
		Strategy: strategyNames[m.spec.Strategy],
		Restarts: m.history.total,
		Stopping: m.shutdown != nil,
	}
	node := observe.Node{Label: m.spec.Label, Supervisor: info}
	for e := range m.children.All() {
		node.Children = append(node.Children, e.Value)
	}
	return node
}
