// Package conformance loads the recorded traces in testdata/conformance, and
// turns the machine scenarios into Specs, for the tests of every way to run one.
package conformance

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/heddle-go/heddle/machine"
)

// Load reads one file of scenarios, from a test anywhere in the module.
func Load[T any](t testing.TB, file string) (scenarios []T) {
	t.Helper()
	root, err := os.Getwd()
	for err == nil && root != filepath.Dir(root) {
		if _, err := os.Stat(filepath.Join(root, "go.mod")); err == nil {
			break
		}
		root = filepath.Dir(root)
	}
	f, err := os.Open(filepath.Join(root, "testdata", "conformance", file))
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	for dec := json.NewDecoder(f); dec.More(); {
		var s T
		if err := dec.Decode(&s); err != nil {
			t.Fatalf("%s: %v", file, err)
		}
		scenarios = append(scenarios, s)
	}
	return scenarios
}

// Machines returns all the machine scenarios.
func Machines(t testing.TB) []Scenario {
	t.Helper()
	all := slices.Concat(
		Load[Scenario](t, "machine-otp.jsonl"),
		Load[Scenario](t, "machine-otp-open.jsonl"),
		Load[Scenario](t, "machine-directed.jsonl"))
	if len(all) != 490 {
		t.Fatalf("found %d machine scenarios, want 490", len(all))
	}
	return all
}

// A Scenario is a machine, a script to play against it, and the trace to expect.
type Scenario struct {
	Name, Initial string
	Continuing    []string
	Rules, Enter  []Rule
	Script, Trace []string
}

// A Rule is a step that a callback takes the first few times that it matches.
type Rule struct {
	State, Event, Step string
	Times, Busy        int
	Actions            []string
}

// Busy reports whether a handler takes time.
func (s *Scenario) Busy() bool {
	return slices.ContainsFunc(slices.Concat(s.Rules, s.Enter), func(r Rule) bool { return r.Busy > 0 })
}

// Play goes through the script.
func (s *Scenario) Play(send func(events []string), advance func(time.Duration)) {
	for _, line := range s.Script {
		if words := strings.Fields(line); words[0] == "send" {
			send(words[1:])
		} else {
			advance(millis(words[1]))
		}
	}
}

// Uses is a scenario machine's data: how often each rule has been used.
type Uses struct{ Rules, Enter []int }

type (
	entry = machine.Entry[string, string]
	step  = machine.Step[string, string]
)

// Spec returns the scenario's machine. As each callback begins it calls trace
// with the entry, less its time. A busy handler calls time.Sleep.
func (s *Scenario) Spec(trace func(entry string)) machine.Spec[string, Uses, string] {
	return machine.Spec[string, Uses, string]{
		Label: s.Name,
		State: s.Initial,
		Data:  Uses{make([]int, len(s.Rules)), make([]int, len(s.Enter))},
		Init: func(_ *Uses, m entry) step {
			next := m.Keep()
			for _, ev := range s.Continuing {
				next = next.Then(ev)
			}
			return next
		},
		OnEnter: func(d *Uses, m entry, from string) step {
			trace("enter " + from + " " + m.State())
			r := match(s.Enter, d.Enter, m.State(), "")
			return r.act(r.begin(m))
		},
		//heddle:ignore the rules come from a file
		OnEvent: func(d *Uses, m machine.Turn[string, string], ev string) step {
			trace("event " + m.State() + " " + ev)
			kind, _, _ := strings.Cut(ev, "/")
			r := match(s.Rules, d.Rules, m.State(), kind)
			next := r.begin(m.Entry())
			if slices.Contains(r.Actions, "postpone") {
				if to, ok := strings.CutPrefix(r.Step, "transition "); ok {
					next = m.PostponeInto(to)
				} else if r.Step == "keep" {
					next = m.Postpone()
				}
			}
			return r.act(next)
		},
		OnStop: func(_ *Uses, _ context.Context, _ string, reason error) {
			if reason == nil {
				trace("stop normal")
			} else {
				trace("stop abnormal " + reason.Error())
			}
		},
		OnDrop: func(*Uses, string) {},
	}
}

func match(rules []Rule, uses []int, state, kind string) Rule {
	for i, r := range rules {
		if r.State == state && r.Event == kind && uses[i] < r.Times {
			uses[i]++
			return r
		}
	}
	return Rule{Step: "keep"}
}

func (r Rule) begin(m entry) step {
	time.Sleep(time.Duration(r.Busy) * time.Millisecond)
	switch verb, arg, _ := strings.Cut(r.Step, " "); verb {
	case "keep":
		return m.Keep()
	case "transition":
		return m.Transition(arg)
	case "stop":
		return m.Stop()
	case "stop_abnormal":
		return m.Fail(errors.New(arg))
	}
	panic("unknown step " + r.Step)
}

func (r Rule) act(s step) step {
	for _, action := range r.Actions {
		switch w := strings.Fields(action); w[0] {
		case "postpone":
		case "then_handle":
			s = s.Then(w[1])
		case "state_timeout":
			s = s.StateTimeout(millis(w[1]), w[2])
		case "event_timeout":
			s = s.EventTimeout(millis(w[1]), w[2])
		case "named_timeout":
			s = s.NamedTimeout(w[1], millis(w[2]), w[3])
		case "cancel_timeout":
			s = s.CancelTimeout(w[1])
		default:
			panic("unknown action " + action)
		}
	}
	return s
}

func millis(word string) time.Duration {
	n, err := strconv.Atoi(word)
	if err != nil {
		panic(err)
	}
	return time.Duration(n) * time.Millisecond
}

// Check compares got with the trace that was recorded.
func Check(t testing.TB, got, want []string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("trace:\n%q\nwant:\n%q", got, want)
	}
}
