//go:build unix

package durable_test

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/heddle-go/heddle/durable"
	"github.com/heddle-go/heddle/durable/postgres"
	"github.com/heddle-go/heddle/task"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

// The fault tests run this binary again, as servers and hosts that can be killed.
// A child stops when its standard input closes, so none outlives the test.

const roleVariable = "HEDDLE_TEST_ROLE"

// A role tells a child what to be: exactly one of its pointers is set.
type role struct {
	Server   *serverRole
	Host     *hostRole
	Embedded *embeddedRole

	Program string `json:"-"` // another test binary to run, if not this one
}

type serverRole struct {
	Name, Dir, Routes string
	Port, RoutePort   int
	Quota             int64
}

type hostRole struct {
	URL, Namespace string
	Version        int
}

func TestMain(m *testing.M) {
	text := os.Getenv(roleVariable)
	if text == "" {
		os.Exit(m.Run())
	}
	ctx, stop := context.WithCancel(context.Background())
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		stop()
	}()
	var r role
	err := json.Unmarshal([]byte(text), &r)
	if err == nil {
		err = task.Run(ctx, func(s *task.Scope) error {
			switch {
			case r.Server != nil:
				return r.Server.play(s)
			case r.Host != nil:
				return r.Host.play(s)
			}
			return r.Embedded.play(s)
		}, task.Logger(slog.New(slog.NewTextHandler(os.Stderr, nil))))
	}
	if err != nil && ctx.Err() == nil {
		fmt.Println("failed:", strings.ReplaceAll(err.Error(), "\n", " "))
		os.Exit(1)
	}
}

func (r *serverRole) play(s *task.Scope) error {
	opts := &server.Options{ServerName: r.Name, Host: "127.0.0.1", Port: r.Port, NoSigs: true, JetStream: true, StoreDir: r.Dir}
	if r.Routes != "" {
		opts.Cluster = server.ClusterOpts{Name: "test", Host: "127.0.0.1", Port: r.RoutePort, PoolSize: -1}
		opts.Routes = server.RoutesFromStr(r.Routes)
	}
	if r.Quota > 0 {
		opts.JetStreamMaxStore, opts.JetStreamMaxMemory = r.Quota, 1<<20
	}
	starveOnSignal(s)
	srv, err := server.NewServer(opts)
	if err != nil {
		return err
	}
	srv.Start()
	defer srv.Shutdown()
	if !srv.ReadyForConnections(patience) {
		return fmt.Errorf("server %s did not start", r.Name)
	}
	fmt.Println("ready")
	<-s.Context().Done()
	return nil
}

// starveOnSignal leaves the process without file descriptors from SIGUSR1 to SIGUSR2.
func starveOnSignal(s *task.Scope) {
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, syscall.SIGUSR1, syscall.SIGUSR2)
	s.Service(func(ctx context.Context) (err error) {
		for err == nil {
			select {
			case <-ctx.Done():
				return nil
			case sig := <-signals:
				err = starve(sig == syscall.SIGUSR1)
			}
		}
		return err
	})
}

func starve(on bool) error {
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return err
	}
	limit.Cur = min(limit.Max, 10_000)
	if on {
		limit.Cur = 3
	}
	return syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit)
}

func (r *hostRole) play(s *task.Scope) error {
	e, err := openURL(s, r.URL, durable.Namespace(r.Namespace))
	if err != nil {
		return err
	}
	if r.Version == 2 {
		var peers *durable.Fleet[string, ledger, bankEvent]
		if peers, err = durable.Client(e, bankV2(nil)); err == nil {
			_, err = durable.Host(e, bankV2(peers.Ref))
		}
	} else {
		var peers *bankFleet
		if peers, err = durable.Client(e, bank(nil, nil)); err == nil {
			_, err = durable.Host(e, bank(peers.Ref, answerWithPID))
		}
	}
	if err != nil {
		return err
	}
	fmt.Println("ready")
	<-s.Context().Done()
	return nil
}

// openURL returns an engine on NATS or PostgreSQL, whose connections close with s.
func openURL(s *task.Scope, url string, opts ...durable.Option) (*durable.Engine, error) {
	atEnd := func(hangUp func()) {
		s.Service(func(ctx context.Context) error {
			<-ctx.Done()
			hangUp()
			return nil
		})
	}
	if strings.HasPrefix(url, "postgres") {
		pool, err := pgxpool.New(context.Background(), url)
		if err != nil {
			return nil, err
		}
		atEnd(pool.Close)
		return postgres.Open(s, pool, opts...)
	}
	nc, err := nats.Connect(url, clusterOptions...)
	if err != nil {
		return nil, err
	}
	atEnd(nc.Close)
	return durable.Connect(s, nc, opts...)
}

