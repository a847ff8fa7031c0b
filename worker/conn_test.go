package worker_test

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/net/nettest"

	"github.com/heddle-go/heddle/task"
	"github.com/heddle-go/heddle/worker"
)

func TestForNilIsANetConn(t *testing.T) {
	for _, tr := range everyTransport {
		t.Run(tr.name, func(t *testing.T) {
			if runtime.GOOS == "js" {
				t.Skip("the suite's racing goroutines need preemption")
			}
			t.Parallel()
			nettest.TestConn(t, func() (net.Conn, net.Conn, func(), error) {
				s := task.Open(context.Background())
				p, err := worker.Start(s, two)
				must(t, err)
				l := newLink(t, s, p, tr)
				peer, err := p.Adopt(l.peer)
				return l.conn.For(nil), peer.For(nil), func() { s.Close() }, err
			})
		})
	}
}

// The reader and the writer of both ends share one worker, so each wait must give
// it up. The transfer is larger than the buffers, so most writes are partial.
func TestTasksOnOneWorkerTalkThroughASocket(t *testing.T) {
	onEach(t, everyTransport, func(t *testing.T, l link) {
		far, err := l.pool.Adopt(l.peer)
		must(t, err)
		echoed := l.start(l.s, func(w *worker.Task) error { return echo(w, far) })
		written := l.start(l.s, func(w *worker.Task) error {
			n, err := l.conn.Write(w, large)
			equal(t, "written", n, len(large))
			return err
		})
		read := l.start(l.s, func(w *worker.Task) error {
			expect(t, l.conn.For(w), large)
			return l.conn.Close()
		})
		isErr(t, "the three", errors.Join(written(), read(), echoed()), nil)
	})
}

// interruptions are the ways to end a wait, by the error that each gives.
var interruptions = map[error]func(*task.Scope, *worker.Conn){
	context.Canceled:       func(s *task.Scope, _ *worker.Conn) { s.Cancel("") },
	net.ErrClosed:          func(_ *task.Scope, c *worker.Conn) { c.Close() },
	os.ErrDeadlineExceeded: func(_ *task.Scope, c *worker.Conn) { _ = c.SetDeadline(time.Now().Add(ms)) },
}

func TestInterruptedReadLosesNothing(t *testing.T) {
	for want, interrupt := range interruptions {
		onEach(t, everyTransport, func(t *testing.T, l link) {
			inner := task.Open(l.s.Context())
			defer inner.Close()
			read := l.start(inner, func(w *worker.Task) error {
				_, err := l.conn.Read(w, make([]byte, 8))
				return err
			})
			interrupt(inner, l.conn)
			isErr(t, "Read", read(), want)
			if want != net.ErrClosed {
				must(t, l.conn.SetDeadline(time.Time{}))
				l.send("later")
				expect(t, l.conn.For(nil), []byte("later"))
			}
		})
	}
}

func TestInterruptedWriteCountsWhatItSent(t *testing.T) {
	for want, interrupt := range interruptions {
		onEach(t, everyTransport, func(t *testing.T, l link) {
			inner := task.Open(l.s.Context())
			defer inner.Close()
			var sent int
			written := l.start(inner, func(w *worker.Task) (err error) {
				b := bytes.Clone(large)
				sent, err = l.conn.Write(w, b)
				clear(b) // nothing may still be using it
				return err
			})
			expect(t, l.peer, large[:10])
			interrupt(inner, l.conn)
			isErr(t, "Write", written(), want)
			rest := large[10:sent:sent]
			if want != net.ErrClosed {
				must(t, l.conn.TryWrite([]byte("next")))
				rest = append(rest, "next"...)
			}
			l.conn.Close()
			expect(t, l.peer, rest)
			expectEOF(t, l.peer)
		})
	}
}

// noDeadlines is a connection that ignores them.
type noDeadlines struct{ net.Conn }

func (noDeadlines) SetWriteDeadline(time.Time) error { return nil }

