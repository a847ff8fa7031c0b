package durable

import (
	"fmt"

	"github.com/heddle-go/heddle/durable/internal/cell"
	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/durable/internal/host"
	"github.com/heddle-go/heddle/durable/internal/store"
)

// Errors of this package. They are wrapped: test for them with errors.Is.
var (
	// ErrNotFound is for a key that has no machine, or a dead letter that is gone.
	ErrNotFound = cell.ErrNotFound
	// ErrDuplicate is for a call whose id, from [WithID], the key has spent.
	ErrDuplicate = cell.ErrDuplicate
	// ErrIDReused is for a call whose id, from [Idempotent], the key has seen with a
	// different event.
	ErrIDReused = cell.ErrIDReused
	// ErrConflict is from [Fleet.Force], when the machine is not at the revision given.
	ErrConflict = cell.ErrConflict
	// ErrBadCursor is from [Fleet.List], when Query.After is not a Cursor that it gave.
	ErrBadCursor = host.ErrBadCursor
	// ErrTooLarge is for an event, reply or machine that exceeds the server's
	// largest message less 64 KB, or a step that sends more than it can commit.
	ErrTooLarge = cell.ErrTooLarge
	// ErrInStep is for a call made with a durable callback's m.Context(). Its
	// event could leave only with the commit, which would be waiting for it.
	ErrInStep = cell.ErrInStep
	// ErrNewer is for what was stored by a later release of this package, or
	// under a higher [Kind.Version].
	ErrNewer = format.ErrNewer
	// ErrDamaged is for a directory that has lost some of what was stored in it.
	// See [AcceptLoss].
	ErrDamaged = store.ErrDamaged
)

// check panics, for a mistake in the program, unless ok is true.
func check(ok bool, mistake string, args ...any) {
	if !ok {
		panic("durable: " + fmt.Sprintf(mistake, args...))
	}
}
