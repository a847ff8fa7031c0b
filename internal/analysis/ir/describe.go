package ir

// This file turns the named types that a package mentions into Types.

import (
	"cmp"
	"go/ast"
	"go/types"
	"regexp"
	"slices"
	"strings"
)

// describeDeclarations collects the package's constants, variables and named
// types, local ones included, and describes the types.
func (l *lowerer) describeDeclarations() {
	var objects []types.Object
	for _, file := range l.src.Files {
		l.findMadeConstants(file)
		for n := range ast.Preorder(file) {
			switch n := n.(type) {
			case *ast.ValueSpec:
				for _, name := range n.Names {
					objects = append(objects, l.src.Info.Defs[name])
				}
			case *ast.TypeSpec:
				objects = append(objects, l.src.Info.Defs[n.Name])
			case *ast.ArrayType:
				if id, ok := n.Len.(*ast.Ident); ok {
					l.arrayLengths[l.src.Info.Uses[id]] = true
				}
			}
		}
	}
	l.objects[l.src.Pkg] = objects
	for _, obj := range objects {
		if name, ok := obj.(*types.TypeName); ok {
			l.typeID(name.Type())
		}
	}
}

// declared returns the objects that pkg declares, in order.
func (l *lowerer) declared(pkg *types.Package) []types.Object {
	if objects, ok := l.objects[pkg]; ok {
		return objects
	}
	var objects []types.Object
	for _, name := range pkg.Scope().Names() {
		objects = append(objects, pkg.Scope().Lookup(name))
	}
	// Export data keeps lines, but not columns or offsets.
	line := func(obj types.Object) int { return l.src.Fset.Position(obj.Pos()).Line }
	slices.SortStableFunc(objects, func(a, b types.Object) int { return cmp.Compare(line(a), line(b)) })
	l.objects[pkg] = objects
	return objects
}

// typeID returns t's TypeID. If t is a named type or points to one, it also
// describes that type.
func (l *lowerer) typeID(t types.Type) TypeID {
	if id, ok := l.ids[t]; ok {
		return id
	}
	id := IDOf(t)
	l.ids[t] = id
	if p, ok := types.Unalias(t).(*types.Pointer); ok {
		t = p.Elem()
	}
	if n, ok := types.Unalias(t).(*types.Named); ok {
		l.describe(n.Origin())
	}
	return id
}

// describe adds n to l.types, and to the output unless an import has said all there is to say.
func (l *lowerer) describe(n *types.Named) {
	pkg := n.Obj().Pkg()
	id := IDOf(n).Base()
	if pkg == nil || l.types[id] != nil {
		return
	}
	imported := pkg != l.src.Pkg
	if known := l.deps.Type(id); known != nil && imported {
		l.extend(*known, n)
		return
	}
	t := &Type{ID: id, Pkg: pkg.Path(), Pos: n.Obj().Pos()}
	l.types[id] = t
	l.out.Types = append(l.out.Types, t)

	// The standard library's types are not taken for enumerations or sealed:
	// time.Duration has constants, and they are not all of its values.
	root, _, _ := strings.Cut(pkg.Path(), "/")
	standard := imported && !strings.Contains(root, ".")

	switch u := n.Underlying().(type) {
	case *types.Basic:
		t.Unsigned = u.Info()&types.IsUnsigned != 0
		enum := !standard && l.addConstants(t, n, pkg)
		if enum && imported {
			enum = l.addConstants(t, n, l.src.Pkg)
		}
		if !enum {
			t.Consts = nil
		}
	case *types.Interface:
		t.Interface = true
		if !standard {
			t.Members = l.members(n, u)
		}
		return
	case *types.Struct:
		t.Struct = true
		t.Empty = isEmpty(u)
		for f := range u.Fields() {
			t.Fields = append(t.Fields, StructField{f.Name(), IDOf(f.Type())})
		}
		if !standard {
			t.Kind = l.kindField(u)
		}
	}
	l.addMethods(t, n, false)
	l.addMethods(t, types.NewPointer(n), true)
}

// extend takes over an import's description of n, with the constants that this package adds.
func (l *lowerer) extend(t Type, n *types.Named) {
	known := t.Consts
	t.Consts = slices.Clone(known)
	l.types[t.ID] = &t
	if !l.addConstants(&t, n, l.src.Pkg) {
		t.Consts = nil
	}
	if !slices.Equal(t.Consts, known) {
		l.out.Types = append(l.out.Types, &t)
	}
}

// kindName matches the name of a tagged union's tag, or that of the tag's type.
var kindName = regexp.MustCompile(`(?i)(?:kind|type|typ|tag|op|cmd|command)$`)

// kindField returns the field that makes s a tagged union, or nil.
func (l *lowerer) kindField(s *types.Struct) *Kind {
	for i := range s.NumFields() {
		f := s.Field(i)
		named := kindName.MatchString(f.Name()) || kindName.MatchString(IDOf(f.Type()).Name())
		if named && l.isEnum(f.Type()) {
			return &Kind{i, l.typeID(f.Type())}
		}
	}
	return nil
}

// isEnum reports whether t is a named type with constants.
func (l *lowerer) isEnum(t types.Type) bool {
	if _, ok := t.Underlying().(*types.Basic); !ok {
		return false
	}
	described := l.types[l.typeID(t)]
	return described != nil && len(described.Consts) > 0
}

// addMethods gives t the method set of recv, which is t's type or a pointer to it.
func (l *lowerer) addMethods(t *Type, recv types.Type, pointer bool) {
	for sel := range l.ssa.Prog.MethodSets.MethodSet(recv).Methods() {
		obj := sel.Obj().(*types.Func)
		m := Method{Name: obj.Id(), Pointer: pointer}
		promoted := len(sel.Index()) > 1
		switch {
		case !promoted:
			_, byPointer := types.Unalias(obj.Signature().Recv().Type()).(*types.Pointer)
			m.Func = objectID(obj)
			m.Deref = pointer && !byPointer
		case t.Pkg == l.out.Path:
			if wrapper := l.ssa.Prog.MethodValue(sel); wrapper != nil {
				m.Func = l.funcID(wrapper)
			}
		}
		t.Methods = append(t.Methods, m)
	}
}

// isEmpty reports whether s has only one value.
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
