//go:build linux && !386

package main

import (
	"bytes"
	"io"
	"strconv"
	"sync"
)

// The servers of this program differ only in how they wait. They share this code,
// which knows just enough of the protocol for redis-benchmark's SET and GET. It
// trusts its client.

const okReply = "+OK\r\n"

var (
	tableMu sync.Mutex
	table   = map[string]string{}
)

// header reads a line such as "$3\r\n". Its size is 0 if it has not all arrived.
func header(b []byte) (value, size int) {
	for i, c := range b {
		if c == '\n' {
			return value, i + 1
		}
		if '0' <= c && c <= '9' {
			value = 10*value + int(c-'0')
		}
	}
	return 0, 0
}

// parse returns the first three words of the request that b begins with, and its
// size, which is 0 if it has not all arrived.
func parse(b []byte) (words [3][]byte, size int) {
	count, size := header(b)
	for i := range count {
		length, skip := header(b[size:])
		end := size + skip + length
		if skip == 0 || end+2 > len(b) {
			return words, 0
		}
		if i < len(words) {
			words[i] = b[size+skip : end]
		}
		size = end + 2
	}
	return words, size
}

// respond appends the replies to the whole requests in in, and returns how many
// bytes those took.
func respond(out, in []byte) (replies []byte, used int) {
	for {
		words, size := parse(in[used:])
		if size == 0 {
			return out, used
		}
		used += size
		tableMu.Lock()
		switch {
		case bytes.Equal(words[0], []byte("GET")):
			value := table[string(words[1])]
			out = append(out, '$')
			out = strconv.AppendInt(out, int64(len(value)), 10)
			out = append(out, "\r\n"...)
			out = append(out, value...)
			out = append(out, "\r\n"...)
		case bytes.Equal(words[0], []byte("SET")):
			table[string(words[1])] = string(words[2])
			out = append(out, okReply...)
		default:
			out = append(out, "-ERR not known here\r\n"...)
		}
		tableMu.Unlock()
	}
}

// converse serves one connection in the usual way, with a buffer of 4 KB.
func converse(conn io.ReadWriter) error {
	in := make([]byte, 0, 4096)
	var out []byte
	for {
		n, err := conn.Read(in[len(in):cap(in)])
		if err != nil {
			return err
		}
		in = in[:len(in)+n]
		var used int
		out, used = respond(out[:0], in)
		in = append(in[:0], in[used:]...)
		if _, err := conn.Write(out); err != nil {
			return err
		}
	}
}
