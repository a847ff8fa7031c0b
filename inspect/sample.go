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
	root     observe.Source
	symptoms atomic.Pointer[map[observe.Source]*symptoms] // as of the latest sample
	dump     atomic.Pointer[dump]                         // the latest, if it was costly to take
	watches  watches
	fleets   fleetCache
}

func newInspector(call string, root *task.Scope, opts []Option) *inspector {
	if root == nil {
		panic("inspect: " + call + " with a nil scope")
	}
	in := &inspector{config: configure(opts), root: owner.Of(root.Context())}
	in.symptoms.Store(new(map[observe.Source]*symptoms))
	return in
}

type kind string

const (
	kindScope      kind = "scope"
	kindTask       kind = "task"
	kindService    kind = "service"
	kindMachine    kind = "machine"
	kindKeyed      kind = "keyed"
	kindSupervisor kind = "supervisor"
	kindChild      kind = "child"
	kindPool       kind = "pool"
	kindWorker     kind = "worker"
	kindEngine     kind = "engine"
	kindFleet      kind = "fleet"
	kindGroup      kind = "group"
	kindDurable    kind = "durable" // one durable machine, which only a search finds
)

// An item is a node of one sample.
type item struct {
	observe.Node
	source   observe.Source // for a task, a worker or a fleet, its owner
	at       clock.Time     // when it was last described
	symptoms *symptoms
	children []*item
	fleet    *fleet

	// Set by snapshot.go.
	kind    kind
	parent  *item
	task    *observe.Task
	index   int    // tells apart workers, and tasks that are otherwise alike
	state   *state // of a machine
	childID string // if it has been folded with a supervisor's child
	family  string // of its label, once that has been needed

	// Set by waits.go.
	waits   []wait // on what
	waiters []wait // of what

	// Set by trouble.go.
	troubles []trouble // the worst first
	rank     rank      // of the worst trouble from here down
	troubled int       // items with trouble from here down
}

// describeSource returns an item with no children.
func describeSource(source observe.Source) *item {
	return &item{Node: source.Describe(), source: source, at: clock.Now()}
}

// idSeed makes ids differ from one run of the program to the next.
var idSeed = maphash.MakeSeed()

// instance names this run of the program.
func instance() string { return formatID(maphash.String(idSeed, "instance")) }

func formatID(id uint64) string { return strconv.FormatUint(id, 36) }

// id is the same in every sample for as long as the thing lives.
func (it *item) id() uint64 {
	type identity struct {
		source observe.Source
		kind   kind
		task   taskKey
		index  int
	}
	id := identity{source: it.source, kind: it.kind, index: it.index}
	switch {
	case it.task != nil:
		id.task = keyOf(it.task)
	case it.fleet != nil:
		id.task.name = it.Label
	}
	return maphash.Comparable(idSeed, id)
}

func (it *item) ref() ref {
	return ref{ID: formatID(it.id()), Kind: it.kind, Label: describe.Clip(it.Label, maxLabel), Key: it.key()}
}

// key returns that of a machine in a Keyed, and otherwise nil.
func (it *item) key() *string {
	if it.Machine == nil || it.Machine.Key == nil {
		return nil
	}
	return new(describe.Value(it.Machine.Key, maxLabel))
}

// readTree describes everything below the root once. It calls visit on each item.
func (in *inspector) readTree(visit func(*item)) *item {
	var read func(observe.Source) *item
	read = func(source observe.Source) *item {
		it := describeSource(source)
		visit(it)
		if len(it.Children) > 0 {
			it.children = make([]*item, len(it.Children))
			for i, child := range it.Children {
				it.children[i] = read(child)
			}
		}
		return it
	}
	return read(in.root)
}

// find returns the item with that id, or nil. It looks for no trouble, but waits for
// storage to list the fleets.
func (in *inspector) find(ctx context.Context, id string) *item {
	var engines []*item
	root := in.readTree(func(it *item) {
		if it.Durable != nil {
			engines = append(engines, it)
		}
	})
	awaitFleets := in.fleets.read(ctx, engines)
	awaitFleets()
	return newSnapshot(in.config, root).find(id)
}

// sample reads the tree. The core keeps no time per event, so what has stood
// still or grown can only be told by comparing looks: with those of the previous
// sample, and with further ones at whatever that leaves in doubt.
func (in *inspector) sample(ctx context.Context) (*item, error) {
	before := *in.symptoms.Load()
	var suspects, engines []*item
	root := in.readTree(func(it *item) {
		it.symptoms = before[it.source].next(it)
		if it.symptoms != nil {
			suspects = append(suspects, it)
		}
		if it.Durable != nil {
			engines = append(engines, it)
		}
	})

	awaitFleets := in.fleets.read(ctx, engines)
	err := in.lookAgain(ctx, suspects)
	awaitFleets()
	if err != nil {
		return nil, err
	}

	after := make(map[observe.Source]*symptoms, len(suspects))
	for _, it := range suspects {
		after[it.source] = it.symptoms
	}
	in.symptoms.Store(&after)
	return root, nil
}

// lookAgain watches the items that are in doubt, for one patience from the first
// look at each. It takes several looks, so that a busy program that is well is let
// go early, but fewer when there are very many items to look at.
func (in *inspector) lookAgain(ctx context.Context, suspects []*item) error {
	const mostLooks, manyItems = 5, 50_000
	type doubt struct {
		*item
		firstLook clock.Time
	}
	doubts := make([]doubt, len(suspects))
	for i, it := range suspects {
		doubts[i] = doubt{it, it.at}
	}
	for look := 0; look < mostLooks; {
		doubts = slices.DeleteFunc(doubts, func(d doubt) bool { return !d.symptoms.inDoubt(d.firstLook, in.patience) })
		skipped := len(doubts) * mostLooks / manyItems
		look = min(look+1+skipped, mostLooks)
		sinceFirst := in.patience - in.patience/mostLooks*time.Duration(mostLooks-look)
		for _, d := range doubts {
			early := d.firstLook + sinceFirst - clock.Now()
			if early > 0 {
				if err := task.Sleep(ctx, early); err != nil {
					return err
				}
			}
			d.Node, d.at = d.source.Describe(), clock.Now()
			d.symptoms = d.symptoms.next(d.item)
		}
	}
	return nil
}
