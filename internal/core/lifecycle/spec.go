package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"
	"unsafe"

	"github.com/heddle-go/heddle/internal/core/engine"
	"github.com/heddle-go/heddle/internal/hook/exec"
)

// A Spec is a machine.Spec, field for field, with the engine's types in place of
// the public ones that are defined on them.
//
// Go converts an Entry to its underlying type for free, but not a function that
// takes one, and wrapping each callback would cost every machine memory and every
// event a call. The two structs have the same layout, so a pointer to one is
// converted to a pointer to the other. A test in package drive compares them.
type Spec[S comparable, D, E any] struct {
	Label     string
	State     S
	Data      D
	Hierarchy *engine.Hierarchy[S]

	Init       EntryFunc[S, D, E]
	OnEvent    func(data *D, m engine.Turn[S, E], ev E) engine.Step[S, E]
	OnEnter    func(data *D, m engine.Entry[S, E], from S) engine.Step[S, E]
	OnExit     func(data *D, ctx context.Context, state S)
	OnShutdown EntryFunc[S, D, E]
	OnStop     func(data *D, ctx context.Context, state S, reason error)
	OnDrop     func(data *D, ev E)

	InitTimeout     time.Duration
	ShutdownTimeout time.Duration
	Name            unsafe.Pointer // a *machine.Name[E], which only live machines use
	TrapExits       bool
	Unlinked        bool
	Mailbox         int
	MaxPostponed    int
	On              exec.Provider // a machine.Executor, which only live machines use
}

// An EntryFunc is a callback that has no event in hand, and returns a step.
type EntryFunc[S comparable, D, E any] = func(data *D, m engine.Entry[S, E]) engine.Step[S, E]

const (
	// Unbounded is the Spec.Mailbox that never makes a sender wait.
	Unbounded = -1

	defaultMailbox         = 1 << 16
	defaultInitTimeout     = 5 * time.Second
	defaultShutdownTimeout = 5 * time.Second
)

// Check returns what is wrong with s, or nil.
func (s *Spec[S, D, E]) Check() error {
	switch {
	case s.OnEvent == nil:
		return errors.New("Spec.OnEvent is nil")
	case s.Mailbox < Unbounded:
		return fmt.Errorf("Spec.Mailbox is negative (%d)", s.Mailbox)
	case s.MaxPostponed < 0:
		return fmt.Errorf("Spec.MaxPostponed is negative (%d)", s.MaxPostponed)
	case s.InitTimeout < 0:
		return fmt.Errorf("Spec.InitTimeout is negative (%v)", s.InitTimeout)
	case s.ShutdownTimeout < 0:
		return fmt.Errorf("Spec.ShutdownTimeout is negative (%v)", s.ShutdownTimeout)
	}
	return nil
}

// Capacity returns how many events may wait in the mailbox, or Unbounded.
func (s *Spec[S, D, E]) Capacity() int { return cmp.Or(s.Mailbox, defaultMailbox) }

// InitLimit returns how long Init may take.
func (s *Spec[S, D, E]) InitLimit() time.Duration { return cmp.Or(s.InitTimeout, defaultInitTimeout) }

// Callbacks is what every machine keeps of its Spec.
type Callbacks[S comparable, D, E any] struct {
	onEnter func(*D, engine.Entry[S, E], S) engine.Step[S, E]
	onStop  func(*D, context.Context, S, error)
	onDrop  func(*D, E)

	// OnEvent is exported for a driver's hot path. See Machine.Handle.
	OnEvent func(*D, engine.Turn[S, E], E) engine.Step[S, E]
}

// Options is what only some machines keep of their Spec. The nil *Options has none
// of it, so the other machines pay nothing.
type Options[S comparable, D, E any] struct {
	hierarchy       *engine.Hierarchy[S]
	onExit          func(*D, context.Context, S)
	onShutdown      EntryFunc[S, D, E]
	shutdownTimeout time.Duration
}

// Callbacks returns those of s.
func (s *Spec[S, D, E]) Callbacks() Callbacks[S, D, E] {
	return Callbacks[S, D, E]{onEnter: s.OnEnter, onStop: s.OnStop, onDrop: s.OnDrop, OnEvent: s.OnEvent}
}

// Options returns those of s, or nil if it has none.
func (s *Spec[S, D, E]) Options() *Options[S, D, E] {
	if s.Hierarchy == nil && s.OnExit == nil && s.OnShutdown == nil {
		return nil
	}
	return &Options[S, D, E]{
		hierarchy:       s.Hierarchy,
		onExit:          s.OnExit,
		onShutdown:      s.OnShutdown,
		shutdownTimeout: cmp.Or(s.ShutdownTimeout, defaultShutdownTimeout),
	}
}

// Hierarchy returns nil for a flat machine.
func (o *Options[S, D, E]) Hierarchy() *engine.Hierarchy[S] {
	if o == nil {
		return nil
	}
	return o.hierarchy
}

// ShutdownLimit returns how long after a request to stop the driver is to end the
// machine with ErrShutdownTimeout, or 0 if it has no OnShutdown and so no limit.
func (o *Options[S, D, E]) ShutdownLimit() time.Duration {
	if o == nil || o.onShutdown == nil {
		return 0
	}
	return o.shutdownTimeout
}
