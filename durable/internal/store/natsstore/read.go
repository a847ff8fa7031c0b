package natsstore

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/heddle-go/heddle/abort"
	"github.com/heddle-go/heddle/durable/internal/store"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// Messages are read by direct gets. The server's other way answers in base64, which
// can exceed max_payload and so break a leaf node's link. Direct gets have two
// weaknesses that this file makes up for: any replica may answer, and a request for
// the next message says "not found" for any error.

// A message is one that is stored.
type message struct {
	subject string
	seq     uint64
	time    int64
	header  nats.Header
	data    []byte
}

// parseMessage reads a message that the server has repeated, or returned from a
// direct get. The header that gives previous has a different meaning in each.
func parseMessage(msg *nats.Msg) (m message, previous uint64, err error) {
	seq, err1 := strconv.ParseUint(msg.Header.Get(jetstream.SequenceHeader), 10, 64)
	previous, err2 := strconv.ParseUint(msg.Header.Get(jetstream.LastSequenceHeader), 10, 64)
	stored, err3 := time.Parse(time.RFC3339Nano, msg.Header.Get(jetstream.TimeStampHeaer))
	m = message{msg.Header.Get(jetstream.SubjectHeader), seq, stored.UnixNano(), msg.Header, msg.Data}
	return m, previous, errors.Join(err1, err2, err3)
}

type getRequest struct {
	From      uint64   `json:"seq,omitempty"`
	Filter    string   `json:"next_by_subj,omitempty"`
	LastOf    []string `json:"multi_last,omitempty"`
	MaxCount  int      `json:"batch,omitempty"`
	MaxLength int      `json:"max_bytes,omitempty"`
}

// A getResult is what one server held at one moment, between atomic batches.
type getResult struct {
	msgs    []message // in order
	pending uint64    // how many more match
	upTo    uint64    // for LastOf: that server's last sequence number, if any subject has a message
}

// get makes one direct get. If it asks for the next messages, an empty result
// proves nothing.
func (s *Store) get(ctx context.Context, request getRequest) (result getResult, err error) {
	request.MaxLength = 2 * int(s.nc.MaxPayload())
	body, err := json.Marshal(request)
	if err != nil {
		return result, err
	}
	var failure error
	var last uint64
	msg := &nats.Msg{Subject: s.directGetSubject(), Data: body}
	err = s.ask(ctx, msg, func(answer *nats.Msg) (done bool) {
		h := answer.Header
		switch status, text := h.Get("Status"), h.Get("Description"); {
		case status == "":
			m, previous, err := parseMessage(answer)
			if err != nil || previous != last {
				failure = errNoAnswer // a part of it was lost
				return true
			}
			last = m.seq
			result.msgs = append(result.msgs, m)
			return false
		case status == "204":
			result.pending, _ = strconv.ParseUint(h.Get("Nats-Num-Pending"), 10, 64)
			result.upTo, _ = strconv.ParseUint(h.Get("Nats-UpTo-Sequence"), 10, 64)
			if h.Get(jetstream.LastSequenceHeader) != strconv.FormatUint(last, 10) {
				failure = errNoAnswer
			}
		case status == "404" && (request.LastOf == nil || text == "No Results"):
		case status == "404" || status == "500":
			failure = fmt.Errorf("%w: %s", errUnreadable, text)
		default:
			failure = fmt.Errorf("JetStream refused a read: %s %s", status, text)
		}
		return true
	})
	if err != nil {
		return getResult{}, err
	}
	if failure != nil {
		return getResult{}, failure
	}
	return result, nil
}

// A view says which messages a read of subjects wants.
type view struct {
	fresh uint64 // a replica must have got this far
	from  uint64 // leave out messages before this
}

// leaderView returns the view that has every acknowledged write.
func (s *Store) leaderView(ctx context.Context) (view, error) {
	if !s.replicated.Load() {
		return view{}, nil
	}
	info, err := s.streamInfo(ctx, infoRequest{})
	return view{fresh: info.State.LastSeq}, err
}

// maxSubjects is below the 1,024 that the server allows in one read.
const maxSubjects = 512

