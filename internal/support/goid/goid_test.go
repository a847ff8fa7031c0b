package goid

import (
	"sync"
	"testing"
	"testing/synctest"
)

func TestThisGoNamesGoroutinesAndBubblesInStackTraces(t *testing.T) {
	outer, none := fromTrace()
	var bubbles [2]uint64
	for i := range bubbles {
		synctest.Test(t, func(*testing.T) { _, bubbles[i] = fromTrace() })
	}
	if outer == 0 || none != 0 || bubbles[0] == 0 || bubbles[0] == bubbles[1] {
		t.Errorf("goroutine %d is in bubble %d, and two bubbles are %v: package sim cannot work", outer, none, bubbles)
	}
}

func TestThisGoLetsTheIDBeFound(t *testing.T) {
	if record() == nil {
		t.Skip("this platform uses stack traces")
	}
	if idField() < 0 {
		t.Error("the ID is not in the first words of a goroutine's record: simulations are three times slower")
	}
}

func TestCurrentAgreesWithStackTraces(t *testing.T) {
	check := func() {
		wantID, wantBubble := fromTrace()
		for range 2 {
			if id, bubble := Current(); id != wantID || bubble != wantBubble {
				t.Errorf("goroutine %d of bubble %d is taken for %d of %d", wantID, wantBubble, id, bubble)
			}
		}
	}
	Prepare()
	for range 3 { // enough goroutines to use each slot more than once
		synctest.Test(t, func(*testing.T) {
			var wg sync.WaitGroup
			for range len(bubbles) / 2 {
				wg.Go(check)
			}
			wg.Wait()
		})
		check()
	}
}
