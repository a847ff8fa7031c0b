package worker

import (
	"context"
	"io"
	"iter"
	"os"
	"runtime"
	"runtime/metrics"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/heddle-go/heddle/task"
)

// These tests pin what the package assumes of Go's runtime and no document
// promises. If one fails on a new Go, the file that it names needs mending.

// awaitState dumps the goroutines until the one with frame has the wanted state
// and shows inside. It reports what it last saw if that never happens.
func awaitState(t *testing.T, frame, inside string, want goroutineState) {
	t.Helper()
	var stack string
	for start := time.Now(); time.Since(start) < 10*time.Second; runtime.Gosched() {
		stack = findStack(dumpStacks(), frame)
		if strings.Contains(stack, inside) && stateOf(stack) == want {
			return
		}
	}
	t.Errorf("stackdump.go cannot read this Go's dumps: want state %d inside %q under %q, got state %d of:\n%s",
		want, inside, frame, stateOf(stack), stack)
}

// A wait is something for a task to be found in, and the way to end it.
type wait struct {
	inside     string // a frame, or a state, that shows that it has got there
	want       goroutineState
	begin, end func()
}

func waitsOfEachKind(t *testing.T) map[string]wait {
	var (
		recv, send, either, pulled = make(chan int), make(chan int), make(chan int), make(chan int)
		locked                     sync.Mutex
		group                      sync.WaitGroup
		slept, computed            atomic.Bool
	)
	locked.Lock()
	group.Add(1)
	waits := map[string]wait{
		"receive":   {"[chan receive", waiting, func() { <-recv }, func() { close(recv) }},
		"send":      {"[chan send", waiting, func() { send <- 0 }, func() { <-send }},
		"mutex":     {"sync.(*Mutex)", waiting, locked.Lock, locked.Unlock},
		"WaitGroup": {"sync.(*WaitGroup)", waiting, group.Wait, group.Done},
		"select": {"[select", waiting, func() {
			select {
			case <-either:
			case <-t.Context().Done():
			}
		}, func() { close(either) }},
		"sleep": {"\ntime.Sleep(", waiting, func() {
			for !slept.Load() {
				time.Sleep(10 * time.Millisecond)
			}
		}, func() { slept.Store(true) }},
		"iter.Pull": {"[coroutine", unknown, func() {
			next, stop := iter.Pull(func(func(int) bool) { <-pulled })
			defer stop()
			next()
		}, func() { close(pulled) }},
		"computing": {"[run", computing, func() {
			for !computed.Load() {
				runtime.Gosched()
			}
		}, func() { computed.Store(true) }},
	}
	if r, w, err := os.Pipe(); err == nil { // WebAssembly has no pipes
		t.Cleanup(func() { r.Close() })
		waits["file"] = wait{"os.(*File).Read", waiting, func() { _, _ = io.ReadAll(r) }, func() { w.Close() }}
	}
	return waits
}

func withPool(t *testing.T, body func(*task.Scope, *Pool)) {
	t.Helper()
	err := task.Run(context.Background(), func(s *task.Scope) error {
		p, err := Start(s, Config{Workers: 1})
		if err == nil {
			body(s, p)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestDumpsTellEachKindOfWaitFromComputing(t *testing.T) {
	for name, w := range waitsOfEachKind(t) {
		t.Run(name, func(t *testing.T) {
			withPool(t, func(s *task.Scope, p *Pool) {
				frame := make(chan string, 1)
				Go(s, p.At(0), func(self *Task) error {
					frame <- taskFrame(self)
					w.begin()
					return nil
				})
				awaitState(t, <-frame, w.inside, w.want)
				w.end()
			})
		})
	}
}

// A funcJob stands for a machine.
type funcJob func()

func (j funcJob) Run()        { j() }
func (funcJob) Label() string { return "" }

func TestDumpsShowWhichCarrierRunsAJob(t *testing.T) {
	withPool(t, func(_ *task.Scope, p *Pool) {
		w := p.workers[0]
		frame, done := make(chan string, 1), make(chan struct{})
		defer close(done)
		w.Submit(funcJob(func() {
			frame <- jobFrame(w.holder)
			<-done
		}))
		awaitState(t, <-frame, "[chan receive", waiting)
	})
}

func TestRuntimeSaysHowManyCoresAreBusy(t *testing.T) {
	samples := []metrics.Sample{{Name: runningMetric}, {Name: coresMetric}}
	metrics.Read(samples)
	for _, s := range samples {
		if s.Value.Kind() != metrics.KindUint64 || s.Value.Uint64() == 0 {
			t.Errorf("timeslice.go needs the metric %s, to be a count that includes the caller", s.Name)
		}
	}
}

// iter.Pull forbids only simultaneous calls of next. Carriers rely on making them
// from different goroutines, on nesting them, and on Goexit ending the goroutine
// that made the latest call, and no other.
func TestCoroutinesMayChangeCarriers(t *testing.T) {
	inner, _ := iter.Pull(func(yield func(int) bool) {
		yield(1)
		runtime.Goexit()
	})
	outer, stop := iter.Pull(func(yield func(int) bool) {
		n, _ := inner()
		yield(n)
		yield(2)
	})
	defer stop()
	onNewGoroutine := func(next func() (int, bool)) (n int, returned bool) {
		var wg sync.WaitGroup
		wg.Go(func() {
			n, _ = next()
			returned = true
		})
		wg.Wait()
		return n, returned
	}
	if n, _ := onNewGoroutine(outer); n != 1 {
		t.Errorf("direct.go needs nested coroutines: got %d, want 1", n)
	}
	if _, returned := onNewGoroutine(inner); returned {
		t.Error("carrier.go needs Goexit in a coroutine to end the goroutine that resumed it")
	}
	if n, _ := onNewGoroutine(outer); n != 2 {
		t.Errorf("carrier.go needs any goroutine to be able to resume a coroutine: got %d, want 2", n)
	}
}
