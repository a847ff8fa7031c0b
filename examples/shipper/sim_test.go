package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/heddle-go/heddle/sim"
)

// The collector's own faults come at fixed points. A simulation adds resets, delays,
// partitions and pauses anywhere.
func TestSimulatedShipperLosesAndRepeatsNothing(t *testing.T) {
	sim.Run(t, sim.Config{Runs: 25, MaxPause: 2 * silence, Faults: true}, func(ctx context.Context, n *sim.Net) error {
		var out bytes.Buffer
		half := len(sample) / 2 // so that it takes two batches
		in := io.MultiReader(strings.NewReader(sample[:half]), strings.NewReader(sample[half:]))
		if err := (job{in: in, out: &out, log: io.Discard, network: n}).run(ctx); err != nil {
			return err
		}
		if out.String() != sample {
			return fmt.Errorf("the collector wrote %q", &out)
		}
		return nil
	})
}
