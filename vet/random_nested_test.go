//go:build !wasm

package vet_test

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/heddle-go/heddle/internal/analysis/load"
)

const (
	nestedStates = 6
	nestedEvents = 6 // of which the first two come from outside, and the rest from timeouts and tasks
)

// The oracle walks each machine at random on the real engine. It prints the states
// that are entered, and the pairs that no level answers.
const nestedOracle = `//go:build oracle

package main

import (
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/machine/machinetest"
)

func walk[S, E ~int](name string, spec machine.Spec[S, int, E], isRoot func(S) bool) {
	seen := map[string]bool{}
	see := func(format string, args ...any) {
		if line := name + " " + fmt.Sprintf(format, args...); !seen[line] {
			seen[line] = true
			fmt.Println(line)
		}
	}
	onEnter, onEvent, first := spec.OnEnter, spec.OnEvent, S(-1)
	spec.OnEnter = func(d *int, m machine.Entry[S, E], from S) machine.Step[S, E] {
		see("enters S%d", m.State())
		return onEnter(d, m, from)
	}
	spec.OnEvent = func(d *int, m machine.Turn[S, E], ev E) machine.Step[S, E] {
		if first < 0 {
			first = m.State()
		}
		step := onEvent(d, m, ev)
		if step == m.Unhandled() {
			if !isRoot(m.State()) {
				return step
			}
			see("E%d S%d", ev, first)
			step = m.Keep()
		}
		first = -1
		return step
	}
	r := rand.New(rand.NewPCG(1, 2))
	for range 15 {
		d := machinetest.NewDriver(nil, spec)
		for range 20 {
			switch move := r.IntN(5); {
			case move == 0:
				d.Advance(time.Second)
			case move == 1 && len(d.TaskStates()) > 0:
				d.RunTask("")
			default:
				d.Send(E(r.IntN(2)))
			}
		}
	}
}
`

// A nestedWriter makes up a nested machine. Its types and constants have its name
// in front, so that many can share a package.
type nestedWriter struct {
	*rand.Rand
	parents [nestedStates]int // -1 for a root; a parent comes before its children
}

func (w *nestedWriter) lineage(s int) (states []int) {
	for ; s >= 0; s = w.parents[s] {
		states = append(states, s)
	}
	return states
}

// actions returns some for a step after which the state s is active.
func (w *nestedWriter) actions(s int) (code string) {
	for range w.IntN(3) {
		if lineage := w.lineage(s); w.IntN(4) == 0 {
			code += fmt.Sprintf(".In(@S%d)", lineage[w.IntN(len(lineage))])
		}
		event := 2 + w.IntN(nestedEvents-2)
		switch w.IntN(25) {
		case 0:
			code += fmt.Sprintf(`.NamedTimeout("n", 2e9, @E%d)`, event)
		case 1, 2, 3, 4, 5, 6, 7, 8:
			code += fmt.Sprintf(".StateTask(func(_ context.Context, emit func(@Event) bool) { emit(@E%d) })", event)
		default:
			code += fmt.Sprintf(".StateTimeout(%de9, @E%d)", 1+w.IntN(2), event)
		}
	}
	return code
}

func (w *nestedWriter) answer(s int) string {
	to := w.IntN(nestedStates)
	switch w.IntN(16) {
	case 0:
		return "m.Postpone()"
	case 1:
		return "m.Reenter()" + w.actions(s)
	case 2, 3, 4, 5:
		return "m.Keep()" + w.actions(s)
	}
	return fmt.Sprintf("m.Transition(@S%d)%s", to, w.actions(to))
}

