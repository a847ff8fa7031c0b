package durable

import (
	"context"
	"encoding/json"
	"errors"
	"sync"
	"time"

	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/durable/internal/store"
	"github.com/heddle-go/heddle/task"
	"github.com/nats-io/nuid"
)

// restartPause keeps a task that always panics from being resumed in a tight loop.
const restartPause = time.Second

// startTask runs a Work whose step has been committed. If the tenure is closing
// it does not, and the next host will find the task lost.
func (a *actor[S, D, E]) startTask(started startedTask[E]) {
	t := a.tenure
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.tasks.Err() != nil {
		return
	}
	ctx, cancel := context.WithCancel(t.tasks)
	if a.cancels == nil {
		a.cancels = map[string]context.CancelFunc{}
	}
	a.cancels[started.id] = cancel
	t.busy++
	t.wg.Go(func() {
		defer func() {
			t.mu.Lock()
			defer t.mu.Unlock()
			t.retire()
		}()
		defer cancel()
		t.runTask(ctx, a.key, started)
	})
}

func (a *actor[S, D, E]) cancelTask(id string) {
	if cancel := a.cancels[id]; cancel != nil {
		cancel()
		delete(a.cancels, id)
	}
}

func (t *tenure[S, D, E]) runTask(ctx context.Context, key string, started startedTask[E]) {
	var (
		mu sync.Mutex // keeps emits in the order of their numbers
		n  uint64
	)
	emit := func(ev E) bool {
		stored, _, err := t.kind.encodeEvent(ev, t.calls.export)
		if err == nil {
			mu.Lock()
			defer mu.Unlock()
			n++
			// A cancelled task's events are stored too, to reach OnDrop.
			err = t.insist(key, format.Letter{Event: stored, Task: started.id, N: n})
		}
		if err != nil && t.tasks.Err() == nil {
			t.log.Error("durable task emitted an event that cannot be stored", "key", logKey(key), "error", err)
			t.buryEmit(key, stored, err)
		}
		return err == nil && ctx.Err() == nil
	}
	protect(func() error {
		started.work(ctx, emit)
		return nil
	}, func(err error, _ bool) {
		op := format.Done
		if err != nil {
			t.log.Error("durable task panicked", "key", logKey(key), "error", err)
			op = format.Lost
			_ = task.Sleep(ctx, restartPause)
		}
		if ctx.Err() == nil {
			_ = t.insist(key, format.Letter{Op: op, Task: started.id}) // or the next host resumes it
		}
	})
}

// buryEmit leaves a dead letter, with no body, for an emit that cannot be stored.
// The loss has been logged, so a failure here is not.
func (t *tenure[S, D, E]) buryEmit(key string, ev format.Event, why error) {
	dead, err := json.Marshal(format.DeadLetter{
		Stamp: format.Now, Key: []byte(key), Event: format.Event{Version: ev.Version, Name: ev.Name},
		Err: *format.FaultOf(why), Time: t.now().UnixNano(),
	})
	if err == nil {
		_ = t.store.Commit(t.tasks, &store.Unit{Fence: t.fence, Writes: []store.Write{{Subject: t.subjects.Dead(nuid.Next()), Data: dead}}})
	}
}

// post stores a letter of the host's own.
func (t *tenure[S, D, E]) post(ctx context.Context, key string, l format.Letter) error {
	letter, err := encodeLetter(key, l, t.limit)
	if err != nil {
		return err
	}
	return t.office.carry(ctx, key, letter, nil)
}

// insist posts a letter that is safe to repeat, until it is stored or the tenure closes.
func (t *tenure[S, D, E]) insist(key string, l format.Letter) error {
	for {
		err := t.post(t.tasks, key, l)
		if err == nil || errors.Is(err, ErrTooLarge) || task.Sleep(t.tasks, 100*time.Millisecond) != nil {
			return err
		}
	}
}

// resumeTasks sends Resume to each key that has tasks. Going through the inbox
// puts that behind whatever the lost tasks stored.
func (t *tenure[S, D, E]) resumeTasks() error {
	filter := t.subjects.Tasks(t.partition, "*")
	return task.Run(t.tasks, func(s *task.Scope) error {
		for seq := uint64(0); ; {
			msg, err := t.store.Next(s.Context(), filter, seq)
			if seq = msg.Seq; err != nil || seq == 0 || seq > t.fence.Seq {
				return err
			}
			if len(msg.Data) == 0 {
				continue
			}
			mark, err := format.Decode[format.Note](msg.Data)
			if err == nil {
				err = s.GoWait(s.Context(), func(ctx context.Context) error {
					return t.post(ctx, string(mark.Key), format.Letter{Op: format.Resume})
				})
			}
			if err != nil {
				return err
			}
		}
	}, task.Limit(maxWorkers))
}
