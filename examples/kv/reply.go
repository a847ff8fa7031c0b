package main

import (
	"errors"
	"strconv"
	"strings"

	"github.com/heddle-go/heddle/worker"
)

// A reply is a value of the protocol. It shares stored values, which never change,
// so making one copies nothing.
type reply struct {
	kind   byte  // its first byte on the wire
	number int64 // an integer, or the length of a bulk string or an array
	text   string
	items  []reply
}

var (
	okReply   = reply{kind: '+', text: "OK"}
	nullReply = reply{kind: '$', number: -1}
)

func integerReply(n int64) reply  { return reply{kind: ':', number: n} }
func bulkReply(text string) reply { return reply{kind: '$', number: int64(len(text)), text: text} }
func arrayReply(items []reply) reply {
	return reply{kind: '*', number: int64(len(items)), items: items}
}

var oneLine = strings.NewReplacer("\r", " ", "\n", " ")

// errorReply may quote the client, whose line breaks must not end the reply.
func errorReply(text string) reply { return reply{kind: '-', text: "ERR " + oneLine.Replace(text)} }

const (
	flushAt = 64 << 10

	// maxUnread is how much a client may leave unread before its session stops
	// reading too. Many clients send a whole pipeline before they read anything.
	maxUnread = 64 << 20
)

// A replyWriter encodes replies and sends them.
type replyWriter struct {
	task *worker.Task
	conn *worker.Conn
	buf  []byte
	err  error // the first; nothing is sent after it
}

func newReplyWriter(w *worker.Task, conn *worker.Conn) replyWriter {
	conn.SetBacklog(maxUnread)
	return replyWriter{task: w, conn: conn}
}

func (o *replyWriter) write(r *reply) {
	o.buf = append(o.buf, r.kind)
	if r.kind == '+' || r.kind == '-' {
		o.writeLine(r.text)
		return
	}
	o.buf = strconv.AppendInt(o.buf, r.number, 10)
	if r.kind == '$' && r.number >= 0 {
		o.buf = append(o.buf, '\r', '\n')
	}
	o.writeLine(r.text) // only a bulk string has any
	for i := range r.items {
		o.write(&r.items[i])
	}
}

// writeLine adds text and a CRLF. Long output goes in pieces, so that it neither
// needs much memory nor keeps the worker from other sessions.
func (o *replyWriter) writeLine(text string) {
	for len(o.buf)+len(text) > flushAt {
		n := max(0, flushAt-len(o.buf))
		o.buf = append(o.buf, text[:n]...)
		text = text[n:]
		if err := o.flush(); err != nil {
			return
		}
		o.task.Yield()
	}
	o.buf = append(o.buf, text...)
	o.buf = append(o.buf, '\r', '\n')
}

func (o *replyWriter) flush() error {
	if o.err == nil {
		o.err = o.conn.TryWrite(o.buf)
	}
	if errors.Is(o.err, worker.ErrBacklog) {
		_, o.err = o.conn.Write(o.task, o.buf)
	}
	o.buf = o.buf[:0]
	return o.err
}
