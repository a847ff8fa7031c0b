package worker_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/task"
	"github.com/heddle-go/heddle/worker"
)

// A numberedEvent is the n'th that its sender has sent to any key.
type numberedEvent struct {
	sender, n int
	reply     machine.Reply[int] // for a call
	isCall    bool
}

type closerFunc struct{ close func() }

func (c *closerFunc) Close() error { c.close(); return nil }

// Machines on every kind of executor stop whenever they are idle, and are killed now
// and then, while tasks on workers send and call, and the scope ends at the last moment.
func TestKeyedMachinesComeAndGoAmongWorkerTasks(t *testing.T) {
	const keys, senders, each = 6, 4, 200
	type (
		turn  = machine.Turn[int, numberedEvent]
		entry = machine.Entry[int, numberedEvent]
		step  = machine.Step[int, numberedEvent]
	)
	// One key's record has no lock, so the race detector sees any overlap of its machines.
	var records [keys]struct {
		starts int
		latest [senders]int
	}
	var handled, dropped, accepted, unclosed atomic.Int32
	var seen sync.Map // of the calls that OnEvent was given
	topic := machine.NewTopic[int](4)

	run(t, two, func(s *task.Scope, p *worker.Pool) {
		group := machine.NewKeyed(s, func(key int) machine.Spec[int, int, numberedEvent] {
			r := &records[key]
			spec := machine.New(0, 0, func(_ *int, m turn, ev numberedEvent) step {
				if ev.n > 0 {
					handled.Add(1)
					equal(t, "in its sender's order", ev.n > r.latest[ev.sender], true)
					r.latest[ev.sender] = ev.n
				}
				if ev.isCall {
					seen.Store([2]int{ev.sender, ev.n}, true)
					ev.reply.Send(ev.n)
				}
				return m.StopIfIdle()
			})
			spec.Init = func(nth *int, m entry) step {
				r.starts++
				*nth = r.starts
				unclosed.Add(1)
				published := machine.Subscribe(topic, func(int, int, bool) numberedEvent { return numberedEvent{} })
				return m.Keep().Own(&closerFunc{func() { unclosed.Add(-1) }}).Run(published)
			}
			spec.OnDrop = func(_ *int, ev numberedEvent) {
				if ev.n > 0 {
					dropped.Add(1)
				}
			}
			spec.OnStop = func(nth *int, _ context.Context, _ int, _ error) {
				equal(t, "machines started when one stops", r.starts, *nth)
			}
			spec.On = []machine.Executor{nil, machine.Inline, p.At(0), p.At(1), p.Unpinned(), p.At(0)}[key]
			spec.Mailbox = 2
			return spec
		})
		for sender := range senders {
			random := rand.New(rand.NewPCG(1, uint64(sender)))
			worker.Go(s, p.At(sender%2), func(w *worker.Task) error {
				for n := 1; n <= each; n++ {
					key, ev := random.IntN(keys), numberedEvent{sender: sender, n: n}
					var err error
					switch random.IntN(20) {
					case 0:
						if m, ok := group.Lookup(key); ok {
							m.Kill()
						}
						continue
					case 1, 2:
						topic.Publish(n)
						continue
					case 3, 4, 5, 6:
						_, err = worker.Call(w.Context(), w, group.Ref(key), func(r machine.Reply[int]) numberedEvent {
							return numberedEvent{sender, n, r, true}
						})
						_, delivered := seen.Load([2]int{sender, n})
						if err != nil && errors.Is(err, machine.ErrKilled) {
							equal(t, "ErrNotDelivered", errors.Is(err, machine.ErrNotDelivered), !delivered)
							err = nil
						}
					default:
						w.Block(func() { err = group.Ref(key).Send(w.Context(), ev) })
					}
					if err != nil {
						return err
					}
					accepted.Add(1)
				}
				return nil
			})
		}
	})
	equal(t, "events handled or dropped", handled.Load()+dropped.Load(), accepted.Load())
	equal(t, "resources left open", unclosed.Load(), 0)
}
