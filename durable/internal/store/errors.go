package store

import (
	"errors"
	"fmt"
	"slices"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// ErrConflict is for a Unit whose Fence or expected sequence number did not
// hold. None of it has been stored.
var ErrConflict = errors.New("durable: another writer came first")

// The server's error codes.
const (
	codeAccountFull    = 10002
	codeNoPeers        = 10005
	codeUnavailable    = 10008
	codeNotLeader      = 10009
	codeServerFull     = 10023
	codeStorageFull    = 10047
	codeNameInUse      = 10058
	codeWrongSequence  = 10071
	codeOffline        = 10118
	codeSubjectBusy    = 10164 // an earlier write to a subject that is checked is still being replicated
	codeIncomplete     = 10176
	codeTooManyBatches = 10210
)

func hasCode(err error, codes ...jetstream.ErrorCode) bool {
	api, ok := errors.AsType[*jetstream.APIError](err)
	return ok && slices.Contains(codes, api.ErrorCode)
}

// refused reports whether err proves that a write was not stored, for a reason
// that may pass.
func refused(err error) bool {
	return errors.Is(err, nats.ErrNoResponders) || hasCode(err, codeSubjectBusy, codeTooManyBatches, codeIncomplete)
}

// explain says what the server's more cryptic errors mean here.
func explain(err error) error {
	switch {
	case err == nil:
	case hasCode(err, codeWrongSequence):
		return ErrConflict
	case hasCode(err, codeAccountFull, codeServerFull, codeStorageFull):
		return fmt.Errorf("JetStream's storage is full: %w", err)
	case hasCode(err, codeIncomplete):
		return fmt.Errorf("JetStream could not stage a write, as happens when its disk is full: %w", err)
	case hasCode(err, codeNoPeers):
		return fmt.Errorf("too few servers for the stream's Replicas: %w", err)
	}
	return err
}
