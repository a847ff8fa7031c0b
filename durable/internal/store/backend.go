// Package store says what durable machines need from storage: what must be
// atomic, ordered and fenced. Its subpackages implement that on JetStream
// (natsstore, and embedded over it), on PostgreSQL (pgstore) and in memory
// (memstore), and storetest checks an implementation.
//
// A backend holds one namespace. For each kind of machine it stores:
//
//   - A record for each key. The backend indexes it by its [format.Summary].
//   - An inbox for each partition: the messages that wait for its keys.
//   - A claim for each partition, which says which host may commit.
//   - Attachments: small values that do not fit in a record.
//   - Dead letters.
//
// There are four rules.
//
//  1. Atomic. A [Write] is stored whole or not at all.
//  2. Ordered. Messages for one key are delivered in the order in which their
//     Writes were stored.
//  3. Fenced. A Write under a [Claim] is stored only if no later claim of that
//     partition has been made, and only if the record is still the one it read.
//  4. Truthful. A read that fails is an error, never "not found". If storage may
//     have lost what it acknowledged, every claim ends, so that hosts forget what
//     they have in memory.
//
// Times are nanoseconds since the Unix epoch. Byte slices that pass through the
// interface, in either direction, are never changed afterwards.
package store

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"log/slog"
	"strings"

	"github.com/heddle-go/heddle/durable/internal/format"
)

// A Backend is an open namespace. Its methods may be called from any goroutine.
//
// Read, Write and Poll take batches, which the host gathers, so a backend needs no
// queues of its own (but see [Queuer]). All methods give up after a bounded time
// without an answer.
type Backend interface {
	Info() Info

	// Read sets the results of each read. It sees every Write that had returned,
	// in any process, when it was called.
	Read(ctx context.Context, reads []*Read)

	// Write stores each write and sets its results. The failure of one does not
	// fail the others, unless storage itself fails. Writes that are in progress
	// together, in one call or several, are never for the same record.
	Write(ctx context.Context, writes []*Write)

	// Holder returns who last claimed a partition. It fails with format.ErrNewer if
	// that was a later release.
	Holder(ctx context.Context, kind string, partition int) (Holder, error)

	// Claim gives a partition to host, or fails with ErrConflict if last is no
	// longer its holder. From then on no Write under an earlier claim is stored.
	Claim(ctx context.Context, kind string, partition int, host string, last Holder) (Claim, error)

	// Poll finds out how far the claims' inboxes reach, for [Claim.CaughtUp].
	Poll(ctx context.Context, claims []Claim) error

	Catalog
	Archive
	Network

	// Close waits for the backend's goroutines, once Env.Life has ended.
	Close()
}

// An Opener opens a namespace, and creates it if need be. It gives up when ctx
// ends. The backend then works until env.Life ends.
type Opener func(ctx context.Context, cfg Config, env Env) (Backend, error)

// Config says which namespace to open. Zero is whatever it has, or the default.
type Config struct {
	Namespace            string
	Replicas, Partitions int
	Local                bool // storage is in this process, and no other can reach it
}

// Limits on Config.Partitions.
const (
	DefaultPartitions = 32
	MaxPartitions     = 256
)

// Env is what an engine gives its backend.
type Env struct {
	Life context.Context
	Fail func(error) // stops the engine, for a failure that will not pass
	Log  *slog.Logger

	// OnReply takes each reply whose address begins with Info.Address. It does not
	// block, and ignores a reply that it has had before.
	OnReply func(format.Reply)

	MaxBytes   int64 // see durable.MaxBytes
	AcceptLoss bool  // see durable.AcceptLoss
	MustExist  bool  // fail with ErrNoNamespace instead of creating one
}

// ErrNoNamespace is for opening, with Env.MustExist, a namespace that is not there.
var ErrNoNamespace = errors.New("durable: no such namespace")

