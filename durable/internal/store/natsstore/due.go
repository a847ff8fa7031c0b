package natsstore

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"strings"

	"github.com/heddle-go/heddle/abort"
)

// Due implements [store.Claim].
func (c *claim) Due(ctx context.Context, from, to int64, wake func(key string)) (next int64, err error) {
	if err := c.awaitRecovery(ctx); err != nil {
		return 0, err
	}
	next = math.MaxInt64
	// isDue also keeps next, for a time that is not.
	isDue := func(t int64) bool {
		if t > to {
			next = min(next, t)
		}
		return t != 0 && from < t && t <= to
	}
	dir, changes := c.index.snapshot(func(ch *change) bool { return isDue(ch.summary.Wake) })
	slices.SortFunc(changes, func(a, b change) int { return cmp.Compare(a.summary.Wake, b.summary.Wake) })

	// The pages are wanted up to the first entry that is not due.
	low := wakeEntry + encodeTime(from)
	wanted := func(first, limit string) bool { return limit > low && first < wakeEntry+encodeTime(next) }
	isWanted := func(entry string) bool { return strings.HasPrefix(entry, wakeEntry) && isDue(placeOf(entry).Entered) }
	err = c.visitKeys(ctx, dir, wanted, isWanted, wake)
	for _, ch := range changes {
		wake(ch.key)
	}
	return next, err
}

// WithTasks implements [store.Claim].
func (c *claim) WithTasks(ctx context.Context, found func(key string)) error {
	if err := c.awaitRecovery(ctx); err != nil {
		return err
	}
	dir, changes := c.index.snapshot(func(ch *change) bool { return ch.summary.Tasks })
	for _, ch := range changes {
		found(ch.key)
	}
	isWanted := func(entry string) bool { return strings.HasPrefix(entry, tasksEntry) }
	return c.visitKeys(ctx, dir, between(tasksEntry, wakeEntry), isWanted, found)
}

func (c *claim) awaitRecovery(ctx context.Context) error {
	select {
	case <-c.index.recovered:
		return nil
	case <-c.ctx.Done():
		return context.Cause(c.ctx)
	case <-ctx.Done():
		return abort.Check(ctx)
	}
}

// visitKeys calls visit with the key of each wanted entry that is still true. An
// entry has only the key's digest, so that takes a read of the record.
func (c *claim) visitKeys(ctx context.Context, dir *directory, pages pageFilter, wanted func(entry string) bool, visit func(key string)) error {
	_, err := c.store.walk(ctx, &c.partition, dir, pages, func(entries []string) error {
		var chosen, subjects []string
		for _, e := range entries {
			if wanted(e) {
				chosen = append(chosen, e)
				subjects = append(subjects, c.records+digestOf(e))
			}
		}
		if len(chosen) == 0 {
			return nil
		}
		return c.store.readRecords(ctx, subjects, func(i int, rec storedRecord) error {
			entry, digest := chosen[i], digestOf(chosen[i])
			key, summary := rec.summary()
			if slices.Contains(entriesOf(digest, summary), entry) {
				visit(key)
			} else if rec.data == nil && strings.HasPrefix(entry, wakeEntry) && !c.index.isChanged(digest) {
				c.index.orphan(entry)
			}
			return nil
		})
	})
	if errors.Is(err, errDamagedIndex) {
		c.discardIndex(ctx)
	}
	return err
}
