package codec_test

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/heddle-go/heddle/durable/internal/codec"
)

// A lease hides its Term from encoding/json, to store it as text.
type lease struct {
	Term   time.Duration `json:"-"`
	Handle *int          `json:"-"`
}

func (l lease) MarshalJSON() ([]byte, error) { return json.Marshal(l.Term.String()) }

func (l *lease) UnmarshalJSON(data []byte) (err error) {
	var text string
	if err := json.Unmarshal(data, &text); err != nil {
		return err
	}
	l.Term, err = time.ParseDuration(text)
	return err
}

func TestGraftKeepsWhatAnUnmarshalerSets(t *testing.T) {
	type data struct{ Lease *lease }
	handle := new(int)
	for _, initial := range []time.Duration{0, time.Minute} {
		for _, stored := range []time.Duration{0, time.Hour} {
			decoded := data{&lease{Term: stored}}
			codec.Graft(&decoded, &data{&lease{Term: initial, Handle: handle}})
			if want := (lease{stored, handle}); *decoded.Lease != want {
				t.Errorf("from a Spec with %v: got %v, want %v", initial, *decoded.Lease, want)
			}
		}
	}
}
