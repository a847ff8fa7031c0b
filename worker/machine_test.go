package worker_test

import (
	"context"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/heddle-go/heddle/internal/testonly/conformance"
	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/task"
	"github.com/heddle-go/heddle/worker"
)

func TestConformance(t *testing.T) {
	for name, place := range map[string]func(*worker.Pool) worker.Place{
		"pinned":   func(p *worker.Pool) worker.Place { return p.At(1) },
		"unpinned": (*worker.Pool).Unpinned,
	} {
		on := func(s *task.Scope) machine.Executor {
			p, err := worker.Start(s, two)
			if err != nil {
				panic(err)
			}
			return place(p)
		}
		for _, s := range conformance.Machines(t) {
			t.Run(name+"/"+s.Name, func(t *testing.T) {
				s.Replay(t, true, on)
				s.Replay(t, false, on)
			})
		}
		for _, s := range conformance.NestedMachines(t) {
			t.Run(name+"/"+s.Name, func(t *testing.T) { s.Replay(t, on) })
		}
	}
}

func TestCallbackMayCallAnyMachineButItsWorkerMates(t *testing.T) {
	bubble(t, worker.Config{Workers: 2, NoRescue: true}, func(s *task.Scope, p *worker.Pool) {
		for _, c := range []struct {
			from, to worker.Place
			want     error
		}{
			{p.At(0), p.At(0), machine.ErrCallCycle},
			{p.At(0), p.At(1), nil},
			{p.At(0), p.Unpinned(), nil},
			{p.Unpinned(), p.At(0), nil},
			{p.Unpinned(), p.Unpinned(), nil},
		} {
			to := serve(t, s, c.to, "to", func(_ turn, r request) { r.Send(1) })
			from := serve(t, s, c.from, "from", func(m turn, r request) {
				_, err := machine.Call(m.Context(), to, ask)
				isErr(t, "Call", err, c.want)
				r.Send(0)
			})
			_, err := machine.Call(s.Context(), from, ask)
			isErr(t, "outer Call", err, nil)
		}
	})
}

func TestCallWithACallbacksContextFindsACycle(t *testing.T) {
	bubble(t, two, func(s *task.Scope, p *worker.Pool) {
		self := serve(t, s, p.At(0), "self", func(m turn, r request) {
			called := make(chan error)
			worker.Go(s, p.At(1), func(w *worker.Task) error {
				_, err := worker.Call(m.Context(), w, m.Self(), ask)
				called <- err
				return nil
			})
			isErr(t, "Call", <-called, machine.ErrCallCycle)
			r.Send(0)
		})
		_, err := machine.Call(s.Context(), self, ask)
		isErr(t, "outer Call", err, nil)
	})
}

func TestTaskStartsAMachineOnItsOwnWorkerInsideBlock(t *testing.T) {
	bubble(t, one, func(s *task.Scope, p *worker.Pool) {
		worker.Go(s, p.At(0), func(w *worker.Task) (err error) {
			spec := machine.New(0, 0, func(n *int, m turn, r request) step { r.Send(*n); return m.Keep() })
			spec.On = p.At(0)
			spec.Init = func(n *int, m machine.Entry[int, request]) step { *n = 9; return m.Keep() }
			var m machine.Ref[request]
			w.Block(func() { m = start(t, s, spec) })
			n, err := worker.Call(w.Context(), w, m, ask)
			equal(t, "reply", n, 9)
			return err
		})
	})
}

// wrapped is a Ref of the user's own.
type wrapped struct{ machine.Ref[request] }

func TestCallWaitsForRoomWithoutHoldingTheWorker(t *testing.T) {
	handled := 0
	bubble(t, one, func(s *task.Scope, p *worker.Pool) {
		spec := machine.New(0, 0, func(_ *int, m turn, r request) step { handled++; r.Send(0); return m.Keep() })
		spec.On, spec.Mailbox = p.At(0), 1
		m := start(t, s, spec)
		worker.Go(s, p.At(0), func(*worker.Task) error {
			for i := range 20 {
				worker.Go(s, p.At(0), func(w *worker.Task) error {
					_, err := worker.Call(w.Context(), w, []machine.Ref[request]{m, wrapped{m}}[i%2], ask)
					return err
				})
			}
			return nil
		})
	})
	equal(t, "handled", handled, 20)
}

func TestCallIsAbandonedOnTimeoutAndFailsWithItsMachine(t *testing.T) {
	bubble(t, one, func(s *task.Scope, p *worker.Pool) {
		var kept request
		m := serve(t, s, p.At(0), "", func(_ turn, r request) { kept = r })
		worker.Go(s, p.At(0), func(w *worker.Task) error {
			ctx, cancel := context.WithTimeout(w.Context(), time.Second)
			defer cancel()
			for range 2 {
				_, err := worker.Call(ctx, w, m, ask)
				isErr(t, "Call", err, context.DeadlineExceeded)
				equal(t, "Abandoned", kept.Abandoned(), true)
			}
			s.Go(func(ctx context.Context) error { time.Sleep(time.Second); return m.Stop(ctx) })
			for range 2 {
				_, err := worker.Call(w.Context(), w, m, ask)
				isErr(t, "Call", err, machine.ErrStopped)
			}
			return nil
		})
	})
}

func TestWorkerSurvivesACallbackThatCallsGoexit(t *testing.T) {
	reports := 0
	bubble(t, one, func(s *task.Scope, p *worker.Pool) {
		for range 3 {
			m := serve(t, s, p.At(0), "", func(turn, request) { runtime.Goexit() })
			worker.Go(s, p.At(0), func(w *worker.Task) error {
				_, err := worker.Call(w.Context(), w, m, ask)
				isErr(t, "Call", err, machine.ErrStopped)
				return nil
			})
		}
		synctest.Wait()
	}, task.Isolate(func(error) { reports++ }))
	equal(t, "reports", reports, 3)
}

func TestBusyMachineSharesItsWorker(t *testing.T) {
	run(t, one, func(s *task.Scope, p *worker.Pool) {
		served := false
		spec := machine.New(0, 0, func(_ *int, m machine.Turn[int, int], _ int) machine.Step[int, int] {
			if served {
				return m.Stop()
			}
			return m.Keep().Then(0)
		})
		spec.On = p.At(0)
		m := start(t, s, spec)
		isErr(t, "Send", m.Send(s.Context(), 0), nil)
		worker.Go(s, p.At(0), func(*worker.Task) error { served = true; return nil })
		isErr(t, "Wait", m.Wait(s.Context()), nil)
	})
}
