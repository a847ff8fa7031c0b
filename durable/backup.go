package durable

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"math"
	"os"
	"time"

	"github.com/heddle-go/heddle/abort"
	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/durable/internal/store"
	"github.com/heddle-go/heddle/internal/operator/backup"
	"github.com/heddle-go/heddle/internal/value/describe"
)

// ErrNotEmpty is for a [Engine.Restore] into a namespace that has anything stored.
var ErrNotEmpty = store.ErrNotEmpty

// Backup writes the engine's namespace to w as it was at one moment during the
// call: every kind's machines, with their histories and spent ids, the events that
// wait for them, and the dead letters. An event that one machine has sent to
// another is in the backup either as waiting or as handled, never both or neither.
//
// Hosts go on meanwhile, however slow w is. The backup is not compressed or
// encrypted. After an error, what was written is one that Restore refuses.
func (e *Engine) Backup(ctx context.Context, w io.Writer) error {
	if err := errors.Join(e.core().Check(), abort.Check(ctx)); err != nil {
		return err
	}
	if err := e.writeBackup(ctx, w); err != nil {
		return fmt.Errorf("durable: backing up: %w", err)
	}
	return nil
}

func (e *Engine) writeBackup(ctx context.Context, w io.Writer) error {
	file, err := backup.NewWriter(w, backup.Header{Format: format.Current, Namespace: e.Namespace, Time: time.Now().UTC()})
	if err != nil {
		return err
	}
	err = e.core().Backend().Export(ctx, func(item store.Item) error {
		// What Restore would refuse is better found now than when it is needed.
		const anySize = math.MaxInt32 - store.Headroom
		if err := checkItem(ctx, item, anySize); err != nil {
			return err
		}
		return file.Write(backup.Item{
			Type: byte(item.Type), Kind: item.Kind, Key: item.Key, Class: item.Class, Name: item.Name, Time: item.Time, Data: item.Data,
		})
	})
	if err != nil {
		file.Abandon(describe.Clip(err.Error(), 1000))
		return err
	}
	return file.Finish()
}

// checkItem returns why a backend with that Info.Limit cannot take item, or why ctx has ended.
func checkItem(ctx context.Context, item store.Item, limit int) error {
	if err := item.Check(limit); err != nil {
		return fmt.Errorf("%.80q %.80q: %w", item.Kind, item.Key+item.Name, err)
	}
	return abort.Check(ctx)
}

// Restore fills the engine's namespace from what [Engine.Backup] wrote, on any
// sort of engine and under any namespace's name. The namespace must be empty, or
// the error is [ErrNotEmpty]. Hosts that are running take the machines up when it
// is done: timeouts that have come due fire, and tasks are resumed.
//
// Restore reads the whole backup before it stores anything. If r cannot seek, that
// takes a temporary file. A backup that is cut short or changed is refused with
// [ErrDamaged], one from a later release with [ErrNewer], and one that has more in
// a machine than this engine can store with [ErrTooLarge]. After any error, nothing
// of the backup is left in the namespace.
func (e *Engine) Restore(ctx context.Context, r io.Reader) error {
	return e.restore(ctx, r, func(done, total int) {})
}

// restore is Restore, and calls progress as it hands each item to the backend.
func (e *Engine) restore(ctx context.Context, r io.Reader, progress func(done, total int)) error {
	if err := errors.Join(e.core().Check(), abort.Check(ctx)); err != nil {
		return err
	}
	if err := e.checkAndImport(ctx, r, progress); err != nil {
		return fmt.Errorf("durable: restoring: %w", classifyBackupError(err))
	}
	return nil
}

func (e *Engine) checkAndImport(ctx context.Context, r io.Reader, progress func(done, total int)) error {
	backend := e.core().Backend()
	input, err := newRereader(r)
	if err != nil {
		return err
	}
	defer input.close()

	// Importing ends the hosts' claims, so a bad file is not allowed that far.
	total := 0
	for item, err := range readItems(input.first) {
		if err == nil {
			err = checkItem(ctx, item, backend.Info().Limit)
		}
		if err != nil {
			return err
		}
		total++
	}
	if err := input.rewind(); err != nil {
		return err
	}
	return backend.Import(ctx, func(yield func(store.Item, error) bool) {
		done := 0
		for item, err := range readItems(input.second) {
			if !yield(item, err) || err != nil {
				return
			}
			done++
			progress(done, total)
		}
	})
}

// readItems yields the items of a backup. An error ends the sequence.
func readItems(r io.Reader) iter.Seq2[store.Item, error] {
	return func(yield func(store.Item, error) bool) {
		file, err := backup.NewReader(r)
		if err == nil && file.Header.Format > format.Current {
			err = format.Newer(file.Header.Format)
		}
		if err != nil {
			yield(store.Item{}, err)
			return
		}
		for item, err := range file.Items() {
			stored := store.Item{
				Type: store.ItemType(item.Type), Kind: item.Kind, Key: item.Key, Class: item.Class, Name: item.Name, Time: item.Time, Data: item.Data,
			}
			if !yield(stored, err) {
				return
			}
		}
	}
}

// classifyBackupError makes an error of package backup match this package's error for the same thing.
func classifyBackupError(err error) error {
	if _, damaged := errors.AsType[backup.DamageError](err); damaged {
		return classifiedError{err, ErrDamaged}
	}
	if errors.Is(err, backup.ErrNewer) {
		return classifiedError{err, ErrNewer}
	}
	return err
}

// A classifiedError has the text of one error, and matches a sentinel too.
type classifiedError struct {
	error
	sentinel error
}

func (e classifiedError) Unwrap() []error { return []error{e.error, e.sentinel} }

// A rereader lets input be read twice: from first, and after rewind, from second.
type rereader struct {
	first  io.Reader
	second io.ReadSeeker
	start  int64    // of the input, in second
	copy   *os.File // nil if the input can seek
}

func newRereader(r io.Reader) (*rereader, error) {
	if seeker, ok := r.(io.ReadSeeker); ok {
		// A file that is a pipe has the method, and fails here.
		if start, err := seeker.Seek(0, io.SeekCurrent); err == nil {
			return &rereader{first: r, second: seeker, start: start}, nil
		}
	}
	file, err := os.CreateTemp("", "heddle-restore-")
	if err != nil {
		return nil, err
	}
	// Where an open file can be removed, this leaves no copy of the data after a crash.
	_ = os.Remove(file.Name())
	return &rereader{first: io.TeeReader(r, file), second: file, copy: file}, nil
}

func (r *rereader) rewind() error {
	_, err := r.second.Seek(r.start, io.SeekStart)
	return err
}

func (r *rereader) close() {
	if r.copy != nil {
		_ = r.copy.Close()
		_ = os.Remove(r.copy.Name())
	}
}
