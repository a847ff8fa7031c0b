package inspect_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/heddle-go/heddle/durable"
	"github.com/heddle-go/heddle/durable/memory"
	"github.com/heddle-go/heddle/inspect"
	"github.com/heddle-go/heddle/machine"
)

type order struct{ Card string }

type (
	orderTurn = machine.Turn[string, string]
	orderStep = machine.Step[string, string]
)

// hostOrders gives p a fleet with two unpaid orders, a paid one and a dead letter.
func (p *program) hostOrders() *durable.Fleet[string, order, string] {
	engine, err := durable.Embedded(p.root, p.dir)
	p.must(err)
	fleet, err := durable.Host(engine, durable.Kind[string, order, string]{
		Name: "orders", History: 10,
		Spec: func(string) machine.Spec[string, order, string] {
			return machine.New("New", order{"4111-secret"}, func(_ *order, m orderTurn, ev string) orderStep {
				switch ev {
				case "place":
					return m.Transition("Unpaid").StateTimeout(time.Hour, "expire")
				case "pay":
					return m.Transition("Paid")
				}
				return m.Unhandled()
			})
		},
	})
	p.must(err)
	for key, events := range map[string][]string{"ann": {"place"}, "bob": {"place", "pay"}, "cyd": {"place", "nonsense"}} {
		for _, ev := range events {
			p.must(fleet.Ref(key).Send(p.Context(), ev))
		}
	}
	p.eventually("/tree.txt", "3 keys, 2 Unpaid, 1 Paid, backlog 0, 1 host, 1 dead letter")
	return fleet
}

// eventually waits until the answer to a request has some text. Durable machines use
// real files and sockets, so they cannot run in a bubble.
func (p *program) eventually(target, want string) {
	p.Helper()
	ctx, cancel := context.WithTimeout(p.Context(), 30*time.Second)
	defer cancel()
	for {
		got := p.get(target).Body.String()
		if strings.Contains(got, want) {
			return
		}
		select {
		case <-ctx.Done():
			p.Fatalf("no %q in:\n%s", want, got)
		case <-time.After(50 * time.Millisecond):
		}
	}
}

func (p *program) post(route string, form url.Values, fetchSite string) *httptest.ResponseRecorder {
	r := httptest.NewRequest(http.MethodPost, "/"+route, strings.NewReader(form.Encode()))
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	r.Header.Set("Sec-Fetch-Site", fetchSite)
	w := httptest.NewRecorder()
	p.handler.ServeHTTP(w, r)
	return w
}

