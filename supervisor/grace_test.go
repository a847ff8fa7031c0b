package supervisor_test

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"testing"

	"github.com/heddle-go/heddle/supervisor"
	"github.com/heddle-go/heddle/task"
)

func TestGraceStopsChildrenNormallyUntilItsDeadline(t *testing.T) {
	inBubble(t, func(b *bench) {
		slow := func(id string) supervisor.Child {
			return supervisor.Func(id, func(ctx context.Context) error {
				<-ctx.Done()
				b.note(id + ": " + context.Cause(ctx).Error())
				return task.Sleep(supervisor.StopContext(ctx), 2*second)
			})
		}
		sup := b.start(supervisor.Spec{}, slow("a"), slow("b"), slow("c"))
		b.scope.Cancel("terminated")
		b.is(b.scope.Close())
		b.is(sup.Err())
		b.expect("0s c: stopped by its supervisor, 2s b: stopped by its supervisor, 4s a: terminated")
		for _, c := range sup.Children() {
			b.is(c.LastErr) // the end of the grace period cut no cleanup short
		}
	}, task.Grace(3*second))
}

func TestPanicValueIsLoggedWithinBounds(t *testing.T) {
	inBubble(t, func(b *bench) {
		itself := map[string]any{}
		itself["again"] = itself
		err := supervisor.Run(b.scope.Context(), supervisor.Spec{Children: []supervisor.Child{
			supervisor.Func("a", func(context.Context) error { panic(itself) }),
		}})
		if !errors.Is(err, supervisor.ErrTooManyRestarts) || len(err.Error()) > 1<<16 {
			b.Errorf("the error has %d bytes", len(err.Error()))
		}
	}, task.Logger(slog.New(slog.NewTextHandler(io.Discard, nil))))
}
