-- The schema of Heddle's durable machines, version 1. Run it once, in one
-- transaction. Only the view heddle.machines is meant for programs to read.
--
-- Keys, names and JSON are stored as bytea, because text cannot hold every
-- string that Go can. A time that is a bigint counts nanoseconds since 1970.

DO $$
BEGIN
    -- CREATE SCHEMA IF NOT EXISTS would need the right to create it even so.
    IF to_regnamespace('heddle') IS NULL THEN
        CREATE SCHEMA heddle;
    END IF;
END $$;

CREATE TABLE heddle.schema_version (version integer NOT NULL);
INSERT INTO heddle.schema_version VALUES (1);

CREATE TABLE heddle.namespaces (
    id         integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name       bytea   NOT NULL UNIQUE,
    shown_name bytea   NOT NULL, -- name, as text can hold it
    uid        text    NOT NULL, -- unlike that of any other namespace anywhere
    partitions integer NOT NULL,
    format     integer NOT NULL  -- of the JSON that it holds
);

-- A partition's id is its kind's id * 256 + its number.
CREATE TABLE heddle.kinds (
    id         integer GENERATED ALWAYS AS IDENTITY (MAXVALUE 8388606) PRIMARY KEY,
    namespace  integer NOT NULL REFERENCES heddle.namespaces,
    name       bytea   NOT NULL,
    shown_name bytea   NOT NULL,
    UNIQUE (namespace, name)
);

-- Which host may commit for a partition. A claim also ends when the server
-- restarts or fails over, since that may have lost what the host remembers.
CREATE TABLE heddle.claims (
    partition_id integer     PRIMARY KEY,
    host         text        NOT NULL,
    token        bigint      NOT NULL,
    format       integer     NOT NULL,
    server_start timestamptz NOT NULL
);

-- One row for each key. The columns from state on are taken from the record, for
-- the indexes. Pages keep some room, so that most updates touch no index.
CREATE TABLE heddle.records (
    kind         integer NOT NULL,
    digest       bytea   NOT NULL, -- of the key, which may be too long to index
    partition_id integer NOT NULL,
    version      bigint  NOT NULL, -- random, and new at each write
    key          bytea   NOT NULL,
    record       bytea   NOT NULL,
    shown_key    bytea,            -- key as text can hold it, if that differs
    shown_record bytea,            -- record as jsonb can hold it, if that differs
    state        bytea,            -- as jsonb can hold it; null if there is no machine
    state_group  bytea,            -- the exact state, its parents and the kind's version
    group_hash   bigint,
    entered      bigint  NOT NULL,
    wake         bigint  NOT NULL, -- when a host must look at the record, or 0
    has_tasks    boolean NOT NULL,
    PRIMARY KEY (kind, digest)
) WITH (fillfactor = 80);
CREATE INDEX records_by_state ON heddle.records (kind, group_hash, entered, digest) WHERE group_hash IS NOT NULL;
CREATE INDEX records_by_wake ON heddle.records (partition_id, wake, digest) WHERE wake <> 0;
CREATE INDEX records_with_tasks ON heddle.records (partition_id, digest) WHERE has_tasks;

-- Messages that wait for a step. The commit that handles one deletes it, so
-- there is no cursor that a late transaction could fall behind.
CREATE TABLE heddle.inbox (
    partition_id integer NOT NULL,
    seq          bigint  GENERATED ALWAYS AS IDENTITY,
    stored       bigint  NOT NULL DEFAULT (extract(epoch FROM clock_timestamp()) * 1e9),
    format       integer NOT NULL,
    key          bytea   NOT NULL,
    data         bytea   NOT NULL,
    PRIMARY KEY (partition_id, seq)
) WITH (vacuum_truncate = false);

-- Messages sent in a program's own transaction. No other transaction ever sees
-- a row: a trigger moves each to the inbox as that transaction commits.
CREATE TABLE heddle.outbox (
    namespace    integer NOT NULL,
    partition_id integer NOT NULL,
    format       integer NOT NULL,
    key          bytea   NOT NULL,
    data         bytea   NOT NULL
) WITH (vacuum_truncate = false);

