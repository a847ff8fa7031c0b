package main

import (
	"bufio"
	"bytes"
	"hash/maphash"
	"io"
	"strconv"
)

var seed = maphash.MakeSeed()

func shardOf(key string, shards int) int { return int(maphash.String(seed, key) % uint64(shards)) }

// A batch is the requests that arrived together on one connection.
type batch struct {
	keys   []string
	counts []int // the reply to each key, for the server to fill in
}

// converse is the protocol, for both servers. It calls count with each batch and
// sends the replies, until the connection ends or a line does not fit the buffer.
func converse(conn io.ReadWriter, count func(*batch) error) error {
	in := bufio.NewReader(conn)
	var b batch
	var out []byte
	for {
		if err := b.read(in); err != nil {
			return err
		}
		if err := count(&b); err != nil {
			return err
		}
		out = out[:0]
		for _, n := range b.counts {
			out = strconv.AppendInt(out, int64(n), 10)
			out = append(out, '\n')
		}
		if _, err := conn.Write(out); err != nil {
			return err
		}
	}
}

// read waits for one request, and takes all that have arrived with it.
func (b *batch) read(in *bufio.Reader) error {
	b.keys = b.keys[:0]
	b.counts = b.counts[:0]
	for len(b.keys) == 0 || hasWholeLine(in) {
		line, err := in.ReadSlice('\n')
		if err != nil {
			return err
		}
		b.keys = append(b.keys, string(line[:len(line)-1]))
		b.counts = append(b.counts, 0)
	}
	return nil
}

func hasWholeLine(in *bufio.Reader) bool {
	buffered, _ := in.Peek(in.Buffered()) // it cannot fail for that many
	return bytes.IndexByte(buffered, '\n') >= 0
}
