package inspect

import (
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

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
	Instance string         `json:"instance"` // differs from one run of the program to the next
	Time     time.Time      `json:"time"`
	Writes   bool           `json:"writes"`
	Counts   map[string]int `json:"counts"` // by kind
	Troubled int            `json:"troubled"`
	Trouble  []alert        `json:"trouble"`
	Labels   []tally        `json:"labels"`
	Topics   []topicInfo    `json:"topics,omitempty"`
	Fleets   []*node        `json:"fleets,omitempty"`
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
	Keyed      *tally          `json:"keyed,omitempty"`
	Fleet      *fleetInfo      `json:"fleet,omitempty"`
	Durable    *durableInfo    `json:"durable,omitempty"`
	Supervisor *supervisorInfo `json:"supervisor,omitempty"`
	Child      *childInfo      `json:"child,omitempty"`
	Worker     *workerInfo     `json:"worker,omitempty"`
	Group      *tally          `json:"group,omitempty"`

	Path     []ref   `json:"path,omitempty"` // outside the tree: the nearest ancestors, outermost first
	Children []*node `json:"children,omitempty"`
	Omitted  int     `json:"omitted,omitempty"` // children left out
}

type ref struct {
	ID    string  `json:"id"`
	Kind  kind    `json:"kind"`
	Label string  `json:"label"`
	Key   *string `json:"key,omitempty"` // of a machine in a Keyed
}

// name is the label, with the key unless the label ends in that, as "room-7" does in "7".
func (r ref) name() string {
	if r.Key == nil {
		return r.Label
	}
	before, endsInKey := strings.CutSuffix(r.Label, *r.Key)
	last, _ := utf8.DecodeLastRuneInString(before)
	if endsInKey && !unicode.IsLetter(last) && !unicode.IsDigit(last) {
		return r.Label
	}
	return r.Label + " " + *r.Key
}

type trouble struct {
	Kind   string    `json:"kind"`
	Detail string    `json:"detail"`
	At     *function `json:"at,omitempty"` // the user's innermost frame, for what hangs

	rank     rank
	distance int    // how many waits it is from what is to blame
	cause    string // troubles with different causes get an alert each
}

// An alert is one trouble, and stands for others of its kind, label and cause.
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
	Cancelled    bool              `json:"cancelled"`
	Waits        []waitInfo        `json:"waits,omitempty"`
	WaiterCount  int               `json:"waiterCount,omitempty"`
	Waiters      []waitInfo        `json:"waiters,omitempty"`
	Subscription *subscriptionInfo `json:"subscription,omitempty"`
}

type subscriptionInfo struct {
	Topic  string `json:"topic"`
	Buffer int    `json:"buffer"`
	Lag    uint64 `json:"lag"`
	Missed uint64 `json:"missed"`
}

type topicInfo struct {
	ID          string `json:"id"`
	Label       string `json:"label"`
	Buffer      int    `json:"buffer"`
	Published   uint64 `json:"published"`
	Closed      bool   `json:"closed"`
	Subscribers int    `json:"subscribers"`
	Lag         uint64 `json:"lag"`    // of the slowest
	Missed      uint64 `json:"missed"` // by them all
	Slowest     *ref   `json:"slowest,omitempty"`
}

type stateInfo struct {
	State     string   `json:"state"`
	StatePath []string `json:"statePath,omitempty"` // for a nested state: the names that State joins
}

type typeCount struct {
	Type  string `json:"type"`
	Count int    `json:"count"`
}

type machineInfo struct {
	stateInfo
	Phase          string      `json:"phase"`
	Reason         string      `json:"reason,omitempty"`
	Busy           bool        `json:"busy"`
	Suspended      bool        `json:"suspended"`
	Callbacks      uint64      `json:"callbacks"`
	Mailbox        int         `json:"mailbox"`
	Capacity       int         `json:"capacity"`
	Blocked        int         `json:"blocked"`
	Calls          int         `json:"calls"`
	Postponed      int         `json:"postponed"`
	PostponedFor   seconds     `json:"postponedFor,omitempty"`
	PostponedTypes []typeCount `json:"postponedTypes,omitempty"`
	Ending         int         `json:"ending"`
	TimerTypes     []typeCount `json:"timerTypes,omitempty"`
	TimerCount     int         `json:"timerCount"`
	Timers         []timer     `json:"timers,omitempty"`
	Waits          []waitInfo  `json:"waits,omitempty"`
	WaiterCount    int         `json:"waiterCount,omitempty"`
	Waiters        []waitInfo  `json:"waiters,omitempty"`
}

type timer struct {
	Kind  string  `json:"kind"`
	Name  string  `json:"name,omitempty"`
	Event string  `json:"event,omitempty"`
	In    seconds `json:"in"`
}

