package main

import (
	"bufio"
	"bytes"
	"context"
	"hash/maphash"
	"net"
	"strconv"
)

var seed = maphash.MakeSeed()

func shardOf(key string, shards int) int { return int(maphash.String(seed, key) % uint64(shards)) }

// A session is the protocol's side of one connection, for both servers.
type session struct {
	conn    net.Conn
	in      *bufio.Reader
	out     []byte
	unwatch func() bool

	keys   []string // the requests in hand
	counts []int    // their replies, for the server to fill in
}

// newSession returns a session that ends when ctx does.
func newSession(ctx context.Context, conn net.Conn) *session {
	return &session{conn: conn, in: bufio.NewReader(conn), unwatch: context.AfterFunc(ctx, func() { conn.Close() })}
}

func (s *session) close() {
	s.unwatch()
	s.conn.Close()
}

// exchange sends the replies in hand, waits for a request, and takes all that
// have come with it. It reports false once the client has gone, or has sent a
// line that does not fit the buffer.
func (s *session) exchange() bool {
	s.out = s.out[:0]
	for _, n := range s.counts {
		s.out = append(strconv.AppendInt(s.out, int64(n), 10), '\n')
	}
	if len(s.out) > 0 {
		if _, err := s.conn.Write(s.out); err != nil {
			return false
		}
	}
	s.keys, s.counts = s.keys[:0], s.counts[:0]
	for {
		line, err := s.in.ReadSlice('\n')
		if err != nil {
			return false
		}
		s.keys, s.counts = append(s.keys, string(line[:len(line)-1])), append(s.counts, 0)
		if rest, _ := s.in.Peek(s.in.Buffered()); bytes.IndexByte(rest, '\n') < 0 {
			return true
		}
	}
}
