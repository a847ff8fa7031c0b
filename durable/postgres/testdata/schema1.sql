SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE SCHEMA heddle;
CREATE FUNCTION heddle.are_empty(partition_ids integer[]) RETURNS boolean
    LANGUAGE plpgsql STABLE
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
BEGIN
    PERFORM FROM heddle.inbox m WHERE m.partition_id = ANY (partition_ids) LIMIT 1;
    RETURN NOT FOUND;
END $$;
CREATE FUNCTION heddle.consume(partition_ids integer[], seqs bigint[]) RETURNS void
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
BEGIN
    FOR i IN 1 .. cardinality(seqs) LOOP
        DELETE FROM heddle.inbox m WHERE m.partition_id = partition_ids[i] AND m.seq = seqs[i];
        IF NOT FOUND THEN
            RAISE 'the message has been handled' USING ERRCODE = 'HD001';
        END IF;
    END LOOP;
END $$;
CREATE FUNCTION heddle.discard(kind_id integer, dead_letter_id text) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    DELETE FROM heddle.dead_letters d WHERE d.kind = kind_id AND d.id = dead_letter_id;
    IF NOT FOUND THEN
        RAISE 'the dead letter is gone' USING ERRCODE = 'HD001';
    END IF;
END $$;
CREATE FUNCTION heddle.enter_namespace(namespace_id integer) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF NOT pg_try_advisory_xact_lock_shared(1751409774, namespace_id) THEN
        RAISE 'the namespace is being restored' USING ERRCODE = 'HD002';
    END IF;
    -- What is acknowledged must be on disk, whatever the session's default.
    IF current_setting('synchronous_commit') = 'off' THEN
        PERFORM set_config('synchronous_commit', 'on', true);
    END IF;
