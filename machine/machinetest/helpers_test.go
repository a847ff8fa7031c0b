package machinetest_test

import (
	"errors"
	"flag"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/machine/machinetest"
)

// Most machines here have strings for states and events, and a number for data.
type (
	entry  = machine.Entry[string, string]
	turn   = machine.Turn[string, string]
	step   = machine.Step[string, string]
	spec   = machine.Spec[string, int, string]
	model  = machinetest.Model[string, int, string]
	system = machinetest.System[string, int, string]
	node   = machinetest.Node[string, int]
	ref    = machine.Ref[string]
)

type handler = func(n *int, m turn, ev string) step

func newSpec(h handler) spec { return machine.New("a", 0, h) }

func newModel(h handler, events ...string) model {
	return model{Spec: func() spec { return newSpec(h) }, Events: events}
}

func init() { _ = flag.Set("rapid.seed", "1") } // unless the command line gives another

var errBoom = errors.New("boom")

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got:\n%+v\nwant:\n%+v", got, want)
	}
}

// passes checks that a search was complete, found nothing, and saw that many states.
func passes(t *testing.T, r machinetest.Report, states int) {
	t.Helper()
	if r.Failure != nil || !r.Complete || r.States != states {
		t.Errorf("want %d states and no failure, got %v", states, r)
	}
}

// fails checks that a search found an error by those moves.
func fails(t *testing.T, r machinetest.Report, err error, moves ...string) {
	t.Helper()
	if r.Failure == nil || !errors.Is(r.Failure.Err, err) {
		t.Fatalf("want %v, got %v", err, r)
	}
	var got []string
	for _, m := range r.Failure.Moves {
		got = append(got, m.String())
	}
	equal(t, got, moves)
}

func mentions(t *testing.T, v any, want string) {
	t.Helper()
	if got := fmt.Sprint(v); !strings.Contains(got, want) {
		t.Errorf("got %q, want it to mention %q", got, want)
	}
}

func panicOf(fn func()) (v any) {
	defer func() { v = recover() }()
	fn()
	return nil
}
