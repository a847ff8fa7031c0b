package deep

import (
	"encoding/binary"
	"fmt"
	"log/slog"
	"reflect"
	"time"
	"unsafe"
)

// The encoding of a pointer, a slice's elements, a map or a channel begins with
// one of these tags.
const (
	tagNil    = iota
	tagNew    // its contents follow
	tagSeen   // the number of an earlier block follows, and an offset into that
	tagInner  // it lies within a new block: that block's type and length, an offset, and the contents
	tagShared // it lies in Codec.Shared: the number of the kept address follows
)

// An encoder encodes one value at a time.
type encoder struct {
	*Codec
	out  []byte
	err  *Error // once this is set, encoding unwinds, and each level adds to the path
	pool pool

	seen  spans  // the blocks of memory met so far
	roots []span // if any spans of the value overlap, the blocks that they lie in

	deferred []deferredMap // maps whose entries come at the end
	sorting  bool          // the output is only a key to sort such a map's entries by

	// A portable encoder makes a fingerprint. It writes the names of types and
	// handles instead of this Codec's numbers for them, and it refuses nothing.
	portable bool
	timeless bool // see TimelessFingerprint
}

// A deferredMap is a map whose entries are yet to be encoded or decoded.
type deferredMap struct {
	plan *plan
	m    reflect.Value
}

// run appends the encoding of the value at ptr to dst.
//
// Whether two spans overlap is known only when all have been seen. Most values
// have none that do, so run encodes once as if that were so, and a second time
// only if it was not.
func (e *encoder) run(dst []byte, p *plan, ptr unsafe.Pointer) ([]byte, *Error) {
	e.roots = nil
	e.pass(dst, p, ptr)
	if e.err != nil {
		return e.out, e.err
	}
	e.roots, e.err = e.seen.merge()
	if e.roots != nil {
		e.pass(dst, p, ptr)
	}
	return e.out, e.err
}

func (e *encoder) pass(dst []byte, p *plan, ptr unsafe.Pointer) {
	e.out, e.err, e.deferred = dst, nil, e.deferred[:0]
	e.seen.truncate(0)
	e.block(span{ptr, p, 1}, false)

	// Encoding one deferred map may defer more.
	for i := 0; i < len(e.deferred) && e.err == nil; i++ {
		next := e.deferred[i]
		e.entries(next.plan, next.m)
		if e.err != nil {
			e.err.prepend(fmt.Sprintf("(a %v)", next.plan.typ))
		}
	}
}

func (e *encoder) uint(n int) { e.out = binary.AppendUvarint(e.out, uint64(n)) }

func (e *encoder) text(s string) {
	e.uint(len(s))
	e.out = append(e.out, s...)
}

// typ writes a type. It never writes 0, which stands for a nil interface.
func (e *encoder) typ(p *plan) {
	if e.portable {
		e.text(p.typ.String())
	} else {
		e.uint(p.id + 1)
	}
}

func (e *encoder) value(p *plan, ptr unsafe.Pointer) {
	if e.timeless && p.mayHoldTime() {
		return
	}
	switch p.op {
	case opBits:
		// Varints keep the usual small integers short.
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
			e.value(f.plan, unsafe.Add(ptr, f.offset))
			if e.err != nil {
				e.err.prepend("." + f.name)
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
		e.mapValue(p, ptr)
	case opChan:
		e.channel(p, ptr)
	case opInterface:
		e.dynamic(p.at(ptr).Elem())
	case opHandle:
		if e.portable {
			e.text(Format(p.at(ptr).Interface()))
		} else {
			e.uint(e.keepByIdentity(p, ptr))
		}
	case opNilOnly:
		switch {
		case e.portable:
			e.uint(int(p.at(ptr).Pointer()))
		case *(*unsafe.Pointer)(ptr) != nil:
			e.refuse(p)
		}
	case opRefused:
		e.refuse(p)
	}
}

func (e *encoder) refuse(p *plan) {
	if !e.portable {
		e.err = &Error{Type: p.typ}
	}
}

// time encodes an instant and its location, without the monotonic reading.
// Loading a location twice gives two pointers, so locations compare by their
// name and offset.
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
		id = e.keepByContent(location, unsafe.Pointer(&loc), fmt.Sprint(loc, offset))
	}
	e.uint(id)
}

// block encodes a reference to s, with the contents of its block if that is new.
// indexed says that the path of an error should give an element's index.
func (e *encoder) block(s span, indexed bool) {
	switch {
	case s.start == nil:
		e.uint(tagNil)
		return
	case s.size() == 0: // such values may share an address, which means nothing
		e.uint(tagNew)
		return
	case e.isShared(s.start):
		e.sharedAddress(s.start)
		return
	}
	root := s.within(e.roots)
	offset := int(uintptr(s.start) - uintptr(root.start))
	number, seen := e.seen.add(root)
	switch {
	case seen:
		e.uint(tagSeen)
		e.uint(number)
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

// opaque encodes a reference to a map or a channel, which nothing can point
// into. It reports whether the contents must follow.
func (e *encoder) opaque(address unsafe.Pointer) (isNew bool) {
	switch {
	case address == nil:
		e.uint(tagNil)
		return false
	case e.isShared(address):
		e.sharedAddress(address)
		return false
	}
	number, seen := e.seen.add(span{start: address})
	if seen {
		e.uint(tagSeen)
		e.uint(number)
		return false
	}
	e.uint(tagNew)
	return true
}

func (e *encoder) isShared(address unsafe.Pointer) bool {
	return len(e.Shared.extents) > 0 && !e.portable && e.Shared.contains(address)
}

func (e *encoder) sharedAddress(address unsafe.Pointer) {
	e.uint(tagShared)
	e.uint(e.keepByIdentity(e.plan(reflect.TypeFor[unsafe.Pointer]()), unsafe.Pointer(&address)))
}

func (e *encoder) elements(s span, indexed bool) {
	if s.elem.isByte() {
		e.out = append(e.out, unsafe.Slice((*byte)(s.start), s.len)...)
		return
	}
	for i := range s.len {
		e.value(s.elem, s.elem.index(s.start, i))
		if e.err != nil {
			if indexed {
				e.err.prepend(fmt.Sprintf("[%d]", i))
			}
			return
		}
	}
}

// dynamic encodes the value in an interface, with its type.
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

	e.typ(p)
	if p.immutable && !e.portable {
		e.immutable(p, ptr)
	} else {
		e.value(p, ptr)
	}
}
