package codec_test

import (
	"encoding/json"
	"math/big"
	"net/netip"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/heddle-go/heddle/durable/internal/codec"
	"github.com/heddle-go/heddle/machine"
)

type (
	tree struct {
		Next  *tree
		Kids  []tree
		Reply machine.Reply[int]
	}
	inner     struct{ A int }
	Other     struct{ A int }
	writeOnly struct{ n int }
	stamped   struct {
		time.Time
		By string
	}
	// sealed hides a Reply behind a marshaler of its own.
	sealed struct {
		time.Time
		reply machine.Reply[int]
	}
)

func (w writeOnly) MarshalJSON() ([]byte, error) { return json.Marshal(w.n) }
func (s sealed) MarshalJSON() ([]byte, error)    { return json.Marshal(s.reply) }
func (s *sealed) UnmarshalJSON(b []byte) error   { return json.Unmarshal(b, &s.reply) }

func TestTypesThatComeBackWholePass(t *testing.T) {
	for _, v := range []any{
		0, "", struct{}{}, tree{}, &tree{}, time.Time{}, sealed{}, json.RawMessage{}, []big.Int{},
		map[netip.Addr]*big.Int{}, map[uint8][2]time.Duration{}, struct{ inner }{}, struct{ time.Time }{},
		struct {
			F  func()     `json:"-"`
			mu sync.Mutex `json:"-"`
			_  int
		}{},
	} {
		if err := codec.Check(reflect.TypeOf(v)); err != nil {
			t.Error(err)
		}
	}
}

func TestTypesThatWouldLoseSomethingAreRefused(t *testing.T) {
	for want, v := range map[string]any{
		".n is unexported":         struct{ n int }{},
		".inner is unexported":     struct{ *inner }{},
		".Err is an interface":     struct{ Err error }{},
		".M[k][i] is an interface": struct{ M map[string][]any }{},
		".F is a func":             struct{ F func() }{},
		".C is a chan":             &struct{ C chan int }{},
		"is a complex128":          0i,
		"has keys":                 map[inner]int{},
		"no unmarshaler":           writeOnly{},
		"pointer receiver":         map[string]big.Int{},
		"embedded Time alone":      stamped{},
		"the reply to":             struct{ R machine.Reply[any] }{},
		"embedded Reply alone": struct {
			machine.Reply[int]
			N int
		}{},
		"has the same JSON name as": struct {
			inner
			Other
		}{},
	} {
		if err := codec.Check(reflect.TypeOf(v)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%T: got %v, want an error with %q", v, err, want)
		}
	}
}

func TestRepliesAreFoundWhereverTheyAreStored(t *testing.T) {
	r, _ := machine.NewReply[int]()
	cycle := &tree{Reply: r}
	cycle.Next = cycle
	v := struct {
		Cycle   *tree
		Map     map[string][]machine.Reply[int]
		Sealed  [1]sealed
		Boxed   any
		Skipped machine.Reply[int] `json:"-"`
	}{cycle, map[string][]machine.Reply[int]{"": {r, r}}, [1]sealed{{reply: r}}, r, r}
	tickets := codec.For(reflect.TypeOf(v)).Tickets(&v)
	if len(tickets) != 5 {
		t.Fatalf("found %d, want 5", len(tickets))
	}
	for _, ticket := range tickets {
		if !ticket.Open() {
			t.Error("a ticket is not the Reply's")
		}
	}
}

func TestAValueTooDeepToReadBackIsRefused(t *testing.T) {
	type list struct{ Next *list }
	var l *list
	for range 9995 {
		l = &list{l}
	}
	if _, err := codec.Marshal(l); err == nil {
		t.Error("it was encoded")
	}
}

func TestAnOpenReplyHasNoAddressOfItsOwn(t *testing.T) {
	r, _ := machine.NewReply[int]()
	if _, err := json.Marshal(r); err == nil {
		t.Error("it was encoded")
	}
	r.Send(1)
	if text, err := json.Marshal(r); err != nil || string(text) != "null" {
		t.Errorf("once answered: %s, %v", text, err)
	}
}
