package interp

// This file does arithmetic, and works out which states a Transition to a
// computed one can lead to.

import (
	"go/token"
	"math"
	"slices"
	"strings"

	"github.com/heddle-go/heddle/internal/analysis/ir"
)

const (
	maxStringLength   = 1 << 10 // of a concatenation that is carried out
	maxExpressionName = 100     // past this, an expression is not recognised when it recurs
)

// binary returns "x op y", where instr has the operator.
func (in *Interp) binary(f *frame, p *path, instr *ir.Instr, x, y *Value) *Value {
	if rel := relationOf(instr.Token); rel != 0 {
		return in.test(f, p, x, y, rel, f.subst(instr.Type))
	}
	m := (x.marks | y.marks) & untracked
	if (x.marks|y.marks)&subject != 0 {
		m |= derived
	}
	if x.kind == scalar && y.kind == scalar {
		if s, ok := calculate(instr, x.Scalar, y.Scalar); ok {
			return &Value{Scalar: s, marks: m & derived}
		}
	}
	v := in.fresh(m&untracked | computed)
	if name := arithmeticPrefix + x.key() + instr.Token.String() + y.key() + ")"; len(name) < maxExpressionName {
		v.name = name
	}
	if y.kind == scalar && y.Int > 0 {
		unsigned := instr.N > 0 || strings.HasPrefix(x.name, lengthPrefix)
		in.assumeRange(p, v, instr.Token, y.Int, unsigned)
	}
	v.choices, v.guessed = in.combine(p, instr, f.subst(instr.Type), x, y)
	return v
}

// test is compare for a comparison in the user's code, which may name the state or the event.
func (in *Interp) test(f *frame, p *path, x, y *Value, rel relation, typ ir.TypeID) *Value {
	v := in.compare(x, y, rel, typ)
	if rel.isOrder() {
		in.noteTest(f, p, x.marks|y.marks, true)
		return v
	}
	mayBeEqual := v.isZero() != (rel == equal)
	nilTest := x.kind == box && y.isZero()
	if mayBeEqual || !nilTest {
		in.noteTest(f, p, x.subjects()|y.subjects(), mayBeEqual)
	}
	return v
}

// calculate returns "x op y", if a Scalar can hold it and it does not panic.
func calculate(instr *ir.Instr, x, y ir.Scalar) (ir.Scalar, bool) {
	a, b := x.Int, y.Int
	hugeUnsigned := instr.N == 64 && (a < 0 || b < 0)
	if hugeUnsigned || len(x.Str)+len(y.Str) > maxStringLength {
		return ir.Scalar{}, false
	}
	switch op := instr.Token; {
	case op == token.ADD:
		a += b
	case op == token.SUB:
		a -= b
	case op == token.MUL:
		a *= b
	case op == token.AND:
		a &= b
	case op == token.OR:
		a |= b
	case op == token.XOR:
		a ^= b
	case op == token.AND_NOT:
		a &^= b
	case op == token.QUO && b != 0:
		a /= b
	case op == token.REM && b != 0:
		a %= b
	case op == token.SHL && b >= 0:
		a <<= b
	case op == token.SHR && b >= 0:
		a >>= b
	default:
		return ir.Scalar{}, false
	}
	return ir.Scalar{Int: truncate(a, instr.N), Str: x.Str + y.Str}, true
}

// truncate returns n as an integer of so many bits, which are negative if it is signed.
func truncate(n int64, bits int) int64 {
	switch {
	case bits < 0:
		return n << (64 + bits) >> (64 + bits)
	case bits > 0:
		return int64(uint64(n) << (64 - bits) >> (64 - bits))
	}
	return n
}

// convert returns x as an integer of so many bits. An unknown is taken to fit.
func convert(x *Value, bits int) *Value {
	if x.kind != scalar || bits == 0 {
		return x
	}
	return &Value{Scalar: ir.Scalar{Int: truncate(x.Int, bits)}, marks: x.marks}
}

// toEnum returns x, of type from, as an enumeration.
func (in *Interp) toEnum(p *path, x *Value, from ir.TypeID, bits int) *Value {
	if x.kind != unknown {
		return convert(x, bits)
	}
	c := *x
	c.marks |= computed
	c.choices = in.choicesOf(p, x, from)
	return &c
}

// assumeRange gives v the range of "x op n", if op is a remainder or a mask.
// unsigned says that x cannot be negative.
func (in *Interp) assumeRange(p *path, v *Value, op token.Token, n int64, unsigned bool) {
	var low, high int64
	switch {
	case len(p.assumed.about(v.name)) > 0:
		return // it has been computed before
	case op == token.AND:
		low, high = 0, n
	case op == token.REM && unsigned:
		low, high = 0, n-1
	case op == token.REM:
		low, high = 1-n, n-1
	default:
		return
	}
	in.assume(p, &Value{kind: condition, name: v.name, rel: greater | equal, Scalar: ir.Scalar{Int: low}})
	in.assume(p, &Value{kind: condition, name: v.name, rel: less | equal, Scalar: ir.Scalar{Int: high}})
}

