package cell

import (
	"errors"
	"fmt"

	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/machine"
)

// Package durable exports these errors, and documents them. They cross processes
// as text, so their texts must not change.
var (
	ErrDuplicate = errors.New("durable: duplicate id")
	ErrIDReused  = errors.New("durable: the id was used for a different event")
	ErrNotFound  = errors.New("durable: not found")
	ErrConflict  = errors.New("durable: the machine has moved on")
	ErrTooLarge  = format.ErrTooLarge
	ErrInStep    = errors.New("durable: a step cannot call a durable machine: send it an event instead")
)

var errUndecodable = errors.New("durable: undecodable event")

func tooLarge(what string, size, limit int) error {
	return fmt.Errorf("%w: %s takes %d bytes, and the limit is %d", ErrTooLarge, what, size, limit)
}

func newerVersion(stored, ours int) error {
	return fmt.Errorf("%w: Version %d is newer than this Kind's %d", format.ErrNewer, stored, ours)
}

// stoppedError is for the calls of a machine that has stopped. reason may be nil.
func stoppedError(reason error) error {
	if reason == nil {
		return machine.ErrStopped
	}
	return fmt.Errorf("%w: %w", machine.ErrStopped, reason)
}

// LogKey returns as much of a key as belongs in a log.
func LogKey(key string) string { return key[:min(len(key), 200)] }
