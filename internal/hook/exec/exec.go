// Package exec is how a machine runs somewhere other than on its own goroutine.
package exec

import "github.com/heddle-go/heddle/internal/core/waitgraph"

// A Runner runs machines.
type Runner interface {
	// Submit has j.Run called once, soon, on another goroutine or after the
	// caller has given up its worker. It may be called from anywhere, j.Run
	// included, never blocks, and must work for as long as the machine lives.
	Submit(j Job)

	// Exclusion is the same for all Runners whose jobs exclude one another, and
	// nil if this one's exclude nothing.
	Exclusion() *Exclusion
}

// A Job is a bounded slice of a machine's work.
type Job interface {
	// Run does not panic, but a callback's runtime.Goexit passes through it.
	Run()

	// Label names the machine.
	Label() string
}

// An Exclusion lets the search for call cycles see through a shared worker.
type Exclusion struct {
	Waits waitgraph.Node // of all the machines that are pinned to the worker
}

// A Provider is a machine.Executor. A type becomes one by embedding Handle.
type Provider interface{ handle() Handle }

// A Handle says where a machine runs. The zero Handle is Go's scheduler.
type Handle struct {
	runner Runner
	inline bool
}

func (h Handle) handle() Handle { return h }

// On returns the Handle for r.
func On(r Runner) Handle { return Handle{runner: r} }

// Inline returns the Handle for running on the sender's goroutine.
func Inline() Handle { return Handle{inline: true} }

// Of returns what p, which may be nil, stands for.
func Of(p Provider) (r Runner, inline bool) {
	if p == nil {
		return nil, false
	}
	h := p.handle()
	return h.runner, h.inline
}
