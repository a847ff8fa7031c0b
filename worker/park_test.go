package worker_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/heddle-go/heddle/task"
	"github.com/heddle-go/heddle/worker"
)

// A countingContext never ends, and counts those waiting for it to.
type countingContext struct {
	context.Context
	done     chan struct{}
	watchers *atomic.Int64
}

func (c countingContext) Done() <-chan struct{} { return c.done }

func (c countingContext) AfterFunc(func()) (stop func() bool) {
	c.watchers.Add(1)
	return func() bool { return c.watchers.Add(-1) >= 0 }
}

func TestTaskLetsGoOfContextsThatItHasWaitedWith(t *testing.T) {
	var watchers atomic.Int64
	bubble(t, one, func(s *task.Scope, p *worker.Pool) {
		worker.Go(s, p.At(0), func(w *worker.Task) error {
			for range 10 {
				f, r := task.NewFuture[int]()
				time.AfterFunc(time.Second, func() { r.Resolve(1) })
				if _, err := worker.Await(countingContext{context.Background(), make(chan struct{}), &watchers}, w, f); err != nil {
					return err
				}
			}
			equal(t, "contexts still watched", watchers.Load(), 1)
			return nil
		})
	})
	equal(t, "contexts watched after the task", watchers.Load(), 0)
}
