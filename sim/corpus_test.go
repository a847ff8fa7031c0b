package sim_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/heddle-go/heddle/sim"
)

var wholeCorpus = flag.Bool("corpus", false, "give each fixed twin 2,000 runs, and count the bugs that plain synctest finds")

// corpusConfig is the one Config for all the bugs.
var corpusConfig = sim.Config{Runs: 2000, MaxPause: 2 * time.Second, Faults: true}

// A bug is a program with a classic mistake, which it leaves out if fixed is set.
type bug struct {
	name    string
	symptom string // in the error that shows it
	program func(ctx context.Context, n *sim.Net, fixed bool) error
}

var corpus = []bug{
	{"check then act across two calls", "overdrawn", checkThenAct},
	{"a send races an idle stop", "accepted", sendRacesIdleStop},
	{"a lease is counted from the wrong moment", "two holders", leaseFromTheWrongMoment},
	{"a subscription comes after its snapshot", "missed", subscribeAfterSnapshot},
	{"locks are taken in two orders", "deadlock", locksInTwoOrders},
	{"a stale value fills a cache", "stale", staleCacheFill},
	{"a child is ready before it has its name", "no machine", readyTooSoon},
	{"a worker task yields between a read and a write", "count is", updateAcrossAYield},
	{"a timeout leaves a sender behind", "left behind", senderLeftBehind},
	{"a call that timed out is made again", "charged", retryAfterATimeout},
	{"a write is acknowledged before it is saved", "lost", ackBeforeSave},
	{"a late reply is taken for the next request's", "got the answer", lateReply},
	{"the wrong lines are sent again after a reconnect", "the log is", resendAfterReconnect},
	{"one Read is taken for a whole message", "torn", readIsNotAMessage},
	{"two tasks write a frame in two parts", "garbled", frameInTwoWrites},
}

func (b bug) variant(fixed bool) program {
	return func(ctx context.Context, n *sim.Net) error { return b.program(ctx, n, fixed) }
}

func TestCorpus(t *testing.T) {
	for _, b := range corpus {
		t.Run(b.name, func(t *testing.T) {
			t.Parallel()
			f := mustFail(t, corpusConfig, b.variant(false))
			if !strings.Contains(f.Err.Error(), b.symptom) {
				t.Errorf("it fails in another way: %v", f)
			}
			t.Logf("found in run %d\n%v", f.Seed+1, f)

			twin := corpusConfig
			if !*wholeCorpus {
				twin.Runs = 25
			}
			sim.Run(t, twin, b.variant(true))
		})
	}
}

func TestCorpusUnderPlainSynctest(t *testing.T) {
	if !*wholeCorpus {
		t.Skip("it needs -corpus")
	}
	found := 0
	for _, b := range corpus {
		for run := range corpusConfig.Runs {
			if err := inPlainBubble(t, b.variant(false)); err != nil {
				t.Logf("%s: found in run %d: %v", b.name, run+1, err)
				found++
				break
			}
		}
	}
	t.Logf("plain synctest finds %d of %d", found, len(corpus))
	if found == len(corpus) {
		t.Error("the corpus is too easy")
	}
}

func inPlainBubble(t *testing.T, p program) (err error) {
	defer func() {
		if v := recover(); v != nil { // a deadlock or a leak
			err = errors.New(fmt.Sprint(v))
		}
	}()
	synctest.Test(t, func(t *testing.T) { err = p(t.Context(), new(sim.Net)) })
	return err
}
