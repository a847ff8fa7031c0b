// Package wasmcache moves go-graphviz's cache of compiled code into the user's
// own cache directory.
//
// That library compiles Graphviz while it is initialised, and keeps the machine
// code under a fixed name in the temporary directory. Where that is shared, one
// user's cache makes the command panic for the next, or has it run their code.
//
// Packages are initialised in order of import path as their imports become
// ready, so this one, which needs only os, comes before the library's runtime.
package wasmcache

import "os"

var tmpdir, wasSet = os.LookupEnv("TMPDIR")

func init() {
	dir, err := os.UserCacheDir()
	if dir += "/heddle"; err != nil || os.MkdirAll(dir, 0o700) != nil {
		dir = os.DevNull // under which the library can make no cache, and does without
	}
	_ = os.Setenv("TMPDIR", dir)
}

// Restore puts the temporary directory back, once the library is initialised.
func Restore() {
	if _ = os.Unsetenv("TMPDIR"); wasSet {
		_ = os.Setenv("TMPDIR", tmpdir)
	}
}
