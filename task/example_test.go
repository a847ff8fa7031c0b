package task_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/heddle-go/heddle/task"
)

// count stands for work that comes in pieces, and can stop between them.
func count(pieces int) func(context.Context) (int, error) {
	return func(ctx context.Context) (int, error) {
		for range pieces {
			if err := task.Sleep(ctx, time.Millisecond); err != nil {
				return 0, err
			}
		}
		return pieces * 10, nil
	}
}

func hang(ctx context.Context) (int, error) { return 0, task.Sleep(ctx, time.Hour) }

func ExampleRun() {
	ctx := context.Background()
	err := task.Run(ctx, func(s *task.Scope) error {
		s.Go(func(ctx context.Context) error {
			defer fmt.Println("the download has cleaned up")
			return task.Sleep(ctx, time.Hour)
		})
		s.Go(func(context.Context) error {
			return errors.New("disk full") // cancels the download
		})
		return nil
	})
	fmt.Println(err)
	// Output:
	// the download has cleaned up
	// disk full
}

func ExampleRunValue() {
	ctx := context.Background()
	total, err := task.RunValue(ctx, func(s *task.Scope) (int, error) {
		left, right := task.Spawn(s, count(3)), task.Spawn(s, count(5))
		parts, err := task.AwaitAll(s.Context(), left, right)
		if err != nil {
			return 0, err
		}
		return parts[0] + parts[1], nil
	})
	fmt.Println(total, err)
	// Output: 80 <nil>
}

func ExampleSpawn() {
	_ = task.Run(context.Background(), func(s *task.Scope) error {
		fmt.Println(task.Spawn(s, count(2)).Await(s.Context()))
		return nil
	})
	// Output: 20 <nil>
}

func ExampleOpen() {
	s := task.Open(context.Background(), task.Label("cache"))
	s.Go(func(ctx context.Context) error {
		<-ctx.Done()
		fmt.Println("refresher:", context.Cause(ctx))
		return nil
	})
	s.Cancel("shutting down")
	fmt.Println(s.Close())
	// Output:
	// refresher: shutting down
	// <nil>
}

func ExampleScope_Service() {
	_ = task.Run(context.Background(), func(s *task.Scope) error {
		lines := make(chan string)
		s.Service(func(ctx context.Context) error {
			for {
				select {
				case line := <-lines:
					fmt.Println(line)
				case <-ctx.Done(): // only once the tasks are done
					return nil
				}
			}
		})
		s.Go(func(ctx context.Context) error {
			<-ctx.Done()
			lines <- "a last word, after the cancellation"
			return nil
		})
		s.Cancel("")
		return nil
	})
	// Output: a last word, after the cancellation
}

func ExampleScope_GoWait() {
	_ = task.Run(context.Background(), func(s *task.Scope) error {
		for page := range 3 {
			err := s.GoWait(s.Context(), func(context.Context) error {
				fmt.Println("page", page)
				return nil
			})
			if err != nil {
				return err
			}
		}
		return nil
	}, task.Limit(1))
	// Output:
	// page 0
	// page 1
	// page 2
}

func ExampleIsolate() {
	err := task.Run(context.Background(), func(s *task.Scope) error {
		s.Go(func(context.Context) error { return errors.New("bad request") })
		return nil
	}, task.Isolate(func(err error) { fmt.Println("one client:", err) }))
	fmt.Println("the server:", err)
	// Output:
	// one client: bad request
	// the server: <nil>
}

func ExampleAllErrors() {
	check := func(_ context.Context, word string) error { return fmt.Errorf("%s is misspelt", word) }
	fmt.Println(task.Each(context.Background(), slices.Values([]string{"wrap", "waft"}), 1, check,
		task.KeepGoing(), task.AllErrors()))
	// Output:
	// wrap is misspelt
	// waft is misspelt
}

func ExampleDetach() {
	ctx := context.Background()
	fmt.Println(task.Detach(ctx, count(1)).Await(ctx))
	// Output: 10 <nil>
}

func ExampleNewFuture() {
	f, r := task.NewFuture[string]()
	time.AfterFunc(time.Millisecond, func() { r.Resolve("called back") })
	fmt.Println(f.Await(context.Background()))
	// Output: called back <nil>
}

func ExampleAwaitTimeout() {
	never, _ := task.NewFuture[int]()
	_, err := task.AwaitTimeout(context.Background(), never, 20*time.Millisecond)
	fmt.Println(err)
	// Output: timed out after 20 ms
}

func ExampleAwaitRace() {
	ctx := context.Background()
	never, _ := task.NewFuture[int]()
	fmt.Println(task.AwaitRace(ctx, never, task.Detach(ctx, count(1))))
	// Output: 10 <nil>
}

func ExampleFirst() {
	fmt.Println(task.First(context.Background(), hang, count(2)))
	// Output: 20 <nil>
}

func ExampleFirstWithCleanup() {
	dial := func(context.Context) (net.Conn, error) {
		conn, _ := net.Pipe()
		return conn, nil
	}
	ctx := context.Background()
	conn, err := task.FirstWithCleanup(ctx, func(loser net.Conn) { loser.Close() }, dial, dial)
	if err != nil {
		return
	}
	defer conn.Close()
	fmt.Println("connected over a", conn.RemoteAddr())
	// Output: connected over a pipe
}

func ExampleHedge() {
	replicas := make(chan func(context.Context) (int, error), 2)
	replicas <- hang
	replicas <- count(1)
	fmt.Println(task.Hedge(context.Background(), 5*time.Millisecond, 2, func(ctx context.Context) (int, error) {
		return (<-replicas)(ctx)
	}))
	// Output: 10 <nil>
}

func shout(_ context.Context, word string) (string, error) { return strings.ToUpper(word), nil }

func ExampleMap() {
	fmt.Println(task.Map(context.Background(), []string{"warp", "weft", "shed"}, 2, shout))
	// Output: [WARP WEFT SHED] <nil>
}

func ExampleEach() {
	err := task.Each(context.Background(), strings.FieldsSeq("warp weft"), 1, func(_ context.Context, word string) error {
		fmt.Println(word)
		return nil
	})
	fmt.Println(err)
	// Output:
	// warp
	// weft
	// <nil>
}

func ExampleStream() {
	ctx := context.Background()
	for word, err := range task.Stream(ctx, strings.FieldsSeq("warp weft shed reed"), 2, shout) {
		if err != nil || word == "SHED" {
			break // cancels and joins the calls in progress
		}
		fmt.Println(word)
	}
	// Output:
	// WARP
	// WEFT
}

func ExampleStreamUnordered() {
	for word := range task.StreamUnordered(context.Background(), strings.FieldsSeq("warp weft"), 2, shout) {
		fmt.Println(word)
	}
	// Unordered output:
	// WARP
	// WEFT
}
