package ir

// This file finds the types that a sealed interface can hold: those that its own
// package declares, and those that any package is seen to put in it.

import (
	"go/token"
	"go/types"
	"slices"
)

// members lists the types of n's package that implement n, if n is sealed.
func (l *lowerer) members(n *types.Named, iface *types.Interface) []Member {
	if !isSealed(iface) {
		return nil
	}
	found := l.implementers(n, iface)

	embedders := map[TypeID]int{} // how many members embed each type
	wrappers := map[TypeID]bool{} // members that embed the interface
	var standalone []TypeID       // members that embed nothing
	for _, t := range found {
		id := IDOf(Deref(t)).Base()
		embedded := embeddedTypes(Deref(t))
		if len(embedded) == 0 {
			standalone = append(standalone, id)
		}
		for _, e := range embedded {
			if types.IsInterface(e) && l.implements(e, n, iface) {
				wrappers[id] = true
			} else {
				embedders[IDOf(Deref(e)).Base()]++
			}
		}
	}

	// An embedded member is usually a marker, which is there only to lend its
	// method. But where other members do without a marker, an exported type that
	// has fields and is embedded just once is an event that another one extends.
	markerOptional := slices.ContainsFunc(standalone, func(id TypeID) bool { return embedders[id] == 0 })
	var members []Member
	for _, t := range found {
		id := IDOf(Deref(t)).Base()
		s, isStruct := Deref(t).Underlying().(*types.Struct)
		hasContent := !isStruct || !isEmpty(s)
		extended := markerOptional && embedders[id] == 1 && token.IsExported(id.Name()) && hasContent
		marker := embedders[id] > 0 && !extended
		members = append(members, Member{Type: l.typeID(t), Abstract: marker || wrappers[id]})
	}
	return members
}

// isSealed reports whether iface has a method that only its own package can declare.
func isSealed(iface *types.Interface) bool {
	for m := range iface.Methods() {
		if !m.Exported() {
			return true
		}
	}
	return false
}

// implementers returns the concrete types of n's package that implement n, each
// as a pointer if only that does.
func (l *lowerer) implementers(n *types.Named, iface *types.Interface) []types.Type {
	var found []types.Type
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
	return found
}

func (l *lowerer) implements(t types.Type, n *types.Named, iface *types.Interface) bool {
	if !IDOf(t).Generic() && n.TypeParams().Len() == 0 {
		return types.Implements(t, iface)
	}
	// go/types has no answer for types that are not instantiated, so go by the methods' names.
	methods := l.ssa.Prog.MethodSets.MethodSet(t)
	for m := range iface.Methods() {
		if methods.Lookup(m.Pkg(), m.Name()) == nil {
			return false
		}
	}
	return true
}

// embeddedTypes returns the types that t embeds, if it is a struct.
func embeddedTypes(t types.Type) []types.Type {
	s, ok := t.Underlying().(*types.Struct)
	if !ok {
		return nil
	}
	var embedded []types.Type
	for f := range s.Fields() {
		if f.Embedded() {
			embedded = append(embedded, f.Type())
		}
	}
	return embedded
}

// A boxing is a place where a value of type typ is put in an interface.
type boxing struct {
	typ, iface types.Type
	pos        token.Pos
}

// A conversion takes values of one interface type into a sealed one.
type conversion struct {
	from types.Type
	to   *types.Named
}

// noteBoxing records that a value of type t is put in iface at pos.
func (l *lowerer) noteBoxing(iface, t types.Type, pos token.Pos) {
	l.addUse(Use{Interface: l.typeID(iface), Made: true, Pos: pos}, t)
	l.noteEmbedder(boxing{t, iface, pos})
}

func (l *lowerer) noteEmbedder(b boxing) {
	if len(embeddedTypes(Deref(b.typ))) > 0 {
		l.embedders = append(l.embedders, b)
	}
}

