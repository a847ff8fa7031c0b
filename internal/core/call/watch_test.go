package call

import (
	"context"
	"runtime"
	"testing"
	"testing/synctest"
	"time"
	"weak"
)

// foreign hides the standard context that it wraps.
type foreign struct{ context.Context }

func (foreign) Value(any) any { return nil }

func watched(ctx context.Context) (r *Record, ok bool) {
	r = new(Record)
	r.renewWake(1)
	for range watchAfter {
		ok = r.watch.count(ctx, ctx.Done(), r)
	}
	return r, ok
}

// If the first check fails, a new Go has changed how context.AfterFunc chooses its way.
// Calls are then still right, but slower.
func TestOnlyAStandardContextOutsideABubbleIsWatched(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	r, ok := watched(context.WithValue(ctx, ClaimKey{}, nil))
	if !ok {
		t.Fatal("a standard context is not watched")
	}
	if _, ok := watched(foreign{ctx}); ok {
		t.Error("a foreign context is watched, which takes a goroutine")
	}
	synctest.Test(t, func(t *testing.T) {
		if _, ok := watched(t.Context()); ok {
			t.Error("a context is watched in a bubble")
		}
	})
	cancel()
	<-r.wake
	runtime.KeepAlive(r)
}

func TestAContextThatLivesOnDoesNotKeepTheWatchOfALostRecord(t *testing.T) {
	value := new([64]byte)
	gone := weak.Make(value)
	watched(context.WithValue(t.Context(), ClaimKey{}, value))
	for start := time.Now(); gone.Value() != nil; runtime.GC() {
		if time.Since(start) > time.Minute {
			t.Fatal("the parent context still holds the registration")
		}
	}
}
