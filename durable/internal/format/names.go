package format

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"strings"
)

// Digest returns a token that stands for any text.
func Digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return base64.RawURLEncoding.EncodeToString(sum[:18])
}

// Token returns a name in a form that is safe in a NATS subject and as a file name.
func Token(name string) string {
	isSafe := func(c rune) bool {
		return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || c == '-' || c == '_'
	}
	if !strings.ContainsFunc(name, func(c rune) bool { return !isSafe(c) }) {
		return name
	}
	var b strings.Builder
	for _, c := range []byte(name) {
		if isSafe(rune(c)) {
			b.WriteByte(c)
		} else {
			fmt.Fprintf(&b, "=%02X", c)
		}
	}
	return b.String()
}

// Partition returns which of n partitions a key belongs to.
func Partition(key string, n int) int {
	sum := sha256.Sum256([]byte(key))
	return int(binary.BigEndian.Uint32(sum[28:]) % uint32(n))
}

// The classes of attachment.
const (
	ClassID      = "id"      // an id that has been spilled from its record
	ClassHistory = "history" // a part of a key's history
)
