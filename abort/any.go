package abort

import (
	"cmp"
	"context"

	"github.com/heddle-go/heddle/internal/container/list"
)

// Any returns a signal that aborts as soon as one of ctxs ends, with the reason
// of the first to do so. Those that have ended already count in argument order,
// as do contexts other than signals when their order cannot be told. Its Err
// reflects an input's end at once. With no inputs it never aborts.
//
// Its deadline is the earliest of theirs, and a value comes from the first that
// has one.
//
// There is nothing to cancel. The inputs let go of the signal when it aborts, or
// when the garbage collector finds that it, its Done channel and the contexts
// derived from it are no longer in use.
func Any(ctxs ...context.Context) *Signal {
	c := &core{inputs: make(inputs, len(ctxs))}
	var ended *outcome
	var w walk
	for i, ctx := range ctxs {
		signal, isSignal := ctx.(*Signal)
		if ctx == nil || isSignal && signal == nil {
			panic("abort: Any with a nil context")
		}
		c.inputs[i] = input{ctx: ctx, signal: signal}
		if d, ok := ctx.Deadline(); ok && (c.deadline.IsZero() || d.Before(c.deadline)) {
			c.deadline = d
		}
		if ended == nil {
			ended = c.inputs[i].peek(&w)
		}
	}
	s := newSignal(c, values{context.Background(), c.inputs})
	if ended != nil {
		c.end(ended)
		return s
	}
	c.nest()
	c.subscribe()
	s.watch()
	s.poll() // an input may have ended before it was subscribed to
	return s
}

type inputs []input

type input struct {
	ctx    context.Context
	signal *Signal // ctx, if it is one
	opaque bool    // waiting for it may take a goroutine, so that is put off until Done is called

	link list.Element[*core] // guarded by signal.core.mu
	stop func() bool         // guarded by the Any's core.mu
}

func (in *input) peek(w *walk) *outcome {
	if in.signal != nil {
		return in.signal.core.peek(w)
	}
	switch cause := Check(in.ctx); cause.(type) {
	case nil:
		return nil
	case *TimeoutError:
		deadline, _ := in.ctx.Deadline()
		return &outcome{err: context.DeadlineExceeded, cause: cause, expired: deadline}
	default:
		return &outcome{err: context.Canceled, cause: cause}
	}
}

// first returns the outcome of the input that ended first, or nil. A deadline
// may have passed unnoticed, but its time is known. Any other end is noticed as
// it happens, so it came later. A Controller's is the latest: had its Abort
// returned, the Any would be decided already.
func (ins inputs) first(w *walk) *outcome {
	var best, last *outcome
	for i := range ins {
		in := &ins[i]
		switch o := in.peek(w); {
		case o == nil:
		case !o.expired.IsZero():
			if best == nil || best.expired.IsZero() || o.expired.Before(best.expired) {
				best = o
			}
		case o.pushed:
			last = cmp.Or(last, o)
		case best == nil && in.opaque: // there is no telling when
			return o
		case best == nil:
			best = o
		}
	}
	return cmp.Or(best, last)
}

func (c *core) subscribe() {
	c.mu.Lock()
	defer c.mu.Unlock()
	standard := make([]context.Context, len(c.inputs))
	for i := range c.inputs { // first, since nothing may change once an input can call back
		if in := &c.inputs[i]; in.signal == nil && in.ctx.Done() != nil {
			standard[i] = standardOf(in.ctx)
			in.opaque = standard[i] == nil
		}
	}
	for i := range c.inputs {
		if in := &c.inputs[i]; in.signal != nil {
			from := in.signal.core
			in.link.Value = c
			from.mu.Lock()
			from.listeners.PushBack(&in.link)
			from.mu.Unlock()
		} else if standard[i] != nil {
			in.stop = context.AfterFunc(standard[i], c.wake)
		}
	}
}

// values is a context with the values of an Any's inputs.
type values struct {
	context.Context
	inputs inputs
}

func (v values) Value(key any) any {
	if key == standardKey {
		return nil // no input's standard context is the Any's
	}
	return v.inputs.value(key, new(walk))
}

func (ins inputs) value(key any, w *walk) (found any) {
	for i := 0; i < len(ins) && found == nil; i++ {
		if in := &ins[i]; in.signal == nil {
			found = in.ctx.Value(key)
		} else if _, seen := w.seen[in.signal.core]; !seen {
			w.note(in.signal.core, nil)
			found = in.signal.core.inputs.value(key, w)
		}
	}
	return found
}

// standardOf returns the context of package context's own that ends ctx, or nil.
// To wait for such a one, and to stop waiting, takes no goroutine or channel.
func standardOf(ctx context.Context) context.Context {
	if std, ok := ctx.Value(standardKey).(context.Context); ok && std.Done() == ctx.Done() {
		return std
	}
	return nil
}

// standardKey is the key under which package context looks for its own.
var standardKey = func() any {
	spy := &keySpy{context.Background(), new(int)}
	_ = context.Cause(spy)
	return spy.key
}()

type keySpy struct {
	context.Context
	key any
}

func (s *keySpy) Err() error { return context.Canceled }

func (s *keySpy) Value(key any) any {
	s.key = key
	return nil
}
