package machine_test

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/heddle-go/heddle/abort"
	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/supervisor"
	"github.com/heddle-go/heddle/task"
)

// A supervisedRig is a supervised machine whose events are functions to run.
type supervisedRig struct {
	name    *machine.Name[supervisedJob]
	sup     *supervisor.Supervisor
	scope   *task.Scope
	initErr error
	dropped int
	reasons []error
}

type (
	supervisedTurn = machine.Turn[int, supervisedJob]
	supervisedStep = machine.Step[int, supervisedJob]
	supervisedJob  func(count *int, m supervisedTurn) supervisedStep
)

func (r *supervisedRig) child() supervisor.Child {
	return machine.Supervised("counter", func() machine.Spec[int, int, supervisedJob] {
		spec := machine.New(0, 0, func(count *int, m supervisedTurn, job supervisedJob) supervisedStep {
			*count++
			return job(count, m)
		})
		spec.Name = r.name
		spec.Init = func(_ *int, m machine.Entry[int, supervisedJob]) supervisedStep {
			if r.initErr != nil {
				return m.Fail(r.initErr)
			}
			return m.Keep()
		}
		spec.OnDrop = func(*int, supervisedJob) { r.dropped++ }
		spec.OnStop = func(_ *int, _ context.Context, _ int, reason error) { r.reasons = append(r.reasons, reason) }
		return spec
	})
}

func withSupervisedRig(t *testing.T, restart supervisor.Restart, test func(*testing.T, *supervisedRig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &supervisedRig{name: machine.NewName[supervisedJob]("counter")}
		r.scope = task.Open(t.Context(), task.Logger(slog.New(slog.DiscardHandler)))
		defer r.scope.Close()
		c := r.child()
		c.Restart = restart
		var err error
		if r.sup, err = supervisor.Start(r.scope, supervisor.Spec{Children: []supervisor.Child{c}}); err != nil {
			t.Fatal(err)
		}
		test(t, r)
	})
}

func (r *supervisedRig) send(t *testing.T, job supervisedJob) {
	t.Helper()
	if err := r.name.Send(t.Context(), job); err != nil {
		t.Fatal(err)
	}
	synctest.Wait()
}

func TestSupervisedRestartsAfreshUnderItsName(t *testing.T) {
	withSupervisedRig(t, supervisor.Transient, func(t *testing.T, r *supervisedRig) {
		r.send(t, func(_ *int, m supervisedTurn) supervisedStep { return m.Fail(io.EOF) })
		r.send(t, func(*int, supervisedTurn) supervisedStep { panic("oops") })
		status := r.sup.Children()[0]
		if _, panicked := errors.AsType[*task.PanicError](status.LastErr); !panicked || status.Restarts != 2 {
			t.Errorf("status is %+v", status)
		}
		r.send(t, func(count *int, m supervisedTurn) supervisedStep {
			if *count != 1 {
				t.Errorf("count is %d: data was carried over", *count)
			}
			return m.Stop()
		})
		if status := r.sup.Children()[0]; status.Running || status.Restarts != 2 {
			t.Errorf("after a normal stop, status is %+v", status)
		}
		if err := r.scope.Close(); err != nil {
			t.Error(err)
		}
	})
}

func TestSupervisedInitFailureIsAFailedStart(t *testing.T) {
	withSupervisedRig(t, supervisor.Permanent, func(t *testing.T, r *supervisedRig) {
		r.initErr = io.EOF
		p, _ := r.name.Holder()
		p.Kill()
		err := r.sup.Wait(t.Context())
		if _, failed := errors.AsType[*supervisor.StartError](err); !failed ||
			!errors.Is(err, io.EOF) || !errors.Is(err, supervisor.ErrTooManyRestarts) {
			t.Errorf("error is %v", err)
		}
	})
}

func TestSupervisedDrainsUntilItsDeadline(t *testing.T) {
	for _, c := range []struct {
		events, dropped int
		took            time.Duration
		reason          error
	}{{2, 0, 4 * time.Second, nil}, {10, 7, 5 * time.Second, machine.ErrKilled}} {
		withSupervisedRig(t, supervisor.Permanent, func(t *testing.T, r *supervisedRig) {
			for range c.events {
				r.send(t, func(_ *int, m supervisedTurn) supervisedStep {
					_ = task.Sleep(m.Context(), 2*time.Second)
					return m.Keep()
				})
			}
			began := time.Now()
			r.scope.Cancel("even so, it drains")
			err := r.scope.Close()
			if took := time.Since(began); err != nil || took != c.took || r.dropped != c.dropped ||
				len(r.reasons) != 1 || !errors.Is(r.reasons[0], c.reason) {
				t.Errorf("took %v with %v, dropped %d, stopped for %v", took, err, r.dropped, r.reasons)
			}
		})
	}
}

func TestSupervisedInitIsInterruptedByTheShutdown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := machine.Supervised("slow", func() machine.Spec[int, int, int] {
			spec := machine.New(0, 0, func(_ *int, m machine.Turn[int, int], _ int) machine.Step[int, int] { return m.Keep() })
			spec.Init = func(_ *int, m machine.Entry[int, int]) machine.Step[int, int] {
				<-m.Context().Done()
				return m.Keep()
			}
			return spec
		})
		began := time.Now()
		err := supervisor.Run(abort.Timeout(time.Second), supervisor.Spec{Children: []supervisor.Child{c}})
		if took := time.Since(began); err != nil || took != time.Second {
			t.Errorf("took %v with %v", took, err)
		}
	})
}
