package durable

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"github.com/heddle-go/heddle/task"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

// Embedded returns an engine on a server in this process, which opens no port
// and keeps its files in dir, creating that if need be. Everything is synced to
// disk before it is acknowledged. Only one engine can use a directory at a time.
//
// If the disk fails or fills up, the engine stops, and fails the scope with the
// cause. What it acknowledged is there when the program next starts.
func Embedded(s *task.Scope, dir string, opts ...Option) (*Engine, error) {
	return start(s, opts, func(e *Engine) (*link, error) {
		e.Local = true
		if e.Replicas > 1 {
			return nil, fmt.Errorf("durable: Replicas(%d) needs a cluster: use Connect", e.Replicas)
		}
		lock, err := lockDir(dir)
		if err != nil {
			return nil, err
		}
		log := &serverLog{e.log, dir, e.fail}
		nc, shutDown, err := serve(dir, log)
		if err != nil {
			if cause := context.Cause(e.life); cause != nil {
				err = cause
			}
			return nil, errors.Join(err, lock.Unlock())
		}
		watch := func() {
			if e.store.AwaitStall(maxStall) {
				log.Fatalf("the embedded server has answered nothing for %d seconds", maxStall)
			}
		}
		return &link{nc, watch, func() {
			closed := make(chan struct{})
			go func() {
				defer close(closed)
				shutDown()
				_ = lock.Unlock() // the system releases it at the latest
			}()
			var giveUp <-chan time.Time
			if cause := context.Cause(e.life); cause != nil && cause != errClosed {
				giveUp = time.After(3 * time.Second)
			}
			select {
			case <-closed:
			case <-giveUp:
				e.log.Error("embedded NATS server is stuck, and keeps its directory until the process exits", "dir", dir)
			}
		}}, nil
	})
}

// maxStall is after how many seconds of silence the embedded server is given up.
// If the disk fills while it is removing a message, it deadlocks without a word,
// and cannot even be shut down.
var maxStall = 20

// lockDir does what the server does not: two on one directory would both win
// the same compare-and-set.
func lockDir(dir string) (*flock.Flock, error) {
	if dir == "" {
		return nil, errors.New("durable: Embedded needs a directory")
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("durable: %w", err)
	}
	lock := flock.New(filepath.Join(dir, "heddle.lock"))
	locked, err := lock.TryLock()
	if err != nil {
		return nil, fmt.Errorf("durable: locking %s: %w", dir, err)
	}
	if !locked {
		return nil, fmt.Errorf("durable: directory %s is locked: another engine is using it", dir)
	}
	return lock, nil
}

func serve(dir string, log *serverLog) (nc *nats.Conn, shutDown func(), err error) {
	srv, err := server.NewServer(&server.Options{
		ServerName: "heddle", DontListen: true, NoSigs: true,
		JetStream: true, StoreDir: dir, SyncAlways: true,
		// No quota short of the disk: a batch that crosses one is stored in part.
		JetStreamMaxStore: 1 << 60, JetStreamMaxMemory: 1 << 20,
		MaxPending: 1 << 30, WriteDeadline: time.Hour,
	})
	if err != nil {
		return nil, nil, fmt.Errorf("durable: starting the embedded server: %w", err)
	}
	srv.SetLogger(log, false, false)
	stop := func() {
		srv.Shutdown()
		srv.WaitForShutdown()
	}
	if srv.Start(); !srv.JetStreamEnabled() || !srv.ReadyForConnections(time.Minute) {
		stop()
		return nil, nil, fmt.Errorf("durable: the embedded server did not start in %s", dir)
	}
	nc, err = nats.Connect("", nats.InProcessServer(srv), nats.Timeout(time.Minute), nats.MaxReconnects(-1),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { log.Warnf("%v", err) }))
	if err != nil {
		stop()
		return nil, nil, fmt.Errorf("durable: connecting to the embedded server: %w", err)
	}
	return nc, func() { nc.Close(); stop() }, nil
}

// A serverLog takes the embedded server's log, which is the only place where it
// says that it can write no more. Its clients just get no answer.
type serverLog struct {
	log  *slog.Logger
	dir  string
	fail func(error)
}

func (l *serverLog) Errorf(format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	l.log.Error("embedded NATS server", "message", text)
	if lower := strings.ToLower(text); strings.Contains(lower, "critical write error") || strings.Contains(lower, "will be disabled") {
		l.Fatalf("%s", text)
	}
}

func (l *serverLog) Fatalf(format string, args ...any) {
	l.fail(fmt.Errorf("durable: cannot write to %s (is the disk full?): %s", l.dir, fmt.Sprintf(format, args...)))
}

func (l *serverLog) Warnf(format string, args ...any) {
	l.log.Warn("embedded NATS server", "message", fmt.Sprintf(format, args...))
}

func (*serverLog) Noticef(string, ...any) {}
func (*serverLog) Debugf(string, ...any)  {}
func (*serverLog) Tracef(string, ...any)  {}
