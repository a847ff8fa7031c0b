package abort_test

import (
	"context"
	"runtime"
	"runtime/metrics"
	"testing"
	"testing/synctest"
	"time"

	"github.com/heddle-go/heddle/abort"
)

// collect runs the collector, and then the cleanups, a few times over.
func collect() {
	cleanups := []metrics.Sample{{Name: "/gc/cleanups/executed:cleanups"}, {Name: "/gc/cleanups/queued:cleanups"}}
	for range 6 {
		runtime.GC()
		for metrics.Read(cleanups); cleanups[0].Value.Uint64() < cleanups[1].Value.Uint64(); metrics.Read(cleanups) {
			runtime.Gosched()
		}
	}
}

func heapBytes() int64 {
	collect()
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return int64(m.HeapAlloc)
}

func TestUnobservedSignalsHoldNothing(t *testing.T) {
	const n = 2000
	parent, controller := t.Context(), abort.NewController()
	for name, use := range map[string]func(){
		"timeout":         func() { abort.Timeout(time.Hour).Done() },
		"polled any":      func() { abort.Any(parent, controller.Signal()).Aborted() },
		"awaited any":     func() { abort.Any(parent, abort.Any(controller.Signal(), abort.Timeout(time.Hour))).Done() },
		"aborted any":     func() { c := abort.NewController(); abort.Any(parent, c.Signal()); c.Abort("") },
		"opaque input":    func() { abort.Any(opaque{parent}).Done() },
		"cancelled child": func() { _, cancel := context.WithCancel(abort.Any(parent, abort.Timeout(time.Hour))); cancel() },
		"dropped inputs":  func() { context.AfterFunc(abort.Any(abort.NewController().Signal()), func() {}) },
	} {
		t.Run(name, func(t *testing.T) {
			goroutines := runtime.NumGoroutine()
			var grown int64
			for range 5 { // the first rounds also grow the parent's table and the runtime's
				before := heapBytes()
				for range n {
					use()
				}
				if grown = heapBytes() - before; grown < 40*n && runtime.NumGoroutine() < goroutines+10 {
					return
				}
			}
			t.Errorf("%d bytes stay for each, and %d goroutines", grown/n, runtime.NumGoroutine()-goroutines)
		})
	}
}

// The clock of a bubble stands still while the collector runs.
func TestObservedSignalsSurviveCollection(t *testing.T) {
	collected, ask := make(chan struct{}), make(chan struct{})
	go func() {
		<-ask
		collect()
		close(collected)
	}()
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		controller, called := abort.NewController(), make(chan struct{})
		context.AfterFunc(abort.Any(abort.Timeout(ms)), func() { close(called) })
		child, release := context.WithCancel(abort.Timeout(ms))
		_ = release // holding it would hold the child
		waits := []<-chan struct{}{
			abort.Timeout(ms).Done(), abort.Any(abort.Any(abort.Timeout(ms))).Done(), child.Done(), called,
			abort.Any(ctx).Done(), abort.Any(opaque{ctx}).Done(), abort.Any(controller.Signal()).Done(),
		}
		// These are collected in the bubble, which must not be fatal.
		abort.Timeout(time.Hour).Done()
		abort.Any(ctx, opaque{ctx}, abort.Timeout(time.Hour)).Done()

		close(ask)
		<-collected
		for i, done := range waits {
			if isClosed(done) {
				t.Errorf("channel %d was closed early", i)
			}
		}
		cancel()
		controller.Abort("")
		time.Sleep(ms)
		synctest.Wait()
		for i, done := range waits {
			if !isClosed(done) {
				t.Errorf("channel %d was never closed", i)
			}
		}
	})
	collect()
}

func TestSignalsMayOutliveABubble(t *testing.T) {
	outside := abort.NewController()
	var s, timeout *abort.Signal
	synctest.Test(t, func(*testing.T) {
		s, timeout = abort.Any(outside.Signal()), abort.Timeout(time.Hour)
		s.Done()
		timeout.Done()
	})
	outside.Abort("later") // it would be fatal to close the bubble's channel
	if s.Reason() != "later" || !timeout.Aborted() {
		t.Errorf("afterwards they are %v and %v", s, timeout)
	}
}

func BenchmarkTimeout(b *testing.B) {
	b.Run("polled", func(b *testing.B) {
		for b.Loop() {
			abort.Timeout(time.Hour).Aborted()
		}
	})
	b.Run("awaited", func(b *testing.B) {
		for b.Loop() {
			abort.Timeout(time.Hour).Done()
		}
	})
	b.Run("context.WithTimeout", func(b *testing.B) {
		for b.Loop() {
			ctx, cancel := context.WithTimeout(context.Background(), time.Hour)
			ctx.Done()
			cancel()
		}
	})
}
