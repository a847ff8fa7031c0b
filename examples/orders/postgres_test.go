//go:build linux

package main

import (
	"testing"

	"github.com/heddle-go/heddle/internal/testonly/pgtest"
)

func TestCopiesShareADatabase(t *testing.T) {
	t.Parallel()
	server := pgtest.Start(t)
	shareTheWork(t, "-postgres", pgtest.URL(server.Addr(), server.NewDatabase()))
}
