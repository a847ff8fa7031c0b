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
	pkgs, err := load(cfg, 0, patterns)
	if errors.Is(err, errCgo) { // asking for its output doubles the time, so it is not done at first
		return load(cfg, packages.NeedCompiledGoFiles, patterns)
	}
	return pkgs, err
}

var errCgo = errors.New("a package needs cgo")

func load(cfg Config, mode packages.LoadMode, patterns []string) ([]*packages.Package, error) {
	list := &packages.Config{
		Mode: mode | packages.NeedName | packages.NeedFiles | packages.NeedImports | packages.NeedDeps | packages.NeedModule | packages.NeedForTest,
		Dir:  cfg.Dir, Tests: cfg.Tests, Fset: token.NewFileSet(),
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
	source, compiled, problems := sortOut(roots)
	if len(problems) > 0 {
		return nil, problems
	}
	imported := make(chan error, 1)
	go func() { imported <- importAll(*list, compiled) }()
	if err := cmp.Or(parseAll(list.Fset, source, mode != 0), <-imported); err != nil {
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

// sortOut returns the packages to read from source, imports first, and the
// others that they import.
func sortOut(roots []*packages.Package) (source []*packages.Package, compiled map[string]*packages.Package, problems CompileError) {
	read, compiled := map[*packages.Package]bool{}, map[string]*packages.Package{}
	for _, pkg := range roots {
		read[pkg] = pkg.PkgPath != "unsafe"
	}
	for pkg := range packages.Postorder(roots) {
		problems = append(problems, pkg.Errors...)
		library := ir.IsLibrary(pkg.PkgPath)
		read[pkg] = read[pkg] || pkg.Module != nil && pkg.Module.Main && !library
		for _, imp := range pkg.Imports {
			read[pkg] = read[pkg] || read[imp] || ir.IsLibrary(imp.PkgPath) && !library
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
	cfg.Mode, cfg.Tests = packages.NeedName|packages.NeedTypes, false
	loaded, err := packages.Load(&cfg, paths...)
	if err != nil {
		return err
	}
	var problems CompileError
	for _, pkg := range loaded {
		if problems = append(problems, pkg.Errors...); pkgs[pkg.ID] != nil {
			pkgs[pkg.ID].Types = pkg.Types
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
			if list, ok := errors.AsType[scanner.ErrorList](err); ok {
				for _, e := range list {
					problems = append(problems, packages.Error{Pos: e.Pos.String(), Msg: e.Msg})
				}
			} else if err != nil {
				return err
			} else if slices.ContainsFunc(file.Imports, func(spec *ast.ImportSpec) bool { return spec.Path.Value == `"C"` }) {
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
			return nil
		}
	}
	defer func() { pkg.IllTyped = len(problems) > 0 }()
	pkg.Fset, pkg.TypesInfo = fset, ir.NewInfo()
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
		cfg.GoVersion = "go" + cmp.Or(pkg.Module.GoVersion, "1.16")
	}
	pkg.Types, _ = cfg.Check(pkg.PkgPath, fset, pkg.Syntax, pkg.TypesInfo)
	for path, imp := range pkg.Imports {
		if imp.TypesInfo == nil {
			delete(pkg.Imports, path)
		}
	}
	return problems
}
