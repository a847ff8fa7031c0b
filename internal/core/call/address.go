package call

import (
	"encoding/json"
	"fmt"
	"reflect"
	"sync/atomic"

	"github.com/heddle-go/heddle/internal/support/panics"
	"github.com/heddle-go/heddle/task"
)

// A call crosses processes as an address. The caller's side exports its Ticket
// under one, and the other side holds a Proxy that sends the result there.

// An Export is the entry of an open call in a table of addresses.
type Export interface {
	Address() string

	// Withdraw is called when the call closes, with no lock held.
	Withdraw()
}

// Export gives the call an address, and reports false if it has one or is closed.
func (t Ticket) Export(e Export) bool {
	if !t.lockIfOpen() {
		return false
	}
	defer t.r.mu.Unlock()
	if t.r.export != nil {
		return false
	}
	t.r.export = e
	return true
}

// Address returns where the call's result is to go, or "" if it has no address.
func (t Ticket) Address() (address string, open bool) {
	if !t.lockIfOpen() {
		return "", false
	}
	defer t.r.mu.Unlock()
	if t.r.export == nil {
		return "", true
	}
	return t.r.export.Address(), true
}

// AnswerJSON closes the call with the value that body encodes.
func (t Ticket) AnswerJSON(body []byte) {
	if !t.lockIfOpen() {
		return
	}
	var err error
	returned := false
	defer func() {
		if !returned { // the value's type has an UnmarshalJSON method
			err = panics.ToError[task.PanicError](recover())
		}
		if err != nil {
			err = fmt.Errorf("decoding the reply: %w", err)
		}
		t.closeAndUnlock(closed, err)
	}()
	err = json.Unmarshal(body, t.r.slot)
	returned = true
}

// TicketIn returns the Ticket that v holds, even if v came from an unexported field.
func TicketIn(v reflect.Value) Ticket {
	return Ticket{(*Record)(v.Field(0).UnsafePointer()), v.Field(1).Uint()}
}

// An Outlet carries results to their addresses.
type Outlet interface {
	// Result is given a pointer to the value, which counts if err is nil.
	Result(address string, value any, err error)
}

// A Proxy stands in for a call that was made elsewhere. It is the Sink of its
// Ticket, and discards the result until it is given an Outlet.
type Proxy struct {
	record  Record
	address string
	outlet  atomic.Pointer[Outlet]
}

// Import returns a Reply for the call at address.
func Import[R any](address string) Reply[R] {
	p := &Proxy{address: address}
	p.record.export = p
	return Reply[R]{New(&p.record, new(R), p)}
}

// Connect makes o the outlet from now on.
func (p *Proxy) Connect(o Outlet) { p.outlet.Store(&o) }

func (p *Proxy) Address() string { return p.address }
func (p *Proxy) Withdraw()       {}

func (p *Proxy) Closed(err error) {
	if o := p.outlet.Load(); o != nil {
		(*o).Result(p.address, p.record.slot, err)
	}
}
