package sim_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"time"

	"github.com/heddle-go/heddle/sim"
	"github.com/heddle-go/heddle/task"
)

// These are the bugs of the corpus that lie on a network.

// withServer calls client, with a way to dial a server that handles one connection
// at a time.
func withServer(ctx context.Context, n *sim.Net, handle func(net.Conn), client func(dial func() net.Conn) error) error {
	l, err := n.Listen("tcp", "server:80")
	if err != nil {
		return err
	}
	return inScope(ctx, func(s *task.Scope) error {
		defer l.Close()
		s.Go(func(context.Context) error {
			for {
				conn, err := l.Accept()
				if err != nil {
					return nil
				}
				handle(conn)
				conn.Close()
			}
		})
		return client(func() net.Conn {
			for {
				if conn, err := n.Host("client").DialContext(ctx, "tcp", "server:80"); err == nil {
					return conn
				}
			}
		})
	})
}

// eachLine calls fn with each whole line of r.
func eachLine(r io.Reader, fn func(line string)) {
	for lines := bufio.NewReader(r); ; {
		line, err := lines.ReadString('\n')
		if err != nil {
			return
		}
		fn(line)
	}
}

func lateReply(ctx context.Context, n *sim.Net, fixed bool) error {
	echo := func(conn net.Conn) {
		eachLine(conn, func(line string) { _, _ = io.WriteString(conn, line) })
	}
	return withServer(ctx, n, echo, func(dial func() net.Conn) error {
		conn := dial()
		defer func() { conn.Close() }()
		for _, question := range []string{"a\n", "b\n"} {
			_ = conn.SetDeadline(time.Now().Add(time.Second))
			_, _ = io.WriteString(conn, question)
			answer := make([]byte, len(question))
			_, err := io.ReadFull(conn, answer)
			if err == nil && string(answer) != question {
				return fmt.Errorf("%q got the answer %q", question, answer)
			}
			if err != nil && (fixed || !errors.Is(err, os.ErrDeadlineExceeded)) {
				conn.Close()
				conn = dial()
			}
		}
		return nil
	})
}

func resendAfterReconnect(ctx context.Context, n *sim.Net, fixed bool) error {
	var log []string
	collect := func(conn net.Conn) {
		_, _ = conn.Write([]byte{byte(len(log))}) // how many lines it has
		eachLine(conn, func(line string) {
			log = append(log, strings.TrimSpace(line))
			_, _ = conn.Write([]byte{byte(len(log))})
		})
	}
	lines := []string{"a", "b", "c"}
	err := withServer(ctx, n, collect, func(dial func() net.Conn) error {
		for next := 0; next < len(lines); {
			conn := dial()
			var has [1]byte
			_, err := conn.Read(has[:])
			if err == nil && fixed {
				next = int(has[0]) // a line whose acknowledgement was lost is not sent again
			}
			for err == nil && next < len(lines) {
				_, _ = io.WriteString(conn, lines[next]+"\n")
				_, err = conn.Read(has[:])
				if err == nil {
					next++
				}
			}
			conn.Close()
		}
		return nil
	})
	if got := strings.Join(log, ""); got != "abc" {
		return fmt.Errorf("the log is %q", got)
	}
	return err
}

func readIsNotAMessage(ctx context.Context, n *sim.Net, fixed bool) error {
	const message = "12345678"
	greet := func(conn net.Conn) { _, _ = io.WriteString(conn, message) }
	return withServer(ctx, n, greet, func(dial func() net.Conn) error {
		conn := dial()
		defer conn.Close()
		read := conn.Read
		if fixed {
			read = func(p []byte) (int, error) { return io.ReadFull(conn, p) }
		}
		buf := make([]byte, len(message))
		if _, err := read(buf); err == nil && string(buf) != message {
			return errors.New("the message is torn")
		}
		return nil
	})
}

func frameInTwoWrites(ctx context.Context, n *sim.Net, fixed bool) error {
	var garbled error
	check := func(conn net.Conn) {
		eachLine(conn, func(line string) {
			if line != "a:a\n" && line != "b:b\n" {
				garbled = errors.New("a frame is garbled")
			}
		})
	}
	err := withServer(ctx, n, check, func(dial func() net.Conn) error {
		conn := dial()
		defer conn.Close()
		send := func(name string) func(context.Context) error {
			return func(context.Context) error {
				parts := []string{name + ":", name + "\n"}
				if fixed {
					parts = []string{parts[0] + parts[1]}
				}
				for _, part := range parts {
					_, _ = io.WriteString(conn, part)
				}
				return nil
			}
		}
		_ = together(ctx, send("a"), send("b"))
		return task.Sleep(ctx, time.Minute) // for the server to read them
	})
	return errors.Join(err, garbled)
}