-- Ids and history that do not fit in their record.
CREATE TABLE heddle.attachments (
    kind    integer NOT NULL,
    class   text    NOT NULL,
    name    text    NOT NULL,
    expires bigint  NOT NULL, -- or 0
    data    bytea   NOT NULL,
    PRIMARY KEY (kind, class, name)
);
CREATE INDEX attachments_by_expiry ON heddle.attachments (expires) WHERE expires <> 0;

CREATE TABLE heddle.dead_letters (
    kind integer NOT NULL,
    id   text    NOT NULL,
    seq  bigint  GENERATED ALWAYS AS IDENTITY,
    data bytea   NOT NULL,
    PRIMARY KEY (kind, id)
);
CREATE INDEX dead_letters_in_order ON heddle.dead_letters (kind, seq);

-- Replies on their way to a caller in another process.
CREATE TABLE heddle.replies (
    engine text        NOT NULL,
    seq    bigint      GENERATED ALWAYS AS IDENTITY,
    stored timestamptz NOT NULL DEFAULT now(),
    data   bytea       NOT NULL,
    PRIMARY KEY (engine, seq)
) WITH (vacuum_truncate = false);

-- The latest heartbeat of each host.
CREATE TABLE heddle.heartbeats (
    namespace integer     NOT NULL,
    kind      bytea       NOT NULL,
    host      text        NOT NULL,
    stored    timestamptz NOT NULL,
    data      bytea       NOT NULL,
    PRIMARY KEY (namespace, kind, host)
) WITH (fillfactor = 50);

-- Each writer numbers its commits, and each commit notes its number here. So a
-- writer whose connection broke can find out whether its commit took effect.
CREATE TABLE heddle.writers (
    id        bigint      PRIMARY KEY,
    number    bigint      NOT NULL,
    committed boolean     NOT NULL, -- if false, that commit never will take effect
    stored    timestamptz NOT NULL
) WITH (fillfactor = 50);

CREATE VIEW heddle.machines AS
SELECT convert_from(n.shown_name, 'UTF8')                 AS namespace,
       convert_from(k.shown_name, 'UTF8')                 AS kind,
       convert_from(coalesce(r.shown_key, r.key), 'UTF8') AS key,
       r.key                                              AS key_bytes,
       convert_from(r.state, 'UTF8')::jsonb               AS state,
       j.record -> 'data'                                 AS data,
       coalesce((j.record ->> 'final')::boolean, false)   AS final,
       (j.record ->> 'revision')::bigint                  AS revision,
       to_timestamp(0) + (j.record ->> 'created')::bigint / 1000 * interval '1 microsecond' AS created,
       to_timestamp(0) + r.entered / 1000 * interval '1 microsecond'                        AS entered,
       to_timestamp(0) + (j.record ->> 'updated')::bigint / 1000 * interval '1 microsecond' AS updated
FROM heddle.records r
JOIN heddle.kinds k ON k.id = r.kind
JOIN heddle.namespaces n ON n.id = k.namespace
CROSS JOIN LATERAL (SELECT convert_from(coalesce(r.shown_record, r.record), 'UTF8')::jsonb AS record) j
WHERE r.state IS NOT NULL;

-- The functions below hold the statements that run for every step. A function
-- keeps its plans whatever the client's protocol, and each forbids sequential
-- scans, since a plan made for an empty table would stay as the table fills.
--
-- They take two classes of advisory lock, until their transaction ends:
--
--   (1751409774, namespace)     shared by commits and claims, exclusive for a restore
--   (1751409776, partition id)  shared by commits, exclusive for a new claim
--
-- They raise SQLSTATE HD001 when a condition of the commit does not hold.

-- enter_namespace fails at once while the namespace is being restored.
CREATE FUNCTION heddle.enter_namespace(namespace_id integer) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF NOT pg_try_advisory_xact_lock_shared(1751409774, namespace_id) THEN
        RAISE 'the namespace is being restored' USING ERRCODE = 'HD002';
    END IF;
    -- What is acknowledged must be on disk, whatever the session's default.
    IF current_setting('synchronous_commit') = 'off' THEN
        PERFORM set_config('synchronous_commit', 'on', true);
    END IF;
END $$;

