//go:build !wasm

package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/heddle-go/heddle/durable"
	"github.com/heddle-go/heddle/internal/operator/api"
	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/supervisor"
	"github.com/heddle-go/heddle/task"
)

// A shop is a running program with orders that are New, Open/Paying, Open/Paid or Cancelled.
type shop struct {
	t      *testing.T
	scope  *task.Scope
	engine *durable.Engine
	orders *durable.Fleet[string, order, request]
	mended atomic.Bool // until then, the request "crash" panics
}

type order struct{ Notes []string }

type request struct {
	Do    string
	Reply machine.Reply[string]
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// startShop hosts orders on the engine that open makes.
func startShop(t *testing.T, open opener) *shop {
	t.Helper()
	s := &shop{t: t, scope: task.Open(context.Background(), task.Logger(slog.New(slog.DiscardHandler)))}
	t.Cleanup(s.stop)
	var err error
	s.engine, err = open(s.scope, durable.Partitions(2))
	must(t, err)
	s.orders, err = durable.Host(s.engine, s.kind())
	must(t, err)
	return s
}

func inDir(dir string) opener {
	return func(s *task.Scope, opts ...durable.Option) (*durable.Engine, error) {
		return durable.Embedded(s, dir, opts...)
	}
}

func (s *shop) stop() { must(s.t, s.scope.Close()) }

func (s *shop) kind() durable.Kind[string, order, request] {
	charge := &durable.Activity[int, request]{
		Name:    "charge",
		Run:     func(context.Context, int) (request, error) { return request{}, errors.New("the bank is closed") },
		Backoff: supervisor.Backoff{Min: time.Hour, Max: time.Hour},
	}
	handle := func(o *order, m machine.Turn[string, request], r request) machine.Step[string, request] {
		if r.Do == "crash" && !s.mended.Load() {
			panic("a bug")
		}
		o.Notes = append(o.Notes, r.Do)
		r.Reply.Send(m.State())
		switch r.Do {
		case "pay":
			return m.Transition("Paying").Run(charge.With(1)).StateTimeout(24*time.Hour, request{Do: "cancel"})
		case "ship":
			return m.Postpone()
		case "cancel":
			return m.Fail(errors.New("out of stock"))
		}
		return m.Keep()
	}
	return durable.Kind[string, order, request]{
		Name:       "order",
		History:    10,
		Activities: []durable.AnyActivity[request]{charge},
		Spec: func(string) machine.Spec[string, order, request] {
			spec := machine.New("New", order{}, handle)
			spec.Hierarchy = machine.NewHierarchy(map[string][]string{"Open": {"Paying", "Paid"}})
			return spec
		},
	}
}

// do has a key handle requests in turn, and returns the state in which it got the last.
func (s *shop) do(key string, requests ...string) (state string) {
	for _, what := range requests {
		state, _ = machine.Call(s.t.Context(), s.orders.Ref(key), func(r machine.Reply[string]) request { return request{what, r} })
	}
	return state
}

// awkward is a key that would clear a terminal, and that JSON cannot hold.
const awkward = "\x1b[2J\tx\xff"

func (s *shop) fill() {
	s.do("a", "pay", "ship")
	s.do("b", "note", "crash", "crash")
	s.do("-c", "cancel")
	s.do(awkward, "\u009b31m")
	for {
		info, err := s.orders.Describe(s.t.Context(), "a")
		must(s.t, err)
		if info.Tasks[0].LastError != "" {
			return
		}
		time.Sleep(time.Millisecond)
	}
}

// A terminal runs heddle durable with some flags.
type terminal struct {
	t     *testing.T
	flags []string
}

func (term terminal) run(status int, args ...string) (stdout, stderr string) {
	term.t.Helper()
	stdout, stderr, got := heddle(slices.Concat([]string{"durable"}, term.flags, args)...)
	if got != status {
		term.t.Fatalf("%q: status %d\n%s%s", args, got, stdout, stderr)
	}
	if all := strings.ReplaceAll(stdout+stderr, "\n", ""); status != misused && harmless(all) != all && !slices.Contains(args, "-json") && !slices.Contains(args, "-") {
		term.t.Errorf("%q printed control characters: %q", args, all)
	}
	return stdout, stderr
}

// prints checks that a command succeeds, and that its output matches pattern.
func (term terminal) prints(pattern string, args ...string) {
	term.t.Helper()
	stdout, _ := term.run(ok, args...)
	if !regexp.MustCompile(pattern).MatchString(stdout) {
		term.t.Errorf("%q printed:\n%s\nwhich does not match %s", args, stdout, pattern)
	}
}

// fails checks that a command fails, and that its message has text.
func (term terminal) fails(text string, args ...string) {
	term.t.Helper()
	if _, stderr := term.run(failed, args...); !strings.Contains(stderr, text) {
		term.t.Errorf("%q said %q, want %q", args, stderr, text)
	}
}

func jsonOf[T any](term terminal, args ...string) (v T) {
	term.t.Helper()
	stdout, _ := term.run(ok, append([]string{"-json"}, args...)...)
	must(term.t, json.Unmarshal([]byte(stdout), &v))
	return v
}

func keysOf(machines []api.Machine) (keys []string) {
	for _, m := range machines {
		keys = append(keys, m.Exact())
	}
	return keys
}

// looksAtAFilledShop tries the actions that change nothing.
func (term terminal) looksAtAFilledShop() {
	t := term.t
	term.prints(`^KIND +KEY +STATE +PARENTS +FOR +REVISION +STATUS\n`+
		`order +a +Paying +Open +\d\S* +\d+ +charge, attempt 1: the bank is closed\n`+
		`order +b +New .* -\n`+
		`order +-c +New .* failed: out of stock\n`+
		`order +"\\x1b\[2J\\tx\\xff" +New .*\n$`, "ls")
	term.prints(`order +New +- +3 +1\norder +Paying +Open +1 +0\n`, "count")
	term.prints(`(?s)State: +Paying\nParents: +Open\n.*Timeout: +state at .*\(in 23h59m\): \{"Do":"cancel".*activity charge, 1 attempt, next at .*Postponed: +\{"Do":"ship".*"Notes": \[\n +"pay"`,
		"show", "order", "a")
	term.prints(`Failed: +out of stock`, "show", "order", "--", "-c")
	term.prints(`"\\u009b31m"`, "show", "order", word(awkward))
	term.prints(`New +Paying +event +\{"Do":"pay"`, "history", "order", "a")
	term.prints(`(order +\S+ +b +\S+ +\{"Do":"crash".*a bug …\n){2}`, "dead")
	term.fails(`not found: order "z"`, "show", "order", "z")
	term.fails(`no kind is called "orders": there is order`, "ls", "orders")

	if got := keysOf(jsonOf[[]api.Machine](term, "ls", "order", "-state", "Open", "-state", "Gone")); !slices.Equal(got, []string{"a"}) {
		t.Errorf("those in Open are %q", got)
	}
	if got := jsonOf[[]api.Machine](term, "ls", "-older", "1h"); got == nil || len(got) > 0 {
		t.Errorf("those older than an hour are %v", got)
	}
	_, stderr := term.run(ok, "ls", "order", "-limit", "3")
	_, cursor, _ := strings.Cut(stderr, "-after ")
	if got := keysOf(jsonOf[[]api.Machine](term, "ls", "order", "-limit", "3", "-after", strings.Fields(cursor)[0])); !slices.Equal(got, []string{awkward}) {
		t.Errorf("the second page is %q", got)
	}
}

// repairs tries the actions that change machines, on a filled shop that is running.
func (term terminal) repairs(s *shop) {
	t := term.t
	dead := jsonOf[[]api.DeadLetter](term, "dead", "order")
	term.prints(`^1 dead letter discarded`, "discard", "order", dead[0].ID)
	term.fails("not found", "retry", "order", dead[0].ID)
	s.mended.Store(true)
	term.prints(`^1 dead letter retried`, "retry", "order", "-all")
	s.do("b", "after")
	if data := string(jsonOf[api.Machine](term, "show", "order", "b").Data); data != `{"Notes":["note","crash","after"]}` {
		t.Errorf("after the retry the data is %s", data)
	}

	stale := fmt.Sprint(jsonOf[api.Machine](term, "show", "order", "a").Revision - 1)
	term.fails("has moved on", "force", "order", "a", "Paid", "-why", "by phone", "-revision", stale)
	term.fails("cannot unmarshal number", "force", "order", "a", "7", "-why", "by phone")
	term.prints(`^order a was in Paying, and is in Paid at`, "force", "order", "a", "Paid", "-why", "paid by phone")
	term.prints(`Paying +Paid +force +- +paid by phone\n$`, "history", "order", "a")
}

// movesTo backs a filled shop up, and restores it where the flags say.
func (term terminal) movesTo(flags ...string) {
	t := term.t
	file := filepath.Join(t.TempDir(), "shop.backup")
	term.prints(`^Backed up 4 keys, 0 waiting events and 2 dead letters`, "backup", file)
	other := terminal{t, flags}
	other.prints(`^Restored \d+ items`, "restore", file)
	other.fails("not empty", "restore", file)
	want, _ := term.run(ok, "ls", "-json")
	if got, _ := other.run(ok, "ls", "-json"); got != want {
		t.Errorf("the copy has:\n%s\nand the original:\n%s", got, want)
	}
}

func TestDurableReachesARunningProgram(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s := startShop(t, inDir(dir))
	s.fill()
	mux := http.NewServeMux()
	mux.Handle("/view/", durable.AdminHandler(s.engine))
	mux.Handle("/admin/", http.StripPrefix("/admin", durable.AdminHandler(s.engine, durable.AllowWrites())))
	mux.HandleFunc("/page/", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html>") })
	mux.Handle("/moved/", http.RedirectHandler("/login", http.StatusFound))
	program := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer secret" {
			http.Error(w, "who are you?", http.StatusUnauthorized)
			return
		}
		mux.ServeHTTP(w, r)
	}))
	defer program.Close()
	at := func(path string) terminal {
		return terminal{t, []string{"-url", program.URL + path, "-header", "Authorization: Bearer secret"}}
	}

	at("/view").looksAtAFilledShop()
	at("/view/").movesTo("-dir", filepath.Join(t.TempDir(), "copy"))
	at("/view").fails("read-only", "retry", "order", "-all")
	at("/view").fails(`serves the namespace "default"`, "ls", "-namespace", "other")
	at("/page").fails("not a durable.AdminHandler", "ls")
	at("/moved").fails("a redirect to /login", "ls")
	terminal{t, []string{"-url", program.URL + "/admin"}}.fails("401 Unauthorized", "ls")
	terminal{t, []string{"-dir", dir}}.fails("is locked", "ls")
	at("/admin").repairs(s)
}

