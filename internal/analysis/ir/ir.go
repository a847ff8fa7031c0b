// Package ir is the form in which the checker reads code: go/ssa, cut down to
// what decides where a machine goes. Unlike SSA it refers to no syntax and no
// go/types object, so it can travel between packages as an analysis fact, and
// a handler can be followed into another package under any driver.
package ir

import "go/token"

// A Package is the code and types of one Go package. Its positions mean
// something only while that package is the one being analysed.
type Package struct {
	Path    string
	Funcs   []*Func
	Types   []*Type
	Uses    []Use
	Globals []string // variables whose initial values are worth knowing
	Written []string // variables, of any package, that may change after initialisation
}

// A Func is a function, a method or a function literal. Its first registers
// hold its parameters, and the next its captured variables.
type Func struct {
	ID, Name, Pkg string
	Pos           token.Pos
	TypeParams    []TypeID
	Params, Free  int
	Regs          int
	Literals      []Literal
	Blocks        []Block

	Dull      bool     // it returns nothing but numbers, text, booleans and errors
	Predicate bool     // it is short, and returns one boolean
	Specs     bool     // it has a machine.Spec among its values
	Open      bool     // a parameter could supply a machine's handler or states
	Yield     bool     // it is the body of a loop over an iterator
	Literal   bool     // it is a function literal, and Name is that of the function or variable around it
	Private   bool     // it is declared with a name that no other package can use
	Resumes   []TypeID // the state and event types, if it could be a durable machine's Resume
	Handles   []TypeID // the state and event types, if it could be an OnEvent once any receiver is bound
	Wrapper   bool     // it has no source: it binds a receiver, or promotes a method
}

// An Operand is a register, or if negative the literal at its complement.
type Operand int32

// A Literal is a value known without running anything. With no field set it
// is the zero value of any type.
type Literal struct {
	Scalar
	Type     TypeID // of a constant of an enumeration
	Opaque   string // the text of a constant that a Scalar cannot hold
	Global   string // the address of this variable
	Func     string
	TypeArgs []TypeID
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

// An Edge leads to a block, assigning Src to Dst in parallel on the way.
type Edge struct {
	To       int
	Dst, Src []Operand
}

// An Instr computes register Dst from Args. Registers are allotted like a
// stack, so that nothing from Live up matters when it has run.
type Instr struct {
	Op        Op
	Token     token.Token
	Dst, Live Operand
	Args      []Operand
	N         int
	Type      TypeID
	Pos       token.Pos
	*Detail
}

// Detail holds what few instructions need. Calls, stores, Assert and Declare have one.
type Detail struct {
	Name     string   // the method or builtin called
	Types    []TypeID // the type arguments of a Spec
	Methods  []string // of the interface asserted
	Errors   []bool   // for each result of a call, whether it is an error
	Text     []string // how the arguments of a Step's action are written
	Generic  bool     // the type asserted is, or has, a type argument
	Fallback bool     // it is in an else branch or a default clause
	Guard    bool     // it is in an early return
}

// An Op is a kind of instruction.
type Op uint8

// The instructions. Aggregates are structs, arrays and tuples alike.
const (
	Unknown   Op = iota // a value that depends on Args in a way not modelled
	Copy                // Args[0]
	Convert             // Args[0] as an integer of N bits, negative if signed
	Binary              // Args[0] Token Args[1], both of Type; N as for Convert
	Case                // a Binary == with a literal, that is all its block does before its If
	Not                 // !Args[0]
	Alloc               // a new variable; N is a Storage
	Load                // *Args[0]
	Store               // *Args[0] = Args[1]
	Field               // part N of an aggregate
	FieldAddr           // the address of part N of *Args[0]
	Index               // Args[0][Args[1]], of an array of length N
	IndexAddr           // its address, in a slice if N < 0
	Slice               // Args[0][Args[1]:Args[2]], N as for IndexAddr
	MakeMap             // an empty map
	Lookup              // Args[0][Args[1]], with keys of Type; N is 1 for the comma-ok form
	Update              // Args[0][Args[1]] = Args[2]
	Range               // an iterator over Args[0]
	Next                // (ok, key, value) from an iterator
	Box                 // Args[0], of Type, in an interface
	Assert              // Args[0].(Type), from the interface Types[0]; N as for Lookup
	Closure             // Args[0] with the captured variables Args[1:]
	Call                // Args[0](Args[1:]...)
	Invoke              // Args[0].Name(Args[1:]...), where Args[0] has Type
	Builtin             // Name(Args...)
	Defer               // postpones the call that the Op in N describes
	RunDefers           // makes the postponed calls
	Declare             // *Args[0] is a Spec that has just been given its OnEvent
	Jump                // follows the only edge
	If                  // follows the first edge if Args[0], else the second
	Return              // Args
	Panic               // goes nowhere
)

// Storage is how long a variable lives and whether it changes.
type Storage int

// The kinds of Storage.
const (
	Local   Storage = iota // it ends with its block
	Escapes                // it may be reached from anywhere
	Final                  // it escapes, but is not assigned after its declaration
)

// The parts of a machine.Spec, which are numbered apart from its declaration.
const (
	SpecState = iota
	SpecData
	SpecInit
	SpecOnEvent
	SpecOnEnter
	SpecLabel
	SpecOrigin // where it was declared: not a field of the Go type
	specOthers
)