-- fence numbers a commit, checks its claims, and keeps them until it ends.
CREATE FUNCTION heddle.fence(namespace_id integer, writer_id bigint, commit_number bigint,
                             partition_ids integer[], tokens bigint[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM heddle.enter_namespace(namespace_id);
    INSERT INTO heddle.writers AS w VALUES (writer_id, commit_number, true, now())
    ON CONFLICT (id) DO UPDATE SET number = commit_number, committed = true, stored = now()
    WHERE w.number < commit_number;
    IF NOT FOUND THEN
        RAISE 'the commit was given up' USING ERRCODE = 'HD001';
    END IF;
    FOR i IN 1 .. coalesce(cardinality(partition_ids), 0) LOOP
        PERFORM pg_advisory_xact_lock_shared(1751409776, partition_ids[i]);
        PERFORM FROM heddle.claims c
        WHERE c.partition_id = partition_ids[i] AND c.token = tokens[i] AND c.server_start = pg_postmaster_start_time();
        IF NOT FOUND THEN
            RAISE 'the claim has ended' USING ERRCODE = 'HD001';
        END IF;
    END LOOP;
END $$;

-- put_records writes each record if its version is still old_version, which is 0
-- for one that is not there. A null record removes it.
CREATE FUNCTION heddle.put_records(kinds integer[], digests bytea[], partition_ids integer[], versions bigint[],
                                   keys bytea[], records bytea[], shown_keys bytea[], shown_records bytea[],
                                   states bytea[], state_groups bytea[], group_hashes bigint[],
                                   entereds bigint[], wakes bigint[], have_tasks boolean[],
                                   old_versions bigint[]) RETURNS void
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
BEGIN
    FOR i IN 1 .. cardinality(kinds) LOOP
        IF records[i] IS NULL THEN
            DELETE FROM heddle.records r
            WHERE r.kind = kinds[i] AND r.digest = digests[i] AND r.version = old_versions[i];
        ELSIF old_versions[i] = 0 THEN
            INSERT INTO heddle.records
            VALUES (kinds[i], digests[i], partition_ids[i], versions[i], keys[i], records[i], shown_keys[i],
                    shown_records[i], states[i], state_groups[i], CASE WHEN states[i] IS NOT NULL THEN group_hashes[i] END,
                    entereds[i], wakes[i], have_tasks[i])
            ON CONFLICT DO NOTHING;
        ELSE
            UPDATE heddle.records r
            SET version = versions[i], record = records[i], shown_record = shown_records[i], state = states[i],
                state_group = state_groups[i], group_hash = CASE WHEN states[i] IS NOT NULL THEN group_hashes[i] END,
                entered = entereds[i], wake = wakes[i], has_tasks = have_tasks[i]
            WHERE r.kind = kinds[i] AND r.digest = digests[i] AND r.version = old_versions[i];
        END IF;
        IF NOT FOUND THEN
            RAISE 'the record has changed' USING ERRCODE = 'HD001';
        END IF;
    END LOOP;
END $$;

-- consume deletes messages, each of which must still be there.
CREATE FUNCTION heddle.consume(partition_ids integer[], seqs bigint[]) RETURNS void
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
BEGIN
    FOR i IN 1 .. cardinality(seqs) LOOP
        DELETE FROM heddle.inbox m WHERE m.partition_id = partition_ids[i] AND m.seq = seqs[i];
        IF NOT FOUND THEN
            RAISE 'the message has been handled' USING ERRCODE = 'HD001';
        END IF;
    END LOOP;
END $$;

-- put_attachments writes each attachment, or removes it if its data is null.
CREATE FUNCTION heddle.put_attachments(kinds integer[], classes text[], names text[], expiries bigint[], datas bytea[]) RETURNS void
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
BEGIN
    FOR i IN 1 .. cardinality(kinds) LOOP
        IF datas[i] IS NULL THEN
            DELETE FROM heddle.attachments a WHERE a.kind = kinds[i] AND a.class = classes[i] AND a.name = names[i];
        ELSE
            INSERT INTO heddle.attachments VALUES (kinds[i], classes[i], names[i], expiries[i], datas[i])
            ON CONFLICT (kind, class, name) DO UPDATE SET expires = excluded.expires, data = excluded.data;
        END IF;
    END LOOP;
END $$;

-- discard removes a dead letter, which must still be there.
CREATE FUNCTION heddle.discard(kind_id integer, dead_letter_id text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM heddle.dead_letters d WHERE d.kind = kind_id AND d.id = dead_letter_id;
    IF NOT FOUND THEN
        RAISE 'the dead letter is gone' USING ERRCODE = 'HD001';
    END IF;
END $$;

-- read_records returns those that exist, each with its place in the arguments.
CREATE FUNCTION heddle.read_records(kinds integer[], digests bytea[], with_record boolean)
RETURNS TABLE (place bigint, version bigint, record bytea)
LANGUAGE plpgsql STABLE SET enable_seqscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN QUERY
    SELECT a.place, r.version, CASE WHEN with_record THEN r.record END
    FROM unnest(kinds, digests) WITH ORDINALITY a(kind, digest, place)
    CROSS JOIN LATERAL (SELECT r.version, r.record FROM heddle.records r WHERE r.kind = a.kind AND r.digest = a.digest LIMIT 1) r;
END $$;

-- are_empty reports whether none of the partitions has a message.
CREATE FUNCTION heddle.are_empty(partition_ids integer[]) RETURNS boolean
LANGUAGE plpgsql STABLE SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off
SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    PERFORM FROM heddle.inbox m WHERE m.partition_id = ANY (partition_ids) LIMIT 1;
    RETURN NOT FOUND;
END $$;

-- poll_inboxes returns the token of each claim that holds, with the last message
-- of its partition that is not among held, or 0.
CREATE FUNCTION heddle.poll_inboxes(partition_ids integer[], held bigint[])
RETURNS TABLE (partition_id integer, token bigint, last_seq bigint)
LANGUAGE plpgsql STABLE SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off
SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN QUERY
    SELECT c.partition_id, c.token,
           coalesce((SELECT m.seq FROM heddle.inbox m
                     WHERE m.partition_id = c.partition_id AND m.seq NOT IN (SELECT unnest(held))
                     ORDER BY m.seq DESC LIMIT 1), 0)
    FROM heddle.claims c
    WHERE c.partition_id = ANY (partition_ids) AND c.server_start = pg_postmaster_start_time();
END $$;

-- read_inboxes returns the first messages of each partition that are not among
-- held: at most max_rows, and none that would begin after max_bytes.
CREATE FUNCTION heddle.read_inboxes(partition_ids integer[], held bigint[], max_rows integer, max_bytes integer)
RETURNS TABLE (partition_id integer, seq bigint, stored bigint, format integer, data bytea)
LANGUAGE plpgsql STABLE SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off
SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN QUERY
    SELECT p.id, page.seq, page.stored, page.format, page.data
    FROM unnest(partition_ids) p(id)
    CROSS JOIN LATERAL (
        SELECT m.seq, m.stored, m.format, m.data,
               sum(octet_length(m.data)) OVER (ORDER BY m.seq ROWS UNBOUNDED PRECEDING) - octet_length(m.data) AS bytes_before
        FROM heddle.inbox m
        WHERE m.partition_id = p.id AND m.seq NOT IN (SELECT unnest(held))
        ORDER BY m.seq LIMIT max_rows
    ) page
    WHERE page.bytes_before < max_bytes
    ORDER BY page.seq;
END $$;

-- post_outbox gives a message its place in the inbox when its transaction commits.
-- It finds the row by its address, because under serializable isolation a scan
-- would make unrelated transactions conflict.
CREATE FUNCTION heddle.post_outbox() RETURNS trigger
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
BEGIN
    INSERT INTO heddle.inbox (partition_id, format, key, data) VALUES (NEW.partition_id, NEW.format, NEW.key, NEW.data);
    DELETE FROM heddle.outbox o WHERE o.ctid = NEW.ctid;
    PERFORM pg_notify('heddle_' || NEW.namespace, '- i' || NEW.partition_id);
    RETURN NULL;
END $$;
CREATE CONSTRAINT TRIGGER post_outbox AFTER INSERT ON heddle.outbox
DEFERRABLE INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION heddle.post_outbox();
