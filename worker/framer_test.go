package worker_test

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"flag"
	"io"
	"math"
	"net"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/heddle-go/heddle/internal/hook/source"
	"github.com/heddle-go/heddle/task"
	"github.com/heddle-go/heddle/worker"
)

// These tests take frames as a machine would, but one at a time and by hand.

// A received is an event of Frames.
type received struct {
	text string
	err  error
}

func receive(frame []byte, err error) received { return received{string(frame), err} }

type frameReader struct {
	feed  source.Feed[received]
	woken chan struct{}
}

func openFrames(c *worker.Conn, split bufio.SplitFunc, limit int) *frameReader {
	r := &frameReader{woken: make(chan struct{}, 1)}
	r.feed = source.Source[received](worker.Frames(c, split, limit, receive)).Puller().Open(r, nil)
	return r
}

func (r *frameReader) Wake() {
	select {
	case r.woken <- struct{}{}:
	default:
	}
}

func (r *frameReader) next() received {
	for {
		ev, result := r.feed.Next()
		if result != source.Empty {
			return ev
		}
		<-r.woken
	}
}

// all returns every frame and the last event's error, and ends the run.
func (r *frameReader) all() (frames []string, err error) {
	defer r.feed.Close()
	for {
		ev := r.next()
		if ev.err != nil {
			return frames, ev.err
		}
		frames = append(frames, ev.text)
	}
}

// lengthPrefixed splits frames that begin with their length, in four bytes.
func lengthPrefixed(data []byte, _ bool) (int, []byte, error) {
	if len(data) < 4 || len(data)-4 < int(binary.BigEndian.Uint32(data)) {
		return 0, nil, nil
	}
	end := 4 + int(binary.BigEndian.Uint32(data))
	return end, data[4:end], nil
}

func withLength(text string) string {
	return string(binary.BigEndian.AppendUint32(nil, uint32(len(text)))) + text
}

// framesOf returns the frames of input, if it arrives in pieces of the given size.
func framesOf(t *testing.T, input string, piece int, split bufio.SplitFunc, limit int) (frames []string, err error) {
	bubble(t, one, func(s *task.Scope, p *worker.Pool) {
		l := newLink(t, s, p, overPipe)
		defer l.conn.Close()
		go func() {
			defer l.peer.Close()
			for b := range slices.Chunk([]byte(input), piece) {
				_, _ = l.peer.Write(b)
			}
		}()
		frames, err = openFrames(l.conn, split, limit).all()
	})
	return frames, err
}

func TestFramesAreThoseOfAScannerHoweverTheBytesArrive(t *testing.T) {
	if seed := flag.Lookup("rapid.seed").Value; seed.String() == "0" {
		isErr(t, "seeding", seed.Set("1"), nil)
	}
	rapid.Check(t, func(rt *rapid.T) {
		input := rapid.StringOfN(rapid.SampledFrom([]rune("ab \r\né")), 0, 60, -1).Draw(rt, "input")
		piece := rapid.IntRange(1, 70).Draw(rt, "piece")
		split := rapid.SampledFrom([]bufio.SplitFunc{bufio.ScanLines, bufio.ScanWords, bufio.ScanRunes}).Draw(rt, "split")
		var want []string
		scanner := bufio.NewScanner(strings.NewReader(input))
		scanner.Split(split)
		for scanner.Scan() {
			want = append(want, scanner.Text())
		}
		if got, err := framesOf(t, input, piece, split, math.MaxInt); !slices.Equal(got, want) || err != io.EOF {
			rt.Fatalf("got %q and %v, want %q", got, err, want)
		}
	})
}

