//go:build !wasm

package main

// This file has the actions of heddle durable that change nothing.

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/heddle-go/heddle/internal/hook/admin"
	"github.com/heddle-go/heddle/internal/operator/api"
)

func (o *operator) list(ctx context.Context, args []string) error {
	kinds, err := o.kinds(args)
	if err != nil {
		return err
	}
	query := admin.Query{After: o.after}
	for _, state := range o.states {
		query.States = append(query.States, parseState(state))
	}
	if o.older > 0 {
		query.EnteredBefore = time.Now().Add(-o.older)
	}
	fetch := 0
	if o.limit > 0 {
		fetch = o.limit + 1 // the extra one shows whether there are more
	}
	out := o.newListing("No machines.", "KIND", "KEY", "STATE", "PARENTS", "FOR", "REVISION", "STATUS")
	var last api.Machine
	for _, kind := range kinds {
		for m, err := range o.client.List(ctx, kind, query, fetch) {
			if err != nil {
				return out.abandon(err)
			}
			if out.rows == o.limit && o.limit > 0 {
				defer o.sayHowToGoOn(last, len(kinds) == 1)
				return out.finish()
			}
			last = m
			err = out.add(m, word(m.Kind), word(m.Exact()), stateName(m.State), parentPath(m.Parents),
				since(m.Entered), strconv.FormatUint(m.Revision, 10), status(m))
			if err != nil {
				return err
			}
			o.progress.set("%d machines so far", out.rows)
		}
	}
	return out.finish()
}

// sayHowToGoOn tells of the machines that -limit has left out, after last.
func (o *operator) sayHowToGoOn(last api.Machine, oneKind bool) {
	if oneKind {
		fmt.Fprintf(o.progress, "There are more: go on with -after %s\n", word(last.Cursor))
	} else {
		fmt.Fprintln(o.progress, "There are more: name a kind to page through them.")
	}
}

// status says in a few words what stands out about a machine.
func status(m api.Machine) string {
	switch {
	case m.Error != "":
		return "failed: " + clip(firstLine(m.Error))
	case m.Final:
		return "final"
	}
	for _, t := range m.Tasks {
		if t.LastError != "" {
			return fmt.Sprintf("%s, attempt %d: %s", word(t.Activity), t.Attempts, clip(firstLine(t.LastError)))
		}
	}
	if len(m.Postponed) > 0 {
		return fmt.Sprintf("%d postponed", len(m.Postponed))
	}
	return ""
}

func (o *operator) count(ctx context.Context, args []string) error {
	kinds, err := o.kinds(args)
	if err != nil {
		return err
	}
	all := []api.Census{}
	for _, kind := range kinds {
		census, err := o.client.Count(ctx, kind)
		if err != nil {
			return err
		}
		all = append(all, census)
	}
	if o.json {
		return o.printJSON(all)
	}
	out := o.newListing("No machines.", "KIND", "STATE", "PARENTS", "MACHINES", "FINAL")
	var backlogs strings.Builder
	for _, census := range all {
		for _, c := range census.States {
			err := out.add(c, word(census.Kind), stateName(c.State), parentPath(c.Parents), strconv.Itoa(c.Machines), strconv.Itoa(c.Final))
			if err != nil {
				return err
			}
		}
		if census.Waiting > 0 {
			fmt.Fprintf(&backlogs, "%s: %s waiting, the oldest for %s\n", word(census.Kind), plural(census.Waiting, "event"), since(census.OldestWaiting))
		}
	}
	if err := out.finish(); err != nil {
		return err
	}
	_, err = fmt.Fprint(o.stdout, backlogs.String())
	return err
}

// findMachine returns the machine that args name by kind and key. A key that
// cannot be typed may be given in quotes, as the tables show it.
func (o *operator) findMachine(ctx context.Context, args []string) (api.Machine, error) {
	if _, err := o.kinds(args); err != nil {
		return api.Machine{}, err
	}
	kind, key := args[0], args[1]
	m, err := o.client.Show(ctx, kind, key)
	unquoted, unquoteErr := strconv.Unquote(key)
	if isNotFound(err) && unquoteErr == nil && key[0] == '"' {
		return o.client.Show(ctx, kind, unquoted)
	}
	return m, err
}

func isNotFound(err error) bool {
	answer, ok := errors.AsType[*api.StatusError](err)
	return ok && answer.Status == http.StatusNotFound
}

