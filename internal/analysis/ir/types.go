package ir

import (
	"go/token"
	"go/types"
	"regexp"
	"strconv"
	"strings"
)

// Module is Heddle's import path, and MachinePath that of package machine.
const (
	Module      = "github.com/heddle-go/heddle"
	MachinePath = Module + "/machine"
)

// A TypeID spells a type with full import paths. Type parameters are in ‹ ›.
type TypeID string

// A Type is what is known of a named type.
type Type struct {
	ID        TypeID // without type arguments
	Pkg       string
	Pos       token.Pos
	Interface bool
	Struct    bool
	Empty     bool          // a struct with only one value
	Consts    []Const       // in order of declaration
	Members   []Member      // of a sealed interface
	Methods   []Method      // of the type and of pointers to it
	Fields    []StructField // of a struct
	Kind      *Kind         // of a struct that is a tagged union
}

// A Const is one value of an enumeration.
type Const struct {
	Name string
	Scalar
	Pkg      string
	Pos      token.Pos
	Sentinel bool // it seems to count the others, or to be a zero that stands for none of them
	Made     bool // code makes a value of it, so that even a Sentinel may turn up
}

// A Member is a type that has a sealed interface's methods.
type Member struct {
	Type     TypeID // a pointer if only that has them
	Abstract bool   // it lends them to other members, or borrows them from the interface
}

// A Method says which function implements a method.
type Method struct {
	Name, Func string
	Pointer    bool // it is for a pointer receiver
	Deref      bool // which Func takes by value
}

// A StructField is a field of a struct type.
type StructField struct {
	Name string
	Type TypeID
}

// A Kind is the field that tells the variants of a struct apart.
type Kind struct {
	Field int
	Type  TypeID
}

// A Use records that code puts a Type in an Interface or looks for it there.
// Interface is empty where the type is a type argument.
type Use struct{ Interface, Type TypeID }

// IDOf returns the TypeID of t.
func IDOf(t types.Type) TypeID {
	switch t := types.Unalias(t).(type) {
	case *types.Pointer:
		return "*" + IDOf(t.Elem())
	case *types.Slice:
		return "[]" + IDOf(t.Elem())
	case *types.TypeParam:
		return TypeID("‹" + t.Obj().Name() + "›")
	case *types.Basic:
		return TypeID(types.Typ[types.Default(t).(*types.Basic).Kind()].Name())
	case *types.Named:
		obj := t.Obj()
		if obj.Pkg() == nil {
			return TypeID(obj.Name())
		}
		id := obj.Pkg().Path() + "." + obj.Name()
		if obj.Parent() != nil && obj.Parent() != obj.Pkg().Scope() {
			id += "·" + strconv.Itoa(int(obj.Pos()))
		}
		var args []string
		for arg := range t.TypeArgs().Types() {
			args = append(args, string(IDOf(arg)))
		}
		for i := len(args); i < t.TypeParams().Len(); i++ {
			args = append(args, string(IDOf(t.TypeParams().At(i))))
		}
		if len(args) > 0 {
			id += "[" + strings.Join(args, ",") + "]"
		}
		return TypeID(id)
	default:
		return TypeID(types.TypeString(t, nil))
	}
}

// Base returns t without its type arguments.
func (t TypeID) Base() TypeID {
	if i := strings.IndexByte(string(t), '['); i > 0 && t[len(t)-1] == ']' {
		return t[:i]
	}
	return t
}

// Args returns t's type arguments.
func (t TypeID) Args() (args []TypeID) {
	start, depth := len(t.Base())+1, 0
	for i := start; i < len(t); i++ {
		switch c := t[i]; {
		case depth == 0 && (c == ',' || c == ']'):
			args, start = append(args, t[start:i]), i+1
		case c == '[' || c == '(' || c == '{':
			depth++
		case c == ']' || c == ')' || c == '}':
			depth--
		}
	}
	return args
}

// Elem returns what t points to, or else t, and whether it is a pointer.
func (t TypeID) Elem() (TypeID, bool) {
	elem, ok := strings.CutPrefix(string(t), "*")
	return TypeID(elem), ok
}

// Generic reports whether t mentions a type parameter.
func (t TypeID) Generic() bool { return strings.Contains(string(t), "‹") }

// IsParam reports whether t is a type parameter, or a pointer to one.
func (t TypeID) IsParam() bool {
	elem, _ := t.Elem()
	return strings.HasPrefix(string(elem), "‹")
}

// Matches reports whether t and u are the same type, taking type parameters
// to stand for whatever the other has.
func (t TypeID) Matches(u TypeID) bool {
	if t == u {
		return true
	}
	return strings.HasSuffix(string(t), "]") && t.Base() == u.Base() && (t.Generic() || u.Generic())
}

// Subst returns t with params replaced by args.
func (t TypeID) Subst(params, args []TypeID) TypeID {
	if len(args) == 0 || len(args) != len(params) || !t.Generic() {
		return t
	}
	var pairs []string
	for i, p := range params {
		pairs = append(pairs, string(p), string(args[i]))
	}
	return TypeID(strings.NewReplacer(pairs...).Replace(string(t)))
}

var qualifiers = regexp.MustCompile(`[\pL\pN_./~-]+\.|·\d+|[‹›]`)

// Name returns t as its own package would write it.
func (t TypeID) Name() string {
	if t.Generic() {
		t = t.Base()
	}
	return qualifiers.ReplaceAllString(string(t), "")
}

// Named returns t if it is the type of that name in the package at path.
func Named(t types.Type, path, name string) *types.Named {
	n, ok := types.Unalias(t).(*types.Named)
	if ok && n.Obj().Name() == name && n.Obj().Pkg() != nil && n.Obj().Pkg().Path() == path {
		return n
	}
	return nil
}

// Deref returns what t points to, or else t.
func Deref(t types.Type) types.Type {
	if p, ok := t.Underlying().(*types.Pointer); ok {
		return p.Elem()
	}
	return t
}

// IsLibrary reports whether path is one of Heddle's own packages, whose
// behaviour the checker knows and does not work out.
func IsLibrary(path string) bool {
	rest, ok := strings.CutPrefix(path, Module+"/")
	first, _, _ := strings.Cut(rest, "/")
	switch first {
	case "abort", "task", "supervisor", "machine", "worker", "inspect", "durable", "internal":
		return ok && !strings.HasSuffix(path, "_test")
	}
	return false
}
