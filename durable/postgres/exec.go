package postgres

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/heddle-go/heddle/durable/internal/cell"
	"github.com/heddle-go/heddle/durable/internal/format"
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
// Exec fails outside a step, on an engine that is not on PostgreSQL, and for a
// statement that would begin or end a transaction. A [durable.Driver] records the
// statement and does not run it.
func Exec(ctx context.Context, sql string, args ...any) error {
	if transactionControl.MatchString(afterComments(sql)) {
		return errors.New("postgres: Exec: the statement is part of a step's transaction, and must not control that")
	}
	copies, err := copyArguments(args)
	if err != nil {
		return fmt.Errorf("postgres: Exec: %w", err)
	}
	if err := cell.AddStatement(ctx, format.Statement{SQL: sql, Args: copies}, takesStatements); err != nil {
		return fmt.Errorf("postgres: Exec: %w", err)
	}
	return nil
}

// transactionControl matches a statement that would split a step's commit in two.
var transactionControl = regexp.MustCompile(`(?i)^(?:begin|start|commit|end|rollback|abort|savepoint|release|prepare\s+transaction)\b`)

// afterComments returns sql from its first word on. Block comments nest.
func afterComments(sql string) string {
	for depth := 0; sql != ""; {
		switch {
		case strings.HasPrefix(sql, "/*"):
			depth++
			sql = sql[2:]
		case depth > 0 && strings.HasPrefix(sql, "*/"):
			depth--
			sql = sql[2:]
		case depth > 0 || strings.ContainsAny(sql[:1], " \t\n\r\f\v;"):
			sql = sql[1:]
		case strings.HasPrefix(sql, "--"):
			end := strings.IndexAny(sql, "\n\r")
			if end < 0 {
				return ""
			}
			sql = sql[end:]
		default:
			return sql
		}
	}
	return ""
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
