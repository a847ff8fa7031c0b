package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/heddle-go/heddle/durable"
	"github.com/heddle-go/heddle/machine"
)

const (
	maxBody     = 16 << 10
	maxID       = 200
	answerLimit = 15 * time.Second // long enough for a key to move, or a leader to be elected
)

var errBadRequest = errors.New("bad request")

type api struct {
	fleet     *durable.Fleet[State, Order, Event]
	payWithin time.Duration
}

func (a api) routes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("PUT /orders/{id}", endpoint(http.StatusCreated, a.place))
	mux.Handle("GET /orders/{id}", endpoint(http.StatusOK, a.get))
	for action := range moves {
		mux.Handle("POST /orders/{id}/"+action, endpoint(http.StatusOK, func(ctx context.Context, id string, _ io.Reader) (View, error) {
			if _, err := a.get(ctx, id, nil); err != nil { // any event would create the machine
				return View{}, err
			}
			return a.call(ctx, id, func(r machine.Reply[View]) Event { return Act{action, r} })
		}))
	}
	return mux
}

func (a api) place(ctx context.Context, id string, body io.Reader) (View, error) {
	var in struct {
		Item  string `json:"item"`
		Cents int64  `json:"cents"`
	}
	if err := json.NewDecoder(body).Decode(&in); err != nil {
		return View{}, fmt.Errorf("%w: reading the order: %w", errBadRequest, err)
	}
	if in.Item == "" || in.Cents <= 0 || len(id) > maxID {
		return View{}, fmt.Errorf("%w: an order needs an item, cents above 0, and an id of at most %d bytes", errBadRequest, maxID)
	}
	return a.call(ctx, id, func(r machine.Reply[View]) Event { return Place{in.Item, in.Cents, a.payWithin, r} })
}

func (a api) get(ctx context.Context, id string, _ io.Reader) (View, error) {
	rec, err := a.fleet.Load(ctx, id)
	if err == nil && rec.State == Empty {
		err = durable.ErrNotFound
	}
	return View{rec.State, rec.Data}, err
}

// call gives a request that repeats an Idempotency-Key the answer of the first.
func (a api) call(ctx context.Context, id string, request func(machine.Reply[View]) Event) (View, error) {
	view, err := machine.Call(ctx, a.fleet.Ref(id), request)
	if errors.Is(err, durable.ErrDuplicate) { // the first was under WithID, and kept no reply
		return a.get(ctx, id, nil)
	}
	return view, err
}

func endpoint(success int, serve func(ctx context.Context, id string, body io.Reader) (View, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(durable.Idempotent(r.Context(), r.Header.Get("Idempotency-Key")), answerLimit)
		defer cancel()
		view, err := serve(ctx, r.PathValue("id"), http.MaxBytesReader(w, r.Body, maxBody))
		switch {
		case err == nil:
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(success)
			_ = json.NewEncoder(w).Encode(view) // it fails only if the client has gone
		case errors.Is(err, errBadRequest):
			http.Error(w, err.Error(), http.StatusBadRequest)
		case errors.Is(err, durable.ErrNotFound):
			http.Error(w, "no such order", http.StatusNotFound)
		case errors.Is(err, durable.ErrIDReused):
			http.Error(w, "the Idempotency-Key was used for a different request", http.StatusUnprocessableEntity)
		case errors.Is(err, errConflict):
			http.Error(w, err.Error(), http.StatusConflict)
		default: // it may yet take effect: the client repeats it with the same Idempotency-Key
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		}
	}
}
