//go:build linux

package pgstore

import (
	"testing"

	"github.com/heddle-go/heddle/internal/testonly/pgtest"
)

func TestWrites(t *testing.T) {
	t.Parallel()
	server := pgtest.Start(t, "fsync=off")
	t.Run("StatementsFailAlone", func(t *testing.T) { testStatementsFailAlone(t, server) })
	t.Run("AMigrationRejectsNothing", func(t *testing.T) { testAMigrationRejectsNothing(t, server) })
	t.Run("ARejectionNamesItsStatement", func(t *testing.T) { testARejectionNamesItsStatement(t, server) })
}
