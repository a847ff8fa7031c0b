//go:build linux

// Package pgtest runs PostgreSQL and PgBouncer on loopback, for tests.
//
// Without those programs a test is skipped, unless the variable CI is set, in
// which case it fails.
package pgtest

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5"
)

// A Server is a PostgreSQL server, whose user "postgres" needs no password.
type Server struct {
	t         testing.TB
	dir       string // holds the data directory and the log
	port      int
	settings  []string
	process   *process // nil while the server is down
	databases atomic.Int32
}

// Start runs a new server until the test ends. Each setting is "name=value".
func Start(t testing.TB, settings ...string) *Server {
	t.Helper()
	s := newServer(t, settings)
	run(t, postgresProgram(t, "initdb"), "-D", s.data(), "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
	s.Restart()
	return s
}

func newServer(t testing.TB, settings []string) *Server {
	s := &Server{t: t, dir: tempDir(t), port: freePort(t), settings: settings}
	t.Cleanup(s.Crash)
	return s
}

func (s *Server) data() string { return filepath.Join(s.dir, "data") }

// Addr returns the server's host and port.
func (s *Server) Addr() string { return "127.0.0.1:" + strconv.Itoa(s.port) }

// URL returns the connection string for a database at addr, which may be several
// addresses with commas between. It has a query part, to which more can be added.
func URL(addr, database string) string {
	return "postgres://postgres@" + addr + "/" + database + "?sslmode=disable"
}

// NewDatabase creates an empty database, and returns its name.
func (s *Server) NewDatabase() string {
	name := fmt.Sprint("test", s.databases.Add(1))
	s.Exec("postgres", "CREATE DATABASE "+name)
	return name
}

// Exec runs SQL in a database.
func (s *Server) Exec(database, sql string) {
	s.t.Helper()
	if err := execAt(URL(s.Addr(), database), sql); err != nil {
		s.t.Fatalf("%s: %v", sql, err)
	}
}

func execAt(url, sql string) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	conn, err := pgx.Connect(ctx, url+"&default_query_exec_mode=simple_protocol")
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	_, err = conn.Exec(ctx, sql)
	return err
}

// Crash stops the server with no checkpoint, so that it must recover from its log.
func (s *Server) Crash() {
	if s.process != nil {
		s.process.stop(syscall.SIGQUIT)
		s.process = nil
	}
}

// Restart crashes the server if it is up, and starts it on the same port.
func (s *Server) Restart() {
	s.t.Helper()
	s.Crash()
	args := []string{"-D", s.data(), "-h", "127.0.0.1", "-p", strconv.Itoa(s.port), "-k", ""}
	for _, setting := range s.settings {
		args = append(args, "-c", setting)
	}
	s.process = start(s.t, s.dir, postgresProgram(s.t, "postgres"), args...)
	s.process.await(s.t, func() error { return execAt(URL(s.Addr(), "postgres"), "SELECT") })
}

// StartStandby runs a copy of s, and returns once s waits for it at each commit.
func (s *Server) StartStandby() *Server {
	s.t.Helper()
	standby := newServer(s.t, s.settings)
	run(s.t, postgresProgram(s.t, "pg_basebackup"), "-d", URL(s.Addr(), "postgres"), "-D", standby.data(),
		"--write-recovery-conf", "--checkpoint=fast", "--no-sync")
	standby.Restart()
	s.Exec("postgres", "ALTER SYSTEM SET synchronous_standby_names = '*'")
	s.Exec("postgres", "SELECT pg_reload_conf()")
	s.process.await(s.t, func() error {
		return execAt(URL(s.Addr(), "postgres"), "SELECT 1 / count(*) FROM pg_stat_replication WHERE sync_state = 'sync'")
	})
	return standby
}

// Promote makes a standby the primary.
func (s *Server) Promote() {
	s.t.Helper()
	s.Exec("postgres", "SELECT pg_promote()")
}

// StartPgBouncer runs PgBouncer in transaction mode before s, and returns its address.
func (s *Server) StartPgBouncer(t testing.TB) (addr string) {
	t.Helper()
	dir := tempDir(t)
	port := freePort(t)
	config := filepath.Join(dir, "pgbouncer.ini")
	text := fmt.Sprintf(`[databases]
* = host=127.0.0.1 port=%d user=postgres
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %d
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 6
`, s.port, port)
	if err := os.WriteFile(config, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	addr = "127.0.0.1:" + strconv.Itoa(port)
	p := start(t, dir, findProgram(t, "pgbouncer", "/usr/sbin"), config)
	t.Cleanup(func() { p.stop(syscall.SIGKILL) })
	p.await(t, func() error { return execAt(URL(addr, "postgres"), "SELECT") })
	return addr
}
