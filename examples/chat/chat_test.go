package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/machine/machinetest"
)

// A logLines is a log that a test can wait on.
type logLines chan string

func (l logLines) Write(p []byte) (int, error) {
	l <- string(p)
	return len(p), nil
}

// A tightListener gives its first connections small buffers, so that they soon fill.
type tightListener struct {
	net.Listener
	left int
}

func (l *tightListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err == nil && l.left > 0 {
		l.left--
		err = conn.(*net.TCPConn).SetWriteBuffer(2048)
	}
	return conn, err
}

type testServer struct {
	t        *testing.T
	addr     string
	log      logLines
	shutDown func() error // as SIGTERM does
}

func startServer(t *testing.T, tight int) *testServer {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	s := &testServer{t: t, addr: listener.Addr().String(), log: make(logLines, 4096)}
	c := defaultConfig(log.New(s.log, "", 0))
	c.unsent = 32 << 10
	c.grace = time.Minute // the machine may be busy with other tests

	ctx, cancel := context.WithCancel(t.Context())
	result := make(chan error, 1)
	go func() { result <- c.serve(ctx, &tightListener{listener, tight}) }()
	s.shutDown = sync.OnceValue(func() error {
		cancel()
		return <-result
	})
	t.Cleanup(func() {
		if err := s.shutDown(); err != nil {
			t.Errorf("serve: %v", err)
		}
	})
	return s
}

type client struct {
	t    *testing.T
	conn *net.TCPConn
	in   *bufio.Reader
	nick string
}

// join connects a client, and returns when it is in the room.
func (s *testServer) join(nick, room string) *client {
	s.t.Helper()
	conn, err := net.Dial("tcp", s.addr)
	if err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(func() { conn.Close() })
	if err := conn.SetDeadline(time.Now().Add(3 * time.Minute)); err != nil {
		s.t.Fatal(err)
	}
	c := &client{s.t, conn.(*net.TCPConn), bufio.NewReader(conn), nick}
	c.send("/nick " + nick + "\r\n/join " + room + "\n")
	if got := c.next(); !strings.HasPrefix(got, "* you are in lobby as guest") {
		s.t.Fatalf("the greeting is %q", got)
	}
	c.expect("* you are "+nick, "* you are in "+room)
	return c
}

func (c *client) send(text string) {
	if _, err := io.WriteString(c.conn, text); err != nil {
		c.t.Errorf("%s: %v", c.nick, err)
	}
}

const hasEnded = "(end)"

func (c *client) next() string {
	text, err := c.in.ReadString('\n')
	if errors.Is(err, io.EOF) {
		return hasEnded
	} else if err != nil {
		return "(" + err.Error() + ")"
	}
	return strings.TrimSuffix(text, "\n")
}

func (c *client) expect(lines ...string) {
	c.t.Helper()
	for _, want := range lines {
		if got := c.next(); got != want {
			c.t.Errorf("%s got %.80q, want %.80q", c.nick, got, want)
		}
	}
}

// A testRoom is clients that each say the same number of lines, and hear them all.
type testRoom struct {
	talkers, stalled []*client
	lines, padding   int
	heard            [][]string // by talker
}

func (r *testRoom) text(n int) string { return fmt.Sprint(n, strings.Repeat(".", r.padding)) }

func (r *testRoom) talk(everyone *sync.WaitGroup) {
	r.heard = make([][]string, len(r.talkers))
	for i, c := range r.talkers {
		everyone.Go(func() {
			for n := range r.lines {
				c.send(r.text(n) + "\n")
			}
			for range r.lines * len(r.talkers) {
				r.heard[i] = append(r.heard[i], c.next())
			}
		})
	}
}

// check fails unless all heard one order, which has each talker's lines as they were said.
func (r *testRoom) check(t *testing.T) {
	order := r.heard[0]
	for i, c := range r.talkers {
		var got, want []string
		for _, text := range order {
			if text, ok := strings.CutPrefix(text, "<"+c.nick+"> "); ok {
				got = append(got, text)
			}
		}
		for n := range r.lines {
			want = append(want, r.text(n))
		}
		if !slices.Equal(got, want) || !slices.Equal(r.heard[i], order) {
			t.Errorf("%s: %d of its %d lines were heard, or it heard another order", c.nick, len(got), len(want))
		}
	}
	for _, c := range r.stalled {
		got, _ := io.ReadAll(c.in) // a reset is as good an end as any
		if all := strings.Join(order, "\n"); len(got) >= len(all) || !strings.HasPrefix(all, string(got)) {
			t.Errorf("%s got %d bytes, which are not a part of the room's %d", c.nick, len(got), len(all))
		}
	}
}