func TestWriteThatIgnoresDeadlinesIsStillCancelled(t *testing.T) {
	bubble(t, one, func(s *task.Scope, p *worker.Pool) {
		ours, _ := net.Pipe()
		c, err := p.Adopt(noDeadlines{ours})
		must(t, err)
		ctx, cancel := context.WithTimeout(s.Context(), time.Second)
		defer cancel()
		isErr(t, "Write", task.Run(ctx, func(s *task.Scope) error {
			worker.Go(s, p.At(0), func(w *worker.Task) error {
				_, err := c.Write(w, large)
				return err
			})
			return nil
		}), context.DeadlineExceeded)
	})
}

// A lateConn's Write sends its bytes, and returns only when it is given a deadline.
type lateConn struct {
	net.Conn
	interrupted chan time.Time
}

func (c lateConn) Write(b []byte) (int, error) {
	defer func() { <-c.interrupted }()
	return c.Conn.Write(b)
}

func (c lateConn) SetWriteDeadline(t time.Time) error {
	if !t.IsZero() {
		c.interrupted <- t
	}
	return nil
}

func TestWriteThatHasAllArrivedSucceedsDespiteAClose(t *testing.T) {
	late := transport{"late", func(*testing.T) (net.Conn, net.Conn) {
		ours, peer := net.Pipe()
		return lateConn{ours, make(chan time.Time)}, peer
	}}
	onEach(t, []transport{late}, func(t *testing.T, l link) {
		written := l.start(l.s, func(w *worker.Task) error {
			_, err := l.conn.Write(w, []byte("hello"))
			return err
		})
		expect(t, l.peer, []byte("hello"))
		l.conn.Close()
		isErr(t, "Write", written(), nil)
	})
}

func TestConnMayBeUsedInsideBlock(t *testing.T) {
	onEach(t, everyTransport, func(t *testing.T, l link) {
		echoed := l.start(l.s, func(w *worker.Task) (err error) {
			w.Block(func() { err = echo(w, l.conn) })
			return err
		})
		l.send(string(large))
		expect(t, l.peer, large)
		l.peer.Close()
		isErr(t, "echo", echoed(), nil)
	})
}

// The data and its end arrive before anything polls, and so in one event.
func TestDataThatComesWithAHangUpIsReadAndAnswered(t *testing.T) {
	onEach(t, halfClosable, func(t *testing.T, l link) {
		l.send("first")()
		expect(t, l.conn.For(nil), []byte("first"))
		l.send("last words")()
		must(t, closeWrite(l.peer))
		got, err := io.ReadAll(l.conn.For(nil))
		equal(t, "read", string(got), "last words")
		isErr(t, "ReadAll", err, nil)
		expectEOF(t, l.conn.For(nil))

		must(t, l.conn.TryWrite(large))
		expect(t, l.peer, large)
	})
}

func TestCloseWriteFollowsTheQueueAndLeavesReadingOpen(t *testing.T) {
	onEach(t, halfClosable, func(t *testing.T, l link) {
		must(t, l.conn.TryWrite(large))
		shut := l.start(l.s, func(w *worker.Task) error { return closeWrite(l.conn.For(w)) })
		expect(t, l.peer, large)
		expectEOF(t, l.peer)
		isErr(t, "CloseWrite", shut(), nil)
		if _, err := l.conn.Write(nil, []byte("x")); err == nil {
			t.Error("a Write after CloseWrite succeeded")
		}
		l.send("reply")
		expect(t, l.conn.For(nil), []byte("reply"))
	})
	onEach(t, []transport{overPipe}, func(t *testing.T, l link) {
		isErr(t, "CloseWrite", l.conn.CloseWrite(nil), errors.ErrUnsupported)
	})
}

func isFailure(t *testing.T, what string, err error) {
	t.Helper()
	if _, ok := errors.AsType[*net.OpError](err); !ok || errors.Is(err, net.ErrClosed) {
		t.Errorf("%s = %v, want the system's error", what, err)
	}
}

