package worker_test

import (
	"iter"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/task"
	"github.com/heddle-go/heddle/worker"
)

// records receives each line that is logged.
type records chan string

func (r records) Write(line []byte) (int, error) {
	r <- string(line)
	return len(line), nil
}

func logging() (records, task.Option) {
	r := make(records, 16)
	return r, task.Logger(slog.New(slog.NewTextHandler(r, nil)))
}

func (r records) expectOne(t *testing.T, wants ...string) {
	t.Helper()
	if len(r) != 1 {
		t.Fatalf("%d lines were logged, want 1", len(r))
	}
	line := <-r
	for _, want := range wants {
		if !strings.Contains(line, want) {
			t.Errorf("the log lacks %q: %s", want, line)
		}
	}
}

func TestOrdinaryWaitIsLoggedOnceWithItsRemedy(t *testing.T) {
	for remedy, wait := range map[string]func(*task.Scope, *worker.Task){
		"Task.Sleep": func(*task.Scope, *worker.Task) { time.Sleep(time.Second) },
		"Task.Block": func(*task.Scope, *worker.Task) { <-time.After(time.Second) },
		"worker.Await": func(_ *task.Scope, w *worker.Task) {
			f, r := task.NewFuture[int]()
			time.AfterFunc(time.Second, func() { r.Resolve(0) })
			_, _ = f.Await(w.Context())
		},
		"worker.Call": func(s *task.Scope, w *worker.Task) {
			slow := serve(t, s, w.Here(), "", func(_ turn, r request) { time.Sleep(time.Second); r.Send(0) })
			_, _ = machine.Call(w.Context(), slow, ask)
		},
	} {
		log, logger := logging()
		bubble(t, one, func(s *task.Scope, p *worker.Pool) {
			for range 3 {
				worker.Go(s, p.At(0), func(w *worker.Task) error { wait(s, w); return nil })
			}
		}, logger)
		log.expectOne(t, "task=worker_test."+t.Name(), `use="`+remedy, "blocked_test.go")
	}
}

func TestWaitingCallbackIsLoggedByLabel(t *testing.T) {
	log, logger := logging()
	bubble(t, one, func(s *task.Scope, p *worker.Pool) {
		m := serve(t, s, p.At(0), "napper", func(turn, request) { time.Sleep(time.Second) })
		machine.Ask(s.Context(), m, ask)
		worker.Go(s, p.At(0), hold(0))
	}, logger)
	log.expectOne(t, "machine=napper", "StateTask")
}

func napOn[E any](t *testing.T, s *task.Scope, at worker.Place, ev E) {
	spec := machine.New(0, 0, func(_ *int, m machine.Turn[int, E], _ E) machine.Step[int, E] {
		worker.Go(s, at, hold(0))
		time.Sleep(time.Second)
		return m.Keep()
	})
	spec.On = at
	isErr(t, "Send", start(t, s, spec).Send(s.Context(), ev), nil)
	time.Sleep(2 * time.Second)
}

func TestMachinesWithNoLabelAreToldApartByType(t *testing.T) {
	log, logger := logging()
	bubble(t, one, func(s *task.Scope, p *worker.Pool) {
		napOn(t, s, p.At(0), "")
		napOn(t, s, p.At(0), "")
		log.expectOne(t, "machine=Machine[int,int,string]")
		napOn(t, s, p.At(0), false)
		log.expectOne(t, "machine=Machine[int,int,bool]")
	}, logger)
}

func TestWaitInsideAPulledIteratorIsLogged(t *testing.T) {
	log, logger := logging()
	bubble(t, one, func(s *task.Scope, p *worker.Pool) {
		worker.Go(s, p.At(0), func(*worker.Task) error {
			next, stop := iter.Pull(func(func(int) bool) { time.Sleep(4 * time.Second) })
			defer stop()
			next()
			return nil
		})
		worker.Go(s, p.At(0), hold(0))
	}, logger)
	log.expectOne(t, t.Name(), "Task.Block")
}

func TestWaitThatDelaysNothingIsNotLogged(t *testing.T) {
	for _, before := range []time.Duration{0, time.Second} {
		log, logger := logging()
		bubble(t, two, func(s *task.Scope, p *worker.Pool) {
			worker.Go(s, p.At(0), func(w *worker.Task) error {
				time.Sleep(before)
				worker.Go(s, w.Here(), hold(0)) // is rescued
				return hold(10 * time.Second)(w)
			})
		}, logger)
		equal(t, "lines logged", len(log), 0)
	}
}

// The two turns become suspect together, so the log of one shows that the other
// has been looked at.
func TestComputingIsNotTakenForWaiting(t *testing.T) {
	log, logger := logging()
	run(t, two, func(s *task.Scope, p *worker.Pool) {
		var done atomic.Bool
		computing := make(chan struct{})
		worker.Go(s, p.At(0), func(w *worker.Task) error { close(computing); return spin(w, &done) })
		worker.Go(s, p.At(0), hold(0))
		<-computing
		worker.Go(s, p.At(1), func(*worker.Task) error {
			defer done.Store(true)
			if line := <-log; !strings.Contains(line, "worker=1") {
				t.Error(line)
			}
			return nil
		})
		worker.Go(s, p.At(1), hold(0))
	}, logger)
	equal(t, "further lines", len(log), 0)
}