// ErrDamaged is for opening, without Env.AcceptLoss, storage that has lost data.
var ErrDamaged = errors.New("durable: storage is damaged")

// Info describes an open namespace. It never changes.
type Info struct {
	ID         string // the same in every process, and unlike any other namespace's
	Partitions int    // of each kind; see format.Partition
	Limit      int    // on the size of an event or a machine; a stored value may be 64 KB larger
	Address    string // begins the addresses of this engine's calls; ends with "."

	// Exclusive says that every write goes through this Backend. Then a claim by an
	// unknown host is from an earlier run, and CaughtUp needs no Poll.
	Exclusive bool
}

// ErrConflict is for a write or claim whose condition did not hold. None of it has
// been stored. After any error that this file does not name, it may have been.
var ErrConflict = errors.New("durable: another writer came first")

// Unsent marks err as that of a write which was given up before it could be stored.
func Unsent(err error) error { return &unsentError{err} }

type unsentError struct{ error }

func (e *unsentError) Unwrap() error { return e.error }

// IsInDoubt reports whether a write that failed with err may have been stored.
func IsInDoubt(err error) bool {
	_, isUnsent := errors.AsType[*unsentError](err)
	return !isUnsent && !errors.Is(err, ErrConflict)
}

// ErrBusy is for a Write with a statement that met a lock. None of the Write has
// been stored, its claim goes on, and the host soon tries it again as it is.
var ErrBusy = errors.New("durable: a statement is waiting for a lock")

// A RejectedError is for a Write with a statement that can never succeed. None of
// the Write has been stored, and its claim goes on.
type RejectedError struct{ Err error }

func (e *RejectedError) Error() string { return e.Err.Error() }
func (e *RejectedError) Unwrap() error { return e.Err }

// A Holder is the stored claim of a partition.
type Holder struct {
	Host  string // empty if there is none, or it has let go
	Token uint64 // differs for each claim of the partition
}

// A Claim is one host's right to commit for one partition. It ends when another is
// made, and may end when a Write under it fails.
type Claim interface {
	// Follow gives deliver the messages that no Write has consumed, and then new
	// ones as they come. It is called once. It calls deliver from its own goroutine,
	// and reads only a bounded amount ahead while that blocks.
	//
	// Follow rides out failures to read. It returns when ctx ends; with ErrConflict,
	// within a few seconds, when the claim has ended; and with format.ErrNewer at a
	// message that only a later release can read.
	Follow(ctx context.Context, deliver func([]Delivery)) error

	// CaughtUp waits until deliver has returned for every message that was stored
	// before the latest successful Poll of this claim began.
	CaughtUp(ctx context.Context) error

	// Due calls wake for each key whose Summary.Wake is after from and not after to,
	// and returns a time after to that no other Wake is before. It may repeat a key, or
	// name one whose Wake has just changed. wake may block.
	Due(ctx context.Context, from, to int64, wake func(key string)) (next int64, err error)

	// WithTasks calls found, which may block, for each key with Summary.Tasks.
	WithTasks(ctx context.Context, found func(key string)) error

	// Removable reports whether a Write may now remove the key's record, which has
	// no machine. A backend that needs the record a little longer says no.
	Removable(key string, tag Tag) bool

	// Release ends the claim and frees its resources. It is called once, after
	// Follow has returned. Unless ctx ends first, it tidies up and clears the holder.
	Release(ctx context.Context)
}

// A Delivery is a message that has been read from an inbox.
type Delivery struct {
	Position format.Position // unique in the partition, and not zero
	Stored   int64           // when, by storage's clock
	Data     []byte
}

// A Tag identifies the stored version of a record, for the Write that replaces it.
type Tag struct {
	Version uint64 // zero if nothing is stored; otherwise the backend's own

	// Cursor is for a backend that does not remove messages in the Write that
	// consumes them, and so may deliver them again under a later claim. It is the
	// position of the last that the record reflects. Other backends leave it zero.
	Cursor format.Position
}

