package panics_test

import (
	"bytes"
	"runtime"
	"testing"

	"github.com/heddle-go/heddle/internal/support/panics"
	"github.com/heddle-go/heddle/task"
)

// errorOf runs fn, which must not return, on a goroutine of its own.
func errorOf(fn func()) error {
	result := make(chan error)
	go func() {
		defer func() { result <- panics.ToError[task.PanicError](recover()) }()
		fn()
	}()
	return <-result
}

func explode() { panic("boom") }

func TestPanicKeepsItsValueAndStack(t *testing.T) {
	err := errorOf(explode)
	p, ok := err.(*task.PanicError)
	if !ok || p.Value != "boom" || !bytes.Contains(p.Stack, []byte("explode")) {
		t.Fatalf("got %v", err)
	}
	if again := errorOf(func() { panic(p) }); again != err {
		t.Errorf("raised again, it became %v", again)
	}
}

func TestNilPanicErrorIsAValueLikeAnyOther(t *testing.T) {
	err := errorOf(func() { panic((*task.PanicError)(nil)) })
	if p, _ := err.(*task.PanicError); p == nil {
		t.Fatalf("got %#v", err)
	}
}

func TestGoexit(t *testing.T) {
	if err := errorOf(runtime.Goexit); err != panics.ErrGoexit {
		t.Fatalf("got %v", err)
	}
}
