package diagram

import (
	"regexp"
	"strconv"
	"strings"
	"unicode"
)

// identifiers hands out names that need no quoting in any format.
type identifiers map[string]bool

var (
	plain = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_]*$`)

	// reserved matches the keywords of Mermaid and dot, and the names that they
	// and this package give to the dots.
	reserved = regexp.MustCompile(`(?i)^(state(diagram)?|note|end|as|class(def)?|style|default|.*direction|scale|hide|click|href|left|right|` +
		`acctitle|accdescr|root.*|.*_(start|end)|node|edge|graph|digraph|subgraph|strict|tb|bt|rl|lr)$`)
)

// next returns name itself where it can, so that the diagram's source is readable.
func (ids identifiers) next(name string) string {
	if !plain.MatchString(name) || reserved.MatchString(name) {
		name = "s" + strconv.Itoa(len(ids))
	}
	id := name
	for n := 2; ids[id]; n++ {
		id = name + "_" + strconv.Itoa(n)
	}
	ids[id] = true
	return id
}

// visible escapes the characters of s that cannot be drawn.
func visible(s string) string {
	var b strings.Builder
	for _, r := range s {
		if unicode.IsGraphic(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return b.String()
}
