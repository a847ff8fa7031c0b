package durable_test

import (
	"testing"

	"github.com/heddle-go/heddle/durable"
	"github.com/heddle-go/heddle/task"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

// startServer returns the URL of a new server on loopback.
func startServer(t testing.TB, adjust func(*server.Options)) string {
	t.Helper()
	return runServer(t, adjust).ClientURL()
}

func runServer(t testing.TB, adjust func(*server.Options)) *server.Server {
	t.Helper()
	opts := &server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true, JetStream: true, StoreDir: t.TempDir()}
	if adjust != nil {
		adjust(opts)
	}
	srv, err := server.NewServer(opts)
	ok(t, err)
	srv.Start()
	t.Cleanup(func() {
		srv.Shutdown()
		srv.WaitForShutdown()
	})
	if !srv.ReadyForConnections(patience) {
		t.Fatal("the server did not start")
	}
	return srv
}

func dial(t testing.TB, url string) *nats.Conn {
	t.Helper()
	nc, err := nats.Connect(url, nats.Timeout(patience), nats.MaxReconnects(-1))
	ok(t, err)
	t.Cleanup(nc.Close)
	return nc
}

func connect(t testing.TB, url string, opts ...durable.Option) (*durable.Engine, *task.Scope) {
	t.Helper()
	nc := dial(t, url)
	s := open(t)
	e, err := durable.Connect(s, nc, append([]durable.Option{durable.Partitions(4)}, opts...)...)
	ok(t, err)
	return e, s
}
