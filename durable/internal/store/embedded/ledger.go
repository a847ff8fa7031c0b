package embedded

import (
	"fmt"
	"hash/maphash"
	"os"
	"path/filepath"
	"sync"

	"github.com/heddle-go/heddle/durable/internal/store/natsstore"
)

// A ledger is the file heddle.STREAM.acked, which tells damage from the work of a crash.
// It has two numbers. Each may be lower than the truth, and is never higher:
//
//   - The highest sequence number acknowledged. It shows that the end is missing.
//   - The sum of the records' sequence numbers. It shows that a block is missing from the
//     middle, which leaves some records gone or older. The gap alone does not, since the
//     server itself removes a block when all its messages have been replaced.
type ledger struct {
	file *os.File

	mu  sync.Mutex
	sum int64 // guarded by mu
}

const (
	ledgerPrefix = "heddle."
	ledgerSuffix = ".acked"
	ledgerLine   = 21 // bytes
)

func ledgerFile(dir, stream string) string {
	return filepath.Join(dir, ledgerPrefix+stream+ledgerSuffix)
}

// readLedger returns zero for a number that is not there.
func readLedger(dir, stream string) (acked uint64, sum int64, err error) {
	text, err := readIfExists(ledgerFile(dir, stream))
	_, _ = fmt.Sscan(string(text), &acked, &sum)
	return acked, sum, err
}

func openLedger(dir, stream string) (*ledger, error) {
	acked, sum, err := readLedger(dir, stream)
	if err != nil {
		return nil, err
	}
	file, err := os.OpenFile(ledgerFile(dir, stream), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	l := &ledger{file: file, sum: sum}
	l.noteAck(acked) // so that there is no hole before the second line
	return l, nil
}

// noteAck ignores an error, which only leaves the number lower.
func (l *ledger) noteAck(seq uint64) { _, _ = l.file.WriteAt(fmt.Appendf(nil, "%20d\n", seq), 0) }

// add changes the sum. If that falls, it is on disk when add returns.
func (l *ledger) add(change int64) error {
	if change == 0 {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.sum += change
	_, err := l.file.WriteAt(fmt.Appendf(nil, "%20d\n", l.sum), ledgerLine)
	if err != nil || change > 0 {
		return err
	}
	return l.file.Sync()
}

// forgetSum is for a loss that has been accepted, before anything is written.
func (l *ledger) forgetSum() error { return l.add(-l.sum) }

// noteSum is [natsstore.Options.OnRecordSum].
func (b *backend) noteSum(change int64) {
	err := b.ledger.add(change)
	wouldBeTooHigh := err != nil && change < 0
	if wouldBeTooHigh {
		b.Fatalf("%v", err) // which ends the Store's life, so that it refuses the writes
	}
}

// A recordSum works out from the blocks what a ledger's sum can be at most.
type recordSum struct {
	seed   maphash.Seed
	latest map[uint64]int64 // each record's sequence number, by the hash of its subject
	total  int64
}

func newRecordSum() *recordSum {
	return &recordSum{seed: maphash.MakeSeed(), latest: map[uint64]int64{}}
}

// add takes the messages in the order in which they were stored.
func (s *recordSum) add(m message) {
	if !natsstore.IsRecord(m.subject) {
		return
	}
	seq := int64(m.seq)
	if natsstore.IsRemoval(m.content) {
		seq = 0
	}
	record := maphash.Bytes(s.seed, m.subject)
	s.total += seq - s.latest[record]
	s.latest[record] = seq
}
