package machine_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/task"
)

// keyed returns a group of the stage's machines, each labelled with its key.
func (s *stage) keyed(edits ...func(*cueSpec)) *machine.Keyed[string, cue] {
	return machine.NewKeyed(s.scope, func(key string) cueSpec {
		return s.spec(append([]func(*cueSpec){labelOf(key)}, edits...)...)
	})
}

// gatedInit notes Init, and holds it until it is given its result.
func (s *stage) gatedInit(results <-chan error) func(*cueSpec) {
	return initWith(func(m cueEntry) cueStep {
		s.note("init")
		if err := <-results; err != nil {
			return m.Fail(err)
		}
		return m.Keep()
	})
}

// gatedStop notes OnStop, and holds it until gate is closed or sent to.
func (s *stage) gatedStop(gate <-chan struct{}) func(*cueSpec) {
	return func(spec *cueSpec) {
		spec.OnStop = func(*int, context.Context, string, error) {
			s.note("stopping")
			<-gate
			s.note("stopped")
		}
	}
}

var stopIfIdle = cue{"evict", func(m cueTurn) cueStep { return m.StopIfIdle() }}

func (s *stage) panics(fn func(), words ...string) {
	s.t.Helper()
	defer func() {
		s.t.Helper()
		s.mentions(recover(), words...)
	}()
	fn()
}

func TestAKeysFirstEventStartsItsMachine(t *testing.T) {
	staged(t, func(s *stage) {
		k := s.keyed(s.entering(nil), s.stopping)
		a, b := k.Ref("a"), k.Ref("b")
		_, found := k.Lookup("a")
		s.equal(found, false)
		s.equal(k.Len(), 0)

		s.send(a, plain("1"), goTo("x"), plain("2"))
		s.expect("a>a", "1@a", "to x@a", "a>x", "2@x")
		s.ended(machine.Ask(s.ctx, b, echo("3")), nil)
		s.expect("a>a", "3@a")
		s.do(k.Ref("a"), func(m cueTurn) {
			p, _ := k.Lookup("a")
			s.note("%v %v %v", m.State(), m.Self() == a, m.Process() == p)
		})
		s.expect("x true true")

		all := maps.Collect(k.All())
		s.equal(fmt.Sprint(k.Len(), slices.Sorted(maps.Keys(all))), "2 [a b]")
		s.is(all["a"].Stop(s.ctx), nil)
		s.expect("stop a")
		s.equal(k.Len(), 1)
		s.send(a, plain("4"))
		s.expect("a>a", "4@a")
	})
}

func TestNoSendWaitsForInitAndEachIsAcceptedUpToTheMailbox(t *testing.T) {
	staged(t, func(s *stage) {
		results := make(chan error)
		ref := s.keyed(s.gatedInit(results), mailboxOf(3)).Ref("a")
		s.send(ref, plain("1"), plain("2"))
		s.is(ref.TrySend(plain("3")), nil)
		s.is(ref.TrySend(plain("refused")), machine.ErrMailboxFull)
		blocked := s.begin(func() error { return ref.Send(s.ctx, plain("4")) })
		s.unfinished(blocked)
		s.expect("init")
		results <- nil
		s.ended(blocked, nil)
		s.expect("1@a", "2@a", "3@a", "4@a")
	})
}

func TestASuccessorStartsOnceOnStopHasReturned(t *testing.T) {
	staged(t, func(s *stage) {
		gate, results := make(chan struct{}), make(chan error, 2)
		results <- nil
		results <- nil
		k := s.keyed(s.gatedInit(results), s.gatedStop(gate), mailboxOf(2))
		ref := k.Ref("a")
		s.send(ref, stopIfIdle)
		s.expect("init", "evict@a", "stopping")
		s.send(ref, plain("1"), plain("2"))
		s.is(ref.TrySend(plain("refused")), machine.ErrMailboxFull)
		s.after(time.Minute) // the wait does not count towards InitTimeout
		s.equal(k.Len(), 1)
		close(gate)
		s.expect("stopped", "init", "1@a", "2@a")
	})
}