END $$;
CREATE FUNCTION heddle.fence(namespace_id integer, writer_id bigint, commit_number bigint, partition_ids integer[], tokens bigint[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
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
CREATE FUNCTION heddle.poll_inboxes(partition_ids integer[], held bigint[]) RETURNS TABLE(partition_id integer, token bigint, last_seq bigint)
    LANGUAGE plpgsql STABLE
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
BEGIN
    RETURN QUERY
    SELECT c.partition_id, c.token,
           coalesce((SELECT m.seq FROM heddle.inbox m
                     WHERE m.partition_id = c.partition_id AND m.seq NOT IN (SELECT unnest(held))
                     ORDER BY m.seq DESC LIMIT 1), 0)
    FROM heddle.claims c
    WHERE c.partition_id = ANY (partition_ids) AND c.server_start = pg_postmaster_start_time();
END $$;
CREATE FUNCTION heddle.post_outbox() RETURNS trigger
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
BEGIN
    INSERT INTO heddle.inbox (partition_id, format, key, data) VALUES (NEW.partition_id, NEW.format, NEW.key, NEW.data);
    DELETE FROM heddle.outbox o WHERE o.ctid = NEW.ctid;
    PERFORM pg_notify('heddle_' || NEW.namespace, '- i' || NEW.partition_id);
    RETURN NULL;
END $$;
CREATE FUNCTION heddle.put_attachments(kinds integer[], classes text[], names text[], expiries bigint[], datas bytea[]) RETURNS void
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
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
CREATE FUNCTION heddle.put_records(kinds integer[], digests bytea[], partition_ids integer[], versions bigint[], keys bytea[], records bytea[], shown_keys bytea[], shown_records bytea[], states bytea[], state_groups bytea[], group_hashes bigint[], entereds bigint[], wakes bigint[], have_tasks boolean[], old_versions bigint[]) RETURNS void
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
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
CREATE FUNCTION heddle.read_inboxes(partition_ids integer[], held bigint[], max_rows integer, max_bytes integer) RETURNS TABLE(partition_id integer, seq bigint, stored bigint, format integer, data bytea)
    LANGUAGE plpgsql STABLE
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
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
CREATE FUNCTION heddle.read_records(kinds integer[], digests bytea[], with_record boolean) RETURNS TABLE(place bigint, version bigint, record bytea)
    LANGUAGE plpgsql STABLE
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
BEGIN
    RETURN QUERY
    SELECT a.place, r.version, CASE WHEN with_record THEN r.record END
    FROM unnest(kinds, digests) WITH ORDINALITY a(kind, digest, place)
    CROSS JOIN LATERAL (SELECT r.version, r.record FROM heddle.records r WHERE r.kind = a.kind AND r.digest = a.digest LIMIT 1) r;
END $$;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE heddle.attachments (
    kind integer NOT NULL,
    class text NOT NULL,
    name text NOT NULL,
    expires bigint NOT NULL,
    data bytea NOT NULL
);
CREATE TABLE heddle.claims (
    partition_id integer NOT NULL,
    host text NOT NULL,
    token bigint NOT NULL,
    format integer NOT NULL,
    server_start timestamp with time zone NOT NULL
);
CREATE TABLE heddle.dead_letters (
    kind integer NOT NULL,
    id text NOT NULL,
    seq bigint NOT NULL,
    data bytea NOT NULL
);
ALTER TABLE heddle.dead_letters ALTER COLUMN seq ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME heddle.dead_letters_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE heddle.heartbeats (
    namespace integer NOT NULL,
    kind bytea NOT NULL,
    host text NOT NULL,
    stored timestamp with time zone NOT NULL,
    data bytea NOT NULL
)
WITH (fillfactor='50');
CREATE TABLE heddle.inbox (
    partition_id integer NOT NULL,
    seq bigint NOT NULL,
    stored bigint DEFAULT (EXTRACT(epoch FROM clock_timestamp()) * '1000000000'::numeric) NOT NULL,
    format integer NOT NULL,
    key bytea NOT NULL,
    data bytea NOT NULL
)
WITH (vacuum_truncate='false');
ALTER TABLE heddle.inbox ALTER COLUMN seq ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME heddle.inbox_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE heddle.kinds (
    id integer NOT NULL,
    namespace integer NOT NULL,
    name bytea NOT NULL,
    shown_name bytea NOT NULL
);
ALTER TABLE heddle.kinds ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME heddle.kinds_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    MAXVALUE 8388606
    CACHE 1
);
CREATE TABLE heddle.namespaces (
    id integer NOT NULL,
    name bytea NOT NULL,
    shown_name bytea NOT NULL,
    uid text NOT NULL,
    partitions integer NOT NULL,
    format integer NOT NULL
);
CREATE TABLE heddle.records (
    kind integer NOT NULL,
    digest bytea NOT NULL,
    partition_id integer NOT NULL,
    version bigint NOT NULL,
    key bytea NOT NULL,
    record bytea NOT NULL,
    shown_key bytea,
    shown_record bytea,
    state bytea,
    state_group bytea,
    group_hash bigint,
    entered bigint NOT NULL,
    wake bigint NOT NULL,
    has_tasks boolean NOT NULL
)
WITH (fillfactor='80');
CREATE VIEW heddle.machines AS
 SELECT convert_from(n.shown_name, 'UTF8'::name) AS namespace,
    convert_from(k.shown_name, 'UTF8'::name) AS kind,
    convert_from(COALESCE(r.shown_key, r.key), 'UTF8'::name) AS key,
    r.key AS key_bytes,
    (convert_from(r.state, 'UTF8'::name))::jsonb AS state,
    (j.record -> 'data'::text) AS data,
    COALESCE(((j.record ->> 'final'::text))::boolean, false) AS final,
    ((j.record ->> 'revision'::text))::bigint AS revision,
    (to_timestamp((0)::double precision) + (((((j.record ->> 'created'::text))::bigint / 1000))::double precision * '00:00:00.000001'::interval)) AS created,
    (to_timestamp((0)::double precision) + (((r.entered / 1000))::double precision * '00:00:00.000001'::interval)) AS entered,
    (to_timestamp((0)::double precision) + (((((j.record ->> 'updated'::text))::bigint / 1000))::double precision * '00:00:00.000001'::interval)) AS updated
   FROM (((heddle.records r
     JOIN heddle.kinds k ON ((k.id = r.kind)))
     JOIN heddle.namespaces n ON ((n.id = k.namespace)))
     CROSS JOIN LATERAL ( SELECT (convert_from(COALESCE(r.shown_record, r.record), 'UTF8'::name))::jsonb AS record) j)
  WHERE (r.state IS NOT NULL);
ALTER TABLE heddle.namespaces ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME heddle.namespaces_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE heddle.outbox (
    namespace integer NOT NULL,
    partition_id integer NOT NULL,
    format integer NOT NULL,
    key bytea NOT NULL,
    data bytea NOT NULL
)
WITH (vacuum_truncate='false');
CREATE TABLE heddle.replies (
    engine text NOT NULL,
    seq bigint NOT NULL,
    stored timestamp with time zone DEFAULT now() NOT NULL,
    data bytea NOT NULL
)
WITH (vacuum_truncate='false');
ALTER TABLE heddle.replies ALTER COLUMN seq ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME heddle.replies_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE heddle.schema_version (
    version integer NOT NULL
);
CREATE TABLE heddle.writers (
    id bigint NOT NULL,
    number bigint NOT NULL,
    committed boolean NOT NULL,
    stored timestamp with time zone NOT NULL
)
WITH (fillfactor='50');
INSERT INTO heddle.claims VALUES (283, '', 3919569312980607054, 2, '2026-12-31 04:10:46.999017+00');
INSERT INTO heddle.claims VALUES (271, '', 352386419133403651, 2, '2026-12-31 04:10:46.999017+00');
INSERT INTO heddle.claims VALUES (281, '', 97094453807770407, 2, '2026-12-31 04:10:46.999017+00');
INSERT INTO heddle.claims VALUES (280, '', 761438010836270567, 2, '2026-12-31 04:10:46.999017+00');
INSERT INTO heddle.claims VALUES (286, '', 4581635850374938644, 2, '2026-12-31 04:10:46.999017+00');
INSERT INTO heddle.claims VALUES (268, '', 2184797387571479725, 2, '2026-12-31 04:10:46.999017+00');
INSERT INTO heddle.claims VALUES (256, '', 3877677937187075509, 2, '2026-12-31 04:10:46.999017+00');
INSERT INTO heddle.claims VALUES (282, '', 2405915432609600206, 2, '2026-12-31 04:10:46.999017+00');
INSERT INTO heddle.claims VALUES (265, '', 1402563947253793477, 2, '2026-12-31 04:10:46.999017+00');
INSERT INTO heddle.claims VALUES (272, '', 3621712859660808526, 2, '2026-12-31 04:10:46.999017+00');
INSERT INTO heddle.claims VALUES (285, '', 650314499113925273, 2, '2026-12-31 04:10:46.999017+00');
INSERT INTO heddle.claims VALUES (278, '', 2100165349109330007, 2, '2026-12-31 04:10:46.999017+00');
INSERT INTO heddle.claims VALUES (269, '', 4159802402679958223, 2, '2026-12-31 04:10:46.999017+00');
INSERT INTO heddle.claims VALUES (284, '', 2526063084945479600, 2, '2026-12-31 04:10:46.999017+00');
INSERT INTO heddle.claims VALUES (258, '', 1545500054637089759, 2, '2026-12-31 04:10:46.999017+00');
INSERT INTO heddle.claims VALUES (273, '', 3347522955015043663, 2, '2026-12-31 04:10:46.999017+00');
INSERT INTO heddle.claims VALUES (261, '', 3620522330302535992, 2, '2026-12-31 04:10:46.999017+00');
INSERT INTO heddle.claims VALUES (275, '', 784754766416447309, 2, '2026-12-31 04:10:46.999017+00');
INSERT INTO heddle.claims VALUES (263, '', 1348563543654351236, 2, '2026-12-31 04:10:46.999017+00');
INSERT INTO heddle.claims VALUES (279, '', 1745757248923341892, 2, '2026-12-31 04:10:46.999017+00');
INSERT INTO heddle.claims VALUES (267, '', 1069003114917635794, 2, '2026-12-31 04:10:46.999017+00');
INSERT INTO heddle.claims VALUES (287, '', 3756494949391393954, 2, '2026-12-31 04:10:46.999017+00');
INSERT INTO heddle.claims VALUES (274, '', 3273296402857300324, 2, '2026-12-31 04:10:46.999017+00');
INSERT INTO heddle.claims VALUES (259, '', 2034185633659609033, 2, '2026-12-31 04:10:46.999017+00');
INSERT INTO heddle.claims VALUES (257, '', 806070769174279243, 2, '2026-12-31 04:10:46.999017+00');
INSERT INTO heddle.claims VALUES (262, '', 4248498182746560801, 2, '2026-12-31 04:10:46.999017+00');
INSERT INTO heddle.claims VALUES (266, '', 4448744008041236724, 2, '2026-12-31 04:10:46.999017+00');
INSERT INTO heddle.claims VALUES (276, '', 641276460403761185, 2, '2026-12-31 04:10:46.999017+00');
INSERT INTO heddle.claims VALUES (260, '', 2294213520619667011, 2, '2026-12-31 04:10:46.999017+00');
INSERT INTO heddle.claims VALUES (277, '', 3321607057194402946, 2, '2026-12-31 04:10:46.999017+00');
INSERT INTO heddle.claims VALUES (270, '', 4042139772175105090, 2, '2026-12-31 04:10:46.999017+00');
INSERT INTO heddle.claims VALUES (264, '', 396138357227049615, 2, '2026-12-31 04:10:46.999017+00');
INSERT INTO heddle.dead_letters OVERRIDING SYSTEM VALUE VALUES (1, 'KyVfjygyuTTOpBNFGehc6a', 1, '\x7b22666f726d6174223a322c226b6579223a225a4756685a413d3d222c226576656e74223a7b22626f6479223a7b2254657874223a2266222c2253514c223a22494e5345525420494e544f206c696e65732056414c5545532028243129222c225265706c79223a2270672e524141564f33334445415a5859454742524652495a354632514b2e31227d2c2263616c6c73223a5b2270672e524141564f33334445415a5859454742524652495a354632514b2e31225d7d2c226572726f72223a7b2274657874223a224552524f523a2072656c6174696f6e205c226c696e65735c2220646f6573206e6f74206578697374202853514c535441544520343250303129227d2c2274696d65223a313739383639303234373233383038383539397d');
INSERT INTO heddle.heartbeats VALUES (1, '\x6a6f75726e616c', 'fnphdEG3gwyt50hg', '2026-12-31 04:10:47.26024+00', '\x7b22686f7374223a22666e7068644547336777797435306867222c2276657273696f6e223a5b322c305d2c226e756d626572223a36362c22627965223a747275657d');
INSERT INTO heddle.inbox OVERRIDING SYSTEM VALUE VALUES (273, 5, 1798690247329916000, 2, '\x77616974696e67', '\x7b226b6579223a226432467064476c755a773d3d222c22626f6479223a7b2254657874223a2264222c2253514c223a22222c225265706c79223a6e756c6c7d7d');
INSERT INTO heddle.inbox OVERRIDING SYSTEM VALUE VALUES (273, 6, 1798690247334973000, 2, '\x77616974696e67', '\x7b226b6579223a226432467064476c755a773d3d222c22626f6479223a7b2254657874223a2265222c2253514c223a22222c225265706c79223a6e756c6c7d7d');
INSERT INTO heddle.kinds OVERRIDING SYSTEM VALUE VALUES (1, 1, '\x6a6f75726e616c', '\x6a6f75726e616c');
INSERT INTO heddle.namespaces OVERRIDING SYSTEM VALUE VALUES (1, '\x64656661756c74', '\x64656661756c74', 'postgres-SMHF46OGNPEKHXTTSNFP4RMPQ7', 32, 2);
INSERT INTO heddle.records VALUES (1, '\x4b4b4f6c36423065696644767877746a763346376b684e7a', 272, 3476358051301771572, '\x64656164', '\x7b22666f726d6174223a322c226b6579223a225a4756685a413d3d222c227265766973696f6e223a313739383639303234373233352c227374617465223a226f70656e222c2264617461223a7b224c696e6573223a6e756c6c7d2c2263726561746564223a313739383639303234373233343831343438302c22656e7465726564223a313739383639303234373233343831343438302c2275706461746564223a313739383639303234373233343831343438307d', NULL, NULL, '\x226f70656e22', '\x7b227374617465223a22496d39775a573469227d', 3835690869410392415, 1798690247234814480, 0, false);
INSERT INTO heddle.records VALUES (1, '\x546e4a4f5572767155783147746c48702d39352d6e576261', 287, 626356037484290067, '\x68616e646c6564', '\x7b22666f726d6174223a322c226b6579223a22614746755a47786c5a413d3d222c227265766973696f6e223a313739383639303234373231372c227374617465223a226f70656e222c2264617461223a7b224c696e6573223a5b2261222c2262225d7d2c2263726561746564223a313739383639303234373231333035363731342c22656e7465726564223a313739383639303234373231333035363731342c2275706461746564223a313739383639303234373234333434393438347d', NULL, NULL, '\x226f70656e22', '\x7b227374617465223a22496d39775a573469227d', 3835690869410392415, 1798690247213056714, 0, false);
INSERT INTO heddle.records VALUES (1, '\x79324e7277304371466861415a466539676a427a364e3566', 275, 1790067832268156695, '\x6b657900ff', '\x7b22666f726d6174223a322c226b6579223a22613256354150383d222c227265766973696f6e223a313739383639303234373233372c227374617465223a226f70656e222c2264617461223a7b224c696e6573223a5b2263225d7d2c2263726561746564223a313739383639303234373233343132363038392c22656e7465726564223a313739383639303234373233343132363038392c2275706461746564223a313739383639303234373234353638313431367d', '\x6b6579efbfbdefbfbd', NULL, '\x226f70656e22', '\x7b227374617465223a22496d39775a573469227d', 3835690869410392415, 1798690247234126089, 0, false);
INSERT INTO heddle.schema_version VALUES (1);
INSERT INTO heddle.writers VALUES (4479671146729857357, 3, true, '2026-12-31 04:10:47.238722+00');
INSERT INTO heddle.writers VALUES (2422658743316872244, 4, true, '2026-12-31 04:10:47.24364+00');
INSERT INTO heddle.writers VALUES (4025920763580384524, 4, true, '2026-12-31 04:10:47.245824+00');
INSERT INTO heddle.writers VALUES (2321701551928352551, 1, true, '2026-12-31 04:10:47.327129+00');
INSERT INTO heddle.writers VALUES (1116878134637406429, 1, true, '2026-12-31 04:10:47.334565+00');
SELECT pg_catalog.setval('heddle.dead_letters_seq_seq', 1, true);
SELECT pg_catalog.setval('heddle.inbox_seq_seq', 6, true);
SELECT pg_catalog.setval('heddle.kinds_id_seq', 1, true);
SELECT pg_catalog.setval('heddle.namespaces_id_seq', 1, true);
SELECT pg_catalog.setval('heddle.replies_seq_seq', 1, false);
ALTER TABLE ONLY heddle.attachments
    ADD CONSTRAINT attachments_pkey PRIMARY KEY (kind, class, name);
ALTER TABLE ONLY heddle.claims
    ADD CONSTRAINT claims_pkey PRIMARY KEY (partition_id);
ALTER TABLE ONLY heddle.dead_letters
    ADD CONSTRAINT dead_letters_pkey PRIMARY KEY (kind, id);
ALTER TABLE ONLY heddle.heartbeats
    ADD CONSTRAINT heartbeats_pkey PRIMARY KEY (namespace, kind, host);
ALTER TABLE ONLY heddle.inbox
    ADD CONSTRAINT inbox_pkey PRIMARY KEY (partition_id, seq);
ALTER TABLE ONLY heddle.kinds
    ADD CONSTRAINT kinds_namespace_name_key UNIQUE (namespace, name);
ALTER TABLE ONLY heddle.kinds
    ADD CONSTRAINT kinds_pkey PRIMARY KEY (id);
ALTER TABLE ONLY heddle.namespaces
    ADD CONSTRAINT namespaces_name_key UNIQUE (name);
ALTER TABLE ONLY heddle.namespaces
    ADD CONSTRAINT namespaces_pkey PRIMARY KEY (id);
ALTER TABLE ONLY heddle.records
    ADD CONSTRAINT records_pkey PRIMARY KEY (kind, digest);
ALTER TABLE ONLY heddle.replies
    ADD CONSTRAINT replies_pkey PRIMARY KEY (engine, seq);
ALTER TABLE ONLY heddle.writers
    ADD CONSTRAINT writers_pkey PRIMARY KEY (id);
CREATE INDEX attachments_by_expiry ON heddle.attachments USING btree (expires) WHERE (expires <> 0);
CREATE INDEX dead_letters_in_order ON heddle.dead_letters USING btree (kind, seq);
CREATE INDEX records_by_state ON heddle.records USING btree (kind, group_hash, entered, digest) WHERE (group_hash IS NOT NULL);
CREATE INDEX records_by_wake ON heddle.records USING btree (partition_id, wake, digest) WHERE (wake <> 0);
CREATE INDEX records_with_tasks ON heddle.records USING btree (partition_id, digest) WHERE has_tasks;
CREATE CONSTRAINT TRIGGER post_outbox AFTER INSERT ON heddle.outbox DEFERRABLE INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION heddle.post_outbox();
ALTER TABLE ONLY heddle.kinds
    ADD CONSTRAINT kinds_namespace_fkey FOREIGN KEY (namespace) REFERENCES heddle.namespaces(id);
