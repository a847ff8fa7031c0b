package machine

import "github.com/heddle-go/heddle/internal/hook/source"

// A Source is a task that the library runs, and so can run with no goroutine, or
// store. Give it to [Step.Run] or [Step.RunNamed]. It is a task in every other
// respect: it ends as one does, and what it sends are events like any other.
type Source[E any] source.Source[E]
