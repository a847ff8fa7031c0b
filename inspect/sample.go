package inspect

import (
	"context"
	"hash/maphash"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/heddle-go/heddle/internal/hook/observe"
	"github.com/heddle-go/heddle/internal/hook/owner"
	"github.com/heddle-go/heddle/internal/support/clock"
	"github.com/heddle-go/heddle/internal/value/describe"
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

func snapshotOf(source observe.Source) *item {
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
	return ref{strconv.FormatUint(it.id(), 36), it.kind, describe.Clip(it.Label, maxLabel)}
}

// sample reads the tree. The core keeps no time per event, so what has stood
// still or grown can only be told by comparing looks: with those of the previous
// sample, and with further ones at whatever that leaves in doubt.
func (in *inspector) sample(ctx context.Context) (*item, error) {
	before := *in.known.Load()
	var suspects []*item
	var walk func(observe.Source) *item
	walk = func(source observe.Source) *item {
		it := snapshotOf(source)
		if it.signs = before[source].next(it); it.signs != nil {
			suspects = append(suspects, it)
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
	if err := in.settle(ctx, suspects); err != nil {
		return nil, err
	}
	known := make(map[observe.Source]*signs, len(suspects))
	for _, it := range suspects {
		known[it.source] = it.signs
	}
	in.known.Store(&known)
	return root, nil
}

// settle looks again at those in doubt, for one patience from the first look at
// each. It takes several looks, so that a busy program that is well is let go
// early, but fewer when there are very many to look at.
func (in *inspector) settle(ctx context.Context, suspects []*item) error {
	const mostLooks, budget = 5, 50_000
	type doubt struct {
		*item
		first clock.Time
	}
	doubts := make([]doubt, len(suspects))
	for i, it := range suspects {
		doubts[i] = doubt{it, it.at}
	}
	for look := 0; look < mostLooks; {
		doubts = slices.DeleteFunc(doubts, func(d doubt) bool { return !d.signs.inDoubt(d.first, in.patience) })
		look = min(look+1+len(doubts)*mostLooks/budget, mostLooks)
		after := in.patience - in.patience/mostLooks*time.Duration(mostLooks-look)
		for _, d := range doubts {
			if early := d.first + after - clock.Now(); early > 0 {
				if err := task.Sleep(ctx, early); err != nil {
					return err
				}
			}
			d.Node, d.at = d.source.Describe(), clock.Now()
			d.signs = d.signs.next(d.item)
		}
	}
	return nil
}
