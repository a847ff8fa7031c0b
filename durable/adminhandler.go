package durable

import (
	"context"
	"errors"
	"net/http"

	"github.com/heddle-go/heddle/internal/operator/api"
	"github.com/heddle-go/heddle/machine"
)

// An AdminOption configures an [AdminHandler]. A nil one does nothing.
type AdminOption func(*adminConfig)

type adminConfig struct{ writable bool }

// AllowWrites lets an [AdminHandler] retry and discard dead letters, force
// machines into states, and restore a backup.
func AllowWrites() AdminOption {
	return func(c *adminConfig) { c.writable = true }
}

// AdminHandler returns the handler by which the command heddle durable reaches a
// running program's machines. It can be mounted under any path that ends in a
// slash, with or without [http.StripPrefix].
//
// It has no authentication of its own, and even without [AllowWrites] it gives
// every machine's data, and a whole backup, to whoever asks. Put it behind the
// program's authentication, or serve it on an address that only operators reach.
//
// It refuses a write that a browser sends from another origin, as
// [http.CrossOriginProtection] does. The server's ReadTimeout and WriteTimeout
// count from the latest read or write, so that they do not cut a long backup off.
func AdminHandler(e *Engine, opts ...AdminOption) http.Handler {
	check(e != nil, "AdminHandler needs an engine")
	var config adminConfig
	for _, set := range opts {
		if set != nil {
			set(&config)
		}
	}
	return &api.Server{Engine: e.core().Admin(), Backup: e.Backup, Restore: e.restore, StatusOf: httpStatusOf, Writable: config.writable}
}

func httpStatusOf(err error) int {
	switch {
	case errors.Is(err, ErrBadCursor):
		return http.StatusBadRequest
	case errors.Is(err, ErrNotFound):
		return http.StatusNotFound
	case errors.Is(err, ErrConflict), errors.Is(err, ErrNotEmpty):
		return http.StatusConflict
	case errors.Is(err, ErrDamaged), errors.Is(err, ErrNewer):
		return http.StatusUnprocessableEntity
	case errors.Is(err, ErrTooLarge):
		return http.StatusRequestEntityTooLarge
	case errors.Is(err, machine.ErrStopped), errors.Is(err, context.DeadlineExceeded), errors.Is(err, context.Canceled):
		return http.StatusServiceUnavailable
	}
	return http.StatusInternalServerError
}
