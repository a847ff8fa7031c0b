//go:build unix

package durable_test

import (
	"context"
	"flag"
	"fmt"
	"runtime"
	"strconv"
	"testing"
	"time"

	"github.com/heddle-go/heddle/durable"
	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/task"
)

var manyKeys = flag.Int("keys", 1200, "how many keys the test of memory creates")

// It is not parallel, and the server is another process, so the heap is the host's.
func TestTheHeapDoesNotGrowWithTheKeys(t *testing.T) {
	port := freePorts(t, 1)[0]
	spawn(t, role{Server: &serverRole{Dir: t.TempDir(), Port: port}})
	first := *manyKeys / 4
	e, _ := connect(t, fmt.Sprint("nats://127.0.0.1:", port), durable.Resident(min(first/4, 1<<14)))
	f := hostBank(t, e, nil)
	create := func(from, to int) {
		keys := func(yield func(int) bool) {
			for i := from; i < to && yield(i); i++ {
			}
		}
		ok(t, task.Each(t.Context(), keys, 256, func(ctx context.Context, i int) error {
			ref := f.Ref(strconv.Itoa(i))
			if err := ref.Send(ctx, remind{After: time.Hour}); err != nil {
				return err
			}
			_, err := machine.Call(ctx, ref, adding(i))
			return err
		}))
	}
	heap := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC() // for what was pooled
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	create(0, first)
	before := heap()
	create(first, *manyKeys)
	// A machine in memory takes about 2 KB, so keeping them all would go well over.
	const slack = 750 << 10
	limit := before + before/10 + slack
	eventually(t, "the heap is back to its size", func() bool { return heap() < limit })
	t.Logf("%d KB with %d keys, %d KB with %d", before>>10, first, heap()>>10, *manyKeys)
	equal(t, balance(t, f.Ref("7")), 7)
}
