package durable_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/heddle-go/heddle/durable"
	"github.com/heddle-go/heddle/durable/internal/store/memstore"
	"github.com/heddle-go/heddle/machine"
)

// ask makes a request such as "GET /info" of h. headers are names and values in turn.
func ask(t *testing.T, h http.Handler, request string, headers ...string) *httptest.ResponseRecorder {
	t.Helper()
	method, target, _ := strings.Cut(request, " ")
	r := httptest.NewRequestWithContext(deadline(t), method, "http://shop.example"+target, nil)
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	w := httptest.NewRecorder()
	h.ServeHTTP(w, r)
	return w
}

func TestTheAdminHandlerChangesNothingUnlessItMay(t *testing.T) {
	t.Parallel()
	e, _ := embed(t, t.TempDir())
	f := hostBank(t, e, panicOnCustom)
	send(t, f.Ref("a"), add{N: 1}, custom{})
	eventually(t, "the dead letter", func() bool { return len(deadLetters(t, f)) == 1 })
	info, err := f.Describe(deadline(t), "a")
	ok(t, err)
	id := deadLetters(t, f)[0].ID
	force := fmt.Sprintf("/force?kind=account&key=a&revision=%d&to=%%22frozen%%22", info.Revision)
	readOnly, writable := durable.AdminHandler(e), durable.AdminHandler(e, durable.AllowWrites())

	for _, write := range []string{"/retry?kind=account&id=" + id, "/discard?kind=account&id=" + id, force, "/restore"} {
		equal(t, ask(t, readOnly, "POST "+write).Code, http.StatusForbidden)
		equal(t, ask(t, writable, "GET "+write).Code, http.StatusMethodNotAllowed)
		equal(t, ask(t, writable, "POST "+write, "Origin", "https://elsewhere.example").Code, http.StatusForbidden)
		equal(t, ask(t, writable, "POST "+write, "Sec-Fetch-Site", "same-site").Code, http.StatusForbidden)
	}
	equal(t, deadLetters(t, f)[0].ID, id)
	equal(t, load(t, f, "a").State, "open")

	equal(t, ask(t, writable, "POST "+force, "Origin", "http://shop.example").Code, http.StatusOK)
	equal(t, load(t, f, "a").State, "frozen")
	equal(t, ask(t, writable, "POST "+force).Code, http.StatusConflict)
}

func TestTheAdminHandlerSaysWhatIsWrongWithARequest(t *testing.T) {
	t.Parallel()
	e, s := embed(t, t.TempDir())
	f := hostBank(t, e, nil)
	send(t, f.Ref(""), note{"<script>"})
	awaitLog(t, f, "", "[<script>]")
	h := durable.AdminHandler(e, durable.AllowWrites())
	for request, want := range map[string]string{
		"GET /any/prefix/":                              `200 {"protocol":1,"namespace":"default","kinds":["account"],"writable":true}`,
		"GET /show?kind=account&key=":                   `"Log":["\u003cscript\u003e"]`,
		"GET /show?kind=account&key=b":                  `404 {"error":"durable: not found`,
		"GET /show?kind=account":                        `400 {"error":"show needs the parameter key"}`,
		"GET /show?kind=%zz":                            `400 {"error":"the query is malformed`,
		"GET /history?kind=account&key=b":               `404`,
		"GET /list?kind=account&state=open":             `400 {"error":"the parameter state is \"open\": want JSON"}`,
		"GET /list?kind=account&state=%20%22open%22":    `{"item":{"kind":"account","key":"","state":"open"`,
		"GET /list?kind=account&before=yesterday":       `400 {"error":"the parameter before`,
		"GET /list?kind=account&limit=-1":               `400 {"error":"the parameter limit`,
		"GET /list?kind=account&after=%3E":              `400 {"error":"durable: not the cursor of a machine`,
		"GET /list?kind=*":                              `200 {"end":true}`,
		"GET /count?kind=" + strings.Repeat("k", 5000):  `400 {"error":"the parameter kind`,
		"GET /delete":                                   `404 {"error":"no operation is called`,
		"POST /retry?kind=account&id=*":                 `404`,
		"POST /force?kind=acount&key=&revision=1&to=1":  `404`,
		"POST /force?kind=account&key=&revision=x&to=1": `400 {"error":"the parameter revision`,
		"POST /restore":                                 `422 {"error":"durable: restoring: the backup is empty"}`,
	} {
		w := ask(t, h, request)
		if got := fmt.Sprint(w.Code, " ", w.Body); !strings.Contains(got, want) || w.Header().Get("Content-Type") != "application/json" {
			t.Errorf("%.80s: got %s, want %s", request, got, want)
		}
	}
	shut(t, s)
	equal(t, ask(t, h, "GET /backup").Code, http.StatusServiceUnavailable)
}

func TestTheAdminHandlerGivesParentsOutermostFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNode(t, memstore.New(nil))
		f := hostOn(t, n, nil, func(k *bankKind) {
			flat := k.Spec
			k.Spec = func(key string) machine.Spec[string, account, bankEvent] {
				spec := flat(key)
				spec.Hierarchy = machine.NewHierarchy(map[string][]string{"outer": {"inner"}, "inner": {spec.State}})
				return spec
			}
		})
		balance(t, f.Ref("a"))
		for _, request := range []string{"GET /show?kind=account&key=a", "GET /count?kind=account"} {
			if got := ask(t, durable.AdminHandler(n.engine), request).Body.String(); !strings.Contains(got, `"parents":["outer","inner"]`) {
				t.Errorf("%s: got %s", request, got)
			}
		}
	})
}

// slowReader takes a while over each few bytes.
type slowReader struct {
	io.Reader
	pause time.Duration
	step  int
}

func (r slowReader) Read(b []byte) (int, error) {
	time.Sleep(r.pause)
	return r.Reader.Read(b[:min(len(b), r.step)])
}

func TestAServersTimeoutsDoNotCutOffARestoreThatIsMoving(t *testing.T) {
	t.Parallel()
	const timeout = 2 * time.Second
	url := startServer(t, nil)
	e, _ := connect(t, url)
	send(t, client(t, e).Ref("a"), add{N: 1})
	file := backUp(t, e)

	target, _ := connect(t, url, durable.Namespace("target"))
	server := httptest.NewUnstartedServer(durable.AdminHandler(target, durable.AllowWrites()))
	server.Config.ReadTimeout, server.Config.WriteTimeout = timeout, timeout
	server.Start()
	defer server.Close()
	const steps = 30 // which together take longer than the timeout
	answer, err := http.Post(server.URL+"/restore", "", slowReader{bytes.NewReader(file), timeout / 20, len(file) / steps})
	ok(t, err)
	defer answer.Body.Close()
	text, err := io.ReadAll(answer.Body)
	ok(t, err)
	equal(t, strings.HasSuffix(string(text), `{"item":{"done":1,"total":1}}`+"\n"+`{"end":true}`+"\n"), true)
	equal(t, balance(t, hostBank(t, target, nil).Ref("a")), 1)
}
