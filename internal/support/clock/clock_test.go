package clock_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/heddle-go/heddle/internal/support/clock"
)

func TestThisGoLetsABubbleBeRecognised(t *testing.T) {
	if clock.InBubble() {
		t.Error("this Go's real clock has no monotonic reading: InBubble needs another test")
	}
	synctest.Test(t, func(t *testing.T) {
		if !clock.InBubble() {
			t.Error("this Go's bubbles have a monotonic clock: InBubble needs another test")
		}
	})
}

func TestNowFollowsABubble(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := clock.Now()
		time.Sleep(time.Hour)
		if passed := clock.Now() - start; passed != time.Hour {
			t.Errorf("%v passed in an hour", passed)
		}
	})
}
