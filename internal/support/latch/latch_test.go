package latch

import (
	"context"
	"io"
	"testing"
)

// These tests check what a Latch assumes about package context.

func TestThisGoTakesAContextsEndFromItsParent(t *testing.T) {
	var l Latch
	ctx := l.Context()
	if l.notify == nil {
		t.Fatal("context.WithCancel no longer calls its parent's AfterFunc method: a Latch cannot end its context")
	}
	child, cancel := context.WithCancel(ctx)
	defer cancel()

	l.Trip(context.DeadlineExceeded, io.EOF)
	l.Trip(context.Canceled, io.ErrClosedPipe)
	for _, ctx := range []context.Context{ctx, child} {
		if err, cause := ctx.Err(), context.Cause(ctx); err != context.DeadlineExceeded || cause != io.EOF {
			t.Errorf("a context no longer takes its parent's first error and cause at once: it has %v and %v", err, cause)
		}
	}
}

func TestThisGoFindsItsOwnContextsByAKey(t *testing.T) {
	type other struct{}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	if found := context.WithValue(ctx, other{}, 1).Value(StandardKey); found != ctx {
		t.Errorf("StandardKey gives %v: abort.Any would take every context for opaque, and Signals would lose their causes", found)
	}
	if found := context.WithoutCancel(ctx).Value(StandardKey); found != nil {
		t.Errorf("StandardKey reaches through WithoutCancel, to %v", found)
	}
}
