//! Leases, leadership and the shared page limit.

use mannerly_core::model::counters::{self, Counters};
use mannerly_core::model::message::{HostMessage, ScopeChange};
use mannerly_core::model::state::{CrawlState, HostState, Stage};
use mannerly_store::{
    ClusterStore, HostStatus, JoinKind, JoinResponse, LeaderTask, PageBudgetState, PostgresStore, SharedSettings,
    StoreError, StoreReader, StoreWriter, WriteBatch,
};
use mannerly_tests::Postgres;

use crate::{join_as_new, open_store, parse_address, parse_url};

const HOST: &str = "a.example";

fn join_members<const N: usize>(postgres: &Postgres) -> [PostgresStore; N] {
    [(); N].map(|()| {
        let mut store = open_store(postgres, "test");
        join_as_new(&mut store);
        store.release_leadership().unwrap();
        store
    })
}

fn commit_host_status(store: &mut PostgresStore, status: HostStatus) -> Result<(), StoreError> {
    store.commit(&WriteBatch { hosts: vec![(HOST, &HostState::default(), status)], ..WriteBatch::default() })
}

fn send_message(store: &mut PostgresStore) {
    let messages = [HostMessage::PropagatePath(parse_url("http://a.example/"))];
    store.commit(&WriteBatch { messages: vec![(HOST, &messages)], ..WriteBatch::default() }).unwrap();
}

#[test]
fn concurrent_workers_create_one_schema_and_elect_one_leader() {
    let postgres = Postgres::start();
    let responses = std::thread::scope(|scope| {
        [(); 6]
            .map(|()| scope.spawn(|| join_as_new(&mut open_store(&postgres, "test"))))
            .map(|worker| worker.join().unwrap())
    });
    assert_eq!(responses.iter().filter(|response| **response == JoinResponse::RetryLater).count(), 5, "{responses:?}");

    let other_settings = SharedSettings::from([("--scope".into(), "any".into())]);
    assert_eq!(
        open_store(&postgres, "test").join_cluster(&other_settings, JoinKind::New).unwrap(),
        JoinResponse::SettingsMismatch(SharedSettings::new())
    );
    let reopen = |fresh| PostgresStore::open(&parse_address(&postgres), &"test".parse().unwrap(), fresh).err().unwrap();
    assert!(matches!(reopen(true), StoreError::Running { .. }));
    postgres.run_sql("UPDATE mannerly_test.crawl SET format = format + 1");
    assert!(reopen(false).to_string().contains("a newer mannerly"));
}

#[test]
fn an_expired_worker_is_fenced_and_its_hosts_and_messages_are_reassigned() {
    let postgres = Postgres::start();
    let [mut expired, mut successor] = join_members(&postgres);
    commit_host_status(&mut expired, HostStatus::Claimed).unwrap();
    send_message(&mut successor);
    assert_eq!(
        (successor.poll_status(0).unwrap().due_host_count, successor.list_messages_after(0, 9).unwrap().len()),
        (0, 0)
    );

    let before = successor.get_time().unwrap();
    postgres.run_sql(
        "UPDATE mannerly_test.worker SET expires = now(), lease = '0' WHERE id = (SELECT owner FROM mannerly_test.host_state)",
    );
    assert!(matches!(commit_host_status(&mut expired, HostStatus::NothingQueued), Err(StoreError::LeaseLost)));
    successor.poll_status(0).unwrap();
    let [(name, state)] = successor.claim_due_hosts(before, 9).unwrap().try_into().unwrap();
    assert!(*name == *HOST && state.politeness_state.last_end >= before, "{name} {state:?}");
    assert!(successor.claim_hosts_with_messages().unwrap().is_empty());
    assert_eq!(successor.list_messages_after(0, 9).unwrap().len(), 1);
    assert!(matches!(commit_host_status(&mut expired, HostStatus::NothingQueued), Err(StoreError::LeaseLost)));
    assert!(matches!(expired.claim_due_hosts(before, 9), Err(StoreError::LeaseLost)));
    assert!(successor.get_host(HOST).unwrap().is_some());
}

