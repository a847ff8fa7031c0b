package owner

import (
	"context"
	"log/slog"
	"slices"
	"sync"

	"github.com/heddle-go/heddle/internal/container/list"
	"github.com/heddle-go/heddle/internal/hook/observe"
)

// Env is what work inherits through its context. It never changes, and a nil
// *Env is the default.
type Env struct {
	logger    *slog.Logger
	observers []observe.Observer
}

// Logger returns the inherited logger.
func (e *Env) Logger() *slog.Logger {
	if e == nil || e.logger == nil {
		return slog.Default()
	}
	return e.logger
}

// Observers returns the inherited observers, outermost first.
func (e *Env) Observers() []observe.Observer {
	if e == nil {
		return nil
	}
	return e.observers
}

// With returns e with the logger and observers of c.
func (e *Env) With(c *Config) *Env {
	if c.Logger == nil && c.Observers == nil {
		return e
	}
	next := &Env{logger: c.Logger, observers: slices.Concat(e.Observers(), c.Observers)}
	if next.logger == nil && e != nil {
		next.logger = e.logger
	}
	return next
}

// EnvOf returns what work started with ctx inherits.
func EnvOf(ctx context.Context) *Env {
	if b, ok := ctx.Value(BranchKey{}).(*Branch); ok {
		return b.Env
	}
	return nil
}

// BranchKey is the context key of the nearest *Branch.
type BranchKey struct{}

// A Branch is a place in the tree from which scopes hang: those opened with a
// context whose value for BranchKey it is.
type Branch struct {
	Env *Env // fixed before the Branch is shared

	parent *Branch                      // nil at a root; fixed by Inherit
	link   list.Element[observe.Source] // in parent.children; guarded by parent.mu

	mu       sync.Mutex                // guards children; no other lock is taken under it
	children list.List[observe.Source] // oldest first
}

// Attach hangs b, described by self, from the nearest branch of ctx, if there
// is one, and inherits its Env. A Branch that its parent lists by other means
// need not be attached, only given an Env.
func (b *Branch) Attach(ctx context.Context, self observe.Source) {
	b.Inherit(ctx)
	b.Hang(self)
}

// Inherit is the first half of Attach: it finds the parent, and takes its Env.
func (b *Branch) Inherit(ctx context.Context) {
	b.parent, _ = ctx.Value(BranchKey{}).(*Branch)
	if b.parent != nil {
		b.Env = b.parent.Env
	}
}

// IsRoot reports whether Inherit found no parent.
func (b *Branch) IsRoot() bool { return b.parent == nil }

// Hang is the second half of Attach. From then on self may be described.
func (b *Branch) Hang(self observe.Source) {
	if p := b.parent; p != nil {
		b.link.Value = self
		p.mu.Lock()
		p.children.PushBack(&b.link)
		p.mu.Unlock()
	}
}

// Detach takes b out of the tree.
func (b *Branch) Detach() {
	if p := b.parent; p != nil {
		p.mu.Lock()
		p.children.Remove(&b.link)
		p.mu.Unlock()
	}
}

// Children appends what hangs from b to dst, oldest first.
func (b *Branch) Children(dst []observe.Source) []observe.Source {
	b.mu.Lock()
	defer b.mu.Unlock()
	for e := range b.children.All() {
		dst = append(dst, e.Value)
	}
	return dst
}
