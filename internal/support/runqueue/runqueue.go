// Package runqueue runs many short jobs on few goroutines, and yet lets any of
// them block.
//
// Waking a thousand idle machines with a goroutine each costs several times what
// their handlers do. A Queue works as a task scope does:
//
//  1. While any job is unstarted, a spare goroutine is on its way.
//  2. A spare that arrives takes a job, calls another spare if it leaves any
//     behind, and goes on taking jobs until there are none.
//
// So jobs that end quickly share a goroutine, and a job that blocks, or calls
// runtime.Goexit, leaves the rest to the spare. An empty Queue has no goroutine.
package runqueue

import (
	"sync"

	"github.com/heddle-go/heddle/internal/hook/sched"
	"github.com/heddle-go/heddle/internal/support/clock"
	"github.com/heddle-go/heddle/internal/support/cursor"
)

// A Job is something to run. It must not panic.
type Job interface{ Run() }

// A Queue starts jobs in the order submitted. The zero Queue is empty.
type Queue[J Job] struct {
	// mu guards what follows. Whenever it is free, spareComing is true if a job in
	// batch or ready is unstarted.
	mu          sync.Mutex
	batch       *batch[J] // the oldest jobs, or nil
	ready       []J       // the rest
	spareComing bool
	used        *batch[J] // an empty batch to use again, or nil
	work        func()    // q.runJobs, which a go statement would allocate each time
}

// A batch is a run of jobs from which goroutines help themselves without the
// queue's lock, and so without hindering whoever is submitting more.
type batch[J Job] struct {
	jobs   []J
	takers int // goroutines that may still use the cursor; guarded by Queue.mu
	cursor cursor.Cursor
}

// maxIdleJobs is the most jobs for which an idle Queue keeps memory.
const maxIdleJobs = 2048

// Submit has the jobs run soon, on other goroutines. It never blocks.
func (q *Queue[J]) Submit(jobs ...J) {
	if g := sched.Current(); g.Simulated() {
		// With a goroutine each, a simulator can start them in any order.
		for _, job := range jobs {
			go g.Callback(sched.Who{Kind: "runner"}, job.Run)()
		}
		return
	}
	q.mu.Lock()
	q.ready = append(q.ready, jobs...)
	q.callSpareAndUnlock()
}

// callSpareAndUnlock keeps promise 1, and releases the caller's lock.
func (q *Queue[J]) callSpareAndUnlock() {
	if q.spareComing || len(q.ready) == 0 && !q.batch.hasUnstarted() {
		q.mu.Unlock()
		return
	}
	q.spareComing = true
	if q.work == nil {
		q.work = q.runJobs
	}
	work := q.work
	q.mu.Unlock()
	go work()
}

func (b *batch[J]) hasUnstarted() bool { return b != nil && b.cursor.Next() < len(b.jobs) }

// runJobs is step 2.
func (q *Queue[J]) runJobs() {
	GrowStack()
	var taker cursor.Taker
	for b, i := q.nextBatch(nil); b != nil; b, i = q.nextBatch(b) {
		for ; i < len(b.jobs); i = taker.Take(&b.cursor) {
			var zero J
			job := b.jobs[i]
			b.jobs[i] = zero
			job.Run()
		}
		if len(b.jobs) > 1 {
			// Jobs are coming quickly. Letting a few more gather is cheaper for their
			// submitter than having this goroutine end, and starting another.
			clock.Spin(2)
		}
	}
}

// nextBatch leaves a batch that has run out, or else announces the arrival of a
// spare. It returns the batch to go on with and the index of a job taken from it,
// or nil if there is no work.
func (q *Queue[J]) nextBatch(finished *batch[J]) (b *batch[J], i int) {
	q.mu.Lock()
	defer q.callSpareAndUnlock()
	if finished == nil {
		q.spareComing = false
	} else {
		q.leave(finished)
	}
	for q.batch != nil || len(q.ready) > 0 {
		if q.batch == nil {
			q.startBatch()
		}
		b = q.batch
		i = new(cursor.Taker).Take(&b.cursor)
		if i < len(b.jobs) {
			b.takers++
			return b, i
		}
		q.batch = nil
	}
	if cap(q.ready) > maxIdleJobs {
		q.ready = nil
	}
	if q.used != nil && cap(q.used.jobs) > maxIdleJobs {
		q.used = nil
	}
	return nil, 0
}

// startBatch makes a batch of the ready jobs. The caller holds the lock.
func (q *Queue[J]) startBatch() {
	b := q.used
	if b == nil {
		b = new(batch[J])
	}
	empty := b.jobs[:0]
	*b = batch[J]{jobs: q.ready}
	q.batch, q.ready, q.used = b, empty, nil
}

// leave counts a goroutine out of a batch that has run out. The caller holds the lock.
func (q *Queue[J]) leave(b *batch[J]) {
	if q.batch == b {
		q.batch = nil
	}
	b.takers--
	if b.takers == 0 {
		q.used = b
	}
}

// GrowStack grows a new goroutine's stack while there is one frame to copy. Left
// to happen deep in a handler, that takes a third of the time of waking a machine.
func GrowStack() { useFrame(0) }

//go:noinline
func useFrame(i int) byte {
	var frame [2 << 10]byte
	return frame[i]
}
