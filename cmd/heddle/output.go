//go:build !wasm

package main

// This file prints what heddle durable finds. Keys, states, events and errors come
// from a program's users, so nothing gets to the terminal without harmless or word.

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode/utf8"

	"github.com/heddle-go/heddle/internal/operator/api"
)

const (
	rowsPerBlock = 1000 // aligned together, so that a long table takes little memory
	maxCell      = 60   // characters of an event or an error, in the middle of a table
)

// A listing prints rows as they come: as a table, or as the elements of a JSON array.
type listing struct {
	out   *bufio.Writer
	table *tabwriter.Writer // nil for JSON
	notes io.Writer
	empty string // the note for a table with no rows
	head  []string
	rows  int
}

func (o *operator) newListing(empty string, head ...string) *listing {
	l := &listing{out: bufio.NewWriter(o.stdout), notes: o.progress, empty: empty, head: head}
	if !o.json {
		l.table = tabwriter.NewWriter(l.out, 0, 0, 2, ' ', 0)
	}
	return l
}

// add prints a row: value as JSON, or else cells.
func (l *listing) add(value any, cells ...string) error {
	l.rows++
	if l.table == nil {
		return l.addJSON(value)
	}
	if l.rows == 1 {
		l.addCells(l.head)
	}
	l.addCells(cells)
	if l.rows%rowsPerBlock == 0 {
		return l.table.Flush()
	}
	return nil
}

func (l *listing) addCells(cells []string) {
	for i, cell := range cells {
		if cell == "" {
			cells[i] = "-" // so that every row has as many fields
		}
	}
	fmt.Fprintln(l.table, strings.Join(cells, "\t")) // an error shows in Flush
}

func (l *listing) addJSON(value any) error {
	encoded, err := json.Marshal(value)
	if err != nil {
		return err
	}
	before := ",\n"
	if l.rows == 1 {
		before = "[\n"
	}
	_, err = fmt.Fprintf(l.out, "%s%s", before, encoded)
	return err
}

func (l *listing) finish() error {
	switch {
	case l.table != nil && l.rows == 0:
		fmt.Fprintln(l.notes, l.empty)
	case l.table != nil:
	case l.rows == 0:
		fmt.Fprint(l.out, "[]\n") // an error shows in Flush
	default:
		fmt.Fprint(l.out, "\n]\n")
	}
	return l.flush()
}

// abandon prints the rows so far, and returns err. A JSON array is left open, so
// that no script takes it for whole.
func (l *listing) abandon(err error) error {
	_ = l.flush()
	return err
}

func (l *listing) flush() error {
	if l.table != nil {
		if err := l.table.Flush(); err != nil {
			return err
		}
	}
	return l.out.Flush()
}

func (o *operator) printJSON(v any) error { return json.NewEncoder(o.stdout).Encode(v) }

// harmless spells out the characters of s that a terminal would act on, or not show.
func harmless(s string) string {
	var b strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		character := s[:size]
		if !strconv.IsPrint(r) || r == utf8.RuneError && size == 1 {
			character = strings.Trim(strconv.Quote(character), `"`)
		}
		b.WriteString(character)
		s = s[size:]
	}
	return b.String()
}

// word returns s as one field of a table: as it is if that is safe and cannot be
// mistaken, and otherwise as a Go string.
func word(s string) string {
	if s == "" || s == "-" || strings.ContainsAny(s, ` "`) || harmless(s) != s {
		return strconv.Quote(s)
	}
	return s
}

func clip(s string) string {
	if utf8.RuneCountInString(s) <= maxCell {
		return s
	}
	return fmt.Sprintf("%.*s…", maxCell-1, s)
}

// firstLine returns as much of an error as belongs in a table. That of a panic goes on
// with a stack.
func firstLine(text string) string {
	line, _, hasMore := strings.Cut(text, "\n")
	if hasMore {
		line += " …"
	}
	return harmless(line)
}

// parseState returns the JSON of a state on the command line.
func parseState(text string) json.RawMessage {
	if json.Valid([]byte(text)) {
		return json.RawMessage(text)
	}
	quoted, _ := json.Marshal(text) // a string always can be
	return quoted
}

// stateName returns a state in the form that parseState reads.
func stateName(state json.RawMessage) string {
	var text string
	isString := json.Unmarshal(state, &text) == nil
	if isString && word(text) == text && !json.Valid([]byte(text)) {
		return text
	}
	return harmless(string(state))
}

// parentPath returns a state's parents as one field. They are kept apart from the state,
// so that what a table shows as the state can be given to -state or force.
func parentPath(parents []json.RawMessage) string {
	names := make([]string, len(parents))
	for i, parent := range parents {
		names[i] = stateName(parent)
	}
	return strings.Join(names, "/")
}

func describeEvent(e api.Event) string {
	body := string(e.Body)
	if e.Name != "" && body == "{}" {
		body = ""
	}
	return harmless(strings.TrimSpace(e.Name + " " + body))
}

func timestamp(t time.Time) string { return t.Local().Format(time.RFC3339) }

// moment returns t, and how far off it is.
func moment(t time.Time) string {
	if wait := time.Until(t); wait > 0 {
		return fmt.Sprintf("%s (in %s)", timestamp(t), roughly(wait))
	}
	return fmt.Sprintf("%s (%s ago)", timestamp(t), since(t))
}

func since(t time.Time) string { return roughly(max(time.Since(t), 0)) }

const day = 24 * time.Hour

// roughly returns d in its two largest units.
func roughly(d time.Duration) string {
	switch {
	case d >= day:
		return fmt.Sprintf("%dd%dh", d/day, d%day/time.Hour)
	case d >= time.Hour:
		return fmt.Sprintf("%dh%dm", d/time.Hour, d%time.Hour/time.Minute)
	}
	return d.Truncate(time.Second).String()
}

func size(bytes int64) string {
	switch {
	case bytes >= 1e9:
		return fmt.Sprintf("%.1f GB", float64(bytes)/1e9)
	case bytes >= 1e6:
		return fmt.Sprintf("%.1f MB", float64(bytes)/1e6)
	}
	return fmt.Sprintf("%.1f kB", float64(bytes)/1e3)
}

func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
