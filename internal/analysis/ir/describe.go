package ir

import (
	"cmp"
	"go/ast"
	"go/token"
	"go/types"
	"regexp"
	"slices"
	"strings"
)

var kindName = regexp.MustCompile(`(?i)(?:kind|type|typ|tag|op|cmd|command)$`)

// declarations collects the package's constants and named types, local ones
// included, and describes the types.
func (l *lowerer) declarations() {
	var objs []types.Object
	l.bounds, l.made = map[types.Object]bool{}, map[*types.Const]bool{}
	for _, file := range l.src.Files {
		ast.Inspect(file, func(n ast.Node) bool {
			l.noteConstants(n)
			switch n := n.(type) {
			case *ast.ValueSpec:
				for _, name := range n.Names {
					objs = append(objs, l.src.Info.Defs[name])
				}
			case *ast.TypeSpec:
				objs = append(objs, l.src.Info.Defs[n.Name])
			case *ast.ArrayType:
				if id, ok := n.Len.(*ast.Ident); ok {
					l.bounds[l.src.Info.Uses[id]] = true
				}
			}
			return true
		})
	}
	l.objects[l.src.Pkg] = objs
	for _, obj := range objs {
		if name, ok := obj.(*types.TypeName); ok {
			l.typeID(name.Type())
		}
	}
}

// declared returns the objects that pkg declares, in order.
func (l *lowerer) declared(pkg *types.Package) []types.Object {
	objs, ok := l.objects[pkg]
	if !ok {
		for _, name := range pkg.Scope().Names() {
			objs = append(objs, pkg.Scope().Lookup(name))
		}
		slices.SortStableFunc(objs, func(a, b types.Object) int {
			return cmp.Compare(l.src.Fset.Position(a.Pos()).Line, l.src.Fset.Position(b.Pos()).Line)
		})
		l.objects[pkg] = objs
	}
	return objs
}

// typeID returns t's TypeID, having seen to it that t is described.
func (l *lowerer) typeID(t types.Type) TypeID {
	id, ok := l.ids[t]
	if !ok {
		id = IDOf(t)
		l.ids[t] = id
		if p, ok := types.Unalias(t).(*types.Pointer); ok {
			t = p.Elem()
		}
		if n, ok := types.Unalias(t).(*types.Named); ok {
			l.describe(n.Origin())
		}
	}
	return id
}

func (l *lowerer) describe(n *types.Named) {
	pkg, id := n.Obj().Pkg(), IDOf(n).Base()
	if pkg == nil || l.types[id] != nil {
		return
	}
	t := &Type{ID: id, Pkg: pkg.Path(), Pos: n.Obj().Pos()}
	if known := l.deps.Type(id); known != nil && pkg != l.src.Pkg {
		*t = *known
		t.Consts = slices.Clone(t.Consts)
		l.types[id] = t
		if !l.constants(t, n, l.src.Pkg) {
			t.Consts = nil
		}
		if len(t.Consts) != len(known.Consts) {
			l.out.Types = append(l.out.Types, t)
		}
		return
	}
	l.types[id], l.out.Types = t, append(l.out.Types, t)

	// A time.Duration has constants, and they are not all of its values.
	root, _, _ := strings.Cut(pkg.Path(), "/")
	standard := pkg != l.src.Pkg && !strings.Contains(root, ".")
	switch u := n.Underlying().(type) {
	case *types.Basic:
		if standard || !l.constants(t, n, pkg) || pkg != l.src.Pkg && !l.constants(t, n, l.src.Pkg) {
			t.Consts = nil
		}
	case *types.Interface:
		t.Interface = true
		if !standard {
			t.Members = l.members(n, u)
		}
		return
	case *types.Struct:
		t.Struct, t.Empty = true, isEmpty(u)
		for f := range u.Fields() {
			t.Fields = append(t.Fields, StructField{f.Name(), IDOf(f.Type())})
		}
		for i := 0; i < u.NumFields() && t.Kind == nil && !standard; i++ {
			f := u.Field(i)
			if (kindName.MatchString(f.Name()) || kindName.MatchString(IDOf(f.Type()).Name())) && l.isEnum(f.Type()) {
				t.Kind = &Kind{i, l.typeID(f.Type())}
			}
		}
	}
	l.methods(t, n, false)
	l.methods(t, types.NewPointer(n), true)
}

