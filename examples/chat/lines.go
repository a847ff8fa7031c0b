package main

import (
	"bufio"
	"context"
	"errors"
	"io"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/heddle-go/heddle/machine"
)

const (
	maxLine = 1024 // bytes, without the line ending
	maxName = 32   // characters
)

// readLines is a session's reader. It ends when the connection is closed.
func readLines(conn io.Reader) machine.Work[sessionEvent] {
	return func(_ context.Context, emit func(sessionEvent) bool) {
		in := bufio.NewReaderSize(conn, maxLine+len("\r\n"))
		for {
			ev, err := readLine(in)
			wanted := ev == nil || emit(ev)
			if !wanted {
				return
			}
			if err != nil {
				emit(hungUp{})
				return
			}
		}
	}
}

// readLine returns the event for the next line, or nil if there is none. A line that
// is too long is skipped, and takes no memory however long it is.
func readLine(in *bufio.Reader) (sessionEvent, error) {
	data, err := in.ReadSlice('\n')
	overflowed := false
	for errors.Is(err, bufio.ErrBufferFull) {
		overflowed = true
		data, err = in.ReadSlice('\n')
	}
	text := strings.TrimSuffix(strings.TrimSuffix(string(data), "\n"), "\r")
	switch {
	case overflowed || len(text) > maxLine:
		return tooLong{}, err
	case len(data) == 0:
		return nil, err
	}
	return typed{printable(strings.TrimPrefix(text, "\ufeff"))}, err
}

// printable replaces what could drive another user's terminal, and what is not UTF-8.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if r != '\t' && unicode.IsControl(r) {
			return utf8.RuneError
		}
		return r
	}, text)
}

func isName(name string) bool {
	isOther := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsMark(r) && !unicode.IsDigit(r) && r != '-' && r != '_'
	}
	return name != "" && utf8.RuneCountInString(name) <= maxName && !strings.ContainsFunc(name, isOther)
}