// choicesOf returns the few values that v, of type typ, can be on p, or nil if they are not known.
func (in *Interp) choicesOf(p *path, v *Value, typ ir.TypeID) []ir.Scalar {
	var all []ir.Scalar
	switch {
	case v.kind == scalar:
		return []ir.Scalar{v.Scalar}
	case v.choices != nil:
		all = slices.Clone(v.choices)
	case v.marks&(computed|merged|unlisted|untracked) == 0 && !in.prog.Computed(typ):
		all = in.constantsOf(typ)
	}
	return satisfying(p.assumed.about(v.name), all)
}

// combine returns the values that "x op y" can be, if op combines bit flags of
// the state's type and the values of both operands are known. Other operators
// are left out because repeating them leads to ever more states.
//
// An operand from the data is taken to be one of the constants. For flags that is
// only a guess, since they are made to be combined.
func (in *Interp) combine(p *path, instr *ir.Instr, typ ir.TypeID, x, y *Value) (values []ir.Scalar, guessed bool) {
	op := instr.Token
	bitwise := op == token.OR || op == token.AND || op == token.XOR || op == token.AND_NOT
	if !bitwise || in.run == nil || typ != in.run.spec.State {
		return nil, false
	}
	if op == token.AND && y.kind == scalar && 0 <= y.Int && y.Int < maxChoices && x.choices == nil {
		return subsetsOf(y.Int), false
	}
	right := in.choicesOf(p, y, typ)
	for _, a := range in.choicesOf(p, x, typ) {
		for _, b := range right {
			s, ok := calculate(instr, a, b)
			if !ok || len(values) > maxChoices {
				return nil, false
			}
			if !slices.Contains(values, s) {
				values = append(values, s)
			}
		}
	}
	isGuess := func(v *Value) bool { return v.guessed || v.choices == nil && in.resolve(p, v).kind != scalar }
	return values, isGuess(x) || isGuess(y)
}

// subsetsOf returns the numbers that have no bit outside mask.
func subsetsOf(mask int64) []ir.Scalar {
	var values []ir.Scalar
	for n := range mask + 1 {
		if n&^mask == 0 {
			values = append(values, ir.Scalar{Int: n})
		}
	}
	return values
}

// destinations returns the states that a Transition to v can lead to, each on
// its own path. If v is computed, v itself stands for those that cannot be listed.
func (in *Interp) destinations(p *path, v *Value) []result {
	if !v.Computed() || in.run == nil || len(in.prog.Consts(in.run.spec.State)) == 0 {
		return single(p, in.resolve(p, v))
	}
	typ := in.run.spec.State
	values, exact := in.listComputed(p, v, typ)
	undeclared := slices.ContainsFunc(values, func(s ir.Scalar) bool { return !slices.Contains(in.constantsOf(typ), s) })
	// A state that is none of the constants is likely to be a finding, so it has to be sure.
	if len(values) == 0 || undeclared && !exact {
		return single(p, v)
	}
	var results []result
	for _, s := range values {
		state := Constant(typ, s)
		q := p.clone()
		in.assume(q, in.compare(v, state, equal, ""))
		results = append(results, result{q, state})
	}
	if v.guessed && in.resolve(p, v).kind != scalar {
		results = append(results, result{p, v})
	}
	return results
}

// listComputed returns the values of the computed v, as far as they are known, or nil.
// exact says that nothing known of p rules one of them out.
func (in *Interp) listComputed(p *path, v *Value, typ ir.TypeID) (values []ir.Scalar, exact bool) {
	conds := p.assumed.about(v.name)
	if i := slices.IndexFunc(conds, func(c *Value) bool { return c.rel == equal }); i >= 0 {
		return []ir.Scalar{conds[i].Scalar}, true
	}
	if v.choices != nil {
		// A test of some other expression, such as flags&Busy, may have ruled some out.
		exact = true
		for a := p.assumed; a != nil; a = a.prev {
			if a.cond.name != v.name && strings.HasPrefix(a.cond.name, arithmeticPrefix) {
				exact = false
			}
		}
		return in.choicesOf(p, v, typ), exact
	}
	low, high := int64(math.MinInt32), int64(math.MaxInt32)
	for _, c := range conds {
		if c.rel&less == 0 {
			low = max(low, c.Int)
		}
		if c.rel&greater == 0 {
			high = min(high, c.Int)
		}
		if in.isUnsigned(c.typ) {
			low = max(low, 0)
		}
	}
	if high < low || high-low > 4*maxChoices {
		return nil, false
	}
	for n := low; n <= high; n++ {
		values = append(values, ir.Scalar{Int: n})
	}
	return satisfying(conds, values), false
}
