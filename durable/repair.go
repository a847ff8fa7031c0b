package durable

import (
	"context"

	"github.com/heddle-go/heddle/durable/internal/cell"
)

// Force moves the key's machine to the state to, as a step of its own would: with
// OnExit, OnEnter and the replay of postponed events. If that state is active it is
// entered again. A machine that has stopped is revived, with no OnExit. why becomes
// the Note in the key's history.
//
// revision is the one that [Fleet.Describe] or [Fleet.List] gave. If the machine has
// made a step since, the error is [ErrConflict] and nothing changes.
//
// Force takes its turn among the key's events, needs a host, and returns after the
// commit. If the step fails, as by a panic, Force returns that error. If ctx ends
// first it may still take effect, and repeating it is safe.
func (f *Fleet[S, D, E]) Force(ctx context.Context, key string, revision uint64, to S, why string) error {
	return force(ctx, f.kind, f.sender, key, revision, to, why)
}

func force[S comparable, D, E any](ctx context.Context, k *cell.TypedKind[S, D, E], sender *cell.Sender, key string, revision uint64, to S, why string) error {
	state, err := k.EncodeState(to)
	if err != nil {
		return err
	}
	return sender.Force(ctx, key, k.Version(), revision, state, why)
}

// Force is [Fleet.Force].
func (d *Driver[S, D, E]) Force(key string, revision uint64, to S, why string) error {
	return force(context.Background(), d.kind, d.sender, key, revision, to, why)
}

// Describe is [Fleet.Describe].
func (d *Driver[S, D, E]) Describe(key string) (Info[S, D], error) {
	return infoOf(d.kind, key, new(d.stored(key)))
}
