// Package soak has only a test, which runs random trees of scopes, supervisors,
// machines and workers through faults, and accounts for every event. It runs
// briefly by default, and for longer with -soak.
package soak
