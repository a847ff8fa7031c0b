package worker_test

import (
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/heddle-go/heddle/task"
	"github.com/heddle-go/heddle/worker"
)

// WebAssembly never preempts, so there this hangs unless the carrier yields to the runtime.
func TestBusyWorkersLetTimersFire(t *testing.T) {
	run(t, worker.Config{Workers: runtime.GOMAXPROCS(0)}, func(s *task.Scope, p *worker.Pool) {
		var done atomic.Bool
		defer done.Store(true)
		for i := range p.Workers() {
			worker.Go(s, p.At(i), func(w *worker.Task) error {
				for !done.Load() {
					w.Yield()
				}
				return nil
			})
		}
		for range 10 {
			isErr(t, "Sleep", task.Sleep(s.Context(), time.Millisecond), nil)
		}
	})
}
