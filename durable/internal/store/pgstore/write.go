package pgstore

import (
	"context"
	"errors"
	"slices"

	"github.com/heddle-go/heddle/durable/internal/store"
)

// maxCommitBytes bounds a transaction of several writes. One that could not be sent
// within attemptTimeout would fail, and be gathered again, for ever.
const maxCommitBytes = 8 << 20

// Write stores all the writes in one transaction, so that they share its fsync.
// Should that be too large, or one of them fail it, Write halves the batch.
func (b *backend) Write(ctx context.Context, writes []*store.Write) {
	if len(writes) == 0 {
		return
	}
	if len(writes) > 1 && sizeOf(writes) > maxCommitBytes {
		b.writeHalves(ctx, writes)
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
	busy := busyWrite(writes, err)
	switch {
	case err == nil:
		c.finish()
	case busy >= 0: // halving would have the others wait for it again at each level
		failWrite(writes[busy], err)
		b.Write(ctx, slices.Concat(writes[:busy], writes[busy+1:]))
	case len(writes) > 1 && isOneWritesFault(err):
		b.writeHalves(ctx, writes)
	default:
		for _, w := range writes {
			failWrite(w, err)
			if errors.Is(err, errInDoubt) && b.env.Life.Err() == nil {
				b.replies.failLocal(w.Replies, w.Err)
			}
		}
	}
}

func (b *backend) writeHalves(ctx context.Context, writes []*store.Write) {
	half := len(writes) / 2
	b.Write(ctx, writes[:half])
	b.Write(ctx, writes[half:])
}

// sizeOf returns roughly how many bytes the writes store.
func sizeOf(writes []*store.Write) (size int) {
	for _, w := range writes {
		size += len(w.Record)
		for _, m := range w.Messages {
			size += len(m.Data)
		}
		for _, a := range w.Attachments {
			size += len(a.Data)
		}
		for _, d := range w.DeadLetters {
			size += len(d.Data)
		}
		for _, r := range w.Replies {
			size += len(r.Body)
		}
	}
	return size
}

func isOneWritesFault(err error) bool {
	_, byStatement := errors.AsType[*statementError](err)
	return byStatement || isConflict(err)
}

// failWrite gives w its error. Unless a statement caused it, w's claim ends, since
// the host can no longer be sure of what is stored.
func failWrite(w *store.Write, err error) {
	if failed, ok := errors.AsType[*statementError](err); ok {
		w.Err = failed.writeError()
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

// errClaimEnded is for a write under a claim that is known to have ended.
var errClaimEnded = errors.New("the claim has ended")

func isConflict(err error) bool {
	return errors.Is(err, errClaimEnded) || sqlState(err) == codeConflict
}