// last returns the last message of each subject that has one. The server looks
// subjects up in its memory, and reports a message that it knows of and cannot
// read, so the absence of the others can be believed. upTo is a sequence number
// that all of the answer reflects.
func (s *Store) last(ctx context.Context, v view, subjects ...string) (found map[string]message, upTo uint64, err error) {
	found, upTo = make(map[string]message, len(subjects)), math.MaxUint64
	for chunk := range slices.Chunk(subjects, maxSubjects) {
		wanted := slices.Clone(chunk)
		for len(wanted) > 0 {
			result, err := s.lastOnce(ctx, v, wanted)
			if err != nil {
				return nil, 0, err
			}
			upTo = min(upTo, result.upTo)
			for _, m := range result.msgs {
				found[m.subject] = m
			}
			if result.pending == 0 {
				break
			}
			wanted = slices.DeleteFunc(wanted, func(subject string) bool { return found[subject].seq != 0 })
		}
	}
	return found, upTo, nil
}

func (s *Store) lastOnce(ctx context.Context, v view, subjects []string) (result getResult, err error) {
	replicated := s.replicated.Load()
	if replicated {
		subjects = append(slices.Clip(subjects), s.names.anchor())
	}
	err = s.retry(ctx, func() (err error) {
		result, err = s.get(ctx, getRequest{LastOf: subjects, From: v.from})
		if err == nil && replicated && result.upTo < max(v.fresh, 1) {
			return errStale
		}
		return err
	})
	return result, err
}

// lastOf returns the last acknowledged message of one subject, or the zero message.
func (s *Store) lastOf(ctx context.Context, subject string) (message, error) {
	v, err := s.leaderView(ctx)
	if err != nil {
		return message{}, err
	}
	found, _, err := s.last(ctx, v, subject)
	return found[subject], err
}

// next returns up to count of the messages after a sequence number that match filter.
// If it returns none, there may still be some.
func (s *Store) next(ctx context.Context, filter string, after uint64, count int) (result getResult, err error) {
	err = s.retry(ctx, func() (err error) {
		result, err = s.get(ctx, getRequest{Filter: filter, From: after + 1, MaxCount: count})
		return err
	})
	return result, err
}

// scan gives visit, in order and some at a time, the messages after a sequence
// number that match filter. Unless visit returns false or an error, it goes on
// until it has reached the end of the stream, so that it meets a subject that is
// rewritten meanwhile at least once.
func (s *Store) scan(ctx context.Context, filter string, after uint64, visit func([]message) (more bool, err error)) error {
	for {
		var end uint64
		var result getResult
		err := s.retry(ctx, func() (err error) {
			end, err = s.lastSequence(ctx, filter)
			if err != nil || end <= after {
				return err
			}
			result, err = s.next(ctx, filter, after, minScanCount)
			if err == nil && len(result.msgs) == 0 {
				return s.missingMessage()
			}
			return err
		})
		if err != nil || end <= after {
			return err
		}
		for len(result.msgs) > 0 {
			after = result.msgs[len(result.msgs)-1].seq
			more, err := visit(result.msgs)
			if err != nil || !more || result.pending == 0 && after >= end {
				return err
			}
			result, err = s.continueScan(ctx, filter, result.msgs)
			if err != nil {
				return err
			}
		}
	}
}

// While the server searches for a read's messages, it takes nothing else from the
// connection. So that a long scan does not hold up commits, each of its reads covers a
// bounded part of the stream, and long scans take turns.
const (
	minScanCount = 256
	scanSpan     = 1 << 15 // sequence numbers
)

// continueScan returns some of the messages that follow previous.
func (s *Store) continueScan(ctx context.Context, filter string, previous []message) (getResult, error) {
	select {
	case s.scanTurn <- struct{}{}:
		defer func() { <-s.scanTurn }()
	case <-ctx.Done():
		return getResult{}, abort.Check(ctx)
	}
	first, last := previous[0].seq, previous[len(previous)-1].seq
	count := uint64(len(previous)) * scanSpan / (last - first + 1)
	return s.next(ctx, filter, last, int(min(max(count, minScanCount), maxAnswers)))
}

// missingMessage is the error for not being given a message that the leader has.
func (s *Store) missingMessage() error {
	if s.replicated.Load() {
		return errStale
	}
	return errUnreadable
}

