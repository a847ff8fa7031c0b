package inspect

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/heddle-go/heddle/task"
)

// Text returns the tree below root, headed by its trouble, for a terminal, a log
// or a failing test. Many siblings with like labels are summed up in a group.
//
// If anything is busy or cancelled, Text watches it for up to the [Patience].
// In a synctest bubble, that moves the clock.
func Text(root *task.Scope, opts ...Option) string {
	doc, _ := newInspector("Text", root, opts).document(context.Background(), query{}) // only the context can fail it
	return doc.text()
}

func (d *document) text() string {
	var t textWriter
	for _, a := range d.Trouble {
		more := ""
		if a.Count > 1 {
			more = fmt.Sprintf(" (and %d like it)", a.Count-1)
		}
		t.line("", "! "+a.Kind+": "+pathText(a.Path, a.Node)+more+": "+a.Detail)
		if a.At != nil {
			t.line("    at ", a.At.text())
		}
	}
	if len(d.Trouble) > 0 {
		t.line("", "")
	}
	if d.Search == nil {
		t.node(d.Root, "", "")
		return t.String()
	}
	for _, n := range d.Search.Matches {
		t.line("", n.text(pathText(n.Path, n.ref)))
	}
	t.line("", fmt.Sprintf("%d of %d found", len(d.Search.Matches), d.Search.Total))
	return t.String()
}

func (f function) text() string { return fmt.Sprintf("%s (%s:%d)", f.Name, f.File, f.Line) }

func (s stacks) text() string {
	var t textWriter
	for _, g := range s.Goroutines {
		for _, f := range g.Frames {
			t.line("", f.text())
		}
		if g.Inside != "" {
			t.line("", "The first of these is inside "+g.Inside+".")
		}
		t.line("", "The goroutine is in "+g.State+".")
	}
	if s.Note != "" {
		t.line("", s.Note)
	}
	return t.String()
}

type textWriter struct{ strings.Builder }

// line escapes whatever in users' text could break the line or drive a terminal.
func (t *textWriter) line(indent, text string) {
	t.WriteString(indent)
	for _, r := range text {
		if strconv.IsPrint(r) {
			t.WriteRune(r)
		} else {
			t.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	t.WriteByte('\n')
}

func (t *textWriter) node(n *node, lead, indent string) {
	t.line(lead, n.text(n.name()))
	for i, child := range n.Children {
		if i < len(n.Children)-1 || n.Omitted > 0 {
			t.node(child, indent+"├─ ", indent+"│  ")
		} else {
			t.node(child, indent+"└─ ", indent+"   ")
		}
	}
	if n.Omitted > 0 {
		t.line(indent+"└─ ", fmt.Sprintf("and %d more", n.Omitted))
	}
}

func (n *node) text(name string) string {
	head := string(n.Kind)
	if n.Group != nil {
		head = fmt.Sprintf("%d × %s", n.Group.Count, n.Group.Kind)
	}
	if name != "" {
		head += " " + name
	}
	var f facts
	switch {
	case n.Machine != nil:
		f.add(n.Machine.State + " for " + n.Age.String())
	case n.Durable != nil:
		f.add(n.Durable.State)
	case n.Age != nil:
		f.add("running for " + n.Age.String())
	}
	f.addIf(n.Summary != "", "%s", n.Summary)
	if f != nil {
		head += ": " + f.String()
	}
	for _, t := range n.Trouble {
		head += " [" + t.Kind + "]"
	}
	return head
}

func pathText(path []ref, last ref) string {
	var names []string
	for _, r := range path {
		if r.Label != "" {
			names = append(names, r.name())
		}
	}
	if last.Label == "" {
		last.Label = "(" + string(last.Kind) + ")"
	}
	return strings.Join(append(names, last.name()), " > ")
}
