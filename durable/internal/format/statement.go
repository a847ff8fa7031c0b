package format

// A Statement is SQL that a step has added to its commit, with copies of its
// arguments. It runs in that commit, and is not itself stored.
type Statement struct {
	SQL  string
	Args []any
}
