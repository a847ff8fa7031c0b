package inspect_test

import (
	"context"
	"encoding/json"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/heddle-go/heddle/inspect"
	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/task"
)

type (
	turn   = machine.Turn[string, any]
	step   = machine.Step[string, any]
	spec   = machine.Spec[string, string, any]
	puppet = *machine.Machine[string, string, any]

	goTo struct{ state string }
	do   func(turn) step
	hold struct{} // is postponed
	ping struct{}
)

func obey(_ *string, m turn, ev any) step {
	switch ev := ev.(type) {
	case goTo:
		return m.Transition(ev.state)
	case do:
		return ev(m)
	case hold:
		return m.Postpone()
	case ping:
		return m.Keep()
	}
	return m.Unhandled()
}

func puppetSpec(label string) spec {
	s := machine.New("idle", "the-data", obey)
	s.Label = label
	return s
}

// A program is a root scope whose stuck work is released when the test ends.
type program struct {
	testing.TB
	root    *task.Scope
	scopes  []*task.Scope
	handler http.Handler
	release chan struct{}
	dir     string // for durable machines; it is removed after they have stopped
}

func newProgram(t testing.TB, opts ...task.Option) *program {
	opts = append(opts, task.Label("app"), task.Logger(slog.New(slog.DiscardHandler)))
	p := &program{TB: t, root: task.Open(context.Background(), opts...), release: make(chan struct{})}
	p.handler, p.dir = inspect.Handler(p.root), t.TempDir()
	t.Cleanup(func() {
		close(p.release)
		p.root.Cancel("the test is over")
		for _, s := range append(p.scopes, p.root) {
			_ = s.Close()
		}
	})
	return p
}

func inBubble(t *testing.T, test func(p *program), opts ...task.Option) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(newProgram(t, opts...)) })
}

func (p *program) start(label string, edits ...func(*spec)) puppet {
	return p.startIn(p.root, label, edits...)
}

func (p *program) startIn(scope *task.Scope, label string, edits ...func(*spec)) puppet {
	s := puppetSpec(label)
	for _, edit := range edits {
		edit(&s)
	}
	m, err := machine.Start(scope, s)
	p.must(err)
	return m
}

// scope opens a scope below the root, which ends before that does.
func (p *program) scope(opts ...task.Option) *task.Scope {
	s := task.Open(p.root.Context(), opts...)
	p.scopes = append(p.scopes, s)
	return s
}

func (p *program) send(to machine.Ref[any], events ...any) {
	for _, ev := range events {
		p.must(to.Send(context.Background(), ev))
	}
}

func (p *program) must(err error) {
	if err != nil {
		p.Helper()
		p.Fatal(err)
	}
}

// hang is an event whose callback does not return.
func (p *program) hang() do {
	return func(m turn) step {
		<-p.release
		return m.Keep()
	}
}

func (p *program) get(target string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	p.handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, target, nil))
	return w
}

// These are written apart from the package's own types, to pin the format.
type (
	document struct {
		Version int
		Counts  map[string]int
		Trouble []struct {
			Kind, Detail string
			Node         node
			Count        int
		}
		Labels []tally
		Root   node
		Search struct {
			Total   int
			Matches []node
		}
		Selected *node
	}
	node struct {
		ID, Kind, Label, Op, Data, DataError string
		Age                                  float64
		Omitted                              int
		Path, Children                       []node
		Group                                tally
		Func                                 struct {
			Name, File string
			Line       int
		}
		Machine struct {
			State, Phase, Reason string
			Waits, Waiters       []node
		}
		Worker struct {
			Queue int
			Busy  float64
		}
		Transitions []struct{ From, To, Event, Payload string }
		Edges       []struct {
			From, To string
			Count    int
		}
	}
	tally struct {
		Label           string
		Count, Troubled int
	}
)

func (p *program) tree(query string) (doc document) {
	p.decode("/tree.json?"+query, &doc)
	return doc
}

func (p *program) decode(target string, into any) {
	p.must(json.Unmarshal(p.get(target).Body.Bytes(), into))
}

func (p *program) find(label string) node {
	p.Helper()
	found := p.tree("q=" + label).Search.Matches
	if len(found) == 0 {
		p.Fatalf("nothing matches %q in\n%s", label, inspect.Text(p.root))
	}
	return found[0]
}

// wantTrouble checks a new request's trouble, each given as "kind label".
func (p *program) wantTrouble(want ...string) {
	p.Helper()
	var got []string
	for _, t := range p.tree("").Trouble {
		got = append(got, t.Kind+" "+t.Node.Label)
	}
	p.wantText(strings.Join(got, "\n"), strings.Join(want, "\n"))
}

func (p *program) wantText(got, want string) {
	p.Helper()
	if got, want = strings.TrimSpace(got), strings.TrimSpace(want); got != want {
		p.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}
