package abort_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/heddle-go/heddle/abort"
)

// A counted context notes each question that it is asked.
type counted struct {
	context.Context
	asked *int
}

func (c counted) Err() error        { *c.asked++; return c.Context.Err() }
func (c counted) Value(key any) any { *c.asked++; return c.Context.Value(key) }

// ladder nests Anys over base so that 2^depth paths lead to it.
func ladder(base context.Context, depth int, side func() context.Context) *abort.Signal {
	s := abort.Any(base)
	for range depth {
		s = abort.Any(s, abort.Any(s, side()))
	}
	return s
}

func TestNestIsWalkedOnceWhateverItsPaths(t *testing.T) {
	asked := 0
	top := ladder(counted{context.Background(), &asked}, 12, func() context.Context { return abort.NewController().Signal() })
	asked = 0
	if top.Err() != nil || top.Value("absent") != nil || asked > 8 {
		t.Errorf("the base was asked %d times", asked)
	}
}

func TestChainIsNotWalkedWhileItsRootsAreLive(t *testing.T) {
	asked, shutdown := 0, abort.NewController()
	s := abort.Any(t.Context())
	for range 1000 {
		s = abort.Any(s, counted{context.Background(), &asked}, shutdown.Signal(), abort.Timeout(time.Hour))
	}
	if asked > 5000 {
		t.Errorf("building a chain of 1000 asked %d questions", asked)
	}
	shutdown.Abort("enough")
	if s.Reason() != "enough" {
		t.Errorf("the reason is %q", s.Reason())
	}
}

func TestNestReflectsAnyInputAtOnce(t *testing.T) {
	type key struct{}
	errWhy := errors.New("why")
	for _, depth := range []int{1, 3, 60} { // with few roots, and with many
		for _, how := range []string{"context", "controller", "timeout"} {
			t.Run(fmt.Sprint(how, depth), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					ctx, cancel := context.WithCancelCause(context.WithValue(t.Context(), key{}, "v"))
					defer cancel(nil)
					c := abort.NewController()
					base := abort.Any(c.Signal(), abort.Timeout(time.Second), ctx)
					top := ladder(base, depth, func() context.Context { return abort.NewController().Signal() })
					if top.Err() != nil || top.Value(key{}) != "v" {
						t.Fatalf("at first, Err is %v and the value %v", top.Err(), top.Value(key{}))
					}
					want := errWhy
					switch how {
					case "context":
						cancel(errWhy)
					case "controller":
						c.AbortCause(errWhy)
					default:
						time.Sleep(time.Second)
						want = context.DeadlineExceeded
					}
					if err := abort.Check(top); !errors.Is(err, want) {
						t.Errorf("got %v, want %v", err, want)
					}
				})
			})
		}
	}
}

func TestAskingALiveNestAllocatesNothing(t *testing.T) {
	top := ladder(t.Context(), 3, func() context.Context { return abort.Timeout(time.Hour) })
	if n := testing.AllocsPerRun(100, func() { _ = top.Err() }); n != 0 {
		t.Errorf("Err allocates %v times", n)
	}
}

// A hooked context calls a function whenever it is asked for its error.
type hooked struct {
	context.Context
	hook *func()
}

func (h hooked) Err() error {
	(*h.hook)()
	return h.Context.Err()
}

func TestAbortInProgressDoesNotOvertakeAnEarlierEnd(t *testing.T) {
	hook := func() {}
	late := abort.NewController()
	first := abort.Any(late.Signal(), hooked{context.Background(), &hook}) // the abort comes here first
	early, cancel := context.WithCancel(t.Context())
	s := abort.Any(late.Signal(), opaque{early})
	cancel()

	var midway string
	hook = func() { midway = s.Reason() }
	late.Abort("late")
	if midway != context.Canceled.Error() || first.Reason() != "late" {
		t.Errorf("the reasons are %q and %q", midway, first.Reason())
	}
}
