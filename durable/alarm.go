package durable

import (
	"math"
	"sync"
	"time"
)

// An alarm is the timer of a machine in memory. Going off only stores a wake-up,
// which takes its place behind the events stored before it. The server's
// schedule does the same, if less punctually, so a failure here loses nothing.
type alarm struct {
	mu    sync.Mutex
	timer *time.Timer // guarded by mu
	at    int64       // guarded by mu
}

func (a *alarm) stop() { a.set(math.MaxInt64, nil) }

func (a *alarm) set(at int64, ring func(at int64)) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if at == a.at {
		return
	}
	if a.timer != nil {
		a.timer.Stop()
	}
	if a.timer, a.at = nil, at; at != math.MaxInt64 {
		a.timer = time.AfterFunc(time.Until(time.Unix(0, at)), func() { ring(at) })
	}
}
