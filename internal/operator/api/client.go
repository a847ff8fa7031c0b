package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/heddle-go/heddle/internal/hook/admin"
)

// A Client makes requests of a [Server]. An error of the server's is a *[StatusError].
type Client struct {
	URL       *url.URL          // where the handler is mounted
	Header    http.Header       // for each request, such as the program's authentication
	Transport http.RoundTripper // nil is the default
}

// call makes a request, and returns the body of an answer whose status is 200.
func (c *Client) call(ctx context.Context, name string, params url.Values, body io.Reader) (io.ReadCloser, error) {
	target := c.URL.JoinPath(name)
	query := target.Query()
	maps.Copy(query, params)
	target.RawQuery = query.Encode()
	request, err := http.NewRequestWithContext(ctx, operations[name].method, target.String(), body)
	if err != nil {
		return nil, err
	}
	maps.Copy(request.Header, c.Header)

	// A redirect would turn a POST into a GET, and could take the headers to another host.
	client := http.Client{
		Transport:     c.Transport,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	answer, err := client.Do(request)
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err // without the URL, which is long and may have secrets
	}
	if err != nil {
		return nil, err
	}
	if answer.StatusCode != http.StatusOK {
		defer answer.Body.Close()
		return nil, errorOf(answer)
	}
	return answer.Body, nil
}

// errorOf returns the error in an answer whose status is not 200. It may come from whatever stands before the handler.
func errorOf(answer *http.Response) error {
	var last line[struct{}]
	_ = json.NewDecoder(io.LimitReader(answer.Body, 1<<20)).Decode(&last)
	if last.Error != "" {
		return &StatusError{answer.StatusCode, last.Error}
	}
	text := "the server answered " + answer.Status
	if location := answer.Header.Get("Location"); location != "" {
		text += ", with a redirect to " + location
	}
	return &StatusError{answer.StatusCode, text}
}

// callFor makes a request whose answer is one T.
func callFor[T any](ctx context.Context, c *Client, name string, params url.Values) (T, error) {
	var v T
	body, err := c.call(ctx, name, params, nil)
	if err != nil {
		return v, err
	}
	defer body.Close()
	if err := json.NewDecoder(body).Decode(&v); err != nil {
		return v, fmt.Errorf("reading the answer: %w", err)
	}
	return v, nil
}

// callForStream makes a request whose answer is a stream of T. An error ends the sequence.
func callForStream[T any](ctx context.Context, c *Client, name string, params url.Values, content io.Reader) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		var zero T
		body, err := c.call(ctx, name, params, content)
		if err != nil {
			yield(zero, err)
			return
		}
		defer body.Close()
		lines := json.NewDecoder(body)
		for {
			var l line[T]
			err := lines.Decode(&l)
			switch {
			case err != nil:
				yield(zero, fmt.Errorf("the answer broke off: %w", err))
				return
			case l.Error != "":
				yield(zero, errors.New(l.Error))
				return
			case l.End:
				return
			case l.Item != nil && !yield(*l.Item, nil):
				return
			}
		}
	}
}

// Info also checks that the URL leads to a handler.
func (c *Client) Info(ctx context.Context) (Info, error) {
	info, err := callFor[Info](ctx, c, "info", nil)
	_, notJSON := errors.AsType[*json.SyntaxError](err)
	switch {
	case notJSON || err == nil && info.Protocol == 0:
		return Info{}, errors.New("what answers there is not a durable.AdminHandler")
	case info.Protocol > Protocol:
		return Info{}, errors.New("the program has a later release of Heddle than this command")
	}
	return info, err
}

// Count returns the census of a kind.
func (c *Client) Count(ctx context.Context, kind string) (Census, error) {
	return callFor[Census](ctx, c, "count", url.Values{"kind": {kind}})
}

// List yields the machines that match q: all of them, or if limit is not 0, that many.
func (c *Client) List(ctx context.Context, kind string, q admin.Query, limit int) iter.Seq2[Machine, error] {
	params := url.Values{"kind": {kind}, "after": {q.After}, "limit": {strconv.Itoa(limit)}}
	for _, state := range q.States {
		params.Add("state", string(state))
	}
	if !q.EnteredBefore.IsZero() {
		params.Set("before", q.EnteredBefore.Format(time.RFC3339Nano))
	}
	return callForStream[Machine](ctx, c, "list", params, nil)
}

// Show returns one machine.
func (c *Client) Show(ctx context.Context, kind, key string) (Machine, error) {
	return callFor[Machine](ctx, c, "show", url.Values{"kind": {kind}, "key": {key}})
}

// History yields a machine's steps, oldest first.
func (c *Client) History(ctx context.Context, kind, key string) iter.Seq2[Change, error] {
	return callForStream[Change](ctx, c, "history", url.Values{"kind": {kind}, "key": {key}}, nil)
}

// DeadLetters yields a kind's dead letters, oldest first.
func (c *Client) DeadLetters(ctx context.Context, kind string) iter.Seq2[DeadLetter, error] {
	return callForStream[DeadLetter](ctx, c, "dead", url.Values{"kind": {kind}}, nil)
}

// Retry sends a dead letter's event again.
func (c *Client) Retry(ctx context.Context, kind, id string) error {
	return c.change(ctx, "retry", url.Values{"kind": {kind}, "id": {id}})
}

// Discard removes a dead letter.
func (c *Client) Discard(ctx context.Context, kind, id string) error {
	return c.change(ctx, "discard", url.Values{"kind": {kind}, "id": {id}})
}

// Force moves a machine to a state. Unless wait is set, it returns once the request is stored.
func (c *Client) Force(ctx context.Context, key Key, revision uint64, to json.RawMessage, why string, wait bool) error {
	return c.change(ctx, "force", url.Values{
		"kind":     {key.Kind},
		"key":      {key.Exact()},
		"revision": {strconv.FormatUint(revision, 10)},
		"to":       {string(to)},
		"why":      {why},
		"wait":     {strconv.FormatBool(wait)},
	})
}

func (c *Client) change(ctx context.Context, name string, params url.Values) error {
	answer, err := callFor[line[struct{}]](ctx, c, name, params)
	if err == nil && !answer.End {
		return errors.New("the answer does not say that the change was made")
	}
	return err
}

// Backup returns a backup as it is made. Whether it is whole shows in reading it with package backup.
func (c *Client) Backup(ctx context.Context) (io.ReadCloser, error) {
	return c.call(ctx, "backup", nil, nil)
}

// Restore sends a backup, and then yields the progress of restoring it.
func (c *Client) Restore(ctx context.Context, backup io.Reader) iter.Seq2[Progress, error] {
	return callForStream[Progress](ctx, c, "restore", nil, io.NopCloser(backup))
}
