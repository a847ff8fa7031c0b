package cell

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"sync"
	"time"

	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/internal/value/describe"
	"github.com/heddle-go/heddle/task"
)

// A task lives in the record from the step that starts it until it returns or is
// cancelled. What it has to say comes back through the inbox, in order: its
// emits, and then Done or Lost. If its host dies, the next one sends Resume, which
// therefore follows all that the task had stored.

// A Task is work for the owner to run on a goroutine of its own.
type Task struct {
	ID string // of this run: each attempt of an activity has its own

	taskID string
	run    func(ctx context.Context, out TaskOutput)
}

// Run runs the task. The owner cancels ctx when a commit lists the task in Cancel,
// and when it stops working on the key.
func (t Task) Run(ctx context.Context, out TaskOutput) { t.run(ctx, out) }

// A TaskOutput stores what a task has to say.
type TaskOutput interface {
	// Post stores an encoded message that is safe to repeat. It tries until it
	// succeeds, or the owner stops working on the key.
	Post(key string, message []byte) error

	// PostOutcome is Post for the end of an attempt, which is of use to whichever owner
	// has the key next. So it goes on when this one lets go.
	PostOutcome(key string, message []byte) error

	// DeadLetter stores one outside any commit, if it can.
	DeadLetter(format.DeadLetter)
}

// HasRunningTasks reports whether the cell must stay in memory for its tasks' sake.
func (c *Cell) HasRunningTasks() bool { return c.contents.tasks.running > 0 }

// Tasks yields the tasks that have not returned, in the order started.
func (c *Cell) Tasks() iter.Seq[format.Task] {
	return func(yield func(format.Task) bool) {
		for t := range c.contents.tasks.all() {
			if !t.Returned && !yield(t.Task) {
				return
			}
		}
	}
}

// stop has the next commit cancel t, if it is running here. The caller updates the
// contents.
func (c *Cell) stop(t *storedTask) {
	if t.isRunning() {
		c.effects.cancel = append(c.effects.cancel, t.run)
	}
	t.run, t.counted = "", nil
}

// updateTask changes a task outside any step, and forgets it if it is not needed.
func (c *Cell) updateTask(t storedTask) {
	c.markChanged()
	if !t.Returned || t.DeadLetters > 0 {
		c.contents.tasks.put(t)
		return
	}
	c.contents.tasks.remove(t.ID)
	if c.instance != nil {
		c.instance.forgetTask(t.ID)
	}
}

// hasEmitted reports whether the task's event number n has been dealt with.
func (t *storedTask) hasEmitted(n uint64) bool {
	if t.IsActivity() {
		return t.Returned
	}
	return n <= t.Emitted
}

// countEmit records that m, if a task emitted it, has been dealt with.
func (c *Cell) countEmit(m *format.Message) {
	t, ok := c.contents.tasks.get(m.Task)
	switch {
	case !ok || t.hasEmitted(m.N):
	case t.IsActivity():
		c.markReturned(t.ID) // it has only the one event
	default:
		t.Emitted = m.N
		c.updateTask(t)
	}
}

func (c *Cell) markReturned(id string) {
	if t, ok := c.contents.tasks.get(id); ok && !t.Returned {
		c.stop(&t) // it may be running still, if an earlier host's attempt has succeeded
		t.Returned = true
		c.updateTask(t)
	}
}

// markLost records that a task has panicked. The stored record stays the same.
func (c *Cell) markLost(id string) {
	if t, ok := c.contents.tasks.get(id); ok && t.isRunning() {
		c.stop(&t)
		c.contents.tasks.put(t)
	}
}

// The pause before Kind.Resume is tried again doubles from the one to the other.
const (
	minResumePause = time.Second
	maxResumePause = 10 * time.Minute
)

// resume gives Kind.Resume the tasks that should be running here and are not.
func (c *Cell) resume() (done bool) {
	if !c.resumeActivities() {
		return false
	}
	var lost []format.Task
	for t := range c.contents.tasks.all() {
		if t.NeedsHost() && !t.isRunning() {
			lost = append(lost, t.Task)
		}
	}
	if len(lost) == 0 {
		c.endResumeFailures()
		return true
	}
	err := c.loadErr
	if err == nil {
		done, err = c.try(job{cause: byResume, lost: lost})
	}
	switch {
	case err != nil:
		c.resumeFailed(lost, err)
		return true
	case done:
		c.endResumeFailures()
	}
	return done
}