func TestDurableReachesAServer(t *testing.T) {
	t.Parallel()
	srv, err := server.NewServer(&server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true, JetStream: true, StoreDir: t.TempDir()})
	must(t, err)
	srv.Start()
	t.Cleanup(func() {
		srv.Shutdown()
		srv.WaitForShutdown()
	})
	if !srv.ReadyForConnections(time.Minute) {
		t.Fatal("the server did not start")
	}
	nc, err := nats.Connect(srv.ClientURL(), nats.Timeout(time.Minute))
	must(t, err)
	t.Cleanup(nc.Close)
	s := startShop(t, func(s *task.Scope, opts ...durable.Option) (*durable.Engine, error) {
		return durable.Connect(s, nc, opts...)
	})
	s.fill()

	term := terminal{t, []string{"-nats", srv.ClientURL()}}
	term.fails("no such namespace", "ls", "-namespace", "copy")
	term.movesTo("-nats", srv.ClientURL(), "-namespace", "copy")
	term.repairs(s)
	s.stop()
	term.fails("no host", "force", "order", "b", "Paid", "-why", "a test", "-timeout", "2s")
}

func TestDurableReachesADirectory(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s := startShop(t, inDir(dir))
	s.fill()
	s.stop()
	term := terminal{t, []string{"-dir", dir}}
	term.prints(`^2 dead letters discarded`, "discard", "-all", "order")
	term.prints(`^The request is stored`, "force", "-why", "restocked", "order", "--", "-c", "Paid")
	term.prints(`order: \d events? waiting`, "count")
	if piped, _ := term.run(ok, "backup", "-"); !strings.HasPrefix(piped, "heddle durable backup 1\n") {
		t.Errorf("the backup on standard output begins %.40q", piped)
	}
	if state := startShop(t, inDir(dir)).do("-c", "note"); state != "Paid" {
		t.Errorf("once the program has started, the order is %q", state)
	}
}

