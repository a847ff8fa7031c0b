package codec_test

import (
	"encoding/json"
	"math"
	"math/big"
	"math/rand/v2"
	"net/netip"
	"reflect"
	"testing"
	"time"

	"github.com/heddle-go/heddle/durable/internal/codec"
	"github.com/heddle-go/heddle/machine"
)

type (
	// small counts as zero below 2.
	small int
	// Shared is embedded.
	Shared struct{ S []int }
	// pointer is a pointer with a name.
	pointer *int

	ordinary struct {
		inner
		Shared
		Text    string
		Bytes   []byte
		Lists   [][]int            `json:",omitempty"`
		Map     map[string][]*int  `json:",omitempty"`
		ByTime  map[int]time.Time  `json:",omitzero"`
		ByAddr  map[netip.Addr]int `json:"by"`
		Pair    [2]*Shared
		Next    *ordinary
		ToList  *[]int
		ToPtr   **int
		Float   float64   `json:",omitempty"`
		Small   small     `json:",omitzero"`
		ToSmall *small    `json:",omitzero"`
		At      time.Time `json:",omitzero"`
		ToTime  *time.Time
		Big     []big.Int
		Numbers []json.Number
		Raw     json.RawMessage `json:",omitempty"`
		Reply   machine.Reply[int]
		Cache   []int `json:"-"`
	}
	odd struct {
		*Shared
		Quoted *int `json:",string"`
		Named  pointer
	}
)

func (s small) IsZero() bool { return s < 2 }

// fill sets v at random, favouring the values that JSON changes.
func fill(r *rand.Rand, v reflect.Value, depth int) {
	pick := func(choices ...any) { v.Set(reflect.ValueOf(choices[r.IntN(len(choices))]).Convert(v.Type())) }
	switch v.Type() {
	case reflect.TypeFor[time.Time]():
		zone := time.FixedZone("zone", 3600)
		pick(time.Time{}, time.Time{}.In(zone), time.Unix(1e9, 5).In(zone), time.Unix(1e9, 0).UTC())
		return
	case reflect.TypeFor[json.RawMessage]():
		pick([]byte(nil), []byte("null"), []byte("[ 1 ]"))
		return
	case reflect.TypeFor[json.Number]():
		pick("", "1e3")
		return
	case reflect.TypeFor[netip.Addr]():
		pick(netip.IPv6Loopback(), netip.IPv4Unspecified())
		return
	}
	isNil := depth > 5 || r.IntN(4) == 0
	switch kind := v.Kind(); {
	case kind == reflect.Struct:
		for i := range v.NumField() {
			if f := v.Type().Field(i); f.IsExported() || f.Anonymous {
				fill(r, v.Field(i), depth+1)
			}
		}
	case kind == reflect.String:
		pick("", "a", "<b>", "c", "d", "e", "é", "\xff")
	case kind == reflect.Float64:
		pick(0.1, math.Copysign(0, -1))
	case v.CanInt() || v.CanUint():
		pick(0, 1, 2)
	case kind == reflect.Pointer && !isNil:
		v.Set(reflect.New(v.Type().Elem()))
		fill(r, v.Elem(), depth+1)
	case kind == reflect.Array || kind == reflect.Slice && !isNil:
		if kind == reflect.Slice {
			v.Set(reflect.MakeSlice(v.Type(), r.IntN(3), 3))
		}
		for i := range v.Len() {
			fill(r, v.Index(i), depth+1)
		}
	case kind == reflect.Map && !isNil:
		v.Set(reflect.MakeMap(v.Type()))
		for range r.IntN(3) {
			key, elem := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
			fill(r, key, depth+1)
			fill(r, elem, depth+1)
			v.SetMapIndex(key, elem)
		}
	}
}

func TestReloadGivesWhatEncodingJSONWould(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for _, typ := range []reflect.Type{reflect.TypeFor[ordinary](), reflect.TypeFor[*ordinary](), reflect.TypeFor[[]odd]()} {
		if err := codec.Check(typ); err != nil {
			t.Fatal(err)
		}
		c := codec.For(typ)
		for range 500 {
			src, got, want := reflect.New(typ), reflect.New(typ).Interface(), reflect.New(typ).Interface()
			fill(r, src.Elem(), 0)
			encoded, err := c.Encode(src.Interface())
			if err == nil {
				err = json.Unmarshal(encoded, want)
			}
			if err == nil {
				err = c.Reload(encoded, got, src.Interface())
			}
			if err != nil || !reflect.DeepEqual(got, want) {
				t.Fatalf("of %s: %v\n got %+v\nwant %+v", encoded, err, got, want)
			}
		}
	}
}
