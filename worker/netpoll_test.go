//go:build unix

package worker

import (
	"os"
	"runtime"
	"testing"
)

// On one core nothing else polls in time, but for Go's own look every 10 ms,
// which cannot account for every round.
func TestWaitingForThePollerDeliversOtherReadyFiles(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer w.Close()
	const rounds = 100
	read := make(chan struct{}, rounds)
	go func() {
		defer r.Close()
		for buf := make([]byte, 1); ; read <- struct{}{} {
			if _, err := r.Read(buf); err != nil {
				return
			}
		}
	}()
	var p netpollTrigger
	defer p.close()
	prompt := 0
	for range rounds {
		runtime.Gosched() // the reader parks
		if _, err := w.Write([]byte{0}); err != nil {
			t.Fatal(err)
		}
		p.open().wait()
		runtime.Gosched()
		prompt += len(read)
		<-read
	}
	if prompt < rounds/2 {
		t.Errorf("%d of %d reads were delivered", prompt, rounds)
	}
}
