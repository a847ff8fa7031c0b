package deep

import (
	"fmt"
	"reflect"
	"runtime"
	"sync"
	"unsafe"
	"weak"
)

// A channel is usually the way to another goroutine, which no copy would reach,
// so it is refused. One that nothing else uses is only a queue, and can be copied
// with its capacity, its values and whether it is closed. The user says which is
// which: by AllowChan, or by tagging a field `machinetest:"copy"`.
//
// A copy must be as copyable as its original. So once a Codec has met one such
// channel, it copies every channel with that element type.

// allowed holds the channels given to AllowChan, as weak.Pointer[runtimeChan].
var allowed sync.Map

// AllowChan lets every Codec copy ch.
func AllowChan[T any](ch chan T) {
	c := (*runtimeChan)(reflect.ValueOf(ch).UnsafePointer())
	key := weak.Make(c)
	allowed.Store(key, true)
	runtime.AddCleanup(c, func(key weak.Pointer[runtimeChan]) { allowed.Delete(key) }, key)
}

// runtimeChan mirrors the start of the runtime's hchan. The language offers no
// way to see a channel's values, or whether it is closed, short of emptying it,
// and a closed channel cannot be filled again.
// TestChannelsAreLaidOutAsExpected fails if a new Go changes the layout.
type runtimeChan struct {
	len, cap uint
	buffer   unsafe.Pointer
	_        uint16
	closed   uint32
	timer    unsafe.Pointer // not nil for the channel of a time.Timer or Ticker
	_        unsafe.Pointer
	_        uint
	oldest   uint // the index in buffer of the value to be received next
}

// allowChansIn notes that the channels in a field of type t may be copied.
func (c *Codec) allowChansIn(t reflect.Type) {
	const deepEnough = 8 // a type such as "type T []T" has no end
	for range deepEnough {
		switch t.Kind() {
		case reflect.Chan:
			c.copyable[t.Elem()] = true
		case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		default:
			return
		}
		t = t.Elem()
	}
}

func (c *Codec) mayCopy(p *plan, ch *runtimeChan) bool {
	if !c.copyable[p.elem.typ] {
		_, c.copyable[p.elem.typ] = allowed.Load(weak.Make(ch))
	}
	return c.copyable[p.elem.typ] && ch.timer == nil
}

func (e *encoder) channel(p *plan, ptr unsafe.Pointer) {
	ch := *(**runtimeChan)(ptr)
	if !e.opaque(unsafe.Pointer(ch)) {
		return
	}
	mayCopy := e.mayCopy(p, ch)
	if !mayCopy && !e.portable {
		e.refuse(p)
		return
	}
	e.uint(int(ch.cap))
	e.uint(int(ch.closed))
	e.uint(int(ch.len))
	if !mayCopy {
		return // another goroutine may be changing the buffer
	}
	for i := range ch.len {
		e.value(p.elem, p.elem.index(ch.buffer, int((ch.oldest+i)%ch.cap)))
		if e.err != nil {
			e.err.prepend(fmt.Sprintf("[%d]", i))
			return
		}
	}
}

func (d *decoder) channel(p *plan) unsafe.Pointer {
	address, isNew := d.opaque()
	if !isNew {
		return address
	}
	capacity, closed, length := d.uint(), d.uint(), d.uint()
	ch := reflect.MakeChan(reflect.ChanOf(reflect.BothDir, p.elem.typ), capacity)
	d.blocks = append(d.blocks, ch.UnsafePointer())
	for range length {
		v := reflect.New(p.elem.typ)
		d.value(p.elem, v.UnsafePointer())
		ch.Send(v.Elem())
	}
	if closed != 0 {
		ch.Close()
	}
	return ch.UnsafePointer()
}
