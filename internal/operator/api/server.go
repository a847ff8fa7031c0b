package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/heddle-go/heddle/internal/hook/admin"
)

// A Server is the handler behind durable.AdminHandler. Its fields must not change once it serves.
type Server struct {
	Engine   admin.Engine
	Backup   func(ctx context.Context, w io.Writer) error
	Restore  func(ctx context.Context, r io.Reader, progress func(done, total int)) error
	StatusOf func(error) int // for an error of those three
	Writable bool

	crossOrigin http.CrossOriginProtection
}

// An operation is what one path does. If serve returns an error, it has written nothing.
type operation struct {
	method   string   // POST for those that change anything
	required []string // parameters
	serve    func(*exchange) error
}

var operations = map[string]operation{
	"info":    {http.MethodGet, nil, (*exchange).info},
	"count":   {http.MethodGet, []string{"kind"}, (*exchange).count},
	"list":    {http.MethodGet, []string{"kind"}, (*exchange).list},
	"show":    {http.MethodGet, []string{"kind", "key"}, (*exchange).show},
	"history": {http.MethodGet, []string{"kind", "key"}, (*exchange).history},
	"dead":    {http.MethodGet, []string{"kind"}, (*exchange).dead},
	"backup":  {http.MethodGet, nil, (*exchange).backup},
	"retry":   {http.MethodPost, []string{"kind", "id"}, (*exchange).retry},
	"discard": {http.MethodPost, []string{"kind", "id"}, (*exchange).discard},
	"force":   {http.MethodPost, []string{"kind", "key", "revision", "to"}, (*exchange).force},
	"restore": {http.MethodPost, nil, (*exchange).restore},
}

// maxKind is the length limit on the name of a kind. Storage is not asked about longer ones.
const maxKind = 64

// A StatusError is an error with its HTTP status.
type StatusError struct {
	Status int
	Text   string
}

func (e *StatusError) Error() string { return e.Text }

func statusErrorf(status int, format string, args ...any) error {
	return &StatusError{status, fmt.Sprintf(format, args...)}
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// What is stored comes from the program's users. No browser is to take it for a page, and no cache to keep it.
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	x := &exchange{Server: s, ctx: r.Context(), out: newResponse(w, r), request: r}
	err := x.serve()
	if err == nil {
		return
	}
	var status int
	if known, ok := errors.AsType[*StatusError](err); ok {
		status = known.Status
	} else {
		status = s.StatusOf(err)
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = x.out.writeJSON(line[struct{}]{Error: err.Error()}) // if that fails, the client has gone
}

// An exchange is one request and its answer.
type exchange struct {
	*Server
	ctx     context.Context
	request *http.Request
	query   url.Values
	out     *response
}

// serve finds the request's operation, and runs it if the request may.
func (x *exchange) serve() error {
	r := x.request
	name := r.URL.Path[strings.LastIndex(r.URL.Path, "/")+1:]
	if name == "" {
		name = "info"
	}
	op, ok := operations[name]
	if !ok {
		return statusErrorf(http.StatusNotFound, "no operation is called %.40q", name)
	}
	if err := x.crossOrigin.Check(r); err != nil {
		return statusErrorf(http.StatusForbidden, "%v", err)
	}
	if r.Method != op.method {
		x.out.Header().Set("Allow", op.method)
		return statusErrorf(http.StatusMethodNotAllowed, "%s needs %s", name, op.method)
	}
	if op.method == http.MethodPost && !x.Writable {
		return statusErrorf(http.StatusForbidden, "this handler is read-only: the program must give it durable.AllowWrites")
	}
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return statusErrorf(http.StatusBadRequest, "the query is malformed: %.200s", err)
	}
	for _, param := range op.required {
		// The empty string is a key like any other.
		if !query.Has(param) || param != "key" && query.Get(param) == "" {
			return statusErrorf(http.StatusBadRequest, "%s needs the parameter %s", name, param)
		}
	}
	if kind := query.Get("kind"); len(kind) > maxKind {
		return badParameter("kind", kind, "the name of a kind")
	}
	x.query = query
	return op.serve(x)
}

func (x *exchange) kind() string { return x.query.Get("kind") }
func (x *exchange) key() string  { return x.query.Get("key") }

func badParameter(name, value, want string) error {
	return statusErrorf(http.StatusBadRequest, "the parameter %s is %.80q: want %s", name, value, want)
}

