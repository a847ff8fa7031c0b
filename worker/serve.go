package worker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"syscall"
	"time"

	"github.com/heddle-go/heddle/internal/hook/owner"
	"github.com/heddle-go/heddle/internal/hook/sched"
	"github.com/heddle-go/heddle/internal/value/describe"
	"github.com/heddle-go/heddle/task"
)

// Serve starts a task of s that accepts connections from l, and returns at once.
// For each one it calls place, usually [Pool.Pinned] or [Pool.Unpinned], and runs
// handle as a task there. The connection is closed when handle returns.
//
// An error or a panic of handle is logged, and disturbs no other connection. An
// error that only says that the peer has gone is logged at debug level. When the
// process runs out of descriptors or memory, Serve logs a warning and keeps trying.
//
// Cancelling s closes l and cancels the handlers. Closing l stops the accepting,
// and leaves them to finish. Either way, s waits for them. Any other lasting error
// of l is an error of s.
func Serve(s *task.Scope, l net.Listener, place func() Place, handle func(w *Task, c *Conn) error) {
	checkServe("Serve", l, place == nil || handle == nil)
	startAccepting(s, l, place, func(conns *task.Scope, at Place, c *Conn) {
		j := &connTask{conn: c, handle: handle}
		j.place(conns, at, j)
	})
}

// A connTask is a task made by Serve. Logs and the inspector name it by handle.
type connTask struct {
	spawned
	conn   *Conn
	handle func(*Task, *Conn) error
}

func (j *connTask) Run(ctx context.Context) error {
	defer j.conn.Close()
	err := j.handle(j.begin(ctx), j.conn)
	return j.conn.annotate(err)
}

func (j *connTask) Settle(error) { j.task.finish() }
func (j *connTask) Func() any    { return j.handle }

// Accept is [Serve] for connections that outlive a function, such as those that
// machines own. It calls start for each, as an ordinary task. If start returns nil,
// it has handed the connection on, and otherwise Accept closes it.
//
// conns is the scope for whatever serves the connection. The failures of its tasks
// and machines are logged, and disturb nothing else. It ends when the accepting has
// stopped and its tasks have returned, and its machines are stopped then: those that
// are Unlinked together, and the rest one at a time.
func Accept(s *task.Scope, l net.Listener, place func() Place, start func(conns *task.Scope, at Place, c *Conn) error) {
	checkServe("Accept", l, place == nil || start == nil)
	startAccepting(s, l, place, func(conns *task.Scope, at Place, c *Conn) {
		conns.Go(func(context.Context) error {
			handedOn := false
			defer func() {
				if !handedOn {
					c.Close()
				}
			}()
			err := start(conns, at, c)
			handedOn = err == nil
			return c.annotate(err)
		})
	})
}

func checkServe(op string, l net.Listener, nilFunc bool) {
	if l == nil {
		panic("worker: " + op + " with a nil Listener")
	}
	if nilFunc {
		panic("worker: " + op + " with a nil function")
	}
}

// annotate says whose error err is. It returns nil for nil.
func (c *Conn) annotate(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("connection from %v: %w", c.RemoteAddr(), err)
}

// An acceptLoop is one call of Serve or Accept.
type acceptLoop struct {
	listener net.Listener
	place    func() Place
	dispatch func(conns *task.Scope, at Place, c *Conn) // must not wait
	logger   *slog.Logger

	ctx      context.Context // of the connections' scope; set before the first is accepted
	warnedAt time.Time       // when a failed Accept was last logged
}

func startAccepting(s *task.Scope, l net.Listener, place func() Place, dispatch func(*task.Scope, Place, *Conn)) {
	a := &acceptLoop{listener: l, place: place, dispatch: dispatch, logger: owner.Of(s.Context()).Env().Logger()}
	s.Go(func(ctx context.Context) error {
		defer l.Close()
		stop := context.AfterFunc(ctx, sched.Callback(timerWho, func() { l.Close() }))
		defer stop()
		err := task.Run(ctx, a.run, task.Isolate(a.logFailure))
		if owner.RepeatsCancellation(ctx, err) {
			return nil // being cancelled is how a server usually ends
		}
		return err
	})
}

// run accepts connections until the listener is closed or fails for good.
func (a *acceptLoop) run(conns *task.Scope) error {
	ctx := conns.Context()
	a.ctx = ctx
	for {
		nc, err := a.acceptWithRetry(ctx)
		if err != nil {
			if ctx.Err() != nil || errors.Is(err, net.ErrClosed) {
				return nil
			}
			return fmt.Errorf("worker: accepting on %v: %w", a.listener.Addr(), err)
		}
		at := a.place()
		if at.pool == nil {
			nc.Close()
			panic("worker: a connection was given the zero Place: use Pool.Pinned or Pool.Unpinned")
		}
		c, err := at.pool.Adopt(nc)
		switch {
		case errors.Is(err, task.ErrEnded):
			return err // the pool has stopped, so no later connection can be served either
		case err != nil:
			a.logFailure(err)
		default:
			a.dispatch(conns, at, c)
		}
	}
}

const (
	// The pause after a failed Accept doubles between these two. The connection
	// stays in the listener's queue, so trying again at once would spin.
	minAcceptPause = 5 * time.Millisecond
	maxAcceptPause = 250 * time.Millisecond

	warnEvery = time.Minute // however often Accept fails
)

// acceptWithRetry returns the next connection, or an error that will not pass.
func (a *acceptLoop) acceptWithRetry(ctx context.Context) (net.Conn, error) {
	for pause := minAcceptPause; ; pause = min(2*pause, maxAcceptPause) {
		nc, err := a.listener.Accept()
		if err == nil || !mayPass(err) {
			return nc, err
		}
		if time.Since(a.warnedAt) >= warnEvery {
			a.warnedAt = time.Now()
			a.logger.Warn("cannot accept connections for now", "listener", a.listener.Addr().String(), "error", describe.Error(err))
		}
		if err := task.Sleep(ctx, pause); err != nil {
			return nil, err
		}
	}
}

// mayPass reports whether an Accept that failed with err is worth trying again.
// Beside EMFILE and its like, the system passes on errors of the new connection
// itself. So it is the errors that condemn the listener that are listed.
func mayPass(err error) bool {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno != syscall.EBADF && errno != syscall.EINVAL && errno != syscall.ENOTSOCK
	}
	var temporary interface {
		Temporary() bool
		Timeout() bool
	}
	return errors.As(err, &temporary) && temporary.Temporary() && !temporary.Timeout()
}

// logFailure logs the error or panic of one connection's task or machine.
func (a *acceptLoop) logFailure(err error) {
	_, panicked := errors.AsType[*task.PanicError](err)
	if !panicked && owner.RepeatsCancellation(a.ctx, err) {
		return // it was only cancelled
	}
	level := slog.LevelError
	if !panicked && peerHasGone(err) {
		level = slog.LevelDebug
	}
	a.logger.Log(context.Background(), level, "a connection failed", "listener", a.listener.Addr().String(), "error", describe.Error(err))
}

func peerHasGone(err error) bool {
	for _, gone := range []error{io.EOF, io.ErrClosedPipe, net.ErrClosed, syscall.ECONNRESET, syscall.EPIPE} {
		if errors.Is(err, gone) {
			return true
		}
	}
	return false
}
