package abort_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/heddle-go/heddle/abort"
	"github.com/heddle-go/heddle/task"
)

// download looks at its context between chunks.
func download(ctx context.Context, chunks <-chan string) (file string, err error) {
	for chunk := range chunks {
		if err := abort.Check(ctx); err != nil {
			return "", err
		}
		file += chunk
	}
	return file, nil
}

// One download is aborted by the user. The wait for another times out, which
// leaves that download running.
func Example() {
	ctx := context.Background()

	cancelButton := abort.NewController()
	chunks := make(chan string)
	job := task.Detach(cancelButton.Signal(), func(ctx context.Context) (string, error) {
		return download(ctx, chunks)
	})
	cancelButton.Abort("cancelled by the user")
	chunks <- "first"
	_, err := job.Await(ctx)
	fmt.Println(err)

	slow := make(chan string)
	job = task.Detach(abort.Timeout(time.Hour), func(ctx context.Context) (string, error) {
		return download(ctx, slow)
	})
	_, err = task.AwaitTimeout(ctx, job, 20*time.Millisecond)
	fmt.Println(err)

	slow <- "at last"
	close(slow)
	fmt.Println(job.Await(ctx))
	// Output:
	// cancelled by the user
	// timed out after 20 ms
	// at last <nil>
}

func ExampleController() {
	c := abort.NewController()
	signal := c.Signal()
	c.Abort("window closed")

	<-signal.Done()
	fmt.Println(signal.Reason())
	fmt.Println(signal.Err())
	// Output:
	// window closed
	// context canceled
}

func ExampleController_AbortCause() {
	errQuota := errors.New("over quota")
	c := abort.NewController()
	c.AbortCause(errQuota)

	err := abort.Check(c.Signal())
	fmt.Println(err, errors.Is(err, errQuota), errors.Is(err, context.Canceled))
	// Output: over quota true true
}

func ExampleTimeout() {
	err := task.Sleep(abort.Timeout(5*time.Millisecond), time.Hour)
	fmt.Println(err, errors.Is(err, context.DeadlineExceeded))
	// Output: timed out after 5 ms true
}

func ExampleAny() {
	request := context.Background()
	shutdown := abort.NewController()
	ctx := abort.Any(request, shutdown.Signal(), abort.Timeout(time.Minute))

	shutdown.Abort("server is shutting down")
	fmt.Println(abort.Check(ctx))
	// Output: server is shutting down
}

func ExampleCheck() {
	ctx, cancel := context.WithTimeout(context.Background(), 0)
	defer cancel()

	switch err := abort.Check(ctx).(type) {
	case *abort.TimeoutError:
		fmt.Println("too slow")
	case *abort.Error:
		fmt.Println("called off:", err.Reason)
	}
	// Output: too slow
}
