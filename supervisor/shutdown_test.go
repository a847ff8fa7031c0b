package supervisor_test

import (
	"context"
	"errors"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/heddle-go/heddle/abort"
	"github.com/heddle-go/heddle/supervisor"
	"github.com/heddle-go/heddle/task"
)

// lingering uses all the time that it is given to stop.
func (b *bench) lingering(id string, shutdown time.Duration) supervisor.Child {
	c := supervisor.Func(id, func(ctx context.Context) error {
		stop, cancel := context.WithCancel(supervisor.StopContext(ctx))
		defer cancel()
		<-ctx.Done()
		b.note("stop " + id)
		<-stop.Done()
		if d, ok := stop.Deadline(); !ok || d.After(time.Now()) || stop.Err() != context.DeadlineExceeded {
			b.Errorf("%s: deadline is %v, %v, and error %v", id, d, ok, stop.Err())
		}
		return nil
	})
	c.Shutdown = shutdown
	return c
}

func tree(id string, spec supervisor.Spec, children ...supervisor.Child) supervisor.Child {
	spec.Children = children
	return supervisor.Supervised(id, spec)
}

func TestChildrenStopOneAtATimeHoweverItEnds(t *testing.T) {
	for _, how := range []string{"Stop", "Close", "Cancel", "Run"} {
		inBubble(t, func(b *bench) {
			children := []supervisor.Child{b.lingering("a", second), b.lingering("b", 0), b.lingering("c", 2*second)}
			switch how {
			case "Stop":
				b.is(b.start(supervisor.Spec{}, children...).Stop(b.Context()))
			case "Run":
				ctx, cancel := context.WithCancel(b.Context())
				go func() { synctest.Wait(); cancel() }()
				b.is(supervisor.Run(ctx, supervisor.Spec{Children: children}))
			default:
				if b.start(supervisor.Spec{}, children...); how == "Cancel" {
					b.scope.Cancel("")
					b.expect("") // a service outlasts the scope's tasks
				}
				b.is(b.scope.Close())
			}
			b.note("down")
			b.expect("0s stop c, 2s stop b, 7s stop a, 8s down")
		})
	}
}

func TestStuckChildDoesNotBlockTheOthersShutdown(t *testing.T) {
	inBubble(t, func(b *bench) {
		sup := b.start(supervisor.Spec{}, b.child("a", nil), b.deaf("b"), b.child("c", nil))
		b.take()
		b.is(sup.Stop(abort.Timeout(second)), context.DeadlineExceeded)
		b.is(sup.Err())
		b.isStuck(sup.Wait(b.Context()), "b", 6*second)
		b.expect("0s stop c, 6s stop a")
		b.isStuck(b.scope.Close(), "b", 6*second)
	})
}

func TestSpecShutdownCapsTheWholeTree(t *testing.T) {
	inBubble(t, func(b *bench) {
		sup := b.start(supervisor.Spec{Shutdown: 3 * second},
			b.lingering("a", supervisor.Forever),
			tree("mid", supervisor.Spec{}, tree("low", supervisor.Spec{}, b.lingering("b", 0), b.deaf("c"), b.lingering("d", hour))),
			b.lingering("e", 2*second))
		err := sup.Stop(b.Context())
		b.isStuck(err, "c", second)
		if strings.Count(err.Error(), "is stuck") != 1 {
			b.Errorf("error is %q", err)
		}
		b.note("down")
		b.expect("0s stop e, 2s stop d, 4s stop b, 4s stop a, 4s down")
	})
}

func TestCapReachesASubtreeThatIsAlreadyStopping(t *testing.T) {
	inBubble(t, func(b *bench) {
		exit := make(chan error)
		sup := b.start(supervisor.Spec{Shutdown: second},
			tree("sub", supervisor.Spec{Tolerance: supervisor.Tolerance{Within: hour}}, b.lingering("a", supervisor.Forever), b.child("b", exit)))
		exit <- errBoom
		time.Sleep(hour)
		b.is(sup.Stop(b.Context()))
		b.note("down")
		b.expect("0s start b, 0s stop a, 1h0m1s down")
	})
}

func TestSubtreeHasNoDeadlineOfItsOwn(t *testing.T) {
	inBubble(t, func(b *bench) {
		b.is(b.start(supervisor.Spec{}, tree("sub", supervisor.Spec{}, b.lingering("a", hour))).Stop(b.Context()))
		b.note("down")
		b.expect("0s stop a, 1h0m0s down")
	})
}