func TestAThousandClientsSomeStalled(t *testing.T) {
	t.Parallel()
	const stalled, talkers = 20, 980
	s := startServer(t, stalled)

	// The first two rooms are loud enough to fill the buffers of their stalled members.
	rooms := make([]*testRoom, talkers/10)
	for i := range rooms {
		rooms[i] = &testRoom{lines: 2}
	}
	for i := range stalled {
		r, c := rooms[i%2], s.join(fmt.Sprint("stalled", i), fmt.Sprint("room", i%2))
		r.stalled, r.lines, r.padding = append(r.stalled, c), 30, 1000
	}
	for i := range talkers {
		r := rooms[i/10]
		r.talkers = append(r.talkers, s.join(fmt.Sprint("talker", i), fmt.Sprint("room", i/10)))
	}

	var everyone sync.WaitGroup
	for _, r := range rooms {
		r.talk(&everyone)
	}
	everyone.Wait()
	for range stalled {
		select {
		case entry := <-s.log:
			if !strings.HasPrefix(entry, "stalled") {
				t.Fatalf("the log has %q", entry)
			}
		case <-time.After(time.Minute):
			t.Fatal("a stalled client has not been cut off")
		}
	}

	for _, r := range rooms {
		everyone.Go(func() { r.check(t) })
	}
	everyone.Wait()

	if err := s.shutDown(); err != nil {
		t.Fatal(err)
	}
	for _, r := range rooms {
		for _, c := range r.talkers {
			c.expect("* the server is shutting down", hasEnded)
		}
	}
}

func TestLinesAsPeopleTypeThem(t *testing.T) {
	t.Parallel()
	s := startServer(t, 0)
	ann, bob := s.join("ann", "tea"), s.join("bob", "tea")
	longest := strings.Repeat("x", maxLine)
	const refusal = "* that line was not sent: the limit is 1024 bytes"

	ann.send(longest + "y\n" + strings.Repeat(longest, 100) + "\n\n/who\n/dance\n/nick two words\n")
	ann.expect(refusal, refusal, "* 2 in tea", "* the commands are "+commands, "* a name is 1 to 32 letters, digits, - or _")

	// The last line has no ending, and the client closes its half as nc does.
	ann.send(longest + "\r\ncafé \x1b[2J\xff\nbye")
	if err := ann.conn.CloseWrite(); err != nil {
		t.Fatal(err)
	}
	said := []string{"<ann> " + longest, "<ann> café \ufffd[2J\ufffd", "<ann> bye"}
	ann.expect(append(said, "* goodbye", hasEnded)...)
	bob.expect(said...)
	bob.send("/who\n/quit\n")
	bob.expect("* 1 in tea", "* goodbye", hasEnded)
}

func TestAnEmptyRoomLeavesUnlessSomeoneJoins(t *testing.T) {
	c := defaultConfig(nil)
	d := machinetest.NewDriver(t, c.newRoom("tea"))
	d.Send(unused{}, join{session: 1})
	d.Advance(time.Hour)
	d.Send(leave{1})
	d.Advance(c.roomIdle - 1)
	if stopped, _ := d.Stopped(); stopped {
		t.Fatalf("it left early:\n%s", d.Transcript())
	}
	d.Advance(1)
	if stopped, err := d.Stopped(); !stopped || err != nil {
		t.Errorf("it has not left:\n%s", d.Transcript())
	}
}

// neverFull is the output of a client that reads at once.
type neverFull struct{ *machinetest.Conn }

func (c neverFull) TryWrite(b []byte) error {
	_, err := c.Write(b)
	return err
}

func TestAClientThatFallsBehindItsRoomIsCutOff(t *testing.T) {
	c := defaultConfig(log.New(io.Discard, "", 0))
	c.backlog = 2
	lobby := machinetest.NewDriver(t, c.newRoom("lobby"))
	d := machinetest.NewDriver(t, c.newSession(1, func(string) machine.Ref[roomEvent] { return lobby.Ref() }))
	conn := new(machinetest.Conn)
	d.Send(connected{neverFull{conn}, readLines(nil)}) // the Driver does not run it

	lobby.Send(say{text: "one\n"}, say{text: "two\n"})
	if d.State() != chatting || !strings.HasSuffix(conn.Written(), "one\ntwo\n") {
		t.Fatalf("within the backlog, it wrote %q", conn.Written())
	}
	lobby.Send(say{text: "three\n"}, say{text: "four\n"}, say{text: "five\n"})
	stopped, _ := d.Stopped()
	if !stopped || !conn.Closed() || lobby.State() != empty || !strings.HasSuffix(conn.Written(), "two\n* you are too slow, goodbye\n") {
		t.Errorf("it wrote %q:\n%s", conn.Written(), d.Transcript())
	}
}
