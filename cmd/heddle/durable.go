//go:build !wasm

package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/heddle-go/heddle/internal/operator/api"
)

const durableHelp = `Usage: heddle durable action [flags] [arguments]

Durable looks at and repairs durable machines. It needs none of their Go types.

	ls [kind]               list machines, longest in their state first
	count [kind]            count the machines in each state, and the events that wait
	show kind key           print a machine: its data, timeouts, tasks and postponed events
	history kind key        print the steps that it has kept
	dead [kind]             list dead letters
	retry kind id...        send dead letters' events again, or with -all every one's
	discard kind id...      remove dead letters, or with -all every one
	force kind key state    move a machine to a state; needs -why
	backup file             write the namespace to a file, or for - to standard output
	restore file            fill an empty namespace from a file, or for - from standard input

One of -dir, -nats, -postgres and -url says where the machines are. Without any,
HEDDLE_DIR, HEDDLE_NATS, HEDDLE_POSTGRES or HEDDLE_URL in the environment does.
A directory is locked while its program runs: use -url then.

A state is written as it is stored, in JSON, but a string needs no quotes. Flags
may come anywhere; put -- before a key that begins with a dash.
`

// An action is a subcommand of heddle durable.
type action struct {
	arguments string // for messages
	min, max  int    // how many it takes; a max of -1 is any number
	flags     []string
	writes    bool
	run       func(*operator, context.Context, []string) error
}

var actions = map[string]action{
	"ls":      {"[kind]", 0, 1, []string{"state", "older", "limit", "after"}, false, (*operator).list},
	"count":   {"[kind]", 0, 1, nil, false, (*operator).count},
	"show":    {"kind key", 2, 2, nil, false, (*operator).show},
	"history": {"kind key", 2, 2, nil, false, (*operator).history},
	"dead":    {"[kind]", 0, 1, nil, false, (*operator).dead},
	"retry":   {"kind id...", 1, -1, []string{"all"}, true, (*operator).retry},
	"discard": {"kind id...", 1, -1, []string{"all"}, true, (*operator).discard},
	"force":   {"kind key state", 3, 3, []string{"why", "revision"}, true, (*operator).force},
	"backup":  {"file", 1, 1, nil, false, (*operator).backup},
	"restore": {"file", 1, 1, nil, true, (*operator).restore},
}

// An operator is one run of heddle durable.
type operator struct {
	*command
	target  target
	json    bool
	timeout time.Duration

	// The flags that only some actions take.
	states   stringList
	older    time.Duration
	limit    int
	after    string
	all      bool
	why      string
	revision uint64

	// These are set once it has connected.
	client *api.Client
	info   api.Info

	progress *progress
}

// A stringList is a flag that may be repeated.
type stringList []string

func (l *stringList) String() string { return strings.Join(*l, ", ") }

func (l *stringList) Set(s string) error {
	*l = append(*l, s)
	return nil
}

func newOperator(c *command) *operator {
	o := &operator{command: c}
	f := c.flags
	o.target.addFlags(f)
	f.BoolVar(&o.json, "json", false, "print JSON, for scripts")
	f.DurationVar(&o.timeout, "timeout", 0, "give up after this `duration`; by default only force does, after 30s")
	f.Var(&o.states, "state", "ls: only machines in this `state` or one of its children; may be repeated")
	f.Func("older", "ls: only machines that have been in their state for this `duration`, such as 90m or 2d12h", func(text string) (err error) {
		o.older, err = parseAge(text)
		return err
	})
	f.IntVar(&o.limit, "limit", 0, "ls: at most this `number` of machines")
	f.StringVar(&o.after, "after", "", "ls: go on from the `cursor` that a listing with -limit ended at")
	f.BoolVar(&o.all, "all", false, "retry, discard: every dead letter of the kind")
	f.StringVar(&o.why, "why", "", "force: the `reason`, for the machine's history")
	f.Uint64Var(&o.revision, "revision", 0, "force: fail unless the machine is still at this `number`, as show prints it")
	return o
}

// parseAge is time.ParseDuration with days too, since the tables show those.
func parseAge(text string) (time.Duration, error) {
	days, rest, hasDays := strings.Cut(text, "d")
	if !hasDays {
		days, rest = "0", text
	}
	wholeDays, daysErr := strconv.ParseUint(days, 10, 16)
	age, restErr := time.ParseDuration(cmp.Or(rest, "0"))
	if text == "" || daysErr != nil || restErr != nil {
		return 0, errors.New("want a duration such as 90m or 2d12h")
	}
	return time.Duration(wholeDays)*day + age, nil
}

