package inspect

import (
	"context"
	"encoding/json"
	"iter"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/heddle-go/heddle/internal/hook/admin"
	"github.com/heddle-go/heddle/internal/hook/observe"
	"github.com/heddle-go/heddle/internal/hook/owner"
	"github.com/heddle-go/heddle/task"
)

// A slowEngine takes its time over each count, and finds one more machine each time.
type slowEngine struct {
	admin.Engine
	delay  atomic.Int64
	counts atomic.Int32
}

func (e *slowEngine) Namespace() string { return "default" }

func (e *slowEngine) Kinds(context.Context) ([]string, error) { return []string{"orders"}, nil }

func (e *slowEngine) Count(ctx context.Context, _ string) ([]admin.Count, error) {
	err := task.Sleep(ctx, time.Duration(e.delay.Load()))
	return []admin.Count{{State: json.RawMessage(`"open"`), Machines: int(e.counts.Add(1))}}, err
}

func (e *slowEngine) Backlog(context.Context, string) (int, time.Time, error) {
	return 0, time.Time{}, nil
}

func (e *slowEngine) Hosts(context.Context, string) ([]admin.Host, error) { return nil, nil }

func (e *slowEngine) DeadLetters(context.Context, string) iter.Seq2[admin.DeadLetter, error] {
	return func(func(admin.DeadLetter, error) bool) {}
}

func TestSlowStorageHoldsUpNoRequestAndIsStillRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		engine := new(slowEngine)
		var cache fleetCache
		want := func(when string, machines int, failing bool) {
			t.Helper()
			it, start := &item{Node: observe.Node{Durable: &observe.Durable{Engine: engine}}}, time.Now()
			await := cache.read(t.Context(), []*item{it})
			await()
			f := it.children[0].fleet
			if took := time.Since(start); took >= time.Second || f.states[0].Machines != machines || f.failing != failing {
				t.Errorf("%s: after %v there are %d machines, and failing is %v: %v", when, took, f.states[0].Machines, f.failing, f.err)
			}
		}
		want("at first", 1, false)

		engine.delay.Store(int64(2 * time.Second))
		time.Sleep(time.Hour)
		want("long after the last request", 1, false)
		want("during the same count", 1, false)
		time.Sleep(time.Second)
		want("after a slow count", 2, false)

		time.Sleep(2 * time.Second)
		engine.delay.Store(int64(time.Hour))
		want("as storage falls silent", 3, false)
		time.Sleep(storageSilence)
		want("when it stays silent", 3, true)

		time.Sleep(storageSilence)
		engine.delay.Store(0)
		want("when it is back", 6, false)
	})
}

// An engineNode puts an engine in the tree.
type engineNode struct{ engine admin.Engine }

func (n engineNode) Describe() observe.Node {
	return observe.Node{Durable: &observe.Durable{Engine: n.engine}}
}

func TestTheStackOfWhatIsLiveAsksNothingOfStorage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		engine := new(slowEngine)
		err := task.Run(t.Context(), func(s *task.Scope) error {
			var branch owner.Branch
			branch.Attach(s.Context(), engineNode{engine})
			defer branch.Detach()
			in := newInspector("Handler", s, nil)
			root := newSnapshot(in.config, in.readTree(func(*item) {})).root
			_, found := in.stacks(t.Context(), formatID(root.id()))
			if counts := engine.counts.Load(); !found || counts != 0 {
				t.Errorf("found is %v, after %d counts", found, counts)
			}
			return nil
		})
		if err != nil {
			t.Error(err)
		}
	})
}