func TestResetFailsWaitingAndLaterCalls(t *testing.T) {
	onEach(t, resettable, func(t *testing.T, l link) {
		read := l.start(l.s, func(w *worker.Task) error {
			_, err := l.conn.Read(w, make([]byte, 8))
			return err
		})
		l.reset()
		isFailure(t, "Read", read())
		_, err := l.conn.Read(nil, make([]byte, 8))
		isFailure(t, "second Read", err)
	})
	onEach(t, resettable, func(t *testing.T, l link) {
		written := l.start(l.s, func(w *worker.Task) error {
			_, err := l.conn.Write(w, large)
			return err
		})
		l.reset()
		isFailure(t, "Write", written())
		isFailure(t, "TryWrite", l.conn.TryWrite([]byte("x")))
		_, err := l.conn.Read(nil, make([]byte, 8))
		isFailure(t, "Read after the Write was told", err)
	})
}

func TestTryWriteTakesAllOrNothingUpToItsLimit(t *testing.T) {
	onEach(t, everyTransport, func(t *testing.T, l link) {
		l.conn.SetBacklog(100)
		b := bytes.Clone(large)
		must(t, l.conn.TryWrite(b)) // over the limit, but the queue is empty
		clear(b)
		isErr(t, "TryWrite over the limit", l.conn.TryWrite([]byte("refused")), worker.ErrBacklog)
		l.conn.SetBacklog(len(large) + 100)
		must(t, l.conn.TryWrite([]byte("accepted")))
		isErr(t, "TryWrite past the new limit", l.conn.TryWrite(large), worker.ErrBacklog)
		expect(t, l.peer, large)
		expect(t, l.peer, []byte("accepted"))

		l.conn.Close()
		isErr(t, "TryWrite after Close", l.conn.TryWrite([]byte("x")), net.ErrClosed)
		expectEOF(t, l.peer)
	})
}

func TestWritesOfBothKindsKeepTheirOrderAndNeverMix(t *testing.T) {
	onEach(t, everyTransport, func(t *testing.T, l link) {
		write := func(b []byte) func() error {
			return l.start(l.s, func(w *worker.Task) error {
				_, err := l.conn.Write(w, b)
				return err
			})
		}
		l.conn.SetBacklog(2 * len(large))
		must(t, l.conn.TryWrite(large))
		first := write(large[1:])
		must(t, l.conn.TryWrite([]byte("queued during a Write")))
		second := write(large[2:])
		for _, want := range [][]byte{large, large[1:], []byte("queued during a Write"), large[2:]} {
			expect(t, l.peer, want)
		}
		isErr(t, "the Writes", errors.Join(first(), second()), nil)
	})
}

// Unread input would make a plain close reset the connection, and lose the tail.
func TestCloseSendsTheQueueToAPeerThatKeepsTalking(t *testing.T) {
	onEach(t, []transport{overTCP, overUnix, overPipe}, func(t *testing.T, l link) {
		must(t, l.conn.TryWrite(large))
		l.conn.Close()
		isErr(t, "second Close", l.conn.Close(), nil)
		l.send(string(large))() // it writes before it reads
		for rest := large; len(rest) > 0; rest = rest[32<<10:] {
			_, _ = l.peer.Write([]byte("ping"))
			expect(t, l.peer, rest[:32<<10])
		}
	})
}

func TestCloseGivesUpOnAStalledPeer(t *testing.T) {
	for cancel, want := range map[bool]time.Duration{false: 5 * time.Second, true: time.Second} {
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()
			var l link
			run(t, one, func(s *task.Scope, p *worker.Pool) {
				l = newLink(t, s, p, overPipe)
				must(t, l.conn.TryWrite([]byte("never read")))
				l.conn.Close()
				equal(t, "time in Close", time.Since(start), 0)
				if cancel {
					s.Cancel("")
				}
			})
			equal(t, "time until the pool had stopped", time.Since(start), want)
			expectEOF(t, l.peer)
		})
	}
}

