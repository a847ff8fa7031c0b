package agreement_test

import (
	"flag"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/heddle-go/heddle/machine"
	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	// These are only defaults: flags on the command line are parsed afterwards.
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "150", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

// same fails at the first line in which a driver's trace differs from the reference.
func same(t *rapid.T, name string, got, want []string) {
	if slices.Equal(got, want) {
		return
	}
	i := 0
	for i < min(len(got), len(want)) && got[i] == want[i] {
		i++
	}
	lines := func(trace []string) string { return "\n\t" + strings.Join(trace, "\n\t") }
	t.Fatalf("after%s\n%s goes on with%s\nand the live machine with%s", lines(want[:i]), name, lines(got[i:]), lines(want[i:]))
}

func TestLiveMachinesAndTheTestDriverAgree(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		p := drawProgram(rt, false)
		want, _ := runLive(t, &p, "scheduler")
		for _, executor := range []string{"Inline", "worker"} {
			got, _ := runLive(t, &p, executor)
			same(rt, executor, got, want)
		}
		same(rt, "machinetest", runTestDriver(&p), want)
	})
}

func TestLiveAndDurableMachinesAgree(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		p := drawProgram(rt, true)
		p.Script[0].Op = "send"
		want, panicked := runLive(t, &p, "scheduler")
		got, deadLetters, err := runDurable(&p)
		if err != nil {
			rt.Fatal(err)
		}

		// A durable machine does not exist before its first event, so the first look
		// finds nothing. A live one that has stopped by then is sent no event.
		got = got[1:]
		first := slices.IndexFunc(want, isLook)
		if strings.Contains(want[first], "rests in") {
			want = slices.Delete(want, first, first+1)
			if panicked > first {
				panicked--
			}
		}

		// Start must return an error for an Init that stops normally. A record need not.
		want[len(want)-1] = strings.Replace(want[len(want)-1], classify(machine.ErrStopped), "nil", 1)

		// A panic or an unhandled event stops a live machine. A durable one makes a dead
		// letter and goes on, so they agree only until then.
		if end := commonPart(want, panicked); end >= 0 {
			if deadLetters == 0 {
				rt.Fatalf("there is no dead letter after\n%s", strings.Join(want, "\n"))
			}
			got, want = got[:min(end, len(got))], want[:end]
		}
		same(rt, "durable", got, want)
	})
}

func isLook(line string) bool {
	return strings.Contains(line, "rests in") || strings.Contains(line, "ended with")
}

// commonPart returns how many lines of a live trace precede its first panic or
// unhandled event, or -1 if it has neither. panicked is from runLive.
func commonPart(trace []string, panicked int) int {
	last := trace[len(trace)-1]
	byEngine := strings.Contains(last, "panic: machine: ") || strings.Contains(last, machine.ErrUnhandled.Error())
	if !byEngine {
		if panicked == 0 {
			return -1
		}
		return panicked
	}
	// The step that is to blame is the last one.
	end := 0
	for i, line := range trace {
		if strings.Contains(line, " postponed") {
			end = i + 1
		}
	}
	return end
}
