package workers

import (
	"bufio"
	"bytes"

	"github.com/heddle-go/heddle/worker"
)

type Line struct {
	Text []byte
	Name string
}

func trimmed(frame []byte, _ error) Line {
	rest := bytes.TrimSpace(frame[1:])
	return Line{Text: rest} // want `^this keeps a frame`
}

func KeepsFrames(c *worker.Conn) {
	worker.Frames(c, bufio.ScanLines, 80, trimmed)
	worker.Frames(c, bufio.ScanLines, 80, func(frame []byte, _ error) []byte { return frame })               // want `keeps a frame`
	worker.Frames(c, bufio.ScanLines, 80, func(frame []byte, _ error) *Line { return &Line{frame[:1], ""} }) // want `keeps a frame`
}

func CopiesFrames(c *worker.Conn) {
	worker.Frames(c, bufio.ScanLines, 80, func(frame []byte, _ error) Line {
		name := bytes.TrimSpace(frame)
		return Line{append([]byte(nil), frame...), string(name[:len(frame)/2])}
	})
	worker.Frames(c, bufio.ScanLines, 80, func(frame []byte, _ error) Line {
		frame = bytes.Clone(frame)
		return Line{Text: frame}
	})
}
