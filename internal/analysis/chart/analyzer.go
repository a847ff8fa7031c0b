package chart

import (
	"cmp"
	"go/ast"
	"go/token"
	"go/types"
	"reflect"
	"slices"
	"strings"

	"golang.org/x/tools/go/analysis"
	"golang.org/x/tools/go/ast/inspector"

	"github.com/heddle-go/heddle/internal/analysis/ir"
)

// Analyzer charts a package's machines. Its result is a *Result.
var Analyzer = &analysis.Analyzer{
	Name:       "heddlecharts",
	Doc:        "work out what each Heddle machine does, for other analyzers",
	Run:        run,
	FactTypes:  []analysis.Fact{new(code)},
	ResultType: reflect.TypeFor[*Result](),
}

// Tests is whether _test.go files are read. Tests often hold machines that are
// wrong on purpose.
var Tests bool

// A Result is what was found in one package.
type Result struct {
	Files    []*ast.File          // those that were read: none if the package does not use Heddle
	Syntax   *inspector.Inspector // of Files
	Unused   map[token.Pos]bool   // calls, by opening parenthesis, whose Step is never used
	Machines []*Machine
	Gaps     []Gap // outside any machine
	Loose    []Loose
	Covered  coverage // the functions of the Machines, in any package
}

// code is the fact that lets importers follow calls into a package. Drivers
// pass on the facts of direct imports only, so it holds the indirect ones too.
type code struct {
	Packages []*ir.Package
	Heddle   bool // one of them imports Heddle
}

func (*code) AFact()         {}
func (*code) String() string { return "code" }

func run(pass *analysis.Pass) (any, error) {
	fact, result := imported(pass), &Result{}
	path := pass.Pkg.Path()
	fact.Heddle = fact.Heddle || slices.ContainsFunc(pass.Pkg.Imports(), func(p *types.Package) bool { return ir.IsLibrary(p.Path()) })
	own := pass.Module != nil && pass.Module.Path != "" && pass.Module.Version == ""
	if !fact.Heddle && (!own || len(fact.Packages) == 0 && !couldMatter(pass.Pkg)) {
		return result, nil
	}
	src := ir.Source{Fset: pass.Fset, Pkg: pass.Pkg, Info: pass.TypesInfo}
	for _, file := range pass.Files {
		if !Tests && strings.HasSuffix(pass.Fset.File(file.Pos()).Name(), "_test.go") {
			src.Left = append(src.Left, file)
		} else {
			src.Files = append(src.Files, file)
		}
	}
	pkg, unused := ir.Lower(src, ir.Link(fact.Packages...))
	fact.Packages = append(fact.Packages, pkg)
	if fact.Heddle {
		result.Files, result.Syntax, result.Unused = src.Files, inspector.New(src.Files), unused
		if path != ir.MachinePath {
			result.find(ir.Link(fact.Packages...), pkg)
		}
	}
	if !ir.IsLibrary(path) {
		pass.ExportPackageFact(fact)
	}
	return result, nil
}

// imported gathers the code of a package's imports, each after its own imports.
func imported(pass *analysis.Pass) *code {
	all, seen := &code{}, map[string]bool{}
	for _, imp := range slices.SortedFunc(slices.Values(pass.Pkg.Imports()), func(a, b *types.Package) int { return cmp.Compare(a.Path(), b.Path()) }) {
		var fact code
		if !pass.ImportPackageFact(imp, &fact) {
			continue
		}
		all.Heddle = all.Heddle || fact.Heddle
		for _, pkg := range fact.Packages {
			if !seen[pkg.Path] {
				seen[pkg.Path], all.Packages = true, append(all.Packages, pkg)
			}
		}
	}
	return all
}

// couldMatter reports whether a package that knows nothing of machines declares
// what might be a machine's states or events, or a function generic enough to test them.
func couldMatter(pkg *types.Package) bool {
	return slices.ContainsFunc(pkg.Scope().Names(), func(name string) bool {
		obj := pkg.Scope().Lookup(name)
		if sig, ok := obj.Type().(*types.Signature); ok {
			return sig.TypeParams().Len() > 0
		}
		n, ok := types.Unalias(obj.Type()).(*types.Named)
		_, constant := obj.(*types.Const)
		return ok && (constant || types.IsInterface(n) || n.TypeParams().Len() > 0)
	})
}
