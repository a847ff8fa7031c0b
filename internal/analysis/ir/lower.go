package ir

import (
	"cmp"
	"go/ast"
	"go/token"
	"go/types"
	"slices"
	"strings"

	"golang.org/x/tools/go/ssa"
)

// Source is a type-checked package.
type Source struct {
	Fset    *token.FileSet
	Pkg     *types.Package
	Info    *types.Info
	Files   []*ast.File // those to read
	Skipped []*ast.File // the package's others

	NeverReturns func(*types.Func) bool
}

// A lowerer translates one package.
type lowerer struct {
	src    Source
	deps   *Program
	ssa    *ssa.Package
	syntax syntax
	out    *Package
	unused map[token.Pos]bool // see Lower

	queue []*ssa.Function          // every function whose code is read, in order of discovery
	funcs map[*ssa.Function]string // the IDs given so far

	ids     map[types.Type]TypeID             // a cache for typeID
	types   map[TypeID]*Type                  // described so far, by an import or here
	objects map[*types.Package][]types.Object // a cache for declared

	arrayLengths map[types.Object]bool // constants that are the length of an array
	made         map[*types.Const]bool // see Const.Made
	sent         []ast.Expr            // constant expressions given to a machine as events

	uses        map[Use]bool // those in out, without their positions
	embedders   []boxing     // of structs that embed a type
	conversions []conversion
}

// Lower translates a package. deps holds what is known of its imports. unused
// has the opening parenthesis of each call that makes a Step which is never used.
func Lower(src Source, deps *Program) (pkg *Package, unused map[token.Pos]bool) {
	mode := builderMode(src.Files)
	prog := ssa.NewProgram(src.Fset, mode)
	for _, imp := range src.Pkg.Imports() {
		prog.CreatePackage(imp, nil, nil, true)
	}
	l := &lowerer{
		src:          src,
		deps:         deps,
		ssa:          prog.CreatePackage(src.Pkg, slices.Concat(src.Files, src.Skipped), src.Info, false),
		syntax:       readSyntax(src.Files),
		out:          &Package{Path: src.Pkg.Path()},
		unused:       map[token.Pos]bool{},
		funcs:        map[*ssa.Function]string{},
		ids:          map[types.Type]TypeID{},
		types:        map[TypeID]*Type{},
		objects:      map[*types.Package][]types.Object{},
		arrayLengths: map[types.Object]bool{},
		made:         map[*types.Const]bool{},
		uses:         map[Use]bool{},
	}
	l.ssa.Build()
	l.describeDeclarations()
	l.queueDeclarations()
	// The queue grows as function literals and wrappers are met.
	for i := 0; i < len(l.queue); i++ {
		if mode&ssa.NaiveForm != 0 {
			forwardStores(l.queue[i])
		}
		l.out.Funcs = append(l.out.Funcs, l.lowerFunc(l.queue[i]))
	}
	l.addIndirectUses()
	l.addExportedEmbedders()
	l.findExposed()
	index := newUseIndex(l.queue)
	l.classifyGlobals(index)
	l.findFlows(index)
	return l.out, l.unused
}

// queueDeclarations queues the package's initialisation, functions and methods.
func (l *lowerer) queueDeclarations() {
	l.funcID(l.ssa.Func("init")) // which calls the declared init functions
	for _, file := range l.src.Files {
		for _, decl := range file.Decls {
			decl, ok := decl.(*ast.FuncDecl)
			if ok && decl.Name.Name != "_" && (decl.Name.Name != "init" || decl.Recv != nil) {
				l.funcID(l.ssa.Prog.FuncValue(l.src.Info.Defs[decl.Name].(*types.Func)))
			}
		}
	}
}

// skipped reports whether pos is in a file that is not to be read.
func (l *lowerer) skipped(pos token.Pos) bool {
	return slices.ContainsFunc(l.src.Skipped, func(f *ast.File) bool { return f.FileStart <= pos && pos <= f.FileEnd })
}

// origin returns the generic function that f instantiates, or else f.
func origin(f *ssa.Function) *ssa.Function {
	if f != nil && f.Origin() != nil {
		return f.Origin()
	}
	return f
}

// hasCode reports whether f's code is read.
func (l *lowerer) hasCode(f *ssa.Function) bool { return f.Blocks != nil && !l.skipped(f.Pos()) }

// funcID returns the ID of f. The first time, it also queues f's code, if there is any.
func (l *lowerer) funcID(f *ssa.Function) string {
	f = origin(f)
	id, ok := l.funcs[f]
	if ok {
		return id
	}
	obj, _ := f.Object().(*types.Func)
	switch {
	case f.Parent() != nil: // a function literal, which SSA names outer$N
		id = l.funcID(f.Parent()) + f.Name()[strings.LastIndex(f.Name(), "$"):]
	case obj == nil || strings.HasPrefix(f.Name(), "init#"):
		id = f.String()
	case f.Blocks != nil && f.Synthetic != "": // a wrapper, of which each package has its own
		id = l.out.Path + ":" + f.String()
	default:
		id = objectID(obj)
	}
	l.funcs[f] = id
	if l.hasCode(f) {
		l.queue = append(l.queue, f)
	}
	return id
}

