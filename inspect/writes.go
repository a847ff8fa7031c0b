package inspect

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/heddle-go/heddle/internal/hook/admin"
)

// This file has the only requests that change anything. They need AllowWrites.

const (
	maxWriteBody = 64 << 10
	writeWait    = 30 * time.Second
)

func isWrite(route string) bool { return route == "retry" || route == "discard" || route == "force" }

func (in *inspector) serveWrite(w http.ResponseWriter, r *http.Request, route string) {
	if r.Method != http.MethodPost {
		w.Header().Set("Allow", "POST")
		fail(w, http.StatusMethodNotAllowed, fmt.Errorf("%s needs a POST", route))
		return
	}
	// Another site's page must not be able to make an operator's browser do this.
	if err := new(http.CrossOriginProtection).Check(r); err != nil {
		fail(w, http.StatusForbidden, err)
		return
	}
	r.Body = http.MaxBytesReader(w, r.Body, maxWriteBody)
	if err := r.ParseForm(); err != nil {
		fail(w, http.StatusBadRequest, err)
		return
	}

	ctx, cancel := context.WithTimeout(r.Context(), writeWait)
	defer cancel()
	it := in.find(ctx, r.PostForm.Get("id"))
	if it == nil || it.fleet == nil {
		fail(w, http.StatusNotFound, errors.New("there is no such fleet: the program may have restarted"))
		return
	}
	write, err := it.fleet.parseWrite(route, r.PostForm)
	if err != nil {
		fail(w, http.StatusBadRequest, err)
		return
	}
	if err := write(ctx); err != nil {
		fail(w, http.StatusConflict, errors.New(in.errorText(err)))
		return
	}
	w.WriteHeader(http.StatusNoContent)
}

// parseWrite returns the change that a form asks for.
func (f *fleet) parseWrite(route string, form url.Values) (write func(context.Context) error, _ error) {
	required := []string{"letter"}
	if route == "force" {
		required = []string{"revision", "to", "why"} // a key may be ""
	}
	for _, name := range required {
		if strings.TrimSpace(form.Get(name)) == "" {
			return nil, fmt.Errorf("%s needs %q", route, name)
		}
	}

	switch route {
	case "retry":
		return func(ctx context.Context) error { return f.engine.Retry(ctx, f.kind, form.Get("letter")) }, nil
	case "discard":
		return func(ctx context.Context) error { return f.engine.Discard(ctx, f.kind, form.Get("letter")) }, nil
	}
	revision, err := strconv.ParseUint(form.Get("revision"), 10, 64)
	if err != nil {
		return nil, fmt.Errorf("the revision %.30q is not a number", form.Get("revision"))
	}
	to := f.encodeState(strings.TrimSpace(form.Get("to")))
	return func(ctx context.Context) error {
		return f.engine.Force(ctx, f.kind, form.Get("key"), revision, to, form.Get("why"))
	}, nil
}

// encodeState undoes storedName, for a state that an operator has named.
func (f *fleet) encodeState(name string) json.RawMessage {
	areStrings := false
	for _, s := range f.states {
		if s.name == name || f.storedName(s.State) == name {
			return s.State
		}
		areStrings = areStrings || isString(s.Count)
	}
	if !areStrings {
		// No machine is in that state. It may be a constant with a String method.
		const mostConstants = 256
		for i := range mostConstants {
			if number := json.RawMessage(strconv.Itoa(i)); f.storedName(number) == name {
				return number
			}
		}
		if json.Valid([]byte(name)) {
			return json.RawMessage(name)
		}
	}
	quoted, _ := json.Marshal(name) // a string always can be
	return quoted
}

func isString(c admin.Count) bool { return len(c.State) > 0 && c.State[0] == '"' }
