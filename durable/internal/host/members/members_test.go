package members

import (
	"fmt"
	"slices"
	"testing"
	"time"
)

func TestSharesAreEvenAndMostlyStayPut(t *testing.T) {
	const partitions = 32
	var hosts, before []string
	for n := 1; n <= 40; n++ {
		hosts = append(hosts, fmt.Sprint("host", n))
		owners := assign(hosts, partitions)
		load, moved := map[string]int{}, 0
		for p, host := range owners {
			if load[host]++; before != nil && before[p] != host {
				moved++
			}
		}
		for _, host := range hosts {
			if extra := load[host] - partitions/n; extra != 0 && extra != 1 {
				t.Errorf("of %d hosts, one has %d", n, load[host])
			}
		}
		if load[""] > 0 || moved > partitions/2 {
			t.Errorf("with host %d, %d partitions moved and %d have no host", n, moved, load[""])
		}
		reversed := slices.Clone(hosts)
		if slices.Reverse(reversed); !slices.Equal(assign(reversed, partitions), owners) {
			t.Errorf("the order of %d hosts matters", n)
		}
		before = owners
	}
}

// A new view presumes that hosts it has yet to hear from are alive.
func TestAHostThatSaidGoodbyeIsNoStranger(t *testing.T) {
	v := &View{since: time.Now().Add(time.Hour), peers: map[string]*peer{}, changed: make(chan struct{})}
	v.hear([]byte(`{"host":"old","number":2,"bye":true}`))
	v.hear([]byte(`{"host":"old","number":1,"holds":[0]}`)) // overtaken
	if v.Holds("old", 0) || !v.Holds("stranger", 0) {
		t.Errorf("the one that left holds: %v; a stranger holds: %v", v.Holds("old", 0), v.Holds("stranger", 0))
	}
}
