package sim_test

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/heddle-go/heddle/sim"
	"github.com/heddle-go/heddle/task"
	"golang.org/x/net/nettest"
)

// connect returns both ends of a connection from the host "client" to "server".
func connect(ctx context.Context, n *sim.Net) (client, server net.Conn, err error) {
	l, err := n.Host("server").Listen("tcp", ":0")
	if err != nil {
		return nil, nil, err
	}
	defer l.Close()
	client, err = n.Host("client").DialContext(ctx, "tcp", l.Addr().String())
	if err != nil {
		return nil, nil, err
	}
	server, err = l.Accept()
	return client, server, err
}

func TestConnPassesNettest(t *testing.T) {
	check := func(t *testing.T, n *sim.Net) {
		nettest.TestConn(t, func() (c1, c2 net.Conn, stop func(), err error) {
			c1, c2, err = connect(context.Background(), n)
			return c1, c2, func() { c1.Close(); c2.Close() }, err
		})
	}
	t.Run("in a simulation", func(t *testing.T) {
		sim.Run(t, sim.Config{Runs: 1}, func(_ context.Context, n *sim.Net) error {
			check(t, n)
			return nil
		})
	})
	t.Run("outside one", func(t *testing.T) {
		t.Parallel()
		check(t, new(sim.Net))
	})
}

// echoOverHTTP makes requests from two tasks, and records how each went.
func echoOverHTTP(ctx context.Context, n *sim.Net, j *journal) error {
	l, err := n.Listen("tcp", "web:80")
	if err != nil {
		return err
	}
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		_, _ = w.Write(bytes.ToUpper(body))
	})}
	go func() { _ = server.Serve(l) }()
	defer server.Close()
	client := &http.Client{Transport: &http.Transport{DialContext: n.DialContext}}
	defer client.CloseIdleConnections()

	post := func(word string) func(context.Context) error {
		return func(context.Context) error {
			for range 2 {
				resp, err := client.Post("http://web/", "text/plain", strings.NewReader(word))
				if err != nil {
					j.add("failed")
					continue
				}
				body, err := io.ReadAll(resp.Body)
				resp.Body.Close()
				if err == nil && string(body) != strings.ToUpper(word) {
					return fmt.Errorf("got %q for %q", body, word)
				}
				j.add(string(body))
			}
			return nil
		}
	}
	return together(ctx, post("warp"), post("weft"))
}

func TestNetCarriesHTTP(t *testing.T) {
	for _, faults := range []bool{false, true} {
		var j journal
		sim.Run(t, sim.Config{Runs: 20, Faults: faults, MaxPause: time.Second}, func(ctx context.Context, n *sim.Net) error {
			return echoOverHTTP(ctx, n, &j)
		})
		if got := j.String(); strings.Contains(got, "failed") != faults || strings.Count(got, "W") < 30 {
			t.Errorf("with Faults %v, the requests went: %s", faults, got)
		}
	}
}

func TestFaultsAreOfEveryKindAndNeverCorruptData(t *testing.T) {
	const text = "warp weft shed reed "
	seen := map[string]bool{}
	transfer := func(ctx context.Context, n *sim.Net) error {
		began := time.Now()
		client, server, err := connect(ctx, n)
		if err != nil {
			seen["failed dial"] = true
			return nil
		}
		defer server.Close()
		for range 3 {
			_, _ = io.WriteString(client, text)
		}
		client.Close()

		var got []byte
		for err == nil {
			var buf [len(text)]byte
			var size int
			size, err = server.Read(buf[:])
			got = append(got, buf[:size]...)
			if size > 0 && size < len(buf) {
				seen["short read"] = true
			}
		}
		switch took := time.Since(began); {
		case took > 4*time.Second:
			seen["partition"] = true
		case took > 0:
			seen["delay"] = true
		}
		if errors.Is(err, syscall.ECONNRESET) {
			seen["reset"] = true
		}
		if want := strings.Repeat(text, 3); !strings.HasPrefix(want, string(got)) || err == io.EOF && string(got) != want {
			return fmt.Errorf("read %q, and then %w", got, err)
		}
		return nil
	}
	sim.Run(t, sim.Config{Runs: 30}, transfer)
	if len(seen) != 0 {
		t.Errorf("without Faults there were %v", seen)
	}
	sim.Run(t, sim.Config{Runs: 200, Faults: true}, transfer)
	if len(seen) != 5 {
		t.Errorf("there were only %v", seen)
	}
}

