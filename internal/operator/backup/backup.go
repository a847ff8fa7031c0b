// Package backup reads and writes the file of durable's Engine.Backup.
// docs/durable-admin.md describes it, and a change here is a change of format.
//
// The file is a line of text that gives its version, and then frames: a header,
// the items, and an end. Each frame has a checksum, so that damage is found where
// it is. The end has a hash of all that precedes it, so that a frame that is
// missing, repeated or out of place is found too.
package backup

import (
	"bufio"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"hash"
	"hash/crc32"
	"io"
	"time"
)

const (
	signature = "heddle durable backup " // followed by the version and a newline
	version   = 1

	// maxFrame is above anything that a backend can store. It keeps a damaged
	// length from being believed for long.
	maxFrame = 128 << 20
)

// The types of frame that are not items.
const (
	headerFrame  = 'H'
	endFrame     = 'E'
	failureFrame = 'X' // in place of the end: why the backup was not finished
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// A Header says what a backup is of.
type Header struct {
	Format    int       `json:"format"` // the stored format of the items
	Namespace string    `json:"namespace"`
	Time      time.Time `json:"time"` // when the backup began
}

// The types of Item.
const (
	Record     = 'r'
	Message    = 'm'
	Attachment = 'a'
	DeadLetter = 'd'
)

// An Item is one stored thing. Its fields are those of the storage interface's Item.
type Item struct {
	Type                   byte
	Kind, Key, Class, Name string
	Time                   int64
	Data                   []byte
}

// A Writer writes a backup. After an error in writing, its methods all return that error.
type Writer struct {
	out   *bufio.Writer
	hash  hash.Hash // of all that has been written
	frame []byte    // reused
}

// NewWriter begins a backup.
func NewWriter(out io.Writer, h Header) (*Writer, error) {
	header, err := json.Marshal(h)
	if err != nil {
		return nil, err
	}
	w := &Writer{out: bufio.NewWriterSize(out, 64<<10), hash: sha256.New()}
	if err := w.write(fmt.Appendf(nil, "%s%d\n", signature, version)); err != nil {
		return nil, err
	}
	return w, w.writeFrame(append(w.newFrame(headerFrame), header...))
}

// Write adds an item.
func (w *Writer) Write(item Item) error {
	frame := w.newFrame(item.Type)
	for _, text := range []string{item.Kind, item.Key, item.Class, item.Name} {
		frame = binary.AppendUvarint(frame, uint64(len(text)))
		frame = append(frame, text...)
	}
	frame = binary.AppendVarint(frame, item.Time)
	return w.writeFrame(append(frame, item.Data...))
}

// Finish ends the backup. Only then is it one that can be restored.
func (w *Writer) Finish() error {
	if err := w.writeFrame(w.hash.Sum(w.newFrame(endFrame))); err != nil {
		return err
	}
	return w.out.Flush()
}

// Abandon ends a backup that cannot be finished, and notes the cause for whoever reads it.
func (w *Writer) Abandon(cause string) {
	// Without an end it is refused in any case, so an error here loses only the cause.
	_ = w.writeFrame(append(w.newFrame(failureFrame), cause...))
	_ = w.out.Flush()
}

// newFrame returns the start of a frame: room for its length, and its type.
func (w *Writer) newFrame(typ byte) []byte { return append(w.frame[:0], 0, 0, 0, 0, typ) }

func (w *Writer) writeFrame(frame []byte) error {
	length := len(frame) - 4
	if length > maxFrame {
		return fmt.Errorf("an item of %d bytes is too large for a backup", length)
	}
	binary.BigEndian.PutUint32(frame, uint32(length))
	w.frame = binary.BigEndian.AppendUint32(frame, crc32.Checksum(frame, castagnoli))
	return w.write(w.frame)
}

func (w *Writer) write(b []byte) error {
	w.hash.Write(b)
	_, err := w.out.Write(b)
	return err
}
