package deep

import (
	"encoding/binary"
	"fmt"
	"log/slog"
	"reflect"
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