func runDurable(c *command, args []string) int {
	o := newOperator(c)
	words, status, proceed := c.parseAnywhere(args, durableHelp)
	if !proceed {
		return status
	}
	if len(words) == 0 {
		fmt.Fprint(c.stderr, durableHelp)
		return misused
	}
	name, words := words[0], words[1:]
	if mistake := o.findMistake(name, words); mistake != "" {
		return c.misuse("%s", mistake)
	}

	// The first interrupt lets a restore undo itself and a directory be closed. A second one kills.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop)
	if o.timeout == 0 && name == "force" {
		o.timeout = forceTimeout
	}
	if o.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, o.timeout, fmt.Errorf("gave up after %v", o.timeout))
		defer cancel()
	}

	o.progress = startProgress(c.stderr)
	err := o.perform(ctx, name, words)
	o.progress.stop()
	if err != nil {
		// The text may be a server's, or have what users stored in it.
		message := strings.ReplaceAll(err.Error(), "durable: ", "")
		return c.fail(fmt.Errorf("%s", harmless(message)))
	}
	return ok
}

// findMistake returns what is wrong with the command line, or "".
func (o *operator) findMistake(name string, args []string) string {
	act, known := actions[name]
	if !known {
		return fmt.Sprintf("unknown action %q", name)
	}
	if len(args) < act.min || act.max >= 0 && len(args) > act.max {
		return fmt.Sprintf("want %s %s", name, act.arguments)
	}
	misplaced := ""
	o.flags.Visit(func(f *flag.Flag) {
		for _, other := range actions {
			if slices.Contains(other.flags, f.Name) && !slices.Contains(act.flags, f.Name) {
				misplaced = f.Name
			}
		}
	})
	switch {
	case misplaced != "":
		return fmt.Sprintf("%s does not take -%s", name, misplaced)
	case o.limit < 0 || o.older < 0 || o.timeout < 0:
		return "-limit, -older and -timeout cannot be negative"
	case o.after != "" && len(args) == 0:
		return "-after needs a kind"
	case slices.Contains(act.flags, "all") && o.all == (len(args) > 1):
		return fmt.Sprintf("%s needs either ids or -all", name)
	case name == "force" && o.why == "":
		return "force needs -why, which goes in the machine's history"
	case name == "backup" && args[0] == "-" && o.json:
		return "-json cannot share standard output with the backup"
	}
	return o.target.resolve()
}

// perform connects, and runs an action.
func (o *operator) perform(ctx context.Context, name string, args []string) error {
	// Restoring creates the namespace, which is not to be done for a file that is no good.
	create := name == "restore"
	if create && args[0] != "-" {
		if err := o.checkBackupFile(ctx, args[0]); err != nil {
			return err
		}
	}
	o.progress.set("opening %s", o.target.describe())
	return o.target.connect(ctx, create, o.progress, func(ctx context.Context, client *api.Client) error {
		info, err := client.Info(ctx)
		switch {
		case err != nil:
			return fmt.Errorf("%s: %w", o.target.describe(), err)
		case o.target.namespace != "" && o.target.namespace != info.Namespace:
			return fmt.Errorf("that program serves the namespace %q", info.Namespace)
		case actions[name].writes && !info.Writable:
			return fmt.Errorf("%s is read-only: the program must give its AdminHandler durable.AllowWrites", o.target.describe())
		}
		o.client, o.info = client, info
		o.progress.set("waiting for %s", o.target.describe())
		return actions[name].run(o, ctx, args)
	})
}

// kinds returns the kind that args begin with, or all if there are no args. A
// kind that is not there is an error, so that a typo does not look like good news.
func (o *operator) kinds(args []string) ([]string, error) {
	switch {
	case len(args) == 0:
		return o.info.Kinds, nil
	case slices.Contains(o.info.Kinds, args[0]):
		return args[:1], nil
	case len(o.info.Kinds) == 0:
		return nil, fmt.Errorf("no kind is called %q: the namespace %q has none", args[0], o.info.Namespace)
	}
	return nil, fmt.Errorf("no kind is called %q: there is %s", args[0], strings.Join(o.info.Kinds, ", "))
}
