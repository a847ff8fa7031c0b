package durable

import (
	"context"
	"encoding/json"
	"time"

	"github.com/heddle-go/heddle/durable/internal/cell"
	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/durable/internal/store"
	"github.com/heddle-go/heddle/task"
	"github.com/nats-io/nuid"
)

// startTask runs a Work whose step has been committed. If the tenure is closing
// it does not, and the next host will find the task lost.
func (a *actor[S, D, E]) startTask(started cell.Task) {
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
	a.cancels[started.ID] = cancel
	t.busy++
	t.wg.Go(func() {
		defer func() {
			t.mu.Lock()
			defer t.mu.Unlock()
			t.retire()
		}()
		defer cancel()
		started.Run(ctx, t)
	})
}

func (a *actor[S, D, E]) cancelTask(id string) {
	if cancel := a.cancels[id]; cancel != nil {
		cancel()
		delete(a.cancels, id)
	}
}

// Post implements cell.TaskOutput.
func (t *tenure[S, D, E]) Post(key string, message []byte) error {
	for {
		err := t.sender.Store(t.tasks, key, message, nil)
		if err == nil || task.Sleep(t.tasks, 100*time.Millisecond) != nil {
			return err
		}
	}
}

// DeadLetter implements cell.TaskOutput. The loss has been logged, so a failure here is not.
func (t *tenure[S, D, E]) DeadLetter(d format.DeadLetter) {
	dead, err := json.Marshal(d)
	if err == nil {
		_ = t.store.Commit(t.tasks, &store.Unit{Fence: t.fence, Writes: []store.Write{{Subject: t.subjects.Dead(nuid.Next()), Data: dead}}})
	}
}

// post stores a message of the host's own.
func (t *tenure[S, D, E]) post(ctx context.Context, key string, m format.Message) error {
	encoded, err := cell.EncodeMessage(key, m, t.env.Limit)
	if err != nil {
		return err
	}
	return t.sender.Store(ctx, key, encoded, nil)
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
					return t.post(ctx, string(mark.Key), format.Message{Op: format.Resume})
				})
			}
			if err != nil {
				return err
			}
		}
	}, task.Limit(maxWorkers))
}
