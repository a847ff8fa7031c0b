package host

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/heddle-go/heddle/durable/internal/cell"
	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/durable/internal/store"
	"github.com/heddle-go/heddle/internal/hook/sched"
	"github.com/heddle-go/heddle/machine"
)

// Sender returns the way to send to the keys of a kind.
func (e *Engine) Sender(kind string) *cell.Sender {
	return &cell.Sender{Outbox: outbox{e, kind}, Kind: kind, Calls: e.Calls(), Limit: e.info.Limit, Observer: e.observer}
}

// An outbox is the [cell.Outbox] of one kind.
type outbox struct {
	engine *Engine
	kind   string
}

func (o outbox) Home() string { return o.engine.info.ID }

func (o outbox) Partition(key string) int { return format.Partition(key, o.engine.info.Partitions) }

func (o outbox) InTransaction(ctx context.Context) bool { return store.TxOf(ctx) != nil }

const storing = "storing the event"

// maxUnsent is how many bytes may wait to be stored before Ask is refused.
const maxUnsent = 64 << 20

func (o outbox) Store(ctx context.Context, key string, message []byte, failed func(error)) error {
	e := o.engine
	m := store.Message{Kind: o.kind, Key: key, Data: message}
	if tx := store.TxOf(ctx); tx != nil {
		return e.sendInTx(ctx, tx, m)
	}
	if failed == nil {
		return describeError(storing, e.send(ctx, m))
	}
	if e.unsent.size() > maxUnsent {
		return fmt.Errorf("durable: too much is waiting to be stored: %w", machine.ErrMailboxFull)
	}
	// Not ctx: a call that is abandoned is still delivered.
	e.startSend(context.Background(), m, func(err error) {
		if err != nil {
			failed(describeError(storing, err))
		}
	})
	return nil
}

func (o outbox) Call(ctx context.Context, key string, m *format.Message, encoded []byte, address string) error {
	handled, err := o.engine.callDirectly(ctx, o.kind, key, m, address)
	if handled {
		return describeError(storing, err)
	}
	return o.Store(ctx, key, encoded, nil)
}

// ErrNoDatabase is for a send in a SQL transaction, to an engine that has no part in one.
var ErrNoDatabase = errors.New("durable: the context has a SQL transaction, but this engine is not on PostgreSQL")

func (e *Engine) sendInTx(ctx context.Context, tx any, m store.Message) error {
	db, ok := e.backend.(store.Transactor)
	if !ok {
		return ErrNoDatabase
	}
	if e.life.Err() != nil {
		return describeError(storing, context.Cause(e.life))
	}
	return describeError(storing, db.SendInTx(ctx, tx, m))
}

// startSend stores m behind every message that this engine has begun to store.
func (e *Engine) startSend(ctx context.Context, m store.Message, done func(error)) {
	e.unsent.add(m, 1)
	e.sends(ctx, &store.Write{Messages: []store.Message{m}}, func(err error) {
		e.unsent.add(m, -1)
		done(err)
	})
}

// send is startSend, and waits. If ctx ends first, m may be stored all the same.
func (e *Engine) send(ctx context.Context, m store.Message) error {
	result := make(chan error, 1)
	e.startSend(ctx, m, func(err error) { result <- err })
	return await(ctx, result)
}

// retryPause is the time between tries at storing a message that is safe to repeat.
const retryPause = 100 * time.Millisecond

// post is [cell.Env.Post]. It tries again until hosting ends.
func (e *Engine) post(kind, key string, message []byte) {
	e.startSend(e.life, store.Message{Kind: kind, Key: key, Data: message}, func(err error) {
		if err != nil && e.hosting.Err() == nil {
			sched.AfterFunc(retryPause, engineWho, func() { e.post(kind, key, message) })
		}
	})
}

// unsent counts the messages that an engine has begun to store.
type unsent struct {
	mu    sync.Mutex
	byKey map[[2]string]int // guarded by mu; by kind and key, and never 0
	bytes int               // guarded by mu
}

// add counts m in if sign is 1, and out if it is -1.
func (u *unsent) add(m store.Message, sign int) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.byKey == nil {
		u.byKey = map[[2]string]int{}
	}
	key := [2]string{m.Kind, m.Key}
	u.bytes += sign * len(m.Data)
	u.byKey[key] += sign
	if u.byKey[key] == 0 {
		delete(u.byKey, key)
	}
}

func (u *unsent) has(kind, key string) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.byKey[[2]string{kind, key}] > 0
}

func (u *unsent) size() int {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.bytes
}
