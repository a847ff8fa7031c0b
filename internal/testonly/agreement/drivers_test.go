package agreement_test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/heddle-go/heddle/durable"
	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/machine/machinetest"
	"github.com/heddle-go/heddle/task"
	"github.com/heddle-go/heddle/worker"
)

// A driver is a started machine, as a script sees it. Each function returns when the
// machine is at rest. Those that a driver has no use for are nil.
type driver struct {
	send    func(event)
	ask     func(func(machine.Reply[int]) event) *task.Future[int]
	advance func(time.Duration)
	emit    func(task string, ev event) // does nothing if there is no such task
	exit    func(reason error)
	stop    func()

	// look describes the machine.
	look func() (description string, stopped bool)
}

func running(state string, tasks int) (string, bool) {
	return fmt.Sprintf("rests in %s with %d tasks", state, tasks), false
}

// play goes through the script until the machine has stopped, and returns the trace.
func (r *run) play(d driver) []string {
	var calls []*task.Future[int]
	for i := 0; ; i++ {
		description, stopped := d.look()
		r.noteHeldCloses()
		r.note("%s", description)
		if stopped || i == len(r.Script) {
			break
		}
		m := r.Script[i]
		ev := event{Name: fmt.Sprint(m.Op, i)}
		switch m.Op {
		case "send":
			d.send(ev)
		case "call":
			calls = append(calls, d.ask(func(reply machine.Reply[int]) event { return event{ev.Name, reply} }))
		case "advance":
			d.advance(time.Duration(m.Millis) * time.Millisecond)
		case "emit":
			d.emit(m.Name, ev)
		case "Stop":
			d.stop()
		case "Exit":
			d.exit(errSignal)
		case "Kill":
			d.exit(machine.ErrKilled)
		}
	}
	for i, answer := range calls {
		select {
		case <-answer.Done():
			n, err := answer.Await(context.Background())
			r.note("call %d returned %d, %s", i, n, classify(err))
		default:
			r.note("call %d is open", i)
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.trace)
}

// failedStart is the driver of a machine that has failed to start.
func failedStart(err error) driver {
	return driver{look: func() (string, bool) { return "ended with " + classify(err), true }}
}

// executors are the places where a live machine can run.
var executors = map[string]func(*task.Scope) machine.Executor{
	"scheduler": func(*task.Scope) machine.Executor { return nil },
	"Inline":    func(*task.Scope) machine.Executor { return machine.Inline },
	"worker": func(s *task.Scope) machine.Executor {
		pool, err := worker.Start(s, worker.Config{Workers: 1})
		if err != nil {
			panic(err)
		}
		return pool.At(0)
	},
}

// runLive returns the trace of a live machine, and its length at the first panic.
func runLive(t *testing.T, p *program, executor string) (trace []string, panicked int) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		r := &run{program: p, elapsed: func() time.Duration { return time.Since(start) }}
		_ = task.Run(t.Context(), func(s *task.Scope) error { // an Unlinked machine cannot fail it
			spec := r.spec()
			spec.Unlinked, spec.On = true, executors[executor](s)
			m, err := machine.Start(s, spec)
			if err != nil {
				trace = r.play(failedStart(err))
				panicked = r.panicked
				return nil
			}
			trace = r.play(liveDriver(t.Context(), r, m))
			panicked = r.panicked
			m.Kill()
			return nil
		}, task.Logger(slog.New(slog.DiscardHandler)))
	})
	return trace, panicked
}

func liveDriver(ctx context.Context, r *run, m *machine.Machine[string, data, event]) driver {
	return driver{
		send: func(ev event) { _ = m.Send(ctx, ev) }, // the trace shows whether it was accepted
		ask: func(request func(machine.Reply[int]) event) *task.Future[int] {
			return machine.Ask(ctx, m, request)
		},
		advance: time.Sleep,
		emit: func(name string, ev event) {
			if emit := r.emitOf(name); emit != nil {
				emit(ev)
			}
		},
		exit: func(reason error) {
			if reason == machine.ErrKilled {
				m.Kill()
			} else {
				m.Exit(reason)
			}
		},
		stop: func() { go m.Stop(ctx) }, //nolint:errcheck // look gives the exit reason
		look: func() (string, bool) {
			synctest.Wait()
			status, err := m.Status(ctx)
			if err != nil {
				return "ended with " + classify(m.Err()), true
			}
			synctest.Wait()
			return running(status.State.(string), status.Tasks)
		},
	}
}

// runTestDriver returns the trace of a machinetest.Driver.
func runTestDriver(p *program) []string {
	var d *machinetest.Driver[string, data, event]
	r := &run{program: p}
	now := func() time.Time { return epoch }
	r.elapsed = func() time.Duration { return now().Sub(epoch) }
	d = machinetest.NewDriver(nil, r.spec())
	now = d.Now
	return r.play(driver{
		send: func(ev event) { d.Send(ev) },
		ask: func(request func(machine.Reply[int]) event) *task.Future[int] {
			return machine.Ask(context.Background(), d.Ref(), request)
		},
		advance: d.Advance,
		emit: func(name string, ev event) {
			if slices.Contains(d.Tasks(), name) {
				d.Emit(name, ev)
			}
		},
		exit: d.Exit,
		stop: d.Stop,
		look: func() (string, bool) {
			if stopped, reason := d.Stopped(); stopped {
				return "ended with " + classify(reason), true
			}
			return running(d.State(), len(d.Tasks()))
		},
	})
}

// epoch is where the clocks of both test drivers start.
var epoch = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)

// runDurable returns the trace of a durable.Driver, which crashes after each move
// that leaves no task to lose. The script must begin with a send, which creates the
// machine.
func runDurable(p *program) (trace []string, deadLetters int, err error) {
	const key = "key"
	r := &run{program: p}
	d, err := durable.NewDriver(durable.Kind[string, data, event]{
		Name:   "random",
		Spec:   func(string) spec { return r.spec() },
		Resume: func(_ *data, m entry, _ []string) step { return m.Keep() },
	})
	if err != nil {
		return nil, 0, err
	}
	r.elapsed = func() time.Duration { return d.Now().Sub(epoch) }
	trace = r.play(driver{
		send:    func(ev event) { _ = d.Send(key, ev) }, // the trace shows a failure
		advance: d.Advance,
		emit:    func(name string, ev event) { _ = d.Emit(key, name, ev) },
		look: func() (string, bool) {
			if len(d.Tasks(key)) == 0 {
				d.Crash()
			}
			rec, err := d.Load(key)
			switch {
			case err != nil:
				return "has no record", false
			case rec.Final:
				return "ended with " + classify(rec.Err), true
			}
			return running(rec.State, len(d.Tasks(key)))
		},
	})
	return trace, len(d.DeadLetters()), nil
}
