package natsstore

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/heddle-go/heddle/durable/internal/store"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

var (
	errNoAnswer   = errors.New("no answer from JetStream")
	errStale      = errors.New("JetStream answered from a replica that is behind")
	errUnreadable = errors.New("the JetStream server cannot read its files (is it out of file descriptors?)")
	errImporting  = errors.New("the namespace is being restored; if that was interrupted, restore it again")
)

// The server's error codes.
const (
	codeAccountFull      = 10002
	codeNoPeers          = 10005
	codeUnavailable      = 10008
	codeNotLeader        = 10009
	codeServerFull       = 10023
	codeStorageFull      = 10047
	codeNameInUse        = 10058
	codeWrongSequence    = 10071
	codeNotClustered     = 10074
	codeStoreFailed      = 10077
	codeMaxBytesRequired = 10113
	codeOffline          = 10118
	codeSubjectBusy      = 10164 // an earlier write to a subject that is checked is still being replicated
	codeIncomplete       = 10176
	codeTooManyBatches   = 10210
)

func hasCode(err error, codes ...jetstream.ErrorCode) bool {
	api, ok := errors.AsType[*jetstream.APIError](err)
	return ok && slices.Contains(codes, api.ErrorCode)
}

// isRefusal reports whether err proves that a write was not stored, for a reason
// that may soon pass.
func isRefusal(err error) bool {
	return errors.Is(err, nats.ErrNoResponders) || hasCode(err, codeSubjectBusy, codeTooManyBatches, codeIncomplete)
}

// isFull reports whether a write was refused for want of room.
func isFull(err error) bool {
	if hasCode(err, codeStoreFailed) {
		return strings.Contains(err.Error(), "maximum bytes")
	}
	return hasCode(err, codeAccountFull, codeServerFull, codeStorageFull)
}

// isTransient reports whether a read may succeed if it is repeated, as it will
// after an election.
func isTransient(err error) bool {
	return err == errNoAnswer || err == errStale || errors.Is(err, nats.ErrNoResponders) ||
		hasCode(err, codeUnavailable, codeNotLeader, codeOffline, codeNoPeers, codeNameInUse, codeSubjectBusy)
}

// explain says what the server's more cryptic errors mean here.
func explain(err error) error {
	switch {
	case err == nil:
		return nil
	case hasCode(err, codeWrongSequence):
		return store.ErrConflict
	case isFull(err):
		return fmt.Errorf("JetStream's storage is full: %w", err)
	case hasCode(err, codeIncomplete):
		return fmt.Errorf("JetStream could not stage a write, as happens when its disk is full: %w", err)
	case hasCode(err, codeNoPeers, codeNotClustered):
		return fmt.Errorf("too few servers for the stream's Replicas: %w", err)
	}
	return err
}