#[test]
fn a_lost_lease_is_reported_even_though_later_statements_of_the_commit_fail_too() {
    let postgres = Postgres::start();
    let [mut expired] = join_members(&postgres);
    postgres.run_sql("UPDATE mannerly_test.worker SET expires = now()");
    for _ in 0..500 {
        let result = commit_host_status(&mut expired, HostStatus::Claimed);
        assert!(matches!(result, Err(StoreError::LeaseLost)), "{result:?}");
    }
}

#[test]
fn a_snapshot_survives_a_database_restart_only_while_the_crawl_is_unchanged() {
    let mut postgres = Postgres::start();
    let [mut store] = join_members(&postgres);
    commit_host_status(&mut store, HostStatus::NextRun).unwrap();
    store.close().unwrap();
    for is_changed in [false, true] {
        postgres.crash();
        postgres.start_server();
        postgres.run_sql(&format!("INSERT INTO mannerly_test.counter SELECT 'fetched', 0, 1 WHERE {is_changed}"));
        assert_eq!(store.get_host(HOST).ok(), (!is_changed).then(|| Some(HostState::default())));
    }
}

#[test]
fn no_more_pages_are_reserved_than_are_left() {
    let postgres = Postgres::start();
    let [mut one, mut other] = join_members(&postgres);
    assert_eq!([&mut one, &mut other].map(|worker| worker.reserve_pages(7, 10).unwrap()), [7, 3]);
    let mut counters = Counters::default();
    counters.add(counters::PASS_PAGES, 2);
    one.commit(&WriteBatch { counters, ..WriteBatch::default() }).unwrap();
    assert_eq!(other.reserve_pages(9, 10).unwrap(), 3);
    assert_eq!([one.reserve_pages(4, 10).unwrap(), other.reserve_pages(9, 10).unwrap()], [4, 4]);
    one.close().unwrap();
    assert_eq!(other.reserve_pages(9, 10).unwrap(), 8);
}

#[test]
fn a_pass_finishes_only_without_pending_hosts_messages_or_scope_changes() {
    let postgres = Postgres::start();
    let [mut busy, mut idle] = join_members(&postgres);
    let mut acquire_leadership =
        |applied_count| idle.acquire_leadership_if_idle(PageBudgetState::Available, applied_count).unwrap();
    for status in [HostStatus::Claimed, HostStatus::Due(Default::default())] {
        commit_host_status(&mut busy, status).unwrap();
        assert_eq!(acquire_leadership(0), None);
    }
    commit_host_status(&mut busy, HostStatus::NothingQueued).unwrap();
    send_message(&mut busy);
    assert_eq!(acquire_leadership(0), None);

    assert_eq!(busy.claim_hosts_with_messages().unwrap().len(), 1);
    let (acknowledged_ids, scope_changes) =
        ([busy.list_messages_after(0, 9).unwrap()[0].id], [ScopeChange::SeedAdded(parse_url("http://b.example/"))]);
    busy.commit(&WriteBatch {
        acknowledged_message_ids: &acknowledged_ids,
        scope_changes: &scope_changes,
        ..WriteBatch::default()
    })
    .unwrap();
    commit_host_status(&mut busy, HostStatus::NothingQueued).unwrap();
    assert_eq!(
        [acquire_leadership(0), acquire_leadership(1), acquire_leadership(1)],
        [None, Some(LeaderTask::Refilter), None]
    );
    assert_eq!(idle.list_scope_changes(0).unwrap(), scope_changes);
    idle.release_leadership().unwrap();

    assert_eq!(busy.acquire_leadership_if_idle(PageBudgetState::Available, 1).unwrap(), Some(LeaderTask::FinishPass));
    let finished = CrawlState { stage: Stage::Finished, ..CrawlState::default() };
    busy.commit(&WriteBatch { crawl_state: Some(&finished), ..WriteBatch::default() }).unwrap();
    busy.close().unwrap();
    assert!(idle.poll_status(0).unwrap().is_finished);
    let mut late = open_store(&postgres, "test");
    let responses =
        [JoinKind::Rejoin, JoinKind::New].map(|kind| late.join_cluster(&SharedSettings::new(), kind).unwrap());
    assert_eq!(responses, [JoinResponse::PassFinished, JoinResponse::RetryLater]);
}