// lastSequence asks the leader for the sequence number of the last message that
// matches filter, or 0. No read tells just that, but the refusal of a write that
// expects an impossible number does.
func (s *Store) lastSequence(ctx context.Context, filter string) (seq uint64, err error) {
	err = s.retry(ctx, func() error {
		probe := nats.NewMsg(s.names.probe())
		expect(probe, filter, 1<<62)
		var refusal error
		err := s.ask(ctx, probe, func(answer *nats.Msg) bool {
			_, refusal = parseAck(answer)
			return true
		})
		if err != nil {
			return err
		}
		api, ok := errors.AsType[*jetstream.APIError](refusal)
		if !ok {
			return fmt.Errorf("JetStream did not refuse an impossible write: %w", errors.Join(refusal, jetstream.ErrInvalidJSAck))
		}
		if _, err := fmt.Sscanf(api.Description, "wrong last sequence: %d", &seq); err != nil {
			return refusal
		}
		if seq != 0 {
			return nil
		}
		// The server also says 0 when it cannot read.
		n, err := s.countSubjects(ctx, filter)
		if err == nil && n > 0 {
			return errUnreadable
		}
		return err
	})
	return seq, err
}

type infoRequest struct {
	Filter string `json:"subjects_filter,omitempty"`
	Offset int    `json:"offset,omitempty"`
}

type infoResponse struct {
	Total  int `json:"total"` // subjects that match the filter
	Config struct {
		Replicas int `json:"num_replicas"`
	} `json:"config"`
	State struct {
		LastSeq  uint64            `json:"last_seq"`
		Subjects map[string]uint64 `json:"subjects"`
	} `json:"state"`
}

// streamInfo asks the leader, which answers from its memory.
func (s *Store) streamInfo(ctx context.Context, request infoRequest) (info infoResponse, err error) {
	err = s.retry(ctx, func() error { return s.call(ctx, "STREAM.INFO", request, &info) })
	if err == nil {
		s.replicated.Store(info.Config.Replicas > 1)
	}
	return info, err
}

// countSubjects returns how many subjects match filter and have a message.
func (s *Store) countSubjects(ctx context.Context, filter string) (int, error) {
	info, err := s.streamInfo(ctx, infoRequest{Filter: filter, Offset: math.MaxInt32})
	return info.Total, err
}

// listSubjects returns those that countSubjects counts. It is for filters that
// match a few thousand at most.
func (s *Store) listSubjects(ctx context.Context, filter string) ([]string, error) {
	info, err := s.streamInfo(ctx, infoRequest{Filter: filter})
	return slices.Sorted(maps.Keys(info.State.Subjects)), err
}

// purge removes the messages that match filter, up to a sequence number if that is
// not 0.
func (s *Store) purge(ctx context.Context, filter string, upTo uint64) error {
	request := jetstream.StreamPurgeRequest{Subject: filter}
	if upTo != 0 {
		request.Sequence = upTo + 1
	}
	return s.call(ctx, "STREAM.PURGE", request, &struct{}{})
}

// Read implements [store.Backend].
func (s *Store) Read(ctx context.Context, reads []*store.Read) {
	subjects := make([]string, len(reads))
	for i, r := range reads {
		if r.Attachment != (store.AttachmentName{}) {
			subjects[i] = s.attachmentSubject(r.Kind, r.Attachment)
		} else {
			subjects[i] = s.recordSubject(r.Kind, r.Key)
		}
	}
	found, err := s.readSubjects(ctx, reads, subjects)
	if errors.Is(err, errUnreadable) && len(reads) > 1 {
		// The others may be in files that the server can read.
		for i := range reads {
			s.Read(ctx, reads[i:i+1])
		}
		return
	}
	for i, r := range reads {
		m := found[subjects[i]]
		r.Data, r.Tag, r.Err = nil, store.Tag{}, err
		switch {
		case m.seq == 0:
		case r.Attachment == (store.AttachmentName{}):
			rec := decodeRecord(m)
			r.Data, r.Tag = rec.data, rec.tag
			if r.Claim != nil {
				r.Claim.(*claim).inherit(m, rec)
			}
		case len(m.data) > 0:
			r.Data = m.data
		}
	}
}

func (s *Store) readSubjects(ctx context.Context, reads []*store.Read, subjects []string) (map[string]message, error) {
	// Only a partition's holder writes its records, so it need not ask the leader
	// how far the stream has got.
	v := view{fresh: s.currentSession().acked.Load()}
	if slices.ContainsFunc(reads, func(r *store.Read) bool { return r.Claim == nil }) {
		var err error
		v, err = s.leaderView(ctx)
		if err != nil {
			return nil, err
		}
	}
	found, _, err := s.last(ctx, v, subjects...)
	return found, err
}

func (s *Store) directGetSubject() string {
	return jetstream.DefaultAPIPrefix + "DIRECT.GET." + s.names.stream
}
