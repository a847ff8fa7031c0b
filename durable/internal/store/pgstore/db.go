package pgstore

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/task"
)

const (
	// attemptTimeout bounds one round trip, so that a connection to a server that
	// has vanished is given up.
	attemptTimeout = 10 * time.Second

	// patience is how long an operation waits for the server to come back.
	patience = 15 * time.Second

	firstRetryDelay   = 5 * time.Millisecond
	longestRetryDelay = 250 * time.Millisecond
)

// The SQLSTATE codes that get treatment of their own.
const (
	codeConflict         = "HD001" // raised by the schema's functions
	codeRestoring        = "HD002" // likewise
	codeLockTimeout      = "55P03"
	codeReadOnly         = "25006"
	codeNoPrivilege      = "42501"
	codeCannotConnectYet = "57P03"
)

// sqlState returns the SQLSTATE code in err, or "".
func sqlState(err error) string {
	if serverErr, ok := errors.AsType[*pgconn.PgError](err); ok {
		return serverErr.Code
	}
	return ""
}

// A brokenError says that there was no connection, or that it broke. What was sent
// on it may or may not have taken effect.
type brokenError struct {
	err  error
	sent bool // there was a connection
}

func (e *brokenError) Error() string { return e.err.Error() }
func (e *brokenError) Unwrap() error { return e.err }

// isPassing reports whether err is of the kind that a restart, a failover or a
// restore causes, so that trying again soon may succeed.
func isPassing(err error) bool {
	if _, broken := errors.AsType[*brokenError](err); broken {
		return true
	}
	code := sqlState(err)
	return code == codeRestoring || code == codeReadOnly || code == codeCannotConnectYet ||
		strings.HasPrefix(code, "40") // a deadlock or a failure to serialize
}

// once runs use on one connection. It leaves no transaction open.
func (b *backend) once(ctx context.Context, use func(context.Context, *pgx.Conn) error) error {
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	pooled, err := b.db.Acquire(ctx)
	if err != nil {
		return &brokenError{err: err}
	}
	defer pooled.Release()

	conn := pooled.Conn()
	err = use(ctx, conn)
	if err == nil {
		return nil
	}
	_, byStatement := errors.AsType[*statementError](err)
	broken := conn.IsClosed() && !byStatement
	if (broken && ctx.Err() == nil) || sqlState(err) == codeReadOnly {
		b.db.Reset() // the other connections lead to the same server
	}
	if broken {
		return &brokenError{err: err, sent: true}
	}
	if conn.PgConn().TxStatus() != 'I' {
		_, _ = conn.Exec(ctx, "ROLLBACK") // if this fails too, the pool closes the connection
	}
	return err
}

// retry calls attempt until it gives anything but a passing error, or patience
// runs out. It then returns the error that says most about why.
func retry(ctx context.Context, attempt func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for delay := firstRetryDelay; ; delay = min(2*delay, longestRetryDelay) {
		err := attempt(ctx)
		if err == nil || !isPassing(err) {
			return err
		}
		if task.Sleep(ctx, delay) != nil {
			return err
		}
	}
}

// do runs use, which must be safe to repeat, and rides out a short outage.
func (b *backend) do(ctx context.Context, use func(context.Context, *pgx.Conn) error) error {
	return retry(ctx, func(ctx context.Context) error { return b.once(ctx, use) })
}

// query returns the rows of one statement, which must be safe to repeat.
func query[T any](ctx context.Context, b *backend, scan pgx.RowToFunc[T], sql string, args ...any) ([]T, error) {
	var found []T
	err := b.do(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		rows, err := conn.Query(ctx, sql, args...)
		if err != nil {
			return err
		}
		found, err = pgx.CollectRows(rows, scan)
		return err
	})
	return found, describeFailure(err)
}

// describeFailure says where an error came from, for the caller of a Fleet.
func describeFailure(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("durable: PostgreSQL: %w", err)
}

// begin names the isolation level, because the fence must see a claim that was made
// while it waited for its lock, whatever the database's default.
const begin = "BEGIN ISOLATION LEVEL READ COMMITTED"

// transaction begins a batch of statements that take effect together.
func transaction() *pgx.Batch {
	batch := &pgx.Batch{}
	batch.Queue(begin)
	return batch
}

// syncedTransaction is a transaction that waits for the disk, and for a synchronous
// standby, whatever the session's default. heddle.enter_namespace does that for others.
func syncedTransaction() *pgx.Batch {
	batch := transaction()
	batch.Queue(`SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off'`)
	return batch
}

// lazyTransaction is a transaction that does not wait for the disk, for what a
// crash of the server may lose without harm.
func lazyTransaction() *pgx.Batch {
	batch := transaction()
	batch.Queue("SET LOCAL synchronous_commit = off")
	return batch
}

// commitBatch ends a batch that transaction began, and sends it once.
func (b *backend) commitBatch(ctx context.Context, batch *pgx.Batch) error {
	batch.Queue("COMMIT")
	return b.once(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		return conn.SendBatch(ctx, batch).Close()
	})
}

// takeConnection returns a connection that no longer counts as the pool's, for long
// work. The caller closes it with closeConnection.
func takeConnection(ctx context.Context, db *pgxpool.Pool) (*pgx.Conn, error) {
	pooled, err := db.Acquire(ctx)
	if err != nil {
		return nil, err
	}
	return pooled.Hijack(), nil
}

func closeConnection(conn *pgx.Conn) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = conn.Close(ctx) // the socket is closed even so
}

// randomID returns a positive number that is, in practice, never drawn twice.
func randomID() int64 { return rand.Int64()>>1 + 1 }

// partitionsPerKind spaces the partition ids of different kinds.
const partitionsPerKind = 256

func partitionID(kind int32, partition int) int32 {
	return kind*partitionsPerKind + int32(partition)
}

// partitionOf returns the id of the partition that a key of a kind belongs to.
func (b *backend) partitionOf(kind int32, key string) int32 {
	return partitionID(kind, format.Partition(key, b.info.Partitions))
}

// A nudge tells one goroutine to look again. Nudges that come while it is busy
// count as one.
type nudge chan struct{}

func newNudge() nudge { return make(nudge, 1) }

func (n nudge) give() {
	select {
	case n <- struct{}{}:
	default:
	}
}
