-- The current format of one crawl. Each crawl has its own schema. Times are microseconds since 1970.
--
-- A migration creates these tables and functions next to those of the earlier format, so their names must differ.
-- Every version reads crawl.format, and --fresh reads worker.expires in every format: those names never change.

CREATE TABLE crawl (
    format integer NOT NULL,
    state text NOT NULL DEFAULT '{}',
    is_finished boolean NOT NULL DEFAULT false,
    shared_settings text NOT NULL DEFAULT '{}',
    leader bigint,
    scope_change_count bigint NOT NULL DEFAULT 0,
    -- The value of scope_change_count when the records were last filtered.
    filtered_scope_change_count bigint NOT NULL DEFAULT 0
);
CREATE TABLE scope_change (number bigint PRIMARY KEY, body text NOT NULL);

-- One lease covers all of a worker's hosts, so a renewal writes one row.
CREATE TABLE worker (
    id bigint PRIMARY KEY,
    lease interval NOT NULL,
    expires timestamptz NOT NULL,
    busy_host_count bigint NOT NULL DEFAULT 0,
    reserved_page_count bigint NOT NULL DEFAULT 0
);

-- When a run has finished, the holder of this lease streams the URLs that were not fetched. It has one row.
CREATE TABLE stream_lease (completed_run bigint NOT NULL, backend_pid integer NOT NULL, expires timestamptz NOT NULL);
INSERT INTO stream_lease VALUES (0, 0, '-infinity');

-- Each worker has its own rows, so that no commit waits for another. Worker 0 holds the sums of those that have left.
CREATE TABLE counter (
    name text COLLATE "C",
    worker bigint,
    count bigint NOT NULL,
    PRIMARY KEY (name, worker)
) WITH (fillfactor = 50);

-- A URL's sort key is its origin, a space and its path, which sorts by origin and then path. An index entry cannot hold
-- every URL, so the key is split into a prefix and a suffix, and the index holds a digest of the suffix.
CREATE TABLE url_record (
    rank bigint,
    prefix text COLLATE "C",
    digest bytea,
    suffix text COLLATE "C" NOT NULL,
    -- The index key of the origin, while the URL is queued.
    queue text COLLATE "C",
    record text NOT NULL,
    PRIMARY KEY (prefix, digest)
);
CREATE INDEX url_record_queue ON url_record (queue, rank, prefix) WHERE queue IS NOT NULL;

CREATE TABLE outlinks (key text COLLATE "C" PRIMARY KEY, encoded bytea NOT NULL);
CREATE TABLE extracted_content (key text COLLATE "C" PRIMARY KEY, encoded bytea NOT NULL);
CREATE TABLE robots_file (
    key text COLLATE "C" PRIMARY KEY,
    status integer NOT NULL,
    fetched_at bigint NOT NULL,
    body bytea NOT NULL
);

-- due is NULL while the host is claimed or has no queued URLs. orphaned_at is when its owner was last removed.
CREATE TABLE host_state (
    owner bigint,
    due bigint,
    orphaned_at bigint NOT NULL DEFAULT 0,
    key text COLLATE "C" PRIMARY KEY,
    name text NOT NULL,
    state text NOT NULL DEFAULT '{}'
) WITH (fillfactor = 70);
CREATE INDEX host_state_due ON host_state (due) WHERE due IS NOT NULL;
CREATE INDEX host_state_owner ON host_state (owner) WHERE owner IS NOT NULL;

-- recipient is the worker that owned the host when the messages were sent, or 0. Senders never lock a host's row.
-- A negative recipient defers the messages until the worker with that id, negated, is removed.
CREATE TABLE host_message (
    recipient bigint,
    id bigint GENERATED ALWAYS AS IDENTITY (CACHE 100),
    host text NOT NULL,
    messages text NOT NULL,
    PRIMARY KEY (recipient, id)
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000);

CREATE FUNCTION get_prefix(sort_key text) RETURNS text LANGUAGE sql STABLE AS $$ SELECT left(sort_key, 1000) $$;
CREATE FUNCTION get_suffix(sort_key text) RETURNS text LANGUAGE sql STABLE AS $$ SELECT substr(sort_key, 1001) $$;
CREATE FUNCTION hash_suffix(sort_key text) RETURNS bytea LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN get_suffix(sort_key) = '' THEN '' ELSE sha256(convert_to(get_suffix(sort_key), 'UTF8')) END
$$;

-- Shortens any name to fit an index entry.
CREATE FUNCTION get_index_key(name text) RETURNS text LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN octet_length(name) <= 1000 THEN name ELSE get_prefix(name) || encode(hash_suffix(name), 'hex') END
$$;

CREATE FUNCTION get_time() RETURNS bigint LANGUAGE sql AS $$
    SELECT (date_part('epoch', clock_timestamp()) * 1000000)::bigint
$$;
