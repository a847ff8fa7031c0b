//go:build !wasm

package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/nats-io/nats.go"

	"github.com/heddle-go/heddle/durable"
	"github.com/heddle-go/heddle/durable/postgres"
	"github.com/heddle-go/heddle/internal/operator/api"
	"github.com/heddle-go/heddle/task"
)

// A target is where the machines are. After resolve, exactly one of its first four fields is set.
type target struct {
	dir, nats, postgres, url string

	namespace string
	creds     string     // for nats
	headers   stringList // for url
}

func (t *target) addFlags(f *flag.FlagSet) {
	f.StringVar(&t.dir, "dir", "", "the `directory` of a durable.Embedded engine")
	f.StringVar(&t.nats, "nats", "", "the `URL` of a NATS server")
	f.StringVar(&t.postgres, "postgres", "", "the `URL` of a PostgreSQL database")
	f.StringVar(&t.url, "url", "", "the `URL` of a running program's durable.AdminHandler")
	f.StringVar(&t.namespace, "namespace", "", "the `name` of the namespace, if it is not the default")
	f.StringVar(&t.creds, "creds", "", "with -nats, a credentials `file`")
	f.Var(&t.headers, "header", "with -url, a `header` to send, such as 'Authorization: Bearer …'; may be repeated")
}

// resolve falls back on the environment, and returns what is wrong with the target, or "".
func (t *target) resolve() string {
	if t.dir+t.nats+t.postgres+t.url == "" {
		t.dir, t.nats, t.postgres, t.url = os.Getenv("HEDDLE_DIR"), os.Getenv("HEDDLE_NATS"), os.Getenv("HEDDLE_POSTGRES"), os.Getenv("HEDDLE_URL")
	}
	given := 0
	for _, place := range []string{t.dir, t.nats, t.postgres, t.url} {
		if place != "" {
			given++
		}
	}
	switch {
	case given != 1:
		return "say where the machines are, with one of -dir, -nats, -postgres and -url"
	case t.creds != "" && t.nats == "":
		return "-creds needs -nats"
	case len(t.headers) > 0 && t.url == "":
		return "-header needs -url"
	case t.url == "":
		return ""
	}
	_, mistake := t.remoteClient()
	return mistake
}

// describe names the target in messages. A URL is left out, since it may have a password.
func (t *target) describe() string {
	switch {
	case t.dir != "":
		return t.dir
	case t.nats != "":
		return "the NATS server"
	case t.postgres != "":
		return "the database"
	}
	return "the program's handler"
}

// remoteClient returns the client for -url, or else what is wrong with the flags.
func (t *target) remoteClient() (c *api.Client, mistake string) {
	base, err := url.Parse(t.url)
	if err != nil || base.Scheme != "http" && base.Scheme != "https" || base.Host == "" {
		return nil, "-url must begin with http:// or https:// and a host"
	}
	if base.Path == "" {
		base.Path = "/"
	}
	c = &api.Client{URL: base, Header: http.Header{}}
	for _, header := range t.headers {
		name, value, ok := strings.Cut(header, ":")
		if !ok {
			return nil, "-header must have the form 'Name: value'"
		}
		c.Header.Add(strings.TrimSpace(name), strings.TrimSpace(value))
	}
	return c, ""
}

// connect calls use with a client of the target. Unless create is set, a
// namespace that is not there is an error. An engine's warnings go to logs.
func (t *target) connect(ctx context.Context, create bool, logs io.Writer, use func(context.Context, *api.Client) error) error {
	if t.url != "" {
		client, _ := t.remoteClient() // resolve has checked it
		return use(ctx, client)
	}
	options := []durable.Option{durable.Namespace(t.namespace)}
	if !create {
		options = append(options, durable.MustExist())
	}
	open, disconnect, err := t.dial(ctx)
	if err != nil {
		return fmt.Errorf("%s: %w", t.describe(), err)
	}
	defer disconnect()

	// Once it is open, the engine outlives an interrupt, so that what it was doing can be undone.
	logger := slog.New(slog.NewTextHandler(logs, &slog.HandlerOptions{Level: slog.LevelWarn}))
	life, abandon := context.WithCancelCause(context.WithoutCancel(ctx))
	defer abandon(nil)
	return task.Run(life, func(s *task.Scope) error {
		stopWatching := context.AfterFunc(ctx, func() { abandon(context.Cause(ctx)) })
		engine, err := open(s, options...)
		stopWatching()
		if err != nil {
			return err
		}
		client, stop := api.Local(durable.AdminHandler(engine, durable.AllowWrites()))
		defer stop()
		return use(ctx, client)
	}, task.Logger(logger))
}

// An opener makes an engine.
type opener func(*task.Scope, ...durable.Option) (*durable.Engine, error)

// dial connects to the target's server, if it has one.
func (t *target) dial(ctx context.Context) (open opener, disconnect func(), err error) {
	switch {
	case t.nats != "":
		return t.dialNATS()
	case t.postgres != "":
		return t.dialPostgres(ctx)
	}
	open = func(s *task.Scope, opts ...durable.Option) (*durable.Engine, error) {
		return durable.Embedded(s, t.dir, opts...)
	}
	return open, func() {}, nil
}

func (t *target) dialNATS() (open opener, disconnect func(), err error) {
	options := []nats.Option{nats.Name("heddle durable")}
	if t.creds != "" {
		options = append(options, nats.UserCredentials(t.creds))
	}
	nc, err := nats.Connect(t.nats, options...)
	if err != nil {
		return nil, nil, err
	}
	open = func(s *task.Scope, opts ...durable.Option) (*durable.Engine, error) {
		return durable.Connect(s, nc, opts...)
	}
	return open, nc.Close, nil
}

func (t *target) dialPostgres(ctx context.Context) (open opener, disconnect func(), err error) {
	pool, err := pgxpool.New(ctx, t.postgres)
	if err != nil {
		return nil, nil, err
	}
	open = func(s *task.Scope, opts ...durable.Option) (*durable.Engine, error) {
		return postgres.Open(s, pool, opts...)
	}
	return open, pool.Close, nil
}
