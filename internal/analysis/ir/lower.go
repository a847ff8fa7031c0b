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
	Fset  *token.FileSet
	Pkg   *types.Package
	Info  *types.Info
	Files []*ast.File // those to read
	Left  []*ast.File // the package's others
}

type lowerer struct {
	src  Source
	deps *Program
	ssa  *ssa.Package
	out  *Package

	queue   []*ssa.Function
	funcs   map[*ssa.Function]string
	ids     map[types.Type]TypeID
	types   map[TypeID]*Type
	uses    map[Use]bool
	objects map[*types.Package][]types.Object
	bounds  map[types.Object]bool // constants that are the length of an array
	made    map[*types.Const]bool
	sent    []ast.Expr // constants given to a machine as events
	syntax  syntax
	unused  map[token.Pos]bool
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
		src: src, deps: deps, out: &Package{Path: src.Pkg.Path()},
		ssa:   prog.CreatePackage(src.Pkg, slices.Concat(src.Files, src.Left), src.Info, false),
		funcs: map[*ssa.Function]string{}, ids: map[types.Type]TypeID{}, types: map[TypeID]*Type{},
		uses: map[Use]bool{}, objects: map[*types.Package][]types.Object{},
		syntax: readSyntax(src.Files), unused: map[token.Pos]bool{},
	}
	l.ssa.Build()
	l.declarations()
	l.funcID(l.ssa.Func("init"))
	for _, file := range src.Files {
		for _, decl := range file.Decls {
			if decl, ok := decl.(*ast.FuncDecl); ok && decl.Name.Name != "_" && decl.Name.Name != "init" {
				l.funcID(prog.FuncValue(src.Info.Defs[decl.Name].(*types.Func)))
			}
		}
	}
	for i := 0; i < len(l.queue); i++ {
		if mode&ssa.NaiveForm != 0 {
			forward(l.queue[i])
		}
		l.out.Funcs = append(l.out.Funcs, l.function(l.queue[i]))
	}
	l.globals()
	return l.out, l.unused
}

// left reports whether pos is in a file that is not to be read.
func (l *lowerer) left(pos token.Pos) bool {
	return slices.ContainsFunc(l.src.Left, func(f *ast.File) bool { return f.FileStart <= pos && pos <= f.FileEnd })
}

// funcID returns the ID of f, having queued its code if there is any.
func (l *lowerer) funcID(f *ssa.Function) string {
	if f.Origin() != nil {
		f = f.Origin()
	}
	id, ok := l.funcs[f]
	if ok {
		return id
	}
	obj, _ := f.Object().(*types.Func)
	switch {
	case f.Parent() != nil:
		id = l.funcID(f.Parent()) + f.Name()[strings.LastIndex(f.Name(), "$"):]
	case obj == nil || strings.HasPrefix(f.Name(), "init#"):
		id = f.String()
	case f.Blocks != nil && f.Synthetic != "": // a wrapper, of which each package has its own
		id = l.out.Path + ":" + f.String()
	default:
		id = objectID(obj)
	}
	l.funcs[f] = id
	if f.Blocks != nil && !l.left(f.Pos()) {
		l.queue = append(l.queue, f)
	}
	return id
}