func (l *lowerer) isEnum(t types.Type) bool {
	if _, ok := t.Underlying().(*types.Basic); !ok {
		return false
	}
	desc := l.types[l.typeID(t)]
	return desc != nil && len(desc.Consts) > 0
}

// members lists the types that implement n, if only its own package can add one.
func (l *lowerer) members(n *types.Named, iface *types.Interface) (members []Member) {
	if !slices.ContainsFunc(slices.Collect(iface.Methods()), func(m *types.Func) bool { return !m.Exported() }) {
		return nil
	}
	var found []types.Type
	embedded, wrappers, direct := map[TypeID]int{}, map[TypeID]bool{}, []TypeID(nil)
	for _, obj := range l.declared(n.Obj().Pkg()) {
		name, ok := obj.(*types.TypeName)
		if !ok || name.IsAlias() || types.IsInterface(name.Type()) {
			continue
		}
		for _, t := range []types.Type{name.Type(), types.NewPointer(name.Type())} {
			if l.implements(t, n, iface) {
				found = append(found, t)
				break
			}
		}
	}
	for _, t := range found {
		id, embeds := IDOf(Deref(t)).Base(), false
		s, _ := Deref(t).Underlying().(*types.Struct)
		for i := 0; s != nil && i < s.NumFields(); i++ {
			f := s.Field(i)
			if embeds = embeds || f.Embedded(); f.Embedded() && types.IsInterface(f.Type()) && l.implements(f.Type(), n, iface) {
				wrappers[id] = true
			} else if f.Embedded() {
				embedded[IDOf(Deref(f.Type())).Base()]++
			}
		}
		if !embeds {
			direct = append(direct, id)
		}
	}
	// Where members do without a marker, an exported one with fields that one other extends is not a marker.
	unmarked := slices.ContainsFunc(direct, func(id TypeID) bool { return embedded[id] == 0 })
	for _, t := range found {
		id := IDOf(Deref(t)).Base()
		s, _ := Deref(t).Underlying().(*types.Struct)
		extended := embedded[id] == 1 && unmarked && token.IsExported(id.Name()) && (s == nil || !isEmpty(s))
		members = append(members, Member{l.typeID(t), wrappers[id] || embedded[id] > 0 && !extended})
	}
	return members
}

func (l *lowerer) implements(t types.Type, n *types.Named, iface *types.Interface) bool {
	if !IDOf(t).Generic() && n.TypeParams().Len() == 0 {
		return types.Implements(t, iface)
	}
	for m := range iface.Methods() { // go/types has no answer for uninstantiated types
		if l.ssa.Prog.MethodSets.MethodSet(t).Lookup(m.Pkg(), m.Name()) == nil {
			return false
		}
	}
	return true
}

func (l *lowerer) methods(t *Type, recv types.Type, pointer bool) {
	for sel := range l.ssa.Prog.MethodSets.MethodSet(recv).Methods() {
		obj := sel.Obj().(*types.Func)
		m := Method{Name: obj.Id(), Pointer: pointer}
		if len(sel.Index()) == 1 {
			_, byPointer := types.Unalias(obj.Signature().Recv().Type()).(*types.Pointer)
			m.Func, m.Deref = objectID(obj), pointer && !byPointer
		} else if t.Pkg == l.out.Path {
			if wrapper := l.ssa.Prog.MethodValue(sel); wrapper != nil {
				m.Func = l.funcID(wrapper)
			}
		}
		t.Methods = append(t.Methods, m)
	}
}

func isEmpty(s *types.Struct) bool {
	for f := range s.Fields() {
		if inner, ok := f.Type().Underlying().(*types.Struct); !ok || !isEmpty(inner) {
			return false
		}
	}
	return true
}

// objectID names a declared function "path.Name" and a method "path.Type.Name".
func objectID(f *types.Func) string {
	if recv := f.Signature().Recv(); recv != nil {
		return string(IDOf(Deref(recv.Type())).Base()) + "." + f.Name()
	}
	return f.Pkg().Path() + "." + f.Name()
}
