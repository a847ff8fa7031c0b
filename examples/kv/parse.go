package main

import (
	"bytes"
	"errors"
	"math"
	"slices"
	"strconv"
)

// The limits are those of Redis.
const (
	maxLine    = 64 << 10 // an inline request, or a header
	maxBulk    = 512 << 20
	maxRequest = 1 << 30
	argCost    = 64 // what an argument counts for in a request, beside its bytes
)

const (
	minBuffer = 2 << 10
	maxRead   = 64 << 10 // the most that is read at once
)

// A parser cuts a connection's input into requests. One is either an array of bulk
// strings, as in "*2\r\n$3\r\nGET\r\n$1\r\nk\r\n", or an inline line of words.
//
// Its memory grows with what has arrived, and never with what a header announces.
type parser struct {
	buf    []byte
	start  int  // of the first request in buf that has not been returned
	filled bool // the last read used all the room

	// An array that has arrived in part, so that a long one is parsed only once.
	// Its positions count from start.
	missing int // arguments
	spans   []span
	pos     int
}

type span struct{ from, to int }

// room returns where the next read should go. Earlier arguments are no longer valid.
func (p *parser) room() []byte {
	rest := p.buf[p.start:]
	switch {
	case cap(p.buf) > 2*maxRead && len(rest) < maxRead:
		p.buf = slices.Clone(rest) // a large request has passed
	case p.start > 0:
		p.buf = append(p.buf[:0], rest...)
	}
	p.start = 0

	wanted := minBuffer / 2
	if p.buf == nil {
		wanted = minBuffer
	} else if p.filled {
		wanted = min(2*cap(p.buf), maxRead)
	}
	p.buf = slices.Grow(p.buf, wanted)
	return p.free()
}

func (p *parser) free() []byte { return p.buf[len(p.buf):min(cap(p.buf), len(p.buf)+maxRead)] }

// received says that n bytes were read into room.
func (p *parser) received(n int) {
	p.filled = n == len(p.free())
	p.buf = p.buf[:len(p.buf)+n]
}

// next returns the arguments of the next request, which it appends to *args, or nil if
// it has not all arrived. An error is in Redis's words, and nothing can be parsed after it.
func (p *parser) next(args *[][]byte) ([][]byte, error) {
	for p.start < len(p.buf) {
		first := len(*args)
		input := p.buf[p.start:]
		var size int
		var err error
		if input[0] == '*' {
			size, err = p.parseArray(input, args)
		} else {
			size, err = parseInline(input, args)
		}
		if size == 0 || err != nil {
			return nil, err
		}
		p.start += size
		if len(*args) > first { // an empty request is ignored
			return (*args)[first:], nil
		}
	}
	return nil, nil
}

// parseArray appends a request's arguments to *args and returns its size, or 0 if it
// has not all arrived.
func (p *parser) parseArray(input []byte, args *[][]byte) (int, error) {
	if p.pos == 0 {
		count, size := shortHeader(input, '*')
		if size == 0 {
			var err error
			count, size, err = arrayHeader(input)
			if size == 0 {
				return 0, err
			}
		}
		p.missing = int(max(count, 0))
		p.pos = size
	}

	for ; p.missing > 0; p.missing-- {
		rest := input[p.pos:]
		length, size := shortHeader(rest, '$')
		if size == 0 {
			var err error
			length, size, err = bulkHeader(rest)
			if size == 0 {
				return 0, err
			}
		}
		if int64(p.pos)+length+int64(len(p.spans))*argCost > maxRequest {
			return 0, errors.New("too big request")
		}
		end := size + int(length)
		if len(rest) < end+len("\r\n") {
			return 0, nil
		}
		p.spans = append(p.spans, span{p.pos + size, p.pos + end})
		p.pos += end + len("\r\n")
	}

	for _, s := range p.spans {
		*args = append(*args, input[s.from:s.to])
	}
	size := p.pos
	p.spans = reuse(p.spans)
	p.pos = 0
	return size, nil
}

// shortHeader is the quick way to read nearly every header: kind, one or two digits,
// and a CRLF. For anything else its size is 0.
func shortHeader(b []byte, kind byte) (n int64, size int) {
	if len(b) < len("$10\r\n") || b[0] != kind || b[1] < '1' || b[1] > '9' {
		return 0, 0
	}
	first := int64(b[1] - '0')
	switch {
	case b[2] == '\r':
		return first, len("$1\r\n")
	case b[3] == '\r' && '0' <= b[2] && b[2] <= '9':
		return 10*first + int64(b[2]-'0'), len("$10\r\n")
	}
	return 0, 0
}

