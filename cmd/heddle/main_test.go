//go:build !wasm

package main

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"
)

// The test binary stands in for the command when the go command runs it as a tool.
func TestMain(m *testing.M) {
	if os.Getenv("HEDDLE_TEST_AS_COMMAND") != "" {
		main()
	}
	os.Exit(m.Run())
}

var root, _ = filepath.Abs("../..")

func heddle(args ...string) (stdout, stderr string, status int) {
	var out, errs bytes.Buffer
	status = run(args, &out, &errs)
	return out.String(), errs.String(), status
}

// userModule returns the go.mod of a module that uses the Heddle in dir.
func userModule(dir string) string {
	return fmt.Sprintf("module user\ngo 1.26.0\nrequire github.com/heddle-go/heddle v0.0.0\nreplace github.com/heddle-go/heddle => %q\n", dir)
}

// writeFiles returns a new directory with these files in it.
func writeFiles(t testing.TB, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, text := range files {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

// inModule makes the current directory a new module of these files.
func inModule(t testing.TB, files map[string]string) {
	t.Helper()
	files["go.mod"] = userModule(root)
	t.Chdir(writeFiles(t, files))
}

func TestUsageSaysWhatIsWrong(t *testing.T) {
	for args, want := range map[string]struct {
		status int
		text   string
	}{
		"":                  {misused, "heddle graph [flags]"},
		"-h":                {ok, "heddle vet [flags]"},
		"help graph":        {ok, "-format"},
		"help help":         {ok, "heddle vet [flags]"},
		"help -h":           {ok, "heddle vet [flags]"},
		"help check":        {misused, `unknown command "check"`},
		"vet -h":            {ok, "//heddle:ignore"},
		"check":             {misused, `unknown command "check"`},
		"vet -fast":         {misused, "not defined: -fast"},
		"vet . -strict":     {misused, "-strict must come before the packages"},
		"graph -format png": {misused, `unknown format "png": want mermaid, dot or svg`},
		"vet ./missing":     {failed, "missing"},
	} {
		stdout, stderr, status := heddle(strings.Fields(args)...)
		if status == ok {
			stderr, stdout = stdout, stderr
		}
		if status != want.status || !strings.Contains(stderr, want.text) || stdout != "" {
			t.Errorf("heddle %s: status %d, %q and %q; want %d and %q", args, status, stderr, stdout, want.status, want.text)
		}
	}
}

const lamp = `package %s

import "github.com/heddle-go/heddle/machine"

var _ = machine.New(false, 0, func(_ *int, m machine.Turn[bool, %s], on %[2]s) machine.Step[bool, %[2]s] {
	if on == true || !m.State() {
		return m.Transition(true)
	}
	return m.Unhandled()
})
`

func lamps() map[string]string {
	return map[string]string{
		"faulty/a.go":      "\ufeff" + strings.ReplaceAll(fmt.Sprintf(lamp, "faulty", "bool"), "\n", "\r\n"),
		"unclear/a.go":     fmt.Sprintf(lamp, "unclear", "any"),
		"tested/a.go":      "package tested\n",
		"tested/a_test.go": fmt.Sprintf(lamp, "tested", "bool"),
		"mistyped/a.go":    "package mistyped\n\nvar n int = missing\n",
		"garbled/a.go":     "package garbled\n\nfunc {\n",
	}
}

func TestVetPrintsFindingsAndFails(t *testing.T) {
	inModule(t, lamps())
	for _, test := range []struct {
		args, stdout, stderr string
		status               int
	}{
		{"./faulty", "faulty/a.go:9:9: event false in state true can reach Unhandled\n", "", failed},
		{"./unclear ./tested", "unclear/a.go:9:9: note: cannot follow", "", ok},
		{"-strict ./unclear", "unclear/a.go:9:9: note: cannot follow", "", failed},
		{"-tests ./tested", "tested/a_test.go:9:9: event false in state true", "", failed},
		{"./mistyped", "", "mistyped/a.go:3:13: undefined: missing\n", failed},
		{"./garbled", "", "garbled/a.go:3:6: expected", failed},
	} {
		stdout, stderr, status := heddle(strings.Fields("vet " + test.args)...)
		if status != test.status || !strings.HasPrefix(filepath.ToSlash(stdout+stderr), test.stdout+test.stderr) || (stdout == "") != (test.stdout == "") {
			t.Errorf("heddle vet %s: status %d\n%s%s", test.args, status, stdout, stderr)
		}
	}
}

func TestAHelperIsNotedUnlessAMachineThatHasItIsCheckedToo(t *testing.T) {
	t.Chdir(filepath.Join(root, "vet", "testdata"))
	const note = "parts.go:14:6: note: cannot follow this handler"
	if stdout, _, status := heddle("vet", "-strict", "./shared/parts"); status != failed || !strings.Contains(stdout, note) {
		t.Errorf("alone: status %d\n%s", status, stdout)
	}
	if stdout, _, _ := heddle("vet", "./shared/parts", "./correct/elsewhere"); strings.Contains(stdout, note) {
		t.Errorf("with its user:\n%s", stdout)
	}
}

func TestCommandLeavesNothingInTheSharedTemporaryDirectory(t *testing.T) {
	dir := t.TempDir()
	help := exec.Command(os.Args[0], "-h")
	help.Env = append(os.Environ(), "HEDDLE_TEST_AS_COMMAND=1", "TMPDIR="+dir)
	if out, err := help.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	if left, _ := os.ReadDir(dir); len(left) > 0 {
		t.Errorf("it left %v", left)
	}
}

func TestReadmeShowsTheShippersDiagram(t *testing.T) {
	t.Chdir(root)
	readme, err := os.ReadFile("README.md")
	if err != nil {
		t.Fatal(err)
	}
	block := regexp.MustCompile("(?s)```mermaid\n(.*?)```").FindStringSubmatch(strings.ReplaceAll(string(readme), "\r\n", "\n"))
	want, stderr, status := heddle("graph", "./examples/shipper")
	if status != ok || block == nil || block[1] != want {
		t.Errorf("the README's mermaid block should be the output of heddle graph ./examples/shipper:\n%s%s", want, stderr)
	}
}

// BenchmarkVet checks a machine of 100 states and 100 events, all of whose pairs
// are written out, and reports the time as a ratio to that of go vet.
func BenchmarkVet(b *testing.B) {
	var decls, cases strings.Builder
	for s := range 100 {
		fmt.Fprintf(&decls, "const S%d State = %[1]d\ntype E%[1]d struct{}\nfunc (E%[1]d) event() {}\n", s)
		fmt.Fprintf(&cases, "case S%d:\nswitch ev.(type) {\n", s)
		for e := range 100 {
			fmt.Fprintf(&cases, "case E%d:\nreturn m.Transition(S%d)\n", e, (s+e)%100)
		}
		cases.WriteString("}\n")
	}
	source := `package big
import "github.com/heddle-go/heddle/machine"
type State int
type Event interface{ event() }
var _ = machine.New(S0, 0, func(_ *int, m machine.Turn[State, Event], ev Event) machine.Step[State, Event] {
switch m.State() {
` + cases.String() + "}\nreturn m.Unhandled()\n})\n" + decls.String()
	self, err := os.Executable()
	if err != nil {
		b.Fatal(err)
	}
	inModule(b, map[string]string{"big.go": source})
	b.Setenv("HEDDLE_TEST_AS_COMMAND", "1")
	timed := func(name string) time.Duration {
		start := time.Now()
		if out, err := exec.Command(name, "vet", ".").CombinedOutput(); err != nil || len(out) > 0 {
			b.Fatalf("%s vet: %v\n%s", name, err, out)
		}
		return time.Since(start)
	}
	timed("go") // so that both find the imports built
	timed(self)
	var ours, theirs time.Duration
	for b.Loop() {
		// A changed file keeps go vet from answering out of its cache.
		if err := os.WriteFile("big.go", fmt.Appendln([]byte(source), "//", theirs), 0o644); err != nil {
			b.Fatal(err)
		}
		theirs += timed("go")
		ours += timed(self)
	}
	b.ReportMetric(float64(ours)/float64(theirs), "×go-vet")
}
