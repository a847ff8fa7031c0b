package inspect_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/heddle-go/heddle/inspect"
	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/machine/machinetest"
	"github.com/heddle-go/heddle/task"
)

func TestHandlerMountsUnderAnyPrefix(t *testing.T) {
	p := newProgram(t)
	mux := http.NewServeMux()
	mux.Handle("/plain/", p.handler)
	mux.Handle("/a/b/", http.StripPrefix("/a/b", p.handler))
	mux.Handle("/slash/", http.StripPrefix("/slash/", p.handler))
	mux.Handle("/bare", http.StripPrefix("/bare", p.handler))
	mux.Handle("/bare/", http.StripPrefix("/bare", p.handler))
	server := httptest.NewServer(mux)
	defer server.Close()

	for _, prefix := range []string{"/plain", "/a/b", "/slash", "/bare"} {
		for name, want := range map[string]string{"": "<title>", "/": "<title>", "/tree.json": `"version":1`, "/tree.txt": "scope app", "/nope": "no such page"} {
			resp, err := server.Client().Get(server.URL + prefix + name)
			p.must(err)
			body, err := io.ReadAll(resp.Body)
			p.must(err)
			resp.Body.Close()
			if !strings.Contains(string(body), want) || name == "" && resp.Request.URL.Path != prefix+"/" {
				t.Errorf("GET %s%s ended at %s, without %q", prefix, name, resp.Request.URL.Path, want)
			}
		}
	}
}

func TestHandlerRefusesBadRequests(t *testing.T) {
	p := newProgram(t)
	w := httptest.NewRecorder()
	if p.handler.ServeHTTP(w, httptest.NewRequest(http.MethodPost, "/tree.json", nil)); w.Code != http.StatusMethodNotAllowed {
		t.Errorf("POST: status %d", w.Code)
	}
	if w := p.get("/tree.json?q=" + strings.Repeat("x", 1001)); w.Code != http.StatusBadRequest {
		t.Errorf("long search: status %d", w.Code)
	}
	for _, id := range []string{"abc", "-", strings.Repeat("z", 99)} {
		if doc := p.tree("id=" + id); doc.Selected != nil || doc.Root.Label != "app" {
			t.Errorf("id %q selected %+v", id, doc.Selected)
		}
	}
}

func TestMistakesPanicAtTheCall(t *testing.T) {
	for name, call := range map[string]func(){
		"Handler":      func() { inspect.Handler(nil) },
		"Text":         func() { inspect.Text(nil) },
		"Patience":     func() { inspect.Patience(-1) },
		"PostponedFor": func() { inspect.PostponedFor(-1) },
		"TraceMachine": func() { inspect.TraceMachine(nil, nil) },
	} {
		func() {
			defer func() {
				if got := fmt.Sprint(recover()); !strings.HasPrefix(got, "inspect: "+name+" with") {
					t.Errorf("%s: %s", name, got)
				}
			}()
			call()
		}()
	}
}

func wait(ctx context.Context) error {
	<-ctx.Done()
	return nil
}

func listen(ctx context.Context, _ func(any) bool) { <-ctx.Done() }

var position = regexp.MustCompile(`, \S+\.go:\d+`)

func (p *program) text() string { return position.ReplaceAllString(inspect.Text(p.root), "") }

func TestTextShowsEachThingOnce(t *testing.T) {
	inBubble(t, func(p *program) {
		p.root.Service(wait)
		p.send(p.start("link"), goTo{"ready"}, hold{}, do(func(m turn) step {
			m.Scope().Go(wait)
			p.startIn(m.Scope(), "")
			return m.Keep().NamedTask("reader", listen).StateTimeout(time.Minute, ping{}).Every("beat", 5*time.Second, ping{})
		}))
		p.root.Go(func(ctx context.Context) error {
			return task.Run(ctx, func(s *task.Scope) error {
				s.Go(wait)
				s.Go(wait)
				return wait(ctx)
			}, task.Label("uploads"), task.Limit(1))
		})
		time.Sleep(2 * time.Second)
		p.wantText(p.text(), `
scope app
├─ service inspect_test.wait: running for 2s
├─ machine link: ready for 2s, 1 postponed, beat timeout in 3s, 2 timers
│  ├─ machine inspect_test.obey: idle for 2s
│  ├─ task reader: running for 2s, inspect_test.listen
│  └─ task inspect_test.wait: running for 2s
├─ scope uploads: 1 of 1 slots, 1 queued
│  └─ task inspect_test.wait: running for 2s
└─ task inspect_test.TestTextShowsEachThingOnce.func1.2: running for 2s`)
	})
}