type waitInfo struct {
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
	ID        string `json:"id"` // for the parameter "in"
	Kind      kind   `json:"kind"`
	Label     string `json:"label"`
	Count     int    `json:"count"`
	Troubled  int    `json:"troubled"`
	Mailbox   int    `json:"mailbox"`
	Postponed int    `json:"postponed"`
	stateCounts
}

type stateCounts struct {
	States      []stateCount `json:"states,omitempty"`      // the commonest first
	OtherStates int          `json:"otherStates,omitempty"` // machines in states beyond maxStates
}

type stateCount struct {
	stateInfo
	Count int `json:"count"`
}

type results struct {
	Within  string  `json:"within,omitempty"` // the label of the tally that was searched
	Total   int     `json:"total"`
	Matches []*node `json:"matches"`
}

type selection struct {
	*node
	Follow string `json:"follow,omitempty"` // for the parameter of that name
	history
	Data      string `json:"data,omitempty"`
	DataError string `json:"dataError,omitempty"`

	// For a fleet.
	Keys         *keyList         `json:"keys,omitempty"`
	DeadLetters  []deadLetterInfo `json:"deadLetters,omitempty"`
	States       []string         `json:"states,omitempty"`
	HistoryError string           `json:"historyError,omitempty"`
}

type history struct {
	Transitions []transition `json:"transitions,omitempty"` // oldest first
	Edges       []edge       `json:"edges,omitempty"`
	Nesting     []nesting    `json:"nesting,omitempty"`
}

// A nesting gives a nested state's own name and its parent.
type nesting struct {
	State  string `json:"state"`
	Name   string `json:"name"`
	Parent string `json:"parent"`
}

type transition struct {
	From    string   `json:"from"`
	To      string   `json:"to"`
	Event   string   `json:"event,omitempty"`
	Payload string   `json:"payload,omitempty"`
	Note    string   `json:"note,omitempty"`
	Created bool     `json:"created,omitempty"` // it is a durable machine's first step, and has no From
	Ago     *seconds `json:"ago,omitempty"`
}

type edge struct {
	From   string   `json:"from"`
	To     string   `json:"to"`
	Events []string `json:"events,omitempty"`
	Count  int      `json:"count"`
}

type fleetInfo struct {
	Count int `json:"count"`
	stateCounts
	Backlog     int        `json:"backlog"`
	BacklogAge  seconds    `json:"backlogAge"`
	Hosts       []hostInfo `json:"hosts"`
	DeadLetters int        `json:"deadLetters"`
	Error       string     `json:"error,omitempty"` // why the rest is out of date
}

type hostInfo struct {
	ID         string `json:"id"`
	Partitions int    `json:"partitions"`
	Local      bool   `json:"local"`
	Alive      bool   `json:"alive"`
}

type keyList struct {
	Matches []keyInfo `json:"matches"`
	More    bool      `json:"more"`
	Error   string    `json:"error,omitempty"`
}

type keyInfo struct {
	Key string `json:"key"`
	stateInfo
	Age *seconds `json:"age,omitempty"`
}

type durableInfo struct {
	Key   string `json:"key"`
	Error string `json:"error,omitempty"` // why there is nothing else
	stateInfo
	Final          bool           `json:"final"`
	Reason         string         `json:"reason,omitempty"`
	Revision       string         `json:"revision"` // a string, since JavaScript's numbers have 53 bits
	Age            *seconds       `json:"age,omitempty"`
	Created        *seconds       `json:"created,omitempty"` // ago
	Updated        *seconds       `json:"updated,omitempty"` // ago
	TimerCount     int            `json:"timerCount"`
	Timers         []timer        `json:"timers,omitempty"`
	ActivityCount  int            `json:"activityCount"`
	Activities     []activityInfo `json:"activities,omitempty"`
	PostponedTypes []typeCount    `json:"postponedTypes,omitempty"`
}

// An activityInfo may also be of a plain task, which has no attempts.
type activityInfo struct {
	Name      string  `json:"name"`
	Attempts  int     `json:"attempts"`
	LastError string  `json:"lastError,omitempty"`
	NextIn    seconds `json:"nextIn,omitempty"`
}

type deadLetterInfo struct {
	ID      string   `json:"id"`
	Key     string   `json:"key"`
	Event   string   `json:"event"`
	Payload string   `json:"payload,omitempty"`
	Error   string   `json:"error"`
	Ago     *seconds `json:"ago,omitempty"`
}

// stacks is stack.json.
type stacks struct {
	Goroutines []stack `json:"goroutines"`
	Note       string  `json:"note,omitempty"` // why there are none
}

type stack struct {
	State  string  `json:"state"`            // the runtime's word for it, such as "sync.Mutex.Lock"
	Frames []frame `json:"frames"`           // from the user's innermost outwards
	Inside string  `json:"inside,omitempty"` // the function that the first of those has called
	Inner  []frame `json:"inner,omitempty"`  // the frames within that, the innermost first
}

type frame struct {
	function
	User         bool `json:"user"` // it is neither Heddle's nor the standard library's
	inMainModule bool
}
