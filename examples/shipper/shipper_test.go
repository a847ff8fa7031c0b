package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"
	"time"
)

func TestOutputIsTheInput(t *testing.T) {
	var many strings.Builder
	for i := range 100_000 {
		fmt.Fprintln(&many, "line", i)
	}
	for name, c := range map[string]struct {
		text  string
		lines int
	}{
		"empty":            {"", 0},
		"one newline":      {"\n", 1},
		"no final newline": {"a\nb", 2},
		"CRLF and a BOM":   {"\xef\xbb\xbfa\r\nb\r\n\r\n", 3},
		"not UTF-8":        {"\xff\x00\xfe\n\x80", 2},
		"a 10 MB line":     {"a\n" + strings.Repeat("x", 10<<20) + "\nb\n", 3},
		"exactly a batch":  {strings.Repeat("x", maxBatch) + "\n", 1},
		"many lines":       {many.String(), 100_000},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var out, log bytes.Buffer
			if err := (job{in: strings.NewReader(c.text), out: &out, log: &log}).run(t.Context()); err != nil {
				t.Fatal(err)
			}
			if out.String() != c.text {
				t.Errorf("wrote %d bytes that are not the %d of the input", out.Len(), len(c.text))
			}
			if want := fmt.Sprintf("shipped %d lines,", c.lines); !strings.Contains(log.String(), want) {
				t.Errorf("no %q in:\n%s", want, &log)
			}
		})
	}
}

func TestSampleMeetsEveryFault(t *testing.T) {
	var out, log bytes.Buffer
	if err := (job{in: iotest.HalfReader(strings.NewReader(sample)), out: &out, log: &log}).run(t.Context()); err != nil {
		t.Fatal(err)
	}
	if out.String() != sample {
		t.Errorf("wrote %q", &out)
	}
	for _, want := range []string{"Backoff -> Connecting", "nothing heard", "shipped 36 lines"} {
		if !strings.Contains(log.String(), want) {
			t.Errorf("no %q in:\n%s", want, &log)
		}
	}
}

// readerFunc lets a test act when the shipper comes for more.
type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

func TestInterruptDrainsWhileAReadIsBlocked(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	in := io.MultiReader(strings.NewReader(sample), readerFunc(func([]byte) (int, error) {
		interrupt()
		<-t.Context().Done()
		return 0, io.EOF
	}))
	var out bytes.Buffer
	if err := (job{in: in, out: &out, log: io.Discard}).run(ctx); err != nil || out.String() != sample {
		t.Errorf("run = %v, having written %q", err, &out)
	}
}

// writerFunc lets a test act on what the shipper logs.
type writerFunc func(line string)

func (f writerFunc) Write(p []byte) (int, error) {
	f(string(p))
	return len(p), nil
}

func TestWithTheInspectorTheLinkKeepsMovingAndTheOutputDoesNot(t *testing.T) {
	t.Parallel()
	ctx, interrupt := context.WithTimeout(t.Context(), time.Minute)
	defer interrupt()
	shipped := false
	log := writerFunc(func(line string) {
		shipped = shipped || strings.HasPrefix(line, "shipped")
		if shipped && strings.HasPrefix(line, "collector:") {
			interrupt()
		}
	})
	var out bytes.Buffer
	err := job{in: strings.NewReader("one\ntwo\n"), out: &out, log: log, page: "127.0.0.1:0"}.run(ctx)
	if err != nil || out.String() != "one\ntwo\n" || !errors.Is(ctx.Err(), context.Canceled) {
		t.Errorf("run = %v, having written %q; the context has %v", err, &out, ctx.Err())
	}
}

type fullDisk struct{ err error }

func (d fullDisk) Write([]byte) (int, error) { return 0, d.err }

func TestFailuresOfInputAndOutputAreReported(t *testing.T) {
	broken := errors.New("broken")
	for name, j := range map[string]job{
		"read":  {in: iotest.ErrReader(broken), out: io.Discard, log: io.Discard},
		"write": {in: strings.NewReader(sample), out: fullDisk{broken}, log: io.Discard},
	} {
		if err := j.run(t.Context()); !errors.Is(err, broken) {
			t.Errorf("%s: run = %v", name, err)
		}
	}
}

func TestBadInputLeavesTheOutputAlone(t *testing.T) {
	dir := t.TempDir()
	out := filepath.Join(dir, "out")
	if err := os.WriteFile(out, []byte("precious"), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := run(t.Context(), filepath.Join(dir, "missing"), out, ""); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing file: %v", err)
	}
	for in, want := range map[string]string{dir: "is a directory", out: "is the input"} {
		if err := run(t.Context(), in, out, ""); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if got, _ := os.ReadFile(out); string(got) != "precious" {
		t.Errorf("the output is now %q", got)
	}
}