func TestNothingRunsBesideAStuckChild(t *testing.T) {
	none := supervisor.Spec{Tolerance: supervisor.Tolerance{Within: hour}}
	for name, build := range map[string]func(stuck, crashing supervisor.Child) *supervisor.Spec{
		"sibling": func(stuck, crashing supervisor.Child) *supervisor.Spec {
			return &supervisor.Spec{Strategy: supervisor.OneForAll, Children: []supervisor.Child{crashing, stuck}}
		},
		"sibling subtree": func(stuck, crashing supervisor.Child) *supervisor.Spec {
			return &supervisor.Spec{Strategy: supervisor.OneForAll, Children: []supervisor.Child{tree("sub", none, stuck), crashing}}
		},
		"escalation": func(stuck, crashing supervisor.Child) *supervisor.Spec {
			return &supervisor.Spec{Backoff: supervisor.Backoff{Min: hour},
				Children: []supervisor.Child{tree("mid", supervisor.Spec{}, tree("low", none, stuck, crashing))}}
		},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(b *bench) {
				stuck := supervisor.Func("stuck", func(context.Context) error { b.note("start"); <-b.release; return nil })
				crashing := supervisor.Func("crashing", func(context.Context) error { time.Sleep(second); return errBoom })
				b.isStuck(supervisor.Run(b.scope.Context(), *build(stuck, crashing)), "stuck", 6*second)
				b.note("down")
				b.expect("0s start, 7s down")
			})
		})
	}
}

func TestStuckChildIsRestartableOnceItReturns(t *testing.T) {
	inBubble(t, func(b *bench) {
		ctx, free := b.Context(), make(chan struct{})
		c := supervisor.Func("a", func(ctx context.Context) error { <-free; return idle(ctx) })
		sup := b.start(supervisor.Spec{}, c)
		b.isStuck(sup.Terminate(ctx, "a"), "a", 6*second)
		b.is(sup.Restart(ctx, "a"), supervisor.ErrRunning)
		b.is(sup.Delete(ctx, "a"), supervisor.ErrRunning)
		b.is(sup.Add(ctx, c), supervisor.ErrAlreadyStarted)
		close(free)
		b.lists(sup, "a:stopped")
		b.is(sup.Restart(ctx, "a"))
		b.is(sup.Stop(ctx))
	})
}

func TestOnlyRunReturnsErrorsOfStopping(t *testing.T) {
	inBubble(t, func(b *bench) {
		failing := supervisor.Func("a", func(ctx context.Context) error { <-ctx.Done(); return errBoom })
		spec := supervisor.Spec{Children: []supervisor.Child{tree("sub", supervisor.Spec{}, failing), b.child("b", nil)}}
		b.is(supervisor.Run(abort.Any(b.scope.Context(), abort.Timeout(second)), spec), errBoom)

		sup := b.start(spec, spec.Children...)
		b.is(sup.Terminate(b.Context(), "sub"))
		b.is(sup.Restart(b.Context(), "sub"))
		b.is(sup.Stop(b.Context()))
		b.is(b.scope.Close())
	})
}

func TestStopContext(t *testing.T) {
	type key struct{}
	inBubble(t, func(b *bench) {
		if supervisor.StopContext(b.Context()) != b.Context() {
			b.Error("a context that is no child's was changed")
		}
		var stop context.Context
		sup := b.start(supervisor.Spec{}, supervisor.Func("a", func(ctx context.Context) error {
			<-ctx.Done()
			stop = supervisor.StopContext(context.WithValue(ctx, key{}, 1))
			if d, _ := stop.Deadline(); stop.Err() != nil || time.Until(d) != 5*second || stop.Value(key{}) != 1 {
				b.Errorf("error %v, deadline %v, value %v", stop.Err(), d, stop.Value(key{}))
			}
			return nil
		}))
		b.is(sup.Stop(b.Context()))
		b.is(stop.Err(), context.Canceled)
	})
}

func TestFailureToStopIsNotTakenForTheCancellation(t *testing.T) {
	inBubble(t, func(b *bench) {
		run := func(stop func(ctx context.Context) error) error {
			ctx, cancel := context.WithTimeout(b.scope.Context(), second)
			defer cancel()
			child := supervisor.Func("a", func(ctx context.Context) error { <-ctx.Done(); return stop(ctx) })
			tree := supervisor.Supervised("tree", supervisor.Spec{Children: []supervisor.Child{child}})
			return supervisor.Run(ctx, supervisor.Spec{Children: []supervisor.Child{tree}})
		}
		b.is(run(context.Cause))
		b.is(run(func(ctx context.Context) error { return errors.Join(ctx.Err(), errBoom) }), errBoom)
		b.is(run(func(ctx context.Context) error { return task.Sleep(supervisor.StopContext(ctx), hour) }), context.DeadlineExceeded)
	})
}

func TestWaitWithTheScopesContextSeesTheEndThatCancelledIt(t *testing.T) {
	for range 300 {
		_ = task.Run(t.Context(), func(s *task.Scope) error {
			for range 200 { // these keep the cancellation busy
				_, cancel := context.WithCancel(s.Context())
				defer cancel()
			}
			sup, err := supervisor.Start(s, supervisor.Spec{
				Tolerance: supervisor.Tolerance{Within: hour},
				Children:  []supervisor.Child{supervisor.Func("a", func(context.Context) error { return errBoom })},
			})
			if err != nil {
				t.Fatal(err)
			}
			for s.Context().Err() == nil {
				runtime.Gosched()
			}
			if err := sup.Wait(s.Context()); err != sup.Err() || !errors.Is(err, supervisor.ErrTooManyRestarts) {
				t.Fatalf("Wait returned %#v, and Err %v", err, sup.Err())
			}
			return nil
		}, quiet)
	}
}
