package runqueue_test

import (
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/heddle-go/heddle/internal/support/runqueue"
)

type job func()

func (j job) Run() { j() }

func TestEveryJobRunsOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var q runqueue.Queue[job]
		var runs [4][3000]atomic.Int32
		var submitters sync.WaitGroup
		for i := range runs {
			submitters.Go(func() {
				for j := 0; j < len(runs[i]); j += 2 {
					q.Submit(func() {
						runs[i][j].Add(1)
						q.Submit(func() { runs[i][j+1].Add(1) })
					})
				}
			})
		}
		submitters.Wait()
		synctest.Wait()
		for i := range runs {
			for j := range runs[i] {
				if n := runs[i][j].Load(); n != 1 {
					t.Fatalf("job %d of submitter %d ran %d times", j, i, n)
				}
			}
		}
	})
}

func TestAJobThatBlocksOrExitsHoldsUpNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var q runqueue.Queue[job]
		var started atomic.Int32
		gate := make(chan struct{})
		defer close(gate)
		var jobs []job
		for range 100 {
			jobs = append(jobs,
				func() { started.Add(1); <-gate },
				func() { started.Add(1); runtime.Goexit() },
				func() { started.Add(1) })
		}
		for round := 1; round <= 3; round++ {
			q.Submit(jobs...)
			synctest.Wait()
			if got := int(started.Load()); got != round*len(jobs) {
				t.Fatalf("%d of %d jobs have started", got, round*len(jobs))
			}
		}
	})
}
