package memstore

import (
	"context"
	"slices"
	"strings"

	"github.com/heddle-go/heddle/durable/internal/format"
)

type listener struct {
	kind string
	hear func([]byte)
}

type watcher struct {
	kind, key string
	changed   func()
}

// broadcast calls the callbacks that choose returns, unless c has crashed. choose
// runs with the DB locked, and they do not.
func (c *Conn) broadcast(choose func() []func()) (connected bool) {
	var notices []func()
	c.db.mu.Lock()
	connected = !c.crashed
	if connected {
		notices = choose()
	}
	c.db.mu.Unlock()
	for _, notify := range notices {
		notify()
	}
	return connected
}

// Reply implements [store.Network].
func (c *Conn) Reply(r format.Reply) { c.broadcast(func() []func() { return c.db.route(r) }) }

// route returns the delivery of r, if its engine is there. The caller holds the lock.
func (db *DB) route(r format.Reply) []func() {
	for _, c := range db.conns {
		if strings.HasPrefix(r.To, c.info.Address) {
			return []func(){func() { c.env.OnReply(r) }}
		}
	}
	return nil
}

// Announce implements [store.Network].
func (c *Conn) Announce(kind, _ string, heartbeat []byte) (connected bool) {
	return c.broadcast(func() (notices []func()) {
		for _, other := range c.db.conns {
			for _, l := range other.listeners {
				if l.kind == kind {
					notices = append(notices, func() { l.hear(heartbeat) })
				}
			}
		}
		return notices
	})
}

// Listen implements [store.Network].
func (c *Conn) Listen(kind string, hear func([]byte)) (stop func(), err error) {
	return subscribe(c.db, &c.listeners, &listener{kind, hear}), nil
}

// Watch implements [store.Network].
func (c *Conn) Watch(_ context.Context, kind, key string, changed func()) (stop func(), err error) {
	return subscribe(c.db, &c.watchers, &watcher{kind, key, changed}), nil
}

// watchersOf returns the callbacks for a change of a record. The caller holds the lock.
func (db *DB) watchersOf(kind, key string) (notices []func()) {
	for _, c := range db.conns {
		for _, w := range c.watchers {
			if w.kind == kind && w.key == key {
				notices = append(notices, w.changed)
			}
		}
	}
	return notices
}

func subscribe[T comparable](db *DB, list *[]T, v T) (stop func()) {
	db.mu.Lock()
	defer db.mu.Unlock()
	*list = append(*list, v)
	return func() {
		db.mu.Lock()
		defer db.mu.Unlock()
		*list = slices.DeleteFunc(*list, func(other T) bool { return other == v })
	}
}
