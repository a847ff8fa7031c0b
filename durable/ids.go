package durable

import (
	"context"

	"github.com/heddle-go/heddle/durable/internal/cell"
)

// WithID returns a context that gives an id to the event or Delete sent with it,
// so that it is safe to send again after an error. A key takes an id once in 24
// hours (see [IDWindow]), even if it is deleted meanwhile. A repeated Send
// succeeds and has no effect; a repeated Call fails with [ErrDuplicate]. The
// empty id is none.
//
// Only a step that commits spends an id. An event that became a dead letter can be
// sent again with its id, and then takes effect once, whether by that or by
// [Fleet.Retry].
func WithID(ctx context.Context, id string) context.Context {
	return cell.WithID(ctx, id, false)
}

// Idempotent is [WithID] for calls that may be repeated. The key keeps the first
// call's reply or error with the id, and gives it to each repeat. If the first
// call is still open, a repeat waits for its answer.
//
// A call with the same id and a different event, Replies aside, fails with
// [ErrIDReused]. If the id was spent with no reply to keep, as by a Send or under
// WithID, the error is [ErrDuplicate].
func Idempotent(ctx context.Context, id string) context.Context {
	return cell.WithID(ctx, id, true)
}
