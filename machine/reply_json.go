package machine

import (
	"encoding/json"
	"errors"

	"github.com/heddle-go/heddle/internal/core/call"
)

// MarshalJSON is how package durable stores a Reply: as the address of its
// caller, or null if nobody is waiting. Only that package gives out addresses,
// so elsewhere it fails for a call that is still open.
func (r Reply[R]) MarshalJSON() ([]byte, error) {
	address, open := call.Reply[R](r).Ticket().Address()
	switch {
	case !open:
		return []byte("null"), nil
	case address == "":
		return nil, errors.New("machine: an open Reply can be encoded only as part of a durable event or record")
	}
	return json.Marshal(address)
}

// UnmarshalJSON is the inverse of MarshalJSON. The Reply reaches its caller
// only if package durable is the one decoding it.
func (r *Reply[R]) UnmarshalJSON(text []byte) error {
	var address string
	if err := json.Unmarshal(text, &address); err != nil {
		return err
	}
	*r = Reply[R]{}
	if address != "" {
		*r = Reply[R](call.Import[R](address))
	}
	return nil
}
