package worker_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/task"
	"github.com/heddle-go/heddle/worker"
)

type (
	frameTurn  = machine.Turn[int, received]
	frameEntry = machine.Entry[int, received]
	frameStep  = machine.Step[int, received]
)

// onEachExecutor runs test for a machine in each kind of place, on each transport.
func onEachExecutor(t *testing.T, test func(t *testing.T, l link, on machine.Executor)) {
	for name, on := range map[string]func(*worker.Pool) machine.Executor{
		"goroutine": func(*worker.Pool) machine.Executor { return nil },
		"inline":    func(*worker.Pool) machine.Executor { return machine.Inline },
		"pinned":    func(p *worker.Pool) machine.Executor { return p.At(1) },
	} {
		t.Run(name, func(t *testing.T) {
			onEach(t, everyTransport, func(t *testing.T, l link) { test(t, l, on(l.pool)) })
		})
	}
}

// sessionSpec describes a machine that owns c and handles its lines. It stops with
// the last event's error.
func sessionSpec(c *worker.Conn, on machine.Executor, handle func(line string)) machine.Spec[int, int, received] {
	spec := machine.New(0, 0, func(_ *int, m frameTurn, ev received) frameStep {
		if ev.err != nil {
			return m.Fail(ev.err)
		}
		handle(ev.text)
		return m.Keep()
	})
	spec.Init = func(_ *int, m frameEntry) frameStep {
		return m.Keep().Own(c).Run(worker.Frames(c, bufio.ScanLines, 2000, receive))
	}
	spec.On = on
	return spec
}

// isolated returns a scope in which a machine may fail.
func isolated(l link) *task.Scope { return task.Open(l.s.Context(), task.Isolate(func(error) {})) }

func TestMachineGetsEveryFrameInOrderAndThenTheEnd(t *testing.T) {
	var lines strings.Builder
	for i := range 500 {
		fmt.Fprintln(&lines, i)
	}
	onEachExecutor(t, func(t *testing.T, l link, on machine.Executor) {
		s := isolated(l)
		defer s.Close()
		m := start(t, s, sessionSpec(l.conn, on, func(line string) {
			isErr(t, "TryWrite", l.conn.TryWrite([]byte(line+"\n")), nil)
		}))
		l.send(lines.String())
		expect(t, l.peer, []byte(lines.String()))
		l.peer.Close()
		<-m.Done()
		isErr(t, "exit reason", m.Err(), io.EOF)
	})
}

func TestOwnedConnSendsItsLastWordsAndCloses(t *testing.T) {
	onEachExecutor(t, func(t *testing.T, l link, on machine.Executor) {
		s := isolated(l)
		defer s.Close()
		m := start(t, s, sessionSpec(l.conn, on, nil))
		must(t, l.conn.TryWrite(large))
		m.Kill()
		<-m.Done()
		expect(t, l.peer, large)
		expectEOF(t, l.peer)
	})
}

func TestBusyMachinePushesBackAndLosesNothing(t *testing.T) {
	const total = 1000
	input := []byte(strings.Repeat(strings.Repeat("x", 1023)+"\n", total))
	onEach(t, everyTransport, func(t *testing.T, l link) {
		s := isolated(l)
		defer s.Close()
		release, handled := make(chan struct{}), 0
		m := start(t, s, sessionSpec(l.conn, nil, func(string) {
			<-release
			handled++
		}))
		must(t, l.peer.SetWriteDeadline(time.Now().Add(50*ms)))
		n, err := l.peer.Write(input)
		isErr(t, "the peer's Write", err, os.ErrDeadlineExceeded)

		close(release)
		must(t, l.peer.SetWriteDeadline(time.Time{}))
		_, err = l.peer.Write(input[n:])
		must(t, err)
		l.peer.Close()
		<-m.Done()
		equal(t, "lines handled", handled, total)
	})
}

// All of the input arrives at once, before the machine has changed state.
func TestMachineChangesItsFramingAndLosesNothing(t *testing.T) {
	const header, body, handedOver = 0, 1, 2
	onEachExecutor(t, func(t *testing.T, l link, on machine.Executor) {
		got := make(chan string, 2)
		spec := machine.New(header, 0, func(_ *int, m frameTurn, ev received) frameStep {
			got <- ev.text
			return m.Transition(m.State() + 1)
		})
		spec.OnEnter = func(_ *int, m frameEntry, _ int) frameStep {
			switch m.State() {
			case header:
				return m.Keep().Run(worker.Frames(l.conn, bufio.ScanLines, 100, receive))
			case body:
				return m.Keep().Run(worker.Frames(l.conn, lengthPrefixed, 100, receive))
			}
			return m.Keep()
		}
		spec.On = on
		start(t, l.s, spec)
		l.send("hello\n" + withLength("a\nb") + withLength("the rest"))
		equal(t, "header", <-got, "hello")
		equal(t, "body", <-got, "a\nb")
		expect(t, l.conn.For(nil), []byte(withLength("the rest")))
	})
}

