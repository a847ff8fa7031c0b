package interp

// This file has the operations on maps, arrays and slices. Their contents are
// followed because handlers keep their transitions in tables.

import (
	"slices"
	"strconv"

	"github.com/heddle-go/heddle/internal/analysis/ir"
)

const (
	maxChoices = 64      // entries in a table that is tried entry by entry when the key is unknown
	maxIndex   = 1 << 16 // past this, an element is not told from the others
	maxAppend  = 1 << 10 // elements in a slice that append copies
)

// choose forks on which of keys is key. The value is pick(i) for keys[i], and
// missing for none of them, unless missing is nil.
func (in *Interp) choose(p *path, key *Value, typ ir.TypeID, keys []*Value, pick func(int) *Value, missing *Value) []result {
	var results []result
	for i, k := range keys {
		matches := in.compare(key, k, equal, typ)
		if !in.possible(p, matches) {
			continue
		}
		chosen := p.clone()
		in.assume(chosen, matches)
		results = append(results, result{chosen, pick(i)})
		if !in.possible(p, not(matches)) {
			return results
		}
		in.assume(p, not(matches))
	}
	if missing != nil {
		results = append(results, result{p, missing})
	}
	return results
}

// entriesOf returns the table of the map m, or an unknown.
func (in *Interp) entriesOf(p *path, m *Value) *Value {
	if m.kind == scalar && m.Str == "" { // nil
		return &Value{kind: table}
	}
	return in.load(p, m)
}

// lookup carries out m[key].
func (in *Interp) lookup(f *frame, p *path, instr *ir.Instr, m, key *Value) []result {
	answer := func(v, ok *Value) *Value {
		if instr.N == 1 {
			return tuple(v, ok)
		}
		return v
	}
	t := in.entriesOf(p, m)
	if t.kind != table {
		// The entry is named for its map and key, so that a second look agrees with the first.
		entry := &Value{kind: unknown, name: t.name + "[" + key.key() + "]", marks: t.marks & untracked, pos: in.position(f, instr)}
		if key.contains(isTainted) {
			entry.marks = untracked
		}
		return single(p, answer(entry.part(0), entry.part(1)))
	}
	entries := t.entries()
	switch {
	case key.Known():
		v := entries.get(key)
		in.noteTest(f, p, key.subjects(), v != nil)
		if v == nil {
			return single(p, zero)
		}
		return single(p, answer(v, yes))
	case len(entries.keys) <= maxChoices || key.marks&unlisted != 0:
		in.noteTest(f, p, key.subjects(), true)
		pick := func(i int) *Value { return answer(entries.get(entries.keys[i]), yes) }
		return in.choose(p, key, f.subst(instr.Type), entries.keys, pick, zero)
	}
	return single(p, answer(in.fresh(untracked), in.fresh(untracked)))
}

// update carries out m[key] = v.
func (in *Interp) update(p *path, m, key, v *Value) {
	t := in.load(p, m)
	if t.kind == table && key.Known() {
		in.store(p, m, t.withEntry(key, v))
		return
	}
	in.noteKept(p, v, t)
	if key.kind != scalar { // a constant that comes back out of the keys is a new value to package ir
		in.noteKept(p, key)
	}
	in.store(p, m, in.fresh(t.marks&untracked))
}

// next steps an iterator, which points to a map's table and the number of entries yielded.
func (in *Interp) next(p *path, iterator *Value) *Value {
	t := in.load(p, iterator.child(0))
	i := in.load(p, iterator.child(1))
	if t.kind != table || i.kind != scalar {
		return in.fresh(t.marks & untracked)
	}
	entries := t.entries()
	if int(i.Int) == len(entries.keys) {
		return zero
	}
	in.store(p, iterator.child(1), integer(i.Int+1))
	key := entries.keys[i.Int]
	return tuple(yes, key, entries.get(key))
}

// element carries out list[i] or &list[i], for an array, a pointer to one or a slice.
func (in *Interp) element(f *frame, p *path, instr *ir.Instr, list, i *Value) []result {
	length := instr.N // negative if it is not known
	pick := list.part
	array := list
	if instr.Op == ir.IndexAddr {
		if length < 0 && list.isZero() {
			return nil // a nil slice has no elements
		}
		pick = in.address(list).child
		if list.kind == slice {
			length = int(list.Int)
			pick = list.elementAddress
		}
		array = in.load(p, in.address(list).target())
	}
	known := array.kind != unknown && !array.isOpen()
	if known {
		in.noteTest(f, p, i.marks, true)
	}
	switch {
	case i.kind == scalar && (i.Int < 0 || length >= 0 && i.Int >= int64(length)):
		return nil // it panics
	case i.kind == scalar && i.Int < maxIndex && known:
		return single(p, pick(int(i.Int)))
	case i.kind == scalar && i.Int < maxIndex:
		return single(p, pick(int(i.Int)).with(i.taint()))
	case known && 0 <= length && length <= maxChoices:
		indexes := make([]*Value, length)
		for k := range indexes {
			indexes[k] = integer(int64(k))
		}
		return in.choose(p, i, f.subst(instr.Type), indexes, pick, nil)
	case array.kind == unknown:
		return single(p, &Value{kind: unknown, name: array.name + "[" + i.key() + "]", marks: array.marks&untracked | i.taint()})
	}
	in.noteKept(p, array)
	if known && instr.Op == ir.IndexAddr { // any element may be stored through it
		in.clobber(p, untracked, list)
		return single(p, in.fresh(untracked))
	}
	return single(p, in.fresh(i.taint()))
}

