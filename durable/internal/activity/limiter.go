package activity

import (
	"context"
	"sync"

	"github.com/heddle-go/heddle/internal/container/list"
	"github.com/heddle-go/heddle/internal/hook/sched"
)

// A Limiter bounds how many attempts of one activity run at once on each host.
// Its zero value is ready to use, and it holds nothing while none is running, so
// a package-level activity can serve one synctest bubble after another.
type Limiter struct {
	mu    sync.Mutex
	hosts map[any]*slots // guarded by mu; only those with running > 0
}

// slots is one host's attempts. There are waiters only while running is at the limit.
type slots struct {
	running int
	waiters list.List[chan struct{}] // oldest first
}

// Acquire waits until fewer than limit attempts are running on host, which is any
// comparable value. It reports false if ctx ends first. Otherwise the caller must
// call Release.
func (l *Limiter) Acquire(ctx context.Context, host any, limit int) bool {
	waiter := l.takeOrQueue(host, limit)
	if waiter == nil {
		return true
	}
	g := sched.Wait("waits under the Limit of", sched.Who{Kind: "activity"})
	select {
	case <-waiter.Value:
	case <-ctx.Done():
	}
	g.Resume()
	if ctx.Err() == nil {
		return true
	}
	if wasQueued := l.leaveQueue(host, waiter); !wasQueued {
		l.Release(host) // the slot came too late
	}
	return false
}

// takeOrQueue returns nil if it has taken a slot.
func (l *Limiter) takeOrQueue(host any, limit int) *list.Element[chan struct{}] {
	l.mu.Lock()
	defer l.mu.Unlock()
	s := l.hosts[host]
	if s == nil {
		if l.hosts == nil {
			l.hosts = map[any]*slots{}
		}
		s = new(slots)
		l.hosts[host] = s
	}
	if s.running < limit {
		s.running++
		return nil
	}
	waiter := &list.Element[chan struct{}]{Value: make(chan struct{})}
	s.waiters.PushBack(waiter)
	return waiter
}

func (l *Limiter) leaveQueue(host any, waiter *list.Element[chan struct{}]) (wasQueued bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	// A waiter that has been given a slot counts as running, so host has an entry.
	return l.hosts[host].waiters.Remove(waiter)
}

// Release passes a slot to the oldest waiter, or frees it.
func (l *Limiter) Release(host any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	s := l.hosts[host]
	if next := s.waiters.Front(); next != nil {
		s.waiters.Remove(next)
		close(next.Value)
		return
	}
	s.running--
	if s.running == 0 {
		delete(l.hosts, host)
	}
}
