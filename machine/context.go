package machine

import (
	"context"
	"time"

	"github.com/heddle-go/heddle/internal/core/call"
	"github.com/heddle-go/heddle/internal/core/waitgraph"
	"github.com/heddle-go/heddle/internal/hook/owner"
)

// A callbackContext is the result of Entry.Context: the machine's context, together
// with the number of one callback. A wait that is made with it holds up the machine,
// and so may be part of a call cycle, but only while that callback is running. A
// goroutine that keeps the context for longer holds up nobody.
//
// The machine's own context is made only when something needs its channel or its
// values, so a callback that merely passes its context on costs no allocation.
type callbackContext struct {
	*contextBlock
	turn uint64
}

func (c *callbackContext) Deadline() (time.Time, bool) { return time.Time{}, false }
func (c *callbackContext) Done() <-chan struct{}       { return c.p.context().Done() }
func (c *callbackContext) String() string              { return "machine.Context(" + c.p.label + ")" }

func (c *callbackContext) Err() error {
	if !c.p.status.Interrupted() {
		return nil
	}
	return c.p.context().Err()
}

func (c *callbackContext) Value(key any) any {
	switch key.(type) {
	case waitgraph.CallbackKey:
		return c
	case call.ClaimKey:
		return nil // a call that is on its way to a machine is not this callback's to pass on
	}
	if c.values != nil {
		return c.values.Value(key)
	}
	return c.p.context().Value(key)
}

// A contextBlock holds the contexts of consecutive callbacks. Each callback needs a
// context of its own, so a handler that asks for one at every event gets them from
// blocks, which spares it an allocation for each. A block never changes.
type contextBlock struct {
	p      *proc
	values context.Context // an observer's, or nil
	first  uint64          // the turn of each[0]
	each   []callbackContext
}

// newContextBlock returns the contexts of n turns, from first on. values may be nil.
func (p *proc) newContextBlock(first uint64, n int, values context.Context) *contextBlock {
	b := &contextBlock{p: p, values: values, first: first, each: make([]callbackContext, n)}
	for i := range b.each {
		b.each[i] = callbackContext{b, first + uint64(i)}
	}
	return b
}

// contextBlock returns the machine's latest, or nil.
func (p *proc) contextBlock() *contextBlock {
	if a := p.activity.Load(); a != nil {
		return a.contexts.Load()
	}
	return nil
}

// find returns the context of that turn, or nil if b, which may be nil, lacks it.
func (b *contextBlock) find(turn uint64) *callbackContext {
	if b == nil || turn-b.first >= uint64(len(b.each)) {
		return nil
	}
	return &b.each[turn-b.first]
}

// Context returns a callback's context. Any goroutine may call it, at any time.
func (h *inner[S, D, E]) Context(turn uint64) context.Context {
	if c := h.p.contextBlock().find(turn); c != nil {
		return c
	}
	h.p.mu.Lock()
	defer h.p.mu.Unlock()
	return h.outer().contextLocked(turn)
}

// contextLocked is Context for a caller that holds the lock.
func (m *Machine[S, D, E]) contextLocked(turn uint64) *callbackContext {
	p := &m.p
	old := p.contextBlock()
	if c := old.find(turn); c != nil {
		return c
	}
	if turn != m.eng.Turns() || !p.busy {
		return &callbackContext{&contextBlock{p: p}, turn} // that callback is over, so nothing is kept
	}

	// Blocks double in size for as long as each is needed soon after the last.
	const soon, largest = 8, 64
	n := 1
	if old != nil && turn-old.first < uint64(len(old.each))+soon {
		n = min(2*len(old.each), largest)
	}
	b := p.newContextBlock(turn, n, nil)
	p.needActivity().contexts.Store(b)
	return &b.each[0]
}

// context returns what the contexts of callbacks, tasks and children have in
// common. Most machines never need it made.
func (p *proc) context() context.Context {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.contextLocked()
}

func (p *proc) contextLocked() context.Context { return p.status.Context(p.parentContextLocked) }

// parentContextLocked returns a context with the scope's values and not its
// cancellation, which reaches the machine as an exit. Scopes opened with it hang from
// the machine in the inspector's tree.
func (p *proc) parentContextLocked() context.Context {
	return context.WithValue(context.WithoutCancel(p.scope), owner.BranchKey{}, &p.needExtras().branch)
}

// LateContext carries the identity of the callback, as an ordinary one's context does.
func (h *inner[S, D, E]) LateContext() context.Context {
	p := &h.p
	p.mu.Lock()
	defer p.mu.Unlock()
	callback := &callbackContext{&contextBlock{p: p}, h.eng.Turns()}
	return context.WithValue(p.parentContextLocked(), waitgraph.CallbackKey{}, callback)
}

// orBackground returns ctx, or context.Background for an event that has no sender.
func orBackground(ctx context.Context) context.Context {
	if ctx == nil {
		return context.Background()
	}
	return ctx
}