// slice computes args[0][args[1]:args[2]]. If args[0] points to an array, that has this length.
func (in *Interp) slice(p *path, length int, args []*Value) *Value {
	x, low := args[0], args[1]
	if length >= 0 && x.kind == pointer {
		x = asSlice(x.child(0), int64(length))
	}
	high := integer(x.Int + int64(len(x.Str))) // the length of a slice or of a string
	if len(args) > 2 {
		high = args[2]
	}
	bounded := low.kind == scalar && high.kind == scalar && 0 <= low.Int && low.Int <= high.Int
	switch {
	case x.kind == slice && bounded:
		return asSlice(x.elementAddress(int(low.Int)), high.Int-low.Int)
	case x.kind == slice:
		in.noteKept(p, x)
		in.clobber(p, untracked, x)
		return in.fresh(untracked)
	case x.kind == scalar && bounded && high.Int <= int64(len(x.Str)):
		return &Value{Scalar: ir.Scalar{Str: x.Str[low.Int:high.Int]}, marks: x.marks &^ (isState | isEvent)}
	}
	return in.fresh(x.taint())
}

// asSlice returns the slice of n elements that starts where first points.
func asSlice(first *Value, n int64) *Value {
	s := *first
	s.kind = slice
	s.Int = n
	return &s
}

// elementsOf returns those of a slice, if they are known and few.
func (in *Interp) elementsOf(p *path, list *Value) (elems []*Value, ok bool) {
	if list.kind != slice && !list.isZero() || list.Int > maxAppend {
		return nil, false
	}
	for i := range int(list.Int) {
		elems = append(elems, in.load(p, list.elementAddress(i)))
	}
	return elems, true
}

func (in *Interp) builtin(f *frame, p *path, instr *ir.Instr, args []*Value) *Value {
	switch instr.Name {
	case "len":
		return in.length(p, args[0])
	case "ssa:wrapnilchk":
		return args[0]
	case "append":
		return in.append(f, p, args)
	case "min", "max":
		return in.extreme(instr.Name == "min", args)
	case "go":
		in.noteKept(p, args...)
		in.handOver(f, p, instr, args)
		in.clobber(p, 0, args...)
	case "delete", "clear":
		in.noteKept(p, args[0])
		in.clobber(p, 0, args[0])
	case "copy":
		in.noteKept(p, args...)
		in.clobber(p, 0, args[0])
	}
	return in.fresh(0)
}

func (in *Interp) length(p *path, v *Value) *Value {
	switch v.kind {
	case scalar:
		return integer(int64(len(v.Str)))
	case slice:
		return integer(v.Int)
	}
	t := in.load(p, v)
	if t.kind == table {
		return integer(int64(len(t.entries().keys)))
	}
	return &Value{kind: unknown, name: lengthPrefix + t.key(), marks: t.marks & untracked}
}

// append joins slices in a new array.
func (in *Interp) append(f *frame, p *path, lists []*Value) *Value {
	var all []*Value
	for _, list := range lists {
		elems, ok := in.elementsOf(p, list)
		if !ok {
			in.noteKept(p, lists...)
			return in.fresh(0)
		}
		all = append(all, elems...)
	}
	in.fuel -= len(all)
	in.serial++
	array := &Value{kind: pointer, name: f.id + repeatInfix + strconv.Itoa(in.serial)}
	p.put(array.name, tuple(all...))
	return asSlice(array.child(0), int64(len(all)))
}

// extreme returns the least of args, or else the greatest.
func (in *Interp) extreme(least bool, args []*Value) *Value {
	if slices.ContainsFunc(args, func(v *Value) bool { return v.kind != scalar || v.Str != "" }) {
		if slices.ContainsFunc(args, (*Value).Computed) {
			return in.fresh(computed)
		}
		return in.fresh(0)
	}
	best := args[0]
	for _, v := range args {
		if (v.Int < best.Int) == least {
			best = v
		}
	}
	return best
}