var clusterOptions = []nats.Option{nats.Timeout(patience), nats.MaxReconnects(-1), nats.ReconnectWait(100 * time.Millisecond)}

func answerWithPID(_ *account, m bankTurn, ev custom) bankStep {
	ev.Reply.Send(os.Getpid())
	return m.Keep()
}

type child struct {
	t      testing.TB
	cmd    *exec.Cmd
	stdin  io.Closer
	stdout *bufio.Scanner
	stderr strings.Builder
	wait   func() error
}

// spawn returns once the child has said that it is ready.
func spawn(t testing.TB, r role) *child {
	t.Helper()
	c := launch(t, r)
	c.ready()
	return c
}

func launch(t testing.TB, r role) *child {
	t.Helper()
	text, err := json.Marshal(r)
	ok(t, err)
	self, err := os.Executable()
	ok(t, err)
	c := &child{t: t, cmd: exec.Command(cmp.Or(r.Program, self))}
	c.cmd.Env = append(os.Environ(), roleVariable+"="+string(text), "GORACE=atexit_sleep_ms=0")
	c.cmd.Stderr, c.wait = &c.stderr, sync.OnceValue(c.cmd.Wait)
	c.stdin, err = c.cmd.StdinPipe()
	ok(t, err)
	stdout, err := c.cmd.StdoutPipe()
	ok(t, err)
	c.stdout = bufio.NewScanner(stdout)
	ok(t, c.cmd.Start())
	t.Cleanup(func() {
		c.kill()
		if log := c.stderr.String(); strings.Contains(log, "DATA RACE") {
			t.Errorf("%s:\n%s", text, log)
		} else if t.Failed() && log != "" {
			t.Logf("%s:\n%.4000s", text, log)
		}
	})
	return c
}

func (c *child) ready() {
	c.t.Helper()
	if c.stdout.Scan(); c.stdout.Text() != "ready" {
		c.t.Fatalf("a child did not start: %q", c.stdout.Text())
	}
}

func (c *child) signal(sig syscall.Signal) { _ = c.cmd.Process.Signal(sig) } // it may have exited

func (c *child) kill() {
	c.signal(syscall.SIGKILL)
	_ = c.wait() // it reports the kill
}

func (c *child) stop() {
	c.t.Helper()
	ok(c.t, c.stdin.Close())
	ok(c.t, c.wait())
}

// A cluster is three server processes.
type cluster struct {
	t       testing.TB
	url     string
	roles   map[string]*serverRole
	servers map[string]*child
}

func startCluster(t testing.TB) *cluster {
	c := &cluster{t: t, roles: map[string]*serverRole{}, servers: map[string]*child{}}
	ports := freePorts(t, 6)
	c.url = fmt.Sprintf("nats://127.0.0.1:%d,nats://127.0.0.1:%d,nats://127.0.0.1:%d", ports[0], ports[1], ports[2])
	routes := fmt.Sprintf("nats://127.0.0.1:%d,nats://127.0.0.1:%d,nats://127.0.0.1:%d", ports[3], ports[4], ports[5])
	for i, name := range []string{"a", "b", "c"} {
		c.roles[name] = &serverRole{Name: name, Dir: t.TempDir(), Routes: routes, Port: ports[i], RoutePort: ports[3+i]}
		c.servers[name] = launch(t, role{Server: c.roles[name]})
	}
	for _, s := range c.servers {
		s.ready()
	}
	return c
}

// lastPort is the last that freePorts has tried, less its first.
var lastPort atomic.Int32

// freePorts looks below the range that the system gives out by itself, so that a
// port stays free until its server starts, and while that is down.
func freePorts(t testing.TB, n int) (ports []int) {
	for len(ports) < n {
		port := 20000 + os.Getpid()%200*50 + int(lastPort.Add(1))
		if port > 32000 {
			t.Fatal("no free ports")
		}
		if l, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port)); err == nil {
			ports = append(ports, port)
			ok(t, l.Close())
		}
	}
	return ports
}
