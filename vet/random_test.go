//go:build !wasm

package vet_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/tools/go/analysis"
	"golang.org/x/tools/go/analysis/checker"

	"github.com/heddle-go/heddle/internal/analysis/load"
	"github.com/heddle-go/heddle/vet"
)

var (
	handlers = flag.Int("handlers", 30, "how many random handlers to check")
	seed     = flag.Uint64("seed", 1, "of the random handlers")
)

const randomPrelude = `package main

import (
	"slices"

	"github.com/heddle-go/heddle/machine"
)

type State int

const (
	S0 State = iota
	S1
	S2
	S3
)

type Event interface{ event() }
type (
	E0 struct{}
	E1 struct{}
	E2 struct{ n int }
)

func (E0) event()  {}
func (*E1) event() {}
func (E2) event()  {}

type Data struct {
	on bool
	n  int
}
type Turn = machine.Turn[State, Event]
type Step = machine.Step[State, Event]

func is[T Event](ev Event) bool    { _, ok := ev.(T); return ok }
func in(s State, of ...State) bool { return slices.Contains(of, s) }

var odd = map[State]bool{S1: true, S3: true}
`

// The oracle runs each handler with every state, event and data that can make a
// difference, and prints the pairs that come out Unhandled.
const oracle = `//go:build oracle

package main

import (
	"context"
	"fmt"

	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/task"
)

func try(s *task.Scope, name string, h func(*Data, Turn, Event) Step) {
	for state := range S3 + 1 {
		for i, ev := range []Event{E0{}, &E1{}, E2{}} {
			for n := range 14 {
				probe(s, state, ev, func(m Turn) {
					if h(&Data{n%2 == 0, n/2 - 3}, m, ev) == m.Unhandled() {
						fmt.Printf("%s E%d S%d\n", name, i, state)
					}
				})
			}
		}
	}
}

func probe(s *task.Scope, state State, ev Event, f func(Turn)) {
	m, _ := machine.Start(s, machine.New(state, 0, func(_ *int, m Turn, _ Event) Step { f(m); return m.Stop() }))
	m.Send(s.Context(), ev)
	<-m.Done()
}
`

// A writer makes up handlers.
type writer struct {
	*rand.Rand
	name    string
	helpers []string
}

func (w *writer) pick(choices ...string) string { return choices[w.IntN(len(choices))] }
func (w *writer) state() string                 { return w.pick("S0", "S1", "S2", "S3") }

func (w *writer) condition(depth int) string {
	if depth > 0 && w.IntN(2) == 0 {
		return w.pick("", "!") + "(" + w.condition(depth-1) + w.pick(" && ", " || ") + w.condition(depth-1) + ")"
	}
	order := w.pick(" == ", " != ", " < ", " >= ")
	return w.pick("m.State()"+order+w.state(), w.state()+order+"s", "in(s, "+w.state()+", "+w.state()+")", "odd[s]",
		"is["+w.pick("E0", "*E1", "E2")+"](ev)", "ev == Event(E0{})", "flag", "d.on", "d.n"+order+w.pick("0", "1"))
}

func (w *writer) block(depth int) (code string) {
	for range 1 + w.IntN(2) {
		code += w.statement(depth) + "\n"
	}
	return code
}

func (w *writer) cases(depth int, labels ...string) (code string) {
	for _, label := range labels {
		if w.IntN(3) > 0 {
			code += label + ":\n" + w.block(depth)
		}
	}
	return code + "}"
}

func (w *writer) statement(depth int) string {
	if depth == 0 {
		step := w.pick("m.Keep()", "m.Stop()", "m.Transition("+w.state()+")", "m.Unhandled()")
		return w.pick("return "+step, "return "+step, "step = "+step, "flag = "+w.condition(1), "d.on = "+w.condition(0), "s = "+w.state())
	}
	switch depth--; w.IntN(7) {
	case 0:
		return "if " + w.condition(2) + " {\n" + w.block(depth) + "} else {\n" + w.block(depth) + "}"
	case 1:
		return "switch m.State() {\n" + w.cases(depth, "case S0", "case S1, S2", "case S3", "default")
	case 2:
		return "switch ev.(type) {\n" + w.cases(depth, "case E0", "case *E1", "case E2", "default")
	case 3:
		return "for range 2 {\n" + w.block(depth) + "}"
	case 4:
		body := w.function(depth)
		w.helpers = append(w.helpers, fmt.Sprintf("func %s_%d%s", w.name, len(w.helpers), body))
		return fmt.Sprintf("%s %s_%d(d, m, ev)", w.pick("return", "step ="), w.name, len(w.helpers)-1)
	}
	return "if " + w.condition(2) + " {\n" + w.block(depth) + "}"
}

