package main

import (
	"context"
	"sync"
	"testing"

	"github.com/alitto/pond/v2"
	"github.com/panjf2000/ants/v2"
	"github.com/sourcegraph/conc/iter"
	"github.com/sourcegraph/conc/pool"
)

// A scope starts every task however many block, so in the fan-out the pools
// have no limit. They are made beforehand and kept, which is their best case.
func init() {
	const n = 1000
	rows = append(rows,
		row{group: rivals, work: "Peers: fan-out of 1,000", target: twice, ours: fanOut(n, 0),
			peers: []contender{{"conc", concFanOut(n)}, {"ants", antsFanOut(n)}, {"pond", pondFanOut(n)}}},
		row{group: rivals, work: "Peers: parallel map of 100,000", target: twice, ours: mapping(taskMap),
			peers: []contender{{"conc", mapping(concMap)}, {"ants", mapping(antsMap)}, {"pond", mapping(pondMap)}}})
}

func concFanOut(n int) func(*testing.B) {
	return func(b *testing.B) {
		fanning(b, n, 0, func(job func()) error {
			fn := func(context.Context) error { job(); return nil }
			p := pool.New().WithContext(b.Context()).WithCancelOnError()
			for range n {
				p.Go(fn)
			}
			return p.Wait()
		})
	}
}

func antsFanOut(n int) func(*testing.B) {
	return func(b *testing.B) {
		p, err := ants.NewPool(n, ants.WithPreAlloc(true), ants.WithDisablePurge(true))
		must(b, err)
		defer p.Release()
		fanning(b, n, 0, func(job func()) error {
			var wg sync.WaitGroup
			wg.Add(n)
			fn := func() { job(); wg.Done() }
			for range n {
				if err := p.Submit(fn); err != nil {
					return err
				}
			}
			wg.Wait()
			return nil
		})
	}
}

func pondFanOut(n int) func(*testing.B) {
	return func(b *testing.B) {
		p := pond.NewPool(0)
		defer p.StopAndWait()
		fanning(b, n, 0, func(job func()) error {
			g := p.NewGroupContext(b.Context())
			for range n {
				g.Submit(job)
			}
			return g.Wait()
		})
	}
}

func concMap(_ context.Context, in []int, limit int) ([]int, error) {
	return iter.Mapper[int, int]{MaxGoroutines: limit}.MapErr(in, func(n *int) (int, error) { return increment(*n), nil })
}

func antsMap(_ context.Context, in []int, limit int) ([]int, error) {
	out := make([]int, len(in))
	var wg sync.WaitGroup
	p, err := ants.NewPoolWithFuncGeneric(limit, func(i int) {
		out[i] = increment(in[i])
		wg.Done()
	}, ants.WithPreAlloc(true))
	if err != nil {
		return nil, err
	}
	defer p.Release()
	wg.Add(len(in))
	for i := range in {
		if err := p.Invoke(i); err != nil {
			return nil, err
		}
	}
	wg.Wait()
	return out, nil
}

func pondMap(ctx context.Context, in []int, limit int) ([]int, error) {
	out := make([]int, len(in))
	p := pond.NewPool(limit)
	defer p.StopAndWait()
	g := p.NewGroupContext(ctx)
	for i, n := range in {
		g.Submit(func() { out[i] = increment(n) })
	}
	return out, g.Wait()
}
