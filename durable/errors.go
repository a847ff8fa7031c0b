package durable

import (
	"errors"
	"fmt"

	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/task"
)

// Errors of this package. They are wrapped: test for them with errors.Is.
var (
	// ErrNotFound is for a key that has no machine, or a dead letter that is gone.
	ErrNotFound = errors.New("durable: not found")
	// ErrDuplicate is for a call whose id, from [WithID], the key has seen.
	ErrDuplicate = errors.New("durable: duplicate id")
	// ErrTooLarge is for an event, reply or machine that exceeds the server's
	// largest message less 64 KB, or a step that sends more than it can commit.
	ErrTooLarge = errors.New("durable: too large")
	// ErrInStep is for a call made with a durable callback's m.Context(). Its
	// event could leave only with the commit, which would be waiting for it.
	ErrInStep = errors.New("durable: a step cannot call a durable machine: send it an event instead")
	// ErrNewer is for what was stored by a later release of this package, or
	// under a higher [Kind.Version].
	ErrNewer = format.ErrNewer
)

var (
	errClosed = fmt.Errorf("the engine has closed: %w", machine.ErrStopped)
	errEnded  = fmt.Errorf("durable: %w: %w", errClosed, task.ErrEnded)
)

func storeError(doing string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("durable: %s: %w", doing, err)
}

func tooLarge(what string, size, limit int) error {
	return fmt.Errorf("%w: %s takes %d bytes, and the limit is %d", ErrTooLarge, what, size, limit)
}

func check(ok bool, mistake string, args ...any) {
	if !ok {
		panic("durable: " + fmt.Sprintf(mistake, args...))
	}
}
