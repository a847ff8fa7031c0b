package machinetest

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/heddle-go/heddle/internal/core/engine"
	"github.com/heddle-go/heddle/internal/core/lifecycle"
	"github.com/heddle-go/heddle/internal/hook/source"
	"github.com/heddle-go/heddle/internal/value/deep"
)

// Emit stands in for the Work of the task of that name, or of a state task if
// the name is "". If that task has been cancelled, ev goes to OnDrop. If it was
// never started, the test fails.
func (d *Driver[S, D, E]) Emit(task string, ev E) {
	h := &d.host
	h.t.Helper()
	if !h.everStarted[task] {
		h.noSuchTask("Emit", "has started no "+taskName(task))
		return
	}
	h.act("Emit", func() {
		h.settle()
		h.emit(h.findTask(task, anyLevel), ev)
	})
}

// EmitIn is Emit for a task of one particular state, where nested states each have
// their own. If that state has no task that is running, ev goes to OnDrop.
func (d *Driver[S, D, E]) EmitIn(state S, ev E) {
	h := &d.host
	h.t.Helper()
	if !h.hadTask[state] {
		h.noSuchTask("EmitIn", "has started no task of state "+deep.Format(state))
		return
	}
	h.act("EmitIn", func() {
		h.settle()
		var t engine.Task
		if level, active := h.life.Engine.LevelOf(state); active {
			t = h.findTask("", level)
		}
		h.emit(t, ev)
	})
}

// RunTask runs the real Work of the task of that name, or of the oldest state task
// if the name is "", on the test's goroutine. Each event is handled as it is emitted,
// and the task ends when the Work returns. The Work must not wait for the test, so
// give it a [Conn] that holds its input, say, or a [Process] that has stopped.
func (d *Driver[S, D, E]) RunTask(task string) {
	h := &d.host
	h.t.Helper()
	h.act("RunTask", func() {
		h.t.Helper()
		h.settle()
		t := h.findTask(task, anyLevel)
		if t.Gen == 0 || taskOf[E](t).source.Worker() == nil {
			h.noSuchTask("RunTask", "is running no "+taskName(task)+" that has a Work")
			return
		}
		h.runWork(t)
	})
}

// FinishActivity ends a running activity of package durable as if an attempt had
// returned ev. name is that of its task or, failing that, of the Activity.
func (d *Driver[S, D, E]) FinishActivity(name string, ev E) {
	d.host.t.Helper()
	d.host.endActivity("FinishActivity", name, func(source.Activity[E]) (E, error) { return ev, nil })
}

// FailActivity ends a running activity as if its last attempt had failed with err,
// so the machine gets the event of Activity.Failed. With no Failed, the machine
// fails. name is as for FinishActivity.
func (d *Driver[S, D, E]) FailActivity(name string, err error) {
	d.host.t.Helper()
	if err == nil {
		panic("machinetest: FailActivity with a nil error")
	}
	d.host.endActivity("FailActivity", name, func(a source.Activity[E]) (E, error) {
		ev, ok := a.Failure(err)
		if !ok {
			return ev, fmt.Errorf("activity %q: %w", a.ActivityName(), err)
		}
		return ev, nil
	})
}

// Tasks returns the names of the tasks that are running, oldest first. A state
// task's is "".
func (d *Driver[S, D, E]) Tasks() []string { return d.current().taskNames() }

// TaskStates returns the state of each state task that is running, oldest first.
func (d *Driver[S, D, E]) TaskStates() []S {
	h := d.current()
	var states []S
	for _, t := range h.snapshot().Tasks {
		if t.Kind == engine.OfState {
			states = append(states, h.life.Engine.StateAt(t.Level))
		}
	}
	return states
}

// A driverTask is a task of a Driver's machine, as its engine.Task.Handle.
type driverTask[E any] struct {
	gen    uint64
	source source.Source[E]
	feed   source.Feed[E]     // for a subscription, until it ends
	cancel context.CancelFunc // while RunTask runs it
}

func taskOf[E any](t engine.Task) *driverTask[E] { return t.Handle.(*driverTask[E]) }

func (h *driverHost[S, D, E]) taskNames() (names []string) {
	for _, t := range h.snapshot().Tasks {
		names = append(names, t.Name)
	}
	return names
}

func (h *driverHost[S, D, E]) noSuchTask(method, problem string) {
	h.t.Helper()
	h.t.Fatalf("machinetest: %s: the machine %s; it is in state %s with tasks %q",
		method, problem, h.formatState(h.state()), h.taskNames())
}

