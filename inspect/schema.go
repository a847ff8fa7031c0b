package inspect

import "time"

// These types are tree.json. Adding a field keeps the version; changing or
// removing one does not. docs/inspect.md describes them.
const schemaVersion = 1

// seconds is a duration in JSON.
type seconds float64

func inSeconds(d time.Duration) seconds { return seconds(max(d, 0).Milliseconds()) / 1000 }

func (s seconds) String() string { return brief(time.Duration(s * seconds(time.Second))) }

// brief prints d to about three figures.
func brief(d time.Duration) string {
	unit := time.Millisecond
	if d >= time.Minute {
		unit = time.Second
	} else if d >= time.Second {
		unit = 100 * time.Millisecond
	}
	return max(d, 0).Round(unit).String()
}

type document struct {
	Version  int            `json:"version"`
	Time     time.Time      `json:"time"`
	Counts   map[string]int `json:"counts"` // by kind
	Troubled int            `json:"troubled"`
	Trouble  []alert        `json:"trouble"`
	Labels   []tally        `json:"labels"`
	Root     *node          `json:"root"`
	Search   *results       `json:"search,omitempty"`
	Selected *selection     `json:"selected,omitempty"`
}

type node struct {
	ref
	Age      *seconds  `json:"age,omitempty"` // of a task, or of a machine's state
	Summary  string    `json:"summary,omitempty"`
	Trouble  []trouble `json:"trouble,omitempty"`
	Troubled int       `json:"troubled,omitempty"` // nodes with trouble, from here down

	Func       *function       `json:"func,omitempty"` // a task's, or a machine's OnEvent
	Scope      *scopeInfo      `json:"scope,omitempty"`
	Task       *taskInfo       `json:"task,omitempty"`
	Machine    *machineInfo    `json:"machine,omitempty"`
	Supervisor *supervisorInfo `json:"supervisor,omitempty"`
	Child      *childInfo      `json:"child,omitempty"`
	Worker     *workerInfo     `json:"worker,omitempty"`
	Group      *tally          `json:"group,omitempty"`

	Path     []ref   `json:"path,omitempty"` // outside the tree: the nearest ancestors, outermost first
	Children []*node `json:"children,omitempty"`
	Omitted  int     `json:"omitted,omitempty"` // children left out
}

type ref struct {
	ID    string `json:"id"`
	Kind  kind   `json:"kind"`
	Label string `json:"label"`
}

type trouble struct {
	Kind   string `json:"kind"`
	Detail string `json:"detail"`
	rank   int    // the higher, the nearer to a cause
}

// An alert is one trouble, and stands for others of its kind and label.
type alert struct {
	trouble
	Node  ref   `json:"node"`
	Path  []ref `json:"path,omitempty"`
	Count int   `json:"count"`
}

type function struct {
	Name string `json:"name"`
	File string `json:"file,omitempty"`
	Line int    `json:"line,omitempty"`
}

type scopeInfo struct {
	Running int    `json:"running"`
	Queued  int    `json:"queued"`
	Limit   int    `json:"limit"`
	Ending  bool   `json:"ending"`
	Cause   string `json:"cause,omitempty"`
	Error   string `json:"error,omitempty"`
}

type taskInfo struct {
	Cancelled bool `json:"cancelled"`
}

type machineInfo struct {
	State        string  `json:"state"`
	Phase        string  `json:"phase"`
	Reason       string  `json:"reason,omitempty"`
	Busy         bool    `json:"busy"`
	Suspended    bool    `json:"suspended"`
	Callbacks    uint64  `json:"callbacks"`
	Mailbox      int     `json:"mailbox"`
	Capacity     int     `json:"capacity"`
	Blocked      int     `json:"blocked"`
	Calls        int     `json:"calls"`
	Postponed    int     `json:"postponed"`
	PostponedFor seconds `json:"postponedFor,omitempty"`
	TimerCount   int     `json:"timerCount"`
	Timers       []timer `json:"timers,omitempty"`
	Waits        []wait  `json:"waits,omitempty"`
	WaiterCount  int     `json:"waiterCount,omitempty"`
	Waiters      []wait  `json:"waiters,omitempty"`
}

type timer struct {
	Kind string  `json:"kind"`
	Name string  `json:"name,omitempty"`
	In   seconds `json:"in"`
}

type wait struct {
	Op string `json:"op"`
	ref
}

type supervisorInfo struct {
	Strategy  string `json:"strategy"`
	Restarts  int    `json:"restarts"`
	Stopping  bool   `json:"stopping"`
	LastError string `json:"lastError,omitempty"`
}

type childInfo struct {
	ID          string   `json:"id"`
	Running     bool     `json:"running"`
	Restarts    int      `json:"restarts"`
	LastRestart *seconds `json:"lastRestart,omitempty"` // ago
	LastError   string   `json:"lastError,omitempty"`
}

type workerInfo struct {
	Spare   bool    `json:"spare"`
	Queue   int     `json:"queue"`
	Busy    float64 `json:"busy"` // from 0 to 1
	Rescues uint64  `json:"rescues"`
}

// A tally sums up nodes of one kind with like labels.
type tally struct {
	Kind      kind         `json:"kind"`
	Label     string       `json:"label"`
	Count     int          `json:"count"`
	Troubled  int          `json:"troubled"`
	Mailbox   int          `json:"mailbox"`
	Postponed int          `json:"postponed"`
	States    []stateCount `json:"states,omitempty"` // the commonest
}

type stateCount struct {
	State string `json:"state"`
	Count int    `json:"count"`
}

type results struct {
	Total   int     `json:"total"`
	Matches []*node `json:"matches"`
}

type selection struct {
	*node
	Transitions []transition `json:"transitions,omitempty"` // oldest first
	Edges       []edge       `json:"edges,omitempty"`
	Data        string       `json:"data,omitempty"`
	DataError   string       `json:"dataError,omitempty"`
}

type transition struct {
	From    string   `json:"from"`
	To      string   `json:"to"`
	Event   string   `json:"event,omitempty"`
	Payload string   `json:"payload,omitempty"`
	Ago     *seconds `json:"ago,omitempty"`
}

type edge struct {
	From   string   `json:"from"`
	To     string   `json:"to"`
	Events []string `json:"events,omitempty"`
	Count  int      `json:"count"`
}
