package conformance

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/task"
)

// A Nested is a machine with nested states, and what XState did with it.
type Nested struct {
	Name     string
	Children map[string][]string
	Rules    map[string]map[string]string
	Timeouts map[string]int
	Tasks    []string
	Script   []struct {
		Op, State    string
		Trace, Tasks []string
	}
}

// NestedMachines returns all the scenarios of nested machines.
func NestedMachines(t testing.TB) []Nested {
	t.Helper()
	all := Load[Nested](t, "nested-xstate.jsonl")
	if len(all) != 200 {
		t.Fatalf("found %d nested scenarios, want 200", len(all))
	}
	return all
}

// A NestedSpec is the Spec of a Nested.
type NestedSpec = machine.Spec[string, struct{}, string]

// A Player is one way to run a Nested. Each function returns when the machine is at
// rest. Start must also run a machine that is only made by its first event: the
// event "" does nothing.
type Player struct {
	Start   func(NestedSpec)
	Send    func(event string)
	Advance func(time.Duration)
	Elapsed func() time.Duration // since Start; callbacks call it
	Leaf    func() string

	// TaskCount returns the number of live tasks. It is nil if tasks really run, and
	// Play then checks whose they are.
	TaskCount func() int
}

// Play goes through the script, and checks the machine after each operation.
func (s *Nested) Play(t testing.TB, p Player) {
	t.Helper()
	rec := &recording{elapsed: p.Elapsed}
	for _, step := range s.Script {
		switch op, arg, _ := strings.Cut(step.Op, " "); op {
		case "start":
			p.Start(s.spec(rec))
		case "send":
			p.Send(arg)
		default:
			p.Advance(millis(arg))
		}
		trace, running := rec.take()
		Check(t, trace, step.Trace)
		if leaf := p.Leaf(); leaf != step.State {
			t.Errorf("the leaf is %s, want %s", leaf, step.State)
		}
		if p.TaskCount == nil && !slices.Equal(running, step.Tasks) {
			t.Errorf("the tasks of %q are running, want those of %q", running, step.Tasks)
		}
		if p.TaskCount != nil && p.TaskCount() != len(step.Tasks) {
			t.Errorf("there are %d tasks, want those of %q", p.TaskCount(), step.Tasks)
		}
		if t.Failed() {
			t.Fatalf("after %q", step.Op)
		}
	}
}

// Resume starts the tasks of all the active states, for a durable machine that has
// lost them.
func (s *Nested) Resume(m machine.Entry[string, string]) machine.Step[string, string] {
	next := m.Keep()
	for _, state := range s.Tasks {
		if m.In(state) {
			next = next.In(state).StateTask(new(recording).task(state))
		}
	}
	return next
}

// A recording is what a Nested has done.
type recording struct {
	elapsed func() time.Duration

	mu      sync.Mutex
	trace   []string // since the last take
	running []string // the states whose tasks are running
}

func (r *recording) note(words ...string) {
	line := fmt.Sprint(r.elapsed().Milliseconds(), " ", strings.Join(words, " "))
	r.mu.Lock()
	defer r.mu.Unlock()
	r.trace = append(r.trace, line)
}

func (r *recording) take() (trace, running []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	trace, r.trace = r.trace, nil
	return trace, slices.Sorted(slices.Values(r.running))
}

func (r *recording) task(state string) machine.Work[string] {
	return func(ctx context.Context, _ func(string) bool) {
		r.mu.Lock()
		r.running = append(r.running, state)
		r.mu.Unlock()
		<-ctx.Done()
		r.mu.Lock()
		defer r.mu.Unlock()
		i := slices.Index(r.running, state)
		r.running = slices.Delete(r.running, i, i+1)
	}
}

func (s *Nested) spec(rec *recording) NestedSpec {
	const root = "top"
	return NestedSpec{
		Label:     s.Name,
		State:     root,
		Hierarchy: machine.NewHierarchy(s.Children),
		OnEnter: func(_ *struct{}, m entry, _ string) step {
			state, next := m.State(), m.Keep()
			rec.note("enter", state)
			if ms, ok := s.Timeouts[state]; ok {
				next = next.StateTimeout(time.Duration(ms)*time.Millisecond, "timeout-"+state)
			}
			if slices.Contains(s.Tasks, state) {
				next = next.StateTask(rec.task(state))
			}
			return next
		},
		OnExit: func(_ *struct{}, _ context.Context, state string) { rec.note("exit", state) },
		//heddle:ignore the rules come from a file
		OnEvent: func(_ *struct{}, m machine.Turn[string, string], ev string) step {
			rule, ok := s.Rules[m.State()][ev]
			switch {
			case !ok && m.State() == root:
				return m.Keep()
			case !ok:
				return m.Unhandled()
			}
			rec.note("handle", m.State(), ev)
			switch verb, to, _ := strings.Cut(rule, " "); verb {
			case "transition":
				return m.Transition(to)
			case "reenter":
				return m.Reenter()
			}
			return m.Keep()
		},
	}
}

// Replay plays s against a live machine in a synctest bubble, on the executor that
// on returns.
func (s *Nested) Replay(t *testing.T, on func(*task.Scope) machine.Executor) {
	synctest.Test(t, func(t *testing.T) {
		must := func(err error) {
			if err != nil {
				t.Fatal(err)
			}
			synctest.Wait()
		}
		must(task.Run(t.Context(), func(scope *task.Scope) error {
			var m *machine.Machine[string, struct{}, string]
			start := time.Now()
			s.Play(t, Player{
				Start: func(spec NestedSpec) {
					var err error
					spec.On = on(scope)
					m, err = machine.Start(scope, spec)
					must(err)
				},
				Send:    func(event string) { must(m.Send(t.Context(), event)) },
				Advance: func(d time.Duration) { must(task.Sleep(t.Context(), d)) },
				Elapsed: func() time.Duration { return time.Since(start) },
				Leaf: func() string {
					leaf, err := m.State(t.Context())
					must(err)
					return leaf
				},
			})
			return nil
		}))
	})
}
