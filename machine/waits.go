package machine

import (
	"fmt"

	"github.com/heddle-go/heddle/internal/core/waitgraph"
	"github.com/heddle-go/heddle/internal/value/describe"
)

// This file puts live machines in the graph of waits, which finds call cycles.
// A proc is a waitgraph.Machine, and a callback's context a waitgraph.Callback.

// waitState is a machine's part of the graph. It is made when one of the
// machine's callbacks first waits, or a callback first waits for the machine.
type waitState struct {
	node waitgraph.Node

	// loan is the wait of the callback on whose goroutine an Inline machine is
	// running, or nil. It is guarded by proc.mu.
	loan *waitgraph.Wait
}

func (p *proc) needWaitState() *waitState {
	if p.waits.Load() == nil {
		p.waits.CompareAndSwap(nil, new(waitState))
	}
	return p.waits.Load()
}

// workerNode returns the node that a pinned machine shares with the others on
// its worker, or nil if the machine is not pinned.
func (p *proc) workerNode() *waitgraph.Node {
	if p.runner == nil {
		return nil
	}
	if worker := p.runner.Exclusion(); worker != nil {
		return &worker.Waits
	}
	return nil
}

func (p *proc) AcquireNode() *waitgraph.Node {
	if node := p.workerNode(); node != nil {
		return node
	}
	return &p.needWaitState().node
}

// ReleaseNode does nothing: a live machine keeps its node, which is small.
func (p *proc) ReleaseNode() {}

func (p *proc) Name() string {
	if p.label != "" {
		return fmt.Sprintf("%q", p.label)
	}
	if holder := p.holder(); holder != nil {
		return fmt.Sprintf("key %q", describe.Value(holder.keyValue(), maxKey))
	}
	return fmt.Sprintf("machine(%p)", p)
}

func (p *proc) Refuses() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return !p.status.TakesSends()
}

func (p *proc) Stopped() bool {
	stopped, _ := p.result()
	return stopped
}

// pendingWaits returns what the machine's running callback is waiting for.
func (p *proc) pendingWaits() (waits []*waitgraph.Wait) {
	node := p.workerNode()
	if state := p.waits.Load(); node == nil && state != nil {
		node = &state.node
	}
	if node == nil {
		return nil
	}
	for _, w := range node.Waits() {
		if w.From.Machine() == p {
			waits = append(waits, w)
		}
	}
	return waits
}

func (c *callbackContext) Machine() waitgraph.Machine { return c.p }
func (c *callbackContext) Running() bool              { return c.p.machine().turns() == c.turn }

// WillWait records that the callback which has lent its goroutine to an Inline
// machine is held up along with it. Doing so on the first wait, and not on every
// Send, keeps a search of the sender's context off the hot path.
func (c *callbackContext) WillWait() {
	p := c.p
	if p.place != onSender {
		return
	}
	state := p.needWaitState()
	p.mu.Lock()
	lender, recorded := p.lender, state.loan != nil
	p.mu.Unlock()
	if lender == nil || recorded {
		return
	}
	from := waitgraph.CallbackOf(lender)
	if from == nil {
		return
	}

	loan := waitgraph.New(from, "Send", p)
	p.mu.Lock()
	defer p.mu.Unlock()
	if state.loan != nil || !c.Running() {
		loan.End() // another of the callback's goroutines came first, or the callback is over
		return
	}
	loan.Add()
	state.loan = loan
}

// endLoan undoes WillWait, as the lender gets its goroutine back. The caller
// holds the lock.
func (s *waitState) endLoan() {
	s.loan.End() // which does nothing if there is none
	s.loan = nil
}
