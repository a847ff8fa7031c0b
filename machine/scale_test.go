package machine_test

import (
	"context"
	"errors"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/task"
)

// scaled takes a size at which work that grew with its square would take hours,
// and cuts it down for runs that are slow or in a hurry.
func scaled(n int) int {
	build, _ := debug.ReadBuildInfo()
	racing := slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	if racing || testing.Short() || runtime.GOARCH == "wasm" {
		return n / 20
	}
	return n
}

type (
	intTurn    = machine.Turn[int, int]
	intStep    = machine.Step[int, int]
	intMachine = machine.Machine[int, int, int]
)

func keepInt(_ *int, m intTurn, _ int) intStep { return m.Keep() }

func startOn[S comparable, D, E any](s *stage, spec machine.Spec[S, D, E]) *machine.Machine[S, D, E] {
	s.t.Helper()
	spec.On = s.on
	m, err := machine.Start(s.scope, spec)
	if err != nil {
		s.t.Fatal(err)
	}
	return m
}

func TestAMillionPostponedEventsAreReplayedInOrder(t *testing.T) {
	n := scaled(1_000_000)
	stagedOn(t, nil, func(s *stage) {
		m := startOn(s, machine.New(0, 0, func(next *int, m intTurn, i int) intStep {
			switch {
			case m.State() == 0 && i == n:
				return m.PostponeInto(1)
			case m.State() == 0:
				return m.Postpone()
			case i != *next:
				return m.Unhandled()
			}
			*next++
			return m.Keep()
		}))
		for i := range n + 1 {
			if err := m.Send(s.ctx, i); err != nil {
				s.t.Fatal(err)
			}
		}
		s.equal(s.status(m), machine.Status{State: 1, Handled: uint64(2 * (n + 1))})
	})
}

func TestAHundredThousandNamedTimeoutsExpireInOrder(t *testing.T) {
	n := scaled(100_000)
	stagedOn(t, nil, func(s *stage) {
		m := startOn(s, machine.New(0, 0, func(last *int, m intTurn, i int) intStep {
			switch {
			case i < -n:
				return m.Keep().CancelTimeout(strconv.Itoa(-i - n))
			case i < 0: // each is earlier than all before it
				return m.Keep().NamedTimeout(strconv.Itoa(-i), time.Duration(-i)*time.Millisecond, -i)
			case i <= *last || i%10 == 0:
				return m.Unhandled()
			}
			*last = i
			return m.Keep()
		}))
		for i := n; i > 0; i-- {
			_ = m.Send(s.ctx, -i) // the status shows any that fail
		}
		for i := 10; i <= n; i += 10 {
			_ = m.Send(s.ctx, -i-n)
		}
		s.equal(s.status(m).Timers, n-n/10)
		time.Sleep(time.Duration(n) * time.Millisecond)
		s.equal(s.status(m), machine.Status{State: 0, Handled: uint64(2 * n)})
	})
}

func TestAbandonedCallsAreEvictedFromALongBacklog(t *testing.T) {
	n := scaled(50_000)
	stagedOn(t, nil, func(s *stage) {
		dropped := 0
		m := s.start(limitedTo(n), func(spec *cueSpec) { spec.OnDrop = func(*int, cue) { dropped++ } })
		wait := waitsFor("never", "")
		for range n - 1 {
			_ = m.Send(s.ctx, wait) // the status shows any that fail
		}
		for range n / 5 {
			ctx, cancel := context.WithCancel(s.ctx)
			answer := machine.Ask(ctx, m, func(cueReply) cue { return wait })
			synctest.Wait()
			cancel()
			s.ended(answer, context.Canceled)
		}
		s.equal(s.status(m).Postponed, n)
		s.equal(dropped, n/5-1)
	})
}

