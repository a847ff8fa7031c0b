package main

import (
	"context"
	"log"
	"net"
	"net/http"
	"time"

	"github.com/heddle-go/heddle/inspect"
	"github.com/heddle-go/heddle/task"
)

// serveInspector shows everything in s at addr, until s ends.
func serveInspector(s *task.Scope, addr string, say *log.Logger) error {
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}
	server := &http.Server{Handler: inspect.Handler(s), ReadHeaderTimeout: 10 * time.Second}
	s.Service(func(ctx context.Context) error {
		context.AfterFunc(ctx, func() { server.Close() })
		if err := server.Serve(listener); ctx.Err() == nil {
			return err
		}
		return nil
	})
	say.Printf("inspector: http://%s/ (Ctrl-C to exit)", listener.Addr())
	return nil
}
