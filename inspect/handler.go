package inspect

import (
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"path"
	"strings"
	"sync"

	"github.com/heddle-go/heddle/task"
)

// maxSearch is the longest search that is accepted, in bytes.
const maxSearch = 1000

// Handler serves what lies below root: a live page at "./", the same facts at
// "./tree.json", and the form of [Text] at "./tree.txt". Mount it under any
// prefix that ends in a slash, with or without [http.StripPrefix].
//
// It is read-only and unauthenticated, like net/http/pprof, so serve it only to
// those who may see labels, states, errors and file names. Data and events'
// values need [Payloads]. It starts no goroutine, never waits on a callback, and
// costs the program nothing between requests, except that a selected machine's
// transitions are recorded until 30 seconds after the last.
func Handler(root *task.Scope, opts ...Option) http.Handler {
	return newInspector("Handler", root, opts)
}

func (in *inspector) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	h := w.Header()
	h.Set("Cache-Control", "no-store")
	h.Set("X-Content-Type-Options", "nosniff")
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		h.Set("Allow", "GET, HEAD")
		http.Error(w, "inspect: the inspector is read-only", http.StatusMethodNotAllowed)
		return
	}
	asked, _, _ := strings.Cut(r.RequestURI, "?")
	switch _, name := path.Split(r.URL.Path); {
	case name == "tree.json" || name == "tree.txt":
		in.serveTree(w, r, name == "tree.txt")
	case name != "":
		http.Error(w, "inspect: no such page; mount the handler under a path that ends in a slash", http.StatusNotFound)
	case r.URL.Path == "" && strings.HasPrefix(asked, "/") && !strings.HasSuffix(asked, "/"):
		// The prefix was stripped whole, and the page's links are relative.
		h.Set("Location", "./"+path.Base(asked)+"/")
		w.WriteHeader(http.StatusFound)
	default:
		html, policy := page()
		h.Set("Content-Type", "text/html; charset=utf-8")
		h.Set("Content-Security-Policy", policy)
		_, _ = io.WriteString(w, html) // the client has gone
	}
}

func (in *inspector) serveTree(w http.ResponseWriter, r *http.Request, asText bool) {
	params := r.URL.Query()
	q := query{search: params.Get("q"), id: params.Get("id")}
	if len(q.search) > maxSearch {
		http.Error(w, fmt.Sprintf("inspect: the search is longer than %d bytes", maxSearch), http.StatusBadRequest)
		return
	}
	doc, err := in.document(r.Context(), q)
	switch {
	case err != nil:
		http.Error(w, "inspect: "+err.Error(), http.StatusServiceUnavailable)
	case asText:
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		_, _ = io.WriteString(w, doc.text())
	default:
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(doc)
	}
}

var (
	//go:embed page/index.html
	pageHTML string
	//go:embed page/style.css
	pageStyle string
	//go:embed page/dom.js
	domScript string
	//go:embed page/diagram.js
	diagramScript string
	//go:embed page/detail.js
	detailScript string
	//go:embed page/app.js
	appScript string
)

// page is the one document that the browser loads, and the policy that lets
// nothing run in it but its own script.
var page = sync.OnceValues(func() (html, policy string) {
	// A browser hashes what it has parsed, which has no carriage returns.
	unix := strings.NewReplacer("\r", "").Replace
	style, script := unix(pageStyle), unix(domScript+diagramScript+detailScript+appScript)
	hash := func(text string) string {
		sum := sha256.Sum256([]byte(text))
		return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
	}
	html = strings.NewReplacer("/*style*/", style, "/*script*/", script).Replace(pageHTML)
	return html, "default-src 'none'; connect-src 'self'; img-src data:; style-src " + hash(style) + "; script-src " + hash(script)
})
