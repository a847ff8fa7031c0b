package task

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/heddle-go/heddle/internal/hook/observe"
	"github.com/heddle-go/heddle/internal/hook/owner"
	"github.com/heddle-go/heddle/internal/support/clock"
)

// A scopeView is a Scope with other methods: those of its own context, and those
// of [owner.Scope], which documents them. As a type of its own, it keeps them out
// of the public API at no cost.
type scopeView Scope

var _ owner.Scope = (*scopeView)(nil)

func (s *Scope) view() *scopeView  { return (*scopeView)(s) }
func (v *scopeView) scope() *Scope { return (*Scope)(v) }

func (v *scopeView) Deadline() (time.Time, bool) { return v.ctx.Deadline() }
func (v *scopeView) Done() <-chan struct{}       { return v.ctx.Done() }
func (v *scopeView) Err() error                  { return v.ctx.Err() }

// String keeps fmt from reading the scope's fields without its lock.
func (v *scopeView) String() string { return "task.Scope(" + v.config.Label + ")" }

func (v *scopeView) Value(key any) any {
	switch key.(type) {
	case owner.BranchKey:
		return &v.branch
	case owner.GraceKey:
		if v.grace != nil && !v.grace.isClosed() {
			return v.grace
		}
	}
	return v.ctx.Value(key)
}

func (v *scopeView) Env() *owner.Env { return v.branch.Env }

// lastID is the ID that was given out last.
var lastID atomic.Uint64

func (v *scopeView) ID() uint64 {
	if v.id.Load() == 0 {
		v.id.CompareAndSwap(0, lastID.Add(1))
	}
	return v.id.Load()
}

func (v *scopeView) Adopt(entry *owner.Service, m owner.Member, together bool) error {
	s := v.scope()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended {
		return s.errEnded()
	}
	extra := s.extras()
	entry.Value = owner.Membership{Member: m, Together: together}
	extra.services.PushBack(entry)
	if together {
		extra.numTogether++
	}
	return nil
}

func (v *scopeView) Fail(err error) { v.scope().childFailed(err) }

func (v *scopeView) Release(entry *owner.Service) {
	s := v.scope()
	s.mu.Lock()
	defer s.mu.Unlock()
	extra := s.extra
	extra.services.Remove(entry)
	if entry.Value.Together {
		extra.numTogether--
	}
	if entry.Value.Stopping {
		extra.numStopping--
		if extra.numStopping == 0 {
			s.wakeCloser()
		}
	}
}

func (v *scopeView) Place(p owner.Placed) { v.scope().spawn(p) }

func (v *scopeView) Execute(p owner.Placed) {
	s := v.scope()
	now := clock.Now()
	s.mu.Lock()
	r := s.addRunner(p, now)
	s.mu.Unlock()

	returned := s.executeMarked(r, nil)
	if returned {
		s.dismiss(r)
	}
}

func (v *scopeView) Describe() observe.Node {
	info := &observe.Scope{Limit: v.config.Limit, Cause: context.Cause(v.ctx)}
	node := observe.Node{Label: v.config.Label, Scope: info, Mark: observe.MarkOf(v)}

	v.mu.Lock()
	info.Ending, info.Err = v.closing, v.err
	for e := range v.runners.All() {
		t := e.Value.describe()
		t.Cancelled = info.Cause != nil
		info.Tasks = append(info.Tasks, t)
	}
	if extra := v.extra; extra != nil {
		info.Queued = extra.queueLen
		for e := range extra.services.All() {
			node.Children = append(node.Children, e.Value.Member)
		}
	}
	v.mu.Unlock()

	node.Children = v.branch.Children(node.Children)
	return node
}
