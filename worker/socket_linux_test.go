package worker_test

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/heddle-go/heddle/task"
	"github.com/heddle-go/heddle/worker"
)

// eventually waits for something that sends no signal.
func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for start := time.Now(); !holds(); time.Sleep(ms) {
		if time.Since(start) > 30*time.Second {
			t.Fatalf("never saw that %s", what)
		}
	}
}

func TestOnlyPlainStreamSocketsUseEpoll(t *testing.T) {
	packets := transport{"unixpacket", func(t *testing.T) (net.Conn, net.Conn) {
		l, err := net.Listen("unixpacket", fmt.Sprint("@heddle", os.Getpid()))
		must(t, err)
		defer l.Close()
		peer := dial(t, l)
		ours, err := l.Accept()
		must(t, err)
		return ours, peer
	}}
	onEach(t, []transport{overTCP, overUnix}, func(t *testing.T, l link) {
		equal(t, "polled by", worker.PolledBy(l.conn), 0)
	})
	onEach(t, []transport{overOpaqueTCP, packets}, func(t *testing.T, l link) {
		equal(t, "polled by", worker.PolledBy(l.conn), -1)
	})
}

func TestSocketFollowsItsTaskThroughARescue(t *testing.T) {
	run(t, one, func(s *task.Scope, p *worker.Pool) {
		l := newLink(t, s, p, overTCP)
		defer l.peer.Close()
		var home atomic.Int32
		worker.Go(s, p.Unpinned(), func(w *worker.Task) error {
			for b := make([]byte, 1); ; home.Store(int32(w.Worker())) {
				if _, err := l.conn.Read(w, b); err != nil {
					return nil
				}
			}
		})
		var done atomic.Bool
		defer done.Store(true)
		worker.Go(s, p.At(0), func(w *worker.Task) error {
			l.send("x")
			return spin(w, &done)
		})
		eventually(t, "the socket and its task were on one spare", func() bool {
			return home.Load() > 0 && worker.PolledBy(l.conn) == int(home.Load())
		})
	})
}

func TestSocketsFollowTheirTasksThroughHelp(t *testing.T) {
	run(t, worker.Config{Workers: 2, NoRescue: true}, func(s *task.Scope, p *worker.Pool) {
		var followed atomic.Bool
		var started sync.WaitGroup
		started.Add(4)
		// Worker 1 is held until all have started on worker 0, so only a loan moves them.
		worker.Go(s, p.At(1), func(*worker.Task) error { started.Wait(); return nil })
		for range 4 {
			l := newLink(t, s, p, overTCP)
			far, err := p.Adopt(l.peer)
			must(t, err)
			worker.Go(s, p.At(0), func(w *worker.Task) error { return echo(w, far) })
			chat := func(w *worker.Task) error {
				defer l.conn.Close()
				started.Done()
				for b := make([]byte, 1); !followed.Load(); {
					_, _ = l.conn.Write(w, b)
					if _, err := l.conn.Read(w, b); err != nil {
						return err
					}
					if w.Worker() == 1 && worker.PolledBy(l.conn) == 1 {
						followed.Store(true)
					}
					time.Sleep(100 * time.Microsecond) // stands for computing
				}
				return nil
			}
			worker.Go(s, p.At(0), func(w *worker.Task) error {
				worker.Go(s, w.Here(), chat)
				return nil
			})
		}
	})
}

// A peer that has hung up, or whose data nobody reads, stays ready for ever.
func TestPoolWithUnreadSocketsComesToRest(t *testing.T) {
	onEach(t, []transport{overTCP, overUnix}, func(t *testing.T, l link) {
		read := l.start(l.s, func(w *worker.Task) error {
			_, err := l.conn.Read(w, make([]byte, 1))
			return err
		})
		l.send("more than is read")()
		l.peer.Close()
		must(t, read())
		buf := make([]byte, 1<<20)
		eventually(t, "the monitor was off and every carrier parked", func() bool {
			for stack := range strings.SplitSeq(string(buf[:runtime.Stack(buf, true)]), "\n\n") {
				parked := strings.Contains(stack, "[IO wait") || strings.Contains(stack, "[sync.Cond.Wait")
				if strings.Contains(stack, "worker.(*carrier).run") && !parked {
					return false
				}
			}
			return !worker.MonitorIsArmed(l.pool)
		})
	})
}