func TestAFailedInitDropsWhatWasWaitingAndSparesTheScope(t *testing.T) {
	staged(t, func(s *stage) {
		results := make(chan error)
		k := s.keyed(s.gatedInit(results), s.stopping, mailboxOf(2))
		ref := k.Ref("a")
		s.send(ref, plain("1"))
		call := s.calling(ref, echo("2"))
		blocked := s.calling(ref, echo("3"))
		results <- errCue
		s.ended(call, errCue, machine.ErrStopped, machine.ErrNotDelivered)
		s.expect("init", "drop 1", "drop 2", "init") // the third was never accepted, and starts a successor
		s.mentions(s.logged(), "level=ERROR", "key=a", errCue.Error())
		results <- nil
		s.ended(blocked, nil)
		s.is(s.scope.Close(), nil)
		s.expect("3@a", "stop a")
	})
}

func TestAKeyedInitThatOverrunsIsCancelled(t *testing.T) {
	staged(t, func(s *stage) {
		k := s.keyed(initWith(func(m cueEntry) cueStep {
			<-m.Context().Done()
			return m.Keep()
		}))
		call := s.calling(k.Ref("a"), echo("1"))
		time.Sleep(5*time.Second - 1)
		s.unfinished(call)
		time.Sleep(time.Nanosecond)
		s.ended(call, machine.ErrInitTimeout)
		s.expect("drop 1")
		s.equal(k.Len(), 0)
		s.mentions(s.logged(), machine.ErrInitTimeout.Error())
	})
}

func TestAKeyedCrashIsLoggedAndTheNextEventStartsAnew(t *testing.T) {
	for name, crash := range map[string]func(){"panic": func() { panic(errCue) }, "Goexit": runtime.Goexit} {
		t.Run(name, func(t *testing.T) {
			staged(t, func(s *stage) {
				k, gate := s.keyed(), make(chan struct{})
				ref := k.Ref("a")
				s.send(ref, goTo("b"))
				s.do(ref, func(cueTurn) { <-gate; crash() })
				s.send(ref, plain("waiting"))
				close(gate)
				s.expect("to b@a", "drop waiting")
				s.mentions(s.logged(), "machine crashed", "key=a")
				s.send(ref, plain("next"))
				s.is(s.scope.Close(), nil)
				s.expect("next@a")
			})
		})
	}
}

func TestAKeyedStopsInItsTurnAndItsMachinesTogether(t *testing.T) {
	staged(t, func(s *stage) {
		s.start(labelOf("older"), s.stopping)
		gate := make(chan struct{})
		k := s.keyed(s.gatedStop(gate))
		s.start(func(spec *cueSpec) {
			spec.OnStop = func(*int, context.Context, string, error) { s.send(k.Ref("b"), cue{}) }
		})
		s.send(k.Ref("a"), stopIfIdle)
		s.expect("evict@a", "stopping")
		s.send(k.Ref("a"), plain("for the successor"))

		closing := s.begin(s.scope.Close)
		s.expect("stopping") // b, which the newer machine has just started
		for _, key := range []string{"a", "b", "c"} {
			s.is(k.Ref(key).Send(s.ctx, cue{}), machine.ErrStopped)
			s.is(k.Ref(key).TrySend(cue{}), machine.ErrStopped)
			s.ended(s.calling(k.Ref(key), echo("")), machine.ErrStopped, machine.ErrNotDelivered)
		}
		close(gate)
		s.ended(closing, nil)
		got := s.noted()
		s.equal(got[len(got)-1], "stop older")
		slices.Sort(got)
		s.equal(fmt.Sprint(got), "[for the successor@a stop older stopped stopped stopped stopping]")
	})
}

func TestACancelledScopeDropsWhatItsKeyedMachinesHadAccepted(t *testing.T) {
	staged(t, func(s *stage) {
		gate := make(chan struct{})
		ref := s.keyed(s.gatedStop(gate)).Ref("a")
		s.send(ref, stopIfIdle)
		s.expect("evict@a", "stopping")
		call := s.calling(ref, echo("1"))
		s.scope.Cancel("enough")
		closing := s.begin(s.scope.Close)
		close(gate)
		s.ended(closing, nil)
		s.ended(call, machine.ErrNotDelivered, context.Canceled)
		s.expect("stopped", "drop 1", "stopping", "stopped")
	})
}

func TestAKeyedInAScopeThatHasEndedRefusesEverything(t *testing.T) {
	staged(t, func(s *stage) {
		s.is(s.scope.Close(), nil)
		s.is(s.keyed().Ref("a").Send(s.ctx, cue{}), machine.ErrStopped, task.ErrEnded)
	})
}

