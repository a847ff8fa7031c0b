// Election is Raft's leader election among three machines. It runs them under
// a supervisor and kills each leader in turn. Its test explores the same Spec.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"log/slog"
	"os"
	"os/signal"
	"time"

	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/supervisor"
	"github.com/heddle-go/heddle/task"
)

const members = 3

func main() {
	elections := flag.Int("elections", 3, "how many leaders to elect")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	err := run(ctx, os.Stdout, *elections)
	if err != nil && ctx.Err() == nil {
		log.Fatal(err)
	}
}

// A victory is a member becoming leader.
type victory struct {
	id, term int
	leader   machine.Process
}

func run(ctx context.Context, out io.Writer, elections int) error {
	return task.Run(ctx, func(s *task.Scope) error {
		victories := make(chan victory, max(elections, 0))
		if _, err := supervisor.Start(s, cluster(victories)); err != nil {
			return err
		}
		for range elections {
			select {
			case v := <-victories:
				fmt.Fprintf(out, "term %d: member %d leads\n", v.term, v.id)
				if err := task.Sleep(s.Context(), time.Second); err != nil {
					return err
				}
				fmt.Fprintf(out, "killing member %d\n", v.id)
				v.leader.Kill()
			case <-s.Context().Done():
				return context.Cause(s.Context())
			}
		}
		return nil
	}, task.Logger(slog.New(slog.DiscardHandler))) // the only crashes are those that run causes
}

// cluster supervises the members. They reach each other by name, so one that is
// restarted needs no introduction.
func cluster(victories chan<- victory) supervisor.Spec {
	names := make([]*machine.Name[Event], members)
	peers := make([]machine.Ref[Event], members)
	for id := range members {
		names[id] = machine.NewName[Event](fmt.Sprint("member ", id))
		peers[id] = names[id]
	}
	tree := supervisor.Spec{Label: "cluster", Tolerance: supervisor.Tolerance{Restarts: 3, Within: time.Second}}
	for id := range members {
		spec := NewMember(id, peers)
		spec.Label, spec.Name = fmt.Sprint("member ", id), names[id]
		spec.OnEnter = func(d *Member, m entry, from Role) step {
			if m.State() == Leader {
				select {
				case victories <- victory{id, d.Term, m.Process()}:
				default: // more than anyone is waiting for
				}
			}
			return d.enter(m, from)
		}
		// This stands in for a disk. A real member writes its Ballot before it sends.
		spec.OnStop = func(d *Member, _ context.Context, _ Role, _ error) { spec.Data = d.Recover() }
		child := machine.Supervised(spec.Label, func() machine.Spec[Role, Member, Event] { return spec })
		tree.Children = append(tree.Children, child)
	}
	return tree
}
