package host

import (
	"context"
	"runtime"
	"sync"
	"time"

	"github.com/heddle-go/heddle/abort"
	"github.com/heddle-go/heddle/internal/container/fifo"
	"github.com/heddle-go/heddle/internal/hook/sched"
)

// A batcher gathers requests while a batch is in progress, and then makes them all in
// one call to the backend. So a lone request does not wait, and under load many share
// each round trip and each fsync.
type batcher[T any] struct {
	life    context.Context
	call    func(context.Context, []T)
	workers int
	wake    chan struct{} // an idle worker should take a batch

	// If pass is set, the backend gathers the requests, and there are no workers.
	pass func(ctx context.Context, item T, done func())

	// mu guards what follows.
	mu      sync.Mutex
	queue   fifo.Queue[*request[T]]
	busy    int         // batches in progress
	overlap *time.Timer // if not nil, it will wake a further worker
	crowded bool        // the latest batch had more than one request
	closed  bool        // nothing more is queued
}

type request[T any] struct {
	item T
	ctx  context.Context // once it has ended, the item is left out
	done func(err error) // err is not nil if the item was left out

	taken bool // it is or was in a batch; guarded by the batcher's mu
}

const (
	maxBatch = 512

	// overlapAfter is how long a request waits for a batch in progress before it
	// starts another beside it.
	overlapAfter = 20 * time.Millisecond
)

// startBatcher starts a batcher that has up to workers batches in progress, and works
// until life ends.
func startBatcher[T any](life context.Context, wg *sched.WaitGroup, workers int, call func(context.Context, []T)) *batcher[T] {
	b := &batcher[T]{life: life, call: call, workers: workers, wake: make(chan struct{}, 1)}
	for range workers {
		wg.Go(engineWho, b.work)
	}
	return b
}

// submit queues item, and later calls done, which must not block.
func (b *batcher[T]) submit(ctx context.Context, item T, done func(leftOut error)) *request[T] {
	r := &request[T]{item: item, ctx: ctx, done: done}
	if b.pass != nil {
		r.taken = true
		b.pass(ctx, item, func() { done(nil) })
		return r
	}
	open := b.push(r)
	if !open {
		done(context.Cause(b.life))
	}
	return r
}

func (b *batcher[T]) push(r *request[T]) (open bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		return false
	}
	b.queue.Push(r)
	if b.busy == 0 {
		signal(b.wake)
	} else if b.busy < b.workers && b.overlap == nil {
		b.overlap = sched.AfterFunc(overlapAfter, engineWho, func() { signal(b.wake) })
	}
	return true
}

// do submits item and waits. After an error the item's results must not be read, and
// attempted says whether the backend may have been given it.
func (b *batcher[T]) do(ctx context.Context, item T) (attempted bool, err error) {
	result := make(chan error, 1)
	r := b.submit(ctx, item, func(leftOut error) { result <- leftOut })
	err, ok := sched.Receive("waits for", storageWho, result, ctx.Done(), nil)
	if ok {
		return err == nil, err
	}
	if len(result) > 0 {
		err := <-result
		return err == nil, err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return r.taken, abort.Check(ctx) // if it has not been taken, take will see that ctx has ended
}

// doAll submits items, and waits for all or for the first to fail. errOf returns the
// error among an item's results.
func (b *batcher[T]) doAll(ctx context.Context, items []T, errOf func(T) error) error {
	if len(items) == 0 {
		return nil
	}
	results := make(chan error, len(items))
	for _, item := range items {
		b.submit(ctx, item, func(err error) {
			if err == nil {
				err = errOf(item)
			}
			results <- err
		})
	}
	for range items {
		if err := await(ctx, results); err != nil {
			return err
		}
	}
	return nil
}

// ask is do for a request that changes nothing, and so can be broken off. If no batch is
// in progress, the caller makes it itself, which saves two switches of goroutine. It
// does not while others are likely to ask too.
func (b *batcher[T]) ask(ctx context.Context, item T) error {
	alone := ctx.Err() == nil && b.beginAlone()
	if !alone {
		_, err := b.do(ctx, item)
		return err
	}
	defer b.endAlone()
	sched.Yield("calls", storageWho)
	b.call(ctx, []T{item})
	return nil
}

func (b *batcher[T]) beginAlone() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.crowded || b.busy > 0 || b.queue.Len() > 0 || b.life.Err() != nil {
		return false
	}
	b.busy++
	return true
}

func (b *batcher[T]) endAlone() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.busy--
	if b.queue.Len() > 0 {
		signal(b.wake)
	}
}

func (b *batcher[T]) work() {
	var items []T
	for open := true; open; {
		_, open = sched.Receive("waits for requests", sched.Who{}, b.wake, b.life.Done(), nil)
		for batch := b.take(false); len(batch) > 0; batch = b.take(true) {
			for _, r := range batch {
				if r.taken {
					items = append(items, r.item)
				}
			}
			if len(items) > 0 {
				sched.Yield("calls", storageWho)
				b.call(b.life, items)
			}
			clear(items)
			items = items[:0]
			for _, r := range batch {
				r.done(b.whyLeftOut(r))
			}
		}
	}
}

func (b *batcher[T]) whyLeftOut(r *request[T]) error {
	switch {
	case r.taken:
		return nil
	case b.life.Err() != nil:
		return context.Cause(b.life)
	}
	return abort.Check(r.ctx)
}

// letOthersJoin yields to the goroutines that can run, while that lengthens the queue.
// Callers that are answered together come back together, and the first of them would
// otherwise have a round trip to itself.
func (b *batcher[T]) letOthersJoin() {
	const maxYields = 4
	before := -1
	for range maxYields {
		b.mu.Lock()
		crowded, queued := b.crowded, b.queue.Len()
		b.mu.Unlock()
		if !crowded || queued == 0 || queued == before {
			return
		}
		before = queued
		runtime.Gosched()
	}
}

// take returns the next batch, and marks those in it that are still wanted. again says
// that the worker has just finished one.
func (b *batcher[T]) take(again bool) (batch []*request[T]) {
	b.letOthersJoin()
	b.mu.Lock()
	defer b.mu.Unlock()
	if again {
		b.busy--
	}
	if b.overlap != nil {
		b.overlap.Stop()
		b.overlap = nil
	}
	b.closed = b.life.Err() != nil
	for b.queue.Len() > 0 && len(batch) < maxBatch {
		r := b.queue.Pop()
		r.taken = !b.closed && r.ctx.Err() == nil
		batch = append(batch, r)
	}
	if len(batch) > 0 {
		b.crowded = len(batch) > 1
		b.busy++
	}
	if b.queue.Len() > 0 && b.workers > 1 {
		signal(b.wake)
	}
	return batch
}
