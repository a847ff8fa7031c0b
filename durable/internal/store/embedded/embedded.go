// Package embedded runs a NATS server in this process, on a directory, and opens a
// natsstore on it. It adds what the server lacks for that: a lock on the directory,
// a check that its files are whole, and an error when it can write no more.
package embedded

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"
	"github.com/heddle-go/heddle/durable/internal/store"
	"github.com/heddle-go/heddle/durable/internal/store/natsstore"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

// MaxStall is after how many seconds of silence the server is given up. If the disk
// fills while it is removing a message, it deadlocks without a word, and cannot even
// be shut down. Only tests change it, before they open a directory.
var MaxStall = 20

// A backend is a natsstore, and the server under it.
type backend struct {
	*natsstore.Store // nil until it is open

	dir     string
	env     store.Env
	lock    *flock.Flock
	server  *server.Server
	pipes   pipes
	nc      *nats.Conn
	spare   *nats.Conn
	ledger  *ledger
	stalled sync.WaitGroup // the goroutine that waits for a stall
	whole   bool           // the directory was found whole, or its loss was accepted
	broken  atomic.Bool    // the server can write no more
}

// Opener returns the [store.Opener] for a directory.
func Opener(dir string) store.Opener {
	return func(ctx context.Context, cfg store.Config, env store.Env) (store.Backend, error) {
		if cfg.Replicas > 1 {
			return nil, fmt.Errorf("durable: Replicas(%d) needs a cluster: use Connect", cfg.Replicas)
		}
		lock, err := lockDir(dir, env.MustExist)
		if err != nil {
			return nil, err
		}
		b := &backend{dir: dir, env: env, lock: lock}
		cfg.Local = true
		if err := b.open(ctx, cfg); err != nil {
			if env.Life.Err() != nil {
				err = context.Cause(env.Life) // what the server logged says more
			}
			b.Close()
			return nil, err
		}
		return b, nil
	}
}

