// Package load reads the packages that the heddle command is asked about.
//
// It type-checks from source the packages whose code may be followed, and takes
// the rest from export data. go/packages alone would either compile the former,
// which for a large handler takes far longer than checking it, or parse the
// whole standard library.
package load

import (
	"cmp"
	"errors"
	"fmt"
	"go/ast"
	"go/build"
	"go/parser"
	"go/scanner"
	"go/token"
	"go/types"
	"slices"
	"strings"

	"golang.org/x/tools/go/packages"

	"github.com/heddle-go/heddle/internal/analysis/ir"
)

// A Config says how to find packages.
type Config struct {
	Dir   string // where the go command runs; "" is the current directory
	Tags  string
	Tests bool
}

// A CompileError lists the reasons why packages do not compile.
type CompileError []packages.Error

func (e CompileError) Error() string {
	var lines []string
	for _, err := range e {
		lines = append(lines, strings.TrimPrefix(strings.TrimSpace(err.Error()), "-: "))
	}
	return strings.Join(slices.Compact(lines), "\n")
}

// Packages returns those that patterns match, with syntax and types. Their
// Imports hold only packages that have syntax too.
func Packages(cfg Config, patterns ...string) ([]*packages.Package, error) {
	pkgs, err := load(cfg, false, patterns)
	if errors.Is(err, errCgo) { // asking for its output doubles the time, so it is not done at first
		return load(cfg, true, patterns)
	}
	return pkgs, err
}

var errCgo = errors.New("a package needs cgo")

// load is Packages. If runCgo is not set and some package needs cgo, the error is errCgo.
func load(cfg Config, runCgo bool, patterns []string) ([]*packages.Package, error) {
	list := &packages.Config{
		Mode:  packages.NeedName | packages.NeedFiles | packages.NeedImports | packages.NeedDeps | packages.NeedModule | packages.NeedForTest,
		Dir:   cfg.Dir,
		Tests: cfg.Tests,
		Fset:  token.NewFileSet(),
	}
	if runCgo {
		list.Mode |= packages.NeedCompiledGoFiles
	}
	if cfg.Tags != "" {
		list.BuildFlags = []string{"-tags=" + cfg.Tags}
	}
	roots, err := packages.Load(list, patterns...)
	if err != nil {
		return nil, err
	}
	if len(roots) == 0 {
		return nil, fmt.Errorf("no packages match %s", strings.Join(patterns, " "))
	}
	roots = withoutTestCopies(roots)
	source, compiled, problems := partition(roots)
	if len(problems) > 0 {
		return nil, problems
	}
	// The two work on different packages, and importing mostly waits for the go command.
	imported := make(chan error, 1)
	go func() { imported <- importAll(*list, compiled) }()
	parseErr := parseAll(list.Fset, source, runCgo)
	importErr := <-imported
	if err := cmp.Or(parseErr, importErr); err != nil {
		return nil, err
	}
	for _, pkg := range source {
		problems = append(problems, check(list.Fset, pkg)...)
	}
	if len(problems) > 0 {
		return nil, problems
	}
	return roots, nil
}

// withoutTestCopies drops generated test mains, and packages that are also there with their tests.
func withoutTestCopies(roots []*packages.Package) []*packages.Package {
	drop := map[string]bool{}
	for _, pkg := range roots {
		if pkg.ForTest != "" {
			drop[pkg.ForTest+".test"] = true
			drop[pkg.ForTest] = drop[pkg.ForTest] || pkg.PkgPath == pkg.ForTest
		}
	}
	return slices.DeleteFunc(roots, func(pkg *packages.Package) bool { return drop[pkg.ID] })
}