func (w *nestedWriter) machine(name string) string {
	var consts, children, enter, handle strings.Builder
	families := map[int][]string{}
	for s := range nestedStates {
		w.parents[s] = max(-1, w.IntN(s+2)-2)
		families[w.parents[s]] = append(families[w.parents[s]], fmt.Sprint("@S", s))
		fmt.Fprintf(&consts, "const @S%d @State = %[1]d\n", s)
	}
	for e := range nestedEvents {
		fmt.Fprintf(&consts, "const @E%d @Event = %[1]d\n", e)
	}
	for s := range nestedStates {
		if len(families[s]) > 0 {
			fmt.Fprintf(&children, "@S%d: {%s},\n", s, strings.Join(families[s], ", "))
		}
		step := "m.Keep()" + w.actions(s)
		if to := w.IntN(nestedStates); to != s && slices.Contains(w.lineage(to), s) {
			step = fmt.Sprintf("m.Transition(@S%d)%s", to, w.actions(to))
		}
		fmt.Fprintf(&enter, "case @S%d:\nreturn %s\n", s, step)
		for e := range nestedEvents {
			guards := []string{"true", "true", "m.In(@S%d)", "m.Leaf() != @S%d"}
			guard := strings.ReplaceAll(guards[w.IntN(len(guards))], "%d", fmt.Sprint(w.IntN(nestedStates)))
			if w.IntN(2) == 0 {
				fmt.Fprintf(&handle, "case m.State() == @S%d && ev == @E%d && %s:\nreturn %s\n", s, e, guard, w.answer(s))
			}
		}
	}
	return strings.ReplaceAll(fmt.Sprintf(`package main
import ("context"; "slices"; "github.com/heddle-go/heddle/machine")
var _ context.Context
type (@State int; @Event int)
%s
func @IsRoot(s @State) bool { return slices.Contains([]@State{%s}, s) }
var @Spec = machine.Spec[@State, int, @Event]{
Hierarchy: machine.NewHierarchy(map[@State][]@State{%s}),
OnEnter: func(_ *int, m machine.Entry[@State, @Event], _ @State) machine.Step[@State, @Event] {
switch m.State() {
%s}
return m.Keep()
},
OnEvent: func(_ *int, m machine.Turn[@State, @Event], ev @Event) machine.Step[@State, @Event] {
switch {
%s}
return m.Unhandled()
},
}
`, &consts, strings.Join(families[-1], ", "), &children, &enter, &handle), "@", name)
}

// The checker may report a pair that a walk does not come to, so this tests one
// direction: that what it drops, as impossible or as answered, really is.
func TestNothingThatRandomNestedMachinesDoIsLeftOut(t *testing.T) {
	t.Parallel()
	files := map[string]string{}
	calls := ""
	for i := range *handlers / 5 { // each has types of its own, for which the engine is compiled again
		name := fmt.Sprint("n", i)
		files[name+".go"] = (&nestedWriter{Rand: rand.New(rand.NewPCG(*seed, uint64(i)))}).machine(name)
		calls += fmt.Sprintf("walk(%q, %[1]sSpec, %[1]sIsRoot)\n", name)
	}
	files["main.go"] = nestedOracle + "func main() {\n" + calls + "}\n"
	dir, happened := runOracle(t, files)

	found := diagnose(t, load.Config{Dir: dir})
	pairs := reportedPairs(t, found)
	unreached := regexp.MustCompile(`^nothing leads to state n\d+(S\d)`)
	var ruledOut []string
	for _, d := range found {
		if m := unreached.FindStringSubmatch(d.Message); m != nil {
			ruledOut = append(ruledOut, d.file+" enters "+m[1]+"\n")
		}
	}
	unhandled := 0
	for _, line := range happened {
		source := files[strings.Fields(line)[0]+".go"]
		switch {
		case slices.Contains(ruledOut, line):
			t.Fatalf("reported as unreachable: %s%s", line, source)
		case strings.Contains(line, "enters"):
		case !slices.Contains(pairs, line):
			t.Fatalf("unhandled and not reported: %s%s", line, source)
		default:
			unhandled++
		}
	}
	if unhandled < *handlers/5 || len(ruledOut) == 0 {
		t.Fatalf("%d pairs were unhandled and %d states unreachable, which tests little", unhandled, len(ruledOut))
	}
}