func TestFramesEndWithTheirCause(t *testing.T) {
	always := func(advance int, frame []byte, err error) bufio.SplitFunc {
		return func([]byte, bool) (int, []byte, error) { return advance, frame, err }
	}
	const limit = 5
	for name, c := range map[string]struct {
		input  string
		split  bufio.SplitFunc
		frames string
		err    error
	}{
		"lines at the limit":   {"12345\r\n\n12345", bufio.ScanLines, "12345||12345", io.EOF},
		"line over the limit":  {"ok\n123456\nlost\n", bufio.ScanLines, "ok", bufio.ErrTooLong},
		"header at the limit":  {withLength("12345") + withLength(""), lengthPrefixed, "12345|", io.EOF},
		"header over":          {withLength("123456"), lengthPrefixed, "", bufio.ErrTooLong},
		"header far over":      {withLength(string(large))[:100], lengthPrefixed, "", bufio.ErrTooLong},
		"skipped input":        {strings.Repeat(" ", 100) + "word", bufio.ScanWords, "word", io.EOF},
		"error of split":       {"x", always(0, nil, errBoom), "", errBoom},
		"final token":          {"xy", always(1, []byte("end"), bufio.ErrFinalToken), "end", io.EOF},
		"final with no token":  {"xy", always(0, nil, bufio.ErrFinalToken), "", io.EOF},
		"negative advance":     {"x", always(-1, nil, nil), "", bufio.ErrNegativeAdvance},
		"advance past the end": {"x", always(2, nil, nil), "", bufio.ErrAdvanceTooFar},
		"no progress":          {"x", always(0, []byte{}, nil), strings.Repeat("|", 99), io.ErrNoProgress},
	} {
		for _, piece := range []int{1, 1000} {
			frames, err := framesOf(t, c.input, piece, c.split, limit)
			equal(t, name, strings.Join(frames, "|"), c.frames)
			isErr(t, name, err, c.err)
		}
	}
}

func TestFrameOverTheLimitIsRefusedWithoutWaitingForItsEnd(t *testing.T) {
	onEach(t, everyTransport, func(t *testing.T, l link) {
		l.send("123456")
		_, err := openFrames(l.conn, bufio.ScanLines, 5).all()
		isErr(t, "last event", err, bufio.ErrTooLong)
	})
}

func TestFramesLongerThanTheBuffersArriveWhole(t *testing.T) {
	onEach(t, everyTransport, func(t *testing.T, l link) {
		var want []string
		var input bytes.Buffer
		for _, n := range []int{20_000, 1, len(large), 0, 40_000, 16 << 10, 32 << 10, 7} {
			want = append(want, string(large[:n]))
			input.WriteString(withLength(string(large[:n])))
		}
		l.send(input.String())
		r := openFrames(l.conn, lengthPrefixed, len(large))
		defer r.feed.Close()
		for i := range want {
			if got := r.next(); got != (received{text: want[i]}) {
				t.Fatalf("frame %d has %d bytes and %v, want %d", i, len(got.text), got.err, len(want[i]))
			}
		}
	})
}

func TestBytesNotFramedStayWithTheConn(t *testing.T) {
	onEach(t, everyTransport, func(t *testing.T, l link) {
		l.send("one\ntwo words\nrest")
		lines, words := openFrames(l.conn, bufio.ScanLines, 100), openFrames(l.conn, bufio.ScanWords, 100)
		read := l.start(l.s, func(w *worker.Task) error {
			expect(t, l.conn.For(w), []byte("words\nrest"))
			return nil
		})
		equal(t, "line", lines.next().text, "one")
		_, result := words.feed.Next()
		equal(t, "result of the one that waits its turn", result, source.Empty)
		equal(t, "its readiness", words.feed.Ready(), false)

		lines.feed.Close()
		equal(t, "its readiness afterwards", words.feed.Ready(), true)
		equal(t, "word", words.next().text, "two")
		words.feed.Close()
		must(t, read())
	})
}

func TestInterruptedFramesOfferNoHalfFrame(t *testing.T) {
	interrupted := func(t *testing.T, l link, interrupt func()) error {
		l.send("whole\nhalf")
		r := openFrames(l.conn, bufio.ScanLines, 100)
		equal(t, "frame", r.next().text, "whole")
		interrupt()
		frames, err := r.all()
		equal(t, "further frames", len(frames), 0)
		return err
	}
	onEach(t, resettable, func(t *testing.T, l link) { isFailure(t, "last event", interrupted(t, l, l.reset)) })
	onEach(t, everyTransport, func(t *testing.T, l link) {
		err := interrupted(t, l, func() { time.AfterFunc(ms, func() { l.conn.Close() }) })
		isErr(t, "last event", err, net.ErrClosed)
	})
	onEach(t, everyTransport, func(t *testing.T, l link) {
		err := interrupted(t, l, func() { _ = l.conn.SetReadDeadline(time.Now().Add(ms)) })
		isErr(t, "last event", errors.Join(err, l.conn.SetReadDeadline(time.Time{})), os.ErrDeadlineExceeded)
		expect(t, l.conn.For(nil), []byte("half"))
	})
}
