package main

import (
	"math"
	"math/rand/v2"
	"strconv"
	"testing"
)

func TestTableAgreesWithAMap(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	// Few hashes, so that keys collide, and some at the top, so that searches wrap round.
	hashes := []uint32{1, 2, 1 << 29, 1 << 31, math.MaxUint32 - 1<<27, math.MaxUint32}
	tab, model := newTable(), map[string]string{}
	for step := range 20_000 {
		n := rng.IntN(40)
		key, hash := strconv.Itoa(n), hashes[n%len(hashes)]
		tab.prefetch(hashes)
		e := tab.find(hash, []byte(key))
		want, present := model[key]
		if present != (e != nil) || present && e.value() != want || tab.used != len(model) {
			t.Fatalf("step %d: key %s has %+v, want %q; %d keys, want %d", step, key, e, want, tab.used, len(model))
		}
		if present {
			tab.remove(e)
			delete(model, key)
			continue
		}
		model[key] = strconv.Itoa(step)
		e = tab.add(hash)
		e.text = key + model[key]
		e.keyLen = uint32(len(key))
	}
}
