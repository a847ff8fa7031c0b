//go:build !wasm

package main

// This file has the actions of heddle durable that change machines.

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/heddle-go/heddle/internal/hook/admin"
)

// forceTimeout is for how long force waits for a host, unless it is told otherwise.
const forceTimeout = 30 * time.Second

func (o *operator) retry(ctx context.Context, args []string) error {
	return o.removeDeadLetters(ctx, args, "retried", o.client.Retry)
}

func (o *operator) discard(ctx context.Context, args []string) error {
	return o.removeDeadLetters(ctx, args, "discarded", o.client.Discard)
}

// removeDeadLetters applies remove to those that args name, one at a time, so
// that each key gets its events again in their order.
func (o *operator) removeDeadLetters(ctx context.Context, args []string, verb string, remove func(ctx context.Context, kind, id string) error) error {
	if _, err := o.kinds(args); err != nil {
		return err
	}
	kind, ids := args[0], args[1:]
	if o.all {
		// They are listed first, so that one which fails again is not met a second time.
		for d, err := range o.client.DeadLetters(ctx, kind) {
			if err != nil {
				return err
			}
			ids = append(ids, d.ID)
		}
	}
	removed := []string{}
	for _, id := range ids {
		o.progress.set("%s %d of %d", verb, len(removed), len(ids))
		err := remove(ctx, kind, id)
		switch {
		case err == nil:
			removed = append(removed, id)
		case o.all && isNotFound(err): // somebody else has dealt with it
		case len(removed) > 0:
			return fmt.Errorf("%s %d of %d, and then: %w", verb, len(removed), len(ids), err)
		default:
			return err
		}
	}
	if o.json {
		return o.printJSON(map[string]any{"kind": kind, verb: removed})
	}
	_, err := fmt.Fprintf(o.stdout, "%s %s.\n", plural(len(removed), "dead letter"), verb)
	return err
}

// noteUnusualState says so if no machine is in the state. Any value of the state's
// type is a state, so nothing else would catch a typo.
func (o *operator) noteUnusualState(ctx context.Context, kind string, state json.RawMessage) error {
	for _, err := range o.client.List(ctx, kind, admin.Query{States: []json.RawMessage{state}}, 1) {
		return err
	}
	fmt.Fprintf(o.progress, "Note: no %s is in the state %s yet. If that is misspelt, force the machine again.\n", word(kind), stateName(state))
	return nil
}

func (o *operator) force(ctx context.Context, args []string) error {
	before, err := o.findMachine(ctx, args)
	if err != nil {
		return err
	}
	revision := cmp.Or(o.revision, before.Revision)
	if revision != before.Revision {
		return fmt.Errorf("the machine has moved on from revision %d: it is at %d, in state %s", revision, before.Revision, stateName(before.State))
	}

	to := parseState(args[2])
	if err := o.noteUnusualState(ctx, before.Kind, to); err != nil {
		return err
	}

	// Only a host has the machine's callbacks, and none can run while this command has the directory.
	wait := o.target.dir == ""
	o.progress.set("waiting for a host of %s", word(before.Kind))
	err = o.client.Force(ctx, before.Key, revision, to, o.why, wait)
	if err != nil && ctx.Err() != nil {
		return fmt.Errorf("%w: if no host of %s is running, the next to start carries the request out, unless the machine has moved on", context.Cause(ctx), before.Kind)
	}
	if err != nil {
		return err
	}
	if !wait {
		if o.json {
			return o.printJSON(map[string]any{"queued": true, "machine": before})
		}
		_, err := fmt.Fprintf(o.stdout, "The request is stored. The program carries it out when it next starts, if the machine is then still at revision %d.\n", revision)
		return err
	}

	// OnEnter and postponed events may have taken it further than the state asked for.
	after, err := o.client.Show(ctx, before.Kind, before.Exact())
	if err != nil {
		return fmt.Errorf("the machine was forced, and could not be read afterwards: %w", err)
	}
	if o.json {
		return o.printJSON(map[string]any{"queued": false, "machine": after})
	}
	_, err = fmt.Fprintf(o.stdout, "%s %s was in %s, and is in %s at revision %d.\n",
		word(after.Kind), word(after.Exact()), stateName(before.State), stateName(after.State), after.Revision)
	return err
}
