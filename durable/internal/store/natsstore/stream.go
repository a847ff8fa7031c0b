package natsstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/durable/internal/store"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nuid"
)

// The keys of the stream's metadata.
const (
	metaFormat     = "heddle.format"
	metaPartitions = "heddle.partitions"
	metaID         = "heddle.id"
)

func checkServer(nc *nats.Conn) error {
	text := nc.ConnectedServerVersion()
	if text == "" {
		return fmt.Errorf("durable: the NATS connection is %v", nc.Status())
	}
	var v [3]int
	_, err := fmt.Sscanf(text, "%d.%d.%d", &v[0], &v[1], &v[2])
	if err != nil || slices.Compare(v[:], []int{2, 12, 3}) < 0 {
		return fmt.Errorf("durable: NATS server version %q is too old: 2.12.3 or later is needed", text)
	}
	if nc.MaxPayload() < 2*headroom {
		return fmt.Errorf("durable: the server's max_payload is %d: at least %d is needed", nc.MaxPayload(), 2*headroom)
	}
	return nil
}

// manage calls the JetStream API until it gives an answer that will not change.
func (s *Store) manage(ctx context.Context, call func(context.Context, jetstream.JetStream) error) error {
	js, err := jetstream.New(s.nc)
	if err != nil {
		return err
	}
	return s.retry(ctx, func() error {
		bounded, cancel := context.WithTimeoutCause(ctx, s.writeTimeout(), errNoAnswer)
		defer cancel()
		err := call(bounded, js)
		if errors.Is(err, nats.ErrNoResponders) && s.nc.ConnectedClusterName() == "" {
			return jetstream.ErrJetStreamNotEnabled
		}
		if err != nil && bounded.Err() != nil {
			return context.Cause(bounded)
		}
		return err
	})
}

