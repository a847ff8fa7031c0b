package abort

import (
	"cmp"
	"context"

	"github.com/heddle-go/heddle/internal/container/list"
	"github.com/heddle-go/heddle/internal/support/latch"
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
	s := newSignal(c)
	s.values = new(values)
	for i, ctx := range ctxs {
		nearest := nearestSignal(ctx)
		c.inputs[i] = newInput(ctx, nearest)
		s.values.add(ctx, nearest)

		deadline, ok := ctx.Deadline()
		if ok && (c.deadline.IsZero() || deadline.Before(c.deadline)) {
			c.deadline = deadline
		}
	}
	if o := c.inputs.endedBeforehand(); o != nil {
		c.end(o)
		return s
	}
	c.listPolled()
	c.subscribe()
	s.releaseWhenUnused()
	c.poll(&walk{quick: true}) // an input may have ended before it was subscribed to
	return s
}

// signalKey is the context key under which a Signal gives itself.
type signalKey struct{}

// nearestSignal returns ctx if it is a Signal, and otherwise the one that it
// derives from, or nil.
func nearestSignal(ctx context.Context) *Signal {
	signal, isSignal := ctx.(*Signal)
	if ctx == nil || isSignal && signal == nil {
		panic("abort: Any with a nil context")
	}
	if !isSignal {
		signal, _ = ctx.Value(signalKey{}).(*Signal)
	}
	return signal
}

// An input is something whose end ends an Any. It is of one of four kinds:
//
//   - A signal, perhaps inside wrappers such as context.WithValue. It tells its
//     listeners before its own end can be seen.
//   - A standard context. It tells them a moment later, on a new goroutine.
//   - An opaque context, which is any other that can end. To wait for it may take
//     a goroutine, so that is put off until the Any's Done is called.
//   - A context that cannot end.
type input struct {
	core     *core           // of a signal; then ctx is nil, so that the Signal can be collected
	ctx      context.Context // of every other kind
	standard context.Context // what ends ctx, if that is a standard context
	opaque   bool

	link list.Element[*core] // in core.listeners, and guarded with it
	stop func() bool         // undoes context.AfterFunc; guarded by the Any's core.mu
}

type inputs []input

func newInput(ctx context.Context, nearest *Signal) input {
	if ctx == context.Context(nearest) {
		return input{core: nearest.core}
	}
	done := ctx.Done()
	if done == nil {
		return input{ctx: ctx}
	}
	standard, ok := ctx.Value(latch.StandardKey).(context.Context)
	switch {
	case !ok || standard.Done() != done:
		return input{ctx: ctx, opaque: true}
	case nearest != nil && standard == nearest.ctx:
		return input{core: nearest.core}
	}
	return input{ctx: ctx, standard: standard}
}

// peek returns the outcome that the input has, or is due to have, or nil.
func (in *input) peek(w *walk) *outcome {
	if in.core != nil {
		return in.core.peek(w)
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

// endedBeforehand returns the outcome of the first input, in argument order,
// that has ended, or nil.
func (ins inputs) endedBeforehand() *outcome {
	// A quick walk can miss only an end that is about to be reported. That
	// matters only if there is another end to compare it with.
	if ins.firstInOrder(&walk{quick: true}) == nil {
		return nil
	}
	return ins.firstInOrder(new(walk))
}

func (ins inputs) firstInOrder(w *walk) *outcome {
	defer w.endFound()
	for i := range ins {
		if o := ins[i].peek(w); o != nil {
			return o
		}
	}
	return nil
}

// firstInTime returns the outcome of the input that ended first, or nil. When
// several have ended, their kinds tell the order:
//
//  1. A deadline may have passed long ago unnoticed, and its time is known.
//  2. A cancelled context is noticed within a moment, so it came after that.
//  3. A Controller came last. Had its Abort returned, the Any would have its
//     outcome already.
func (ins inputs) firstInTime(w *walk) *outcome {
	var expired, cancelled, aborted *outcome
	for i := range ins {
		in := &ins[i]
		switch o := in.peek(w); {
		case o == nil:
		case !o.expired.IsZero():
			if expired == nil || o.expired.Before(expired.expired) {
				expired = o
			}
		case o.byController:
			aborted = cmp.Or(aborted, o)
		case in.opaque && expired == nil && cancelled == nil:
			return o // there is no telling when it ended, so argument order decides
		default:
			cancelled = cmp.Or(cancelled, o)
		}
	}
	return cmp.Or(expired, cancelled, aborted)
}

// subscribe has c's signals and standard contexts tell it when they end.
func (c *core) subscribe() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i := range c.inputs {
		switch in := &c.inputs[i]; {
		case in.core != nil:
			in.link.Value = c
			in.core.addListener(&in.link)
		case in.standard != nil:
			in.stop = context.AfterFunc(in.standard, c.waker())
		}
	}
}
