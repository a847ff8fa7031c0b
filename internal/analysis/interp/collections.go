package interp

import (
	"slices"
	"strconv"

	"github.com/heddle-go/heddle/internal/analysis/ir"
)

// maxChoices is the size of the largest table that is tried entry by entry
// when the key is unknown.
const maxChoices = 64

// choose forks on which of keys is key, giving pick(i) for each and, if there
// is one, missing for none of them.
func (in *Interp) choose(w *world, key *Value, typ ir.TypeID, keys []*Value, pick func(int) *Value, missing *Value) (results []result) {
	for i, k := range keys {
		is := in.compare(key, k, equal, typ)
		if !in.possible(w, is) {
			continue
		}
		results = append(results, result{in.assume(w.clone(), is), pick(i)})
		if !in.possible(w, in.not(is)) {
			return results
		}
		in.assume(w, in.not(is))
	}
	if missing != nil {
		results = append(results, result{w, missing})
	}
	return results
}

// entriesOf returns the table of the map m, or an unknown.
func (in *Interp) entriesOf(w *world, m *Value) *Value {
	if m.kind == scalar && m.Str == "" {
		return &Value{kind: table}
	}
	return in.load(w, m)
}

func (in *Interp) lookup(f *frame, w *world, instr *ir.Instr, m, key *Value) []result {
	answer := func(v, ok *Value) *Value {
		if instr.N == 1 {
			return tuple(v, ok)
		}
		return v
	}
	t := in.entriesOf(w, m)
	if t.kind == table && key.Known() {
		v := t.entries().values[key.key()]
		if in.matched(f, w, key.subjects(), v != nil); v == nil {
			return []result{{w, zero}}
		}
		return []result{{w, answer(v, yes)}}
	}
	if t.kind == table && (len(t.entries().keys) <= maxChoices || key.marks&other != 0) {
		keys := t.index.keys
		in.matched(f, w, key.subjects(), true)
		return in.choose(w, key, f.subst(instr.Type), keys, func(i int) *Value { return answer(t.index.values[keys[i].key()], yes) }, zero)
	}
	entry := &Value{kind: unknown, name: t.name + "[" + key.key() + "]", marks: t.marks & lost, pos: in.at(f, instr)}
	if t.kind == table {
		entry = in.fresh(lost)
	} else if key.contains(func(v *Value) bool { return v.taint() != 0 }) {
		entry.marks = lost
	}
	return []result{{w, answer(entry.part(0), entry.part(1))}}
}

// next steps an iterator, which points to a map's entries and a count.
func (in *Interp) next(w *world, iterator *Value) *Value {
	t, i := in.load(w, iterator.child(0)), in.load(w, iterator.child(1))
	if t.kind != table || i.kind != scalar {
		return in.fresh(t.marks & lost)
	}
	keys := t.entries().keys
	if int(i.Int) == len(keys) {
		return zero
	}
	in.store(w, iterator.child(1), integer(i.Int+1))
	return tuple(yes, keys[i.Int], t.index.values[keys[i.Int].key()])
}

// element indexes an array, a pointer to one, or a slice.
func (in *Interp) element(f *frame, w *world, instr *ir.Instr, list, i *Value) []result {
	n := instr.N
	pick := list.part
	switch {
	case instr.Op == ir.Index:
	case list.kind == slice:
		n, pick = int(list.Int), list.elementAddress
	case n < 0 && list.isZero():
		return nil
	default:
		pick = in.address(list).child
	}
	whole := list
	if instr.Op == ir.IndexAddr {
		whole = in.load(w, in.address(list).target())
	}
	opaque := whole.kind == unknown || whole.kind == record && whole.base.kind == unknown
	if !opaque {
		in.matched(f, w, i.marks, true)
	}
	switch {
	case i.kind == scalar && (i.Int < 0 || n >= 0 && i.Int >= int64(n)):
		return nil
	case i.kind == scalar && i.Int < 1<<16 && opaque:
		return []result{{w, pick(int(i.Int)).with(i.taint())}}
	case i.kind == scalar && i.Int < 1<<16:
		return []result{{w, pick(int(i.Int))}}
	case !opaque && 0 <= n && n <= maxChoices:
		keys := make([]*Value, n)
		for k := range keys {
			keys[k] = integer(int64(k))
		}
		return in.choose(w, i, f.subst(instr.Type), keys, pick, nil)
	}
	v := &Value{kind: unknown, name: whole.name + "[" + i.key() + "]", marks: whole.marks&lost | i.taint()}
	if whole.kind != unknown {
		v = in.fresh(i.taint())
		if instr.Op == ir.IndexAddr && !opaque { // it may be stored through
			in.havoc(w, lost, list)
			v.marks = lost
		}
	}
	return []result{{w, v}}
}

