package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/heddle-go/heddle/task"
	"github.com/heddle-go/heddle/worker"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// startServer runs kv with three shards until the test ends, and returns its address.
func startServer(t *testing.T) net.Addr {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	var stopped sync.WaitGroup
	t.Cleanup(stopped.Wait)
	stopped.Go(func() {
		if err := serve(t.Context(), listener, worker.Config{Workers: 3}); err != nil {
			t.Error(err)
		}
	})
	return listener.Addr()
}

// A client sends raw bytes, and reads raw replies.
type client struct {
	net.Conn
	in *bufio.Reader
}

func dial(t *testing.T, addr net.Addr) client {
	conn, err := net.Dial(addr.Network(), addr.String())
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	must(t, conn.SetDeadline(time.Now().Add(time.Minute)))
	return client{conn, bufio.NewReader(conn)}
}

func encode(args ...string) string {
	var b strings.Builder
	fmt.Fprintf(&b, "*%d\r\n", len(args))
	for _, arg := range args {
		fmt.Fprintf(&b, "$%d\r\n%s\r\n", len(arg), arg)
	}
	return b.String()
}

// send ignores errors, since a server that refuses a request may not read all of it.
func (c client) send(text string) { _, _ = io.WriteString(c, text) }

// reply returns the bytes of the next reply, or "" if the connection has ended.
func (c client) reply() string {
	line, err := c.in.ReadString('\n')
	if err != nil {
		return ""
	}
	n, _ := strconv.Atoi(strings.TrimSpace(line[1:]))
	switch {
	case line[0] == '$' && n >= 0:
		body := make([]byte, n+2)
		_, _ = io.ReadFull(c.in, body)
		line += string(body)
	case line[0] == '*':
		for range n {
			line += c.reply()
		}
	}
	return line
}

func (c client) expect(t *testing.T, want string) {
	t.Helper()
	if got := c.reply(); got != want {
		t.Fatalf("reply = %.60q, want %.60q", got, want)
	}
}

func TestGoRedisWorksUnchanged(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	db := redis.NewClient(&redis.Options{Addr: startServer(t).String()})
	defer db.Close()
	for _, step := range []struct {
		cmd  redis.Cmder
		want string
	}{
		{db.Ping(ctx), "ping: PONG"},
		{db.Echo(ctx, "hi"), "echo hi: hi"},
		{db.Set(ctx, "a", 1, time.Hour), "set a 1 ex 3600: OK"},
		{db.SetNX(ctx, "a", 2, 0), ": false"},
		{db.SetXX(ctx, "a", 3, redis.KeepTTL), ": true"},
		{db.Incr(ctx, "a"), "incr a: 4"},
		{db.MSet(ctx, "b", "x", "c", "y"), "mset b x c y: OK"},
		{db.MGet(ctx, "a", "b", "none", "c"), "mget a b none c: [4 x <nil> y]"},
		{db.Expire(ctx, "b", time.Minute), "expire b 60: true"},
		{db.Exists(ctx, "a", "a", "none"), "exists a a none: 2"},
		{db.Del(ctx, "a", "c", "none"), "del a c none: 2"},
		{db.Get(ctx, "a"), "get a: redis: nil"},
	} {
		if got := step.cmd.String(); !strings.HasSuffix(got, step.want) {
			t.Errorf("got %q, want %q", got, step.want)
		}
	}
	if left := db.TTL(ctx, "b").Val(); left <= 0 || left > time.Minute {
		t.Errorf("TTL = %v", left)
	}
	results, err := db.Pipelined(ctx, func(p redis.Pipeliner) error {
		for i := range 300 {
			p.Incr(ctx, fmt.Sprint("n", i%3))
		}
		return nil
	})
	must(t, err)
	if last := results[299].String(); last != "incr n2: 100" {
		t.Errorf("the pipeline ended with %q", last)
	}
}

