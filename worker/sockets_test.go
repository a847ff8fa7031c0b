package worker_test

import (
	"bytes"
	"context"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/heddle-go/heddle/task"
	"github.com/heddle-go/heddle/worker"
)

// A transport is one kind of connection. The tests of sockets run on each, so that
// epoll and the portable path are held to the same rules.
type transport struct {
	name    string
	connect func(t *testing.T) (ours, peer net.Conn)
}

// opaque hides a connection's type, so that Adopt takes the portable path.
type opaque struct{ *net.TCPConn }

var (
	overTCP  = transport{"tcp", func(t *testing.T) (net.Conn, net.Conn) { return connect(t, "tcp") }}
	overUnix = transport{"unix", func(t *testing.T) (net.Conn, net.Conn) { return connect(t, "unix") }}
	overPipe = transport{"pipe", func(*testing.T) (net.Conn, net.Conn) { return net.Pipe() }}

	overOpaqueTCP = transport{"portable tcp", func(t *testing.T) (net.Conn, net.Conn) {
		ours, peer := connect(t, "tcp")
		return opaque{ours.(*net.TCPConn)}, peer
	}}

	everyTransport = []transport{overTCP, overUnix, overOpaqueTCP, overPipe}
	halfClosable   = []transport{overTCP, overUnix, overOpaqueTCP}
	resettable     = []transport{overTCP, overOpaqueTCP}
)

func listen(t *testing.T, network string) net.Listener {
	t.Helper()
	if runtime.GOOS == "js" {
		t.Skip("WebAssembly has no real sockets")
	}
	address := "127.0.0.1:0"
	if network == "unix" {
		dir, err := os.MkdirTemp("", "heddle") // the path of t.TempDir can be too long
		must(t, err)
		t.Cleanup(func() { os.RemoveAll(dir) })
		address = filepath.Join(dir, "s")
	}
	l, err := net.Listen(network, address)
	must(t, err)
	t.Cleanup(func() { l.Close() })
	return l
}

func dial(t *testing.T, l net.Listener) net.Conn {
	t.Helper()
	c, err := net.Dial(l.Addr().Network(), l.Addr().String())
	must(t, err)
	t.Cleanup(func() { c.Close() })
	return c
}

// connect returns two ends whose buffers are much smaller than large.
func connect(t *testing.T, network string) (ours, peer net.Conn) {
	l := listen(t, network)
	defer l.Close()
	peer = dial(t, l)
	ours, err := l.Accept()
	must(t, err)
	for _, c := range []net.Conn{ours, peer} {
		c := c.(interface {
			SetReadBuffer(int) error
			SetWriteBuffer(int) error
		})
		must(t, c.SetReadBuffer(128<<10))
		must(t, c.SetWriteBuffer(64<<10))
	}
	return ours, peer
}

// large is more than any transport buffers, and has no pattern that could hide a
// misplaced byte.
var large = func() []byte {
	b := make([]byte, 1<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b)
	return b
}()

// A link is a Conn in a pool of two workers, and the other end.
type link struct {
	t    *testing.T
	s    *task.Scope
	pool *worker.Pool
	conn *worker.Conn
	peer net.Conn
}

// onEach runs test once on each transport.
func onEach(t *testing.T, transports []transport, test func(t *testing.T, l link)) {
	for _, tr := range transports {
		t.Run(tr.name, func(t *testing.T) {
			run(t, two, func(s *task.Scope, p *worker.Pool) {
				l := newLink(t, s, p, tr)
				defer l.peer.Close()
				test(t, l)
			})
		})
	}
}

func newLink(t *testing.T, s *task.Scope, p *worker.Pool, tr transport) link {
	ours, peer := tr.connect(t)
	c, err := p.Adopt(ours)
	must(t, err)
	return link{t, s, p, c, peer}
}

// start runs fn as a task of s on worker 0. It returns once fn has ended or first
// waited, with a function that waits for its error.
func (l link) start(s *task.Scope, fn func(*worker.Task) error) (wait func() error) {
	result := worker.Spawn(s, l.pool.At(0), func(w *worker.Task) (error, error) { return fn(w), nil })
	_, _ = worker.Spawn(l.s, l.pool.At(0), func(*worker.Task) (int, error) { return 0, nil }).Await(l.s.Context())
	return func() error {
		err, failure := result.Await(l.s.Context())
		must(l.t, failure)
		return err
	}
}

// send has the peer send text. It does so from a task, since a pipe's Write waits
// for the reader.
func (l link) send(text string) (wait func()) {
	sent := task.Spawn(l.s, func(context.Context) (int, error) {
		n, _ := io.WriteString(l.peer, text)
		return n, nil
	})
	return func() { _, _ = sent.Await(l.s.Context()) }
}

// reset has the peer abort its TCP connection.
func (l link) reset() {
	must(l.t, l.peer.(*net.TCPConn).SetLinger(0))
	l.peer.Close()
}

// expect reads len(want) bytes from r.
func expect(t *testing.T, r io.Reader, want []byte) {
	t.Helper()
	got := make([]byte, len(want))
	n, err := io.ReadFull(r, got)
	if err != nil || !bytes.Equal(got, want) {
		t.Errorf("read %d bytes, %.40q, and %v; want %d bytes, %.40q", n, got[:n], err, len(want), want)
	}
}

func expectEOF(t *testing.T, r io.Reader) {
	t.Helper()
	if n, err := r.Read(make([]byte, 1)); n != 0 || err != io.EOF {
		t.Errorf("Read = %d, %v; want io.EOF", n, err)
	}
}

func closeWrite(c net.Conn) error { return c.(interface{ CloseWrite() error }).CloseWrite() }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// echo returns what c receives.
func echo(w *worker.Task, c *worker.Conn) error {
	_, err := io.Copy(c.For(w), c.For(w))
	return err
}
