package supervisor_test

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/heddle-go/heddle/internal/hook/observe"
	"github.com/heddle-go/heddle/internal/hook/owner"
	"github.com/heddle-go/heddle/supervisor"
	"github.com/heddle-go/heddle/task"
)

func draw(src observe.Source) string {
	n := src.Describe()
	text := n.Label
	if s := n.Supervisor; s != nil {
		text += fmt.Sprintf("[%s, %d]", s.Strategy, s.Restarts)
	} else if c := n.Child; c != nil {
		text += fmt.Sprintf("<%v %v %d %v>", c.Running, c.Stuck, c.Restarts, c.LastErr != nil)
	}
	for _, c := range n.Children {
		text += "(" + draw(c) + ")"
	}
	return text
}

func TestTreeShowsSupervisors(t *testing.T) {
	inBubble(t, func(b *bench) {
		exit := make(chan error)
		scoped := supervisor.Func("b", func(ctx context.Context) error {
			return task.Run(ctx, func(s *task.Scope) error { return idle(s.Context()) }, task.Label("inner"))
		})
		sup := b.start(supervisor.Spec{Label: "top"},
			b.child("a", exit), tree("sub", supervisor.Spec{Strategy: supervisor.RestForOne}, scoped), b.deaf("c"))
		b.scope.Go(func(ctx context.Context) error { return supervisor.Run(ctx, supervisor.Spec{Label: "run"}) })
		exit <- errBoom
		synctest.Wait()
		b.isStuck(sup.Terminate(b.Context(), "c"), "c", 6*second)
		root := owner.Of(b.scope.Context())
		want := "(top[one for one, 1](a<true false 1 true>)" +
			"(sub<true false 0 false>(sub[rest for one, 0](b<true false 0 false>(inner))))" +
			"(c<true true 0 true>))(run[one for one, 0])"
		if got := draw(root); got != want {
			b.Errorf("tree is\n%s\nwant\n%s", got, want)
		}
		b.scope.Cancel("")
		b.isStuck(b.scope.Close(), "c", 6*second)
		if got := draw(root); got != "" {
			b.Errorf("afterwards the tree is %s", got)
		}
	})
}

type restartObserver struct {
	observe.Nop
	seen *journal
}

func (o restartObserver) Restart(supervisor, child string, err error) {
	o.seen.add(fmt.Sprint(supervisor, " ", child, " ", err))
}

func TestRestartsAreObservedAndLogged(t *testing.T) {
	var seen journal
	var log bytes.Buffer
	inBubble(t, func(b *bench) {
		exit := make(chan error)
		failing := supervisor.Func("b", func(ctx context.Context) error { <-ctx.Done(); panic(ctx.Err()) })
		b.start(supervisor.Spec{}, tree("sub", supervisor.Spec{Strategy: supervisor.OneForAll}, b.child("a", exit), failing))
		exit <- errBoom
		synctest.Wait()
	}, task.Logger(slog.New(slog.NewTextHandler(&log, nil))),
		func(c *owner.Config) { c.Observers = append(c.Observers, restartObserver{seen: &seen}) })

	if got := seen.take(); len(got) != 2 || got[0] != "sub a boom" || !strings.HasPrefix(got[1], "sub b panic:") {
		t.Errorf("observed %q", got)
	}
	for _, want := range []string{`"child crashed" supervisor=sub child=a err=boom`, `"child failed while stopping" supervisor=sub child=b`} {
		if !strings.Contains(log.String(), want) {
			t.Errorf("the log lacks %s:\n%s", want, &log)
		}
	}
}
