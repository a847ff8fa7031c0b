//go:build linux

package durable_test

import (
	"testing"
	"time"

	"github.com/heddle-go/heddle/internal/testonly/pgtest"
)

func TestFaultsOnPostgreSQL(t *testing.T) {
	needsLong(t)
	primary := pgtest.Start(t)
	standby := primary.StartStandby()
	c := &cluster{t: t, url: pgtest.URL(primary.Addr()+","+standby.Addr(), "postgres")}
	repeat := func(fault func()) func(*trial) {
		return func(tr *trial) {
			for round := range *faultRounds {
				key := tr.remind(round, time.Second)
				tr.pick()
				fault()
				awaitLog(tr, tr.bank, key, "[due]")
				tr.progress()
			}
			tr.verify(true, tr.read)
		}
	}
	for _, fault := range []struct {
		name string
		run  func(*trial)
	}{
		{"KilledHosts", killHosts},
		{"Zombie", pauseHosts},
		{"RollingUpgrade", upgradeHosts},
		{"KilledSessions", repeat(func() {
			primary.Exec("postgres", "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()")
		})},
		{"Restart", repeat(primary.Restart)},
		{"Failover", func(tr *trial) {
			tr.pick()
			primary.Crash()
			standby.Promote()
			tr.progress()
			tr.verify(true, tr.read)
		}},
	} {
		t.Run(fault.name, func(t *testing.T) { fault.run(startTrial(t, c, fault.name)) })
	}
}
