package inspect

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"path"
	"strings"

	"github.com/heddle-go/heddle/task"
)

// Handler serves what lies below root: a live page at "./", the same facts at
// "./tree.json", and the form of [Text] at "./tree.txt". Mount it under any
// prefix that ends in a slash, with or without [http.StripPrefix].
//
// It is unauthenticated, like net/http/pprof, so serve it only to those who may see
// labels, keys, states, errors and stacks. Data and events' values need [Payloads],
// and it changes nothing without [AllowWrites]. It never waits on a callback, and
// costs the program nothing between requests, except that a selected machine's
// transitions are recorded until 30 seconds after the last, and that a question to
// slow storage is left to finish.
func Handler(root *task.Scope, opts ...Option) http.Handler {
	return newInspector("Handler", root, opts)
}

func (in *inspector) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	_, name := path.Split(r.URL.Path)
	if in.writes && isWrite(name) {
		in.serveWrite(w, r, name)
		return
	}
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		w.Header().Set("Allow", "GET, HEAD")
		http.Error(w, "inspect: the inspector is read-only", http.StatusMethodNotAllowed)
		return
	}

	switch name {
	case "":
		servePage(w, r)
	case "tree.json", "tree.txt":
		in.serveTree(w, r, name == "tree.txt")
	case "stack.json", "stack.txt":
		in.serveStack(w, r, name == "stack.txt")
	case "alive":
		writeText(w, instance())
	default:
		http.Error(w, "inspect: no such page; mount the handler under a path that ends in a slash", http.StatusNotFound)
	}
}

func (in *inspector) serveTree(w http.ResponseWriter, r *http.Request, asText bool) {
	q, err := parseQuery(r.URL.Query())
	if err != nil {
		fail(w, http.StatusBadRequest, err)
		return
	}
	doc, err := in.document(r.Context(), q)
	switch {
	case err != nil:
		fail(w, http.StatusServiceUnavailable, err)
	case asText:
		writeText(w, doc.text())
	default:
		writeJSON(w, doc)
	}
}

func (in *inspector) serveStack(w http.ResponseWriter, r *http.Request, asText bool) {
	id := r.URL.Query().Get("id")
	stacks, found := in.stacks(r.Context(), id)
	switch {
	case !found:
		fail(w, http.StatusNotFound, fmt.Errorf("nothing has the id %.20q: it may have ended", id))
	case asText:
		writeText(w, stacks.text())
	default:
		writeJSON(w, stacks)
	}
}

func servePage(w http.ResponseWriter, r *http.Request) {
	// The page's links are relative, so its address must end in a slash. It may not
	// if the whole of it has been stripped as a prefix.
	asked, _, _ := strings.Cut(r.RequestURI, "?")
	if r.URL.Path == "" && strings.HasPrefix(asked, "/") && !strings.HasSuffix(asked, "/") {
		w.Header().Set("Location", "./"+path.Base(asked)+"/")
		w.WriteHeader(http.StatusFound)
		return
	}
	html, policy := page()
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Content-Security-Policy", policy)
	_, _ = io.WriteString(w, html) // an error means that the client has gone, as below
}

func writeText(w http.ResponseWriter, text string) {
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	_, _ = io.WriteString(w, text)
}

func writeJSON(w http.ResponseWriter, v any) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(v)
}

func fail(w http.ResponseWriter, status int, err error) {
	http.Error(w, "inspect: "+err.Error(), status)
}
