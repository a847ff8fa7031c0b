package worker

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"slices"

	"github.com/heddle-go/heddle/internal/container/list"
	"github.com/heddle-go/heddle/internal/hook/source"
)

const (
	// framingOverhead is how far past the limit split may look, for a frame's header
	// or delimiter. It is never shown more, so that what is accepted does not depend
	// on how the bytes happened to arrive.
	framingOverhead = 16

	// maxReadsPerFrame bounds the reads in one call of nextFrame, so that a long
	// frame, or endless input that split skips, cannot keep a worker.
	maxReadsPerFrame = 2

	// maxEmptyAdvances is how many frames in a row may use no input.
	maxEmptyAdvances = 100
)

// A framer reads a Conn for Frames. The oldest of a Conn's framers is its only
// reader. It keeps its input to itself while it runs, so that the user's split
// function can see that without the Conn's lock.
type framer struct {
	conn   *Conn
	split  bufio.SplitFunc
	limit  int
	waker  source.Waker
	worker *worker // that should poll the socket, or nil

	// Guarded by conn.mu.
	inConn list.Element[*framer]
	asleep bool // it has returned errWouldBlock, and has not been woken since

	// The rest belongs to the machine's runner.
	needsInput    bool        // split has seen all of input, and wants more
	atEOF         bool        // no more will come
	emptyAdvances uint8       // frames in a row that used no input
	sawFinal      bool        // split has returned bufio.ErrFinalToken
	input         []byte      // received, and not yet framed
	borrowed      *readBuffer // holds input, if set; never set while asleep
}

// attach makes f the Conn's reader, or puts it in line for that.
func (f *framer) attach() {
	c := f.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	f.inConn.Value = f
	f.needsInput = true
	c.framers.PushBack(&f.inConn)
}

// Close gives the Conn back, with the input that has not been framed.
func (f *framer) Close() {
	f.returnBuffer()
	c := f.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(f.input) > 0 && c.state == connOpen {
		c.unread = append(f.input, c.unread...)
	}
	f.input = nil
	c.framers.Remove(&f.inConn)
	c.wakeLocked(&c.in)
}

// Ready reports whether the framer may have a frame, or its last error. It looks at
// the socket if need be, so that the handler of the latest frame can find the machine
// idle.
func (f *framer) Ready() bool {
	f.conn.mu.Lock()
	asleep := f.asleep
	f.conn.mu.Unlock()
	switch {
	case asleep:
		return false
	case f.atEOF, f.sawFinal, len(f.input) > 0 && !f.needsInput:
		return true
	}
	// The machine is due to call nextFrame, which will find whatever this reads.
	err := f.fill()
	if err != nil {
		f.returnBuffer()
	}
	return err != errWouldBlock
}

// wakeLocked tells the machine to call nextFrame, unless it will do so anyway.
func (f *framer) wakeLocked() {
	if f.asleep {
		f.asleep = false
		f.waker.Wake()
	}
}

// nextFrame returns a frame, which is valid until the next call. Otherwise it
// returns errWouldBlock, and the machine will be woken, or the error that ends
// the frames.
func (f *framer) nextFrame() ([]byte, error) {
	for reads := 0; ; {
		switch {
		case f.sawFinal:
			return nil, io.EOF
		case !f.needsInput:
			frame, err := f.cut()
			if frame != nil || err != nil {
				return frame, err
			}
		case f.atEOF:
			return nil, io.EOF
		case reads == maxReadsPerFrame:
			f.returnBuffer()
			f.waker.Wake()
			return nil, errWouldBlock
		default:
			reads++
			if err := f.fill(); err != nil {
				f.returnBuffer()
				return nil, err
			}
		}
	}
}

// cut calls split once. With neither a frame nor an error, it has either skipped
// some input or set needsInput.
func (f *framer) cut() ([]byte, error) {
	if f.conn.isClosed() {
		return nil, f.conn.closedError("read")
	}
	if len(f.input) == 0 && !f.atEOF {
		f.needsInput = true
		return nil, nil
	}
	n := min(len(f.input), f.limit+framingOverhead)
	shown := f.input[:n:n]
	advance, frame, err := f.split(shown, f.atEOF && n == len(f.input))
	switch {
	case err != nil && err != bufio.ErrFinalToken:
		return nil, err
	case advance < 0:
		return nil, bufio.ErrNegativeAdvance
	case advance > n:
		return nil, bufio.ErrAdvanceTooFar
	case len(frame) > f.limit:
		return nil, f.tooLong()
	case err == bufio.ErrFinalToken:
		f.sawFinal = true
	case advance > 0:
		f.emptyAdvances = 0
	case frame != nil:
		f.emptyAdvances++
		if f.emptyAdvances > maxEmptyAdvances {
			return nil, io.ErrNoProgress
		}
	case f.cannotFit(shown):
		return nil, f.tooLong()
	default:
		f.needsInput = true
	}
	f.input = f.input[advance:]
	return slices.Clip(frame), nil // so that appending to it cannot overwrite the next
}

// cannotFit reports whether the start of a frame is already over the limit.
func (f *framer) cannotFit(start []byte) bool {
	switch {
	case len(start) <= f.limit:
		return false
	case len(start) == f.limit+framingOverhead:
		return true
	}
	// Only split knows whether the excess is part of the frame, or of its header or
	// delimiter. A line that is one byte too long should not wait for fifteen more.
	_, frame, _ := f.split(start, true)
	return len(frame) > f.limit
}

func (f *framer) tooLong() error {
	return fmt.Errorf("worker: a frame is over the limit of %d bytes: %w", f.limit, bufio.ErrTooLong)
}

// fill reads once, and adds what it gets to input.
func (f *framer) fill() error {
	f.makeRoom()
	c := f.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.interruptionLocked(nil, &c.in); err != nil {
		return err
	}
	n, err := 0, errWouldBlock
	if c.framers.Front() == &f.inConn {
		n, err = c.tryReadLocked(f.input[len(f.input):cap(f.input)], f.worker)
	}
	f.asleep = err == errWouldBlock
	if err != nil && err != io.EOF {
		return err
	}
	f.input = f.input[:len(f.input)+n]
	f.atEOF = err == io.EOF
	f.needsInput = false
	return nil
}

// makeRoom leaves space for a read after input. A short input moves to the front of
// a borrowed buffer. A long one has memory of its own, which grows as append's does,
// so that a long frame is not copied for each read.
func (f *framer) makeRoom() {
	const half = len(readBuffer{}) / 2
	if len(f.input) > half {
		f.returnBuffer()
		f.input = slices.Grow(f.input, half)
		return
	}
	if f.borrowed == nil {
		f.borrowed = getReadBuffer()
	}
	n := copy(f.borrowed[:], f.input)
	f.input = f.borrowed[:n]
}

// returnBuffer moves input out of the borrowed buffer, if it is in one.
func (f *framer) returnBuffer() {
	if f.borrowed == nil {
		return
	}
	if len(f.input) == 0 {
		f.input = nil
	} else {
		f.input = bytes.Clone(f.input)
	}
	putReadBuffer(f.borrowed)
	f.borrowed = nil
}
