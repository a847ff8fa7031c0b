package inspect

import (
	"context"
	"hash/maphash"
	"strconv"
	"sync/atomic"

	"github.com/heddle-go/heddle/internal/clock"
	"github.com/heddle-go/heddle/internal/observe"
	"github.com/heddle-go/heddle/internal/owner"
	"github.com/heddle-go/heddle/task"
)

// An inspector answers requests about one scope. It holds no lock while it
// samples, so that requests never wait for one another.
type inspector struct {
	config
	root    observe.Source
	known   atomic.Pointer[map[observe.Source]*signs] // as of the latest sample
	watches watches
}

func newInspector(call string, root *task.Scope, opts []Option) *inspector {
	if root == nil {
		panic("inspect: " + call + " with a nil scope")
	}
	in := &inspector{config: configure(opts), root: owner.Of(root.Context())}
	in.known.Store(new(map[observe.Source]*signs))
	return in
}

type kind string

const (
	kindScope      kind = "scope"
	kindTask       kind = "task"
	kindService    kind = "service"
	kindMachine    kind = "machine"
	kindSupervisor kind = "supervisor"
	kindChild      kind = "child"
	kindPool       kind = "pool"
	kindWorker     kind = "worker"
	kindGroup      kind = "group"
)

// An item is a node of one sample.
type item struct {
	observe.Node
	source observe.Source // of a task or a worker, its owner
	at     clock.Time     // when it was last described
	signs  *signs
	kids   []*item

	// Set by shape.go.
	kind     kind
	parent   *item
	task     *observe.Task
	index    int    // tells apart workers, and tasks that are otherwise alike
	state    string // of a machine
	childID  string // if it has been folded with a supervisor's child
	family   string // of its label, once that has been needed
	troubles []trouble
	rank     int // of the worst trouble from here down
	troubled int // items with trouble from here down
}

func describe(source observe.Source) *item {
	return &item{Node: source.Describe(), source: source, at: clock.Now()}
}

var idSeed = maphash.MakeSeed()

// id is the same in every sample for as long as the thing lives.
func (it *item) id() uint64 {
	type identity struct {
		source observe.Source
		kind   kind
		task   taskKey
		index  int
	}
	id := identity{source: it.source, kind: it.kind, index: it.index}
	if it.task != nil {
		id.task = keyOf(it.task)
	}
	return maphash.Comparable(idSeed, id)
}

func (it *item) ref() ref {
	return ref{strconv.FormatUint(it.id(), 36), it.kind, observe.Clip(it.Label, maxLabel)}
}

// looks is how many more times a doubtful item is described.
const looks = 5

// sample reads the tree. The core keeps no time per event, so what has stood
// still or grown can only be told by looking again: at everything that was
// suspicious in the previous sample, and now at whatever is still in doubt.
func (in *inspector) sample(ctx context.Context) (*item, error) {
	before, known := *in.known.Load(), map[observe.Source]*signs{}
	var doubtful []*item
	var walk func(observe.Source) *item
	walk = func(source observe.Source) *item {
		it := describe(source)
		if it.signs = before[source].next(it); it.signs != nil {
			known[source] = it.signs
			if it.signs.inDoubt(it.at, in.patience) {
				doubtful = append(doubtful, it)
			}
		}
		if len(it.Children) > 0 {
			it.kids = make([]*item, len(it.Children))
			for i, child := range it.Children {
				it.kids[i] = walk(child)
			}
		}
		return it
	}
	root := walk(in.root)

	end := clock.Now() + in.patience
	for left := in.patience; len(doubtful) > 0 && left > 0; {
		if err := task.Sleep(ctx, min(in.patience/looks+1, end-clock.Now())); err != nil {
			return nil, err
		}
		left = end - clock.Now()
		still := doubtful[:0]
		for _, it := range doubtful {
			it.Node, it.at = it.source.Describe(), clock.Now()
			it.signs = it.signs.next(it)
			known[it.source] = it.signs
			if it.signs.inDoubt(end-in.patience, in.patience) {
				still = append(still, it)
			}
		}
		doubtful = still
	}
	in.known.Store(&known)
	return root, nil
}
