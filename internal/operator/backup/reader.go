package backup

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"hash/crc32"
	"io"
	"iter"
	"strconv"
	"strings"
)

// A DamageError says why some input is not a whole backup.
type DamageError string

func (e DamageError) Error() string { return string(e) }

// ErrNewer is for a backup that only a later release can read.
var ErrNewer = errors.New("the backup was written by a later release")

// A Reader reads a backup. Apart from the errors of its input, it fails with a
// [DamageError] or [ErrNewer].
type Reader struct {
	Header Header

	in     *bufio.Reader
	hash   hash.Hash // of the input up to offset
	offset int64     // of the next frame
}

// NewReader reads the start of a backup.
func NewReader(in io.Reader) (*Reader, error) {
	r := &Reader{in: bufio.NewReaderSize(in, 64<<10), hash: sha256.New()}
	if err := r.readVersion(); err != nil {
		return nil, err
	}
	typ, content, err := r.readFrame()
	if err != nil {
		return nil, err
	}
	if typ != headerFrame || json.Unmarshal(content, &r.Header) != nil {
		return nil, DamageError("the backup has no header")
	}
	return r, nil
}

func (r *Reader) readVersion() error {
	start, err := r.in.Peek(len(signature) + 8)
	if err != nil && !isCutShort(err) {
		return err
	}
	line, _, whole := strings.Cut(string(start), "\n")
	number, signed := strings.CutPrefix(line, signature)
	n, notNumber := strconv.Atoi(number)
	switch {
	case len(start) == 0:
		return DamageError("the backup is empty")
	case strings.HasPrefix(line, "\x1f\x8b"):
		return DamageError("this is a gzip file: decompress it first")
	case !whole && strings.HasPrefix(signature+strconv.Itoa(version), line):
		return DamageError("the backup is cut short in its first line")
	case signed && strings.HasSuffix(number, "\r"):
		return DamageError("the backup has been damaged by a conversion of line endings: copy it as a binary file")
	case !signed || !whole || notNumber != nil || n < 1:
		return DamageError("this is not a backup of durable machines")
	case n > version:
		return fmt.Errorf("%w: its file has version %d, and this release reads %d", ErrNewer, n, version)
	}
	r.hash.Write(start[:len(line)+1])
	r.offset = int64(len(line) + 1)
	_, err = r.in.Discard(len(line) + 1)
	return err
}

func isCutShort(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
}

// Items yields the items. The backup is known to be whole only once the
// sequence has ended without an error.
func (r *Reader) Items() iter.Seq2[Item, error] {
	return func(yield func(Item, error) bool) {
		for {
			item, more, err := r.next()
			if err != nil {
				yield(Item{}, err)
			}
			if !more || !yield(item, nil) {
				return
			}
		}
	}
}

func (r *Reader) next() (item Item, more bool, err error) {
	start := r.offset
	before := r.hash.Sum(nil)
	typ, content, err := r.readFrame()
	switch {
	case err != nil:
		return Item{}, false, err
	case typ == failureFrame:
		return Item{}, false, DamageError(fmt.Sprintf("the backup was not finished: %.1000q", content))
	case typ == endFrame && !bytes.Equal(content, before):
		return Item{}, false, DamageError("the backup is damaged: parts of it are missing, repeated or out of order")
	case typ == endFrame:
		return Item{}, false, r.checkNothingFollows()
	}
	item, ok := decodeItem(typ, content)
	if !ok {
		return Item{}, false, damagedAt(start)
	}
	return item, true, nil
}

func (r *Reader) checkNothingFollows() error {
	switch _, err := r.in.Peek(1); err {
	case io.EOF:
		return nil
	case nil:
		return DamageError(fmt.Sprintf("something else follows the end of the backup, at byte %d", r.offset))
	default:
		return err
	}
}

func damagedAt(offset int64) error {
	return DamageError(fmt.Sprintf("the backup is damaged in the frame at byte %d", offset))
}

// readFrame returns the next frame's type and content, which the caller may keep.
func (r *Reader) readFrame() (typ byte, content []byte, err error) {
	frame, err := r.readMore(nil, 4)
	if err != nil {
		return 0, nil, err
	}
	length := binary.BigEndian.Uint32(frame)
	if length == 0 || length > maxFrame {
		return 0, nil, damagedAt(r.offset)
	}
	frame, err = r.readMore(frame, int(length)+4)
	if err != nil {
		return 0, nil, err
	}
	covered, checksum := frame[:4+length], frame[4+length:]
	if crc32.Checksum(covered, castagnoli) != binary.BigEndian.Uint32(checksum) {
		return 0, nil, damagedAt(r.offset)
	}
	r.hash.Write(frame)
	r.offset += int64(len(frame))
	return covered[4], covered[5:], nil
}

// readMore appends n bytes of input to frame. It takes memory as they arrive,
// since n comes from the input too.
func (r *Reader) readMore(frame []byte, n int) ([]byte, error) {
	for n > 0 {
		have := len(frame)
		step := min(n, 1<<20)
		frame = append(frame, make([]byte, step)...)
		got, err := io.ReadFull(r.in, frame[have:])
		if isCutShort(err) {
			return nil, DamageError(fmt.Sprintf("the backup is cut short after %d bytes", r.offset+int64(have+got)))
		}
		if err != nil {
			return nil, err
		}
		n -= step
	}
	return frame, nil
}

func decodeItem(typ byte, content []byte) (Item, bool) {
	item := Item{Type: typ}
	for _, text := range []*string{&item.Kind, &item.Key, &item.Class, &item.Name} {
		length, n := binary.Uvarint(content)
		if n <= 0 || length > uint64(len(content)-n) {
			return Item{}, false
		}
		end := n + int(length)
		*text = string(content[n:end])
		content = content[end:]
	}
	time, n := binary.Varint(content)
	if n <= 0 {
		return Item{}, false
	}
	item.Time = time
	item.Data = content[n:]
	return item, typ == Record || typ == Message || typ == Attachment || typ == DeadLetter
}