func TestPartitionHoldsDataAndDialsUntilItHeals(t *testing.T) {
	sim.Run(t, sim.Config{Runs: 10}, func(ctx context.Context, n *sim.Net) error {
		client, server, _ := connect(ctx, n)
		defer server.Close()
		l, _ := n.Listen("tcp", "server:80")
		defer l.Close()
		_, _ = io.WriteString(client, "before ")
		n.Partition("server", "client")
		_, _ = io.WriteString(client, "during")
		client.Close()

		var j journal
		began := time.Now()
		dial := func(from string, limit time.Duration) func(context.Context) error {
			return func(ctx context.Context) error {
				ctx, cancel := context.WithTimeout(ctx, limit)
				defer cancel()
				_ = task.Sleep(ctx, time.Millisecond)
				_, err := n.Host(from).DialContext(ctx, "tcp", "server:80")
				if err == nil && from == "client" {
					_ = task.Sleep(ctx, time.Second)
				}
				j.add(time.Since(began), ":", from, ":", errors.Is(err, context.DeadlineExceeded))
				return nil
			}
		}
		_ = together(ctx, dial("other", time.Hour), dial("client", time.Second), dial("client", time.Hour),
			func(ctx context.Context) error {
				_ = task.Sleep(ctx, time.Minute)
				n.Heal("client", "server")
				return nil
			}, func(context.Context) error {
				for words := bufio.NewReader(server); ; {
					word, err := words.ReadString(' ')
					j.add(time.Since(began), ":", strings.TrimSpace(word))
					if err != nil {
						return nil
					}
				}
			})
		if want := "0s:before 1ms:other:false 1s:client:true 1m0s:during 1m1s:client:false"; j.String() != want {
			return fmt.Errorf("got  %s\nwant %s", &j, want)
		}
		return nil
	})
}

func TestNetErrorsAreThoseOfTCP(t *testing.T) {
	sim.Run(t, sim.Config{Runs: 1}, func(ctx context.Context, n *sim.Net) error {
		var errs []error
		want := func(what string, got, target error) {
			if !errors.Is(got, target) {
				errs = append(errs, fmt.Errorf("%s: got %v, want %v", what, got, target))
			}
		}
		_, err := n.DialContext(ctx, "tcp", "nobody:80")
		want("a dial to nobody", err, syscall.ECONNREFUSED)
		_, err = n.Listen("udp", ":53")
		want("udp", err, net.UnknownNetworkError("udp"))
		for _, bad := range []string{"server", "server:http", "server:65536"} {
			_, err = n.Listen("tcp", bad)
			if _, ok := errors.AsType[*net.AddrError](err); !ok {
				errs = append(errs, fmt.Errorf("%s: got %v", bad, err))
			}
		}

		l, _ := n.Listen("tcp", ":80")
		_, err = n.Listen("tcp", "127.0.0.1:80")
		want("a second listener", err, syscall.EADDRINUSE)
		unaccepted, err := n.Host("a").DialContext(ctx, "tcp", "anyone:80")
		want("a listener for any host", err, nil)
		l.Close()
		_, err = l.Accept()
		want("a closed listener", err, net.ErrClosed)
		_, err = unaccepted.Read(make([]byte, 1))
		want("a connection that was never accepted", err, syscall.ECONNRESET)

		client, server, _ := connect(ctx, n)
		_ = client.SetWriteDeadline(time.Now().Add(time.Second))
		_, err = client.Write(make([]byte, 1<<20))
		want("a write to a stalled reader", err, os.ErrDeadlineExceeded)
		_ = client.SetWriteDeadline(time.Time{})
		time.AfterFunc(time.Second, func() { server.Close() })
		_, err = client.Write(make([]byte, 1<<20))
		want("a write to a peer that closes", err, syscall.EPIPE)
		return errors.Join(errs...)
	})
}

func TestMutexMayBeHeldAcrossAWrite(t *testing.T) {
	t.Parallel()
	f := mustFail(t, sim.Config{}, func(ctx context.Context, n *sim.Net) error {
		client, server, _ := connect(ctx, n)
		var mu sync.Mutex
		write := func(word string) func(context.Context) error {
			return func(ctx context.Context) error {
				_ = task.Sleep(ctx, 0)
				mu.Lock()
				defer mu.Unlock()
				_, _ = io.WriteString(client, word)
				_, err := io.WriteString(client, word)
				return err
			}
		}
		_ = together(ctx, write("a"), write("b"), write("c"), write("d"))
		client.Close()
		if got, _ := io.ReadAll(server); string(got) == "ddbbccaa" {
			return errBoom
		}
		return nil
	})
	if f.Err != errBoom {
		t.Errorf("got %v", f.Err)
	}
}
