// Package latch makes a standard context that can be ended with either of the
// two context errors and any cause.
//
// A hand-written context will not do for that: context.Cause sees only the
// standard kind, and children of any other kind cost a goroutine each once a
// WithValue lies between. But a standard context can be cancelled only with
// context.Canceled, unless it takes its error from its parent. So a Latch poses
// as the parent, and keeps the function by which a parent reports its end.
package latch

import (
	"context"
	"sync/atomic"
	"time"
)

// A Latch ends one context. Call Context once, before Trip.
type Latch struct {
	values context.Context
	notify func()
	end    atomic.Pointer[ending]
}

type ending struct {
	err    error
	values context.Context // cancelled, so that context.Cause finds the cause in it
}

// Context returns the context that l ends. It takes nothing from values but
// its values.
func (l *Latch) Context(values context.Context) context.Context {
	l.values = values
	ctx, cancel := context.WithCancel((*parent)(l))
	_ = cancel // there is nothing to release: only l knows of ctx
	return ctx
}

// Trip ends the context, and those derived from it, before it returns. Only the
// first call's err and cause count.
func (l *Latch) Trip(err, cause error) {
	if l.end.Load() == nil {
		values, cancel := context.WithCancelCause(context.WithoutCancel(l.values))
		cancel(cause)
		l.end.CompareAndSwap(nil, &ending{err, values})
	}
	l.notify()
}

// parent is a Latch as package context sees it.
type parent Latch

// never only has to be non-nil, to say that a parent can end. Nothing waits on it.
var never = make(chan struct{})

func (p *parent) Deadline() (time.Time, bool) { return time.Time{}, false }
func (p *parent) Done() <-chan struct{}       { return never }

func (p *parent) Err() error {
	if end := p.end.Load(); end != nil {
		return end.err
	}
	return nil
}

func (p *parent) Value(key any) any {
	if end := p.end.Load(); end != nil {
		return end.values.Value(key)
	}
	return p.values.Value(key)
}

func (p *parent) AfterFunc(f func()) (stop func() bool) {
	p.notify = f
	return func() bool { return false }
}
