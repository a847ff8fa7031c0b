package main

import (
	"bufio"
	"bytes"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/worker"
)

const (
	maxLine = 1024 // bytes, without the line ending
	maxName = 32   // characters
)

// readLines is the source of a session's input. It needs no goroutine, and no buffer
// while the client is quiet.
func readLines(conn *worker.Conn) machine.Source[sessionEvent] {
	return worker.Frames(conn, new(lineSplitter).split, maxFrame, asTyped)
}

// maxFrame is enough of a line to tell whether it is too long.
const maxFrame = maxLine + len("\r\n")

// A lineSplitter is bufio.ScanLines that gives only the start of a line that is too
// long, and skips the rest. Left to the limit of Frames, such a line would end the input.
type lineSplitter struct {
	skipping bool // to the end of this line
}

func (l *lineSplitter) split(data []byte, atEOF bool) (advance int, frame []byte, err error) {
	end := bytes.IndexByte(data, '\n')
	switch {
	case l.skipping && end < 0:
		return len(data), nil, nil
	case l.skipping:
		l.skipping = false
		return end + 1, nil, nil
	case len(data) >= maxFrame && (end < 0 || end >= maxFrame):
		l.skipping = true
		return maxFrame, data[:maxFrame], nil
	}
	return bufio.ScanLines(data, atEOF)
}

func asTyped(frame []byte, err error) sessionEvent {
	switch {
	case err != nil:
		return hungUp{}
	case len(frame) > maxLine:
		return tooLong{}
	}
	return typed{printable(strings.TrimPrefix(string(frame), "\ufeff"))}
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