// noteConversion records that an interface value is converted or asserted to another type.
func (l *lowerer) noteConversion(from, to types.Type) {
	n, ok := types.Unalias(to).(*types.Named)
	if !ok || slices.Contains(l.conversions, conversion{from, n}) {
		return
	}
	if iface, ok := n.Underlying().(*types.Interface); ok && isSealed(iface) {
		l.conversions = append(l.conversions, conversion{from, n})
	}
}

// addIndirectUses finds the types that implement another package's sealed
// interface by embedding, and may get into it by way of some other interface.
func (l *lowerer) addIndirectUses() {
	for _, c := range l.conversions {
		id := l.typeID(c.to)
		for _, b := range l.embedders {
			named, ok := types.Unalias(Deref(b.typ)).(*types.Named)
			member := ok && named.Obj().Pkg() == c.to.Obj().Pkg()
			if member || !types.AssignableTo(b.iface, c.from) {
				continue
			}
			// If T is put there directly, a *T elsewhere is more likely being decoded or printed.
			if !l.isPutIn(id, b.typ) && l.implements(b.typ, c.to, c.to.Underlying().(*types.Interface)) {
				l.addUse(Use{Interface: id, Made: true, Pos: b.pos}, b.typ)
			}
		}
	}
}

// isPutIn reports whether the package has been seen to put t in an interface, as a value or as a pointer.
func (l *lowerer) isPutIn(iface TypeID, t types.Type) bool {
	return slices.ContainsFunc(l.out.Uses, func(u Use) bool {
		return u.Made && u.Interface == iface.Base() && u.Type.Base().Elem() == IDOf(t).Base().Elem()
	})
}

// addExportedEmbedders takes each exported type that gets another package's
// sealed interface by embedding to be put in it, since any importer may do that.
// As in the interface's own package, one that embeds the interface itself counts
// only where it is used.
func (l *lowerer) addExportedEmbedders() {
	for _, obj := range l.declared(l.src.Pkg) {
		name, ok := obj.(*types.TypeName)
		if !ok || !name.Exported() || name.IsAlias() {
			continue
		}
		embedded := embeddedTypes(name.Type())
		if len(embedded) == 0 || slices.ContainsFunc(embedded, types.IsInterface) {
			continue
		}
		for _, n := range l.foreignSealedInterfaces(name.Type()) {
			iface := n.Underlying().(*types.Interface)
			for _, t := range []types.Type{name.Type(), types.NewPointer(name.Type())} {
				if !l.isPutIn(l.typeID(n), t) && l.implements(t, n, iface) {
					l.addUse(Use{Interface: l.typeID(n), Made: true, Pos: name.Pos()}, t)
				}
			}
		}
	}
}

// foreignSealedInterfaces returns the sealed interfaces of the other packages
// from which t has an unexported method, if their code is at hand.
func (l *lowerer) foreignSealedInterfaces(t types.Type) []*types.Named {
	var found []*types.Named
	for sel := range l.ssa.Prog.MethodSets.MethodSet(types.NewPointer(t)).Methods() {
		pkg := sel.Obj().Pkg()
		if sel.Obj().Exported() || l.deps.Package(pkg.Path()) == nil {
			continue
		}
		for _, obj := range l.declared(pkg) {
			n, isNamed := obj.Type().(*types.Named)
			iface, isInterface := obj.Type().Underlying().(*types.Interface)
			if isNamed && isInterface && isSealed(iface) && n.TypeParams().Len() == 0 && !slices.Contains(found, n) {
				found = append(found, n)
			}
		}
	}
	return found
}

// addUse records u for the type t, once.
func (l *lowerer) addUse(u Use, t types.Type) {
	u.Interface = u.Interface.Base()
	u.Type = l.typeID(t)
	concrete := !types.IsInterface(t) && !u.Type.IsParam()
	described := u.Interface == "" || l.types[u.Interface] != nil
	key := u
	key.Pos = token.NoPos
	if concrete && described && !l.uses[key] {
		l.uses[key] = true
		l.out.Uses = append(l.out.Uses, u)
	}
}