// reply writes v, unless there is an error to return.
func (x *exchange) reply(v any, err error) error {
	if err != nil {
		return err
	}
	_ = x.out.writeJSON(v) // if that fails, the client has gone
	return nil
}

func (x *exchange) info() error {
	kinds, err := x.Engine.Kinds(x.ctx)
	return x.reply(Info{Protocol, x.Engine.Namespace(), append([]string{}, kinds...), x.Writable}, err)
}

func (x *exchange) count() error {
	counts, err := x.Engine.Count(x.ctx, x.kind())
	if err != nil {
		return err
	}
	census := Census{Kind: x.kind(), States: []Count{}}
	for _, c := range counts {
		census.States = append(census.States, Count{c.State, outermostFirst(c.Parents), c.Machines, c.Final})
	}
	census.Waiting, census.OldestWaiting, err = x.Engine.Backlog(x.ctx, x.kind())
	return x.reply(census, err)
}

func (x *exchange) list() error {
	q := admin.Query{After: x.query.Get("after")}
	for _, state := range x.query["state"] {
		if !json.Valid([]byte(state)) {
			return badParameter("state", state, "JSON")
		}
		q.States = append(q.States, json.RawMessage(state))
	}
	var err error
	if text := x.query.Get("before"); text != "" {
		q.EnteredBefore, err = time.Parse(time.RFC3339Nano, text)
		if err != nil {
			return badParameter("before", text, "a time as in RFC 3339")
		}
	}
	limit := 0
	if text := x.query.Get("limit"); text != "" {
		limit, err = strconv.Atoi(text)
		if err != nil || limit < 0 {
			return badParameter("limit", text, "a number that is not negative")
		}
	}
	convert := func(m admin.Machine) Machine { return machineOf(x.kind(), m) }
	return stream(x.out, x.Engine.List(x.ctx, x.kind(), q), convert, limit)
}

func (x *exchange) show() error {
	m, err := x.Engine.Describe(x.ctx, x.kind(), x.key())
	return x.reply(machineOf(x.kind(), m), err)
}

func (x *exchange) history() error {
	return stream(x.out, x.Engine.History(x.ctx, x.kind(), x.key()), changeOf, 0)
}

func (x *exchange) dead() error {
	convert := func(d admin.DeadLetter) DeadLetter { return deadLetterOf(x.kind(), d) }
	return stream(x.out, x.Engine.DeadLetters(x.ctx, x.kind()), convert, 0)
}

// done is the answer to a change that has been made.
var done = line[struct{}]{End: true}

func (x *exchange) retry() error {
	return x.reply(done, x.Engine.Retry(x.ctx, x.kind(), x.query.Get("id")))
}

func (x *exchange) discard() error {
	return x.reply(done, x.Engine.Discard(x.ctx, x.kind(), x.query.Get("id")))
}

func (x *exchange) force() error {
	revision, err := strconv.ParseUint(x.query.Get("revision"), 10, 64)
	if err != nil {
		return badParameter("revision", x.query.Get("revision"), "a number")
	}
	to := json.RawMessage(x.query.Get("to"))
	if !json.Valid(to) {
		return badParameter("to", string(to), "JSON")
	}
	force := x.Engine.Force
	if x.query.Get("wait") == "false" {
		force = x.Engine.QueueForce
	}
	return x.reply(done, force(x.ctx, x.kind(), x.key(), revision, to, x.query.Get("why")))
}

func (x *exchange) backup() error {
	x.out.Header().Set("Content-Type", "application/octet-stream")
	err := x.Backup(x.ctx, x.out)
	if err != nil && x.out.begun {
		// The status has gone out. Breaking the connection is the one way left to
		// keep a client such as curl from taking the file for whole.
		x.out.flush()
		panic(http.ErrAbortHandler)
	}
	return err
}

// progressInterval is the least time between two lines of a restore's answer.
const progressInterval = 250 * time.Millisecond

func (x *exchange) restore() error {
	var latest Progress
	sent := time.Now()
	err := x.Restore(x.ctx, x.out.patientBody(x.request.Body), func(done, total int) {
		latest = Progress{done, total}
		if time.Since(sent) >= progressInterval {
			sent = time.Now()
			_ = x.out.writeJSON(line[Progress]{Item: &latest}) // if the client has gone, the context ends
			x.out.flush()
		}
	})
	if err == nil {
		_ = x.out.writeJSON(line[Progress]{Item: &latest})
	}
	return x.out.endStream(err)
}
