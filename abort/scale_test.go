package abort_test

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/heddle-go/heddle/abort"
)

// wrappers are what may lie between one Any and the next.
var wrappers = map[string]func(*testing.T, context.Context) context.Context{
	"nothing": func(_ *testing.T, ctx context.Context) context.Context { return ctx },
	"WithValue": func(_ *testing.T, ctx context.Context) context.Context {
		return context.WithValue(ctx, key("other"), 1)
	},
	"WithoutCancel": func(_ *testing.T, ctx context.Context) context.Context {
		return context.WithoutCancel(ctx)
	},
	"WithCancel": func(t *testing.T, ctx context.Context) context.Context {
		ctx, cancel := context.WithCancel(ctx)
		t.Cleanup(cancel)
		return ctx
	},
	"a type of the user's": func(_ *testing.T, ctx context.Context) context.Context {
		return struct{ context.Context }{ctx}
	},
}

// watched is an input that can end, and that counts the calls of its Err.
type watched struct {
	context.Context
	asked *atomic.Int64
}

func (w watched) Err() error {
	w.asked.Add(1)
	return w.Context.Err()
}

// Work that grew with the square of this length would outlast the test's timeout.
func TestLongChainOverDistinctControllers(t *testing.T) {
	const n = 20_000
	for _, between := range []string{"nothing", "WithValue"} {
		base := context.WithValue(t.Context(), key("base"), "found")
		controllers := make([]abort.Controller, n)
		chain := make([]*abort.Signal, n)
		last := base
		for i := range chain {
			s := abort.Any(last, controllers[i].Signal())
			if _, ok := s.Deadline(); ok || s.Err() != nil || isClosed(s.Done()) {
				t.Fatalf("link %d has an end", i)
			}
			if between == "nothing" && (s.Value(key("none")) != nil || s.Value(key("base")) != "found") {
				t.Fatalf("link %d has the wrong values", i)
			}
			chain[i], last = s, wrappers[between](t, s)
		}
		for i := n - 1; i >= n/2; i-- {
			controllers[i].Abort("own")
		}
		controllers[0].Abort("first")
		wantEnded(t, chain[n/2-1], context.Canceled, "first")
		wantEnded(t, chain[n-1], context.Canceled, "own")
	}
}

func TestBuildingAChainOverDistinctContextsAsksEachAFewTimes(t *testing.T) {
	const n = 1000
	var asked atomic.Int64
	var cancels []context.CancelFunc
	s := abort.Any()
	for range n {
		ctx, cancel := context.WithCancel(t.Context())
		cancels = append(cancels, cancel)
		s = abort.Any(s, watched{ctx, &asked})
	}
	if asked.Load() > 40*n {
		t.Errorf("they were asked %d times", asked.Load())
	}
	cancels[0]()
	wantEnded(t, s, context.Canceled, "context canceled")
}

func TestAnUnnoticedDeadlineIsLookedForOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const n = 1000
		var asked atomic.Int64
		chain := []*abort.Signal{abort.Any(abort.Timeout(ms), watched{t.Context(), &asked})}
		for i := range n {
			chain = append(chain, abort.Any(chain[i], abort.NewController().Signal()))
		}
		time.Sleep(ms)
		asked.Store(0)
		for i := n; i >= 0; i-- {
			wantEnded(t, chain[i], context.DeadlineExceeded, "timed out after 1 ms")
		}
		if asked.Load() > 10 {
			t.Errorf("the base was asked %d times", asked.Load())
		}
	})
}

func TestUnusedChainIsCollectedInAFewCycles(t *testing.T) {
	for _, between := range []string{"nothing", "WithValue"} {
		controllers := make([]abort.Controller, 500)
		bottom := func() weak.Pointer[[64]byte] {
			held := new([64]byte)
			ctx, cancel := context.WithCancel(context.WithValue(context.Background(), key("held"), held))
			_ = cancel // the chain is to be collected while all its inputs are live
			for i := range controllers {
				ctx = wrappers[between](t, abort.Any(ctx, controllers[i].Signal()))
			}
			return weak.Make(held)
		}()
		collect()
		if bottom.Value() != nil {
			t.Errorf("with %s between its links, the chain is still held", between)
		}
		runtime.KeepAlive(controllers)
	}
}

func TestChainWorksOnceOnlyItsLastLinkIsHeld(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	s := abort.Any(ctx)
	for range 20 {
		s = abort.Any(s, abort.NewController().Signal())
	}
	done := s.Done()
	collect()
	cancel()
	<-done
}

func TestMissingValueThroughSharedAncestors(t *testing.T) {
	for between, wrap := range wrappers {
		t.Run(between, func(t *testing.T) {
			top := context.WithValue(t.Context(), key("base"), "found")
			for range 60 {
				top = abort.Any(wrap(t, top), wrap(t, top))
			}
			top = abort.Any(top, context.WithValue(t.Context(), key("last"), "found"))
			var wg sync.WaitGroup
			for i := range 8 {
				wg.Go(func() {
					missing := top.Value(key(fmt.Sprint(i % 2)))
					if missing != nil || top.Value(key("base")) != "found" || top.Value(key("last")) != "found" || top.Err() != nil {
						t.Error("wrong values")
					}
				})
			}
			wg.Wait()
		})
	}
}

// mutable gains values as it goes, as the contexts of some web frameworks do.
type mutable struct {
	context.Context
	values map[key]any
}

func (m mutable) Value(k any) any {
	name, _ := k.(key)
	return m.values[name]
}

func TestAMissIsNotRemembered(t *testing.T) {
	base := mutable{context.Background(), map[key]any{}}
	var top context.Context = base
	for range 40 {
		top = abort.Any(context.WithValue(top, key("left"), 1), top)
	}
	if top.Value(key("late")) != nil {
		t.Fatal("found too early")
	}
	base.values["late"] = "found"
	if top.Value(key("late")) != "found" {
		t.Error("not found")
	}
}

func TestChainReflectsAnAbortThatIsStillInProgress(t *testing.T) {
	for range 50 {
		c := abort.NewController()
		s := c.Signal()
		for range 200 {
			s = abort.Any(s, abort.NewController().Signal())
		}
		var wg sync.WaitGroup
		wg.Go(func() { c.Abort("now") })
		for !c.Signal().Aborted() {
			runtime.Gosched()
		}
		if !s.Aborted() {
			t.Fatal("the controller has aborted, and the end of the chain has not")
		}
		wg.Wait()
	}
}
