//go:build linux

package durable_test

import (
	"context"
	"log/slog"
	"strconv"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/heddle-go/heddle/durable/internal/store"
	"github.com/heddle-go/heddle/durable/internal/store/pgstore"
	"github.com/heddle-go/heddle/internal/testonly/conformance"
	"github.com/heddle-go/heddle/internal/testonly/pgtest"
)

// TestConformanceOnPostgreSQL plays the traces with every message and record stored
// in PostgreSQL, and read back after each step. It takes a sample of them, and all
// in the long form of the fault tests.
func TestConformanceOnPostgreSQL(t *testing.T) {
	t.Parallel()
	server := pgtest.Start(t, "fsync=off")
	pool, err := pgxpool.New(t.Context(), pgtest.URL(server.Addr(), "postgres"))
	ok(t, err)
	defer pool.Close()
	life, end := context.WithCancel(t.Context())
	defer end()
	backend, err := pgstore.Opener(pool)(life, store.Config{Partitions: 1}, store.Env{Life: life, Log: slog.Default()})
	ok(t, err)
	t.Cleanup(backend.Close)

	const sampleEvery = 40
	for i, s := range conformance.Machines(t) {
		if s.Busy() || *faultRounds == 1 && i%sampleEvery != 0 {
			continue
		}
		t.Run(s.Name, func(t *testing.T) {
			replay(t, &s, (*traceDriver).Crash, func(d *traceDriver) { d.StoreIn(t.Context(), backend, strconv.Itoa(i)) })
		})
	}
}