func (v *Value) elementAddress(i int) *Value { return v.target().child(v.path[len(v.path)-1] + i) }

// slice computes args[0][args[1]:args[2]], where n is the length of an array.
func (in *Interp) slice(w *world, n int, args []*Value) *Value {
	x, low := args[0], args[1]
	if n >= 0 && x.kind == pointer {
		x = x.child(0)
		x.kind, x.Int = slice, int64(n)
	}
	high := integer(x.Int + int64(len(x.Str)))
	if len(args) > 2 {
		high = args[2]
	}
	switch {
	case low.kind != scalar || high.kind != scalar || low.Int < 0 || low.Int > high.Int:
		if x.kind == slice {
			in.havoc(w, lost, x)
			return in.fresh(lost)
		}
	case x.kind == slice:
		s := x.elementAddress(int(low.Int))
		s.kind, s.Int = slice, high.Int-low.Int
		return s
	case x.kind == scalar && high.Int <= int64(len(x.Str)):
		return &Value{Scalar: ir.Scalar{Str: x.Str[low.Int:high.Int]}, marks: x.marks &^ (isState | isEvent)}
	}
	return in.fresh(x.taint())
}

func (in *Interp) builtin(f *frame, w *world, instr *ir.Instr, args []*Value) *Value {
	switch instr.Name {
	case "len":
		return in.length(w, args[0])
	case "ssa:wrapnilchk":
		return args[0]
	case "append":
		if v := in.append(f, w, args); v != nil {
			return v
		}
	case "min", "max":
		if !slices.ContainsFunc(args, func(v *Value) bool { return v.kind != scalar || v.Str != "" }) {
			best := args[0]
			for _, v := range args {
				if v.Int < best.Int == (instr.Name == "min") {
					best = v
				}
			}
			return best
		}
	case "go":
		in.escape(f, w, instr, args)
		in.havoc(w, 0, args...)
	case "delete", "clear", "copy":
		in.havoc(w, 0, args[0])
	}
	return in.fresh(0)
}

func (in *Interp) length(w *world, v *Value) *Value {
	switch v.kind {
	case scalar:
		return integer(int64(len(v.Str)))
	case slice:
		return integer(v.Int)
	}
	t := in.load(w, v)
	if t.kind == table {
		return integer(int64(len(t.entries().keys)))
	}
	return &Value{kind: unknown, name: "len " + t.key(), marks: t.marks & lost}
}

// append joins two slices into a new array, or returns nil if either is unknown.
func (in *Interp) append(f *frame, w *world, lists []*Value) *Value {
	var elems []*Value
	for _, list := range lists {
		if list.kind != slice && !list.isZero() || list.Int > 1<<10 {
			return nil
		}
		for i := range int(list.Int) {
			elems = append(elems, in.load(w, list.elementAddress(i)))
		}
	}
	in.serial++
	s := &Value{kind: slice, name: f.id + "#" + strconv.Itoa(in.serial), path: []int{0}, Scalar: ir.Scalar{Int: int64(len(elems))}}
	w.put(s.name, tuple(elems...))
	in.fuel -= len(elems)
	return s
}