// lockDir does what the server does not: two on one directory would both win the
// same compare-and-set.
func lockDir(dir string, mustExist bool) (*flock.Flock, error) {
	if dir == "" {
		return nil, errors.New("durable: Embedded needs a directory")
	}
	if _, err := os.Stat(streamsDir(dir)); mustExist && err != nil {
		return nil, fmt.Errorf("%w: %s is not the directory of an engine", store.ErrNoNamespace, dir)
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

func (b *backend) open(ctx context.Context, cfg store.Config) error {
	// The files are checked before the server starts, because it cuts off what it
	// cannot read, and goes on without a word.
	found, err := inspect(b.dir)
	if err != nil {
		return fmt.Errorf("durable: checking %s: %w", b.dir, err)
	}
	if err := b.damageError(found.damage); err != nil {
		return err
	}
	if err := found.unseal(); err != nil {
		return fmt.Errorf("durable: %w", err)
	}
	b.whole = len(found.damage) == 0 && found.sealed // so that a start that fails seals it again
	if err := b.serve(); err != nil {
		return err
	}

	stream := natsstore.StreamName(cfg.Namespace)
	b.ledger, err = openLedger(b.dir, stream)
	if err != nil {
		return fmt.Errorf("durable: %w", err)
	}
	// If the server has refused the stream's files, a new stream must not hide that.
	env := b.env
	env.MustExist = env.MustExist || found.hasData[stream] && !env.AcceptLoss
	b.Store, err = natsstore.Open(ctx, b.nc, cfg, env, natsstore.Options{
		OnAck:       b.ledger.noteAck,
		OnRecordSum: b.noteSum,
		Spare:       b.spare,
		Check:       func(s *natsstore.Store) error { return b.checkContents(ctx, s, found, stream) },
	})
	if found.hasData[stream] && errors.Is(err, store.ErrNoNamespace) {
		b.whole = false
		return fmt.Errorf("%w: the server cannot open stream %s in %s", store.ErrDamaged, stream, b.dir)
	}
	if err != nil {
		return err
	}
	b.stalled.Go(func() {
		if b.AwaitStall(MaxStall) {
			b.Fatalf("the embedded server has answered nothing for %d seconds", MaxStall)
		}
	})
	return nil
}

// checkContents looks for signs of a missing block file that only the server can give.
// It serves where the ledger says little: after a restore, an upgrade, or its own loss.
func (b *backend) checkContents(ctx context.Context, s *natsstore.Store, found *findings, stream string) error {
	var damage []string
	if !found.sealed && found.hasData[stream] {
		var err error
		damage, err = s.FindLoss(ctx, found.hasLedger[stream])
		if err != nil {
			return fmt.Errorf("durable: checking %s: %w", b.dir, err)
		}
	}
	if err := b.damageError(damage); err != nil {
		return err
	}
	if len(damage)+len(found.damage) > 0 {
		if err := errors.Join(b.ledger.forgetSum(), s.DropIndexes(ctx)); err != nil {
			return fmt.Errorf("durable: accepting the loss in %s: %w", b.dir, err)
		}
	}
	b.whole = true
	return nil
}

// damageError returns the error for damage, unless there is none or it is accepted.
func (b *backend) damageError(damage []string) error {
	if len(damage) == 0 {
		return nil
	}
	const maxListed = 5
	text := strings.Join(damage[:min(len(damage), maxListed)], "; ")
	if len(damage) > maxListed {
		text += fmt.Sprintf("; and %d more", len(damage)-maxListed)
	}
	if b.env.AcceptLoss {
		b.env.Log.Warn("durable directory is damaged; going on with what is left", "dir", b.dir, "damage", text)
		return nil
	}
	return fmt.Errorf("%w: in %s, %s. Restore the directory from a copy, or open it with durable.AcceptLoss to go on with what is left", store.ErrDamaged, b.dir, text)
}

func (b *backend) serve() (err error) {
	b.server, err = server.NewServer(&server.Options{
		ServerName: "heddle", DontListen: true, NoSigs: true,
		JetStream: true, StoreDir: b.dir, SyncAlways: true,
		// No quota short of the disk: a batch that crosses one is stored in part.
		JetStreamMaxStore: 1 << 60, JetStreamMaxMemory: 1 << 20,
		MaxPending: 1 << 30, WriteDeadline: time.Hour,
	})
	if err != nil {
		return fmt.Errorf("durable: starting the embedded server: %w", err)
	}
	b.server.SetLogger(b, false, false)
	b.server.Start()
	if !b.server.JetStreamEnabled() || !b.server.ReadyForConnections(time.Minute) {
		return fmt.Errorf("durable: the embedded server did not start in %s", b.dir)
	}
	b.pipes.server = b.server
	b.nc, err = b.connect()
	if err != nil {
		return err
	}
	b.spare, err = b.connect()
	return err
}

func (b *backend) connect() (*nats.Conn, error) {
	nc, err := nats.Connect("", nats.InProcessServer(&b.pipes), nats.Timeout(time.Minute), nats.MaxReconnects(-1),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { b.Warnf("%v", err) }))
	if err != nil {
		return nil, fmt.Errorf("durable: connecting to the embedded server: %w", err)
	}
	return nc, nil
}

// Close implements [store.Backend]. It does not wait long for a server that has failed.
func (b *backend) Close() {
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		b.shutDown()
	}()
	patience := time.Minute // it may have deadlocked too recently for that to be noticed
	if b.broken.Load() {
		patience = 3 * time.Second
	}
	select {
	case <-closed:
	case <-time.After(patience):
		b.env.Log.Error("embedded NATS server is stuck, and keeps its directory until the process exits", "dir", b.dir)
	}
}

func (b *backend) shutDown() {
	b.stalled.Wait()
	if b.Store != nil {
		b.Store.Close()
	}
	b.nc.Close() // which does nothing if it is nil
	b.spare.Close()
	if b.server != nil {
		b.server.Shutdown()
		b.server.WaitForShutdown()
	}
	if b.ledger != nil {
		_ = b.ledger.file.Close() // what must be on disk has been synced
	}
	if b.whole && !b.broken.Load() {
		if err := seal(b.dir); err != nil {
			b.env.Log.Warn("durable directory not sealed; it will be opened as after a crash", "dir", b.dir, "error", err)
		}
	}
	_ = b.lock.Unlock() // the system releases it at the latest
}

// The rest is the server's Logger. Its log is the only place where it says that it
// can write no more. Its clients just get no answer.

func (b *backend) Errorf(format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	b.env.Log.Error("embedded NATS server", "message", text)
	lower := strings.ToLower(text)
	if strings.Contains(lower, "critical write error") || strings.Contains(lower, "will be disabled") {
		b.Fatalf("%s", text)
	}
}

func (b *backend) Fatalf(format string, args ...any) {
	b.broken.Store(true)
	b.env.Fail(fmt.Errorf("durable: cannot write to %s (is the disk full?): %s", b.dir, fmt.Sprintf(format, args...)))
	b.pipes.close()
}

func (b *backend) Warnf(format string, args ...any) {
	b.env.Log.Warn("embedded NATS server", "message", fmt.Sprintf(format, args...))
}

func (*backend) Noticef(string, ...any) {}
func (*backend) Debugf(string, ...any)  {}
func (*backend) Tracef(string, ...any)  {}
