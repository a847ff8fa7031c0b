package pgstore

// A program's statements share a transaction with other keys' writes. Whatever one
// of them does, it must cost those little time and never their commit. So they run
// under time limits, and any failure of a transaction that has some is first taken
// for theirs. That is safe even when it is wrong: the dead letter that follows a
// rejection needs a commit too.

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/durable/internal/store"
	"github.com/heddle-go/heddle/internal/value/describe"
)

// beginWithLimits has a round trip of its own. pgx prepares all of a batch before it
// runs any, and preparing a statement also waits for the locks of its tables.
const beginWithLimits = begin + `; SET LOCAL lock_timeout = '50ms'; SET LOCAL statement_timeout = '5s'`

// A statementError is the failure of a commit that has statements. It has not taken
// effect. It has no Unwrap, so that retry leaves it alone.
type statementError struct {
	err   error
	index int // of the statement in its commit, or unknownStatement
}

const unknownStatement = -1

func (e *statementError) Error() string { return e.err.Error() }

// runWithStatements is run for a commit that has statements.
func (c *commit) runWithStatements(ctx context.Context, conn *pgx.Conn, w *writer) (err error) {
	defer func() {
		// An argument's own method encodes it, which is before COMMIT can be sent.
		if v := recover(); v != nil {
			closeConnection(conn)
			err = &statementError{fmt.Errorf("encoding a statement's argument panicked: %s", describe.Panic(v)), unknownStatement}
		}
	}()
	if _, err := conn.Exec(ctx, beginWithLimits); err != nil {
		return err
	}

	batch := &pgx.Batch{}
	for _, s := range c.statements {
		batch.Queue(s.SQL, s.Args...)
	}
	batch.Queue("SET CONSTRAINTS ALL IMMEDIATE") // at COMMIT their checks would have no limits
	batch.Queue("SET LOCAL lock_timeout = 0")
	c.queueOwn(batch, w)
	batch.Queue("COMMIT")

	failedAt, err := sendBatch(ctx, conn, batch)
	isOwn := failedAt >= len(c.statements)
	isAnswered := !conn.IsClosed() && ctx.Err() == nil
	switch {
	case err == nil, !isAnswered && !isBadArgument(err):
		return err
	case isOwn && (isConflict(err) || sqlState(err) == codeRestoring):
		return err
	}
	return &statementError{err, c.failedStatement(err, failedAt)}
}

// sendBatch returns the first error, and which result had it.
func sendBatch(ctx context.Context, conn *pgx.Conn, batch *pgx.Batch) (failedAt int, err error) {
	results := conn.SendBatch(ctx, batch)
	for i := range batch.Len() {
		if _, err := results.Exec(); err != nil {
			_ = results.Close() // it repeats the error
			return i, err
		}
	}
	return batch.Len(), results.Close()
}

// failedStatement returns the index of the statement that caused err, if that is known.
// An error from before the batch ran is reported as its first result.
func (c *commit) failedStatement(err error, failedAt int) int {
	if early, ok := errors.AsType[pgx.ErrPreprocessingBatch](err); ok {
		hasSQL := func(s format.Statement) bool { return s.SQL == early.SQL() }
		first := slices.IndexFunc(c.statements, hasSQL)
		if first < 0 || slices.ContainsFunc(c.statements[first+1:], hasSQL) {
			return unknownStatement
		}
		return first
	}
	if sqlState(err) == "" || failedAt >= len(c.statements) {
		return unknownStatement
	}
	return failedAt
}

// isBadArgument reports whether pgx could not encode a statement's arguments. It
// then sends nothing, but closes the connection, which would pass for a broken one.
// Only the error's text tells this from a failure to prepare the statement.
func isBadArgument(err error) bool {
	failed, ok := errors.AsType[pgx.ErrPreprocessingBatch](err)
	return ok && strings.HasPrefix(failed.Error(), "error preprocessing batch (build)")
}

// writeError returns the error for the one write of the commit that failed.
func (e *statementError) writeError() error {
	if mayYetSucceed(e.err) {
		return fmt.Errorf("%w: %w", store.ErrBusy, e.err)
	}
	cause := e.err
	if early, ok := errors.AsType[pgx.ErrPreprocessingBatch](cause); ok {
		cause = early.Unwrap() // the program knows of no batch
	}
	if e.index == unknownStatement {
		return &store.RejectedError{Err: cause}
	}
	return &store.RejectedError{Err: &format.StatementError{Index: e.index, Err: cause}}
}

// busyWrite returns the index of the write whose statement must wait, if err says so,
// and otherwise -1.
func busyWrite(writes []*store.Write, err error) int {
	failed, ok := errors.AsType[*statementError](err)
	if !ok || failed.index == unknownStatement || !mayYetSucceed(failed.err) {
		return -1
	}
	statements := 0
	for i, w := range writes {
		statements += len(w.Statements)
		if failed.index < statements {
			return i
		}
	}
	return -1
}

// mayYetSucceed reports whether a statement failed because of the server's state or
// of other transactions, and not because of what it says.
func mayYetSucceed(err error) bool {
	if _, broken := errors.AsType[*brokenError](err); broken {
		return true
	}
	serverErr, ok := errors.AsType[*pgconn.PgError](err)
	if !ok {
		return false // it is pgx's own, for arguments that it cannot encode
	}
	switch serverErr.Code {
	case "08P01": // the wrong number of arguments, or of columns since a table was altered
		return serverErr.Routine == "PortalSetResultFormat"
	case "0A000": // not supported, which includes a plan from before a table was altered
		return serverErr.Routine == "RevalidateCachedQuery"
	case codeLockTimeout, codeReadOnly:
		return true
	case "55006", "42P05": // an object is in use, or a prepared statement exists already
		return true
	}
	// Class XX is not here, since extensions use XX000 for bad input.
	passingClasses := []string{
		"08", // connection exception
		"26", // a prepared statement is gone
		"40", // deadlock, or failure to serialize
		"53", // out of disk, memory or connections
		"57", // cancelled, timed out or shutting down
		"58", // I/O error
	}
	return slices.Contains(passingClasses, serverErr.Code[:2])
}
