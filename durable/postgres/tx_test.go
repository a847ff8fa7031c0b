//go:build linux

package postgres_test

import (
	"context"
	"database/sql"
	"errors"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/heddle-go/heddle/durable"
	"github.com/heddle-go/heddle/durable/postgres"
)

func sendFollowsItsTransaction(db *database) {
	f := db.host(db.pool)

	rolledBack := db.begin()
	db.send(postgres.WithTx(db.ctx, rolledBack), f, "k", "lost")
	db.must(rolledBack.Rollback(db.ctx))

	tx := db.begin()
	db.send(postgres.WithTx(db.ctx, tx), f, "k", "a")
	savepoint, err := tx.Begin(db.ctx)
	db.must(err)
	db.send(postgres.WithTx(db.ctx, savepoint), f, "k", "undone")
	db.must(savepoint.Rollback(db.ctx))
	db.send(postgres.WithTx(db.ctx, tx), f, "k", "b")

	db.wantLines(f, "k", "") // the open transaction does not block its own key
	db.must(tx.Commit(db.ctx))
	db.wantLines(f, "k", "a b")

	tx = db.begin()
	db.must(f.Delete(postgres.WithTx(db.ctx, tx), "k"))
	db.wantLines(f, "k", "a b")
	db.must(tx.Commit(db.ctx))
	db.wantLines(f, "k", "")
	db.equal(db.column("SELECT count(*) FROM heddle.outbox"), "0")
}

func sendTakesItsPlaceAtTheCommit(db *database) {
	client := db.client(db.pool) // with no host yet, only storage keeps the order
	first, second := db.begin(), db.begin()
	db.send(postgres.WithTx(db.ctx, first), client, "k", "first1")
	db.send(postgres.WithTx(db.ctx, second), client, "k", "second")
	db.send(db.ctx, client, "k", "plain")
	db.send(postgres.WithTx(db.ctx, first), client, "k", "first2")
	db.must(second.Commit(db.ctx))
	db.must(first.Commit(db.ctx))

	// This one draws its number at once, and commits after later ones were handled.
	late := db.begin()
	_, err := late.Exec(db.ctx, "SET CONSTRAINTS ALL IMMEDIATE")
	db.must(err)
	db.send(postgres.WithTx(db.ctx, late), client, "k", "late")
	db.send(db.ctx, client, "k", "prompt")

	db.host(db.pool)
	db.wantLines(client, "k", "plain second first1 first2 prompt")
	db.must(late.Commit(db.ctx))
	db.wantLines(client, "k", "plain second first1 first2 prompt late")
}

func sendInSerializableSQLTx(db *database) {
	db.server.Exec(db.name, "ALTER DATABASE "+db.name+" SET default_transaction_isolation = serializable")
	f := db.host(db.pool)
	pool := stdlib.OpenDBFromPool(db.pool)
	defer pool.Close()

	var open []*sql.Tx
	for _, text := range []string{"a", "b", "c"} {
		tx, err := pool.BeginTx(db.ctx, nil)
		db.must(err)
		db.send(postgres.WithSQLTx(db.ctx, tx), f, "k", text)
		open = append(open, tx)
	}
	db.must(open[2].Commit())
	db.must(open[1].Rollback())
	db.must(open[0].Commit())
	db.wantLines(f, "k", "c a")
}

func misusedTransactions(db *database) {
	tx := db.begin()
	inTx := postgres.WithTx(db.ctx, tx)

	var f *fleet
	engine := db.open(db.pool)
	f, err := durable.Client(engine, journals)
	db.must(err)
	_, err = durable.Host(engine, journalsWith(func(_ *journal, m turn, ev note) step {
		err := f.Ref("other").Send(postgres.WithTx(m.Context(), tx), note{})
		ev.Reply.Fail(errors.Join(err, errors.New("(from the step)")))
		return m.Keep()
	}))
	db.must(err)

	_, err = call(inTx, f, "k", note{})
	db.wantError(err, "transaction")
	_, err = call(db.ctx, f, "k", note{})
	db.wantError(err, "transaction")
	db.wantError(f.Force(inTx, "k", 1, "open", ""), "transaction")
	db.wantError(f.Retry(inTx, "id"), "transaction")
	db.wantError(f.Discard(inTx, "id"), "transaction")
	db.wantError(postgres.Exec(inTx, "SELECT 1"), "transaction")

	noTriggers := db.begin()
	_, err = noTriggers.Exec(db.ctx, "SET LOCAL session_replication_role = replica")
	db.must(err)
	db.wantError(f.Ref("k").Send(postgres.WithTx(db.ctx, noTriggers), note{}), "session_replication_role")

	embedded, err := durable.Embedded(db.scope(), db.TempDir())
	db.must(err)
	elsewhere, err := durable.Client(embedded, journals)
	db.must(err)
	db.wantError(elsewhere.Ref("k").Send(inTx, note{}), "transaction")

	other := newDatabase(db.T, db.server)
	for range 2 { // without Heddle's schema, and then with it
		otherTx := other.begin()
		db.wantError(f.Ref("k").Send(postgres.WithTx(db.ctx, otherTx), note{}), "another database")
		db.must(otherTx.Commit(db.ctx)) // which fails if it was aborted
		other.open(other.pool)
	}

	db.must(tx.Commit(db.ctx))
	if err := f.Ref("k").Send(inTx, note{}); !errors.Is(err, pgx.ErrTxClosed) {
		db.Errorf("a send in a finished transaction gave %v", err)
	}
	db.equal(db.column("SELECT key FROM heddle.machines"), "k")
}

func fullPoolStarvesNobody(db *database) {
	f := db.host(db.pool)
	var inTx context.Context
	var tx pgx.Tx
	for range db.pool.Config().MaxConns {
		tx = db.begin()
		inTx = postgres.WithTx(db.ctx, tx)
	}
	db.send(inTx, f, "k", "second")
	db.send(db.ctx, f, "k", "first")
	db.wantLines(f, "k", "first")
	db.must(tx.Commit(db.ctx))
	db.wantLines(f, "k", "first second")
}