func TestTaskHasItsFunctionFileLineAndAge(t *testing.T) {
	inBubble(t, func(p *program) {
		_, file, line, _ := runtime.Caller(0)
		p.root.Go(func(ctx context.Context) error { return wait(ctx) })
		time.Sleep(90 * time.Second)
		if got := p.find("task"); got.Func.File != file || got.Func.Line != line+1 || got.Age != 90 {
			t.Errorf("got %+v for %vs, want line %d", got.Func, got.Age, line+1)
		}
	})
}

func TestTextEscapesControlCharacters(t *testing.T) {
	inBubble(t, func(p *program) {
		p.send(p.start("a\nb\x1b[2J"), goTo{"<é>\r"})
		time.Sleep(time.Second)
		p.wantText(p.text(), "scope app\n"+`└─ machine a\nb\x1b[2J: <é>\r for 1s`)
	})
}

func TestSelectingAMachineRecordsItsTransitions(t *testing.T) {
	inBubble(t, func(p *program) {
		m := p.start("door", func(s *spec) { s.Unlinked = true })
		p.send(m, goTo{"open"})
		synctest.Wait()
		selected := "id=" + p.find("door").ID
		p.wantText(fmt.Sprint(p.tree(selected).Selected.Transitions), "[{idle open  }]")

		for range 100 {
			p.send(m, goTo{"shut"}, goTo{"open"})
		}
		synctest.Wait()
		got := p.tree(selected).Selected
		p.wantText(fmt.Sprint(got.Edges), "[{idle open 1} {open shut 100} {shut open 100}]")
		p.wantText(fmt.Sprint(len(got.Transitions), got.Transitions[49]), "50 {shut open inspect_test.goTo }")

		m.Kill()
		synctest.Wait()
		if got := p.tree(selected).Selected.Machine; got.Phase != "stopped" || got.Reason != machine.ErrKilled.Error() {
			t.Errorf("after Kill: %+v", got)
		}
		time.Sleep(time.Minute)
		if p.tree(selected).Selected != nil {
			t.Error("a stopped machine is kept for ever")
		}
	})
}

// A spy is a state that counts how often it is named.
type spy struct {
	n     int
	named *atomic.Int64
}

func (s spy) String() string {
	s.named.Add(1)
	return "spy"
}

func TestRecordingEndsByItself(t *testing.T) {
	inBubble(t, func(p *program) {
		var named atomic.Int64
		m, err := machine.Start(p.root, machine.New(spy{0, &named}, 0, func(_ *int, m machine.Turn[spy, int], n int) machine.Step[spy, int] {
			return m.Transition(spy{n, &named})
		}))
		p.must(err)
		p.tree("id=" + p.find("machine").ID)
		for i, recording := range []bool{true, true, false} {
			before := named.Load()
			p.must(m.Send(p.Context(), i+1))
			if time.Sleep(20 * time.Second); named.Load() > before != recording {
				t.Errorf("after %ds, recording is not %v", 20*i, recording)
			}
		}
	})
}

func TestPayloadsAreShownOnlyWhenAskedFor(t *testing.T) {
	for _, shown := range []bool{false, true} {
		inBubble(t, func(p *program) {
			if shown {
				p.handler = inspect.Handler(p.root, inspect.Payloads())
			}
			m := p.start("vault", func(s *spec) { s.Unlinked = true })
			target := "/tree.json?id=" + p.find("vault").ID
			var all string
			for _, ev := range []any{ping{}, goTo{"open"}, "hunter2"} {
				p.send(m, ev)
				synctest.Wait()
				all += p.get(target).Body.String()
			}
			for _, secret := range []string{"the-data", "state:open", "hunter2"} {
				if strings.Contains(all, secret) != shown {
					t.Errorf("with payloads %v, %q is shown: %v", shown, secret, !shown)
				}
			}
		})
	}
}

