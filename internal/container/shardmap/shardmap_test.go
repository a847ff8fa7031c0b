package shardmap_test

import (
	"math/rand/v2"
	"testing"

	"github.com/heddle-go/heddle/internal/container/shardmap"
)

func TestItAgreesWithAMapAsItGrowsAndShrinks(t *testing.T) {
	var got shardmap.Map[int, int]
	want := map[int]int{}
	random := rand.New(rand.NewPCG(1, 2))
	for i := range 20_000 {
		key, growing := random.IntN(1000), i/5000%2 == 0
		if growing == (random.IntN(20) > 0) {
			got.Store(key, i)
			want[key] = i
		} else {
			got.Delete(key)
			delete(want, key)
		}
		key = random.IntN(1000)
		v, ok := got.Load(key)
		if w, has := want[key]; v != w || ok != has || got.Len() != len(want) {
			t.Fatalf("step %d: key %d is %d, %v among %d, want %d, %v among %d", i, key, v, ok, got.Len(), w, has, len(want))
		}
	}
}
