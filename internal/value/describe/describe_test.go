package describe_test

import (
	"errors"
	"fmt"
	"math/big"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/heddle-go/heddle/internal/value/describe"
)

type (
	payment struct {
		Card  string
		cents int
	}
	receipt  struct{ Card string }
	level    int
	account  int
	broken   struct{}
	unending struct{}
	counted  struct{ calls *int }
)

func (r receipt) String() string { return "receipt for " + r.Card }
func (broken) String() string    { panic("no name") }
func (u unending) Error() string { panic(u) }
func (c counted) String() string { *c.calls++; return "" }

func TestValuePrintsOrdinaryValuesAsFmtDoes(t *testing.T) {
	n := 7
	for _, v := range []any{
		nil, 7, -1.5, true, "é", 2i, []byte("hi"), [2]string{"a", "b"}, []any{nil, 1}, &n, (*int)(nil),
		payment{"4111", 5}, &payment{}, []*payment{{}, nil}, struct{ d, D time.Duration }{1, 1},
		map[int]string{10: "a", 9: "b"}, map[string][]int(nil), map[[1]int]bool{{2}: true, {1}: false},
		time.Unix(0, 0).UTC(), errors.New("no"), big.NewInt(12), broken{}, (*receipt)(nil), make(chan int),
	} {
		if got, want := describe.Value(v, 1000), fmt.Sprintf("%+v", v); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestValueIsBoundedWhateverItIsGiven(t *testing.T) {
	loop := map[string]any{}
	loop["a"], loop["b"] = loop, loop
	ring := make([]any, 1)
	ring[0] = ring
	var doubling any
	for range 200 {
		doubling = []any{doubling, doubling}
	}
	for name, v := range map[string]any{
		"a map that holds itself":      loop,
		"a slice that holds itself":    ring,
		"the same in a private field":  &struct{ m map[string]any }{loop},
		"a value shared at each level": doubling,
		"a billion empty elements":     make([]struct{}, 1<<30),
		"a long string":                strings.Repeat("é", 1<<20),
		"a method that panics forever": unending{},
	} {
		got := describe.Value(v, 100)
		if utf8.RuneCountInString(got) > 101 || !strings.Contains(got, "…") || !utf8.ValidString(got) {
			t.Errorf("%s: got %q", name, got)
		}
	}
}

func TestValueVisitsNoMoreOfAMapThanFits(t *testing.T) {
	calls := 0
	large := map[int]counted{}
	for i := range 10_000 {
		large[i] = counted{&calls}
	}
	describe.Value(large, 100)
	if calls == 0 || calls > 100 {
		t.Errorf("printed %d values", calls)
	}
}

func TestEventAndState(t *testing.T) {
	for _, c := range []struct{ got, want string }{
		{describe.Event(7), "7"},
		{describe.Event("a\nb"), `"a\nb"`},
		{describe.Event(level(2)), "describe_test.level(2)"},
		{describe.Event(time.May), "May"},
		{describe.Event[any](time.May), "time.Month(May)"},
		{describe.Event(time.Hour), `time.Duration("1h0m0s")`},
		{describe.Event(payment{Card: "4111"}), "describe_test.payment"},
		{describe.Event(&receipt{Card: "4111"}), "*describe_test.receipt"},
		{describe.Event[any](nil), "nil"},
		{describe.State(payment{"a", 1}), "describe_test.payment({Card:a cents:1})"},
		{describe.State[any](payment{"a", 1}), "describe_test.payment"},
		{describe.EventType("secret"), "string"},
		{describe.EventType(time.May), "time.Month(May)"},
		{describe.EventType(-time.Nanosecond), "time.Duration"},
		{describe.EventType(nil), "nil"},
	} {
		if c.got != c.want {
			t.Errorf("got %s, want %s", c.got, c.want)
		}
	}
}

func unhandled[E, S any](event E, state S) error {
	return fmt.Errorf("%s: %s in state %s", describe.UnhandledText, describe.Event(event), describe.State(state))
}

func TestErrorLeavesOutThePayloadAndKeepsTheRest(t *testing.T) {
	const head = describe.UnhandledText
	disk := errors.New("disk full")
	for _, c := range []struct {
		err         error
		full, brief string
	}{
		{disk, "disk full", "disk full"},
		{unhandled("4111", "open"), head + `: string in state "open"`, head},
		{unhandled(`" in state 4111`, "a b"), head + `: string in state "a b"`, head},
		{unhandled(-4111, 1), head + ": number in state 1", head},
		{unhandled(account(4111), time.May), head + ": describe_test.account in state May", head},
		{unhandled(4111*time.Hour, 1), head + ": time.Duration in state 1", head},
		{unhandled(time.May, 1), head + ": May in state 1", head},
		{unhandled([4]byte{}, 1), head + ": [4]uint8 in state 1", head},
		{errors.Join(unhandled("4111", 1), disk), head + ": string in state 1\ndisk full", head + "\ndisk full"},
		{
			fmt.Errorf("a: %v; b: %v", unhandled("4111", 1), unhandled(4111, payment{})),
			"a: " + head + ": string in state 1; b: " + head + ": number in state describe_test.payment({Card: cents:0})",
			"a: " + head + "; b: " + head,
		},
		{errors.New(head + `: "4111`), head + ": string", head},
	} {
		if got := describe.Error(c.err); got != c.full {
			t.Errorf("Error: got %q, want %q", got, c.full)
		}
		if got := describe.BriefError(c.err); got != c.brief {
			t.Errorf("BriefError: got %q, want %q", got, c.brief)
		}
	}
}
