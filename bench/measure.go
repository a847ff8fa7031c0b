package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
)

// A score is one contender's median.
type score struct {
	name   string
	value  float64
	allocs int64
}

type result struct {
	row
	heddle, against score // against is zero if the target is an amount, not a ratio
	others          []score
}

// contenders lists everyone in a row, Heddle first.
func (r row) contenders() []contender {
	all := []contender{{"Heddle", r.ours}}
	if r.baseline.run != nil {
		all = append(all, r.baseline)
	}
	return slices.Concat(all, r.peers, r.beside)
}

// measure has the contenders take turns, so that a change in the computer's load
// touches all alike.
func measure(r row, rounds int) (result, error) {
	all := r.contenders()
	samples := make([][]score, len(all))
	for range rounds {
		for i, c := range all {
			b := testing.Benchmark(c.run)
			if b.N == 0 {
				return result{}, fmt.Errorf("%s: %s failed; see why with go test -bench", r.work, c.name)
			}
			value := float64(b.T.Nanoseconds()) / float64(b.N)
			if r.metric != "" {
				value = b.Extra[r.metric]
			}
			samples[i] = append(samples[i], score{c.name, value, b.AllocsPerOp()})
		}
	}
	byValue := func(a, b score) int { return cmp.Compare(a.value, b.value) }
	scores := make([]score, len(all))
	for i, s := range samples {
		slices.SortFunc(s, byValue)
		scores[i] = s[len(s)/2]
	}
	res := result{row: r, heddle: scores[0]}
	if rest := scores[1:]; len(rest) > 0 {
		if r.baseline.run == nil {
			slices.SortFunc(rest[:len(r.peers)], byValue)
		}
		res.against, res.others = rest[0], rest[1:]
	}
	return res, nil
}

func (r result) ratio() float64 {
	if r.against.name == "" {
		return r.heddle.value
	}
	return r.heddle.value / r.against.value
}

func (r result) missed() bool { return r.target > 0 && r.ratio() > r.target }

const tableHead = "| Work | Heddle | Allocs | Against | Theirs | Ratio | Target | Also |\n|---|--:|--:|---|--:|--:|--:|---|\n"

func (r result) String() string {
	var theirs, ratio, target string
	if r.against.name != "" {
		theirs, ratio = r.amount(r.against.value), fmt.Sprintf("%.2f", r.ratio())
		if r.ratio() < 0.1 {
			ratio = fmt.Sprintf("%.3f", r.ratio())
		}
	}
	if r.target > 0 {
		target = fmt.Sprint(r.target)
		if r.against.name == "" {
			target = r.amount(r.target)
		}
	}
	if r.missed() {
		target += " **missed**"
	}
	allocs := fmt.Sprint(r.heddle.allocs)
	if r.metric != "" {
		allocs = ""
	}
	var also []string
	for _, o := range r.others {
		also = append(also, fmt.Sprintf("%s %.2f", o.name, r.heddle.value/o.value))
	}
	return "| " + strings.Join([]string{
		r.work, r.amount(r.heddle.value), allocs, r.against.name, theirs, ratio, target, strings.Join(also, "; "),
	}, " | ") + " |"
}

// amount formats a value. Any metric but bytes is taken to be in nanoseconds.
func (r result) amount(v float64) string {
	switch {
	case r.metric == bytesEach:
		return fmt.Sprintf("%.0f B", v)
	case v < 1e4:
		return fmt.Sprintf("%.0f ns", v)
	case v < 1e7:
		return fmt.Sprintf("%.0f µs", v/1e3)
	}
	return fmt.Sprintf("%.0f ms", v/1e6)
}
