//! One worker's membership of a cluster. The atomic operations are the functions in `cluster.sql`.

use std::time::{Duration, Instant};

use mannerly_core::Timestamp;

use super::codec::{decode_json, to_bigint};
use super::connection::Connection;
use crate::cluster::{ClusterStatus, JoinKind, JoinResponse, LEASE_DURATION, SharedSettings, WorkerId};
use crate::error::Result;

const ORPHANED_MESSAGE_CHECK_INTERVAL: Duration = Duration::from_secs(3);
/// An expired worker that cannot be removed for this long is logged.
const BLOCKED_REMOVAL_TIME: Duration = Duration::from_secs(3);

const SELECT_STATUS: &str = "
    SELECT get_time(), workers.*, scope_change_count, is_finished,
        (SELECT count(*) FROM (SELECT FROM host_state WHERE due <= (SELECT get_time()) ORDER BY due LIMIT $2) AS hosts),
        EXISTS (SELECT FROM host_state WHERE owner IS NOT NULL)
    FROM crawl, (
        SELECT count(*), coalesce(sum(busy_host_count) FILTER (WHERE id <> $1), 0)::bigint,
            coalesce(bool_or(is_expired(worker)), false)
        FROM worker
    ) AS workers";

pub(super) struct Membership {
    worker_id: WorkerId,
    reported_busy_host_count: usize,
    last_orphan_check: Instant,
    /// `None` once the wait for an expired worker has been logged.
    last_without_expired_worker: Option<Instant>,
}

impl Membership {
    /// Returns the server's response, and the membership if the response grants one.
    pub fn join(
        connection: &mut Connection,
        settings: &SharedSettings,
        kind: JoinKind,
    ) -> Result<(JoinResponse, Option<Self>)> {
        let settings = serde_json::to_string(settings).map_err(|error| connection.build_corruption_error(error))?;
        let sql = "SELECT response, worker_id, cluster_settings FROM join_cluster($1, make_interval(secs => $2), $3)";
        let is_rejoining = kind == JoinKind::Rejoin;
        let response =
            connection.query_one(sql, &[&settings, &LEASE_DURATION.as_secs_f64(), &is_rejoining], |row| {
                Ok(match row.try_get(0)? {
                    "leader" => JoinResponse::Leader(WorkerId(row.try_get(1)?)),
                    "member" => JoinResponse::Member(WorkerId(row.try_get(1)?)),
                    "settings_mismatch" => JoinResponse::SettingsMismatch(decode_json(row, 2)?),
                    "pass_finished" => JoinResponse::PassFinished,
                    _ => JoinResponse::RetryLater,
                })
            })?;
        let membership = match response {
            JoinResponse::Leader(worker_id) | JoinResponse::Member(worker_id) => Some(Self {
                worker_id,
                reported_busy_host_count: 0,
                last_orphan_check: Instant::now(),
                last_without_expired_worker: Some(Instant::now()),
            }),
            _ => None,
        };
        Ok((response, membership))
    }

    pub fn worker_id(&self) -> WorkerId {
        self.worker_id
    }

    pub fn poll_status(&mut self, connection: &mut Connection, busy_host_count: usize) -> Result<ClusterStatus> {
        let id = self.worker_id.0;
        if std::mem::replace(&mut self.reported_busy_host_count, busy_host_count) != busy_host_count {
            let sql = "UPDATE worker SET busy_host_count = $2 WHERE id = $1";
            connection.execute(sql, &[&id, &to_bigint(busy_host_count)])?;
        }
        let due_limit = to_bigint(ClusterStatus::MAX_DUE_HOST_COUNT);
        let (status, has_expired_worker) = connection.query_one(SELECT_STATUS, &[&id, &due_limit], |row| {
            let get_count = |column| row.try_get::<_, i64>(column).map(|count| count.try_into().unwrap_or_default());
            let status = ClusterStatus {
                now: Timestamp::from_micros(row.try_get(0)?),
                worker_count: get_count(1)?,
                other_busy_host_count: get_count(2)?,
                scope_change_count: get_count(4)?,
                is_finished: row.try_get(5)?,
                due_host_count: get_count(6)?,
                is_any_host_claimed: row.try_get(7)?,
            };
            Ok((status, row.try_get(3)?))
        })?;
        if has_expired_worker {
            connection.execute("SELECT remove_expired_workers()", &[])?;
            if self.last_without_expired_worker.take_if(|time| time.elapsed() > BLOCKED_REMOVAL_TIME).is_some() {
                tracing::warn!(
                    "waiting to take over the hosts of an expired worker: a process of {} still holds their lock; \
                     look for it in pg_stat_activity",
                    connection.address()
                );
            }
        } else {
            self.last_without_expired_worker = Some(Instant::now());
        }
        if self.last_orphan_check.elapsed() > ORPHANED_MESSAGE_CHECK_INTERVAL {
            connection.execute("SELECT unassign_orphaned_messages()", &[])?;
            self.last_orphan_check = Instant::now();
        }
        Ok(status)
    }
}
