package waitgraph

import (
	"errors"
	"math/bits"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
)

// A fake is a machine with one endless callback. It counts in reads how often a
// search has looked at one of its waits.
type fake struct {
	node     Node
	id       int
	reads    *int
	acquired int
	refuses  bool
}

func (f *fake) Name() string       { return strconv.Itoa(f.id) }
func (f *fake) AcquireNode() *Node { f.acquired++; return &f.node }
func (f *fake) ReleaseNode()       { f.acquired-- }
func (f *fake) Refuses() bool      { return f.refuses }
func (f *fake) Stopped() bool      { return false }
func (f *fake) Machine() Machine   { return f }
func (f *fake) Running() bool      { *f.reads++; return true }
func (f *fake) WillWait()          {}

func fakes(n int) (all []*fake, reads *int) {
	reads = new(int)
	for id := range n {
		all = append(all, &fake{id: id, reads: reads})
	}
	return all, reads
}

func TestAWaitFailsExactlyWhenItClosesACycle(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 60 {
		machines, _ := fakes(2 + random.IntN(30))
		var waits []*Wait
		var reaches func(from, to Machine, seen map[Machine]bool) bool
		reaches = func(from, to Machine, seen map[Machine]bool) bool {
			if from == to || seen[from] {
				return from == to
			}
			seen[from] = true
			return slices.ContainsFunc(waits, func(w *Wait) bool { return w.From.Machine() == from && reaches(w.To, to, seen) })
		}
		for range 200 {
			if len(waits) > 0 && random.IntN(4) == 0 {
				i := random.IntN(len(waits))
				waits[i].End()
				waits = slices.Delete(waits, i, i+1)
				continue
			}
			from, to := machines[random.IntN(len(machines))], machines[random.IntN(len(machines))]
			w := New(from, "Call", to)
			err := w.Begin()
			if want := reaches(to, from, map[Machine]bool{}); errors.Is(err, ErrCycle) != want {
				t.Fatalf("%d waits for %d: got %v, and want a cycle: %v", from.id, to.id, err, want)
			}
			if err == nil {
				waits = append(waits, w)
			}
		}
		for _, w := range waits {
			w.End()
		}
		for _, m := range machines {
			if m.acquired != 0 || m.node.outgoing.Front() != nil || m.node.incoming.Front() != nil {
				t.Fatalf("machine %d is still in the graph", m.id)
			}
		}
	}
}

func TestTheErrorGivesTheCycleInOrderWhicheverSearchFindsIt(t *testing.T) {
	for _, crowded := range []direction{forward, backward} {
		m, _ := fakes(100)
		for _, other := range m[4:] {
			if crowded == forward {
				New(m[1], "Ask", other).Add()
			} else {
				New(other, "Ask", m[0]).Add()
			}
		}
		New(m[1], "Send", m[2]).Add()
		New(m[2], "Stop", m[3]).Add()
		New(m[3], "Wait", m[0]).Add()
		const want = "machine: call cycle: 0 -Call-> 1 -Send-> 2 -Stop-> 3 -Wait-> 0"
		if err := New(m[0], "Call", m[1]).Begin(); err == nil || err.Error() != want {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestAnOfferEndsWhenItsTargetRefusesEvents(t *testing.T) {
	for _, accepted := range []bool{false, true} {
		m, _ := fakes(2)
		offer := New(m[0], "Call", m[1])
		offer.Offer()
		offer.Add()
		if accepted {
			offer.Accepted()
		}
		m[1].refuses = true
		if err := New(m[1], "Call", m[0]).Begin(); (err != nil) != accepted {
			t.Errorf("accepted is %v, and the call back gave %v", accepted, err)
		}
	}
}

func TestTheWorkIsNearlyLinearInWhateverOrderWaitsBegin(t *testing.T) {
	const n = 1 << 11
	type edge struct{ from, to int }
	var chain, hub, diamond []edge
	for i := 1; i <= n; i++ {
		chain = append(chain, edge{i - 1, i})
		hub = append(hub, edge{0, i}, edge{n + i, 0}, edge{2*n + i, n + i})
		diamond = append(diamond, edge{0, i}, edge{i, n + 1}, edge{n + 1, n + 1 + i})
	}
	random := rand.New(rand.NewPCG(3, 4))
	orders := map[string]func([]edge){
		"in order": func([]edge) {},
		"reversed": slices.Reverse[[]edge],
		"shuffled": func(e []edge) { random.Shuffle(len(e), func(i, j int) { e[i], e[j] = e[j], e[i] }) },
		"by halves": func(e []edge) { // each wait joins two chains of the same length
			slices.SortStableFunc(e, func(a, b edge) int { return bits.TrailingZeros(uint(a.to)) - bits.TrailingZeros(uint(b.to)) })
		},
	}
	for shape, edges := range map[string][]edge{"chain": chain, "hub": hub, "diamond": diamond} {
		for order, arrange := range orders {
			edges := slices.Clone(edges)
			arrange(edges)
			m, reads := fakes(3*n + 1)
			for _, e := range edges {
				if err := New(m[e.from], "Call", m[e.to]).Begin(); err != nil {
					t.Fatal(err)
				}
			}
			if each := *reads / len(edges); each > 40 {
				t.Errorf("%s, %s: each wait read %d others", shape, order, each)
			}
		}
	}
}
