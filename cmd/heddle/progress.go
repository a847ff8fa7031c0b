//go:build !wasm

package main

import (
	"fmt"
	"io"
	"sync"
	"time"
)

// progressInterval is the time before the first line of progress, and between the next few.
const progressInterval = 2 * time.Second

// A progress says from time to time what a command is doing. Quick work prints
// nothing. It writes whole lines, which suit a log as well as a terminal.
//
// It is also the Writer for all else that goes to the same place while it runs.
type progress struct {
	stopped chan struct{}
	printer sync.WaitGroup

	mu     sync.Mutex // guards the rest
	out    io.Writer
	format string // with args, what is being done; formatted only when it is printed
	args   []any
}

func startProgress(out io.Writer) *progress {
	p := &progress{out: out, stopped: make(chan struct{}), format: "starting"}
	p.printer.Go(p.printUntilStopped)
	return p
}

func (p *progress) printUntilStopped() {
	start := time.Now()
	for {
		// Work that has taken long gets fewer lines.
		wait := min(max(progressInterval, time.Since(start)/10), time.Minute)
		select {
		case <-time.After(wait):
			p.print(time.Since(start))
		case <-p.stopped:
			return
		}
	}
}

func (p *progress) print(elapsed time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	fmt.Fprintf(p.out, "[%s] %s\n", roughly(elapsed), fmt.Sprintf(p.format, p.args...))
}

// set says what is being done. Any goroutine may call it.
func (p *progress) set(format string, args ...any) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.format, p.args = format, args
}

func (p *progress) Write(b []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.out.Write(b)
}

// stop returns once no more progress will be printed.
func (p *progress) stop() {
	close(p.stopped)
	p.printer.Wait()
}
