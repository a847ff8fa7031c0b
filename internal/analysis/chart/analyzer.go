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

	"github.com/heddle-go/heddle/internal/analysis/interp"
	"github.com/heddle-go/heddle/internal/analysis/ir"
	"github.com/heddle-go/heddle/internal/analysis/noreturn"
)

// Analyzer charts a package's machines. Its result is a *Result.
var Analyzer = &analysis.Analyzer{
	Name:       "heddlecharts",
	Doc:        "work out what each Heddle machine does, for other analyzers",
	Run:        run,
	Requires:   []*analysis.Analyzer{noreturn.Analyzer},
	FactTypes:  []analysis.Fact{new(code)},
	ResultType: reflect.TypeFor[*Result](),
}

// Tests is whether _test.go files are read. Tests often hold machines that are
// wrong on purpose. It is a variable because that is how an analyzer takes a flag.
var Tests bool

// A Result is what was found in one package.
type Result struct {
	Files    []*ast.File          // those that were read: none if the package does not use Heddle
	Syntax   *inspector.Inspector // of Files
	NoReturn *noreturn.Result
	Unused   map[token.Pos]bool // calls, by opening parenthesis, whose Step is never used

	Machines   []*Machine
	Extensions []Extension
	Gaps       []Gap // outside any machine
	Loose      []Loose
	Covered    FuncSet // the functions of the Machines, in any package
}

// code is the fact that lets importers follow calls into a package. Drivers
// pass on the facts of direct imports only, so it holds the indirect ones too.
type code struct {
	Packages []*ir.Package // each after those it imports
	Heddle   bool          // one of them imports Heddle
	Checked  []checkedEvents
}

func (*code) AFact()         {}
func (*code) String() string { return "code" }

func run(pass *analysis.Pass) (any, error) {
	result := &Result{NoReturn: pass.ResultOf[noreturn.Analyzer].(*noreturn.Result)}
	fact := importedCode(pass)
	if !fact.Heddle && !mayServeMachines(pass, fact) {
		return result, nil
	}
	src := ir.Source{Fset: pass.Fset, Pkg: pass.Pkg, Info: pass.TypesInfo, NeverReturns: result.NoReturn.NeverReturns}
	for _, file := range pass.Files {
		if !Tests && strings.HasSuffix(pass.Fset.File(file.Pos()).Name(), "_test.go") {
			src.Skipped = append(src.Skipped, file)
		} else {
			src.Files = append(src.Files, file)
		}
	}
	pkg, unused := ir.Lower(src, ir.Link(fact.Packages...))
	fact.Packages = append(fact.Packages, pkg)
	if fact.Heddle {
		result.Files = src.Files
		result.Syntax = inspector.New(src.Files)
		result.Unused = unused
	}
	if fact.Heddle && pkg.Path != ir.MachinePath {
		prog := ir.Link(fact.Packages...)
		result.findMachines(prog, pkg, pass.Pkg.Name() == "main")
		fact.Checked = result.checkExtensions(prog, pkg, fact.Checked)
	}
	if !ir.IsLibrary(pkg.Path) {
		pass.ExportPackageFact(fact)
	}
	return result, nil
}

// importedCode gathers what is known of a package's imports.
func importedCode(pass *analysis.Pass) *code {
	imports := slices.SortedFunc(slices.Values(pass.Pkg.Imports()), func(a, b *types.Package) int {
		return cmp.Compare(a.Path(), b.Path())
	})
	all := &code{}
	seen := map[string]bool{}
	for _, imp := range imports {
		var fact code
		pass.ImportPackageFact(imp, &fact) // which leaves it empty if there is none
		all.Heddle = all.Heddle || fact.Heddle || ir.IsLibrary(imp.Path())
		for _, pkg := range fact.Packages {
			if !seen[pkg.Path] {
				seen[pkg.Path] = true
				all.Packages = append(all.Packages, pkg)
			}
		}
		for _, c := range fact.Checked {
			all.Checked = addChecked(all.Checked, c)
		}
	}
	return all
}

// mayServeMachines reports whether a package that knows nothing of Heddle is
// worth reading for the sake of its importers. Only the user's own are: those
// that declare what might be a machine's states or events, or a function generic
// enough to test them, and those that import such a package.
func mayServeMachines(pass *analysis.Pass, imported *code) bool {
	own := pass.Module != nil && pass.Module.Path != "" && pass.Module.Version == ""
	if !own || len(imported.Packages) > 0 {
		return own
	}
	scope := pass.Pkg.Scope()
	return slices.ContainsFunc(scope.Names(), func(name string) bool {
		obj := scope.Lookup(name)
		switch t := types.Unalias(obj.Type()).(type) {
		case *types.Signature:
			return t.TypeParams().Len() > 0
		case *types.Named:
			_, constant := obj.(*types.Const)
			return constant || types.IsInterface(t) || t.TypeParams().Len() > 0
		}
		return false
	})
}

// findMachines charts the machines that pkg declares, and lists what seems to
// belong to one and could not be read. prog holds pkg and its imports, and whole
// says that nothing imports pkg.
func (r *Result) findMachines(prog *ir.Program, pkg *ir.Package, whole bool) {
	in := interp.New(prog, pkg.Path)
	specs, missed := in.Specs(pkg)
	for _, pos := range missed {
		r.Gaps = append(r.Gaps, Gap{pos, "the code that builds this Spec"})
	}
	var explorers []*explorer
	byIdentity := map[string]*explorer{}
	for _, spec := range specs {
		if spec.State.IsParam() || spec.Event.IsParam() {
			continue // generic plumbing, which is checked where it is instantiated
		}
		if spec.Handler == nil {
			r.Gaps = append(r.Gaps, Gap{spec.Pos, "this Spec's OnEvent to a function"})
			continue
		}
		x := byIdentity[spec.Identity]
		if x == nil {
			x = newExplorer(prog, in, pkg.Path, spec)
			byIdentity[spec.Identity] = x
			explorers = append(explorers, x)
		}
		x.explore(spec)
	}
	r.Covered = FuncSet{}
	r.Covered.add(prog, in.TakeRan()...)
	explorers = append(explorers, r.adopt(prog, in, pkg, explorers)...)
	r.Loose = r.findLoose(prog, pkg)

	for _, x := range explorers {
		calls := x.possibleCalls(explorers, whole)
		if !whole {
			markImported(calls, x.possibleCalls(explorers, true))
		}
		x.summarise(calls)
		r.Machines = append(r.Machines, x.Machine)
	}
	for _, m := range r.Machines {
		m.setAsideSpares(r.Machines)
	}
}
