package main

import (
	"io"
	"net"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/heddle-go/heddle/task"
)

var small = load{conns: 8, keys: 50, batch: 4, length: 50 * time.Millisecond}

func TestBothServersCountEveryRequest(t *testing.T) {
	t.Setenv("HEDDLE_THREADS", "3")
	var out strings.Builder
	if err := compare(t.Context(), &out, small); err != nil {
		t.Fatal(err)
	}
	if !regexp.MustCompile(`(?s)^3 shards.*p99.*workers +[1-9].* ok\n *mutexes +[1-9].* ok\n$`).MatchString(out.String()) {
		t.Errorf("output:\n%s", &out)
	}
}

func TestLoadNoticesLostCounts(t *testing.T) {
	_, err := measure(t.Context(), small, func(s *task.Scope, listener net.Listener) {
		serveOnGoroutines(s, listener, func(*batch) error { return nil })
	})
	if err == nil || !strings.Contains(err.Error(), "counted 0") {
		t.Errorf("measure = %v, want a wrong total", err)
	}
}

func TestBadFlagIsNamed(t *testing.T) {
	l := small
	l.batch = 0
	if err := compare(t.Context(), io.Discard, l); err == nil || !strings.Contains(err.Error(), "-batch") {
		t.Errorf("compare = %v", err)
	}
}
