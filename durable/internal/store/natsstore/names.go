package natsstore

import (
	"net/url"
	"strconv"
	"strings"

	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/durable/internal/store"
)

// The classes of subject, apart from those of attachments. A class is the token
// after the namespace.
const (
	classInbox     = "in"
	classRecord    = "rec"
	classClaim     = "claim"
	classDead      = "dead"
	classDirectory = "index"
	classPage      = "page"
)

// names builds the subjects of one namespace.
type names struct {
	stream string
	stored string // the prefix of the stream's subjects
	live   string // the prefix under which the server repeats them, and hosts talk
}

func newNames(namespace string) names {
	token := format.Token(namespace)
	return names{stream: StreamName(namespace), stored: "heddle." + token + ".", live: "heddle-live." + token + "."}
}

// StreamPrefix begins the name of every namespace's stream.
const StreamPrefix = "HEDDLE_"

// StreamName returns the name of a namespace's stream.
func StreamName(namespace string) string { return StreamPrefix + format.Token(namespace) }

// of returns the subject of a class and kind that ends with rest, which may have
// wildcards.
func (n names) of(class, kind, rest string) string {
	return n.stored + class + "." + format.Token(kind) + "." + rest
}

// everything returns the filter for a whole class.
func (n names) everything(class string) string { return n.stored + class + ".>" }

func (n names) anchor() string    { return n.stored + "anchor" }
func (n names) probe() string     { return n.stored + "probe" }
func (n names) importing() string { return n.stored + "restoring" }

func (n names) hosts(kind string) string { return n.live + "hosts." + format.Token(kind) }

// repeated returns the subject on which the server repeats what subject stores.
func (n names) repeated(subject string) string { return n.live + subject[len(n.stored):] }

// split returns the parts of a stored subject. For one that has no kind, it
// returns only the class.
func (n names) split(subject string) (class, kind, rest string) {
	class, rest, _ = strings.Cut(strings.TrimPrefix(subject, n.stored), ".")
	token, rest, _ := strings.Cut(rest, ".")
	kind, _ = url.PathUnescape(strings.ReplaceAll(token, "=", "%")) // the inverse of format.Token
	return class, kind, rest
}

// A partition has the subjects of one share of a kind's keys.
type partition struct {
	kind                    string
	claim, inbox, directory string
	records, pages          string // prefixes, for a key's digest and a page's number
}

func (s *Store) partition(kind string, number int) partition {
	p := strconv.Itoa(number)
	return partition{
		kind:      kind,
		claim:     s.names.of(classClaim, kind, p),
		inbox:     s.names.of(classInbox, kind, p),
		directory: s.names.of(classDirectory, kind, p),
		records:   s.names.of(classRecord, kind, p+"."),
		pages:     s.names.of(classPage, kind, p+"."),
	}
}

func (p *partition) page(id uint64) string { return p.pages + strconv.FormatUint(id, 10) }

func (s *Store) partitionToken(key string) string {
	return strconv.Itoa(format.Partition(key, s.info.Partitions))
}

func (s *Store) inboxSubject(kind, key string) string {
	return s.names.of(classInbox, kind, s.partitionToken(key))
}

func (s *Store) recordSubject(kind, key string) string {
	return s.names.of(classRecord, kind, s.partitionToken(key)+"."+format.Digest(key))
}

func (s *Store) attachmentSubject(kind string, a store.AttachmentName) string {
	return s.names.of(a.Class, kind, a.Name)
}

// lastToken returns what follows the last dot: a key's digest, or a dead letter's ID.
func lastToken(subject string) string { return subject[strings.LastIndexByte(subject, '.')+1:] }