func TestAMillionMachinesShareAScope(t *testing.T) {
	n, stopped := scaled(1_000_000), 0
	err := task.Run(t.Context(), func(s *task.Scope) error {
		spec := machine.New(0, 0, keepInt)
		spec.OnStop = func(i *int, _ context.Context, _ int, _ error) {
			if stopped++; *i != n-stopped {
				t.Errorf("machine %d is number %d to stop", *i, stopped)
			}
		}
		for spec.Data = range n {
			if _, err := machine.Start(s, spec); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil || stopped != n {
		t.Fatalf("%d of %d machines stopped: %v", stopped, n, err)
	}
}

// machineGoroutines counts those in the bubble: an earlier test's may still be exiting.
func machineGoroutines() (n int) {
	synctest.Wait()
	stacks := make([]byte, 1<<20)
	for stack := range strings.SplitSeq(string(stacks[:runtime.Stack(stacks, true)]), "\n\n") {
		if strings.Contains(stack, "synctest bubble") && strings.Contains(stack, "created by github.com/heddle-go/heddle/machine.") {
			n++
		}
	}
	return n
}

func TestAnIdleMachineHoldsNoGoroutine(t *testing.T) {
	staged(t, func(s *stage) {
		m := s.start(initWith(cueEntry.Keep), s.entering(nil))
		s.equal(machineGoroutines(), 0)

		release := s.hold(m)
		s.equal(machineGoroutines(), 1)
		release()

		s.step(m, func(m cueTurn) cueStep { return m.Postpone().StateTimeout(time.Hour, cue{}) })
		machine.Ask(s.ctx, m, ignored(""))
		for range 100 {
			s.do(m, func(m cueTurn) { m.Context().Done(); m.Scope() })
		}
		time.Sleep(50 * time.Millisecond)
		s.equal(machineGoroutines(), 0)

		s.is(errors.Join(m.Suspend(s.ctx), m.TrySend(cue{})), nil)
		time.Sleep(50 * time.Millisecond)
		s.equal(machineGoroutines(), 0)
	})
}

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // empties sync.Pools
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestAnIdleMachineGivesBackWhatABurstTook(t *testing.T) {
	staged(t, func(s *stage) {
		machines := make([]*intMachine, 200)
		for i := range machines {
			machines[i] = startOn(s, machine.New(0, 0, func(_ *int, m intTurn, i int) intStep {
				if m.State() < i {
					return m.Postpone().StateTimeout(time.Hour, 0)
				}
				return m.Transition(1)
			}))
		}
		before := liveHeap()
		for _, m := range machines {
			for i := range 100 {
				_ = m.Send(s.ctx, min(1, 99-i)) // the status shows any that fail
			}
			s.equal(s.status(m), machine.Status{State: 1, Handled: 199})
			time.Sleep(50 * time.Millisecond)
		}
		if grown := (liveHeap() - before) / int64(len(machines)); grown > 100 {
			s.t.Errorf("each machine has grown by %d bytes", grown)
		}
	})
}

func TestAnIdleMachineThatOwesAReplyKeepsNoEventAlive(t *testing.T) {
	staged(t, func(s *stage) {
		m, payload := s.start(), new([1 << 10]byte)
		gone := weak.Make(payload)
		s.is(m.Suspend(s.ctx), nil)
		s.is(m.Send(context.WithValue(s.ctx, senderKey{}, payload), doing("", func(cueTurn) { payload[0]++ })), nil)
		machine.Ask(s.ctx, m, ignored(""))
		s.is(m.Send(context.WithValue(s.ctx, senderKey{}, payload), cue{}), nil)
		s.is(m.Resume(s.ctx), nil)
		time.Sleep(time.Second)
		runtime.GC()
		s.equal(gone.Value() == nil, true)
	})
}

func TestWhatHasEndedLeavesNothingWithALongLivedOwner(t *testing.T) {
	staged(t, func(s *stage) {
		keeper := s.start()
		round := func() {
			for range 400 {
				m := s.start(initWith(func(m cueEntry) cueStep {
					machine.Link(keeper, m.Process())
					return m.Keep().StateTimeout(time.Hour, cue{}).StateTask(machine.ExitOf(keeper, func(error) cue { return cue{} }))
				}))
				s.step(keeper, func(turn cueTurn) cueStep {
					_, _ = machine.Call(turn.Context(), m, echo(""))
					return turn.Keep().StateTask(emitting(""))
				})
				s.ended(machine.Ask(s.scope.Context(), keeper, echo("")), nil)
				s.is(m.Stop(s.ctx), nil)
			}
		}
		round()
		before := liveHeap()
		round()
		if grown := liveHeap() - before; grown > 400*40 {
			s.t.Errorf("the heap has grown by %d bytes", grown)
		}
	})
}

// In a bubble, a busy machine never finds the time to give back its buffers.
func TestAWarmMachineAllocatesNothingForSendAndAtMostOnceForCall(t *testing.T) {
	type request struct {
		reply machine.Reply[int]
		kind  int
		_     [3]int64
	}
	staged(t, func(s *stage) {
		handled := make(chan struct{}, 1)
		m := startOn(s, machine.New(0, 0, func(_ *int, m machine.Turn[int, request], r request) machine.Step[int, request] {
			switch r.kind {
			case 0:
				r.reply.Send(1 << 20)
			case 1:
				handled <- struct{}{}
			case 2:
				return m.Keep().StateTimeout(time.Hour, r).Then(request{kind: 1})
			case 3:
				if m.State() == 0 {
					return m.PostponeInto(1)
				}
				return m.Transition(0).Then(request{kind: 1})
			}
			return m.Keep()
		}))
		allocs := func(op func()) float64 {
			for range 100 {
				op()
				synctest.Wait()
			}
			return testing.AllocsPerRun(1000, op)
		}
		for kind := 1; kind <= 3; kind++ {
			if n := allocs(func() { _ = m.Send(s.ctx, request{kind: kind}); <-handled }); n != 0 {
				s.t.Errorf("a Send of kind %d allocates %v times", kind, n)
			}
		}
		if n := allocs(func() {
			_, _ = machine.Call(s.ctx, m, func(r machine.Reply[int]) request { return request{reply: r} })
		}); n > 1 {
			s.t.Errorf("Call allocates %v times", n)
		}
	})
}
