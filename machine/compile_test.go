//go:build !js && !wasip1

package machine_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestPostponingWithNoEventInHandDoesNotCompile(t *testing.T) {
	goTool, err := exec.LookPath("go")
	if err != nil {
		t.Skip("there is no go command")
	}
	const header = `package p

import "github.com/heddle-go/heddle/machine"

type (
	entry = machine.Entry[int, int]
	turn  = machine.Turn[int, int]
	step  = machine.Step[int, int]
)

var _ = machine.Spec[int, int, int]{OnEnter: `
	for name, c := range map[string]struct{ onEnter, want string }{
		"control":      {"func(_ *int, m entry, _ int) step { return m.Transition(1) }", ""},
		"Postpone":     {"func(_ *int, m entry, _ int) step { return m.Postpone() }", "m.Postpone undefined"},
		"PostponeInto": {"func(_ *int, m entry, _ int) step { return m.PostponeInto(1) }", "m.PostponeInto undefined"},
		"on a step":    {"func(_ *int, m entry, _ int) step { return m.Keep().Postpone() }", "Postpone undefined"},
		"conversion":   {"func(_ *int, m entry, _ int) step { return turn(m).Postpone() }", "cannot convert m"},
		"pointer":      {"func(_ *int, m entry, _ int) step { return (*turn)(&m).Postpone() }", "cannot convert &m"},
		"literal":      {"func(_ *int, m entry, _ int) step { return turn{m}.Postpone() }", "unexported field"},
		"signature":    {"func(_ *int, m turn, _ int) step { return m.Postpone() }", "cannot use"},
	} {
		t.Run(name, func(t *testing.T) {
			file := filepath.Join(t.TempDir(), "p.go")
			if err := os.WriteFile(file, []byte(header+c.onEnter+"}\n"), 0o600); err != nil {
				t.Fatal(err)
			}
			out, err := exec.CommandContext(t.Context(), goTool, "build", file).CombinedOutput()
			if (err == nil) != (c.want == "") || !strings.Contains(string(out), c.want) {
				t.Errorf("go build: %v, want %q in:\n%s", err, c.want, out)
			}
		})
	}
}