func TestPoolClosesItsConnsAndSendsWhatIsLeft(t *testing.T) {
	for _, tr := range everyTransport {
		t.Run(tr.name, func(t *testing.T) {
			var l link
			read := make(chan struct{})
			run(t, one, func(s *task.Scope, p *worker.Pool) {
				l = newLink(t, s, p, tr)
				must(t, l.conn.TryWrite(large))
				go func() {
					defer close(read)
					expect(t, l.peer, large)
					expectEOF(t, l.peer)
				}()
			})
			<-read
			_, err := l.conn.Read(nil, make([]byte, 1))
			isErr(t, "Read", err, net.ErrClosed)

			ours, peer := tr.connect(t)
			_, err = l.pool.Adopt(ours)
			isErr(t, "Adopt", err, task.ErrEnded)
			expectEOF(t, peer)
		})
	}
}

func TestAdoptRefusesAClosedSocketAndClearsDeadlines(t *testing.T) {
	for _, tr := range halfClosable {
		run(t, one, func(_ *task.Scope, p *worker.Pool) {
			ours, peer := tr.connect(t)
			must(t, ours.SetDeadline(time.Unix(1, 0)))
			c, err := p.Adopt(ours)
			must(t, err)
			equal(t, "local address", c.LocalAddr().String(), peer.RemoteAddr().String())
			equal(t, "remote address", c.RemoteAddr().String(), ours.RemoteAddr().String())
			_, err = c.Write(nil, []byte("x"))
			isErr(t, "Write", err, nil)

			peer.Close()
			_, err = p.Adopt(peer)
			isErr(t, "Adopt", err, net.ErrClosed)
		})
	}
}

// Each new connection gets the descriptor, and the slot in the poller, of one that
// was closed with events on their way and is still being called.
func TestClosedConnCannotTouchItsSuccessor(t *testing.T) {
	onEach(t, resettable, func(t *testing.T, l link) {
		for i := range 30 {
			old := l
			read := old.start(l.s, func(w *worker.Task) error {
				_, err := io.Copy(io.Discard, old.conn.For(w))
				return err
			})
			old.send("for the old one")()
			old.conn.Close()
			old.reset()

			l = newLink(t, l.s, l.pool, overTCP)
			old.conn.Close()
			isErr(t, "stale TryWrite", old.conn.TryWrite([]byte("stale")), net.ErrClosed)
			isErr(t, "stale Read", read(), net.ErrClosed)
			text := fmt.Sprint("round ", i)
			l.send(text)
			expect(t, l.conn.For(nil), []byte(text))
			must(t, l.conn.TryWrite([]byte(text)))
			expect(t, l.peer, []byte(text))
		}
	})
}

func TestTLSAndBufioWorkInATask(t *testing.T) {
	if runtime.GOOS == "js" {
		t.Skip("WebAssembly has no real sockets")
	}
	certified := httptest.NewTLSServer(nil) // only for its certificate
	defer certified.Close()
	trusting := certified.Client().Transport.(*http.Transport).TLSClientConfig.Clone()
	trusting.ServerName = "example.com"
	onEach(t, everyTransport, func(t *testing.T, l link) {
		served := l.start(l.s, func(w *worker.Task) error {
			secure := tls.Server(l.conn.For(w), certified.TLS)
			defer secure.Close()
			line, err := bufio.NewReader(secure).ReadString('\n')
			if err == nil {
				_, err = io.WriteString(secure, strings.ToUpper(line))
			}
			return err
		})
		client := tls.Client(l.peer, trusting)
		_, err := io.WriteString(client, "quietly\n")
		must(t, err)
		reply, err := io.ReadAll(client)
		equal(t, "reply", string(reply), "QUIETLY\n")
		isErr(t, "both sides", errors.Join(err, served()), nil)
	})
}

