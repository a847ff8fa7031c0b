package pgstore

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/heddle-go/heddle/durable/internal/store"
)

// Write stores all the writes in one transaction, so that they share its fsync.
// Should one of them fail that transaction, it halves the batch until that write
// stands alone.
func (b *backend) Write(ctx context.Context, writes []*store.Write) {
	if len(writes) == 0 {
		return
	}
	var c *commit
	err := retry(ctx, func(ctx context.Context) (err error) {
		c, err = b.newCommit(ctx, writes)
		if err != nil {
			return err
		}
		return c.send(ctx)
	})
	switch {
	case err == nil:
		c.finish()
	case len(writes) > 1 && isOneWritesFault(err):
		half := len(writes) / 2
		b.Write(ctx, writes[:half])
		b.Write(ctx, writes[half:])
	default:
		for _, w := range writes {
			failWrite(w, err)
		}
	}
}

// A statementError came from a program's statement, or from a deferred constraint.
// Its transaction was rolled back. It has no Unwrap, so that retry leaves it alone.
type statementError struct{ err error }

func (e *statementError) Error() string { return e.err.Error() }

func isOneWritesFault(err error) bool {
	_, byStatement := errors.AsType[*statementError](err)
	return byStatement || isConflict(err)
}

// failWrite gives w its error. Unless a statement caused it, w's claim ends, since
// the host can no longer be sure of what is stored.
func failWrite(w *store.Write, err error) {
	if failed, ok := errors.AsType[*statementError](err); ok {
		if mayYetSucceed(failed.err) {
			w.Err = fmt.Errorf("%w: %w", store.ErrBusy, failed.err)
		} else {
			w.Err = &store.RejectedError{Err: failed.err}
		}
		return
	}
	if isConflict(err) {
		w.Err = store.ErrConflict
	} else {
		w.Err = describeFailure(err)
	}
	if w.Claim != nil {
		w.Claim.(*claim).end(store.ErrConflict)
	}
}

// mayYetSucceed reports whether a statement failed because of the server's state or
// of other transactions, and not because of what it says. An error with no code
// is pgx's own, for arguments that it cannot encode.
func mayYetSucceed(err error) bool {
	code := sqlState(err)
	if code == "" {
		return false
	}
	passingClasses := []string{
		"08", // connection exception
		"26", // a prepared statement is gone
		"40", // deadlock, or failure to serialize
		"53", // out of disk, memory or connections
		"57", // cancelled, timed out or shutting down
		"58", // I/O error
		"XX", // internal error
	}
	passingCodes := []string{
		codeLockTimeout,
		codeReadOnly,
		"55006", // object in use
		"42P05", // a prepared statement exists already
	}
	return slices.Contains(passingClasses, code[:2]) || slices.Contains(passingCodes, code)
}

// errClaimEnded is for a write under a claim that is known to have ended.
var errClaimEnded = errors.New("the claim has ended")

func isConflict(err error) bool {
	return errors.Is(err, errClaimEnded) || sqlState(err) == codeConflict
}
