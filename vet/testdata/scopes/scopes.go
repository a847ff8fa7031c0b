// Scopes that are closed, and scopes that are not.
package scopes

import (
	"context"
	"io"

	"github.com/heddle-go/heddle/task"
)

func Leaks(ctx context.Context) {
	task.Open(ctx)      // want `opened and never closed`
	s := task.Open(ctx) // want `never closed`
	s.Go(func(context.Context) error { return nil })
	task.Spawn(s, func(context.Context) (int, error) { return 0, nil })
	use(s)
	s.Cancel("done")
	open(ctx).Cancel("") // want `never closed`
}

func use(s *task.Scope) { s.Cancel("") }

func open(ctx context.Context) *task.Scope { return task.Open(ctx) }

type Leaky struct{ scope *task.Scope }

func NewLeaky(ctx context.Context) *Leaky { return &Leaky{scope: task.Open(ctx)} } // want `never closed`
func (l *Leaky) Close()                   { l.scope.Cancel("closed") }

type Owner struct{ scope *task.Scope }

func NewOwner(ctx context.Context) *Owner {
	s := task.Open(ctx)
	return &Owner{s}
}

func (o *Owner) Close() error { return o.scope.Close() }

func Closes(ctx context.Context, later func(func() error), all chan<- io.Closer) *task.Scope {
	a := task.Open(ctx)
	defer a.Close()
	b := task.Open(ctx)
	later(b.Close)
	all <- task.Open(ctx)
	finish(open(ctx))
	var c *task.Scope
	defer func() { c.Close() }()
	c = task.Open(ctx)
	return task.Open(ctx)
}

func finish(s *task.Scope) { s.Close() }

type Pool struct {
	current *task.Scope
	reopen  func() *task.Scope
}

func (p *Pool) scope(ctx context.Context) *task.Scope {
	p.reopen = func() *task.Scope { return task.Open(ctx) }
	return p.current
}

func (p *Pool) Use(ctx context.Context) {
	p.scope(ctx).Cancel("")
	defer (*task.Scope).Close(task.Open(ctx))
}

type (
	draft  struct{ work *task.Scope }
	final  struct{ work *task.Scope }
	handed struct{ jobs *task.Scope }
)

func Converts(ctx context.Context) {
	d := &draft{task.Open(ctx)}
	(*final)(d).work.Close()

	var h handed = struct{ jobs *task.Scope }{task.Open(ctx)}
	h.jobs.Close()
}
