package machine

import (
	"github.com/heddle-go/heddle/internal/hook/sched"
	"github.com/heddle-go/heddle/internal/value/describe"
)

// In a simulation (package sim), a sender parks before each send, and an observer
// parks the runner before each event. This file names machines for the simulator.
// The hooks that are on a hot path first ask sched.Active, and so build no name
// outside a simulation.

// who names the machine. Its ID is what observers know it by.
func (m *Machine[S, D, E]) who() sched.Who {
	if !sched.Active() {
		return sched.Who{}
	}
	who := m.p.nameFor(m.inner())
	who.Func = m.callbacks.OnEvent
	return who
}

// who is Machine.who, less the function, for code that does not know the types.
func (p *proc) who() sched.Who {
	if !sched.Active() {
		return sched.Who{}
	}
	return p.nameFor(p.machine())
}

func (p *proc) nameFor(id any) sched.Who {
	who := sched.Who{Kind: "machine", Label: p.label, ID: id, Owner: p.scope}
	if holder := p.holder(); holder != nil && p.label == "" {
		const maxLabel = 40
		who.Label = describe.Value(holder.keyValue(), maxLabel)
	}
	return who
}

// beforeSend lets a simulator run others ahead of a sender that may wait. A TrySend
// or an Ask never waits, so its caller may hold a mutex.
func (m *Machine[S, D, E]) beforeSend(mode sendMode) {
	switch mode {
	case modeSend:
		sched.Yield("sends to", m.who())
	case modeCall, modeWorkerCall:
		sched.Yield("calls", m.who())
	case modeEmit:
		sched.Yield("emits to", m.who())
	default:
		sched.Enter()
	}
}

// beforeReply tells a simulator whom a caller is about to wait for.
func (r receipt) beforeReply() {
	if p, live := r.to.(*proc); live {
		sched.Current().Block("waits for a reply from", p.who())
	} else {
		sched.Current().Block("waits for a reply", sched.Who{})
	}
}
