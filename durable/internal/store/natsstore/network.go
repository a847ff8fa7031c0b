package natsstore

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/nats-io/nats.go"
)

// Reply implements [store.Network]. An address is a NATS subject.
func (s *Store) Reply(r format.Reply) {
	if strings.HasPrefix(r.To, s.info.Address) {
		s.env.OnReply(r)
		return
	}
	data, err := json.Marshal(r)
	if err == nil {
		err = s.nc.Publish(r.To, data)
	}
	if err != nil {
		s.env.Log.Warn("durable reply not sent", "error", err)
	}
}

func (s *Store) listenForReplies() error {
	sub, err := s.nc.Subscribe(s.info.Address+"*", func(msg *nats.Msg) {
		var r format.Reply
		if err := json.Unmarshal(msg.Data, &r); err != nil {
			r.Err = format.FaultOf(fmt.Errorf("durable: malformed reply: %w", err))
		}
		r.To = msg.Subject
		s.env.OnReply(r)
	})
	if err == nil {
		s.subs = append(s.subs, sub)
	}
	return err
}

// Announce implements [store.Network].
func (s *Store) Announce(kind, _ string, heartbeat []byte) (connected bool) {
	// While the connection is down, the client would keep heartbeats to send late.
	return s.nc.IsConnected() && s.nc.Publish(s.names.hosts(kind), heartbeat) == nil
}

// Listen implements [store.Network].
func (s *Store) Listen(kind string, hear func([]byte)) (stop func(), err error) {
	sub, err := s.nc.Subscribe(s.names.hosts(kind), func(msg *nats.Msg) { hear(msg.Data) })
	if err != nil {
		return nil, err
	}
	return func() { _ = sub.Unsubscribe() }, nil // it fails only if the connection is closed
}

// watches are the records that are being watched. The server repeats each as it
// stores it. Those who watch one record share a subscription, so that a large record
// comes once.
type watches struct {
	mu        sync.Mutex
	bySubject map[string]*watch // guarded by mu, as is all that it leads to
}

type watch struct {
	sub      *nats.Subscription
	watchers map[*func()]bool
	began    time.Time // zero once its watchers have had their first reminder
}

// Watch implements [store.Network]. The subscription reaches the server before any
// later read, since they share the connection.
func (s *Store) Watch(_ context.Context, kind, key string, changed func()) (stop func(), err error) {
	subject := s.names.repeated(s.recordSubject(kind, key))
	ws := &s.watches
	ws.mu.Lock()
	defer ws.mu.Unlock()
	w := ws.bySubject[subject]
	if w == nil {
		w = &watch{watchers: map[*func()]bool{}}
		if s.replicated.Load() {
			w.began = time.Now()
		}
		w.sub, err = s.nc.Subscribe(subject, func(*nats.Msg) {
			ws.mu.Lock()
			defer ws.mu.Unlock()
			w.notify()
		})
		if err != nil {
			return nil, err
		}
		if ws.bySubject == nil {
			ws.bySubject = map[string]*watch{}
		}
		ws.bySubject[subject] = w
	}
	w.watchers[&changed] = true
	return sync.OnceFunc(func() {
		ws.mu.Lock()
		defer ws.mu.Unlock()
		delete(w.watchers, &changed)
		if len(w.watchers) == 0 {
			delete(ws.bySubject, subject)
			_ = w.sub.Unsubscribe() // it fails only if the connection is closed
		}
	}), nil
}

// notify calls the watchers. The caller holds the lock.
func (w *watch) notify() {
	for changed := range w.watchers {
		(*changed)()
	}
}

// notifyAll is for when notices may have been lost.
func (ws *watches) notifyAll() {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for _, w := range ws.bySubject {
		w.notify()
	}
}

// remind makes up for notices that are lost without a sign: in the moment that a
// new subscription takes to cross a cluster, or while a link between servers is down.
// It is called after each of a count of surveys.
func (ws *watches) remind(surveys int) {
	const everyNth = 30
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for _, w := range ws.bySubject {
		isNew := !w.began.IsZero() && time.Since(w.began) > surveyEvery/2
		if isNew {
			w.began = time.Time{}
		}
		if isNew || surveys%everyNth == 0 {
			w.notify()
		}
	}
}
