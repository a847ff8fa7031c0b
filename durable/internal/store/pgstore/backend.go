// Package pgstore stores durable machines in PostgreSQL.
//
// The server does the hard parts. A batch of writes is one transaction, sent in
// one round trip (commit.go). A claim is a row, which each commit checks under an
// advisory lock (claim.go). A message is a row that the commit which handles it
// deletes (inbox.go).
//
// Everything that a process needs to know is in a table. Notifications only say
// when to look (signals.go), and a poll looks anyway (poll.go).
//
// The backend opens connections of its own, with the settings of the program's
// pool, and takes none from that pool. So the program's open transactions can
// never starve the hosts, nor the hosts the program.
package pgstore

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgconn/ctxwatch"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/durable/internal/store"
)

// IDPrefix begins the store.Info.ID of every namespace on PostgreSQL.
const IDPrefix = "postgres-"

const (
	// valueLimit is that of a NATS server with its default settings, so that a
	// backup of either can be restored on the other.
	valueLimit = 960 << 10

	// maxConnections is the size of the backend's pool. Commits may use only
	// maxWriters of them, which leaves room for reads and heartbeats.
	maxConnections = 5
	maxWriters     = 3
)

// A backend is one open namespace.
type backend struct {
	env       store.Env
	db        *pgxpool.Pool
	info      store.Info
	namespace int32  // its row in heddle.namespaces
	database  string // the name of the database
	engine    string // names this backend among all that ever open the database

	kindIDs sync.Map     // of a kind's name to its int32 id; an id never changes
	writers chan *writer // those that no commit is using

	// wroteLately says that this backend has left dead rows since the janitor last looked.
	wroteLately atomic.Bool

	inboxes    *inboxes
	replies    *replies
	heartbeats *heartbeats
	watches    *watches
	signals    *signals
	poller     *poller

	running sync.WaitGroup
}

// Opener returns what opens a namespace in the database that pool connects to.
func Opener(pool *pgxpool.Pool) store.Opener {
	return func(ctx context.Context, cfg store.Config, env store.Env) (store.Backend, error) {
		db, err := newPool(ctx, pool)
		if err != nil {
			return nil, err
		}
		b := newBackend(db, env)
		if err := b.openNamespace(ctx, cfg); err != nil {
			db.Close()
			return nil, err
		}
		b.start()
		return b, nil
	}
}

// newPool returns a pool that connects as the program's does.
func newPool(ctx context.Context, like *pgxpool.Pool) (*pgxpool.Pool, error) {
	config := like.Config() // a copy
	config.MaxConns = maxConnections
	config.MinConns = 0
	config.MinIdleConns = 0
	config.ConnConfig.OnNotification = nil // the listener reads them from its connection

	// A timeout must break the connection, so that the commit is settled. If the server
	// were only asked to cancel, it would stop waiting for its standby and report success.
	config.ConnConfig.BuildContextWatcherHandler = func(conn *pgconn.PgConn) ctxwatch.Handler {
		return &pgconn.DeadlineContextWatcherHandler{Conn: conn.Conn()}
	}
	if config.ConnConfig.ConnectTimeout == 0 {
		config.ConnConfig.ConnectTimeout = attemptTimeout
	}
	db, err := pgxpool.NewWithConfig(context.Background(), config.Copy())
	if err != nil || worksThroughPooler(config.ConnConfig.DefaultQueryExecMode) {
		return db, err
	}

	var pooled bool
	err = db.AcquireFunc(ctx, func(conn *pgxpool.Conn) (err error) {
		pooled, err = isPooled(ctx, conn.Conn())
		return err
	})
	if err == nil && !pooled {
		return db, nil
	}
	db.Close()
	if err != nil {
		return nil, fmt.Errorf("durable: reaching PostgreSQL: %w", err)
	}
	config.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
	config.ConnConfig.DescriptionCacheCapacity = max(config.ConnConfig.DescriptionCacheCapacity, 64)
	return pgxpool.NewWithConfig(context.Background(), config)
}

// worksThroughPooler reports whether a mode does without prepared statements, which
// stay behind on one of a pooler's sessions.
func worksThroughPooler(mode pgx.QueryExecMode) bool {
	return mode != pgx.QueryExecModeCacheStatement && mode != pgx.QueryExecModeDescribeExec
}

