// An event from a package that knows of no machine.
package extra

import "example.com/machines/shared/words"

type Slam struct{ words.Push }

func NewSlam() words.Event { return Slam{} }
