//go:build !wasm

package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// go vet runs its tool once for each package that is imported, and the race
// detector would sleep for a second at the end of each.
func TestGoVetFollowsCallsIntoOtherPackages(t *testing.T) {
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	vet := exec.Command("go", "vet", "-vettool="+self, "./faulty/helpers", "./correct/elsewhere")
	vet.Dir, vet.Env = filepath.Join(root, "vet", "testdata"), append(os.Environ(), "HEDDLE_TEST_AS_COMMAND=1", "GORACE=atexit_sleep_ms=0")
	out, err := vet.CombinedOutput()
	if err == nil || strings.Count(string(out), ".go:") != 3 || !strings.Contains(string(out), "event Pull in state Locked can reach Unhandled") {
		t.Errorf("go vet: %v\n%s", err, out)
	}
}