func (l *lowerer) function(f *ssa.Function) *Func {
	out := &Func{
		ID: l.funcs[f], Pkg: l.out.Path, Pos: f.Pos(), Params: len(f.Params), Free: len(f.FreeVars),
		Blocks: make([]Block, len(f.Blocks)),
		Yield:  f.Synthetic == "range-over-func yield",
		Dull:   true,
	}
	out.Name, _, _ = strings.Cut(f.Name(), "$")
	out.Name = cmp.Or(l.syntax.holders[f.Pos()], out.Name)
	out.Literal = f.Parent() != nil
	out.Wrapper = !out.Literal && f.Synthetic != ""
	out.Private = !out.Literal && !out.Wrapper && (!token.IsExported(out.Name) || l.src.Pkg.Name() == "main")
	if obj, ok := f.Object().(*types.Func); ok && obj.Signature().Recv() != nil {
		out.Name = IDOf(Deref(obj.Signature().Recv().Type())).Base().Name() + "." + out.Name
	}
	for p := range f.TypeParams().TypeParams() {
		out.TypeParams = append(out.TypeParams, IDOf(p))
	}
	for r := range f.Signature.Results().Variables() {
		_, basic := types.Unalias(r.Type()).(*types.Basic)
		out.Dull = out.Dull && (basic || isError(r.Type()))
	}
	out.Predicate = f.Signature.Results().Len() == 1 && IDOf(f.Signature.Results().At(0).Type()) == "bool" && len(f.Blocks) <= 16
	for _, p := range f.Params {
		out.Open = out.Open || l.configures(p.Type(), 2)
	}
	if n := len(f.Params); (n == 3 || f.Signature.Params().Len() == 3) && f.Signature.Results().Len() == 1 && Named(f.Signature.Results().At(0).Type(), MachinePath, "Step") != nil {
		view, last := f.Params[n-2].Type(), f.Params[n-1].Type()
		if turn := Named(view, MachinePath, "Turn"); turn != nil && types.Identical(turn.TypeArgs().At(1), last) {
			out.Handles = l.typeArgs(turn)
		} else if entry := Named(view, MachinePath, "Entry"); entry != nil && n == 3 && IDOf(last) == "[]string" {
			out.Resumes = l.typeArgs(entry)
		}
	}
	b := &body{lowerer: l, out: out, regs: map[ssa.Value]Operand{}, literals: map[any]Operand{}}
	b.lower(f)
	return out
}

// configures reports whether a value of type t could hold a machine's handler,
// table or initial state.
func (l *lowerer) configures(t types.Type, depth int) bool {
	if n, ok := types.Unalias(Deref(t)).(*types.Named); ok && n.Obj().Pkg() != nil && IsLibrary(n.Obj().Pkg().Path()) {
		return n.Obj().Name() == "Spec"
	}
	switch u := Deref(t).Underlying().(type) {
	case *types.Signature, *types.Map:
		return true
	case *types.Slice:
		return depth > 0 && l.configures(u.Elem(), depth-1)
	case *types.Struct:
		for f := range u.Fields() {
			if depth > 0 && l.configures(f.Type(), depth-1) {
				return true
			}
		}
	case *types.Interface:
		id := l.typeID(t)
		return id.IsParam() || id != "context.Context" && id != "error"
	}
	return l.isEnum(t)
}

func (l *lowerer) typeArgs(n *types.Named) (ids []TypeID) {
	for t := range n.TypeArgs().Types() {
		ids = append(ids, l.typeID(t))
	}
	return ids
}

func (l *lowerer) use(iface TypeID, t types.Type) {
	u := Use{iface.Base(), l.typeID(t)}
	if !types.IsInterface(t) && !u.Type.IsParam() && !l.uses[u] && (iface == "" || l.types[u.Interface] != nil) {
		l.uses[u], l.out.Uses = true, append(l.out.Uses, u)
	}
}

func isError(t types.Type) bool { return types.Identical(t, types.Universe.Lookup("error").Type()) }

// A body is a function on its way to becoming a Func.
type body struct {
	*lowerer
	out      *Func
	regs     map[ssa.Value]Operand
	literals map[any]Operand
	states   map[ssa.Value]Operand // for a Turn or an Entry, where a dominating call of State left its result
	repeated map[ssa.Value]bool    // the calls that this makes needless
	live     []Operand             // for each block, the first register that it leaves alone
}