func TestABadFileOrPlaceChangesNothing(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	missing := terminal{t, []string{"-dir", filepath.Join(dir, "missing")}}
	file := filepath.Join(dir, "old.backup")
	must(t, os.WriteFile(file, []byte("heddle durable backup 1\n\x00\x00"), 0o600))
	missing.fails("old.backup: the backup is cut short", "restore", file)
	missing.fails("is not the directory of an engine", "backup", file)
	missing.fails("is a directory", "restore", dir)

	// This program breaks off in the middle of whatever it is asked for.
	program := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/info":
			fmt.Fprint(w, `{"protocol":1,"kinds":["order"]}`)
		case "/list":
			fmt.Fprintln(w, `{"item":{"key":"a"}}`)
		case "/backup":
			fmt.Fprint(w, "heddle durable backup 1\n")
		}
	}))
	defer program.Close()
	broken := terminal{t, []string{"-url", program.URL}}
	broken.fails("cut short", "backup", file)
	if stdout, _ := broken.run(failed, "ls", "-json"); json.Valid([]byte(stdout)) {
		t.Errorf("a listing that broke off looks whole: %s", stdout)
	}

	entries, err := os.ReadDir(dir)
	must(t, err)
	old, err := os.ReadFile(file)
	must(t, err)
	if len(entries) != 1 || !bytes.HasSuffix(old, []byte{0, 0}) {
		t.Errorf("the directory has %v, and the old file %q", entries, old)
	}
}

