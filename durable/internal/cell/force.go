package cell

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/internal/core/call"
	"github.com/heddle-go/heddle/internal/value/describe"
)

// Force asks the key's host to change its machine's state, and waits for the commit.
// version is that of the Kind that encoded the state, or 0 if that is not known.
func (s *Sender) Force(ctx context.Context, key string, version int, revision uint64, state json.RawMessage, why string) error {
	if InStep(ctx) {
		return ErrInStep
	}
	ticket := call.Open[struct{}]()
	m := format.Message{Op: format.Force, Revision: revision, State: state, Note: why}
	m.Version, m.Trace = version, s.traceOf(ctx)
	if err := s.sendForce(ctx, key, m, ticket); err != nil {
		ticket.Fail(err)
	}
	ticket.Await(ctx, 0)
	_, err := call.Result[struct{}](ticket)
	return err
}

// sendForce sends m as the call t.
func (s *Sender) sendForce(ctx context.Context, key string, m format.Message, t call.Ticket) error {
	if err := s.Calls.Export(t); err != nil {
		return err
	}
	address, _ := t.Address()
	m.Calls = []string{address}
	if err := s.noteWait(ctx, key, t, m.Calls, true); err != nil {
		return err
	}
	return s.Send(ctx, key, m, nil)
}

// force does one piece of the work for a Force message. A failure goes to whoever
// is waiting for it, or else to the log, and is no dead letter.
func (c *Cell) force(d *Delivery) (done bool) {
	var err error
	switch {
	case !c.contents.Exists():
		err = fmt.Errorf("%w: %s %.80q", ErrNotFound, c.settings.Name, c.key)
	case d.Revision != c.rec.Revision:
		err = fmt.Errorf("%w: it is at revision %d, not %d", ErrConflict, c.rec.Revision, d.Revision)
	case c.loadErr != nil:
		err = c.loadErr
	default:
		done, err = c.try(job{cause: byForce, event: d.Event, delivery: d})
	}
	if err != nil {
		if len(d.Calls) == 0 { // it was left for a host that was not running yet
			c.env.Log.Warn("durable force failed", "key", LogKey(c.key), "error", describe.Error(err))
		}
		c.failCalls(d.Calls, err)
		return true
	}
	if done {
		for _, address := range d.Calls {
			c.reply(format.Reply{To: address, Body: json.RawMessage("{}")})
		}
	}
	return done
}
