//go:build !wasm

package vet_test

import (
	"path/filepath"
	"testing"

	"golang.org/x/tools/go/analysis"
	"golang.org/x/tools/go/analysis/analysistest"

	"github.com/heddle-go/heddle/vet"
)

// together runs every analyzer as one, so that the test packages are loaded
// once, and each must be free of the findings of all the others.
var together = &analysis.Analyzer{
	Name:     "together",
	Doc:      "run all of Heddle's analyzers",
	Requires: vet.Machines.Requires,
	Run: func(pass *analysis.Pass) (any, error) {
		for _, a := range vet.Analyzers() {
			if _, err := a.Run(pass); err != nil {
				return nil, err
			}
		}
		return nil, nil
	},
}

func TestFindingsAreExactlyThoseExpected(t *testing.T) {
	t.Parallel()
	if styles, _ := filepath.Glob("testdata/correct/*"); len(styles) < 20 {
		t.Fatalf("only %d styles of correct machine", len(styles))
	}
	analysistest.Run(t, analysistest.TestData(), together, "./...")
}
