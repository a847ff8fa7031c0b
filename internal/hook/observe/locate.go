package observe

// A Locatable is a public value, such as a machine.Process, that has a node in the tree.
// Its method is unexported, so it adds nothing to the public API. A type gets the
// method by embedding a Located.
type Locatable interface {
	locator() Locator
}

// A Locator knows how to find the node of one kind of Locatable. It has no state.
type Locator interface {
	Locate(v Locatable) Source
}

// Located makes the type that embeds it a Locatable whose node L finds. It has no size.
type Located[L Locator] struct{}

func (Located[L]) locator() Locator { return *new(L) }

// Locate returns the node of v, or nil if it has none, as a machine under test does not.
func Locate(v Locatable) Source { return v.locator().Locate(v) }
