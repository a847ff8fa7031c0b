package ir

import (
	"go/token"
	"go/types"
	"regexp"
	"strconv"
	"strings"
)

// A Type is what is known of a named type.
type Type struct {
	ID  TypeID // without type arguments
	Pkg string
	Pos token.Pos

	Interface bool
	Members   []Member // of a sealed interface: one with an unexported method

	Struct bool
	Empty  bool // a struct with only one value
	Fields []StructField
	Kind   *Kind // of a struct that is a tagged union

	Unsigned bool
	Consts   []Const // of an enumeration, in order of declaration

	Methods []Method // of the type and of pointers to it
}

// A Const is one value of an enumeration.
type Const struct {
	Name string
	Scalar
	Pkg      string
	Pos      token.Pos
	Exported bool // one of the value's names is

	Sentinel bool // it seems to count the others, or to be a zero that stands for none of them
	Made     bool // code makes a value of it, as opposed to comparing or counting with it
}

// Occurs reports whether a value of the enumeration is expected ever to be c.
func (c Const) Occurs() bool { return !c.Sentinel || c.Made }

// A Member is a type that has a sealed interface's methods.
type Member struct {
	Type     TypeID // a pointer, if only that has them
	Abstract bool   // it lends them to other members, or borrows them from the interface
}

// A Method says which function implements a method.
type Method struct {
	Name    string
	Func    string // "" if its code is not at hand
	Pointer bool   // it is in the method set of the pointer type
	Deref   bool   // and Func takes its receiver by value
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

// A Use records that code puts a Type in an Interface, or looks for it there.
type Use struct {
	Interface TypeID // empty where Type is only a type argument
	Type      TypeID
	Made      bool      // it is put there
	Pos       token.Pos // the first place where it is
}

// A TypeID names a type with full import paths. Type parameters are in ‹ ›,
// and a type declared in a function has its position after a ·.
type TypeID string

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
		// Going by kind gives byte and uint8 one name.
		kind := types.Default(t).(*types.Basic).Kind()
		return TypeID(types.Typ[kind].Name())
	case *types.Named:
		return namedID(t)
	default:
		return TypeID(types.TypeString(t, nil))
	}
}

func namedID(t *types.Named) TypeID {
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
	// A generic type that is not instantiated has its parameters for arguments.
	for i := len(args); i < t.TypeParams().Len(); i++ {
		args = append(args, string(IDOf(t.TypeParams().At(i))))
	}
	if len(args) > 0 {
		id += "[" + strings.Join(args, ",") + "]"
	}
	return TypeID(id)
}

// Base returns t without its type arguments.
func (t TypeID) Base() TypeID {
	i := strings.IndexByte(string(t), '[')
	if i > 0 && t[len(t)-1] == ']' {
		return t[:i]
	}
	return t
}

// Args returns t's type arguments.
func (t TypeID) Args() []TypeID {
	var args []TypeID
	start := len(t.Base()) + 1
	depth := 0
	for i := start; i < len(t); i++ {
		switch c := t[i]; {
		case depth == 0 && (c == ',' || c == ']'):
			args = append(args, t[start:i])
			start = i + 1
		case c == '[' || c == '(' || c == '{':
			depth++
		case c == ']' || c == ')' || c == '}':
			depth--
		}
	}
	return args
}

// Elem returns what t points to, or else t.
func (t TypeID) Elem() TypeID { return TypeID(strings.TrimPrefix(string(t), "*")) }

// IsPointer reports whether t is a pointer type.
func (t TypeID) IsPointer() bool { return strings.HasPrefix(string(t), "*") }

// Generic reports whether t mentions a type parameter.
func (t TypeID) Generic() bool { return strings.Contains(string(t), "‹") }

// IsParam reports whether t is a type parameter, or a pointer to one.
func (t TypeID) IsParam() bool { return strings.HasPrefix(string(t.Elem()), "‹") }

// Matches reports whether t and u are the same type, taking the type parameters
// of one to stand for whatever the other has.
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

// qualifiers matches what a TypeID has and Go source does not.
var qualifiers = regexp.MustCompile(`[\pL\pN_./~-]+\.|·\d+|[‹›]`)

// Name returns t as its own package would write it.
func (t TypeID) Name() string {
	if t.Generic() {
		t = t.Base()
	}
	return qualifiers.ReplaceAllString(string(t), "")
}

// Deref returns what t points to, or else t.
func Deref(t types.Type) types.Type {
	if p, ok := t.Underlying().(*types.Pointer); ok {
		return p.Elem()
	}
	return t
}
