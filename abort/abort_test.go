package abort_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/heddle-go/heddle/abort"
)

const ms = time.Millisecond

type key string

func isClosed(ch <-chan struct{}) bool {
	select {
	case <-ch:
		return true
	default:
		return false
	}
}

func wantEnded(t *testing.T, ctx context.Context, err error, reason string) {
	t.Helper()
	if got := ctx.Err(); got != err || !isClosed(ctx.Done()) {
		t.Fatalf("Err is %v, want %v and Done closed", got, err)
	}
	cause := context.Cause(ctx)
	if cause.Error() != reason || abort.Check(ctx) != cause {
		t.Errorf("cause is %T %q, want a typed %q", cause, cause, reason)
	}
	if s, ok := ctx.(*abort.Signal); ok && (!s.Aborted() || s.Reason() != reason) {
		t.Errorf("Aborted is %v and Reason %q, want %q", s.Aborted(), s.Reason(), reason)
	}
}

func wantLive(t *testing.T, s *abort.Signal) {
	t.Helper()
	if s.Aborted() || s.Reason() != "" || s.Err() != nil || context.Cause(s) != nil || abort.Check(s) != nil {
		t.Fatalf("aborted early: %v", s)
	}
}

// opaque is a context that package context knows nothing about.
type opaque struct{ context.Context }

func (opaque) Value(any) any { return nil }

func TestFirstAbortCounts(t *testing.T) {
	for reason, do := range map[string]func(*abort.Controller){
		"enough":                     func(c *abort.Controller) { c.Abort("enough") },
		"This operation was aborted": func(c *abort.Controller) { c.Abort(""); c.AbortCause(nil) },
		"EOF":                        func(c *abort.Controller) { c.AbortCause(io.EOF) },
	} {
		c := abort.NewController()
		s := c.Signal()
		child, cancel := context.WithCancel(context.WithValue(s, key("k"), 1))
		wantLive(t, s)
		do(c)
		c.Abort("later")
		wantEnded(t, s, context.Canceled, reason)
		wantEnded(t, child, context.Canceled, reason)
		if c.Signal() != s || errors.Is(context.Cause(child), io.EOF) != (reason == "EOF") {
			t.Errorf("%s: another signal, or the wrong cause", reason)
		}
		cancel()
	}
}

func TestTimeoutAbortsAtItsDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		polled, waited := abort.Timeout(20*ms), abort.Timeout(20*ms)
		child, cancel := context.WithTimeout(context.WithValue(waited, key("k"), 1), time.Hour)
		defer cancel()
		if d, ok := child.Deadline(); !ok || time.Until(d) != 20*ms {
			t.Errorf("deadline is %v, %v", d, ok)
		}
		time.Sleep(20*ms - 1)
		wantLive(t, polled)
		wantLive(t, waited)
		<-child.Done()
		for _, ctx := range []context.Context{polled, waited, child} {
			wantEnded(t, ctx, context.DeadlineExceeded, "timed out after 20 ms")
		}
	})
}

func TestTimeoutExtremes(t *testing.T) {
	for _, d := range []time.Duration{0, -1, math.MinInt64} {
		s := abort.Timeout(d)
		if !isClosed(s.Done()) {
			t.Errorf("Timeout(%v) is not done at once", d)
		}
		wantEnded(t, s, context.DeadlineExceeded, "timed out after 0 ms")
	}
	s := abort.Timeout(math.MaxInt64)
	s.Done()
	wantLive(t, s)
}

func TestDerivedContextsCostNoGoroutine(t *testing.T) {
	before := runtime.NumGoroutine()
	for range 100 {
		for _, s := range []*abort.Signal{
			abort.NewController().Signal(), abort.Timeout(time.Hour), abort.Any(t.Context(), abort.Timeout(time.Hour)),
		} {
			_, cancel := context.WithCancel(context.WithValue(s, key("k"), 1))
			defer cancel()
		}
		defer runtime.KeepAlive(abort.Any(opaque{t.Context()})) // nobody is waiting for it
	}
	if n := runtime.NumGoroutine() - before; n > 10 {
		t.Errorf("%d more goroutines", n)
	}
}

// odd breaks the rule that Err is one of two values.
type odd struct{ context.Context }

func (odd) Err() error { return io.ErrClosedPipe }

func TestCheckMatchesErrAndCause(t *testing.T) {
	causes := []error{nil, io.EOF, context.Canceled, context.DeadlineExceeded, fmt.Errorf("x: %w", context.Canceled),
		&abort.Error{Reason: "r"}, &abort.TimeoutError{After: ms}, errors.Join(io.EOF, &abort.TimeoutError{})}
	for _, cause := range causes {
		cancelled, cancel := context.WithCancelCause(t.Context())
		cancel(cause)
		expired, stop := context.WithTimeoutCause(t.Context(), 0, cause)
		stop()
		for _, ctx := range []context.Context{
			cancelled, expired, odd{cancelled}, opaque{cancelled}, opaque{expired}, abort.Any(cancelled), abort.Any(expired),
		} {
			err, timedOut := abort.Check(ctx), ctx.Err() == context.DeadlineExceeded
			_, isTimeout := err.(*abort.TimeoutError)
			_, hasError := errors.AsType[*abort.Error](err)
			matchesCause := errors.Is(err, context.Cause(ctx)) || timedOut && context.Cause(ctx) == context.Canceled
			if !errors.Is(err, ctx.Err()) || !matchesCause || isTimeout != timedOut || !hasError ||
				timedOut && errors.Is(err, context.Canceled) {
				t.Errorf("%T ended by %v with cause %v: Check is %#v", ctx, ctx.Err(), cause, err)
			}
		}
	}
}

