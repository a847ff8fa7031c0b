package inspect_test

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime/pprof"
	"strings"

	"github.com/heddle-go/heddle/inspect"
	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/task"
)

type Push struct{}

func doorSpec() machine.Spec[string, int, Push] {
	spec := machine.New("shut", 0, func(_ *int, m machine.Turn[string, Push], _ Push) machine.Step[string, Push] {
		return m.Transition("open")
	})
	spec.Label = "door"
	return spec
}

func ExampleHandler() {
	s := task.Open(context.Background(), task.Label("shop"))
	defer s.Close()

	mux := http.NewServeMux()
	mux.Handle("/debug/heddle/", inspect.Handler(s))

	w := httptest.NewRecorder()
	mux.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/debug/heddle/tree.txt", nil))
	fmt.Print(w.Body)
	// Output: scope shop
}

func ExampleText() {
	_ = task.Run(context.Background(), func(s *task.Scope) error {
		for range 500 {
			if _, err := machine.Start(s, doorSpec()); err != nil {
				return err
			}
		}
		lines := strings.Split(inspect.Text(s), "\n")
		fmt.Println(strings.Join(lines[:2], "\n"))
		return nil
	}, task.Label("hotel"))
	// Output:
	// scope hotel
	// └─ 500 × machine door: 500 shut
}

func ExampleTrace() {
	logger := slog.New(slog.NewTextHandler(os.Stdout, &slog.HandlerOptions{ReplaceAttr: withoutTime}))
	_ = task.Run(context.Background(), func(s *task.Scope) error {
		door, err := machine.Start(s, doorSpec())
		if err != nil {
			return err
		}
		return door.Send(s.Context(), Push{})
	}, inspect.Trace(logger))
	// Output:
	// level=INFO msg=transition machine=door from=shut to=open event=inspect_test.Push
	// level=INFO msg="machine stopped" machine=door
}

func ExampleTraceMachine() {
	logger := slog.New(slog.NewTextHandler(os.Stdout, &slog.HandlerOptions{ReplaceAttr: withoutTime}))
	_ = task.Run(context.Background(), func(s *task.Scope) error {
		door, err := machine.Start(s, doorSpec())
		if err != nil {
			return err
		}
		stop := inspect.TraceMachine(door, logger)
		defer stop()
		return door.Stop(s.Context())
	})
	// Output: level=INFO msg="machine stopped" machine=door
}

func ExampleProfileLabels() {
	_ = task.Run(context.Background(), func(s *task.Scope) error {
		s.Go(func(ctx context.Context) error {
			fmt.Println(pprof.Label(ctx, "heddle.scope"))
			return nil
		})
		return nil
	}, task.Label("uploads"), inspect.ProfileLabels())
	// Output: uploads true
}
