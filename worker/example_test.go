package worker_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"strings"
	"time"

	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/task"
	"github.com/heddle-go/heddle/worker"
)

type bump struct {
	key   string
	reply task.Resolver[int]
}

func shard(w *worker.Task, inbox *worker.Chan[bump]) error {
	counts := map[string]int{}
	for {
		b, err := inbox.Recv(w)
		if errors.Is(err, worker.ErrClosed) {
			return nil
		} else if err != nil {
			return err
		}
		counts[b.key]++
		b.reply.Resolve(counts[b.key])
	}
}

func caller(w *worker.Task, inbox *worker.Chan[bump]) (n int, err error) {
	for i := 0; i < 1000 && err == nil; i++ {
		count, reply := task.NewFuture[int]()
		err = inbox.Send(w, bump{"hits", reply})
		if err == nil {
			n, err = worker.Await(w.Context(), w, count)
		}
	}
	return n, err
}

// A shard and its caller on one worker take turns, and wake no thread.
func Example() {
	err := task.Run(context.Background(), func(s *task.Scope) error {
		pool, err := worker.Start(s, worker.Config{})
		if err != nil {
			return err
		}
		inbox := worker.NewChan[bump]()
		defer inbox.Close()
		worker.Go(s, pool.At(0), func(w *worker.Task) error { return shard(w, inbox) })
		last := worker.Spawn(s, pool.At(0), func(w *worker.Task) (int, error) { return caller(w, inbox) })
		n, err := last.Await(s.Context())
		fmt.Println(n)
		return err
	})
	fmt.Println(err)
	// Output:
	// 1000
	// <nil>
}

// withPool runs body beside a pool of two workers, and waits for its tasks.
func withPool(body func(s *task.Scope, pool *worker.Pool)) {
	s := task.Open(context.Background())
	pool, err := worker.Start(s, worker.Config{Workers: 2})
	if err == nil {
		body(s, pool)
	}
	if err := errors.Join(err, s.Close()); err != nil {
		log.Fatal(err)
	}
}

func ExampleStart() {
	err := task.Run(context.Background(), func(s *task.Scope) error {
		pool, err := worker.Start(s, worker.Config{Workers: 4})
		if err == nil {
			fmt.Println(pool.Workers(), "workers")
		}
		return err
	})
	fmt.Println(err)
	// Output:
	// 4 workers
	// <nil>
}

// Tasks pinned to one worker share a map without a lock.
func ExampleGo() {
	lengths := map[int]int{}
	withPool(func(s *task.Scope, pool *worker.Pool) {
		for word := range strings.FieldsSeq("warp and weft") {
			worker.Go(s, pool.At(1), func(*worker.Task) error {
				lengths[len(word)]++
				return nil
			})
		}
	})
	fmt.Println(lengths)
	// Output: map[3:1 4:2]
}

// Children spawned with Here spread over idle workers if they compute.
func ExampleSpawn() {
	withPool(func(s *task.Scope, pool *worker.Pool) {
		worker.Go(s, pool.Unpinned(), func(w *worker.Task) error {
			var squares []*task.Future[int]
			for n := range 3 {
				squares = append(squares, worker.Spawn(s, w.Here(), func(*worker.Task) (int, error) { return n * n, nil }))
			}
			for _, f := range squares {
				fmt.Println(worker.Await(w.Context(), w, f))
			}
			return nil
		})
	})
	// Output:
	// 0 <nil>
	// 1 <nil>
	// 4 <nil>
}

func ExampleAwait() {
	withPool(func(s *task.Scope, pool *worker.Pool) {
		worker.Go(s, pool.At(0), func(w *worker.Task) error {
			never, _ := task.NewFuture[int]()
			ctx, cancel := context.WithTimeout(w.Context(), time.Millisecond)
			defer cancel()
			_, err := worker.Await(ctx, w, never)
			fmt.Println(errors.Is(err, context.DeadlineExceeded))
			return nil
		})
	})
	// Output: true
}

func ExampleCall() {
	type next = machine.Reply[int]
	withPool(func(s *task.Scope, pool *worker.Pool) {
		spec := machine.New("open", 0, func(n *int, m machine.Turn[string, next], r next) machine.Step[string, next] {
			*n++
			r.Send(*n)
			return m.Keep()
		})
		spec.On = pool.At(1)
		tickets, err := machine.Start(s, spec)
		if err != nil {
			log.Fatal(err)
		}
		worker.Go(s, pool.At(1), func(w *worker.Task) error {
			n, err := worker.Call(w.Context(), w, tickets, func(r next) next { return r })
			fmt.Println("ticket", n)
			return err
		})
	})
	// Output: ticket 1
}

func ExampleTask_Block() {
	conn := strings.NewReader("from the network")
	withPool(func(s *task.Scope, pool *worker.Pool) {
		worker.Go(s, pool.At(0), func(w *worker.Task) (err error) {
			var data []byte
			w.Block(func() { data, err = io.ReadAll(conn) })
			fmt.Println(string(data))
			return err
		})
	})
	// Output: from the network
}

func ExampleNewBoundedChan() {
	c := worker.NewBoundedChan[string](1)
	fmt.Println(c.TrySend("first"), c.TrySend("second"))
	c.Close()
	withPool(func(s *task.Scope, pool *worker.Pool) {
		worker.Go(s, pool.Unpinned(), func(w *worker.Task) error {
			fmt.Println(c.Recv(w))
			_, err := c.Recv(w)
			fmt.Println(err)
			return nil
		})
	})
	// Output:
	// true false
	// first <nil>
	// worker: channel is closed
}

func ExampleCurrent() {
	withPool(func(s *task.Scope, pool *worker.Pool) {
		fmt.Println(worker.Current(s.Context()))
		worker.Go(s, pool.At(1), func(w *worker.Task) error {
			fmt.Println(worker.Current(w.Context()))
			return nil
		})
	})
	// Output:
	// 0
	// 1
}
