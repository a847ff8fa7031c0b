package machine

import (
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/heddle-go/heddle/internal/core/lifecycle"
	"github.com/heddle-go/heddle/internal/hook/observe"
	"github.com/heddle-go/heddle/internal/hook/owner"
	"github.com/heddle-go/heddle/internal/hook/sched"
	"github.com/heddle-go/heddle/task"
)

// Scope returns the scope of the machine's tasks and children, which it opens on
// first use. Any goroutine may call it.
func (h *inner[S, D, E]) Scope() *task.Scope {
	sched.Enter() // here, since task.Open must not park under the lock
	p := &h.p
	p.mu.Lock()
	defer p.mu.Unlock()
	r := p.needExtras()
	if r.children == nil {
		r.children = task.Open(p.contextLocked(), task.Label(p.label), task.Isolate(h.childFailed))
		if p.status.Phase() >= lifecycle.Joining {
			_ = r.children.Close() // it is too late for work; the scope is empty, so this does not wait
		}
	}
	return r.children
}

// childFailed gets each error of the machine's scope.
func (h *inner[S, D, E]) childFailed(err error) {
	if !lifecycle.IsEcho(h.p.context(), h.p.Refuses(), err) {
		h.Exit(err, lifecycle.ByChild)
	}
}

// stuckAfter is how long a stop waits for its tasks before it logs them.
const stuckAfter = 5 * time.Second

// joinChildren waits for the machine's scope, which has been cancelled, to end. A task
// that ignores its context can keep it waiting for ever, and only a log shows why.
func (p *proc) joinChildren(children *task.Scope) {
	logged := make(chan struct{})
	timer := sched.AfterFunc(stuckAfter, p.who(), func() {
		defer close(logged)
		p.logStuckTasks(children)
	})
	_ = children.Close() // its errors have come through childFailed
	stoppedInTime := timer.Stop()
	if !stoppedInTime {
		sched.Await("waits for its log", sched.Who{}, logged)
	}
}

// logStuckTasks logs each task that the machine's stop is waiting for. A child
// machine logs its own.
func (p *proc) logStuckTasks(children *task.Scope) {
	var works []*work
	p.mu.Lock()
	for e := range p.extras.works.All() {
		works = append(works, e.Value)
	}
	p.mu.Unlock()

	log := func(fn any, attrs ...any) {
		f := observe.FuncOf(fn)
		attrs = slices.Concat(p.logAttrs(), []any{"waited", stuckAfter, "func", f.Name}, attrs)
		p.scope.Env().Logger().Warn("machine's stop is waiting for a task", attrs...)
	}
	isWork := make(map[observe.Code]bool)
	for _, w := range works {
		isWork[observe.CodeOf(w.fn)] = true
		site, _ := runtime.CallersFrames([]uintptr{w.site}).Next()
		log(w.fn, "task", w.name, "started", fmt.Sprintf("%s:%d", site.File, site.Line))
	}

	// The scope also has the tasks that were started through Entry.Scope. It knows
	// their functions, but not who started them.
	for _, t := range owner.Of(children.Context()).Describe().Scope.Tasks {
		if !isWork[observe.CodeOf(t.Func)] {
			f := observe.FuncOf(t.Func)
			log(t.Func, "defined", fmt.Sprintf("%s:%d", f.File, f.Line))
		}
	}
}
