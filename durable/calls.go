package durable

import (
	"encoding/json"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"sync"

	"github.com/heddle-go/heddle/durable/internal/codec"
	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/internal/core/call"
	"github.com/nats-io/nats.go"
)

// A switchboard gives the calls made through one engine their addresses.
type switchboard struct {
	prefix string

	mu     sync.Mutex
	open   map[string]call.Ticket // guarded by mu
	issued uint64                 // guarded by mu
	closed error                  // guarded by mu
}

func newSwitchboard(subject string) *switchboard {
	return &switchboard{prefix: subject + ".", open: map[string]call.Ticket{}}
}

// A line is one call's entry in a switchboard.
type line struct {
	board   *switchboard
	address string
}

func (l *line) Address() string { return l.address }

func (l *line) Withdraw() {
	l.board.mu.Lock()
	defer l.board.mu.Unlock()
	delete(l.board.open, l.address)
}

// export gives t an address.
func (b *switchboard) export(t call.Ticket) error {
	b.mu.Lock()
	if b.closed != nil {
		defer b.mu.Unlock()
		return b.closed
	}
	b.issued++
	l := &line{b, b.prefix + strconv.FormatUint(b.issued, 36)}
	b.open[l.address] = t
	b.mu.Unlock()
	if !t.Export(l) {
		l.Withdraw()
	}
	return nil
}

// answer closes the call that r is for, and reports whether it was one of b's.
func (b *switchboard) answer(r format.Reply) bool {
	if !strings.HasPrefix(r.To, b.prefix) {
		return false
	}
	b.mu.Lock()
	t := b.open[r.To]
	b.mu.Unlock()
	if r.Err != nil {
		t.Fail(r.Err)
	} else {
		t.AnswerJSON(r.Body)
	}
	return true
}

func (b *switchboard) hear(msg *nats.Msg) {
	var r format.Reply
	if err := json.Unmarshal(msg.Data, &r); err != nil {
		r.Err = format.FaultOf(fmt.Errorf("durable: malformed reply: %w", err))
	}
	r.To = msg.Subject
	b.answer(r)
}

// close fails the open calls, and all later ones.
func (b *switchboard) close(err error) {
	b.mu.Lock()
	b.closed = err
	open := maps.Clone(b.open)
	b.mu.Unlock()
	for _, t := range open {
		t.Fail(err)
	}
}

func encodeReply(r format.Reply) []byte {
	data, _ := json.Marshal(r) // its Body has been through JSON already
	return data
}

// replyOf encodes the result of a call.
func replyOf(address string, value any, err error, limit int) format.Reply {
	if err != nil {
		return format.Reply{To: address, Err: format.FaultOf(err)}
	}
	body, err := codec.Marshal(value)
	switch {
	case err != nil:
		return replyOf(address, nil, fmt.Errorf("durable: encoding the reply: %w", err), limit)
	case len(body) > limit:
		return replyOf(address, nil, tooLarge("the reply", len(body), limit), limit)
	}
	return format.Reply{To: address, Body: body}
}

// addresses returns those of the open calls among tickets. It passes export
// each that has none yet.
func addresses(tickets []call.Ticket, export func(call.Ticket) error) (all []string, err error) {
	for _, t := range tickets {
		address, open := t.Address()
		if open && address == "" {
			if err := export(t); err != nil {
				return nil, err
			}
			address, open = t.Address()
		}
		if open {
			all = append(all, address)
		}
	}
	return all, nil
}

// connect makes o the outlet of those tickets that were decoded.
func connect(tickets []call.Ticket, o call.Outlet) {
	for _, t := range tickets {
		if p, ok := t.Sink().(*call.Proxy); ok {
			p.Connect(o)
		}
	}
}