func (w *writer) function(depth int) string {
	return "(d *Data, m Turn, ev Event) Step {\ns, flag, step := m.State(), false, m.Unhandled()\n_, _ = s, flag\n" +
		w.block(depth) + w.block(depth) + "return step\n}\n"
}

func TestPairsAreThoseThatRandomHandlersReallyLeaveUnhandled(t *testing.T) {
	t.Parallel()
	files := map[string]string{}
	calls := ""
	for i := range *handlers {
		w := &writer{Rand: rand.New(rand.NewPCG(*seed, uint64(i))), name: fmt.Sprint("h", i)}
		body := w.function(1 + i%3)
		files[w.name+".go"] = fmt.Sprintf("package main\nimport \"github.com/heddle-go/heddle/machine\"\n"+
			"func spec%[1]s(s State) any { return machine.New(s, Data{}, %[1]s) }\nfunc %[1]s%s%s", w.name, body, strings.Join(w.helpers, ""))
		calls += fmt.Sprintf("try(s, %q, %[1]s)\n", w.name)
	}
	files["types.go"] = randomPrelude
	files["main.go"] = oracle +
		"func main() {\ns := task.Open(context.Background())\ndefer s.Close()\n" + calls + "}\n"
	// A package with so large a function is read in another way.
	files["huge.go"] = "//go:build huge\n\npackage main\nfunc _(b bool) {\n" + strings.Repeat("if b { return }\n", 2001) + "}\n"
	dir, want := runOracle(t, files)
	if len(want) == 0 || len(want) == 12**handlers {
		t.Fatalf("the handlers leave %d pairs unhandled, which tests little", len(want))
	}
	for _, tags := range []string{"", "huge"} {
		got := reportedPairs(t, diagnose(t, load.Config{Dir: dir, Tags: tags}))
		for _, pair := range slices.Concat(want, got) {
			if is, reported := slices.Contains(want, pair), slices.Contains(got, pair); is != reported {
				t.Fatalf("tags %q: unhandled: %t, reported: %t: %s%s", tags, is, reported, pair, files[strings.Fields(pair)[0]+".go"])
			}
		}
	}
}

// runOracle makes a module of files, and runs it with the build tag "oracle". It
// returns the module's directory, and the distinct lines that were printed.
func runOracle(t *testing.T, files map[string]string) (dir string, lines []string) {
	t.Helper()
	root, err := filepath.Abs("..")
	if err != nil {
		t.Fatal(err)
	}
	files["go.mod"] = fmt.Sprintf("module random\ngo 1.26.0\nrequire github.com/heddle-go/heddle v0.0.0\nreplace github.com/heddle-go/heddle => %q\n", root)
	dir = t.TempDir()
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	// It runs once, so optimising it would take longer than it saves.
	run := exec.Command("go", "run", "-tags=oracle", "-gcflags=-N -l -dwarf=false", ".")
	run.Dir = dir
	out, err := run.CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return dir, slices.Compact(slices.Sorted(strings.Lines(string(out))))
}

// A diagnostic has the name of its file, without the extension.
type diagnostic struct {
	analysis.Diagnostic
	file string
}

func diagnose(t *testing.T, cfg load.Config) (found []diagnostic) {
	t.Helper()
	pkgs, err := load.Packages(cfg)
	if err != nil {
		t.Fatal(err)
	}
	graph, err := checker.Analyze([]*analysis.Analyzer{vet.Machines}, pkgs, nil)
	if err != nil {
		t.Fatal(err)
	}
	for _, d := range graph.Roots[0].Diagnostics {
		found = append(found, diagnostic{d, strings.TrimSuffix(filepath.Base(pkgs[0].Fset.File(d.Pos).Name()), ".go")})
	}
	return found
}

// reportedPairs returns a line, as an oracle prints it, for each pair that can reach Unhandled.
func reportedPairs(t *testing.T, found []diagnostic) (lines []string) {
	t.Helper()
	finding := regexp.MustCompile(`^events? (.*) in states? (.*) can reach Unhandled`)
	names := regexp.MustCompile(`[ES]\d`)
	for _, d := range found {
		if d.Category == vet.Note && !strings.Contains(d.Message, "which state this") {
			t.Errorf("%s: %s", d.file, d.Message)
		}
		m := finding.FindStringSubmatch(d.Message)
		if m == nil {
			continue
		}
		for _, event := range names.FindAllString(m[1], -1) {
			for _, state := range names.FindAllString(m[2], -1) {
				lines = append(lines, d.file+" "+event+" "+state+"\n")
			}
		}
	}
	return lines
}