func TestMisuseOfAKeyedPanicsInTheSenderAndHarmsNothing(t *testing.T) {
	staged(t, func(s *stage) {
		k := machine.NewKeyed(s.scope, func(key any) cueSpec {
			switch key {
			case "named":
				return s.spec(holding(machine.NewName[cue]("")))
			case "empty":
				return cueSpec{}
			}
			return s.spec()
		})
		for range 2 {
			s.panics(func() { _ = k.Ref("named").TrySend(cue{}) }, "Spec.Name")
			s.panics(func() { _ = k.Ref("empty").TrySend(cue{}) }, "OnEvent")
			s.panics(func() { _ = k.Ref(math.NaN()).TrySend(cue{}) }, "not equal to itself")
			s.panics(func() { _ = k.Ref([]int{}).TrySend(cue{}) }, "[]int")
		}
		s.panics(func() { machine.NewKeyed[int, string, int, cue](s.scope, nil) }, "NewKeyed")
		s.equal(k.Len(), 0)
		s.send(k.Ref(nil), plain("1"))
		s.is(s.scope.Close(), nil)
		s.expect("1@a")
	})
}

func TestSpecIsCalledOnceForEachMachineAndMayUseItsKeyed(t *testing.T) {
	stagedOn(t, nil, func(s *stage) {
		var k *machine.Keyed[string, cue]
		gate := make(chan struct{})
		k = machine.NewKeyed(s.scope, func(key string) cueSpec {
			if key == "slow" {
				s.note("spec")
				s.send(k.Ref(fmt.Sprint(k.Len())), cue{})
				<-gate
			}
			return s.spec()
		})
		first, second := s.calling(k.Ref("slow"), echo("")), s.calling(k.Ref("slow"), echo(""))
		s.ended(s.calling(k.Ref("quick"), echo("")), nil)
		close(gate)
		s.ended(first, nil)
		s.ended(second, nil)
		s.expect("spec")
	})
}

func TestACycleIsFoundThroughAKeyAndThroughItsPredecessor(t *testing.T) {
	stagedOn(t, nil, func(s *stage) {
		other := s.start(labelOf("other"))
		var k *machine.Keyed[string, cue]
		callBack := func(ctx context.Context) {
			s.note("%v", errOf(machine.Call(ctx, other, func(r cueReply) cue {
				return doing("", func(m cueTurn) { r.Fail(errOf(machine.Call(m.Context(), k.Ref("a"), echo("never")))) })
			})))
		}
		k = s.keyed(initWith(func(m cueEntry) cueStep {
			callBack(m.Context())
			return m.Keep()
		}), func(spec *cueSpec) {
			spec.OnStop = func(_ *int, ctx context.Context, _ string, _ error) { callBack(ctx) }
		})
		s.send(k.Ref("a"), stopIfIdle)
		s.expect(`machine: call cycle: "other" -Call-> "a" -Call-> "other"`, "evict@a",
			`machine: call cycle: "other" -Call-> "a" -Start-> "a" -Call-> "other"`)
		s.equal(k.Len(), 0)
	})
}

func TestStoppedKeysLeaveNothingBehind(t *testing.T) {
	n := scaled(40_000)
	stagedOn(t, nil, func(s *stage) {
		k := machine.NewKeyed(s.scope, func(int) machine.Spec[int, int, int] {
			return machine.New(0, 0, func(_ *int, m intTurn, ev int) intStep {
				if ev == 0 {
					return m.Keep().EventTimeout(time.Minute, 1)
				}
				return m.StopIfIdle()
			})
		})
		before, kept := liveHeap(), k.Ref(0)
		for key := range n {
			_ = k.Ref(key).Send(s.ctx, 0) // Len shows any that fail
			if key%50 == 0 {
				time.Sleep(time.Millisecond) // the runtime keeps as many goroutines as it has ever needed at once
			}
		}
		time.Sleep(time.Second)
		s.equal(k.Len(), n)
		s.equal(machineGoroutines(), 0)
		time.Sleep(time.Minute)
		s.equal(k.Len(), 0)
		if grown := liveHeap() - before; grown > 100<<10+20*int64(n) { // the runtime keeps its timers' heap
			s.t.Errorf("the heap has grown by %d bytes", grown)
		}
		runtime.KeepAlive(kept)
	})
}

