// Package latch makes a standard context that can be ended with either of the
// two context errors and any cause.
//
// A hand-written context will not do for that: context.Cause sees only the
// standard kind, and children of any other kind cost a goroutine each once a
// WithValue lies between. But a standard context can be cancelled only with
// context.Canceled, unless it takes its error from its parent. So a Latch poses
// as the parent, and keeps the function by which a parent reports its end.
//
// Package context does not promise all of that. This package's tests fail if a
// release of Go changes it.
package latch

import (
	"context"
	"sync/atomic"
	"time"
)

// A Latch ends one context. Call Context once, before Trip.
type Latch struct {
	notify func()                 // makes the context take its parent's end
	end    atomic.Pointer[ending] // nil until Trip; set once
}

type ending struct {
	err error

	// withCause is a cancelled standard context, in which context.Cause finds
	// the cause.
	withCause context.Context
}

// Context returns the context that l ends. It has no values and no deadline.
func (l *Latch) Context() context.Context {
	ctx, cancel := context.WithCancel((*parent)(l))
	_ = cancel // there is nothing to release: only l knows of ctx
	return ctx
}

// Trip ends the context, and those derived from it, before it returns. Only the
// first call's err and cause count.
func (l *Latch) Trip(err, cause error) {
	if l.end.Load() == nil {
		withCause, cancel := context.WithCancelCause(context.Background())
		cancel(cause)
		l.end.CompareAndSwap(nil, &ending{err, withCause})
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
		return end.withCause.Value(key)
	}
	return nil
}

// AfterFunc is what context.WithCancel calls, in place of starting a goroutine.
func (p *parent) AfterFunc(f func()) (stop func() bool) {
	p.notify = f
	return func() bool { return false }
}

// StandardKey is the key under which package context looks for the nearest
// cancellable context of its own. The key is not exported there, so it is learnt
// by watching what context.Cause asks for.
var StandardKey = func() any {
	spy := &keySpy{Context: context.Background(), key: new(int)}
	_ = context.Cause(spy)
	return spy.key
}()

// A keySpy is an ended context that keeps the last key that it was asked for.
type keySpy struct {
	context.Context
	key any
}

func (s *keySpy) Err() error { return context.Canceled }

func (s *keySpy) Value(key any) any {
	s.key = key
	return nil
}
