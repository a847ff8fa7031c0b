//go:build !wasm

package main

import (
	"encoding/xml"
	"errors"
	"flag"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "rewrite the expected diagrams")

func draw(t *testing.T, args ...string) string {
	t.Helper()
	stdout, stderr, status := heddle(append([]string{"graph"}, args...)...)
	if status != ok || stderr != "" {
		t.Fatalf("status %d: %s", status, stderr)
	}
	return stdout
}

func TestDiagramsAreAsLastLookedAt(t *testing.T) {
	t.Chdir(filepath.Join(root, "vet", "testdata"))
	for _, file := range []string{
		"drawn/drawn.mermaid", "drawn/drawn.dot", "correct/hierarchy/hierarchy.mermaid", "correct/hierarchy/hierarchy.dot",
	} {
		got := draw(t, "-format", path.Ext(file)[1:], "./"+path.Dir(file))
		if *update {
			if err := os.WriteFile(file, []byte(got), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		if want, err := os.ReadFile(file); err != nil || got != strings.ReplaceAll(string(want), "\r\n", "\n") {
			t.Errorf("not as in %s (%v):\n%s", file, err, got)
		}
	}
}

func TestNamesStayTextInSVG(t *testing.T) {
	t.Chdir(filepath.Join(root, "vet", "testdata"))
	var texts []string
	for svg := xml.NewDecoder(strings.NewReader(draw(t, "-format", "svg", "./drawn", "./correct/hierarchy"))); ; {
		token, err := svg.Token()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			t.Fatal(err)
		}
		if text, ok := token.(xml.CharData); ok {
			texts = append(texts, strings.TrimSpace(string(text)))
		}
	}
	for _, want := range []string{`<b>"odd"</b> & [names] \N`, `"a --> b; {c}"`, `"&lt;\"x\""`, "Prüfung", "待機", "end", "Connected", "owns conn", "Flushing"} {
		if !slices.Contains(texts, want) {
			t.Errorf("no text is %s", want)
		}
	}
}

func TestGraphPicksAMachineByName(t *testing.T) {
	t.Chdir(filepath.Join(root, "vet", "testdata"))
	if got := draw(t, "-machine", "oven", "./drawn"); !strings.Contains(got, "Heating") || strings.Contains(got, "odd") {
		t.Errorf("got:\n%s", got)
	}
	if _, stderr, status := heddle("graph", "-machine", "stove", "./drawn"); status != failed || !strings.Contains(stderr, `"oven"`) {
		t.Errorf("status %d: %s", status, stderr)
	}
}

func TestAFunctionLiteralIsNamedForItsVariable(t *testing.T) {
	t.Chdir(filepath.Join(root, "vet", "testdata"))
	if _, stderr, status := heddle("graph", "-machine", "Pointed", "./faulty/overlooked"); status != ok {
		t.Errorf("status %d: %s", status, stderr)
	}
}

func TestEachMachineAndEachStateIsDrawnOnce(t *testing.T) {
	inModule(t, map[string]string{"a.go": `package a

import "github.com/heddle-go/heddle/machine"

type State struct { Up bool; Name string }
type Kind int
const Dial, Drop Kind = 0, 1
type Event struct{ Kind Kind }

func Link(addr string) machine.Spec[State, string, *Event] {
	return machine.New(State{}, "", func(last *string, m machine.Turn[State, *Event], ev *Event) machine.Step[State, *Event] {
		if *last = addr; ev.Kind == Dial {
			return m.Transition(State{Up: true}).StateTimeout(1e9, &Event{Drop})
		}
		return m.Transition(State{false, ""})
	})
}

var A, B = Link("a"), Link("b")
`})
	const want = `stateDiagram-v2
    state "State#123;#125;" as s0
    state "State#123;Up#58; true#125;" as s1
    s1 : Drop after 1s
    [*] --> s0
    s0 --> s1 : Dial
    s1 --> s0 : Drop
`
	if got, stderr, _ := heddle("graph"); got != want {
		t.Errorf("got:\n%s%s", got, stderr)
	}
}

// The package is in this module, which has what package durable needs.
func TestSourcesAreTasksOfTheirState(t *testing.T) {
	t.Parallel()
	const want = `stateDiagram-v2
    state "Paying" as Paying
    Paying : runs charge
    Paying : Expired after 1h
    state "Shipping" as Shipping
    Shipping : starts task ship
    [*] --> Paying
    Paying --> Shipping : Charged
    Paying --> [*] : Declined<br>Expired<br>Shipped (fails)
    Shipping --> [*] : Shipped
`
	if got := draw(t, "./testdata/activities"); got != want {
		t.Errorf("got:\n%s", got)
	}
}