// The keys are on several shards. Counting beside it checks that the sessions of a
// lent shard's own worker keep off it.
func TestCommandsWithManyKeysAreAtomic(t *testing.T) {
	t.Parallel()
	const clients, rounds = 6, 60
	addr := startServer(t)
	keys := strings.Fields("a b c d e f g h i j k l")
	var wg sync.WaitGroup
	for id := range clients {
		c := dial(t, addr)
		wg.Go(func() {
			for round := range rounds {
				mset := []string{"MSET"}
				for _, key := range keys {
					mset = append(mset, key, fmt.Sprint(id, ".", round))
				}
				c.send(encode(mset...) + encode("INCR", "count") + encode(append([]string{"MGET"}, keys...)...))
				c.reply()
				c.reply()
				values := c.reply()
				first := strings.Join(strings.SplitAfter(values, "\n")[1:3], "")
				if values != "*12\r\n"+strings.Repeat(first, len(keys)) {
					t.Errorf("MGET saw half of an MSET: %q", values)
				}
			}
		})
	}
	wg.Wait()
	c := dial(t, addr)
	c.send("INCR count\n")
	c.expect(t, fmt.Sprintf(":%d\r\n", clients*rounds+1))
}

func TestClientsThatMisbehaveHarmNoOther(t *testing.T) {
	t.Parallel()
	addr := startServer(t)
	good := dial(t, addr)
	value := strings.Repeat("v", 1<<20)
	good.send(encode("SET", "big", value))
	good.expect(t, "+OK\r\n")

	dial(t, addr).send("*2147483647\r\n$536870912\r\nand no more")
	dial(t, addr).send("*2\r\n$3\r\nGET\r\n$3\r\nbi")
	web := dial(t, addr)
	web.send("POST / HTTP/1.1\r\nHost: localhost\r\n\r\nDEL big\r\n")
	web.expect(t, "")
	late := dial(t, addr) // sends everything, and shuts down, before it reads
	late.send(strings.Repeat("GET big\r\n", 12))
	must(t, late.Conn.(*net.TCPConn).CloseWrite())

	want := "$1048576\r\n" + value + "\r\n"
	for range 3 { // one on each worker
		c := dial(t, addr)
		c.send("GET big\n")
		c.expect(t, want)
	}
	for range 12 {
		late.expect(t, want)
	}
	late.expect(t, "")
}

func TestRequestsMayArriveAByteAtATime(t *testing.T) {
	var p parser
	var got []string
	for _, c := range []byte(encode("SET", "k\r\n", "") + "*0\r\n\r\nGET 'a b'\n" + encode("PING")) {
		p.room()[0] = c
		p.received(1)
		args, err := p.next(new([][]byte))
		must(t, err)
		if args != nil {
			got = append(got, fmt.Sprintf("%q", args))
		}
	}
	if got, want := strings.Join(got, ""), `["SET" "k\r\n" ""]["GET" "a b"]["PING"]`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestKeysExpireOnTimeAndAreFreedUnasked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		err := task.Run(t.Context(), func(s *task.Scope) error {
			defer s.Cancel("done")
			pool, err := worker.Start(s, worker.Config{Workers: 1})
			must(t, err)
			keys := startStore(s, pool)
			ours, theirs := net.Pipe()
			conn, err := pool.Adopt(ours)
			must(t, err)
			worker.Go(s, pool.At(0), func(w *worker.Task) error { return newSession(w, conn, keys).run() })

			c := client{theirs, bufio.NewReader(theirs)}
			ask := func(request, want string) {
				t.Helper()
				c.send(request + "\n")
				c.expect(t, want+"\r\n")
			}
			ask("SET kept v", "+OK")
			ask("SET k 1 PX 2500", "+OK")
			for i := range 2 * sweepPerTurn {
				ask(fmt.Sprintf("SET unasked%d v EX 1", i), "+OK")
			}
			time.Sleep(1100 * time.Millisecond)
			ask("INCR k", ":2")
			ask("TTL k", ":1")
			time.Sleep(1400 * time.Millisecond)
			ask("EXISTS k", ":1")
			time.Sleep(time.Millisecond)
			ask("TTL k", ":-2")
			left, err := worker.Spawn(s, pool.At(0), func(*worker.Task) (int, error) {
				return keys.shards[0].entries.used, nil
			}).Await(s.Context())
			if left != 1 {
				t.Errorf("%d keys are left, want 1", left)
			}
			return err
		})
		if err != nil && !errors.Is(err, context.Canceled) {
			t.Error(err)
		}
	})
}