// Covers reports whether the message at p has already taken effect.
func (t Tag) Covers(p format.Position) bool { return !t.Cursor.Before(p) }

// A Read asks for a record, or for an attachment.
type Read struct {
	Kind       string
	Key        string
	Attachment AttachmentName // if not zero, it is read instead of Key's record
	Claim      Claim          // if the reader holds the key's partition

	// Results.
	Data []byte // nil if there is none; a record is in the current format, or a later one
	Tag  Tag
	Err  error
}

// A Write is all that must be stored as one. Without a Claim it has only Messages
// and Discard, and depends on nothing but Discard.
type Write struct {
	Claim Claim
	Kind  string // of the Claim, and of all but Messages

	// The record of Key. If Record is nil and Remove is false, it stays as it is.
	Key     string
	Prev    Tag            // from the Read or Write before
	Was     format.Summary // of the record that is replaced
	Record  []byte
	Summary format.Summary
	Remove  bool

	// Consumed are the messages for Key that have been handled, in order. If the
	// record is not written they had no effect, and may be delivered again.
	Consumed []format.Position

	Attachments []Attachment // no two with one name
	DeadLetters []DeadLetter
	Messages    []Message // for any kinds

	// Discard is the ID of a dead letter to remove. If it is gone, the Write fails
	// with ErrConflict.
	Discard string

	// Replies are sent, as by [Network.Reply], once the Write is stored. If this
	// process dies first, the next claim's holder sends them, though a backend may
	// keep only format.Keepable of them for that.
	Replies []format.Reply

	// Statements run in the same transaction: see [Transactor].
	Statements []format.Statement

	// Results.
	Tag Tag // of the record, if it was written or removed
	Err error
}

// A Message is an encoded format.Message on its way to a key.
type Message struct {
	Kind, Key string
	Data      []byte
}

// An AttachmentName is unique within a kind. Both parts are tokens: they have only
// letters, digits, '-' and '_'.
type AttachmentName struct {
	Class string // format.ClassID or format.ClassHistory
	Name  string
}

// An Attachment replaces whatever has its name.
type Attachment struct {
	AttachmentName
	Data    []byte // nil removes it
	Expires int64  // if not 0, it is removed some time after this
}

// A DeadLetter is an encoded format.DeadLetter.
type DeadLetter struct {
	ID   string // a token, unique within its kind
	Data []byte
}

// A Catalog answers questions about many keys. It needs no host, and sees every
// Write that had returned when the question was asked. It ignores records that
// have no machine. An error ends a sequence.
type Catalog interface {
	// Kinds returns, sorted, the kinds that have anything stored. It may include
	// others that have been hosted.
	Kinds(ctx context.Context) ([]string, error)

	// Keys yields once each key that has a machine throughout.
	Keys(ctx context.Context, kind string) iter.Seq2[string, error]

	// Find yields the records that match q, in the order of their Places, using
	// bounded memory. A machine that changes state meanwhile may be missed or
	// yielded again, but the sequence ends.
	Find(ctx context.Context, kind string, q Query) iter.Seq2[Found, error]

	// Count returns how many machines each group has, if it has any.
	Count(ctx context.Context, kind string) (map[format.Group]int, error)

	// DeadLetters yields those that were there when it began, oldest first.
	DeadLetters(ctx context.Context, kind string) iter.Seq2[DeadLetter, error]

	// DeadLetter returns the Data of one, or nil.
	DeadLetter(ctx context.Context, kind, id string) ([]byte, error)

	// Backlog returns how many messages wait, and when the oldest was stored. It may
	// include some that another process has consumed in the last few seconds, and
	// may estimate a large number.
	Backlog(ctx context.Context, kind string) (messages int, oldest int64, err error)
}

// A Query selects machines.
type Query struct {
	Match         func(format.Group) bool // nil matches every group
	EnteredBefore int64                   // if not 0
	After         Place                   // if not zero
}

