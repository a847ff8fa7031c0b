package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"github.com/heddle-go/heddle/durable"
)

// This file has the routes for the people who look after the orders.

const pageSize = 100

// A Page is some of the orders that match a query.
type Page struct {
	Orders []Listed `json:"orders"`
	Next   string   `json:"next,omitempty"` // for ?after=, if there may be more
}

// Listed is an order, and how it is getting on.
type Listed struct {
	ID string `json:"id"`
	View
	Since     time.Time `json:"since"`
	Revision  uint64    `json:"revision"`
	Attempts  int       `json:"attempts,omitempty"` // at the payment provider
	LastError string    `json:"last_error,omitempty"`
}

// list finds orders by ?state=, which may be repeated, and by ?older=, the least time
// that they have been in it.
func (a api) list(ctx context.Context, r *http.Request) (Page, error) {
	q := durable.Query[State]{Limit: pageSize, After: r.FormValue("after")}
	for _, state := range r.Form["state"] {
		q.States = append(q.States, State(state))
	}
	if older := r.FormValue("older"); older != "" {
		age, err := time.ParseDuration(older)
		if err != nil {
			return Page{}, fmt.Errorf("%w: older: %w", errBadRequest, err)
		}
		q.EnteredBefore = time.Now().Add(-age)
	}

	page := Page{Orders: []Listed{}}
	for info, err := range a.fleet.List(ctx, q) {
		if err != nil {
			return Page{}, err
		}
		order := Listed{ID: info.Key, View: info.Data.view(info.State), Since: info.Entered, Revision: info.Revision}
		for _, task := range info.Tasks {
			order.Attempts, order.LastError = task.Attempts, task.LastError
		}
		page.Orders = append(page.Orders, order)
		if len(page.Orders) == pageSize {
			page.Next = info.Cursor
		}
	}
	return page, nil
}

func (a api) counts(ctx context.Context, _ *http.Request) (map[State]int, error) {
	return a.fleet.Count(ctx)
}

// An Entry is one step in an order's history.
type Entry struct {
	Time   time.Time       `json:"time"`
	From   State           `json:"from"`
	To     State           `json:"to"`
	Cause  string          `json:"cause"`
	Event  string          `json:"event,omitempty"`
	Fields json.RawMessage `json:"fields,omitempty"`
	Note   string          `json:"note,omitempty"`
}

func (a api) history(ctx context.Context, r *http.Request) ([]Entry, error) {
	entries := []Entry{}
	for c, err := range a.fleet.History(ctx, r.PathValue("id")) {
		if err != nil {
			return nil, err
		}
		entries = append(entries, Entry{c.Time, c.From, c.To, c.Cause, c.Event.Name, c.Event.Body, c.Note})
	}
	return entries, nil
}
