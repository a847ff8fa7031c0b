// Package cursor shares a run of small jobs among goroutines, without a lock.
package cursor

import (
	"sync/atomic"
	"time"

	"github.com/heddle-go/heddle/internal/support/clock"
)

// A Cursor hands out indexes to several goroutines, one at a time and in order.
// Handing out several at once would be cheaper, but would leave work waiting
// behind an item that blocks. The zero Cursor starts at 0.
type Cursor struct {
	_    [64]byte // its cache line is fought over, so it shares it with nothing
	next atomic.Int64
	_    [56]byte
}

// Next returns the index that will be handed out next.
func (c *Cursor) Next() int { return int(c.next.Load()) }

// A Taker is one goroutine's use of a Cursor.
//
// Where items cost less than moving the cursor between cores does, one core alone
// is several times faster than two. A Taker that finds this stands back, holding
// no item, for as long as another is making rapid progress.
type Taker struct {
	taken    int
	lapIndex int        // where the cursor stood when this lap began
	lapStart clock.Time // and when that was
}

const (
	lapItems = 32                    // a Taker reads the clock once in this many items
	tinyItem = 250 * time.Nanosecond // contention included
)

// Take returns the next index.
func (t *Taker) Take(c *Cursor) int {
	t.taken++
	if t.taken%lapItems == 0 {
		t.endLap(c)
	}
	return int(c.next.Add(1) - 1)
}

// endLap never stands back in a synctest bubble, where a quick lap takes no time.
func (t *Taker) endLap(c *Cursor) {
	now, index := clock.Now(), c.Next()
	lap := now - t.lapStart
	shared := index-t.lapIndex > lapItems+lapItems/4 // others have taken items too
	tiny := lap > 0 && lap < lapItems*tinyItem
	if t.taken > lapItems && shared && tiny {
		now, index = standBack(c)
	}
	t.lapStart, t.lapIndex = now, index
}

// standBack waits while others move the cursor quickly, for some 64 µs at most.
func standBack(c *Cursor) (now clock.Time, index int) {
	index = c.Next()
	for range 64 {
		clock.Spin(1)
		before := index
		index = c.Next()
		if index-before < 8 {
			break
		}
	}
	return clock.Now(), index
}
