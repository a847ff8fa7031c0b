package supervisor_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/heddle-go/heddle/supervisor"
	"github.com/heddle-go/heddle/task"
)

// announce returns a child that says when it starts and stops.
func announce(id string) supervisor.Child {
	return supervisor.Child{ID: id, Run: func(ctx context.Context, ready func()) error {
		fmt.Println("start", id)
		ready()
		<-ctx.Done()
		fmt.Println("stop", id)
		return nil
	}}
}

// An import is tried again when it crashes, and its success ends the program.
func ExampleRun() {
	attempts := 0
	importer := supervisor.Func("import", func(ctx context.Context) error {
		if attempts++; attempts < 3 {
			return errors.New("connection reset")
		}
		fmt.Println("imported at attempt", attempts)
		return nil
	})
	importer.Restart = supervisor.Transient
	importer.Significant = true

	err := supervisor.Run(context.Background(), supervisor.Spec{
		Children:     []supervisor.Child{announce("database"), importer},
		Backoff:      supervisor.Backoff{Min: time.Millisecond, Max: time.Second},
		AutoShutdown: supervisor.AnySignificant,
	})
	fmt.Println(err)
	// Output:
	// start database
	// imported at attempt 3
	// stop database
	// <nil>
}

func ExampleStart() {
	err := task.Run(context.Background(), func(s *task.Scope) error {
		_, err := supervisor.Start(s, supervisor.Spec{
			Strategy: supervisor.RestForOne,
			Children: []supervisor.Child{announce("database"), announce("api")},
		})
		if err != nil {
			return err
		}
		fmt.Println("serving")
		return nil
	})
	fmt.Println(err)
	// Output:
	// start database
	// start api
	// serving
	// stop api
	// stop database
	// <nil>
}

// A subtree that gives up is a crashed child of its parent.
func ExampleSupervised() {
	feeds := supervisor.Supervised("feeds", supervisor.Spec{
		Tolerance: supervisor.Tolerance{Restarts: 2, Within: time.Minute},
		Children: []supervisor.Child{
			supervisor.Func("prices", func(context.Context) error { return errors.New("bad frame") }),
		},
	})
	err := task.Run(context.Background(), func(s *task.Scope) error {
		return supervisor.Run(s.Context(), supervisor.Spec{Children: []supervisor.Child{feeds}})
	}, task.Logger(slog.New(slog.DiscardHandler)))
	fmt.Println(errors.Is(err, supervisor.ErrTooManyRestarts))
	// Output: true
}

func ExampleSupervisor_Add() {
	s := task.Open(context.Background())
	defer s.Close()
	ctx := s.Context()
	sup, _ := supervisor.Start(s, supervisor.Spec{})

	fmt.Println(sup.Add(ctx, announce("tenant-7")))
	fmt.Println(sup.Delete(ctx, "tenant-7"))
	fmt.Println(sup.Terminate(ctx, "tenant-7"))
	fmt.Printf("%+v\n", sup.Children())
	fmt.Println(sup.Restart(ctx, "tenant-7"))
	fmt.Println(sup.Stop(ctx))
	// Output:
	// start tenant-7
	// <nil>
	// supervisor: child is running: "tenant-7"
	// stop tenant-7
	// <nil>
	// [{ID:tenant-7 Running:false Restarts:0 LastErr:<nil>}]
	// start tenant-7
	// <nil>
	// stop tenant-7
	// <nil>
}

func ExampleStopContext() {
	flush := func(ctx context.Context) error {
		fmt.Println("flushing; cancelled:", ctx.Err() != nil)
		return nil
	}
	writer := supervisor.Func("writer", func(ctx context.Context) error {
		<-ctx.Done()
		return flush(supervisor.StopContext(ctx))
	})
	writer.Shutdown = 30 * time.Second

	err := task.Run(context.Background(), func(s *task.Scope) error {
		_, err := supervisor.Start(s, supervisor.Spec{Children: []supervisor.Child{writer}})
		return err
	})
	fmt.Println(err)
	// Output:
	// flushing; cancelled: false
	// <nil>
}

func ExampleBackoff_Delay() {
	b := supervisor.Backoff{Min: 100 * time.Millisecond, Max: time.Second}
	fmt.Println(b.Delay(0), b.Delay(1), b.Delay(3), b.Delay(4))
	// Output: 100ms 200ms 800ms 1s
}
