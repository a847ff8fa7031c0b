package worker

import (
	"bufio"
	"fmt"
	"math"

	"github.com/heddle-go/heddle/internal/hook/exec"
	"github.com/heddle-go/heddle/internal/hook/source"
	"github.com/heddle-go/heddle/machine"
)

// Frames returns a source that cuts what c receives into frames, as a
// [bufio.Scanner] would with split, and gives its machine the event as(frame, nil)
// for each. The frame is valid only during that call. A running Frames has no
// goroutine, and no buffer while the connection is quiet.
//
// The machine asks for each frame after it has handled the one before, and split
// and as run as its callbacks do. So a machine that is busy, or whose mailbox is
// full, stops the reading, and TCP slows the peer. A machine pinned to one of the
// pool's workers has c polled by that worker.
//
// The last event is as(nil, err), where err is:
//   - io.EOF, after the peer's last frame or [bufio.ErrFinalToken];
//   - an error of [Conn.Read], such as a reset, the read deadline or Close. Bytes
//     cut short by that are not offered as a last frame;
//   - an error of split;
//   - one that wraps [bufio.ErrTooLong], for a frame of more than limit bytes. Its
//     header and delimiter may take 16 more. While that many bytes or fewer past
//     the limit are waiting, split is also asked, with atEOF set, what frame they
//     would make.
//
// Frames never closes c. When it ends or is cancelled, the bytes that it has not
// framed stay with c, for a Read or another Frames. So a machine can change how it
// frames from one state to the next, and lose nothing. If several run on one Conn,
// each waits for those before it to stop.
//
// Frames panics if limit is less than 1.
func Frames[E any](c *Conn, split bufio.SplitFunc, limit int, as func(frame []byte, err error) E) machine.Source[E] {
	if split == nil || as == nil {
		panic("worker: Frames with a nil function")
	}
	if limit < 1 {
		panic(fmt.Sprintf("worker: Frames with a limit of %d: it must be at least 1", limit))
	}
	// c may be nil as long as the source is never run, as under machinetest.
	limit = min(limit, math.MaxInt-framingOverhead)
	return machine.Source[E](source.FromPuller(&framesSource[E]{c, split, limit, as}))
}

// A framesSource is the arguments of Frames.
type framesSource[E any] struct {
	conn  *Conn
	split bufio.SplitFunc
	limit int
	as    func([]byte, error) E
}

func (s *framesSource[E]) Func() any { return s.as }

func (s *framesSource[E]) Open(waker source.Waker, on exec.Runner) source.Feed[E] {
	if s.conn == nil {
		panic("worker: Frames with a nil Conn")
	}
	f := &framesFeed[E]{framer: framer{conn: s.conn, split: s.split, limit: s.limit, waker: waker}, as: s.as}
	if w, ok := on.(*worker); ok && w.pool == s.conn.pool {
		f.worker = w
	}
	f.attach()
	return f
}

// A framesFeed is one run of Frames. It is only the part that depends on E.
type framesFeed[E any] struct {
	framer
	as func([]byte, error) E
}

func (f *framesFeed[E]) Next() (E, source.Result) {
	frame, err := f.nextFrame()
	switch err {
	case nil:
		return f.as(frame, nil), source.More
	case errWouldBlock:
		var none E
		return none, source.Empty
	default:
		return f.as(nil, err), source.Last
	}
}
