package host

import (
	"context"
	"maps"
	"slices"

	"github.com/heddle-go/heddle/durable/internal/cell"
	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/durable/internal/store"
	"github.com/heddle-go/heddle/internal/hook/sched"
	"github.com/heddle-go/heddle/task"
)

// startTask runs a task whose step has been committed. If the partition is closing it
// does not, and the next host will find the task lost. The caller holds the cell's lock.
func (a *actor) startTask(t cell.Task) {
	p := a.partition
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.open.Err() != nil {
		return
	}
	a.cancelTask(t.ID) // an earlier run that has ended
	ctx, cancel := context.WithCancel(p.open)
	if a.cancels == nil {
		a.cancels = map[string]context.CancelFunc{}
	}
	a.cancels[t.ID] = cancel
	p.busy++
	p.wg.Go(sched.Who{Kind: "task of a durable machine"}, func() {
		defer p.taskEnded()
		defer cancel()
		t.Run(ctx, taskOutput{p})
	})
}

func (p *partition) taskEnded() {
	sched.Enter()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.countOut()
}

// cancelTask is for a caller that holds the cell's lock.
func (a *actor) cancelTask(id string) {
	if cancel := a.cancels[id]; cancel != nil {
		cancel()
		delete(a.cancels, id)
	}
}

func (a *actor) cancelTasks() {
	for _, id := range slices.Sorted(maps.Keys(a.cancels)) {
		a.cancelTask(id)
	}
}

// taskOutput is the [cell.TaskOutput] of a partition's tasks.
type taskOutput struct{ partition *partition }

func (o taskOutput) Post(key string, message []byte) error {
	return o.postUntil(o.partition.open, key, message)
}

// PostOutcome goes on for a moment even if the engine is stopping, since that waits for
// its tasks before it closes the backend.
func (o taskOutput) PostOutcome(key string, message []byte) error {
	e := o.partition.engine
	err := o.postUntil(e.hosting, key, message)
	if err == nil {
		return nil
	}
	lastChance, cancel := context.WithTimeout(e.life, 2*graceTime)
	defer cancel()
	return o.postUntil(lastChance, key, message)
}

// postUntil tries to store a message until ctx ends.
func (o taskOutput) postUntil(ctx context.Context, key string, message []byte) error {
	p := o.partition
	for {
		err := p.engine.send(ctx, store.Message{Kind: p.kind.Name(), Key: key, Data: message})
		if err == nil || ctx.Err() != nil {
			return err
		}
		_ = task.Sleep(ctx, retryPause) // if ctx ends, the next send fails
	}
}

// DeadLetter follows a log of the loss, so its own failure is not logged.
func (o taskOutput) DeadLetter(d format.DeadLetter) {
	p := o.partition
	dead, err := encodeDeadLetter(&d)
	if err == nil {
		_ = p.engine.commits.do(p.open, &store.Write{Claim: p.claim, Kind: p.kind.Name(), DeadLetters: []store.DeadLetter{dead}})
	}
}