// partition returns the packages to read from source, imports first, and the
// others that they import, by ID. Beside the roots, a package is read if it is the
// user's own, or imports Heddle or a package that is read.
func partition(roots []*packages.Package) (source []*packages.Package, compiled map[string]*packages.Package, problems CompileError) {
	read := map[*packages.Package]bool{}
	compiled = map[string]*packages.Package{}
	for _, pkg := range roots {
		read[pkg] = pkg.PkgPath != "unsafe"
	}
	for pkg := range packages.Postorder(roots) {
		problems = append(problems, pkg.Errors...)
		library := ir.IsLibrary(pkg.PkgPath)
		if pkg.Module != nil && pkg.Module.Main && !library {
			read[pkg] = true
		}
		for _, imp := range pkg.Imports {
			if read[imp] || ir.IsLibrary(imp.PkgPath) && !library {
				read[pkg] = true
			}
		}
		if !read[pkg] {
			continue
		}
		source = append(source, pkg)
		for _, imp := range pkg.Imports {
			if !read[imp] {
				compiled[imp.ID] = imp
			}
		}
	}
	return source, compiled, problems
}

// importAll sets the Types of pkgs from export data.
func importAll(cfg packages.Config, pkgs map[string]*packages.Package) error {
	if len(pkgs) == 0 {
		return nil
	}
	var paths []string
	for _, pkg := range pkgs {
		paths = append(paths, pkg.PkgPath)
	}
	cfg.Mode = packages.NeedName | packages.NeedTypes
	cfg.Tests = false
	loaded, err := packages.Load(&cfg, paths...)
	if err != nil {
		return err
	}
	var problems CompileError
	for _, pkg := range loaded {
		problems = append(problems, pkg.Errors...)
		if wanted := pkgs[pkg.ID]; wanted != nil {
			wanted.Types = pkg.Types
		}
	}
	if len(problems) > 0 {
		return problems
	}
	return nil
}

// parseAll sets the Syntax of pkgs.
func parseAll(fset *token.FileSet, pkgs []*packages.Package, cgoDone bool) error {
	var problems CompileError
	for _, pkg := range pkgs {
		if !cgoDone {
			pkg.CompiledGoFiles = pkg.GoFiles
		}
		for _, name := range pkg.CompiledGoFiles {
			file, err := parser.ParseFile(fset, name, nil, parser.ParseComments|parser.SkipObjectResolution)
			syntaxErrors, isSyntax := errors.AsType[scanner.ErrorList](err)
			switch {
			case isSyntax:
				for _, e := range syntaxErrors {
					problems = append(problems, packages.Error{Pos: e.Pos.String(), Msg: e.Msg})
				}
			case err != nil:
				return err
			case slices.ContainsFunc(file.Imports, func(spec *ast.ImportSpec) bool { return spec.Path.Value == `"C"` }):
				return errCgo
			}
			pkg.Syntax = append(pkg.Syntax, file)
		}
	}
	if len(problems) > 0 {
		return problems
	}
	return nil
}

type importer func(path string) (*types.Package, error)

func (f importer) Import(path string) (*types.Package, error) { return f(path) }

// check type-checks pkg, whose imports have their types.
func check(fset *token.FileSet, pkg *packages.Package) (problems CompileError) {
	for _, imp := range pkg.Imports {
		if imp.IllTyped {
			pkg.IllTyped = true
			return nil // its errors would only repeat the import's
		}
	}
	pkg.Fset = fset
	pkg.TypesInfo = ir.NewInfo()
	pkg.TypesSizes = types.SizesFor("gc", build.Default.GOARCH)
	cfg := &types.Config{
		Sizes: pkg.TypesSizes,
		Importer: importer(func(path string) (*types.Package, error) {
			if imp := pkg.Imports[path]; imp != nil && imp.Types != nil {
				return imp.Types, nil
			}
			return nil, errors.New("no export data")
		}),
		Error: func(err error) {
			e, _ := errors.AsType[types.Error](err)
			problems = append(problems, packages.Error{Pos: fset.Position(e.Pos).String(), Msg: e.Msg})
		},
	}
	if pkg.Module != nil {
		cfg.GoVersion = "go" + cmp.Or(pkg.Module.GoVersion, "1.16") // as the go command assumes
	}
	pkg.Types, _ = cfg.Check(pkg.PkgPath, fset, pkg.Syntax, pkg.TypesInfo) // errors go to cfg.Error
	pkg.IllTyped = len(problems) > 0

	// The analysis driver visits every import, and needs the syntax of each.
	for path, imp := range pkg.Imports {
		if imp.TypesInfo == nil {
			delete(pkg.Imports, path)
		}
	}
	return problems
}