// isPooled reports whether conn leads to a pooler, such as PgBouncer. A pooler gives its
// clients process ids of its own.
func isPooled(ctx context.Context, conn *pgx.Conn) (bool, error) {
	var process uint32
	err := conn.QueryRow(ctx, `SELECT pg_backend_pid()`, unprepared).Scan(&process)
	return process != conn.PgConn().PID(), err
}

func newBackend(db *pgxpool.Pool, env store.Env) *backend {
	b := &backend{env: env, db: db, engine: rand.Text(), writers: make(chan *writer, maxWriters)}
	for range maxWriters {
		b.writers <- newWriter()
	}
	b.inboxes = newInboxes(b)
	b.replies = &replies{b: b}
	b.heartbeats = newHeartbeats(b)
	b.watches = newWatches(b)
	b.signals = newSignals(b)
	b.poller = newPoller(b)
	return b
}

// openNamespace finds the namespace's row, and creates that or the schema if need be.
func (b *backend) openNamespace(ctx context.Context, cfg store.Config) error {
	if cfg.Replicas > 1 {
		return errors.New("durable: Replicas does not apply to PostgreSQL, which has its own replication")
	}
	if err := b.prepareSchema(ctx, cfg); err != nil {
		return err
	}
	partitions := cfg.Partitions
	if partitions == 0 {
		partitions = store.DefaultPartitions
	}

	name := []byte(cfg.Namespace)
	var storedFormat int
	batch := syncedTransaction()
	batch.Queue(`INSERT INTO heddle.namespaces (name, shown_name, uid, partitions, format)
		SELECT $1::bytea, $2::bytea, $3::text, $4::integer, $5::integer
		WHERE NOT EXISTS (SELECT FROM heddle.namespaces WHERE name = $1)
		ON CONFLICT DO NOTHING`, name, asText(cfg.Namespace), IDPrefix+rand.Text(), partitions, format.Current)
	batch.Queue(`SELECT id, uid, partitions, format, current_database() FROM heddle.namespaces WHERE name = $1`, name).
		QueryRow(func(row pgx.Row) error {
			return row.Scan(&b.namespace, &b.info.ID, &b.info.Partitions, &storedFormat, &b.database)
		})
	if err := b.commitBatch(ctx, batch); err != nil {
		return fmt.Errorf("durable: opening namespace %q: %w", cfg.Namespace, err)
	}
	if storedFormat > format.Current {
		return format.Newer(storedFormat)
	}
	if cfg.Partitions != 0 && cfg.Partitions != b.info.Partitions {
		return fmt.Errorf("durable: namespace %q has %d partitions, not %d", cfg.Namespace, b.info.Partitions, cfg.Partitions)
	}
	b.info.Limit = valueLimit
	b.info.Address = addressPrefix + b.engine + "."
	return nil
}

// prepareSchema checks the schema, and creates it unless the namespace must exist.
func (b *backend) prepareSchema(ctx context.Context, cfg store.Config) error {
	if !b.env.MustExist {
		return ensureSchema(ctx, b.db)
	}
	err := Check(ctx, b.db)
	if errors.Is(err, errNoSchema) {
		return fmt.Errorf("%w: the database has no Heddle schema", store.ErrNoNamespace)
	}
	if err != nil {
		return err
	}
	ids, err := query(ctx, b, pgx.RowTo[int32], `SELECT id FROM heddle.namespaces WHERE name = $1`, []byte(cfg.Namespace))
	if err == nil && len(ids) == 0 {
		return fmt.Errorf("%w: %q", store.ErrNoNamespace, cfg.Namespace)
	}
	return err
}

func (b *backend) start() {
	life := b.env.Life
	b.running.Go(func() { b.inboxes.run(life) })
	b.running.Go(func() { b.signals.runSender(life) })
	b.running.Go(func() { b.signals.runListener(life) })
	b.running.Go(func() { b.poller.run(life) })
	b.running.Go(func() { b.runJanitor(life) })
}

func (b *backend) Info() store.Info { return b.info }

func (b *backend) Close() {
	b.running.Wait()
	b.db.Close()
}
