package observe_test

import (
	"strings"
	"testing"
	"time"

	"github.com/heddle-go/heddle/internal/hook/observe"
)

func TestFamilyReplacesIdentifiers(t *testing.T) {
	for label, want := range map[string]string{
		"": "", "link": "link", "s3-uploader": "s3-uploader", "ec2 face": "ec2 face", "42": "*",
		"order-17": "order-*", "conn42": "conn*", "shard-3/log-": "shard-*/log-", "é-1-é": "é-*-é",
		"peer 10.0.0.7:443": "peer *", "job/6ba7b810-9dad-11d1-beef-00c04fd430c8/retry": "job/*/retry",
	} {
		if got := observe.Family(label); got != want {
			t.Errorf("Family(%q) = %q, want %q", label, got, want)
		}
	}
}

type (
	idle     struct{}
	retrying struct{ N int }
	tangled  struct{ m map[int]int }
	broken   int
)

func (broken) String() string { panic("no name") }

func TestStateName(t *testing.T) {
	for _, c := range []struct {
		state any
		want  string
	}{
		{"open", "open"}, {7, "7"}, {time.May, "May"}, {nil, "<nil>"}, {idle{}, "idle"}, {retrying{2}, "retrying{N:2}"},
		{tangled{map[int]int{1: 1}}, "tangled"}, {(*retrying)(nil), "*observe_test.retrying(0x0)"},
		{broken(1), "%!v(PANIC=String method: no name)"}, {strings.Repeat("é", 300), strings.Repeat("é", 200) + "…"},
	} {
		if got := observe.StateName(c.state); got != c.want {
			t.Errorf("StateName(%#v) = %q, want %q", c.state, got, c.want)
		}
	}
}

func TestStateHidesTheFieldsOfAVariant(t *testing.T) {
	if variant, plain := observe.State[any](retrying{2}), observe.State(retrying{2}); variant != "retrying" || plain != (retrying{2}) {
		t.Errorf("got %v and %v", variant, plain)
	}
}