// arrayHeader reads the line that begins an array. Its size is 0 if it is wrong, or
// has not all arrived.
func arrayHeader(b []byte) (count int64, size int, err error) {
	header, size := cutHeader(b)
	if size == 0 {
		return 0, 0, checkLine(b, "too big mbulk count string")
	}
	count, ok := parseInt(header[1:])
	if !ok || count > math.MaxInt32 {
		return 0, 0, errors.New("invalid multibulk length")
	}
	return count, size, nil
}

// bulkHeader is arrayHeader for the line that begins an argument.
func bulkHeader(b []byte) (length int64, size int, err error) {
	header, size := cutHeader(b)
	if size == 0 {
		return 0, 0, checkLine(b, "too big bulk count string")
	}
	if b[0] != '$' {
		return 0, 0, errors.New("expected '$', got '" + string(b[:1]) + "'")
	}
	length, ok := parseInt(header[1:])
	if !ok || length < 0 || length > maxBulk {
		return 0, 0, errors.New("invalid bulk length")
	}
	return length, size, nil
}

// cutHeader returns the line that b begins with, and its size with the CRLF. The
// size is 0 if it has not all arrived.
func cutHeader(b []byte) (line []byte, size int) {
	end := bytes.IndexByte(b, '\r')
	if end < 0 || end+1 == len(b) {
		return nil, 0
	}
	return b[:end], end + len("\r\n")
}

// checkLine returns the complaint if a line that has not ended is too long already.
func checkLine(line []byte, complaint string) error {
	if len(line) > maxLine {
		return errors.New(complaint)
	}
	return nil
}

// parseInt accepts only the one way to write each 64-bit integer, as Redis does:
// no plus sign, no spaces, no leading zeros.
func parseInt[T string | []byte](text T) (int64, bool) {
	negative := len(text) > 1 && text[0] == '-'
	digits := text
	if negative {
		digits = text[1:]
	}
	const maxDigits = 19
	if len(digits) == 0 || len(digits) > maxDigits || digits[0] == '0' && len(text) > 1 {
		return 0, false
	}
	var n uint64
	for i := range len(digits) {
		digit := digits[i] - '0'
		if digit > 9 {
			return 0, false
		}
		n = 10*n + uint64(digit)
	}
	if negative {
		return -int64(n), n <= -math.MinInt64
	}
	return int64(n), n <= math.MaxInt64
}

// parseInline is parseArray for a line of words, as someone types it.
func parseInline(input []byte, args *[][]byte) (int, error) {
	line, _, whole := bytes.Cut(input, []byte("\n"))
	if !whole {
		return 0, checkLine(input, "too big inline request")
	}
	size := len(line) + 1
	for {
		line = bytes.TrimLeft(line, spaces)
		if len(line) == 0 {
			return size, nil
		}
		word, rest, ok := cutWord(line)
		if !ok {
			return 0, errors.New("unbalanced quotes in request")
		}
		*args = append(*args, word)
		line = rest
	}
}

const spaces = " \t\r\n\v\f"

// cutWord returns the word that line begins with. It may end in a quoted part.
func cutWord(line []byte) (word, rest []byte, ok bool) {
	end := bytes.IndexAny(line, " \t\r\"'")
	if end < 0 {
		return line, nil, true
	}
	quote := line[end]
	if quote != '"' && quote != '\'' {
		return line[:end], line[end:], true
	}

	// The word is unquoted in place: it is never longer than its text.
	word = line[:end]
	rest = line[end+1:]
	for len(rest) > 0 && rest[0] != quote {
		c, size := unescape(rest, quote)
		word = append(word, c)
		rest = rest[size:]
	}
	if len(rest) == 0 {
		return nil, nil, false
	}
	rest = rest[1:]
	endsWord := len(rest) == 0 || bytes.ContainsAny(rest[:1], spaces)
	return word, rest, endsWord
}

var escapes = map[byte]byte{'n': '\n', 'r': '\r', 't': '\t', 'b': '\b', 'a': '\a'}

// unescape returns the first byte that quoted text stands for, and how much of the
// text that took. Within single quotes, only the quote itself can be escaped.
func unescape(text []byte, quote byte) (c byte, size int) {
	if text[0] != '\\' || len(text) == 1 || quote == '\'' && text[1] != quote {
		return text[0], 1
	}
	if len(text) >= 4 && text[1] == 'x' {
		if n, err := strconv.ParseUint(string(text[2:4]), 16, 8); err == nil {
			return byte(n), 4
		}
	}
	if c, ok := escapes[text[1]]; ok {
		return c, 2
	}
	return text[1], 2
}
