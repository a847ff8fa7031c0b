package machine

import (
	"cmp"
	"maps"
	"slices"

	"github.com/heddle-go/heddle/internal/core/lifecycle"
	"github.com/heddle-go/heddle/internal/hook/sched"
)

// Link ties two machines together: an abnormal stop of either, even a past
// one, is an exit signal to the other, with the same reason.
func Link(a, b Process) {
	if a == nil || b == nil {
		panic("machine: Link with a nil Process")
	}
	p, q := a.proc(), b.proc()
	if p == nil || q == nil {
		panic("machine: Link with a machine that is not live, such as one under machinetest")
	}
	sched.Enter()
	if p == q {
		return
	}
	p.addLink(q)
	q.addLink(p)

	// A machine tells its links as it stops. If either stopped before the link was
	// whole, it could not, so that is done for it here.
	p.notifyLink(q)
	q.notifyLink(p)
}

// addLink makes half of a link, unless p has stopped.
func (p *proc) addLink(to *proc) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.status.Phase() == lifecycle.Stopped {
		return
	}
	r := p.needExtras()
	if r.links == nil {
		r.links = make(map[*proc]uint64)
	}
	r.linksMade++
	r.links[to] = r.linksMade
}

func (p *proc) removeLink(to *proc) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.extras != nil {
		delete(p.extras.links, to)
	}
}

// takeLinks removes and returns the links of p, oldest first. The caller holds the lock.
func (p *proc) takeLinks() []*proc {
	if p.extras == nil || len(p.extras.links) == 0 {
		return nil
	}
	links := p.extras.links
	p.extras.links = nil
	return slices.SortedFunc(maps.Keys(links), func(a, b *proc) int { return cmp.Compare(links[a], links[b]) })
}

// notifyLink tells a linked machine that p has stopped, if it has.
func (p *proc) notifyLink(to *proc) {
	p.mu.Lock()
	phase, failed, reason := p.status.Phase(), p.status.Failed(), p.status.Reason()
	p.mu.Unlock()
	if phase != lifecycle.Stopped {
		return
	}
	to.removeLink(p)
	if failed {
		to.machine().Exit(reason, lifecycle.BySignal)
	}
}