// openStream finds or creates the stream, and takes its settings.
func (s *Store) openStream(ctx context.Context, want store.Config) error {
	var has jetstream.StreamConfig
	err := s.manage(ctx, func(ctx context.Context, js jetstream.JetStream) error {
		stream, err := js.Stream(ctx, s.names.stream)
		if errors.Is(err, jetstream.ErrStreamNotFound) {
			if s.env.MustExist {
				return fmt.Errorf("%w: %q", store.ErrNoNamespace, want.Namespace)
			}
			stream, err = s.createStream(ctx, js, want)
		}
		if err == nil {
			has = stream.CachedInfo().Config
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("durable: opening stream %s: %w", s.names.stream, err)
	}
	if err := s.adopt(has, want); err != nil {
		return err
	}
	mustGrow := has.MaxBytes > 0 && s.env.MaxBytes > has.MaxBytes
	if has.AllowDirect && has.RePublish != nil && *has.RePublish == *s.republish() && !mustGrow {
		return nil
	}
	// Hosts of the first release do not mind these settings.
	return s.updateStream(ctx, func(c *jetstream.StreamConfig) {
		c.AllowDirect = true
		c.RePublish = s.republish()
		if mustGrow {
			c.MaxBytes = s.env.MaxBytes
		}
	})
}

func (s *Store) republish() *jetstream.RePublish {
	return &jetstream.RePublish{Source: s.names.stored + ">", Destination: s.names.live + ">"}
}

// createStream tries the usual settings, and changes those that the server refuses.
func (s *Store) createStream(ctx context.Context, js jetstream.JetStream, want store.Config) (jetstream.Stream, error) {
	c := jetstream.StreamConfig{
		Name:        s.names.stream,
		Description: "Heddle's durable machines",
		Subjects:    []string{s.names.stored + ">"},
		RePublish:   s.republish(),
		Storage:     jetstream.FileStorage,
		Replicas:    max(want.Replicas, 1),
		MaxBytes:    s.env.MaxBytes,
		Discard:     jetstream.DiscardNew,   // at MaxBytes, refuse writes and keep the machines
		Duplicates:  100 * time.Millisecond, // the least; a server that starts reads every message in this window
		AllowRollup: true, AllowMsgTTL: true, AllowAtomicPublish: true, AllowDirect: true,
		Metadata: map[string]string{
			metaFormat:     strconv.Itoa(format.Current),
			metaPartitions: strconv.Itoa(cmp.Or(want.Partitions, store.DefaultPartitions)),
			metaID:         nuid.Next(),
		},
	}
	if want.Replicas == 0 && s.nc.ConnectedClusterName() != "" {
		c.Replicas = 3
	}
	for {
		stream, err := js.CreateStream(ctx, c)
		sizeIsOurs := s.env.MaxBytes == 0
		switch {
		case hasCode(err, codeNotClustered) && want.Replicas == 0 && c.Replicas > 1:
			c.Replicas = 1 // a leaf node reports a cluster name even when it stands alone
		case hasCode(err, codeMaxBytesRequired) && c.MaxBytes == 0:
			c.MaxBytes, err = defaultMaxBytes(ctx, js, c.Replicas)
			if err != nil {
				return nil, err
			}
		case isFull(err) && sizeIsOurs && c.MaxBytes > minMaxBytes:
			c.MaxBytes /= 2 // the server has less room than the account may use
		default:
			return stream, err
		}
	}
}

// Bounds on the size that is chosen for a stream whose account demands one.
const (
	minMaxBytes = 1 << 20
	maxMaxBytes = 16 << 30
)

// defaultMaxBytes returns half of the room that the account has left, so that
// other streams can still be created.
func defaultMaxBytes(ctx context.Context, js jetstream.JetStream, replicas int) (int64, error) {
	account, err := js.AccountInfo(ctx)
	if err != nil {
		return 0, err
	}
	tier, tiered := account.Tiers["R"+strconv.Itoa(replicas)]
	copies := int64(1)
	if !tiered {
		tier, copies = account.Tier, int64(replicas)
	}
	size := int64(maxMaxBytes)
	if limit := tier.Limits.MaxStore; limit > 0 {
		size = min(size, (limit-int64(max(tier.ReservedStore, tier.Store)))/copies/2)
	}
	if limit := tier.Limits.StoreMaxStreamBytes; limit > 0 {
		size = min(size, limit)
	}
	return max(size, 1), nil
}

// adopt takes the settings of the stream as it is.
func (s *Store) adopt(has jetstream.StreamConfig, want store.Config) error {
	version, _ := strconv.Atoi(has.Metadata[metaFormat])
	partitions, _ := strconv.Atoi(has.Metadata[metaPartitions])
	s.info.ID, s.info.Partitions = has.Metadata[metaID], partitions
	s.replicated.Store(has.Replicas > 1)
	s.current.Store(version == format.Current)

	ours := version >= 1 && 1 <= partitions && partitions <= store.MaxPartitions && s.info.ID != ""
	discardsWhenFull := has.Discard != jetstream.DiscardNew && (has.MaxMsgs > 0 || has.MaxBytes > 0)
	switch {
	case version > format.Current:
		return fmt.Errorf("%w (stream %s)", format.Newer(version), has.Name)
	case !ours:
		return fmt.Errorf("durable: stream %s exists but is not Heddle's: choose another Namespace", has.Name)
	case has.MaxAge > 0 || has.MaxMsgsPerSubject > 0 || discardsWhenFull:
		return fmt.Errorf("durable: stream %s has been given limits, at which it would discard machines: remove them", has.Name)
	case want.Partitions != 0 && want.Partitions != partitions:
		return fmt.Errorf("durable: Partitions(%d), but namespace %q was created with %d", want.Partitions, want.Namespace, partitions)
	case want.Replicas > has.Replicas:
		return fmt.Errorf("durable: Replicas(%d), but stream %s has %d", want.Replicas, has.Name, has.Replicas)
	}
	return nil
}

func (s *Store) updateStream(ctx context.Context, change func(*jetstream.StreamConfig)) error {
	err := s.manage(ctx, func(ctx context.Context, js jetstream.JetStream) error {
		stream, err := js.Stream(ctx, s.names.stream)
		if err != nil {
			return err
		}
		config := stream.CachedInfo().Config
		if version, _ := strconv.Atoi(config.Metadata[metaFormat]); version > format.Current {
			return format.Newer(version)
		}
		change(&config)
		_, err = js.UpdateStream(ctx, config)
		return err
	})
	if err != nil {
		return fmt.Errorf("durable: upgrading stream %s: %w", s.names.stream, err)
	}
	return nil
}

// markCurrent precedes the first record of the current format. From then on,
// earlier releases refuse to open the stream. An engine that only sends and reads
// never calls it, and so leaves them working.
func (s *Store) markCurrent(ctx context.Context) error {
	s.upgrading.Lock()
	defer s.upgrading.Unlock()
	if s.current.Load() {
		return nil
	}
	err := s.updateStream(ctx, func(c *jetstream.StreamConfig) {
		c.Metadata[metaFormat] = strconv.Itoa(format.Current)
	})
	s.current.Store(err == nil)
	return err
}

// ensureAnchor stores the message that every read from a replica also asks for.
// The answer is then never empty, and so always says how far the replica has got.
func (s *Store) ensureAnchor(ctx context.Context) error {
	n, err := s.countSubjects(ctx, s.names.anchor())
	if err != nil || n > 0 {
		return err
	}
	err = s.retry(ctx, func() error {
		return s.commit(ctx, &unit{puts: []put{{subject: s.names.anchor(), data: []byte("{}")}}})
	})
	if isFull(err) && !s.replicated.Load() {
		return nil // reads do not need it, and should work on a full stream
	}
	return err
}
