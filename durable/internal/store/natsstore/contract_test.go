package natsstore

import (
	"context"
	"flag"
	"fmt"
	"net"
	"net/url"
	"sync/atomic"
	"testing"
	"time"

	"github.com/heddle-go/heddle/durable/internal/store"
	"github.com/heddle-go/heddle/durable/internal/store/storetest"
	"github.com/heddle-go/heddle/internal/testonly/relay"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nuid"
)

func startServer(t *testing.T, opts *server.Options) *server.Server {
	t.Helper()
	opts.Host, opts.Port, opts.NoSigs, opts.JetStream, opts.StoreDir = "127.0.0.1", server.RANDOM_PORT, true, true, t.TempDir()
	srv, err := server.NewServer(opts)
	if err != nil {
		t.Fatal(err)
	}
	srv.Start()
	t.Cleanup(func() {
		srv.Shutdown()
		srv.WaitForShutdown()
	})
	if !srv.ReadyForConnections(time.Minute) {
		t.Fatal("the server did not start")
	}
	return srv
}

// namespaces returns what storetest needs. Each process has a connection of its own,
// to the next of the servers.
func namespaces(cfg store.Config, servers ...*server.Server) func(*testing.T) storetest.Namespace {
	var connections atomic.Int64
	return func(t *testing.T) storetest.Namespace {
		var first *relay.Relay
		n := storetest.Namespace{Config: cfg}
		n.Config.Namespace = nuid.Next()
		n.Open = func(ctx context.Context, cfg store.Config, env store.Env) (store.Backend, error) {
			r := relay.Start(t, servers[int(connections.Add(1))%len(servers)].Addr().String())
			if first == nil {
				first = r
			}
			nc, err := nats.Connect("nats://"+r.Addr(), nats.Timeout(time.Minute), nats.IgnoreDiscoveredServers(),
				nats.MaxReconnects(-1), nats.ReconnectWait(time.Millisecond), nats.ReconnectJitter(0, 0), nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))
			if err != nil {
				return nil, err
			}
			t.Cleanup(nc.Close)
			return Opener(nc)(ctx, cfg, env)
		}
		if !cfg.Local {
			n.Disturb = func() (stop func()) {
				// Each cut can cost a second, while a request waits for its lost answer.
				var pieces atomic.Int64
				first.CutWhen(func() bool {
					n := pieces.Add(1)
					return n == 40 || n == 141 || n == 250
				})
				return func() { first.CutWhen(nil) }
			}
		}
		return n
	}
}

func TestContract(t *testing.T) {
	t.Parallel()
	storetest.Run(t, namespaces(store.Config{}, startServer(t, &server.Options{})))
}

func TestContractOfAnExclusiveStore(t *testing.T) {
	t.Parallel()
	storetest.Run(t, namespaces(store.Config{Local: true}, startServer(t, &server.Options{})))
}

var replicas = flag.Bool("replicas", false, "also run the contract on a cluster of three servers")

func TestContractWithReplicas(t *testing.T) {
	if !*replicas {
		t.Skip("it needs -replicas")
	}
	var routes []*url.URL
	var ports []int
	for range 3 {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		ports = append(ports, l.Addr().(*net.TCPAddr).Port)
		routes = append(routes, &url.URL{Scheme: "nats", Host: l.Addr().String()})
		l.Close()
	}
	var servers []*server.Server
	for i, port := range ports {
		cluster := server.ClusterOpts{Name: "test", Host: "127.0.0.1", Port: port, PoolSize: -1}
		servers = append(servers, startServer(t, &server.Options{ServerName: fmt.Sprint("s", i), Cluster: cluster, Routes: routes}))
	}
	storetest.Run(t, namespaces(store.Config{}, servers...))
}
