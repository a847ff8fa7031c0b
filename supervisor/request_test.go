package supervisor_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/heddle-go/heddle/abort"
	"github.com/heddle-go/heddle/supervisor"
)

func (b *bench) slow(id string, startup time.Duration) supervisor.Child {
	return supervisor.Child{ID: id, Run: func(ctx context.Context, ready func()) error {
		defer time.AfterFunc(startup, ready).Stop()
		return b.child(id, nil).Run(ctx, func() {})
	}}
}

func TestRequestsTakeTurns(t *testing.T) {
	inBubble(t, func(b *bench) {
		sup := b.start(supervisor.Spec{})
		go func() { b.is(sup.Add(b.Context(), b.slow("a", 2*second))) }()
		b.lists(sup, "")
		b.is(sup.Add(abort.Timeout(second), b.child("never", nil)), context.DeadlineExceeded)
		b.is(sup.Add(b.Context(), b.child("b", nil)))
		b.expect("0s start a, 2s start b")
		b.lists(sup, "a:running b:running")
	})
}

func TestInterruptedAddLeavesNothing(t *testing.T) {
	inBubble(t, func(b *bench) {
		sup := b.start(supervisor.Spec{})
		b.is(sup.Add(abort.Timeout(second), b.slow("a", hour)), context.DeadlineExceeded)

		time.AfterFunc(second, func() { b.is(sup.Terminate(context.Background(), "a")) })
		b.is(sup.Add(b.Context(), b.slow("a", hour)), context.Canceled)
		b.lists(sup, "")

		time.AfterFunc(second, func() { b.is(sup.Stop(context.Background())) })
		b.is(sup.Add(b.Context(), b.slow("a", hour)), supervisor.ErrStopped)
		b.expect("0s start a, 1s stop a, 1s start a, 2s stop a, 2s start a, 3s stop a")
	})
}

func TestChildMayCallItsSupervisor(t *testing.T) {
	own := func(ctx context.Context) context.Context { return supervisor.StopContext(ctx) }
	foreign := func(context.Context) context.Context { return context.Background() }
	for _, c := range []struct {
		with     func(context.Context) context.Context
		subtree  bool
		expected string
	}{
		{own, false, "0s start x, 0s stop x"},
		{own, true, "0s start x, 0s stop x"},
		{foreign, false, "1m0s start x, 2m0s stop x"},
	} {
		inBubble(t, func(b *bench) {
			sup := b.start(supervisor.Spec{})
			manager := supervisor.Child{ID: "m", Shutdown: supervisor.Forever, Run: func(ctx context.Context, ready func()) error {
				b.is(sup.Add(c.with(ctx), b.child("x", nil)))
				b.lists(sup, "x:running")
				ready()
				<-ctx.Done()
				b.is(sup.Terminate(c.with(ctx), "x"))
				b.is(sup.Delete(c.with(ctx), "x"))
				return nil
			}}
			if c.subtree {
				manager = tree("m", supervisor.Spec{}, manager)
			}
			b.is(sup.Add(b.Context(), manager))
			b.is(sup.Terminate(b.Context(), "m"))
			b.expect(c.expected)
			b.lists(sup, "m:stopped")
		})
	}
}

func TestChildMayEndItselfOrItsSupervisor(t *testing.T) {
	inBubble(t, func(b *bench) {
		sup := b.start(supervisor.Spec{})
		b.is(sup.Add(b.Context(), supervisor.Func("a", func(ctx context.Context) error { return sup.Terminate(ctx, "a") })))
		b.lists(sup, "a:stopped")
		b.is(sup.Add(b.Context(), supervisor.Func("b", func(ctx context.Context) error {
			b.is(sup.Stop(ctx))
			b.is(sup.Restart(context.Background(), "a"), supervisor.ErrStopped)
			return nil
		})))
		synctest.Wait()
		if !isDone(sup) || sup.Err() != nil {
			b.Errorf("done is %v, with %v", isDone(sup), sup.Err())
		}
	})
}