// Both stop a read short, with more behind that no further event announces.
func TestReadGoesOnPastUrgentDataAndPassedDescriptors(t *testing.T) {
	onEach(t, []transport{overTCP, overUnix}, func(t *testing.T, l link) {
		raw, err := l.peer.(syscall.Conn).SyscallConn()
		must(t, err)
		read := l.start(l.s, func(w *worker.Task) error {
			for got, b := "", make([]byte, 64); got != "before after"; {
				n, err := l.conn.Read(w, b)
				if err != nil {
					return err
				}
				got += string(b[:n])
			}
			return nil
		})
		l.start(l.s, func(*worker.Task) error { // holds the worker, so that it is all one event
			_ = raw.Control(func(fd uintptr) {
				if _, isTCP := l.peer.(*net.TCPConn); isTCP {
					_ = syscall.Sendmsg(int(fd), []byte("before!"), nil, nil, syscall.MSG_OOB)
				} else {
					_ = syscall.Sendmsg(int(fd), []byte("before"), syscall.UnixRights(int(fd)), nil, 0)
				}
				_, _ = syscall.Write(int(fd), []byte(" after"))
			})
			return nil
		})
		isErr(t, "Read", read(), nil)
	})
}

// This pins what epoller.poll assumes of Go's sysmon thread. The byte comes from
// another process, when this one has long been idle, so that nothing else wakes it.
func TestComputationBegunByASocketIsPreempted(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	onEach(t, []transport{overUnix}, func(t *testing.T, l link) {
		file, err := l.peer.(*net.UnixConn).File()
		must(t, err)
		defer file.Close()
		sender := exec.Command("sh", "-c", "sleep 0.1; echo")
		sender.Stdout = file
		must(t, sender.Start())
		defer func() { must(t, sender.Wait()) }()

		must(t, l.start(l.s, func(w *worker.Task) error {
			_, err := l.conn.Read(w, make([]byte, 1))
			var fired atomic.Bool
			time.AfterFunc(ms, func() { fired.Store(true) })
			for start := time.Now(); !fired.Load(); {
				if time.Since(start) > 20*time.Second {
					return errors.New("the task kept the only core")
				}
			}
			return err
		})())
	})
}

func openDescriptors(t *testing.T) int {
	entries, err := os.ReadDir("/proc/self/fd")
	must(t, err)
	return len(entries)
}

func TestStoppedPoolLeavesNoDescriptorNorGoroutine(t *testing.T) {
	listen(t, "tcp").Close() // starts Go's own poller
	descriptors, goroutines := openDescriptors(t), runtime.NumGoroutine()
	run(t, two, func(s *task.Scope, p *worker.Pool) {
		for _, tr := range everyTransport {
			l := newLink(t, s, p, tr)
			defer l.peer.Close()
			must(t, l.conn.TryWrite(large))
			l.start(s, func(w *worker.Task) error { return echo(w, l.conn) })
		}
	})
	if n := openDescriptors(t); n > descriptors {
		t.Errorf("%d descriptors are open, and %d were before", n, descriptors)
	}
	eventually(t, "the goroutines had ended", func() bool { return runtime.NumGoroutine() <= goroutines })
}

// The test takes every descriptor, and gives back one at a time. That is enough to
// accept a client, but not to duplicate its socket.
func TestServeSurvivesRunningOutOfDescriptors(t *testing.T) {
	l := listen(t, "tcp")
	clients := []net.Conn{dial(t, l), dial(t, l)}

	var limit syscall.Rlimit
	must(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit))
	must(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: uint64(openDescriptors(t) + 20), Max: limit.Max}))
	defer func() { must(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit)) }()

	log, logger := logging()
	run(t, one, func(s *task.Scope, p *worker.Pool) {
		newLink(t, s, p, overTCP) // so that the worker has its poller
		var taken []*os.File
		for {
			f, err := os.Open(os.DevNull)
			if err != nil {
				break
			}
			defer f.Close()
			taken = append(taken, f)
		}
		worker.Serve(s, l, p.Unpinned, echo)
		defer s.Cancel("")
		if line := <-log; !strings.Contains(line, "too many open files") {
			t.Errorf("logged %s", line)
		}
		for i, c := range clients {
			taken[i].Close()
			fmt.Fprint(c, "x")
			expect(t, c, []byte("x"))
		}
	}, logger)
}
