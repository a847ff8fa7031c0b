package cell

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/heddle-go/heddle/durable/internal/codec"
	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/internal/core/call"
)

// Calls is the table of the open calls that were made through one engine. A
// Reply is stored as its call's address in this table.
type Calls struct {
	prefix string // of every address

	mu     sync.Mutex
	open   map[string]call.Ticket // guarded by mu; by address
	issued uint64                 // guarded by mu; how many addresses there have been
	closed error                  // guarded by mu; once set, no call is added
}

// NewCalls returns a table whose addresses begin with prefix. Those of no other
// table may ever do so.
func NewCalls(prefix string) *Calls {
	return &Calls{prefix: prefix, open: map[string]call.Ticket{}}
}

// Export gives t an address, which lasts until its call closes.
func (c *Calls) Export(t call.Ticket) error {
	entry, err := c.add(t)
	if err != nil {
		return err
	}
	if !t.Export(entry) {
		entry.Withdraw()
	}
	return nil
}

func (c *Calls) add(t call.Ticket) (*callEntry, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed != nil {
		return nil, c.closed
	}
	c.issued++
	address := c.prefix + strconv.FormatUint(c.issued, 36)
	c.open[address] = t
	return &callEntry{c, address}, nil
}

// Answer closes the call that r is for, and reports whether the address is one
// of this table's.
func (c *Calls) Answer(r format.Reply) bool {
	if !strings.HasPrefix(r.To, c.prefix) {
		return false
	}
	t := c.lookUp(r.To)
	if r.Err != nil {
		t.Fail(r.Err)
	} else {
		t.AnswerJSON(r.Body)
	}
	return true
}

// lookUp returns the open call at address, or the zero Ticket, which does nothing.
func (c *Calls) lookUp(address string) call.Ticket {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.open[address]
}

// Close fails the open calls, and all later ones.
func (c *Calls) Close(err error) {
	c.mu.Lock()
	c.closed = err
	open := maps.Clone(c.open)
	c.mu.Unlock()
	for _, address := range slices.Sorted(maps.Keys(open)) {
		open[address].Fail(err)
	}
}

// A callEntry is one call's place in a table. It implements call.Export.
type callEntry struct {
	table   *Calls
	address string
}

func (e *callEntry) Address() string { return e.address }

func (e *callEntry) Withdraw() {
	tracedCalls.Delete(e.address)
	e.table.mu.Lock()
	defer e.table.mu.Unlock()
	delete(e.table.open, e.address)
}

// encodeReply returns the reply that carries *value, or else says why it cannot.
func encodeReply(address string, value any, limit int) format.Reply {
	body, err := codec.Marshal(value)
	switch {
	case err != nil:
		return failedReply(address, fmt.Errorf("durable: encoding the reply: %w", err))
	case len(body) > limit:
		return failedReply(address, tooLarge("the reply", len(body), limit))
	}
	return format.Reply{To: address, Body: body}
}

func failedReply(address string, err error) format.Reply {
	return format.Reply{To: address, Err: format.FaultOf(err)}
}

func failedReplies(addresses []string, err error) (replies []format.Reply) {
	for _, address := range addresses {
		replies = append(replies, failedReply(address, err))
	}
	return replies
}

// addressesOf returns the addresses of the open calls among tickets. It passes
// export each that has none yet.
func addressesOf(tickets []call.Ticket, export exportFunc) (addresses []string, err error) {
	for _, t := range tickets {
		address, open := t.Address()
		if open && address == "" {
			if err := export(t); err != nil {
				return nil, err
			}
			address, open = t.Address()
		}
		if open {
			addresses = append(addresses, address)
		}
	}
	return addresses, nil
}

// connect has the results of those tickets that were decoded go to a step.
func connect(tickets []call.Ticket, s *step) {
	for _, t := range tickets {
		if proxy, ok := t.Sink().(*call.Proxy); ok {
			proxy.Connect(s)
		}
	}
}
