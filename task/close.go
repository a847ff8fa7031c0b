package task

import (
	"cmp"
	"context"
	"errors"
	"runtime"

	"github.com/heddle-go/heddle/internal/hook/sched"
)

// Close ends the scope as [Run] does when its body returns, and returns the
// same result. It waits for the tasks, stops the newest service, and repeats
// until neither remains; until then, starting more work is legal. It does not
// cancel the tasks: call [Scope.Cancel] first for that.
//
// Later calls wait for the first and return its result. The scope's own work
// must not call Close, which would wait for it.
func (s *Scope) Close() error {
	switch escape := s.end().(type) {
	case nil:
	case *PanicError:
		panic(escape)
	default:
		runtime.Goexit()
	}
	return s.err // fixed once the scope has ended
}

// end waits for the scope to end. To its first caller it returns the child's
// panic or Goexit that is to be raised again, if there was one.
func (s *Scope) end() (escape error) {
	g := sched.Current()
	g.Enter()

	s.mu.Lock()
	if s.closing {
		ended := s.endedChanLocked()
		s.mu.Unlock()
		if ended != nil {
			g.Block("waits for", s.who())
			<-ended
			g.Resume()
		}
		return nil
	}
	s.closing = true
	for s.tasks > 0 || s.hasServicesLocked() {
		if s.tasks > 0 {
			s.waitUnlocked(g, nil)
		} else {
			s.stopNewestService(g)
		}
	}
	s.ended = true
	cause := cmp.Or(s.err, ErrEnded)
	extra := s.extra
	if extra != nil && extra.laterErrors != nil {
		s.err = errors.Join(append([]error{s.err}, extra.laterErrors...)...)
	}
	s.mu.Unlock()

	// The fields of extra that are read below cannot change once the scope has
	// ended. The waits for cancellation are withdrawn before the cancel, or it
	// would start goroutines that outlive the scope.
	if extra != nil && extra.stopWatching != nil {
		extra.stopWatching()
	}
	if s.grace != nil {
		s.grace.close()
	}
	s.cancel(cause)
	s.branch.Detach()
	if extra == nil {
		return nil
	}
	if extra.endedChan != nil {
		close(extra.endedChan)
	}
	return extra.escape
}

// endedChanLocked returns a channel that is closed when the scope has ended, or
// nil if it has ended already. The caller holds s.mu.
func (s *Scope) endedChanLocked() <-chan struct{} {
	if s.ended {
		return nil
	}
	extra := s.extras()
	if extra.endedChan == nil {
		extra.endedChan = make(chan struct{})
	}
	return extra.endedChan
}

// waitUnlocked waits until wakeCloser is called or until, which may be nil, has
// ended. The caller holds s.mu. As with sync.Cond, that is released during the
// wait, and the caller must check again what it was waiting for.
func (s *Scope) waitUnlocked(g sched.Goroutine, until context.Context) {
	if s.wake == nil {
		s.wake = make(chan struct{}, 1)
	}
	s.mu.Unlock()

	var done <-chan struct{}
	if until != nil {
		done = until.Done()
	}
	g.Block("waits for", s.who())
	select {
	case <-s.wake:
	case <-done:
	}
	g.Resume()

	s.mu.Lock()
	if len(s.wake) > 0 {
		<-s.wake // the caller is about to look anyway
	}
}

// wakeCloser ends the wait of waitUnlocked. The caller holds s.mu.
func (s *Scope) wakeCloser() {
	if s.wake == nil {
		return
	}
	select {
	case s.wake <- struct{}{}:
	default: // it has been woken already
	}
}