// The computation ends only after the socket's task has been served, elsewhere.
func TestSocketIsServedWhileItsWorkerComputes(t *testing.T) {
	for _, tr := range everyTransport {
		t.Run(tr.name, func(t *testing.T) {
			run(t, one, func(s *task.Scope, p *worker.Pool) {
				l := newLink(t, s, p, tr)
				defer l.peer.Close()
				worker.Go(s, p.Unpinned(), func(w *worker.Task) error {
					for b := make([]byte, 1); ; {
						if _, err := l.conn.Read(w, b); err != nil {
							return nil
						}
						_, _ = fmt.Fprint(l.conn.For(w), w.Worker())
					}
				})
				var done atomic.Bool
				defer done.Store(true)
				computing := make(chan struct{})
				l.start(s, hold(0))
				worker.Go(s, p.At(0), func(w *worker.Task) error { close(computing); return spin(w, &done) })
				<-computing
				for range 3 {
					l.send("?")
					at := make([]byte, 1)
					if _, err := l.peer.Read(at); err != nil || at[0] == '0' {
						t.Errorf("served on worker %s, with %v", at, err)
					}
				}
			})
		})
	}
}

// Neither of two tasks ever lets the worker's queue empty, and one is always ready.
func TestBusyConnectionStarvesNoOtherNorTimers(t *testing.T) {
	onEach(t, halfClosable, func(t *testing.T, flooded link) {
		var done atomic.Bool
		defer done.Store(true)
		flooded.s.Go(func(context.Context) error {
			for !done.Load() {
				_, _ = flooded.peer.Write(large)
			}
			return nil
		})
		flooded.start(flooded.s, func(w *worker.Task) error {
			for b := make([]byte, 1); !done.Load(); {
				_, _ = flooded.conn.Read(w, b)
			}
			return nil
		})
		flooded.start(flooded.s, func(w *worker.Task) error {
			for !done.Load() {
				w.Yield()
			}
			return nil
		})

		l := newLink(t, flooded.s, flooded.pool, overTCP)
		defer l.peer.Close()
		l.start(l.s, func(w *worker.Task) error { return echo(w, l.conn) })
		for range 5 {
			l.send("ping")
			expect(t, l.peer, []byte("ping"))
			isErr(t, "Sleep", l.start(l.s, func(w *worker.Task) error { return w.Sleep(ms) })(), nil)
		}
	})
}

// Sockets change workers here, by rescues, loans and stealing, among Blocks and
// sleeps that hand workers from one carrier to another. A lost event hangs.
func TestSocketsOfMovingTasksLoseNoEvent(t *testing.T) {
	underEachScheduler(t, func(t *testing.T) {
		run(t, worker.Config{Workers: 3}, func(s *task.Scope, p *worker.Pool) {
			for i := range 8 {
				l := newLink(t, s, p, everyTransport[i%len(everyTransport)])
				far, err := p.Adopt(l.peer)
				must(t, err)
				worker.Go(s, p.Unpinned(), func(w *worker.Task) error { return echo(w, far) })
				worker.Go(s, p.Unpinned(), func(w *worker.Task) error {
					for n := range 150 {
						if _, err := l.conn.Write(w, large[n:2*n+1]); err != nil {
							return err
						}
						switch (n + i) % 50 {
						case 0:
							time.Sleep(3 * ms)
						case 10, 20:
							w.Block(runtime.Gosched)
						}
						expect(t, l.conn.For(w), large[n:2*n+1])
					}
					return l.conn.Close()
				})
			}
		})
	})
}

func TestExchangeOverTCPAllocatesNothing(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the portable path starts goroutines")
	}
	onEach(t, []transport{overTCP}, func(t *testing.T, l link) {
		far, err := l.pool.Adopt(l.peer)
		must(t, err)
		l.start(l.s, func(w *worker.Task) error { return echo(w, far) })
		must(t, l.start(l.s, func(w *worker.Task) error {
			b := []byte("x")
			equal(t, "allocations", testing.AllocsPerRun(500, func() {
				_ = l.conn.TryWrite(b)
				_, _ = l.conn.Read(w, b)
			}), 0)
			return l.conn.Close()
		})())
	})
}
