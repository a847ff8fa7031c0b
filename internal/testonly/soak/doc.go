// Package soak has only tests, which run random trees of scopes, supervisors,
// machines, keyed machines, topics and workers through faults, and account for every
// event and resource. They run briefly by default, and for longer with -soak and
// -simulated.
package soak
