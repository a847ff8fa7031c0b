package host

import (
	"context"
	"runtime"
	"sync"
	"time"

	"github.com/heddle-go/heddle/abort"
	"github.com/heddle-go/heddle/durable/internal/store"
	"github.com/heddle-go/heddle/internal/container/fifo"
	"github.com/heddle-go/heddle/internal/hook/sched"
)

// A queue takes an item for the backend, and later calls done, which must not block,
// with its outcome. If ctx ends before the item's turn, the item is left out.
//
// It is either a [store.Queuer]'s Queue, or a batcher's submit.
type queue[T any] func(ctx context.Context, item T, done func(error))

// do queues items, and waits for all or for the first to fail. After an error their
// results must not be read, and the backend may still be given them.
func (q queue[T]) do(ctx context.Context, items ...T) error {
	if len(items) == 0 {
		return nil
	}
	results := make(chan error, len(items))
	for _, item := range items {
		q(ctx, item, func(err error) { results <- err })
	}
	for range items {
		if err := await(ctx, results); err != nil {
			return err
		}
	}
	return nil
}

// A batcher gathers requests while a batch is in progress, and then makes them all in
// one call to the backend. So a lone request does not wait, and under load many share
// each round trip and each fsync.
type batcher[T any] struct {
	life    context.Context
	call    func(context.Context, []T)
	errOf   func(T) error // returns the error that call has left in an item
	maxBusy int           // it has a goroutine for each batch that may be in progress
	wake    chan struct{} // an idle goroutine should take a batch

	// mu guards what follows.
	mu      sync.Mutex
	queue   fifo.Queue[request[T]]
	busy    int         // batches in progress
	overlap *time.Timer // if not nil, it will wake a further goroutine
	crowded bool        // the latest batch had more than one request
	closed  bool        // nothing more is queued
}

type request[T any] struct {
	item T
	ctx  context.Context
	done func(error)

	isWanted bool // its ctx and the batcher's life had not ended when its turn came
}

const (
	maxBatch = 512

	// overlapAfter is how long a request waits for a batch in progress before it
	// starts another beside it.
	overlapAfter = 20 * time.Millisecond
)

// startBatcher starts a batcher that has up to maxBusy batches in progress, and works
// until life ends.
func startBatcher[T any](life context.Context, wg *sched.WaitGroup, maxBusy int, call func(context.Context, []T), errOf func(T) error) *batcher[T] {
	b := &batcher[T]{life: life, call: call, errOf: errOf, maxBusy: maxBusy, wake: make(chan struct{}, 1)}
	for range maxBusy {
		wg.Go(engineWho, b.work)
	}
	return b
}

// submit is the batcher as a [queue].
func (b *batcher[T]) submit(ctx context.Context, item T, done func(error)) {
	open := b.push(request[T]{item: item, ctx: ctx, done: done})
	if !open {
		done(store.Unsent(context.Cause(b.life)))
	}
}

func (b *batcher[T]) push(r request[T]) (open bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		return false
	}
	b.queue.Push(r)
	if b.busy == 0 {
		signal(b.wake)
	} else if b.busy < b.maxBusy && b.overlap == nil {
		b.overlap = sched.AfterFunc(overlapAfter, engineWho, func() { signal(b.wake) })
	}
	return true
}

// ask is [queue.do] for requests that change nothing, and so can be broken off. If no
// batch is in progress, the caller makes them itself, which saves two switches of
// goroutine. It does not while others are likely to ask too.
func (b *batcher[T]) ask(ctx context.Context, items ...T) error {
	alone := ctx.Err() == nil && b.beginAlone()
	if !alone {
		return queue[T](b.submit).do(ctx, items...)
	}
	defer b.endAlone()
	sched.Yield("calls", storageWho)
	b.call(ctx, items)
	for _, item := range items {
		if err := b.errOf(item); err != nil {
			return err
		}
	}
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
				if r.isWanted {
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
				r.done(b.outcome(r))
			}
		}
	}
}

func (b *batcher[T]) outcome(r request[T]) error {
	switch {
	case r.isWanted:
		return b.errOf(r.item)
	case b.life.Err() != nil:
		return store.Unsent(context.Cause(b.life))
	}
	return store.Unsent(abort.Check(r.ctx))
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
// that the caller has just finished one.
func (b *batcher[T]) take(again bool) (batch []request[T]) {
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
		r.isWanted = !b.closed && r.ctx.Err() == nil
		batch = append(batch, r)
	}
	if len(batch) > 0 {
		b.crowded = len(batch) > 1
		b.busy++
	}
	if b.queue.Len() > 0 && b.maxBusy > 1 {
		signal(b.wake)
	}
	return batch
}
