package task

import (
	"sync/atomic"
	"time"

	"github.com/heddle-go/heddle/internal/support/clock"
)

// A cursor hands out indexes to several goroutines, one at a time and in order.
// Handing out several at once would be cheaper, but would leave work waiting
// behind an item that blocks.
type cursor struct {
	_    [64]byte // its cache line is fought over, so it shares it with nothing
	next atomic.Int64
	_    [56]byte
}

// A taker is one goroutine's use of a cursor.
//
// Where items cost less than moving the cursor between cores does, one core alone
// is several times faster than two. A taker that finds this stands back, holding
// no item, for as long as another is making rapid progress.
type taker struct {
	taken    int
	lapIndex int64
	lapStart clock.Time
}

const (
	lapItems = 32
	tinyItem = 250 * time.Nanosecond // contention included
)

func (t *taker) take(c *cursor) int {
	if t.taken++; t.taken%lapItems == 0 {
		t.endLap(c)
	}
	return int(c.next.Add(1) - 1)
}

// endLap never stands back in a synctest bubble, where a quick lap takes no time.
func (t *taker) endLap(c *cursor) {
	now, index := clock.Now(), c.next.Load()
	lap, shared := now-t.lapStart, index-t.lapIndex > lapItems+lapItems/4
	if t.taken > lapItems && shared && lap > 0 && lap < lapItems*tinyItem {
		for range 64 {
			for range 48 { // about a microsecond, touching nothing shared
				now = clock.Now()
			}
			before := index
			if index = c.next.Load(); index-before < 8 {
				break
			}
		}
	}
	t.lapStart, t.lapIndex = now, index
}
