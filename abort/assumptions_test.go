package abort

import (
	"context"
	"runtime"
	"testing"
	"weak"
)

// These tests check what collect.go assumes about Go, and no document promises.

func TestThisGoLetsAChannelBeHeldWeakly(t *testing.T) {
	ch := make(chan struct{})
	held := weakChan(weak.Make(chanPointer(ch)))
	runtime.GC()
	held.close()
	select {
	case <-ch:
	default:
		t.Error("a channel is no longer a pointer to one object on the heap: weakChan cannot close it")
	}

	cleaned := make(chan struct{})
	dropped := func() weakChan {
		p := chanPointer(make(chan struct{}))
		runtime.AddCleanup(p, func(c chan struct{}) { close(c) }, cleaned)
		return weakChan(weak.Make(p))
	}()
	runtime.GC()
	if weak.Pointer[byte](dropped).Value() != nil {
		t.Fatal("an unreachable channel was not collected: a Signal whose Done was called would leak")
	}
	<-cleaned
}

func TestThisGoKeepsAParentAliveThroughItsWaiters(t *testing.T) {
	for name, wait := range map[string]func(context.Context){
		"AfterFunc": func(ctx context.Context) { context.AfterFunc(ctx, func() {}) },
		"WithCancel": func(ctx context.Context) {
			_, cancel := context.WithCancel(ctx)
			_ = cancel // only the parent is to hold the child
		},
	} {
		c, signal := func() (*core, weak.Pointer[Signal]) {
			s := newSignal(new(core))
			wait(s)
			return s.core, weak.Make(s)
		}()
		runtime.GC()
		if signal.Value() == nil {
			t.Errorf("context.%s no longer holds its parent: a Signal would be released while it is waited for", name)
		}
		runtime.KeepAlive(c)
	}
}