func (o *operator) show(ctx context.Context, args []string) error {
	m, err := o.findMachine(ctx, args)
	if err != nil {
		return err
	}
	if o.json {
		return o.printJSON(m)
	}
	w := tabwriter.NewWriter(o.stdout, 0, 0, 2, ' ', 0)
	field := func(name, value string) { fmt.Fprintf(w, "%s:\t%s\n", name, value) }
	field("Kind", fmt.Sprintf("%s, version %d", word(m.Kind), m.Version))
	field("Key", word(m.Exact()))
	field("State", stateName(m.State))
	if len(m.Parents) > 0 {
		field("Parents", parentPath(m.Parents))
	}
	switch {
	case m.Error != "":
		field("Failed", harmless(m.Error))
	case m.Final:
		field("Final", "yes")
	}
	field("Revision", strconv.FormatUint(m.Revision, 10))
	field("Created", moment(m.Created))
	field("Entered", moment(m.Entered))
	field("Updated", moment(m.Updated))
	for _, t := range m.Timeouts {
		field("Timeout", describeTimeout(t))
	}
	for _, t := range m.Tasks {
		field("Task", describeTask(t))
	}
	for _, e := range m.Postponed {
		field("Postponed", describeEvent(e))
	}
	if err := w.Flush(); err != nil {
		return err
	}
	_, err = fmt.Fprintf(o.stdout, "Data:\n%s\n", indented(m.Data))
	return err
}

func describeTimeout(t api.Timeout) string {
	name := harmless(t.Kind)
	if t.Name != "" {
		name += " " + word(t.Name)
	}
	return fmt.Sprintf("%s at %s: %s", name, moment(t.Deadline), describeEvent(t.Event))
}

func describeTask(t api.Task) string {
	text := "of the state"
	if t.Name != "" {
		text = word(t.Name)
	}
	if t.Activity != "" {
		text += fmt.Sprintf(", activity %s, %s", word(t.Activity), plural(t.Attempts, "attempt"))
	}
	if !t.NextTry.IsZero() {
		text += ", next at " + moment(t.NextTry)
	}
	if t.LastError != "" {
		text += ", last error: " + harmless(t.LastError)
	}
	return text
}

// indented lays data out over several lines, unless it is nested so deeply that
// the indentation would be most of the output.
func indented(data json.RawMessage) string {
	const maxOpenings = 2000
	var b bytes.Buffer
	openings := bytes.Count(data, []byte("[")) + bytes.Count(data, []byte("{"))
	if openings > maxOpenings || json.Indent(&b, data, "  ", "  ") != nil {
		return "  " + harmless(string(data))
	}
	lines := strings.Split("  "+b.String(), "\n")
	for i, line := range lines {
		lines[i] = harmless(line)
	}
	return strings.Join(lines, "\n")
}

func (o *operator) history(ctx context.Context, args []string) error {
	m, err := o.findMachine(ctx, args)
	if err != nil {
		return err
	}
	out := o.newListing("No steps are kept: see Kind.History.", "TIME", "REVISION", "FROM", "TO", "CAUSE", "EVENT", "NOTE")
	for c, err := range o.client.History(ctx, m.Kind, m.Exact()) {
		if err != nil {
			return out.abandon(err)
		}
		err = out.add(c, timestamp(c.Time), strconv.FormatUint(c.Revision, 10), stateName(c.From), stateName(c.To),
			word(c.Cause), clip(describeEvent(c.Event)), harmless(c.Note))
		if err != nil {
			return err
		}
	}
	return out.finish()
}

func (o *operator) dead(ctx context.Context, args []string) error {
	kinds, err := o.kinds(args)
	if err != nil {
		return err
	}
	out := o.newListing("No dead letters.", "KIND", "ID", "KEY", "TIME", "EVENT", "ERROR")
	for _, kind := range kinds {
		for d, err := range o.client.DeadLetters(ctx, kind) {
			if err != nil {
				return out.abandon(err)
			}
			err = out.add(d, word(d.Kind), word(d.ID), word(d.Exact()), timestamp(d.Time), clip(describeEvent(d.Event)), firstLine(d.Error))
			if err != nil {
				return err
			}
			o.progress.set("%d dead letters so far", out.rows)
		}
	}
	return out.finish()
}