func TestAPayloadIsReadBeforeTheHandlerCanGiveItAway(t *testing.T) {
	inBubble(t, func(p *program) {
		p.handler = inspect.Handler(p.root, inspect.Payloads())
		m, err := machine.Start(p.root, machine.New(0, 0, func(_ *int, m machine.Turn[int, map[string]int], order map[string]int) machine.Step[int, map[string]int] {
			return m.Transition(1).StateTask(func(context.Context, func(map[string]int) bool) { clear(order) })
		}))
		p.must(err)
		id := "id=" + p.find("machine").ID
		p.tree(id)
		p.must(m.Send(p.Context(), map[string]int{"apples": 3}))
		synctest.Wait()
		p.wantText(p.tree(id).Selected.Transitions[0].Payload, "map[apples:3]")
	})
}

func TestAnErrorIsOnlyEverPrinted(t *testing.T) {
	d := machinetest.NewDriver(t, puppetSpec(""))
	d.Send("hunter2")
	_, unhandled := d.Stopped()
	for want, err := range map[string]error{
		"<nil>":                                  (*fs.PathError)(nil),
		"login: " + machine.ErrUnhandled.Error(): errors.New("login: " + unhandled.Error()),
	} {
		inBubble(t, func(p *program) {
			p.root.Go(func(context.Context) error { return err })
			synctest.Wait()
			if got := inspect.Text(p.root); !strings.Contains(got, "failed: "+want) || strings.Contains(got, "hunter2") {
				t.Error(got)
			}
		})
	}
}

func TestFieldsOfAVariantStateAreAPayload(t *testing.T) {
	type loggedIn struct{ Token string }
	log, logger := newLog(slog.LevelDebug)
	inBubble(t, func(p *program) {
		m, err := machine.Start(p.root, machine.New[any](loggedIn{"secret1"}, 0, func(_ *int, m machine.Turn[any, string], token string) machine.Step[any, string] {
			return m.Transition(loggedIn{token})
		}))
		p.must(err)
		p.must(m.Send(p.Context(), "secret2"))
		synctest.Wait()
		if all := p.get("/tree.json?id="+p.find("loggedIn").ID).Body.String() + log.String(); strings.Contains(all, "secret") {
			t.Error(all)
		}
	}, inspect.Trace(logger))
}

func TestRequestsRaceWithNothingInAChurningProgram(t *testing.T) {
	p := newProgram(t)
	p.handler = inspect.Handler(p.root, inspect.Patience(time.Millisecond), inspect.Payloads())
	ctx, stop := context.WithCancel(p.root.Context())
	var churn, readers sync.WaitGroup
	for range 2 {
		churn.Go(func() {
			for ctx.Err() == nil {
				_ = task.Run(context.WithoutCancel(ctx), func(s *task.Scope) error {
					m := p.startIn(s, "m", func(s *spec) {
						s.Init = func(_ *string, m machine.Entry[string, any]) step { return m.Transition("born") }
					})
					p.send(m, hold{}, do(func(m turn) step { return m.Keep().StateTask(listen).StateTimeout(time.Hour, ping{}) }), goTo{"done"})
					s.Go(func(context.Context) error { return nil })
					return nil
				})
			}
		})
		readers.Go(func() {
			for range 40 {
				for _, m := range p.tree("q=machine").Search.Matches {
					if got := p.tree("id=" + m.ID); got.Version != 1 {
						t.Errorf("got %+v", got)
					}
				}
			}
		})
	}
	readers.Wait()
	stop()
	churn.Wait()
}

func TestAPayloadThatHoldsItselfIsCutShort(t *testing.T) {
	type tangle = map[string]any
	loop := tangle{}
	loop["self"] = loop
	inBubble(t, func(p *program) {
		p.handler = inspect.Handler(p.root, inspect.Payloads())
		m, err := machine.Start(p.root, machine.New(0, loop, func(_ *tangle, m machine.Turn[int, tangle], _ tangle) machine.Step[int, tangle] {
			return m.Transition(1)
		}))
		p.must(err)
		id := "id=" + p.find("machine").ID
		p.tree(id)
		p.must(m.Send(p.Context(), loop))
		synctest.Wait()
		selected := p.tree(id).Selected
		for _, text := range []string{selected.Data, selected.Transitions[0].Payload} {
			if !strings.HasPrefix(text, "map[self:map[self:") || !strings.Contains(text, "…") {
				t.Errorf("got %q", text)
			}
		}
	})
}
