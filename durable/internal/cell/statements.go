package cell

import (
	"context"
	"errors"
	"slices"

	"github.com/heddle-go/heddle/durable/internal/format"
)

// A statement is something that a backend runs as part of a step's commit, such
// as SQL. It can fail the commit, and must then cost only its own step. So a step
// that has statements ends its commit, and the cell remembers how things stood
// before it.

// DriverHome begins the Home of a durable.Driver, which records statements.
const DriverHome = "driver "

// AddStatement adds a statement to the step that ctx derives from. It first passes
// accepts the Home of the step's storage, and returns any error from that.
func AddStatement(ctx context.Context, statement format.Statement, accepts func(home string) error) error {
	errNoStep := errors.New("the context is not the m.Context() of a durable step that is running")
	s := runningStep(ctx)
	if s == nil {
		return errNoStep
	}
	if err := accepts(s.env.Home); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.phase != running {
		return errNoStep
	}
	s.out.statements = append(s.out.statements, statement)
	return nil
}

// A replay is the part of a step in which a postponed event was handled.
type replay struct {
	index      int // of the event, among those that are stored
	first, end int // the statements that it added
}

func (s *step) countStatements() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.out.statements)
}

// noteReplay records that the statements from first on belong to a postponed event.
func (s *step) noteReplay(index, first int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if end := len(s.out.statements); end > first {
		s.out.replays = append(s.out.replays, replay{index, first, end})
	}
}

// A savepoint is a cell as it was before a step.
type savepoint struct {
	rec      format.Record
	contents contents
	effects  effects

	message     *format.Message // that the step was for
	endsMessage bool            // the step was the last piece of the work for its message
	replays     []replay        // in the step
}

func (c *Cell) newSavepoint() *savepoint {
	p := &savepoint{rec: c.rec, contents: c.contents.clone(), effects: c.effects, message: c.message}
	p.rec.IDs = slices.Clone(c.rec.IDs)
	return p
}

// Reject takes the place of Release when a commit was not stored because one of
// its statements failed for good. It undoes the step that made them, as if that
// had failed with err. The earlier steps stand, and the owner must Seal again. If
// Advance had reported the step's message done, undone is true, and the owner must
// give it to Advance again, which then finds the failure.
func (c *Cell) Reject(commit Commit, err error) (undone bool) {
	p := commit.savepoint
	c.rec, c.contents, c.effects = p.rec, p.contents, p.effects
	c.instance, c.message = nil, p.message
	c.failure = failure{err: err}

	// As with a panic, a postponed event that is to blame would spoil every change of
	// state. If it is not known which statement failed, it may be any of them.
	first, end := 0, len(commit.Statements)
	if failed, ok := errors.AsType[*format.StatementError](err); ok {
		first, end = failed.Index, failed.Index+1
	}
	for _, r := range p.replays {
		if r.first <= first && end <= r.end {
			c.failure.hasCulprit, c.failure.culprit = true, r.index
		}
	}
	return p.endsMessage
}
