package format

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"strconv"
	"strings"
)

// Digest returns a subject token that stands for any text.
func Digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return base64.RawURLEncoding.EncodeToString(sum[:18])
}

// Token returns a name as one subject token, which is also a file name.
func Token(name string) string {
	var b strings.Builder
	for _, c := range []byte(name) {
		if 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || c == '-' || c == '_' {
			b.WriteByte(c)
		} else {
			fmt.Fprintf(&b, "=%02X", c)
		}
	}
	return b.String()
}

// A Space is a namespace.
type Space struct {
	Name       string
	Partitions int
}

// Stream returns the name of the stream.
func (s Space) Stream() string { return "HEDDLE_" + Token(s.Name) }

// Stored returns the prefix of the stream's subjects.
func (s Space) Stored() string { return "heddle." + Token(s.Name) + "." }

// Live returns the prefix of the subjects that are not stored.
func (s Space) Live() string { return "heddle-live." + Token(s.Name) + "." }

// Kind returns the subjects of one kind of machine.
func (s Space) Kind(name string) Subjects {
	return Subjects{s.Stored(), s.Live(), "." + Token(name) + ".", s.Partitions}
}

// Subjects names the messages of one kind. A parameter that is a token may be "*".
type Subjects struct {
	stored, live, kind string
	partitions         int
}

func (s Subjects) of(class string, p int) string { return s.stored + class + s.kind + strconv.Itoa(p) }

// Partition returns the one that key belongs to.
func (s Subjects) Partition(key string) int {
	sum := sha256.Sum256([]byte(key))
	return int(binary.BigEndian.Uint32(sum[28:]) % uint32(s.partitions))
}

func (s Subjects) Inbox(p int) string                { return s.of("in", p) }
func (s Subjects) Claim(p int) string                { return s.of("claim", p) }
func (s Subjects) Record(p int, token string) string { return s.of("rec", p) + "." + token }
func (s Subjects) Tasks(p int, token string) string  { return s.of("tasks", p) + "." + token }
func (s Subjects) Wake(p int, token string) string   { return s.of("wake", p) + "." + token }
func (s Subjects) Dead(token string) string          { return s.stored + "dead" + s.kind + token }

// ID returns the subject of a spilled id, given the digests of key and id.
func (s Subjects) ID(key, id string) string { return s.stored + "id" + s.kind + Digest(key+id) }

// Arrivals returns the subject on which the server repeats what an inbox stores.
func (s Subjects) Arrivals(p int) string { return s.live + "in" + s.kind + strconv.Itoa(p) }

// Hosts returns the subject on which hosts show that they are alive.
func (s Subjects) Hosts() string { return s.live + "hosts" + strings.TrimSuffix(s.kind, ".") }