func TestDurableFleets(t *testing.T) {
	p := newProgram(t)
	p.hostOrders()
	p.wantTrouble("dead-letters orders")
	id := p.find("fleet").ID
	fleet := "/tree.json?id=" + id

	var doc struct {
		Selected struct {
			Keys        struct{ Matches []struct{ Key string } }
			DeadLetters []struct{ ID, Key string }
			Durable     struct{ Revision string }
		}
	}
	for filter, want := range map[string]string{"&keyState=Paid": "[{bob}]", "&keyState=Unpaid&keyAge=3600": "[]", "&keyState=Lost": "[]"} {
		p.decode(fleet+filter, &doc)
		p.wantText(fmt.Sprint(doc.Selected.Keys.Matches), want)
	}
	p.wantIn(p.get("/tree.txt?q=bob").Body.String(), "orders > bob: Paid")

	one := p.get(fleet + "&key=cyd").Body.String()
	p.wantIn(one, `"key":"cyd","state":"Unpaid"`, `"timers":[{"kind":"state"`, `"to":"Unpaid"`, `"deadLetters":[{`)
	if strings.Contains(one, "secret") || strings.Contains(one, "nonsense") {
		t.Errorf("without Payloads: %s", one)
	}

	p.decode(fleet+"&key=cyd", &doc)
	letter := url.Values{"id": {id}, "letter": {doc.Selected.DeadLetters[0].ID}}
	force := url.Values{"id": {id}, "key": {"cyd"}, "revision": {doc.Selected.Durable.Revision}, "to": {"Paid"}, "why": {"paid by post"}}
	wantStatus := func(w *httptest.ResponseRecorder, want int) {
		t.Helper()
		if w.Code != want {
			t.Errorf("status %d, want %d: %s", w.Code, want, w.Body)
		}
	}
	wantStatus(p.post("discard", letter, "same-origin"), http.StatusMethodNotAllowed)

	p.handler = inspect.Handler(p.root, inspect.AllowWrites(), inspect.Payloads())
	p.wantIn(p.get(fleet+"&key=cyd").Body.String(), "4111-secret", "nonsense")
	wantStatus(p.post("discard", letter, "cross-site"), http.StatusForbidden)
	wantStatus(p.get("/discard?"+letter.Encode()), http.StatusMethodNotAllowed)
	wantStatus(p.post("force", letter, "same-origin"), http.StatusBadRequest)
	wantStatus(p.post("force", force, "same-origin"), http.StatusNoContent)
	wantStatus(p.post("force", force, "same-origin"), http.StatusConflict)
	p.wantIn(p.get(fleet+"&key=cyd").Body.String(), `"key":"cyd","state":"Paid"`, `"note":"paid by post"`)

	// Retried, the event fails again and is a new dead letter.
	wantStatus(p.post("retry", letter, "same-origin"), http.StatusNoContent)
	p.eventually(fleet, `in state \"Paid\"`)
	p.decode(fleet, &doc)
	letter.Set("letter", doc.Selected.DeadLetters[0].ID)
	wantStatus(p.post("discard", letter, "same-origin"), http.StatusNoContent)
	p.eventually("/tree.json", `"trouble":[]`)
}

type light int

func (l light) String() string { return [...]string{"Red", "Green", "Broken"}[l] }

// hostLight gives p a durable machine in memory, whose key is empty and whose states are
// stored as numbers. Its one event calls step, and turns it green.
func (p *program) hostLight(step func()) {
	engine, err := new(memory.Storage).Open(p.root)
	p.must(err)
	fleet, err := durable.Host(engine, durable.Kind[light, int, int]{
		Name: "lights",
		Spec: func(string) machine.Spec[light, int, int] {
			return machine.New(0, 0, func(_ *int, m machine.Turn[light, int], _ int) machine.Step[light, int] {
				step()
				return m.Transition(1)
			})
		},
	})
	p.must(err)
	p.must(fleet.Ref("").Send(p.Context(), 0))
}

func TestStatesThatAreStoredAsNumbersAreShownByName(t *testing.T) {
	inBubble(t, func(p *program) {
		p.hostLight(func() {})
		p.eventually("/tree.txt", "1 key, 1 Green")
		if text := inspect.Text(p.root); strings.Contains(text, "service") {
			t.Errorf("the engine has two rows:\n%s", text)
		}
		id := p.find("fleet").ID
		p.wantIn(p.get("/tree.json?keyState=Green&id="+id).Body.String(), `"key":"","state":"Green"`)

		var doc struct {
			Selected struct{ Durable struct{ Revision string } }
		}
		p.decode("/tree.json?key=&id="+id, &doc)
		p.handler = inspect.Handler(p.root, inspect.AllowWrites())
		p.post("force", url.Values{"id": {id}, "key": {""}, "revision": {doc.Selected.Durable.Revision}, "to": {"Broken"}, "why": {"a storm"}}, "same-origin")
		p.eventually("/tree.txt", "1 key, 1 Broken")
	})
}

func TestADurableCallbackThatHangsLeadsToItsLine(t *testing.T) {
	inBubble(t, func(p *program) {
		var line int
		p.hostLight(func() { p.blockInHelper(&line) })
		time.Sleep(5 * time.Second) // for the host to claim its partitions
		synctest.Wait()
		first, _, _ := strings.Cut(p.get("/stack.txt?id="+p.find("fleet").ID).Body.String(), "\n")
		p.wantIn(first, "blockInHelper", fmt.Sprintf("operator_test.go:%d)", line))
	})
}
