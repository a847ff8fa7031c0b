package worker_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"runtime"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/heddle-go/heddle/task"
	"github.com/heddle-go/heddle/worker"
)

func TestServePlacesConnectionsAndIsolatesTheirFailures(t *testing.T) {
	l := listen(t, "tcp")
	log, logger := logging()
	run(t, two, func(s *task.Scope, p *worker.Pool) {
		worker.Serve(s, l, p.Pinned, func(w *worker.Task, c *worker.Conn) error {
			for b := make([]byte, 1); ; {
				if _, err := c.Read(w, b); err != nil {
					return err
				}
				switch b[0] {
				case 'e':
					return errBoom
				case 'p':
					panic("out of cheese")
				case 'x':
					runtime.Goexit()
				}
				fmt.Fprint(c.For(w), w.Worker())
			}
		})
		ask := func(c net.Conn, request, reply string) {
			t.Helper()
			fmt.Fprint(c, request)
			expect(t, c, []byte(reply))
		}
		first, second := dial(t, l), dial(t, l)
		ask(first, "?", "0")
		ask(second, "?", "1")
		for request, logged := range map[string]string{"e": "connection from 127.0.0.1", "p": "out of cheese", "x": "Goexit"} {
			failing := dial(t, l)
			fmt.Fprint(failing, request)
			expectEOF(t, failing)
			log <- <-log // waits for the line
			log.expectOne(t, "level=ERROR", logged)
		}

		l.Close() // those that were accepted go on
		ask(first, "?", "0")
		first.Close()
		second.Close()
	}, logger)
	equal(t, "lines logged for peers that left", len(log), 0)
}

func TestCancellingEndsServeAndItsConnections(t *testing.T) {
	l := listen(t, "tcp")
	var client net.Conn
	run(t, one, func(s *task.Scope, p *worker.Pool) {
		worker.Serve(s, l, p.Unpinned, echo)
		client = dial(t, l)
		fmt.Fprint(client, "x")
		expect(t, client, []byte("x"))
		s.Cancel("")
	})
	expectEOF(t, client)
	_, err := l.Accept()
	isErr(t, "Accept", err, net.ErrClosed)
}

// A scriptedListener returns what it is sent: a net.Conn or an error.
type scriptedListener struct {
	results chan any
	ctx     context.Context
	cancel  context.CancelFunc
}

func newScriptedListener() *scriptedListener {
	ctx, cancel := context.WithCancel(context.Background())
	return &scriptedListener{make(chan any), ctx, cancel}
}

func (l *scriptedListener) Addr() net.Addr { return &net.UnixAddr{Name: "scripted"} }
func (l *scriptedListener) Close() error   { l.cancel(); return nil }

func (l *scriptedListener) Accept() (net.Conn, error) {
	select {
	case result := <-l.results:
		c, _ := result.(net.Conn)
		err, _ := result.(error)
		return c, err
	case <-l.ctx.Done():
		return nil, net.ErrClosed
	}
}

func (l *scriptedListener) dial() net.Conn {
	ours, peer := net.Pipe()
	l.results <- ours
	return peer
}

func TestServeWaitsOutPassingErrorsAndReportsALastingOne(t *testing.T) {
	log, logger := logging()
	synctest.Test(t, func(t *testing.T) {
		l := newScriptedListener()
		err := try(t.Context(), one, func(s *task.Scope, p *worker.Pool) {
			worker.Serve(s, l, p.Unpinned, echo)
			start := time.Now()
			for range 20 {
				for _, errno := range []syscall.Errno{syscall.EMFILE, syscall.ENFILE, syscall.ENOBUFS, syscall.ECONNABORTED} {
					l.results <- &net.OpError{Op: "accept", Err: os.NewSyscallError("accept", errno)}
				}
			}
			client := l.dial()
			if took := time.Since(start); took < 10*time.Second || took > 20*time.Second {
				t.Errorf("80 failures took %v, want about a quarter of a second each", took)
			}
			fmt.Fprint(client, "x")
			expect(t, client, []byte("x"))
			l.results <- errBoom
			expectEOF(t, client)
		}, logger)
		isErr(t, "scope", err, errBoom)
	})
	log.expectOne(t, "level=WARN", syscall.EMFILE.Error())
}

func napOnConn(*worker.Task, *worker.Conn) error {
	time.Sleep(time.Second)
	return nil
}

func TestConnectionTaskIsNamedByItsHandler(t *testing.T) {
	log, logger := logging()
	bubble(t, one, func(s *task.Scope, p *worker.Pool) {
		l := newScriptedListener()
		defer l.Close()
		worker.Serve(s, l, p.Pinned, napOnConn)
		l.dial()
		l.dial()
	}, logger)
	log.expectOne(t, "task=worker_test.napOnConn")
}

func TestAcceptClosesOnlyWhatWasNotHandedOn(t *testing.T) {
	bubble(t, two, func(s *task.Scope, p *worker.Pool) {
		l := newScriptedListener()
		defer l.Close()
		worker.Accept(s, l, p.Pinned, func(conns *task.Scope, at worker.Place, c *worker.Conn) error {
			b := make([]byte, 1)
			_, err := c.Read(nil, b)
			switch b[0] {
			case 'e':
				return errors.Join(err, errBoom)
			case 'p':
				panic("out of cheese")
			}
			worker.Go(conns, at, func(w *worker.Task) error { return echo(w, c) })
			return nil
		})
		kept := l.dial()
		defer kept.Close()
		fmt.Fprint(kept, "k")
		for _, request := range []string{"e", "p"} {
			failing := l.dial()
			_, _ = io.WriteString(failing, request)
			expectEOF(t, failing)
		}
		fmt.Fprint(kept, "still here")
		expect(t, kept, []byte("still here"))
	})
}
