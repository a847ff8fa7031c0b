package task_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/heddle-go/heddle/task"
)

var (
	errBoom  = errors.New("boom")
	errOther = errors.New("other")
	quiet    = task.Logger(slog.New(slog.DiscardHandler))
)

// after returns a task that ends with err after d, cancelled or not.
func after(d time.Duration, err error) func(context.Context) error {
	return func(context.Context) error {
		time.Sleep(d)
		return err
	}
}

// valueAfter returns a task that gives v and err after d, unless it is cancelled.
func valueAfter[T any](d time.Duration, v T, err error) func(context.Context) (T, error) {
	return func(ctx context.Context) (T, error) {
		if err := task.Sleep(ctx, d); err != nil {
			return v, err
		}
		return v, err
	}
}

func untilCancelled(ctx context.Context) error { return task.Sleep(ctx, time.Hour) }

func nothing(context.Context) error { return nil }

func is(t *testing.T, err error, targets ...error) {
	t.Helper()
	for _, target := range targets {
		if !errors.Is(err, target) {
			t.Errorf("got error %v, want %v", err, target)
		}
	}
}

func equal[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}

// recovered returns what fn panics with.
func recovered(fn func()) (v any) {
	defer func() { v = recover() }()
	fn()
	return nil
}

// A journal is a log that goroutines can share.
type journal struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (j *journal) Write(p []byte) (int, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.text.Write(p)
}

func (j *journal) add(v any) { _, _ = fmt.Fprint(j, v, " ") }

func (j *journal) String() string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return strings.TrimSpace(j.text.String())
}

func (j *journal) logger() task.Option { return task.Logger(slog.New(slog.NewTextHandler(j, nil))) }