func (b *body) lower(f *ssa.Function) {
	for _, p := range f.Params {
		b.regs[p] = Operand(len(b.regs))
	}
	for _, v := range f.FreeVars {
		b.regs[v] = Operand(len(b.regs))
	}
	b.states, b.repeated = map[ssa.Value]Operand{}, map[ssa.Value]bool{}
	b.live = make([]Operand, len(f.Blocks))
	b.allot(f.Blocks[0], Operand(len(b.regs)))
	for _, block := range f.Blocks {
		if block == f.Recover {
			continue
		}
		out := &b.out.Blocks[block.Index]
		out.Instrs = make([]Instr, 0, len(block.Instrs))
		for _, instr := range block.Instrs {
			if _, phi := instr.(*ssa.Phi); !phi {
				out.Instrs = b.instruction(out.Instrs, instr)
			}
		}
		for i := range out.Instrs {
			if b.left(out.Instrs[i].Pos) { // the initialiser of a variable in such a file
				out.Instrs[i].Pos = token.NoPos
			}
		}
		for _, succ := range block.Succs {
			edge := Edge{To: succ.Index}
			for _, instr := range succ.Instrs {
				phi, ok := instr.(*ssa.Phi)
				if !ok {
					break
				}
				edge.Dst = append(edge.Dst, b.regs[phi])
				edge.Src = append(edge.Src, b.operand(phi.Edges[slices.Index(succ.Preds, block)]))
			}
			out.Edges = append(out.Edges, edge)
		}
	}
}

// allot gives registers, from next up, to the values of block and of the blocks
// it dominates. A value is used only where its block dominates, so siblings in
// that tree can share registers, and a huge function needs few.
func (b *body) allot(block *ssa.BasicBlock, next Operand) {
	var temporaries []ssa.Value
	for _, instr := range block.Instrs {
		v, ok := instr.(ssa.Value)
		if !ok {
			continue
		}
		if view := stateOf(v); view != nil {
			if _, b.repeated[v] = b.states[view]; !b.repeated[v] {
				b.states[view] = next
				next++
				defer delete(b.states, view)
			}
			b.regs[v] = b.states[view]
		} else if refs := v.Referrers(); refs != nil && slices.ContainsFunc(*refs, func(use ssa.Instruction) bool {
			_, phi := use.(*ssa.Phi)
			return phi || use.Block() != block
		}) {
			b.regs[v] = next
			next++
		} else {
			temporaries = append(temporaries, v)
		}
	}
	for i, v := range temporaries {
		b.regs[v] = next + Operand(i)
	}
	b.live[block.Index] = next + Operand(len(temporaries))
	b.out.Regs = max(b.out.Regs, int(b.live[block.Index]))
	for _, child := range block.Dominees() {
		b.allot(child, next)
	}
}

// stateOf returns the Turn or Entry whose state v is, or nil.
func stateOf(v ssa.Value) ssa.Value {
	call, ok := v.(*ssa.Call)
	if !ok || len(call.Call.Args) != 1 || call.Call.StaticCallee() == nil {
		return nil
	}
	if f := call.Call.StaticCallee().Object(); f != nil && f.Name() == "State" && f.Pkg().Path() == MachinePath {
		return call.Call.Args[0]
	}
	return nil
}

func (b *body) operand(v ssa.Value) Operand {
	if reg, ok := b.regs[v]; ok {
		return reg
	}
	var lit Literal
	var key any = v
	switch v := v.(type) {
	case *ssa.Const:
		if v.Value != nil {
			var ok bool
			if lit.Scalar, ok = scalar(v.Value); !ok {
				lit.Opaque = v.Value.ExactString()
			} else if b.isEnum(v.Type()) {
				lit.Type = b.typeID(v.Type())
			}
		}
		key = constantKey{lit.Scalar, lit.Type, lit.Opaque}
	case *ssa.Global:
		lit.Global = v.String()
	case *ssa.Function:
		if _, seen := b.literals[key]; !seen {
			lit.Func = b.funcID(v)
			for _, arg := range v.TypeArgs() {
				b.use("", arg)
				lit.TypeArgs = append(lit.TypeArgs, b.typeID(arg))
			}
		}
	}
	return b.literal(key, lit)
}

type constantKey struct {
	Scalar
	typ    TypeID
	opaque string
}

func (b *body) literal(key any, lit Literal) Operand {
	op, ok := b.literals[key]
	if !ok {
		op = ^Operand(len(b.out.Literals))
		b.literals[key], b.out.Literals = op, append(b.out.Literals, lit)
	}
	return op
}

func (b *body) integer(n int64) Operand { return b.literal(n, Literal{Scalar: Scalar{Int: n}}) }

func (b *body) operands(vs ...ssa.Value) []Operand {
	ops := make([]Operand, len(vs))
	for i, v := range vs {
		ops[i] = b.operand(v)
	}
	return ops
}