// maxPredicateBlocks is the size of the largest function that is a Func.Predicate.
const maxPredicateBlocks = 16

func (l *lowerer) lowerFunc(f *ssa.Function) *Func {
	name, _, _ := strings.Cut(f.Name(), "$")
	out := &Func{
		ID:           l.funcs[f],
		Name:         cmp.Or(l.syntax.holders[f.Pos()], name),
		Pkg:          l.out.Path,
		Pos:          f.Pos(),
		Params:       len(f.Params),
		Free:         len(f.FreeVars),
		Blocks:       make([]Block, len(f.Blocks)),
		Literal:      f.Parent() != nil,
		Wrapper:      f.Parent() == nil && f.Synthetic != "",
		Yield:        f.Synthetic == "range-over-func yield",
		BasicResults: hasBasicResults(f.Signature),
	}
	out.Private = !out.Literal && !out.Wrapper && !l.importable(out.Name)
	if obj, ok := f.Object().(*types.Func); ok && obj.Signature().Recv() != nil {
		out.Name = IDOf(Deref(obj.Signature().Recv().Type())).Base().Name() + "." + out.Name
	}
	for p := range f.TypeParams().TypeParams() {
		out.TypeParams = append(out.TypeParams, IDOf(p))
	}
	results := f.Signature.Results()
	out.Predicate = results.Len() == 1 && IDOf(results.At(0).Type()) == "bool" && len(f.Blocks) <= maxPredicateBlocks
	out.Configurable = slices.ContainsFunc(f.Params, func(p *ssa.Parameter) bool { return l.couldConfigure(p.Type(), 2) })
	l.recogniseCallback(f, out)
	l.lowerBody(f, out)
	return out
}

// importable reports whether another package can use a name that this one declares.
func (l *lowerer) importable(name string) bool {
	return token.IsExported(name) && l.src.Pkg.Name() != "main"
}

func hasBasicResults(sig *types.Signature) bool {
	for r := range sig.Results().Variables() {
		_, basic := types.Unalias(r.Type()).(*types.Basic)
		if !basic && !isError(r.Type()) {
			return false
		}
	}
	return true
}

// recogniseCallback sets out.Handles or out.Resumes, if f has the signature for it.
func (l *lowerer) recogniseCallback(f *ssa.Function, out *Func) {
	// f.Params has the receiver, which may be the data or may come on top of it.
	n := len(f.Params)
	if n != 3 && f.Signature.Params().Len() != 3 {
		return
	}
	results := f.Signature.Results()
	if results.Len() != 1 || Named(results.At(0).Type(), MachinePath, "Step") == nil {
		return
	}
	view, last := f.Params[n-2].Type(), f.Params[n-1].Type()
	if turn := Named(view, MachinePath, "Turn"); turn != nil && types.Identical(turn.TypeArgs().At(1), last) {
		out.Handles = l.machineTypes(turn)
	}
	if entry := Named(view, MachinePath, "Entry"); entry != nil && n == 3 && IDOf(last) == "[]string" {
		out.Resumes = l.machineTypes(entry)
	}
}

// machineTypes returns the state and event types of a Turn, an Entry or a Spec.
func (l *lowerer) machineTypes(n *types.Named) *MachineTypes {
	args := n.TypeArgs()
	return &MachineTypes{State: l.typeID(args.At(0)), Event: l.typeID(args.At(args.Len() - 1))}
}

// couldConfigure reports whether a value of type t could hold a machine's
// handler, table or initial state, at most depth fields or elements down.
func (l *lowerer) couldConfigure(t types.Type, depth int) bool {
	if n, ok := types.Unalias(Deref(t)).(*types.Named); ok && n.Obj().Pkg() != nil && IsLibrary(n.Obj().Pkg().Path()) {
		return n.Obj().Name() == "Spec" || n.Obj().Name() == "Hierarchy"
	}
	switch u := Deref(t).Underlying().(type) {
	case *types.Signature, *types.Map:
		return true
	case *types.Slice:
		return depth > 0 && l.couldConfigure(u.Elem(), depth-1)
	case *types.Struct:
		for f := range u.Fields() {
			if depth > 0 && l.couldConfigure(f.Type(), depth-1) {
				return true
			}
		}
	case *types.Interface:
		id := l.typeID(t)
		return id != "context.Context" && id != "error"
	}
	return l.isEnum(t)
}

func isError(t types.Type) bool { return types.Identical(t, types.Universe.Lookup("error").Type()) }
