// Package noreturn finds the functions that never return, such as log.Fatal and
// the helpers that end in it.
//
// The ctrlflow analyzer of x/tools answers the same question by reading the
// standard library's source, which the heddle command does not load. Here the
// standard library's functions are known by name instead.
package noreturn

import (
	"go/ast"
	"go/types"
	"reflect"
	"regexp"

	"golang.org/x/tools/go/analysis"
	"golang.org/x/tools/go/cfg"
	"golang.org/x/tools/go/types/typeutil"
)

// Analyzer has a *Result for its result.
var Analyzer = &analysis.Analyzer{
	Name:       "heddlenoreturn",
	Doc:        "find the functions that never return, for other analyzers",
	Run:        run,
	FactTypes:  []analysis.Fact{new(verdict)},
	ResultType: reflect.TypeFor[*Result](),
}

// A verdict tells importers what a function's code shows, where its name would
// suggest the opposite.
type verdict struct{ NeverReturns bool }

func (*verdict) AFact() {}

// A Result answers for the functions that one package can call. It does not
// change once the analyzer has returned it.
type Result struct {
	info     *types.Info
	verdicts map[*types.Func]bool          // from code: true if the function never returns
	unread   map[*types.Func]*ast.FuncDecl // the package's functions that have no verdict yet
}

func run(pass *analysis.Pass) (any, error) {
	r := &Result{pass.TypesInfo, map[*types.Func]bool{}, map[*types.Func]*ast.FuncDecl{}}
	if pass.Module == nil || pass.Module.Path == "" || pass.Module.Path == "std" {
		// In the standard library, many a body that only panics is replaced by the compiler.
		return r, nil
	}
	for _, fact := range pass.AllObjectFacts() {
		r.verdicts[fact.Object.(*types.Func).Origin()] = fact.Fact.(*verdict).NeverReturns
	}
	var declared []*types.Func
	for _, file := range pass.Files {
		for _, decl := range file.Decls {
			if decl, ok := decl.(*ast.FuncDecl); ok && decl.Body != nil {
				f := pass.TypesInfo.Defs[decl.Name].(*types.Func)
				r.unread[f] = decl
				declared = append(declared, f)
			}
		}
	}
	for _, f := range declared {
		never := r.NeverReturns(f)
		if f.Exported() && never != soundsFinal(f) {
			pass.ExportObjectFact(f, &verdict{never})
		}
	}
	return r, nil
}

// NeverReturns reports whether every call of f panics, exits or runs for ever.
func (r *Result) NeverReturns(f *types.Func) bool {
	f = f.Origin()
	if decl := r.unread[f]; decl != nil {
		delete(r.unread, f)
		r.verdicts[f] = false // the answer for a recursive call, while the body is read
		r.verdicts[f] = r.BodyNeverReturns(decl.Body)
	}
	if never, ok := r.verdicts[f]; ok {
		return never
	}
	return soundsFinal(f)
}

// BodyNeverReturns is NeverReturns for the body of a function or a function literal.
func (r *Result) BodyNeverReturns(body *ast.BlockStmt) bool {
	return r.hasDeadEnd(body) && cfg.New(body, r.MayReturn).NoReturn()
}

// hasDeadEnd reports whether body has a statement that control may never pass.
// Most have none, and need no control-flow graph.
func (r *Result) hasDeadEnd(body *ast.BlockStmt) bool {
	for n := range ast.Preorder(body) {
		switch n := n.(type) {
		case *ast.ExprStmt:
			if call, ok := n.X.(*ast.CallExpr); ok && !r.MayReturn(call) {
				return true
			}
		case *ast.ForStmt:
			if n.Cond == nil {
				return true
			}
		case *ast.SelectStmt:
			if len(n.Body.List) == 0 {
				return true
			}
		}
	}
	return false
}

// MayReturn reports whether control may pass a call.
func (r *Result) MayReturn(call *ast.CallExpr) bool {
	switch callee := typeutil.Callee(r.info, call).(type) {
	case *types.Builtin:
		return callee.Name() != "panic"
	case *types.Func:
		return !r.NeverReturns(callee)
	}
	return true
}

var (
	// finalName matches the names that package log, package testing and the
	// loggers modelled on them give to what does not return.
	finalName = regexp.MustCompile(`^((Fatal|Panic)(f|ln|w|Depth|Depthf|Context)?|FailNow|SkipNow)$`)

	// finalFunc matches the full names of the others, whose own names are too common.
	finalFunc = regexp.MustCompile(`^((os|syscall)\.Exit|runtime\.Goexit|\(\*?testing\.\w+\)\.Skipf?|.*/[gk]log(/v\d+)?\.Exit(f|ln|Depth)?)$`)
)

// soundsFinal is the answer for a function whose code is not read.
func soundsFinal(f *types.Func) bool {
	return f.Signature().Results().Len() == 0 && (finalName.MatchString(f.Name()) || finalFunc.MatchString(f.FullName()))
}