// resumeFailed arranges another try, and makes a dead letter of the first failure.
func (c *Cell) resumeFailed(lost []format.Task, err error) {
	m := &c.contents
	if m.ResumeFailures == 0 {
		err = fmt.Errorf("durable: Kind.Resume of %.200s: %w", fmt.Sprintf("%q", taskNames(lost)), err)
		c.deadLetter(format.DeadLetter{Event: format.Event{Version: c.settings.Version}, Resume: true}, err)
	}
	doublings := min(max(m.ResumeFailures, 0), 20)
	m.ResumeAt = later(c.now(), min(minResumePause<<doublings, maxResumePause))
	m.ResumeFailures++
	c.markChanged()
}

func (c *Cell) endResumeFailures() {
	if m := &c.contents; m.ResumeAt != 0 {
		m.ResumeAt, m.ResumeFailures = 0, 0
		c.markChanged()
	}
}

func taskNames(tasks []format.Task) []string {
	names := make([]string, len(tasks))
	for i, t := range tasks {
		names[i] = string(t.Name)
	}
	return names
}

// restartPause keeps a task that always panics from being resumed in a tight loop.
const restartPause = time.Second

// A workRunner runs a machine.Work. It is made when the task starts.
type workRunner[S comparable, D, E any] struct {
	taskOwner
	kind *TypedKind[S, D, E]
	ctx  context.Context

	mu      sync.Mutex // held while an emit is stored, which keeps them in order
	emitted uint64     // guarded by mu
}

// A taskOwner is the key that a running task reports to.
type taskOwner struct {
	env *Env
	out TaskOutput
	key string
	id  string // of the task
}

// post stores a message from the task.
func (o *taskOwner) post(m format.Message) error {
	m.Task = o.id
	encoded, err := EncodeMessage(o.key, m, o.env.Limit)
	if err != nil {
		return err
	}
	return o.out.Post(o.key, encoded)
}

func (k *TypedKind[S, D, E]) workTask(env *Env, key, id string, work func(context.Context, func(E) bool)) Task {
	return Task{ID: id, taskID: id, run: func(ctx context.Context, out TaskOutput) {
		r := &workRunner[S, D, E]{taskOwner: taskOwner{env, out, key, id}, kind: k, ctx: ctx}
		protect(func() error {
			work(ctx, r.emit)
			return nil
		}, r.ended)
	}}
}

func (r *workRunner[S, D, E]) emit(ev E) bool {
	stored, err := r.kind.encodeEvent(ev, r.env.Calls.Export)
	if err != nil {
		r.rejectEmit(stored, err)
		return false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.emitted++
	// A cancelled task's events are stored too, so that they reach OnDrop.
	err = r.post(format.Message{Event: stored, N: r.emitted})
	if errors.Is(err, ErrTooLarge) {
		r.rejectEmit(stored, err)
	}
	return err == nil && r.ctx.Err() == nil
}

// rejectEmit leaves a dead letter, with no body, for an event that cannot be stored.
func (r *workRunner[S, D, E]) rejectEmit(ev format.Event, err error) {
	r.env.Log.Error("durable task emitted an event that cannot be stored", "key", LogKey(r.key), "error", describe.Error(err))
	r.out.DeadLetter(format.DeadLetter{
		Stamp: format.Now,
		Key:   []byte(r.key),
		Event: format.Event{Version: ev.Version, Name: ev.Name},
		Err:   *format.FaultOf(err),
		Time:  r.env.Now().UnixNano(),
	})
}

func (r *workRunner[S, D, E]) ended(err error, panicked bool) {
	op := format.Done
	if panicked {
		r.env.Log.Error("durable task panicked", "key", LogKey(r.key), "error", describe.Error(err))
		op = format.Lost
		_ = task.Sleep(r.ctx, restartPause)
	}
	if r.ctx.Err() == nil {
		_ = r.post(format.Message{Op: op}) // if this fails, the next host resumes the task
	}
}

// Post stores a message as a task does: as it is, and outside any step.
func (s *Sender) Post(ctx context.Context, key string, m format.Message) error {
	encoded, err := EncodeMessage(key, m, s.Limit)
	if err != nil {
		return err
	}
	return s.Store(ctx, key, encoded, nil)
}

// EmitMessage returns the message by which a task emits ev as its next event.
func (k *TypedKind[S, D, E]) EmitMessage(t format.Task, ev E) (format.Message, error) {
	stored, err := k.encodeEvent(ev, k.sender.Calls.Export)
	return format.Message{Event: stored, Task: t.ID, N: t.Emitted + 1}, err
}
