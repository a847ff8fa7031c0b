package inspect_test

import (
	"fmt"
	"maps"
	"testing"
	"testing/synctest"

	"github.com/heddle-go/heddle/inspect"
	"github.com/heddle-go/heddle/task"
)

// word spells i in letters, to make labels that have no family.
func word(i int) string {
	if i < 20 {
		return string(rune('g' + i))
	}
	return word(i/20) + word(i%20)
}

// crowds are ways to hold n machines, of which the last is returned.
var crowds = map[string]func(p *program, n int) puppet{
	"one label":  crowd(func(p *program, _ int) puppet { return p.start("session") }),
	"numbered":   crowd(func(p *program, i int) puppet { return p.start(fmt.Sprint("session-", i)) }),
	"all unlike": crowd(func(p *program, i int) puppet { return p.start(word(i)) }),
	"a scope each": crowd(func(p *program, i int) puppet {
		return p.startIn(p.scope(task.Label(fmt.Sprint("conn-", i))), "session")
	}),
}

func crowd(start func(p *program, i int) puppet) func(*program, int) puppet {
	return func(p *program, n int) (m puppet) {
		for i := range n {
			m = start(p, i)
		}
		return m
	}
}

func TestCrowdIsGroupedAndItsTroubleFound(t *testing.T) {
	const n = 5000
	for name, fill := range crowds {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(p *program) {
				p.send(fill(p, n), goTo{"needle"}, p.hang())
				synctest.Wait()
				if size := p.get("/tree.json").Body.Len(); size > 100<<10 {
					t.Errorf("tree.json has %d bytes", size)
				}
				doc := p.tree("q=NEEDLE+machine")
				if doc.Counts["machine"] != n || len(doc.Trouble) != 1 || doc.Search.Total != 1 {
					t.Fatalf("counts %v, trouble %v, %d found", doc.Counts, doc.Trouble, doc.Search.Total)
				}
				top, total := doc.Root, 0
				for len(top.Children) > 0 {
					top = top.Children[0]
				}
				if id := doc.Trouble[0].Node.ID; top.ID != id || doc.Search.Matches[0].ID != id {
					t.Errorf("the tree starts with %+v", top)
				}
				for _, kid := range doc.Root.Children {
					total += max(kid.Group.Count, 1)
				}
				if total != n {
					t.Errorf("the rows stand for %d machines", total)
				}
				if found := p.tree("q=idle").Search; found.Total != n-1 || len(found.Matches) != 200 {
					t.Errorf("%d of %d found", len(found.Matches), found.Total)
				}
			})
		})
	}
}

func TestLabelsSumUpFamilies(t *testing.T) {
	inBubble(t, func(p *program) {
		p.start("db-1")
		crowds["numbered"](p, 50)
		p.wantText(fmt.Sprint(p.tree("").Labels), "[{session-* 50 0} {db-1 1 0}]")
		p.wantText(p.find("session-4").Label, "session-4")
	})
}

func TestDeepTreeIsCutAndCanBeFollowed(t *testing.T) {
	p := newProgram(t)
	s := p.root
	for range 2000 {
		s = task.Open(s.Context())
		defer s.Close()
	}
	end := p.tree("").Root
	for len(end.Children) > 0 {
		end = end.Children[0]
	}
	if end.Omitted != 1 || len(p.tree("id="+end.ID).Selected.Children) != 1 {
		t.Errorf("the tree ends in %+v", end)
	}
}

// Each iteration is a first request, with a search and a selection.
func BenchmarkTreeOf100000Machines(b *testing.B) {
	cases := maps.Clone(crowds)
	cases["all stuck"] = crowd(func(p *program, i int) puppet {
		m := p.start(fmt.Sprint("session-", i))
		p.send(m, p.hang(), ping{})
		return m
	})
	cases["all blocked on one"] = func(p *program, n int) puppet {
		hub := p.start("hub", func(s *spec) { s.Mailbox = 1 })
		p.send(hub, p.hang())
		for range n {
			p.send(p.start("session"), callTo(hub))
		}
		return hub
	}
	for name, fill := range cases {
		b.Run(name, func(b *testing.B) {
			p := newProgram(b)
			fill(p, 100_000)
			target := "/tree.json?q=s&id=" + p.find("machine").ID
			for b.Loop() {
				p.handler = inspect.Handler(p.root)
				p.get(target)
			}
		})
	}
}
