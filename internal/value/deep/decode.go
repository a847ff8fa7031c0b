package deep

import (
	"encoding/binary"
	"log/slog"
	"reflect"
	"time"
	"unsafe"
)

// A decoder mirrors the encoder, method for method. It writes into zero values.
type decoder struct {
	types    []*plan
	kept     []reflect.Value
	pool     pool
	in       []byte
	blocks   []unsafe.Pointer // by number, which maps and channels have too
	deferred []deferredMap
}

func (d *decoder) run(src []byte, p *plan) unsafe.Pointer {
	d.in, d.blocks, d.deferred = src, d.blocks[:0], d.deferred[:0]
	root := d.block(p, 1)
	for i := 0; i < len(d.deferred); i++ {
		d.entries(d.deferred[i].plan, d.deferred[i].m)
	}
	return root
}

func (d *decoder) uint() int {
	n, size := binary.Uvarint(d.in)
	d.in = d.in[size:]
	return int(n)
}

func (d *decoder) int() int64 {
	n, size := binary.Varint(d.in)
	d.in = d.in[size:]
	return n
}

func (d *decoder) bytes(n int) []byte {
	b := d.in[:n]
	d.in = d.in[n:]
	return b
}

func (d *decoder) value(p *plan, ptr unsafe.Pointer) {
	switch p.op {
	case opBits:
		switch p.size {
		case 4:
			*(*int32)(ptr) = int32(d.int())
		case 8:
			binary.NativeEndian.PutUint64((*[8]byte)(ptr)[:], uint64(d.int()))
		default:
			copy(unsafe.Slice((*byte)(ptr), p.size), d.bytes(int(p.size)))
		}
	case opString:
		*(*string)(ptr) = string(d.bytes(d.uint()))
	case opArray:
		d.elements(span{ptr, p.elem, p.len})
	case opStruct:
		for _, f := range p.fields {
			d.value(f.plan, unsafe.Add(ptr, f.offset))
		}
	case opTime:
		instant := time.Unix(d.int(), int64(d.uint()))
		location := d.kept[d.uint()].Interface().(*time.Location)
		*(*time.Time)(ptr) = instant.In(location)
	case opLogValue:
		var v any
		d.dynamic(reflect.ValueOf(&v).Elem())
		*(*slog.Value)(ptr) = slog.AnyValue(v)
	case opPointer:
		*(*unsafe.Pointer)(ptr) = d.block(p.elem, 1)
	case opSlice:
		n := d.uint()
		*(*sliceHeader)(ptr) = sliceHeader{d.block(p.elem, n), n, n}
	case opMap:
		*(*unsafe.Pointer)(ptr) = d.mapValue(p)
	case opChan:
		*(*unsafe.Pointer)(ptr) = d.channel(p)
	case opInterface:
		d.dynamic(p.at(ptr))
	case opHandle:
		p.at(ptr).Set(d.kept[d.uint()])
	}
}

func (d *decoder) block(elem *plan, n int) unsafe.Pointer {
	offset := 0
	switch d.uint() {
	case tagNil:
		return nil
	case tagSeen:
		return unsafe.Add(d.blocks[d.uint()], d.uint())
	case tagShared:
		return d.kept[d.uint()].UnsafePointer()
	case tagInner:
		elem, n, offset = d.types[d.uint()-1], d.uint(), d.uint()
	}
	s := span{elem: elem, len: n}
	if n == 1 {
		s.start = reflect.New(elem.typ).UnsafePointer()
	} else {
		s.start = reflect.MakeSlice(elem.slice, n, n).UnsafePointer()
	}
	if s.size() > 0 {
		// It is numbered first, since its elements may point back to it.
		d.blocks = append(d.blocks, s.start)
		d.elements(s)
	}
	return unsafe.Add(s.start, offset)
}

func (d *decoder) elements(s span) {
	if s.elem.isByte() {
		copy(unsafe.Slice((*byte)(s.start), s.len), d.bytes(s.len))
		return
	}
	for i := range s.len {
		d.value(s.elem, s.elem.index(s.start, i))
	}
}

func (d *decoder) dynamic(dst reflect.Value) {
	id := d.uint()
	if id == 0 {
		return
	}
	p := d.types[id-1]
	if p.immutable {
		dst.Set(d.kept[d.uint()])
		return
	}
	scratch := d.pool.borrow(p, 1)
	d.value(p, scratch.UnsafePointer())
	dst.Set(scratch.Index(0))
	d.pool.release(p, scratch, 1)
}

// opaque returns the map or channel that is referred to, unless it is new.
func (d *decoder) opaque() (address unsafe.Pointer, isNew bool) {
	switch d.uint() {
	case tagNil:
		return nil, false
	case tagSeen:
		return d.blocks[d.uint()], false
	case tagShared:
		return d.kept[d.uint()].UnsafePointer(), false
	}
	return nil, true
}

func (d *decoder) mapValue(p *plan) unsafe.Pointer {
	address, isNew := d.opaque()
	if !isNew {
		return address
	}
	m := reflect.MakeMap(p.typ)
	d.blocks = append(d.blocks, m.UnsafePointer())
	if p.key.selfContained() {
		d.entries(p, m)
	} else {
		d.deferred = append(d.deferred, deferredMap{p, m})
	}
	return m.UnsafePointer()
}

func (d *decoder) entries(p *plan, m reflect.Value) {
	keys, elems := d.pool.borrow(p.key, 1), d.pool.borrow(p.elem, 1)
	key, elem := keys.Index(0), elems.Index(0)
	for range d.uint() {
		key.SetZero()
		elem.SetZero()
		d.value(p.key, keys.UnsafePointer())
		d.value(p.elem, elems.UnsafePointer())
		m.SetMapIndex(key, elem)
	}
	d.pool.release(p.elem, elems, 1)
	d.pool.release(p.key, keys, 1)
}
