//go:build linux

package pgstore

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/heddle-go/heddle/durable/internal/store"
	"github.com/heddle-go/heddle/durable/internal/store/storetest"
	"github.com/heddle-go/heddle/internal/testonly/pgtest"
)

func TestContract(t *testing.T) {
	server := pgtest.Start(t, "fsync=off", "max_connections=200")
	storetest.Run(t, func(t *testing.T) storetest.Namespace {
		database := server.NewDatabase()
		pool, err := pgxpool.New(t.Context(), pgtest.URL(server.Addr(), database))
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(pool.Close)
		return storetest.Namespace{
			Config:  store.Config{Namespace: "contract"},
			Open:    Opener(pool),
			Disturb: func() (stop func()) { return killSessions(pool) },
		}
	})
}

// killSessions keeps ending the database's other sessions, whatever they are doing.
func killSessions(pool *pgxpool.Pool) (stop func()) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		for ctx.Err() == nil {
			_, _ = pool.Exec(context.Background(), `
				SELECT pg_terminate_backend(pid) FROM pg_stat_activity
				WHERE datname = current_database() AND pid <> pg_backend_pid() AND random() < 0.3;
				SELECT pg_sleep(0.03)`) // a failure only means less disturbance
		}
	}()
	return func() {
		cancel()
		<-stopped
	}
}

func TestAnUnfitServerIsNamed(t *testing.T) {
	for want, server := range map[string]serverFacts{
		"PostgreSQL 13, and version 14": {version: 130011, hasSchema: true},
		"standby":                       {version: 140000, hasSchema: true, isStandby: true},
	} {
		if err := server.check(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestSignalsAreSplitToFitNotifications(t *testing.T) {
	signals := strings.Fields(strings.Repeat("i123456 ", 3000))
	sent := 0
	for _, payload := range notifications("sender", signals) {
		words := strings.Fields(payload)
		if len(payload) >= 8000 || words[0] != "sender" {
			t.Errorf("a payload of %d bytes begins with %q", len(payload), words[0])
		}
		sent += len(words) - 1
	}
	if sent != len(signals) {
		t.Errorf("sent %d of %d signals", sent, len(signals))
	}
}
