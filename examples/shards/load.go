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
	each, err := task.Map(ctx, make([]struct{}, l.conns), 0, func(ctx context.Context, _ struct{}) (latencies []time.Duration, err error) {
		err = dial(ctx, addr, func(c *client) error {
			keys := make([]int, l.batch)
			for latencies == nil || time.Since(start) < l.length {
				for i := range keys {
					keys[i] = rand.N(l.keys)
					sent[keys[i]].Add(1)
				}
				asked := time.Now()
				if _, err := c.bump(keys); err != nil {
					return err
				}
				latencies = append(latencies, time.Since(asked))
			}
			return nil
		})
		return latencies, err
	})
	if err != nil {
		return result{}, err
	}
	r := result{elapsed: time.Since(start), latencies: slices.Concat(each...)}
	r.requests = len(r.latencies) * l.batch
	slices.Sort(r.latencies)
	return r, dial(ctx, addr, func(c *client) error { return c.audit(sent) })
}

type client struct {
	conn    net.Conn
	replies *bufio.Scanner
	request []byte
	counts  []int
}

func dial(ctx context.Context, addr string, use func(*client) error) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	err = use(&client{conn: conn, replies: bufio.NewScanner(conn)})
	return cmp.Or(context.Cause(ctx), err)
}

// bump sends keys and returns their counts, which the next call overwrites.
func (c *client) bump(keys []int) ([]int, error) {
	c.request, c.counts = c.request[:0], c.counts[:0]
	for _, key := range keys {
		c.request = append(strconv.AppendInt(c.request, int64(key), 10), '\n')
	}
	if _, err := c.conn.Write(c.request); err != nil {
		return nil, err
	}
	for range keys {
		if !c.replies.Scan() {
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

// audit sends every key once more, and expects one more than was sent.
func (c *client) audit(sent []atomic.Int64) error {
	all := make([]int, len(sent))
	for key := range all {
		all[key] = key
	}
	for keys := range slices.Chunk(all, maxBatch) {
		counts, err := c.bump(keys)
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
