//go:build !wasm

package vet_test

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/tools/go/analysis/checker"
	"golang.org/x/tools/go/packages"

	"github.com/heddle-go/heddle/internal/analysis/load"
	"github.com/heddle-go/heddle/vet"
)

// The packages under testdata say what they expect as they would for
// analysistest: in a comment on the line, with a regular expression for each
// diagnostic. That package is not used because it type-checks the standard
// library from source, which takes ten times as long as all the rest.
func TestFindingsAreExactlyThoseExpected(t *testing.T) {
	t.Parallel()
	if styles, _ := filepath.Glob("testdata/correct/*"); len(styles) < 20 {
		t.Fatalf("only %d styles of correct machine", len(styles))
	}
	pkgs, err := load.Packages(load.Config{Dir: "testdata"}, "./...")
	if err != nil {
		t.Fatal(err)
	}
	graph, err := checker.Analyze(vet.Analyzers(), pkgs, nil)
	if err != nil {
		t.Fatal(err)
	}
	wanted := expectations(pkgs)
	if len(wanted) < 100 {
		t.Fatalf("only %d lines expect a diagnostic", len(wanted))
	}
	for _, action := range graph.Roots {
		if action.Err != nil {
			t.Errorf("%s: %v", action, action.Err)
		}
		for _, d := range action.Diagnostics {
			position := action.Package.Fset.Position(d.Pos)
			line := fmt.Sprintf("%s:%d", position.Filename, position.Line)
			i := slices.IndexFunc(wanted[line], func(re *regexp.Regexp) bool { return re.MatchString(d.Message) })
			if i < 0 {
				t.Errorf("%s: unexpected: %s", line, d.Message)
				continue
			}
			wanted[line] = slices.Delete(wanted[line], i, i+1)
		}
	}
	for line, missing := range wanted {
		for _, re := range missing {
			t.Errorf("%s: nothing matches %s", line, re)
		}
	}
}

var backquoted = regexp.MustCompile("`([^`]*)`")

// expectations returns the expressions of the want comments in pkgs, by file:line.
func expectations(pkgs []*packages.Package) map[string][]*regexp.Regexp {
	wanted := map[string][]*regexp.Regexp{}
	for _, pkg := range pkgs {
		for _, file := range pkg.Syntax {
			for _, group := range file.Comments {
				for _, comment := range group.List {
					_, patterns, _ := strings.Cut(comment.Text, "// want ")
					position := pkg.Fset.Position(comment.Pos())
					line := fmt.Sprintf("%s:%d", position.Filename, position.Line)
					for _, match := range backquoted.FindAllStringSubmatch(patterns, -1) {
						wanted[line] = append(wanted[line], regexp.MustCompile(match[1]))
					}
				}
			}
		}
	}
	return wanted
}
