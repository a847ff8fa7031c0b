//go:build linux

package main

import (
	"path/filepath"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/heddle-go/heddle/durable"
	"github.com/heddle-go/heddle/durable/postgres"
	"github.com/heddle-go/heddle/internal/testonly/pgtest"
	"github.com/heddle-go/heddle/task"
)

func TestDurableReachesPostgreSQL(t *testing.T) {
	t.Parallel()
	srv := pgtest.Start(t, "fsync=off")
	url := pgtest.URL(srv.Addr(), srv.NewDatabase())
	term := terminal{t, []string{"-postgres", url}}
	term.fails("no such namespace", "ls")

	pool, err := pgxpool.New(t.Context(), url)
	must(t, err)
	t.Cleanup(pool.Close)
	s := startShop(t, func(s *task.Scope, opts ...durable.Option) (*durable.Engine, error) {
		return postgres.Open(s, pool, opts...)
	})
	s.fill()
	term.looksAtAFilledShop()
	dir := filepath.Join(t.TempDir(), "copy")
	term.movesTo("-dir", dir)
	terminal{t, []string{"-dir", dir}}.movesTo("-postgres", url, "-namespace", "back")
	term.repairs(s)
}
