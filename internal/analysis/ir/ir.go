// Package ir is the form in which the checker reads code: go/ssa, cut down to
// what decides where a machine goes.
//
// Unlike SSA it refers to no syntax and no go/types object, so it can travel
// between packages as an analysis fact. That is how a handler is followed into
// another package under any driver, go vet included.
//
// [Lower] translates one package, and [Link] indexes several as a [Program].
package ir

import "go/token"

// A Package is the code and types of one Go package. Its positions can be shown
// to the user only while that package is the one being analysed. Later they
// serve only to tell places apart.
type Package struct {
	Path  string
	Funcs []*Func
	Types []*Type
	Uses  []Use

	Globals []string // its variables whose initial values are worth knowing
	Written []string // variables, of any package, that it may change after their initialisation

	Flows     []Flow // where the values that it makes can go
	Computed  []Computed
	Exposed   []TypeID // its named types of which an importer can get a value
	Exchanged []TypeID // the named types, of any package, that its exported functions, variables and fields mention
}

// A Func is a function, a method or a function literal. Its first registers
// hold its parameters, and the next ones its captured variables.
type Func struct {
	ID         string // unique in the program
	Name       string // for the user: a function literal has that of the function or variable around it
	Pkg        string
	Pos        token.Pos
	TypeParams []TypeID
	Params     int // the receiver included
	Free       int // captured variables
	Regs       int
	Literals   []Literal
	Blocks     []Block

	Literal bool // it is a function literal
	Wrapper bool // it has no source: it binds a receiver, or promotes a method
	Yield   bool // it is the body of a loop over an iterator
	Private bool // it is declared with a name that no other package can use

	BasicResults bool // it returns nothing but numbers, text, booleans and errors
	Predicate    bool // it is short, and returns one boolean
	UsesSpec     bool // it has a machine.Spec among its values
	Configurable bool // a parameter could supply a machine's handler or states

	Handles *MachineTypes // set if it could be an OnEvent, once any receiver is bound
	Resumes *MachineTypes // set if it could be a durable machine's Resume
}

// MachineTypes are the type arguments of a Turn or an Entry.
type MachineTypes struct{ State, Event TypeID }

// Mentions reports whether f calls, or takes as a value, the function with this ID.
func (f *Func) Mentions(id string) bool {
	for _, l := range f.Literals {
		if l.Func == id {
			return true
		}
	}
	return false
}

// An Operand is a register or, if negative, the literal at its complement.
type Operand int32

// A Literal is a value known without running anything. With no field set it
// is the zero value of any type.
type Literal struct {
	Scalar
	Type   TypeID // set for a constant of an enumeration
	Opaque string // the text of a constant that a Scalar cannot hold
	Global string // the address of this variable

	Func         string
	TypeArgs     []TypeID // of Func
	NeverReturns bool     // of Func
}

// A Scalar is an integer, a boolean (as 0 or 1) or a string.
type Scalar struct {
	Int int64
	Str string
}

// A Block is straight-line code. Its last instruction chooses among its Edges.
type Block struct {
	Instrs []Instr
	Edges  []Edge
}

// An Edge leads to a block, and on the way assigns Src to Dst in parallel. That
// takes the place of SSA's phi nodes.
type Edge struct {
	To       int
	Dst, Src []Operand
}

// An Instr computes a register from Args. What N and Type mean depends on Op.
type Instr struct {
	Op    Op
	Token token.Token
	Dst   Operand // -1 if there is no result
	Live  Operand // registers are allotted like a stack: none from this one up is in use
	Args  []Operand
	N     int
	Type  TypeID
	Pos   token.Pos
	*Detail
}

// Detail holds what few instructions need. Calls, Store, Return, Assert and
// Declare have one.
type Detail struct {
	// For a call.
	Name   string    // of the method or builtin
	Paren  token.Pos // unlike Pos, it differs between the calls of a chain
	Errors []bool    // for each result, whether it is an error
	Text   []string  // how the arguments of a Step's action are written

	// For Declare.
	Machine MachineTypes

	// For Assert.
	From        TypeID   // the type of the interface value
	ToInterface bool     // the type asserted is an interface
	Methods     []string // of that interface
	Generic     bool     // the type asserted is, or has, a type argument

	Fallback bool // a call or a Store is in an else branch or a default clause
	Early    bool // a Return is directly under an if
}

// An Op is a kind of instruction.
type Op uint8

// The instructions. Aggregates are structs, arrays and tuples alike.
const (
	Unknown   Op = iota // a value that depends on Args in a way that is not modelled
	Copy                // Args[0]
	Convert             // Args[0] as an integer of N bits; N is negative if it is signed
	ToEnum              // Args[0], of Type, as an enumeration; N is as for Convert, or 0 for text
	Binary              // Args[0] Token Args[1], both of Type; N is as for Convert
	Case                // a Binary == with a literal, which is all that its block does before an If
	Not                 // !Args[0]
	Alloc               // a new variable; N is a Storage
	Load                // *Args[0]
	Store               // *Args[0] = Args[1]
	Field               // part N of an aggregate
	FieldAddr           // the address of part N of *Args[0]
	Index               // Args[0][Args[1]], of an array of length N
	IndexAddr           // the address of that element; N is negative for a slice
	Slice               // Args[0][Args[1]:Args[2]]; N is as for IndexAddr
	MakeMap             // an empty map
	Lookup              // Args[0][Args[1]], with keys of Type; N is 1 for the comma-ok form
	Update              // Args[0][Args[1]] = Args[2]
	Range               // an iterator over Args[0]
	Next                // (ok, key, value) from an iterator
	Box                 // Args[0], of Type, in an interface
	Assert              // Args[0].(Type); N is as for Lookup
	Closure             // Args[0] with the captured variables Args[1:]
	Call                // Args[0](Args[1:]...)
	Invoke              // Args[0].Name(Args[1:]...), where Args[0] has Type
	Builtin             // Name(Args...)
	Defer               // saves for later the call whose Op is in N
	RunDefers           // makes the saved calls
	Declare             // *Args[0] is a Spec that has just been given its OnEvent
	Jump                // follows the only edge
	If                  // follows the first edge if Args[0], and otherwise the second
	Return              // returns Args
	Panic               // ends the path
)

// Storage is how long a variable lives and whether it changes.
type Storage int

// The kinds of Storage.
const (
	Local   Storage = iota // it ends with its block
	Escapes                // it may be reached from anywhere
	Final                  // it escapes, but is not assigned after its declaration
)

// The parts of a machine.Spec. They have numbers of their own, so that the
// checker does not depend on the order of the struct's fields.
const (
	SpecState = iota
	SpecData
	SpecInit
	SpecOnEvent
	SpecOnEnter
	SpecOnExit
	SpecOnShutdown
	SpecOnDrop
	SpecHierarchy
	SpecLabel
	SpecOrigin // where the Spec was declared: not a field of the Go type
	specOthers // the fields that the checker ignores are numbered from here
)
