package durable

import (
	"context"

	"github.com/heddle-go/heddle/durable/internal/format"
)

// StoredTasks returns how many tasks the key's record lists, or -1.
func StoredTasks[S comparable, D, E any](ctx context.Context, f *Fleet[S, D, E], key string) int {
	rec, _, err := f.read(ctx, f.subjects.Record(f.subjects.Partition(key), format.Digest(key)))
	if err != nil {
		return -1
	}
	return len(rec.Tasks)
}

// NextDeadline returns how long it is until the key's first timeout.
func (d *Driver[S, D, E]) NextDeadline(key string) (nanoseconds int64) {
	return d.cell(key).deadline() - d.clock.UnixNano()
}

// Plant makes data the key's stored record.
func (d *Driver[S, D, E]) Plant(key string, data []byte) {
	d.records[key], d.seq = data, 1<<63
	d.Crash()
}
