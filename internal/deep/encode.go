package deep

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"time"
	"unsafe"
)

// How a pointer, the elements of a slice, or a map begins.
const (
	tagNil   = iota
	tagNew   // its contents follow
	tagSeen  // the number of a block, and an offset into it
	tagInner // the type, length and contents of a new block, and an offset into it
)

type encoder struct {
	*Codec
	out  []byte
	err  *Error
	pool pool

	seen  spans
	roots []span // if the value's spans overlap: the blocks that they lie in

	later   []table // maps whose keys lead to other memory
	sorting bool    // the output is only to sort such a map by

	portable bool // the output names types and handles, instead of numbering them
}

// A table is a map whose entries are yet to be encoded or decoded.
type table struct {
	plan *plan
	m    reflect.Value
}

// run encodes once in the hope that no spans overlap, and again if some do.
func (e *encoder) run(dst []byte, p *plan, ptr unsafe.Pointer) ([]byte, *Error) {
	e.roots = nil
	for {
		e.out, e.err, e.later = dst, nil, e.later[:0]
		e.seen.truncate(0)
		e.block(span{ptr, p, 1}, false)
		for i := 0; i < len(e.later) && e.err == nil; i++ {
			if e.entries(e.later[i].plan, e.later[i].m); e.err != nil {
				e.err.Path = fmt.Sprintf("(a %v)%s", e.later[i].plan.typ, e.err.Path)
			}
		}
		if e.err != nil || e.roots != nil {
			return e.out, e.err
		}
		if e.roots, e.err = e.seen.merge(); e.roots == nil {
			return e.out, e.err
		}
	}
}

func (e *encoder) uint(n int) { e.out = binary.AppendUvarint(e.out, uint64(n)) }

func (e *encoder) text(s string) {
	e.uint(len(s))
	e.out = append(e.out, s...)
}

// typ never writes 0, which is for nil.
func (e *encoder) typ(p *plan) {
	if e.portable {
		e.text(p.typ.String())
	} else {
		e.uint(p.id + 1)
	}
}

func (e *encoder) value(p *plan, ptr unsafe.Pointer) {
	switch p.op {
	case opBits:
		switch p.size {
		case 4:
			e.out = binary.AppendVarint(e.out, int64(*(*int32)(ptr)))
		case 8:
			e.out = binary.AppendVarint(e.out, int64(binary.NativeEndian.Uint64((*[8]byte)(ptr)[:])))
		default:
			e.out = append(e.out, p.memory(ptr)...)
		}
	case opString:
		e.text(*(*string)(ptr))
	case opArray:
		e.elements(span{ptr, p.elem, p.len}, true)
	case opStruct:
		for _, f := range p.fields {
			if e.value(f.plan, unsafe.Add(ptr, f.offset)); e.err != nil {
				e.err.Path = "." + f.name + e.err.Path
				return
			}
		}
	case opTime:
		e.time(p.elem, *(*time.Time)(ptr))
	case opLogValue:
		e.dynamic(reflect.ValueOf((*slog.Value)(ptr).Any()))
	case opPointer:
		e.block(span{*(*unsafe.Pointer)(ptr), p.elem, 1}, false)
	case opSlice:
		s := (*sliceHeader)(ptr)
		e.uint(s.len)
		e.block(span{s.data, p.elem, s.len}, true)
	case opMap:
		e.table(p, ptr)
	case opInterface:
		e.dynamic(p.at(ptr).Elem())
	case opShared:
		if e.portable {
			e.text(Format(p.at(ptr).Interface()))
		} else {
			e.uint(e.identify(p, ptr))
		}
	default:
		if p.op == opRefused || *(*unsafe.Pointer)(ptr) != nil {
			e.err = &Error{Type: p.typ}
		}
	}
}

func (e *encoder) time(location *plan, t time.Time) {
	e.out = binary.AppendVarint(e.out, t.Unix())
	e.uint(t.Nanosecond())
	loc := t.Location()
	if e.portable {
		e.text(loc.String())
		return
	}
	id, ok := e.byIdentity[keptKey{location, location.memory(unsafe.Pointer(&loc))}]
	if !ok {
		_, offset := t.Zone()
		id = e.represent(location, unsafe.Pointer(&loc), fmt.Sprint(loc, offset))
	}
	e.uint(id)
}

