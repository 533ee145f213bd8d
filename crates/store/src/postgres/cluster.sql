-- The operations that must be atomic across workers. Each is one statement, so a frozen worker holds no lock midway.
--
-- The lock order is: the cluster's advisory lock, the worker's own row, the crawl's row. The advisory lock is shared
-- for claims, and exclusive for joining, leaving and acquiring the leadership. A frozen server process keeps its
-- locks, so the steps that every round repeats give up on a lock instead of failing.

CREATE FUNCTION get_cluster_lock_id() RETURNS bigint LANGUAGE sql STABLE AS $$ SELECT 'crawl'::regclass::oid::bigint $$;

CREATE FUNCTION try_lock_cluster(is_exclusive boolean) RETURNS boolean LANGUAGE plpgsql SET lock_timeout = '100ms' AS $$
BEGIN
    IF is_exclusive THEN
        PERFORM pg_advisory_xact_lock(get_cluster_lock_id());
    ELSE
        PERFORM pg_advisory_xact_lock_shared(get_cluster_lock_id());
    END IF;
    RETURN true;
EXCEPTION WHEN lock_not_available THEN
    RETURN false;
END $$;

-- The fence. The row stays locked until the transaction ends, so the worker's hosts cannot be reassigned before that.
CREATE FUNCTION renew_lease(worker_id bigint, used_page_count bigint DEFAULT 0) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE worker
    SET expires = clock_timestamp() + lease, reserved_page_count = greatest(0, reserved_page_count - used_page_count)
    WHERE id = worker_id AND expires > clock_timestamp();
    IF NOT FOUND THEN
        RAISE 'the lease of worker % has expired', worker_id USING ERRCODE = 'ML001';
    END IF;
END $$;

CREATE FUNCTION remove_worker(worker_id bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(get_cluster_lock_id());
    -- Waiting for the worker's unfinished commit would block the whole cluster.
    PERFORM FROM worker WHERE id = worker_id FOR UPDATE NOWAIT;
    DELETE FROM worker WHERE id = worker_id;
    UPDATE crawl SET leader = NULL WHERE leader = worker_id;
    UPDATE host_state SET owner = NULL, due = 0, orphaned_at = get_time() WHERE owner = worker_id;
    UPDATE host_message SET recipient = 0 WHERE recipient IN (worker_id, -worker_id);
    WITH removed AS (DELETE FROM counter WHERE worker = worker_id RETURNING name, count)
    INSERT INTO counter SELECT name, 0, count FROM removed
    ON CONFLICT (name, worker) DO UPDATE SET count = counter.count + excluded.count;
END $$;

-- After a server restart, workers have one lease duration to reconnect and report pauses that they could not commit.
CREATE FUNCTION is_expired(member worker) RETURNS boolean LANGUAGE sql AS $$
    SELECT greatest(member.expires, pg_postmaster_start_time() + member.lease) < clock_timestamp()
$$;

CREATE FUNCTION remove_expired_workers() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    expired_id bigint;
BEGIN
    IF NOT try_lock_cluster(true) THEN
        RETURN;
    END IF;
    FOR expired_id IN SELECT id FROM worker WHERE is_expired(worker) FOR UPDATE SKIP LOCKED LOOP
        PERFORM remove_worker(expired_id);
    END LOOP;
END $$;

CREATE FUNCTION set_leader(worker_id bigint) RETURNS void LANGUAGE sql AS $$
    UPDATE crawl SET leader = worker_id;
    UPDATE host_message SET recipient = worker_id WHERE recipient >= 0 AND recipient <> worker_id;
$$;

CREATE FUNCTION join_cluster(
    worker_settings text, lease_duration interval, is_rejoining boolean,
    OUT response text, OUT worker_id bigint, OUT cluster_settings text
) LANGUAGE plpgsql AS $$
DECLARE
    crawl_row crawl;
BEGIN
    PERFORM pg_advisory_xact_lock(get_cluster_lock_id());
    PERFORM remove_expired_workers();
    SELECT * INTO crawl_row FROM crawl;
    cluster_settings := crawl_row.shared_settings;
    -- Transaction ids never repeat, not even after the crawl is discarded.
    worker_id := txid_current();
    response := CASE
        WHEN crawl_row.is_finished AND is_rejoining THEN 'pass_finished'
        WHEN NOT EXISTS (SELECT FROM worker) THEN 'leader'
        WHEN crawl_row.is_finished THEN 'retry_later'
        WHEN cluster_settings <> worker_settings THEN 'settings_mismatch'
        WHEN crawl_row.leader IS NOT NULL THEN 'retry_later'
        ELSE 'member'
    END;
    IF response = 'leader' THEN
        UPDATE crawl SET shared_settings = worker_settings, scope_change_count = 0, filtered_scope_change_count = 0;
        DELETE FROM scope_change;
        PERFORM set_leader(worker_id);
    END IF;
    IF response IN ('leader', 'member') THEN
        INSERT INTO worker VALUES (worker_id, lease_duration, clock_timestamp() + lease_duration);
    END IF;
END $$;

-- Locks the cluster for a claim and renews the lease. Returns whether the worker may claim hosts.
CREATE FUNCTION begin_claim(worker_id bigint) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    IF NOT try_lock_cluster(false) THEN
        RETURN false;
    END IF;
    PERFORM renew_lease(worker_id);
    RETURN (SELECT coalesce(leader, worker_id) = worker_id AND NOT is_finished FROM crawl);
END $$;

CREATE FUNCTION claim_due_hosts(worker_id bigint, due_by bigint, max_count bigint) RETURNS SETOF host_state
LANGUAGE plpgsql AS $$
BEGIN
    IF begin_claim(worker_id) THEN
        RETURN QUERY UPDATE host_state SET owner = worker_id, due = NULL
        WHERE key = ANY (ARRAY(
            SELECT key FROM host_state WHERE due <= due_by ORDER BY due LIMIT max_count FOR UPDATE SKIP LOCKED
        ))
        RETURNING *;
    END IF;
END $$;

-- Assigns messages without a recipient to their host's owner. This worker claims the hosts that have no owner.
CREATE FUNCTION claim_hosts_with_messages(worker_id bigint) RETURNS SETOF host_state LANGUAGE plpgsql AS $$
DECLARE
    message_ids bigint[];
    host_names text[];
BEGIN
    IF NOT EXISTS (SELECT FROM host_message WHERE recipient = 0) THEN
        RETURN;
    ELSIF NOT begin_claim(worker_id) THEN
        RETURN;
    END IF;
    SELECT array_agg(id), array_agg(DISTINCT host) INTO message_ids, host_names FROM (
        SELECT id, host FROM host_message WHERE recipient = 0 ORDER BY id LIMIT 2000 FOR UPDATE SKIP LOCKED
    ) AS unassigned;
    INSERT INTO host_state (key, name)
    SELECT get_index_key(host_name), host_name FROM unnest(host_names) AS host_name
    WHERE (SELECT true FROM host_state WHERE key = get_index_key(host_name)) IS NULL ORDER BY 1
    ON CONFLICT DO NOTHING;
    RETURN QUERY UPDATE host_state SET owner = worker_id, due = NULL
    WHERE key = ANY (ARRAY(
        SELECT key FROM host_state
        WHERE key = ANY (ARRAY(SELECT get_index_key(host_name) FROM unnest(host_names) AS host_name)) AND owner IS NULL
        FOR UPDATE SKIP LOCKED
    ))
    RETURNING *;
    UPDATE host_message
    SET recipient = coalesce((SELECT owner FROM host_state WHERE key = get_index_key(host_message.host)), 0)
    WHERE recipient = 0 AND id = ANY (message_ids);
END $$;

-- Without this, a message that was sent while its recipient was being removed would never be processed.
CREATE FUNCTION unassign_orphaned_messages() RETURNS void LANGUAGE sql AS $$
    UPDATE host_message SET recipient = 0 WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM host_message WHERE recipient > 0 AND recipient NOT IN (SELECT id FROM worker)
        FOR UPDATE SKIP LOCKED
    ));
