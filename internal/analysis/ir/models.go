package ir

// The standard library's code is not read. The few functions of it that decide
// where a handler goes have models: Go source that behaves like them, and is
// lowered like any other package.

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"sync"
)

// Iterate, followed by a number of loop variables, is the ID of a function that
// stands in for an iterator whose code is not at hand.
const Iterate = "models.iterate"

// modelNames has the standard functions that handlers use to test a state or an
// event, each with the function of modelSource that behaves like it.
var modelNames = map[string]string{
	"slices.Index":        "index",
	"slices.IndexFunc":    "indexFunc",
	"slices.Contains":     "contains",
	"slices.ContainsFunc": "containsFunc",

	"cmp.Compare":       "compare",
	"strings.Compare":   "compare",
	"bytes.Compare":     "order",
	"time.Time.Compare": "order",
	"math/big.Int.Cmp":  "order",
}

// In modelSource, a function without a body returns a new unknown at each call.
const modelSource = `package models

func unknown() any
func more() bool
func number() int

func iterate0(yield func() bool) {
	for more() && yield() {
	}
}

func iterate1(yield func(v any) bool) {
	for more() && yield(unknown()) {
	}
}

func iterate2(yield func(k, v any) bool) {
	for more() && yield(unknown(), unknown()) {
	}
}

func indexFunc(list []any, match func(any) bool) int {
	for i := range list {
		if match(list[i]) {
			return i
		}
	}
	return -1
}

func index(list []any, want any) int {
	return indexFunc(list, func(v any) bool { return v == want })
}

func contains(list []any, want any) bool { return index(list, want) != -1 }

func containsFunc(list []any, match func(any) bool) bool { return indexFunc(list, match) != -1 }

type sign int // not a plain int, so that calls are always followed

func compare(a, b int) sign {
	switch {
	case a < b:
		return -1
	case a > b:
		return 1
	}
	return 0
}

func order(_, _ any) sign { return compare(number(), 0) }
`

// models is modelSource, lowered.
var models = sync.OnceValue(func() *Program {
	src := Source{Fset: token.NewFileSet(), Info: NewInfo(), NeverReturns: func(*types.Func) bool { return false }}
	file, err := parser.ParseFile(src.Fset, "models.go", modelSource, 0)
	if err != nil {
		panic(err)
	}
	src.Files = []*ast.File{file}
	src.Pkg, err = new(types.Config).Check("models", src.Fset, src.Files, src.Info)
	if err != nil {
		panic(err)
	}
	pkg, _ := Lower(src, Link())
	return Link(pkg)
})

// model returns the model of the function with this ID, or nil.
func model(id string) *Func {
	if name, ok := modelNames[id]; ok {
		id = "models." + name
	}
	return models().funcs[id]
}

// NewInfo returns a types.Info that records everything.
func NewInfo() *types.Info {
	return &types.Info{
		Types:        map[ast.Expr]types.TypeAndValue{},
		Instances:    map[*ast.Ident]types.Instance{},
		Defs:         map[*ast.Ident]types.Object{},
		Uses:         map[*ast.Ident]types.Object{},
		Implicits:    map[ast.Node]types.Object{},
		Selections:   map[*ast.SelectorExpr]*types.Selection{},
		Scopes:       map[ast.Node]*types.Scope{},
		FileVersions: map[*ast.File]string{},
	}
}
