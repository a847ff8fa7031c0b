package natsstore

import "time"

// costs decide between plain messages and an atomic batch, for a stream without
// replicas. The server stages every batch in new files and syncs them, which takes
// milliseconds. What a batch saves is the sync of each message, if the server makes
// one. No request says whether it does, so the writer times its writes.
type costs struct {
	plain   cost // of a message among others
	batch   cost
	batched int // flights that were sent as a batch to save time
}

// A cost follows the lowest of its samples, since a busy machine only adds to them.
type cost struct{ time.Duration }

func (c *cost) observe(sample time.Duration) {
	if c.Duration == 0 || sample < c.Duration {
		c.Duration = sample
	}
	c.Duration += (sample - c.Duration) / 64
}

// howManyLoose returns how many of n messages to send as they are, and not in a batch.
// hasBatch says that the flight has one in any case.
func (c *costs) howManyLoose(n int, hasBatch bool) int {
	const (
		unsynced = 100 * time.Microsecond // a message that takes longer is probably being synced

		// Now and then a few go loose all the same, to see what that costs.
		sampleEvery, sampleSize = 64, 8
	)
	saving := time.Duration(n) * (c.plain.Duration - unsynced)
	price := max(c.batch.Duration, time.Millisecond)
	if hasBatch {
		price = 0
	}
	if saving <= price {
		return n
	}
	c.batched++
	if c.batched%sampleEvery == 1 {
		return min(n, sampleSize)
	}
	return 0
}
