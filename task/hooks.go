package task

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/heddle-go/heddle/internal/hook/observe"
	"github.com/heddle-go/heddle/internal/hook/owner"
	"github.com/heddle-go/heddle/internal/support/clock"
)

// hooks is a Scope seen as its own context, and as an owner.Scope.
type hooks Scope

var _ owner.Scope = (*hooks)(nil)

func (h *hooks) Deadline() (time.Time, bool) { return h.ctx.Deadline() }
func (h *hooks) Done() <-chan struct{}       { return h.ctx.Done() }
func (h *hooks) Err() error                  { return h.ctx.Err() }

// String keeps fmt from reading the scope's fields without its lock.
func (h *hooks) String() string { return "task.Scope(" + h.config.Label + ")" }

func (h *hooks) Value(key any) any {
	if key == (owner.BranchKey{}) {
		return &h.branch
	}
	return h.ctx.Value(key)
}

func (h *hooks) Env() *owner.Env { return h.branch.Env }

var lastID atomic.Uint64

func (h *hooks) ID() uint64 {
	if h.id.Load() == 0 {
		h.id.CompareAndSwap(0, lastID.Add(1))
	}
	return h.id.Load()
}

func (h *hooks) Adopt(e *owner.Service, m owner.Member, together bool) error {
	s := (*Scope)(h)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended {
		return s.errEnded()
	}
	r := s.rarely()
	e.Value = owner.Membership{Member: m, Together: together}
	r.services.PushBack(e)
	if together {
		r.together++
	}
	return nil
}

func (h *hooks) Fail(err error) { (*Scope)(h).childFailed(err) }

func (h *hooks) Release(e *owner.Service) {
	s := (*Scope)(h)
	s.mu.Lock()
	defer s.mu.Unlock()
	r := s.rare
	r.services.Remove(e)
	if e.Value.Together {
		r.together--
	}
	if e.Value.Told {
		if r.told--; r.told == 0 {
			s.prompt()
		}
	}
}

func (h *hooks) Place(p owner.Placed) { (*Scope)(h).spawn(p) }

func (h *hooks) Execute(p owner.Placed) {
	s := (*Scope)(h)
	now := clock.Now()
	s.mu.Lock()
	r := s.enlist(p, now)
	s.mu.Unlock()
	if s.execute(r, nil) {
		s.retire(r)
		s.unlockAndStaff()
	}
}

func (h *hooks) Describe() observe.Node {
	info := &observe.Scope{Limit: h.config.Limit, Cause: context.Cause(h.ctx)}
	node := observe.Node{Label: h.config.Label, Scope: info}
	h.mu.Lock()
	info.Ending, info.Err = h.ending, h.err
	for e := range h.runners.All() {
		r := e.Value
		r.mu.Lock()
		info.Tasks = append(info.Tasks, observe.Task{Func: r.job.Func(), Since: r.since, Cancelled: info.Cause != nil})
		r.mu.Unlock()
	}
	if r := h.rare; r != nil {
		info.Queued = r.queued
		for e := range r.services.All() {
			node.Children = append(node.Children, e.Value.Member)
		}
	}
	h.mu.Unlock()
	node.Children = h.branch.Children(node.Children)
	return node
}
