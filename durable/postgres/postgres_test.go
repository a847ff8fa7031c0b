//go:build linux

package postgres_test

import (
	"testing"

	"github.com/heddle-go/heddle/internal/testonly/pgtest"
)

// TestOnOneServer runs the tests that do the server no harm, each in a database of
// its own, since a new server takes a second or two.
func TestOnOneServer(t *testing.T) {
	t.Parallel()
	server := pgtest.Start(t, "fsync=off", "max_connections=200")
	for name, test := range map[string]func(*database){
		"a send happens if and only if its transaction commits":   sendFollowsItsTransaction,
		"a send takes its place at the commit":                    sendTakesItsPlaceAtTheCommit,
		"a send works in database/sql and serializable isolation": sendInSerializableSQLTx,
		"misuse of a transaction is an error":                     misusedTransactions,
		"a full pool starves nobody":                              fullPoolStarvesNobody,
		"a failing statement costs only its own step":             failingStatementCostsOneStep,
		"a postponed event's failing statement costs only it":     postponedStatementFailsAlone,
		"a statement waits for a lock alone":                      statementWaitsAlone,
		"a statement has copies of its arguments":                 statementCopiesArguments,
		"misuse of Exec is an error":                              misusedExec,
		"the view shows any key and any data":                     viewShowsEverything,
		"a schema can be made by hand and checked":                schemaByHand,
		"a newer schema is refused":                               newerSchemaIsRefused,
		"processes can create the schema together":                schemaRace,
		"the first schema's fixture opens":                        fixtureOpens,
		"a commit in doubt takes effect once":                     commitsInDoubt,
		"everything works through PgBouncer":                      throughPgBouncer,
		"a backup moves between backends":                         backupMovesBetweenBackends,
		"tables do not grow":                                      tablesDoNotGrow,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(newDatabase(t, server))
		})
	}
}
