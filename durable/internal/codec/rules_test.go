package codec_test

import (
	"encoding/json"
	"errors"
	"reflect"
	"strings"
	"testing"

	"github.com/heddle-go/heddle/durable/internal/codec"
)

type (
	// byPointer has a marshaler with a pointer receiver.
	byPointer struct{ N int }
	// both has the methods for JSON and for text.
	both struct{}
	// prefixed is a string whose text has a prefix.
	prefixed string
	// level can only be read as text.
	level int
	// lenient has only an unmarshaler.
	lenient struct{ A int }

	promoted struct {
		lenient
		Balance int
	}
	promotedTwice struct{ promoted }
	declared      struct {
		lenient
		Balance int
	}
	declaredGeneric[T any] struct {
		lenient
		Balance T
	}
)

func (*byPointer) MarshalJSON() ([]byte, error) { return []byte(`"method"`), nil }
func (*byPointer) UnmarshalJSON([]byte) error   { return nil }

func (both) MarshalJSON() ([]byte, error) { return []byte(`"json"`), nil }
func (both) MarshalText() ([]byte, error) { return []byte("text"), nil }
func (*both) UnmarshalJSON([]byte) error  { return nil }
func (*both) UnmarshalText([]byte) error  { return errors.New("text") }

func (p prefixed) MarshalText() ([]byte, error) { return []byte("id-" + p), nil }

func (p *prefixed) UnmarshalText(text []byte) error {
	*p = prefixed(strings.TrimPrefix(string(text), "id-"))
	return nil
}

func (l *level) UnmarshalText(text []byte) error {
	*l = level(len(text))
	return nil
}

func (*lenient) UnmarshalJSON([]byte) error            { return nil }
func (*declared) UnmarshalJSON([]byte) error           { return nil }
func (*declaredGeneric[T]) UnmarshalJSON([]byte) error { return nil }

// The codec decides from a type alone what encoding/json will do with it. Each
// row is a rule that it relies on, with what a value is written as, and what it
// is written as again after being read back.
func TestEncodingJSONStillFollowsTheRulesThatTheCodecRepeats(t *testing.T) {
	tagged := func(tag reflect.StructTag) any {
		return reflect.New(reflect.StructOf([]reflect.StructField{{Name: "A", Type: reflect.TypeFor[int](), Tag: tag}})).Elem().Interface()
	}
	const unreadable = "an error"
	for _, rule := range []struct {
		text          string
		value         any
		first, second string
	}{
		{"an unexported field is left out", struct{ n, N int }{1, 2}, `{"N":2}`, `{"N":2}`},
		{"an unexported embedded struct is written", struct{ inner }{inner{1}}, `{"A":1}`, `{"A":1}`},
		{"an unexported embedded pointer cannot be read", struct{ *inner }{&inner{1}}, `{"A":1}`, unreadable},
		{"two fields of one name are both left out", struct {
			inner
			Other
		}{}, `{}`, `{}`},
		{"names that differ in case are apart", struct{ Ab, AB int }{1, 2}, `{"Ab":1,"AB":2}`, `{"Ab":1,"AB":2}`},
		{"a dash skips a field", tagged(`json:"-"`), `{}`, `{}`},
		{"a dash and a comma name it", tagged(`json:"-,"`), `{"-":0}`, `{"-":0}`},
		{"a name may have punctuation", tagged(`json:"é !#$%()*+-./:;=?@[]^_{|}~"`), `{"é !#$%()*+-./:;=?@[]^_{|}~":0}`, `{"é !#$%()*+-./:;=?@[]^_{|}~":0}`},
		{"a name with another symbol is ignored", tagged(`json:"€"`), `{"A":0}`, `{"A":0}`},
		{"a pointer receiver is used in a slice", []byPointer{{}}, `["method"]`, `["method"]`},
		{"a pointer receiver is ignored in a map", map[int]byPointer{0: {}}, `{"0":{"N":0}}`, `{"0":{"N":0}}`},
		{"methods for JSON precede those for text", both{}, `"json"`, `"json"`},
		{"a string key is written plainly, and parsed", map[prefixed]int{"id-1": 0}, `{"id-1":0}`, `{"1":0}`},
		{"an integer key is parsed too", map[level]int{100: 0}, `{"100":0}`, `{"3":0}`},
		{"a number is not text", []level{1}, `[1]`, unreadable},
		{"a promoted unmarshaler takes the whole struct", promoted{Balance: 1}, `{"A":0,"Balance":1}`, `{"A":0,"Balance":0}`},
		{"a byte that is not UTF-8 is escaped", "\xff", `"\ufffd"`, "\"\ufffd\""},
		{"numbers are exact", struct {
			U uint64
			F float32
		}{1<<64 - 1, 0.1}, `{"U":18446744073709551615,"F":0.1}`, `{"U":18446744073709551615,"F":0.1}`},
	} {
		p := reflect.New(reflect.TypeOf(rule.value))
		p.Elem().Set(reflect.ValueOf(rule.value))
		first, _ := json.Marshal(p.Interface())
		p.Elem().SetZero()
		second := []byte(unreadable)
		if err := json.Unmarshal(first, p.Interface()); err == nil {
			second, _ = json.Marshal(p.Interface())
		}
		if string(first) != rule.first || string(second) != rule.second {
			t.Errorf("package codec assumes that %s, but encoding/json gave %s and then %s, not %s and %s",
				rule.text, first, second, rule.first, rule.second)
		}
	}
}

func TestEncodingJSONStillReadsTenThousandLevels(t *testing.T) {
	nested := func(n int) []byte { return []byte(strings.Repeat("[", n) + strings.Repeat("]", n)) }
	if !json.Valid(nested(10_000)) || json.Valid(nested(10_001)) {
		t.Error("encoding/json has another limit on depth: change codec.Marshal")
	}
}

// This rests on how the compiler marks the wrappers of promoted methods.
func TestAPromotedMethodIsToldFromADeclaredOne(t *testing.T) {
	for _, v := range []any{promoted{}, promotedTwice{}, []*promoted{}} {
		err := codec.Check(reflect.TypeOf(v))
		if err == nil || !strings.Contains(err.Error(), "decoded as its embedded lenient alone") {
			t.Errorf("%T: got %v", v, err)
		}
	}
	for _, v := range []any{declared{}, declaredGeneric[int]{}, struct{ lenient }{}} {
		if err := codec.Check(reflect.TypeOf(v)); err != nil {
			t.Error(err)
		}
	}
}

func TestAValueThatCannotBeReadBackIsRefused(t *testing.T) {
	for _, row := range []struct {
		p       any
		refused bool
	}{
		{&[]level{}, false},
		{&[]level{1}, true},
		{&map[prefixed]int{"1": 0}, false},
		{&map[prefixed]int{"id-1": 0}, true},
		{&[]struct{ M map[level]int }{{map[level]int{100: 0}}}, true},
	} {
		c := codec.For(reflect.TypeOf(row.p).Elem())
		encoded, err := c.Encode(row.p)
		if err == nil {
			err = c.Verify(encoded)
		}
		if (err != nil) != row.refused {
			t.Errorf("%v: got error %v", row.p, err)
		}
	}
}
