package main

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/heddle-go/heddle/task"
)

// A load is clients that each send a batch of random keys, read the replies,
// and go again.
type load struct {
	conns, keys, batch int
	length             time.Duration
}

// maxBatch keeps a batch within a socket's buffer, since a client does not read
// until it has sent all of it.
const maxBatch = 1000

func (l load) check() error {
	within := func(flag string, n, most int) error {
		if n < 1 || n > most {
			return fmt.Errorf("-%s is %d: it must be from 1 to %d", flag, n, most)
		}
		return nil
	}
	if l.length <= 0 || l.length > time.Minute {
		return fmt.Errorf("-time is %v: it must be positive, and a minute at most", l.length)
	}
	return cmp.Or(within("conns", l.conns, 10_000), within("keys", l.keys, 1_000_000), within("batch", l.batch, maxBatch))
}

// A result is how a server did under a load.
type result struct {
	requests  int
	elapsed   time.Duration
	latencies []time.Duration // of each batch, sorted
}

func (r result) print(out io.Writer, name string) {
	fmt.Fprintf(out, "%s\t%d\t%.0f\t", name, r.requests, float64(r.requests)/r.elapsed.Seconds())
	for _, perMille := range []int64{500, 900, 990, 999} {
		fmt.Fprintf(out, "%v\t", r.latencies[int64(len(r.latencies))*perMille/1000].Round(time.Microsecond))
	}
	fmt.Fprintln(out, "ok\t")
}

// run loads a server whose counts are all zero, and then checks them.
func (l load) run(ctx context.Context, addr string) (result, error) {
	sent := make([]atomic.Int64, l.keys)
	start := time.Now()
	everyClient := make([]struct{}, l.conns)
	latencies, err := task.Map(ctx, everyClient, 0, func(ctx context.Context, _ struct{}) ([]time.Duration, error) {
		return l.runClient(ctx, addr, start, sent)
	})
	if err != nil {
		return result{}, err
	}
	r := result{elapsed: time.Since(start), latencies: slices.Concat(latencies...)}
	r.requests = len(r.latencies) * l.batch
	slices.Sort(r.latencies)
	return r, withClient(ctx, addr, func(c *client) error { return c.checkTotals(sent) })
}

// runClient sends batches until the load is over, and at least one. It counts each
// key in sent, and returns how long each batch took.
func (l load) runClient(ctx context.Context, addr string, start time.Time, sent []atomic.Int64) ([]time.Duration, error) {
	var latencies []time.Duration
	err := withClient(ctx, addr, func(c *client) error {
		keys := make([]int, l.batch)
		for len(latencies) == 0 || time.Since(start) < l.length {
			for i := range keys {
				keys[i] = rand.N(l.keys)
				sent[keys[i]].Add(1)
			}
			asked := time.Now()
			if _, err := c.increment(keys); err != nil {
				return err
			}
			latencies = append(latencies, time.Since(asked))
		}
		return nil
	})
	return latencies, err
}

// A client is one connection, with buffers that each batch uses again.
type client struct {
	conn    net.Conn
	replies *bufio.Scanner
	request []byte
	counts  []int
}

// withClient calls use with a new connection, which the end of ctx closes.
func withClient(ctx context.Context, addr string, use func(*client) error) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return err
	}
	defer conn.Close()
	stop := context.AfterFunc(ctx, func() { conn.Close() })
	defer stop()
	err = use(&client{conn: conn, replies: bufio.NewScanner(conn)})
	return cmp.Or(context.Cause(ctx), err)
}

// increment sends keys and returns their counts, which the next call overwrites.
func (c *client) increment(keys []int) ([]int, error) {
	c.request = c.request[:0]
	c.counts = c.counts[:0]
	for _, key := range keys {
		c.request = strconv.AppendInt(c.request, int64(key), 10)
		c.request = append(c.request, '\n')
	}
	if _, err := c.conn.Write(c.request); err != nil {
		return nil, err
	}
	for range keys {
		scanned := c.replies.Scan()
		if !scanned {
			return nil, cmp.Or(c.replies.Err(), io.ErrUnexpectedEOF)
		}
		n, err := strconv.Atoi(c.replies.Text())
		if err != nil {
			return nil, err
		}
		c.counts = append(c.counts, n)
	}
	return c.counts, nil
}

// checkTotals sends every key once more, and expects one more than was sent.
func (c *client) checkTotals(sent []atomic.Int64) error {
	all := make([]int, len(sent))
	for key := range all {
		all[key] = key
	}
	for keys := range slices.Chunk(all, maxBatch) {
		counts, err := c.increment(keys)
		if err != nil {
			return err
		}
		for i, key := range keys {
			if want := sent[key].Load() + 1; int64(counts[i]) != want {
				return fmt.Errorf("key %d was sent %d times and counted %d", key, want, counts[i])
			}
		}
	}
	return nil
}