// block encodes a reference to s, with the contents of its block if that is new.
func (e *encoder) block(s span, indexed bool) {
	switch {
	case s.start == nil:
		e.uint(tagNil)
		return
	case s.size() == 0:
		e.uint(tagNew)
		return
	}
	root := s.within(e.roots)
	offset := int(uintptr(s.start) - uintptr(root.start))
	switch i, seen := e.seen.add(root); {
	case seen:
		e.uint(tagSeen)
		e.uint(i)
		e.uint(offset)
	case root == s:
		e.uint(tagNew)
		e.elements(s, indexed)
	default:
		e.uint(tagInner)
		e.typ(root.elem)
		e.uint(root.len)
		e.uint(offset)
		e.elements(root, indexed)
	}
}

func (e *encoder) elements(s span, indexed bool) {
	if s.elem.op == opBits && s.elem.size == 1 {
		e.out = append(e.out, unsafe.Slice((*byte)(s.start), s.len)...)
		return
	}
	for i := range s.len {
		if e.value(s.elem, s.elem.index(s.start, i)); e.err != nil {
			if indexed {
				e.err.Path = fmt.Sprintf("[%d]%s", i, e.err.Path)
			}
			return
		}
	}
}

func (e *encoder) dynamic(v reflect.Value) {
	if !v.IsValid() {
		e.uint(0)
		return
	}
	p := e.plan(v.Type())
	scratch := e.pool.borrow(p, 1)
	defer e.pool.release(p, scratch, 1)
	scratch.Index(0).Set(v)
	ptr := scratch.UnsafePointer()
	if e.typ(p); p.immutable && !e.portable {
		e.immutable(p, ptr)
	} else {
		e.value(p, ptr)
	}
}

// table encodes a map. If its keys lead to other memory its entries come last,
// when whatever else refers to that memory has given it a number to sort by.
func (e *encoder) table(p *plan, ptr unsafe.Pointer) {
	identity := *(*unsafe.Pointer)(ptr)
	if identity == nil {
		e.uint(tagNil)
		return
	}
	if i, seen := e.seen.add(span{start: identity}); seen {
		e.uint(tagSeen)
		e.uint(i)
		return
	}
	e.uint(tagNew)
	switch m := p.at(ptr); {
	case p.key.selfContained():
		e.entries(p, m)
	case e.sorting:
		e.uint(m.Len())
	default:
		e.later = append(e.later, table{p, reflect.ValueOf(m.Interface())})
	}
}

// entries encodes a map's entries in the order of their encodings.
func (e *encoder) entries(p *plan, m reflect.Value) {
	n := m.Len()
	if e.uint(n); n == 0 {
		return
	}
	keys, elems := e.pool.borrow(p.key, n), e.pool.borrow(p.elem, n)
	defer e.pool.release(p.key, keys, n)
	defer e.pool.release(p.elem, elems, n)
	entry := func(i int, whole bool) {
		if e.value(p.key, p.key.index(keys.UnsafePointer(), i)); whole && e.err == nil {
			e.value(p.elem, p.elem.index(elems.UnsafePointer(), i))
		}
		if e.err != nil {
			e.err.Path = "[" + Format(keys.Index(i).Interface()) + "]" + e.err.Path
		}
	}

	type trial struct{ i, start, end int }
	order := make([]trial, 0, 16)
	start, spans, sorting, whole := len(e.out), len(e.seen.list), e.sorting, !p.key.selfContained()
	e.sorting = true
	for it := m.MapRange(); it.Next() && e.err == nil; {
		t := trial{i: len(order), start: len(e.out)}
		keys.Index(t.i).SetIterKey(it)
		elems.Index(t.i).SetIterValue(it)
		entry(t.i, whole)
		e.seen.truncate(spans)
		t.end = len(e.out)
		order = append(order, t)
	}
	slices.SortFunc(order, func(a, b trial) int { return bytes.Compare(e.out[a.start:a.end], e.out[b.start:b.end]) })
	e.out, e.sorting = e.out[:start], sorting
	for i := 0; i < len(order) && e.err == nil; i++ {
		entry(order[i].i, true)
	}
}