$$;

CREATE FUNCTION reserve_pages(worker_id bigint, requested_count bigint, page_limit bigint, counter_name text)
RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    granted_count bigint;
BEGIN
    PERFORM renew_lease(worker_id);
    PERFORM FROM crawl FOR UPDATE;
    -- One statement, so that another worker's commit is visible in both sums or in neither.
    UPDATE worker SET reserved_page_count = greatest(0, least(requested_count, page_limit
        - (SELECT coalesce(sum(count), 0) FROM counter WHERE name = counter_name)
        - (SELECT coalesce(sum(reserved_page_count), 0) FROM worker WHERE id <> worker_id)
    ))
    WHERE id = worker_id RETURNING reserved_page_count INTO granted_count;
    RETURN granted_count;
END $$;

-- Outlinks come only from claimed hosts, and commit no later than their release. So with no claimed host and no
-- message, no URL can be discovered. Returns whether the records must be refiltered, or NULL if work remains.
CREATE FUNCTION acquire_leadership_if_idle(worker_id bigint, has_page_budget boolean, applied_change_count bigint)
RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    needs_refilter boolean;
    due_by bigint := get_time();
BEGIN
    IF NOT try_lock_cluster(true) THEN
        RETURN NULL;
    END IF;
    PERFORM renew_lease(worker_id);
    UPDATE crawl SET leader = worker_id
    WHERE leader IS NULL AND NOT is_finished AND scope_change_count = applied_change_count
        AND NOT EXISTS (SELECT FROM host_state WHERE owner IS NOT NULL)
        AND NOT (has_page_budget AND EXISTS (SELECT FROM host_state WHERE due <= due_by))
        AND NOT EXISTS (SELECT FROM host_message)
    RETURNING filtered_scope_change_count < scope_change_count INTO needs_refilter;
    RETURN needs_refilter;
END $$;

CREATE FUNCTION leave_or_acquire_leadership(worker_id bigint) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(get_cluster_lock_id());
    PERFORM remove_expired_workers();
    PERFORM renew_lease(worker_id);
    IF EXISTS (SELECT FROM worker WHERE id <> worker_id) OR (SELECT is_finished FROM crawl) THEN
        PERFORM remove_worker(worker_id);
        RETURN false;
    END IF;
    PERFORM set_leader(worker_id);
    RETURN true;
END $$;

-- Resets one batch, so that the statement meets its deadline. Returns whether there was any host to reset.
CREATE FUNCTION reset_host_due_times(worker_id bigint) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    PERFORM renew_lease(worker_id);
    UPDATE host_state SET due = 0
    WHERE key = ANY (ARRAY(SELECT key FROM host_state WHERE due > 0 ORDER BY due LIMIT 5000));
    RETURN FOUND;
END $$;

-- Returns whether this session holds the lease, or NULL if the rows of the run have been streamed.
CREATE FUNCTION acquire_stream_lease(run bigint, lease_duration interval) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    UPDATE stream_lease SET backend_pid = pg_backend_pid(), expires = clock_timestamp() + lease_duration
    WHERE completed_run < run AND (backend_pid = pg_backend_pid() OR expires < clock_timestamp());
    RETURN (SELECT FOUND FROM stream_lease WHERE completed_run < run);
END $$;