// A Place orders machines: by Entered, and then by the bytes of Digest.
type Place struct {
	Entered int64
	Digest  string // format.Digest of the key
}

// Compare returns -1, 0 or +1 as p comes before q, is q, or comes after it.
func (p Place) Compare(q Place) int {
	return cmp.Or(cmp.Compare(p.Entered, q.Entered), strings.Compare(p.Digest, q.Digest))
}

// Found is a record that matched a Query.
type Found struct {
	Place Place
	Data  []byte
}

// An Archive copies a whole namespace out and in.
type Archive interface {
	// Export calls put for everything that the namespace held at one moment during
	// the call, apart from claims and consumed messages. Each key's messages, and
	// each kind's dead letters, come in order. Hosts go on meanwhile, however slow
	// put is.
	Export(ctx context.Context, put func(Item) error) error

	// Import stores items in a namespace that is empty apart from claims, or fails
	// with ErrNotEmpty. After an error, the items' included, none of them remains.
	// Hosts that are running do not see a part of them: their claims end.
	Import(ctx context.Context, items iter.Seq2[Item, error]) error
}

// ErrNotEmpty is for an Import into a namespace that is in use.
var ErrNotEmpty = errors.New("durable: the namespace is not empty")

// An Item is one stored thing, in a form that does not depend on the backend.
type Item struct {
	Type ItemType
	Kind string
	Key  string // of a record or message

	// Name is the ID of a dead letter, or the Name of an attachment.
	Class, Name string

	// Time is when a message was stored, or when an attachment expires.
	Time int64

	Data []byte // format.Summarize gives the Summary of a record
}

// An ItemType says what an Item is.
type ItemType byte

// The values appear in backup files.
const (
	RecordItem     ItemType = 'r'
	MessageItem    ItemType = 'm'
	AttachmentItem ItemType = 'a'
	DeadLetterItem ItemType = 'd'
)

// A Network carries what is not stored between the processes of a namespace.
// Callbacks must not block.
type Network interface {
	// Reply sends r to the engine whose Info.Address begins r.To, which may be this
	// one. It is lost if that engine is gone or cut off.
	Reply(r format.Reply)

	// Announce sends a host's heartbeat, of under 4 KB, to all who listen for its
	// kind. It does not wait. A heartbeat may be lost, or overtaken by its host's
	// next. Announce reports false if this process is cut off, and so hears nothing.
	Announce(kind, host string, heartbeat []byte) (connected bool)

	// Listen gives hear the heartbeats of kind, perhaps with this process's own,
	// until stop is called.
	Listen(kind string, hear func(heartbeat []byte)) (stop func(), err error)

	// Watch calls changed after each Write of the key's record that is stored after
	// Watch returns, until stop is called. One call may stand for several Writes,
	// and there may be calls for none.
	Watch(ctx context.Context, kind, key string, changed func()) (stop func(), err error)
}

// A Queuer is a Backend that gathers writes itself. The host hands it each at once,
// since two queues in a row would only make the batches smaller.
type Queuer interface {
	// Queue begins to store w, behind all that have been queued. When it has set the
	// results it calls done, which must not block, with w.Err. If ctx ends before w's
	// turn, that error is marked [Unsent].
	Queue(ctx context.Context, w *Write, done func(error))
}

// A Transactor is a Backend that shares a database with the program. It alone is
// given Write.Statements.
type Transactor interface {
	// SendInTx stores m if and only if tx commits. The message takes its place in
	// the inbox then.
	SendInTx(ctx context.Context, tx any, m Message) error
}

type txKey struct{}

// WithTx returns a context whose sends go to [Transactor.SendInTx].
func WithTx(ctx context.Context, tx any) context.Context {
	return context.WithValue(ctx, txKey{}, tx)
}

// TxOf returns what WithTx was given, or nil.
func TxOf(ctx context.Context) any { return ctx.Value(txKey{}) }
