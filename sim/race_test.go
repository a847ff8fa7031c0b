//go:build race

package sim_test

import "testing"

func TestRaceDetectorSeesTheProgramsRaces(t *testing.T) {
	t.Parallel()
	wantText(t, inChild(t, "race"), `DATA RACE`, `sim_test.go:\d+`, `seed 3 fails`)
}
