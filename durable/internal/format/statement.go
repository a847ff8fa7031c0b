package format

// A Statement is SQL that a step has added to its commit, with copies of its
// arguments. It runs in that commit, and is not itself stored.
type Statement struct {
	SQL  string
	Args []any
}

// A StatementError says which of a step's statements failed.
type StatementError struct {
	Index int
	Err   error
}

func (e *StatementError) Error() string { return e.Err.Error() }
func (e *StatementError) Unwrap() error { return e.Err }