func TestDurableSaysWhatIsWrongWithItsArguments(t *testing.T) {
	t.Parallel()
	for args, want := range map[string]string{
		"":                              "Usage: heddle durable",
		"list -dir d":                   `unknown action "list"`,
		"ls -dir d -nats n":             "with one of -dir",
		"show order -dir d":             "want show kind key",
		"count -state Paid -dir d":      "count does not take -state",
		"retry order -dir d":            "either ids or -all",
		"discard order 1 -all -dir d":   "either ids or -all",
		"force order a Paid -dir d":     "needs -why",
		"ls -url localhost:80":          "must begin with http://",
		"ls -url http://h -header Name": "'Name: value'",
		"ls -dir d -older 3":            "invalid value",
		"backup - -json -dir d":         "cannot share standard output",
	} {
		if _, stderr := (terminal{t: t}).run(misused, strings.Fields(args)...); !strings.Contains(stderr, want) {
			t.Errorf("%s: got %q, want %q", args, stderr, want)
		}
	}
}

func TestOnlyLongWorkShowsItsProgress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out bytes.Buffer
		p := startProgress(&out)
		p.set("%d keys", 1)
		time.Sleep(time.Second)
		p.set("%d keys", 2)
		time.Sleep(4 * time.Second)
		p.stop()
		if got := out.String(); got != "[2s] 2 keys\n[4s] 2 keys\n" {
			t.Errorf("got %q", got)
		}
	})
}

func TestAnAgeMayHaveDays(t *testing.T) {
	for text, want := range map[string]time.Duration{"90m": 90 * time.Minute, "7d": 7 * day, "2d12h": 60 * time.Hour} {
		if got, err := parseAge(text); got != want || err != nil {
			t.Errorf("%s: got %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "d", "7", "7days", "1h2d", "999999d"} {
		if got, err := parseAge(text); err == nil {
			t.Errorf("%q: got %v", text, got)
		}
	}
}