// Machines here stop whenever they can, in every way that loses nothing, so that
// sends race with stops and starts all the time.
func TestNoEventIsLostOrReorderedAsKeyedMachinesComeAndGo(t *testing.T) {
	const keys, senders, each = 3, 4, 1500
	type event struct {
		sender, n int
		reply     machine.Reply[int]
	}
	for _, on := range []machine.Executor{nil, machine.Inline} {
		var next [keys][senders]int // each key's own, so the race detector checks that its machines take turns
		var alive [keys]bool
		var generations atomic.Int32
		err := task.Run(t.Context(), func(s *task.Scope) error {
			k := machine.NewKeyed(s, func(key int) machine.Spec[int, int, event] {
				spec := machine.New(0, 0, func(_ *int, m machine.Turn[int, event], ev event) machine.Step[int, event] {
					if want := &next[key][ev.sender]; ev.n != *want {
						t.Errorf("key %d got event %d of sender %d, want %d", key, ev.n, ev.sender, *want)
					}
					next[key][ev.sender] = ev.n + 1
					ev.reply.Send(ev.n)
					return m.StopIfIdle()
				})
				spec.On, spec.Mailbox = on, 1+key*key
				spec.OnDrop = func(_ *int, ev event) { t.Errorf("key %d dropped %v", key, ev) }
				if key > 0 {
					spec.Init = func(*int, machine.Entry[int, event]) (keep machine.Step[int, event]) {
						if alive[key] {
							t.Errorf("key %d has two machines", key)
						}
						alive[key] = true
						generations.Add(1)
						return keep
					}
					spec.OnStop = func(*int, context.Context, int, error) { runtime.Gosched(); alive[key] = false }
				}
				return spec
			})
			for sender := range senders {
				s.Go(func(ctx context.Context) (err error) {
					for i := 0; i < each && err == nil; i++ {
						ref, ev := k.Ref(i%keys), event{sender: sender, n: i / keys}
						switch i % 7 {
						case 0:
							_, err = machine.Call(ctx, ref, func(r machine.Reply[int]) event { ev.reply = r; return ev })
						case 1:
							if p, ok := k.Lookup(i % keys); ok && sender == 0 {
								err = p.Stop(ctx)
							}
							err = errors.Join(err, ref.Send(ctx, ev))
						default:
							err = ref.Send(ctx, ev)
						}
					}
					return err
				})
			}
			return nil
		})
		if err != nil || generations.Load() < keys {
			t.Fatalf("%d machines, and %v", generations.Load(), err)
		}
		for key := range next {
			if want := [senders]int{each / keys, each / keys, each / keys, each / keys}; next[key] != want {
				t.Errorf("key %d handled %v", key, next[key])
			}
		}
	}
}

func TestWhatAKeyedAcceptsWhileItsScopeEndsIsHandled(t *testing.T) {
	for range 100 {
		synctest.Test(t, func(t *testing.T) {
			var accepted, handled atomic.Int32
			s := task.Open(t.Context())
			k := machine.NewKeyed(s, func(int) machine.Spec[int, int, int] {
				return machine.New(0, 0, func(_ *int, m intTurn, ev int) intStep {
					handled.Add(1)
					if ev%3 == 0 {
						return m.StopIfIdle()
					}
					return m.Keep()
				})
			})
			var senders sync.WaitGroup
			for range 3 {
				senders.Go(func() {
					for i := 0; i < 200 && k.Ref(i%5).Send(t.Context(), i) == nil; i++ {
						accepted.Add(1)
						runtime.Gosched()
					}
				})
			}
			for accepted.Load() < 10 {
				runtime.Gosched()
			}
			err := s.Close()
			total, left := handled.Load(), k.Len()
			senders.Wait()
			if err != nil || total != accepted.Load() || left != 0 {
				t.Fatalf("handled %d of %d, with %d keys left: %v", total, accepted.Load(), left, err)
			}
		})
	}
}

func TestLogsAndCyclesNameTheKeyOfAMachineWithNoLabel(t *testing.T) {
	staged(t, func(s *stage) {
		k := s.keyed(labelOf(""))
		s.step(k.Ref("lobby"), func(m cueTurn) cueStep {
			s.note("%v", errOf(machine.Call(m.Context(), m.Self(), echo(""))))
			deaf := func(context.Context, func(cue) bool) { time.Sleep(time.Minute) }
			return m.Keep().Own(closeFunc(func() error { return errCue })).StateTask(deaf)
		})
		s.expect(`machine: call cycle: key "lobby" -Call-> key "lobby"`)
		s.is(s.scope.Close(), nil)
		s.mentions(s.logged(), "key=lobby resource=", "key=lobby waited=")
	})
}