// StartTask runs nothing, unless the task is a subscription.
func (h *driverHost[S, D, E]) StartTask(t engine.Task, src source.Source[E], _ uintptr) any {
	h.noteTask("start", t)
	h.everStarted[t.Name] = true
	if t.Kind == engine.OfState {
		h.hadTask[h.life.Engine.StateAt(t.Level)] = true
	}
	task := &driverTask[E]{gen: t.Gen, source: src}
	if subscriber, ok := src.Puller().(source.Subscriber[E]); ok {
		task.feed = subscriber.Open(&h.published, nil)
		h.subscriptions = append(h.subscriptions, task)
	}
	return task
}

func (h *driverHost[S, D, E]) CancelTask(t engine.Task) {
	h.noteTask("cancel", t)
	h.release(taskOf[E](t))
}

// release lets go of what a task holds, when it is cancelled or has ended.
func (h *driverHost[S, D, E]) release(task *driverTask[E]) {
	if task.cancel != nil {
		task.cancel()
	}
	if task.feed != nil {
		task.feed.Close()
		task.feed = nil
		h.subscriptions = slices.DeleteFunc(h.subscriptions, func(other *driverTask[E]) bool { return other == task })
	}
}

// emit gives the machine an event from t, which is the zero Task if it is not running.
func (h *driverHost[S, D, E]) emit(t engine.Task, ev E) {
	switch {
	case h.stopped:
		h.log.add(h.now, "refuse "+deep.Format(ev))
	case t.Gen == 0:
		h.discard(ev)
	default:
		h.deliverFromTask(t.Gen, ev)
	}
}

func (h *driverHost[S, D, E]) IsLastEvent(t engine.Task) bool {
	_, isActivity := taskOf[E](t).source.Worker().(source.Activity[E])
	return isActivity
}

func (h *driverHost[S, D, E]) runWork(t engine.Task) {
	task := taskOf[E](t)
	ctx, cancel := context.WithCancel(h.life.Context())
	defer cancel()
	task.cancel = cancel

	// A Work may emit from goroutines of its own.
	var mu sync.Mutex
	emit := func(ev E) bool {
		mu.Lock()
		defer mu.Unlock()
		h.beginBurst()
		running, _ := h.life.Engine.Task(t.Gen)
		h.emit(running, ev)
		h.settle()
		return ctx.Err() == nil
	}
	err := catch(func() { task.source.Worker().Work(ctx, emit) })

	mu.Lock()
	defer mu.Unlock()
	h.life.Engine.Finished(t.Gen)
	if err != nil {
		h.life.Exit(err, lifecycle.ByChild)
	}
}

// endActivity ends the activity of that name with the event, or the failure of the
// machine, that result returns.
func (h *driverHost[S, D, E]) endActivity(method, name string, result func(source.Activity[E]) (E, error)) {
	h.t.Helper()
	h.act(method, func() {
		h.t.Helper()
		h.settle()
		gen, activity := h.findActivity(name)
		if activity == nil {
			h.noSuchTask(method, fmt.Sprintf("is running no activity %q", name))
			return
		}
		var ev E
		var err error
		panicked := catch(func() { ev, err = result(activity) })
		switch {
		case panicked != nil:
			h.life.Exit(panicked, lifecycle.ByChild)
		case err != nil:
			h.life.Exit(err, lifecycle.ByChild)
		default:
			h.deliverFromTask(gen, ev)
		}
	})
}

func (h *driverHost[S, D, E]) findActivity(name string) (gen uint64, found source.Activity[E]) {
	for _, t := range h.snapshot().Tasks {
		activity, ok := taskOf[E](t).source.Worker().(source.Activity[E])
		switch {
		case !ok:
		case t.Name == name:
			return t.Gen, activity
		case found == nil && activity.ActivityName() == name:
			gen, found = t.Gen, activity
		}
	}
	return gen, found
}

// handleSubscription handles one value of a topic, and reports whether there was
// one. The subscriptions take turns.
func (h *driverHost[S, D, E]) handleSubscription() (handled bool) {
	if !h.life.TakesOwnEvents() {
		return false
	}
	for range len(h.subscriptions) {
		task := h.subscriptions[0]
		h.subscriptions = append(h.subscriptions[1:], task)

		var ev E
		result := source.Empty
		h.run(func() { ev, result = task.feed.Next() }) // it calls the user's function
		switch {
		case h.stopped:
			return true
		case result == source.Empty:
			continue
		case result == source.Last:
			h.life.Engine.Finished(task.gen)
			h.release(task)
		}
		h.deliver("emit", engine.Item[E]{Event: ev})
		return true
	}
	return false
}