func TestStopIfIdleWaitsOnlyForFramesThatHaveArrived(t *testing.T) {
	onEachExecutor(t, func(t *testing.T, l link, on machine.Executor) {
		var handled []string
		spec := sessionSpec(l.conn, on, nil)
		spec.OnEvent = func(_ *int, m frameTurn, ev received) frameStep {
			handled = append(handled, ev.text)
			return m.StopIfIdle()
		}
		m := start(t, l.s, spec)
		l.send("one\ntwo\nthree\n")
		must(t, m.Wait(l.s.Context()))
		equal(t, "handled", strings.Join(handled, " "), "one two three")
	})
}

// This is a server's whole shutdown: it says goodbye, waits for the answer, and closes.
func TestSessionsFinishTheirTalkWithinAGracePeriod(t *testing.T) {
	listener := listen(t, "tcp")
	ctx, terminate := context.WithCancel(t.Context())
	var clients sync.WaitGroup
	defer clients.Wait()
	err := try(ctx, two, func(s *task.Scope, p *worker.Pool) {
		worker.Accept(s, listener, p.Pinned, func(conns *task.Scope, at worker.Place, c *worker.Conn) error {
			spec := sessionSpec(c, at, nil)
			spec.OnEvent = func(_ *int, m frameTurn, ev received) frameStep {
				if ev.text == "hello" {
					isErr(t, "TryWrite", c.TryWrite([]byte("welcome")), nil)
					return m.Keep()
				}
				isErr(t, "last TryWrite", c.TryWrite(large), nil)
				return m.Stop()
			}
			spec.OnShutdown = func(_ *int, m frameEntry) frameStep {
				isErr(t, "TryWrite in OnShutdown", c.TryWrite([]byte("closing")), nil)
				return m.Keep()
			}
			spec.ShutdownTimeout = time.Minute
			spec.Unlinked = true // so that they stop together
			_, err := machine.Start(conns, spec)
			return err
		})
		var toldOfClosing sync.WaitGroup
		for range 3 {
			c := dial(t, listener)
			fmt.Fprintln(c, "hello")
			expect(t, c, []byte("welcome"))
			toldOfClosing.Add(1)
			clients.Go(func() {
				expect(t, c, []byte("closing"))
				toldOfClosing.Done()
				toldOfClosing.Wait()
				fmt.Fprintln(c, "bye")
				expect(t, c, large)
				expectEOF(t, c)
			})
		}
		terminate()
	}, task.Grace(time.Minute))
	if err != nil && !errors.Is(err, context.Canceled) {
		t.Error(err)
	}
}

func TestPanicInSplitFailsOnlyItsMachine(t *testing.T) {
	onEachExecutor(t, func(t *testing.T, l link, on machine.Executor) {
		s := isolated(l)
		defer s.Close()
		spec := sessionSpec(l.conn, on, nil)
		spec.Init = func(_ *int, m frameEntry) frameStep {
			return m.Keep().Run(worker.Frames(l.conn, func([]byte, bool) (int, []byte, error) { panic(errBoom) }, 9, receive))
		}
		m := start(t, s, spec)
		l.send("unframed")
		<-m.Done()
		if _, ok := errors.AsType[*task.PanicError](m.Err()); !ok {
			t.Errorf("exit reason = %v, want the panic", m.Err())
		}
		expect(t, l.conn.For(nil), []byte("unframed"))
	})
}

func TestQuietSessionsHoldNoGoroutineNorBuffer(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the portable path has both")
	}
	const sessions = 100
	heap := func() int {
		runtime.GC()
		runtime.GC() // empties sync.Pools
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	run(t, one, func(s *task.Scope, p *worker.Pool) {
		var links []link
		for range sessions {
			links = append(links, newLink(t, s, p, overTCP))
		}
		goroutines, before := runtime.NumGoroutine(), heap()
		handled := make(chan string)
		for _, l := range links {
			start(t, s, sessionSpec(l.conn, p.At(0), func(line string) { handled <- line }))
			_, err := io.WriteString(l.peer, "whole\nand half")
			must(t, err)
			<-handled
		}
		links[0].start(s, hold(0)) // the last session's turn is over
		if more := runtime.NumGoroutine() - goroutines; more > 10 {
			t.Errorf("%d sessions have %d goroutines", sessions, more)
		}
		if each := (heap() - before) / sessions; each > 4096 {
			t.Errorf("each session has %d bytes", each)
		}
	})
}