func TestSomeoneElsesDeadline(t *testing.T) {
	cause := &fs.PathError{Op: "read", Path: "f", Err: io.EOF}
	ctx, cancel := context.WithTimeoutCause(t.Context(), 0, cause)
	defer cancel()
	err := abort.Check(ctx).(*abort.TimeoutError)
	if found, _ := errors.AsType[*fs.PathError](err); err.After != 0 || found != cause || !errors.Is(err, io.EOF) {
		t.Errorf("got %#v", err)
	}
}

// ender returns an input for Any, a function that ends it, and the reason it will give.
func ender(kind string, after time.Duration) (ctx context.Context, end func(), reason string) {
	switch kind {
	case "controller", "nested":
		c := abort.NewController()
		ctx, reason = c.Signal(), fmt.Sprint(kind, after)
		if kind == "nested" {
			ctx = abort.Any(context.Background(), ctx)
		}
		return ctx, func() { c.Abort(reason) }, reason
	case "timeout":
		return abort.Timeout(after), func() {}, (&abort.TimeoutError{After: after}).Error()
	}
	ctx, cancel := context.WithCancelCause(context.Background())
	reason = fmt.Sprint(kind, after)
	return ctx, func() { cancel(errors.New(reason)) }, reason
}

func TestAnyHasTheFirstReason(t *testing.T) {
	kinds := []string{"controller", "nested", "timeout", "standard"}
	for _, a := range kinds {
		for _, b := range kinds {
			for mode := range 4 {
				synctest.Test(t, func(t *testing.T) {
					early, endEarly, reason := ender(a, ms)
					late, endLate, _ := ender(b, 2*ms)
					s := abort.Any(late, early)
					if mode&1 == 0 {
						s = abort.Any(early, late)
					}
					if mode&2 == 0 {
						s.Done()
					}
					wantLive(t, s)
					time.Sleep(ms)
					endEarly()
					if b == "timeout" || a == "standard" && b == "standard" {
						time.Sleep(ms)
					}
					endLate()
					if s.Reason() != reason {
						t.Errorf("%s, then %s, mode %d: reason is %q", a, b, mode, s.Reason())
					}
				})
			}
		}
	}
}

func TestAnyTakesEndedInputsInArgumentOrder(t *testing.T) {
	a, b := abort.NewController(), abort.NewController()
	expired := abort.Timeout(0)
	b.Abort("b")
	a.Abort("a")
	wantEnded(t, abort.Any(t.Context(), a.Signal(), b.Signal(), expired), context.Canceled, "a")
	wantEnded(t, abort.Any(expired, a.Signal()), context.DeadlineExceeded, "timed out after 0 ms")
}

func TestAnyReflectsAnInputAtOnce(t *testing.T) {
	for range 100 {
		ctx, cancel := context.WithCancel(t.Context())
		direct, nested, hidden := abort.Any(ctx), abort.Any(abort.Any(ctx)), abort.Any(opaque{ctx})
		cancel()
		for _, s := range []*abort.Signal{nested, direct, hidden} {
			wantEnded(t, s, context.Canceled, "context canceled")
		}
	}
}

func TestAnyWakesWaiters(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), ms)
		defer cancel()
		for _, s := range []*abort.Signal{abort.Any(abort.Any(opaque{ctx})), abort.Any(ctx)} {
			child, cancel := context.WithCancel(s)
			<-child.Done()
			wantEnded(t, child, context.DeadlineExceeded, "timed out")
			cancel()
		}
		s := abort.Any(abort.Any(abort.Timeout(ms)), t.Context())
		<-s.Done()
		wantEnded(t, s, context.DeadlineExceeded, "timed out after 1 ms")
	})
}

func TestAnyValuesAndDeadline(t *testing.T) {
	a := context.WithValue(abort.Timeout(time.Hour), key("both"), "a")
	soon := abort.Timeout(time.Minute)
	b := context.WithValue(context.WithValue(soon, key("both"), "b"), key("one"), "b")
	s := abort.Any(t.Context(), a, b)
	want, _ := soon.Deadline()
	if got, ok := s.Deadline(); !ok || !got.Equal(want) {
		t.Errorf("deadline is %v, want %v", got, want)
	}
	if s.Value(key("both")) != "a" || s.Value(key("one")) != "b" || s.Value(key("none")) != nil {
		t.Error("wrong values")
	}
	if _, ok := abort.Any().Deadline(); ok || abort.Any().Aborted() {
		t.Error("an empty Any has an end")
	}
}

func TestAnyOfNilPanics(t *testing.T) {
	defer func() {
		if msg := fmt.Sprint(recover()); !strings.Contains(msg, "nil context") {
			t.Errorf("panic is %q", msg)
		}
	}()
	abort.Any(t.Context(), nil)
}

func TestRacingAbortsAgree(t *testing.T) {
	for range 500 {
		a, b := abort.NewController(), abort.NewController()
		ctx, cancel := context.WithCancel(context.Background())
		s := abort.Any(a.Signal(), abort.Any(b.Signal(), ctx), abort.Timeout(20*time.Microsecond))
		var wg sync.WaitGroup
		var seen [4]error
		for i, end := range []func(){func() { a.Abort("a") }, func() { b.Abort("b") }, cancel, func() { <-abort.Any(s).Done() }} {
			wg.Go(func() {
				end()
				seen[i] = context.Cause(s)
			})
		}
		wg.Wait()
		for _, cause := range seen {
			if cause == nil || cause != seen[0] {
				t.Fatalf("causes differ: %v", seen)
			}
		}
	}
}
