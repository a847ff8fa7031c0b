// Package inspector is the -inspect flag of the examples.
package inspector

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/heddle-go/heddle/inspect"
	"github.com/heddle-go/heddle/task"
)

// Serve shows everything in s at addr, and returns the page's URL. It is a service
// of s, so if it is started first, the page lasts until all else has stopped.
func Serve(s *task.Scope, addr string, opts ...inspect.Option) (url string, err error) {
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return "", fmt.Errorf("-inspect: %w", err)
	}
	server := &http.Server{Handler: inspect.Handler(s, opts...), ReadHeaderTimeout: 10 * time.Second}
	s.Service(func(ctx context.Context) error {
		context.AfterFunc(ctx, func() { server.Close() })
		err := server.Serve(listener)
		if ctx.Err() != nil {
			return nil // the error only says that the server was closed
		}
		return err
	})
	return fmt.Sprintf("http://%s/", listener.Addr()), nil
}
