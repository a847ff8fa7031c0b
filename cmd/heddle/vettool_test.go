//go:build !wasm

package main

import (
	"os"
	"os/exec"
	"strings"
	"testing"
)

// machineStandIn has the names of package machine that this test needs. go vet
// would run the tool anew on each of the real one's hundred dependencies.
const machineStandIn = `package machine

type Step[S, E any] struct{ _ int }
type Turn[S, E any] struct{ _ int }
type Spec[S, D, E any] struct {
	State   S
	OnEvent func(*D, Turn[S, E], E) Step[S, E]
}

func (Turn[S, E]) State() (s S)                      { return }
func (Turn[S, E]) Transition(S) (s Step[S, E])       { return }
func (Turn[S, E]) Unhandled() (s Step[S, E])         { return }
func (s Step[S, E]) StateTimeout(int, E) Step[S, E] { return s }
`

// Under go vet each package is analysed by a process of its own, so all that is
// known of an import has to survive being written to a file.
func TestGoVetCarriesWhatItKnowsBetweenPackages(t *testing.T) {
	t.Parallel()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	dir := writeFiles(t, map[string]string{
		"heddle/go.mod":             "module github.com/heddle-go/heddle\ngo 1.26.0\n",
		"heddle/machine/machine.go": machineStandIn,
		"go.mod":                    userModule("./heddle"),
		"words/words.go": `package words

type Event interface{ event() }
type Push struct{}
type Pull struct{}

func (Push) event() {}
func (Pull) event() {}

func IsPush(ev Event) bool { return ev == Push{} }
func Die()                 { panic("broken") }
`,
		"door/door.go": `package door

import ("user/words"; "github.com/heddle-go/heddle/machine")

type Turn = machine.Turn[bool, words.Event]
type Step = machine.Step[bool, words.Event]
type late struct{ words.Pull }

var Spec = machine.Spec[bool, int, words.Event]{OnEvent: handle}

func handle(n *int, m Turn, ev words.Event) Step {
	if *n < 0 {
		words.Die()
	} else if words.IsPush(ev) || m.State() {
		return m.Transition(true).StateTimeout(1, late{})
	}
	return m.Unhandled()
}

var Any = machine.Spec[bool, int, any]{
	OnEvent: func(_ *int, m machine.Turn[bool, any], _ any) machine.Step[bool, any] { return m.Unhandled() },
}
`,
		"app/app.go": `package app

import ("user/door"; "user/words")

type Kick struct{ words.Push }

func Run(send func(any, words.Event)) { send(door.Spec, Kick{}) }
`,
	})
	vet := exec.Command("go", "vet", "-vettool="+self, "./door", "./app")
	vet.Dir = dir
	// The race detector would sleep for a second at the end of each process.
	vet.Env = append(os.Environ(), "HEDDLE_TEST_AS_COMMAND=1", "GORACE=atexit_sleep_ms=0")
	out, err := vet.CombinedOutput()
	want := []string{
		"door.go:17:9: event Pull in state false can reach Unhandled",
		"door.go:21:91: note: cannot follow which events get here",
		"app.go:7:45: event Kick in state false can reach Unhandled in door.handle",
	}
	if err == nil || strings.Count(string(out), ".go:") != len(want) {
		t.Errorf("go vet: %v\n%s", err, out)
	}
	for _, line := range want {
		if !strings.Contains(string(out), line) {
			t.Errorf("go vet does not say %q:\n%s", line, out)
		}
	}
}
