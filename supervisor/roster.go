package supervisor

import (
	"slices"
	"sync/atomic"

	"github.com/heddle-go/heddle/internal/container/list"
	"github.com/heddle-go/heddle/internal/hook/observe"
	"github.com/heddle-go/heddle/internal/hook/owner"
	"github.com/heddle-go/heddle/internal/support/clock"
)

// A child is a Child's entry with its supervisor, across all of its runs.
type child struct {
	Child
	sup    *Supervisor
	link   list.Element[*child]
	branch owner.Branch

	run     *run // the latest, until its end has been dealt with
	due     *job // what is going to start it, or nil
	counted bool // in sup.significant
	adding  bool // Add has yet to succeed

	restarts    int
	lastRestart clock.Time
	attempt     int   // for Backoff.Delay
	lastErr     error // the latest that was not nil
	exit        error // of the latest run

	lastPanic atomic.Pointer[trace]
}

// enrol adds a child at the end.
func (s *Supervisor) enrol(spec Child) *child {
	c := &child{Child: spec, sup: s}
	c.link.Value, c.branch.Env = c, s.branch.Env
	s.children.PushBack(&c.link)
	s.byID[c.ID] = c
	return c
}

// from returns the children from c on, or all of them if c is nil.
func (s *Supervisor) from(c *child) (rest []*child) {
	for e := range s.children.Backward() {
		if rest = append(rest, e.Value); e.Value == c {
			break
		}
	}
	slices.Reverse(rest)
	return rest
}

// set is the only way that run and due change.
func (c *child) set(r *run, due *job) {
	c.run, c.due = r, due
	switch counts := c.Significant && (r != nil && r.phase != stuck || due != nil); {
	case counts && !c.counted:
		c.counted = true
		c.sup.significant++
	case !counts && c.counted:
		c.counted = false
		c.sup.significant--
	}
}

// settle lets go of c's run if that has ended, and then of c if it is not to be kept.
func (c *child) settle() {
	if c.run == nil || c.run.phase != ended {
		return
	}
	c.set(nil, c.due)
	if c.Restart == Temporary || c.adding {
		c.forget()
	}
}

func (c *child) forget() {
	if c.set(nil, nil); c.sup.children.Remove(&c.link) {
		delete(c.sup.byID, c.ID)
	}
}

func (c *child) running() bool { return c.run != nil && c.run.wasReady && c.run.phase != ended }

// stuck returns the error of a run that the child id, or a subtree under that
// name, has left behind and that has still not returned.
func (s *Supervisor) stuck(id string) error {
	left := s.strays[id]
	for len(left) > 0 && left[0].returned.Load() {
		left = left[1:]
	}
	if len(left) == 0 {
		delete(s.strays, id)
		return nil
	}
	s.strays[id] = left
	return left[0].stop.stuck
}

func (s *Supervisor) addStrays(id string, left ...*run) {
	if s.strays == nil {
		s.strays = make(map[string][]*run)
	}
	s.strays[id] = append(s.strays[id], left...)
}

// Describe implements observe.Source.
func (c *child) Describe() observe.Node {
	s := c.sup
	s.mu.Lock()
	info := &observe.Child{
		Running: c.running(), Restarts: c.restarts, LastErr: c.lastErr, LastRestart: c.lastRestart,
		Stuck: slices.ContainsFunc(s.strays[c.ID], func(r *run) bool { return !r.returned.Load() }),
	}
	s.mu.Unlock()
	return observe.Node{Label: c.ID, Child: info, Children: c.branch.Children(nil)}
}

// member is a Supervisor as its scope and the inspector see it.
type member Supervisor

func (m *member) Shutdown(cause error) { (*Supervisor)(m).stop(cause) }

func (m *member) Describe() observe.Node {
	m.mu.Lock()
	defer m.mu.Unlock()
	node := observe.Node{Label: m.spec.Label, Supervisor: &observe.Supervisor{
		Strategy: strategyNames[m.spec.Strategy], Restarts: m.history.total, Stopping: m.ending != nil,
	}}
	for e := range m.children.All() {
		node.Children = append(node.Children, e.Value)
	}
	return node
}
