package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/heddle-go/heddle/durable/internal/cell"
	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/durable/internal/store"
	"github.com/heddle-go/heddle/durable/internal/store/pgstore"
	"github.com/heddle-go/heddle/internal/value/deep"
)

// Exec adds one SQL statement to the commit of a durable step, so that it takes
// effect exactly once, with the step or not at all. ctx must be the step's
// m.Context(), or derive from it.
//
// Exec does not run the statement, and so returns nothing of its result. It copies
// args, and the statements run in order when the step commits. One that fails for
// good, as on a constraint, makes the step's event a dead letter. One that meets a
// lock or a deadlock is tried again, while other keys go on.
//
// Exec fails outside a step, on an engine that is not on PostgreSQL, for anything but
// one whole statement, and for one that controls the transaction, such as COMMIT.
// A [durable.Driver] records the statement and does not run it.
func Exec(ctx context.Context, sql string, args ...any) error {
	if err := addStatement(ctx, sql, args); err != nil {
		return fmt.Errorf("postgres: Exec: %w", err)
	}
	return nil
}

func addStatement(ctx context.Context, sql string, args []any) error {
	if store.TxOf(ctx) != nil {
		return errors.New("the context has a transaction from WithTx, but the statement can only be part of a step's commit")
	}
	if err := checkStatement(sql); err != nil {
		return err
	}
	copies, err := copyArguments(args)
	if err != nil {
		return err
	}
	return cell.AddStatement(ctx, format.Statement{SQL: sql, Args: copies}, takesStatements)
}

func takesStatements(home string) error {
	if strings.HasPrefix(home, pgstore.IDPrefix) || strings.HasPrefix(home, cell.DriverHome) {
		return nil
	}
	return errors.New("the step's engine is not on PostgreSQL")
}

// copyArguments keeps a step from changing an argument before its statement runs.
func copyArguments(args []any) ([]any, error) {
	copies := slices.Clone(args)
	var codec deep.Codec
	for i, arg := range args {
		switch arg := arg.(type) {
		case nil, bool, string, int, int32, int64, float64, time.Time: // the usual ones need no copy
		case []byte:
			copies[i] = slices.Clone(arg)
		default:
			encoded, err := deep.Append(&codec, nil, &arg)
			if err != nil {
				return nil, fmt.Errorf("argument %d: %w", i+1, err)
			}
			copies[i] = *deep.Decode[any](&codec, encoded)
		}
	}
	return copies, nil
}
