//! One suite for both stores.

use mannerly_core::model::counters::Counters;
use mannerly_core::model::fetch_error::FetchError;
use mannerly_core::model::message::HostMessage;
use mannerly_core::model::outcome::Outcome;
use mannerly_core::model::outlinks::EncodedOutlinks;
use mannerly_core::model::record::{Rank, UrlRecord};
use mannerly_core::model::state::{CrawlState, HostState, StoredRobotsFile};
use mannerly_core::{PageUrl, Timestamp};
use mannerly_store::{HostStatus, PostgresStore, SqliteStore, StoreReader, StoreWriter, WriteBatch};
use mannerly_tests::Postgres;

use crate::{join_as_new, open_store, parse_address, parse_url};

/// Opens a reader of the store under test.
type OpenReader<'a> = &'a dyn Fn() -> Box<dyn StoreReader>;

const SUITE: [fn(&mut dyn StoreWriter, OpenReader<'_>); 7] = [
    every_kind_of_row_round_trips,
    records_are_listed_in_byte_order_of_origin_and_path,
    queued_records_are_listed_by_origin_and_rank,
    counters_add_up,
    hosts_are_claimed_once_in_order_of_due_time,
    messages_remain_until_acknowledged,
    a_reader_is_a_snapshot,
];

#[test]
fn sqlite_passes_the_suite() {
    for case in SUITE {
        let dir = tempfile::tempdir().unwrap();
        let mut store = SqliteStore::open(dir.path(), false).unwrap();
        store.commit(&WriteBatch::default()).unwrap();
        case(&mut store, &|| SqliteStore::open_reader(dir.path()).unwrap());
    }
}

/// All in one database, so each case also shows that named crawls are isolated.
#[test]
fn postgres_passes_the_suite() {
    let postgres = Postgres::start();
    for (index, case) in SUITE.into_iter().enumerate() {
        let name = format!("Case-{index}.x");
        let mut store = open_store(&postgres, &name);
        join_as_new(&mut store);
        case(&mut store, &|| PostgresStore::open_reader(&parse_address(&postgres), &name.parse().unwrap()).unwrap());
    }
    assert_eq!(PostgresStore::list_crawl_names(&parse_address(&postgres)).unwrap().len(), SUITE.len());
}

/// Incompressible text, since PostgreSQL compresses what is too long for an index.
fn generate_random_text(length: usize) -> String {
    let mut random = fastrand::Rng::with_seed(length as u64);
    (0..length).map(|_| random.lowercase()).collect()
}

fn commit_records(store: &mut dyn StoreWriter, records: &[(PageUrl, UrlRecord)]) {
    let records = records.iter().map(|(parse_url, record)| (parse_url, record)).collect();
    store.commit(&WriteBatch { records, ..WriteBatch::default() }).unwrap();
}

fn build_queued_record(rank: i64) -> UrlRecord {
    UrlRecord { rank: Some(Rank(rank)), ..UrlRecord::default() }
}

fn build_counters(count: i64) -> Counters {
    let mut counters = Counters::default();
    counters.add("pages", count);
    counters
}

fn every_kind_of_row_round_trips(store: &mut dyn StoreWriter, _: OpenReader<'_>) {
    let (long_host, missing) =
        (format!("{}.example", generate_random_text(5000)), parse_url("http://missing.example/"));
    for page in ["http://a.example/'\";--".into(), format!("http://{long_host}/{}", generate_random_text(20_000))]
        .map(|text| parse_url(&text))
    {
        for (text, rank) in [("first", Some(Rank(-7))), ("NUL \0, é and 🦀", None)] {
            let crawl_state = CrawlState { user_agent: text.into(), ..CrawlState::default() };
            let record =
                UrlRecord { rank, outcome: Outcome::Failed(FetchError::Tls(text.into())), ..UrlRecord::default() };
            let (outlinks, host) =
                (EncodedOutlinks(text.into()), HostState { pages: (1, text.len() as u64), ..Default::default() });
            let robots_file = StoredRobotsFile {
                status: 200,
                fetched_at: Timestamp::from_micros(5),
                body: [text.as_bytes(), b"\xff"].concat(),
            };
            let batch = WriteBatch {
                crawl_state: Some(&crawl_state),
                records: vec![(&page, &record)],
                outlinks: vec![(&page, &outlinks)],
                extracts: vec![(&page, &robots_file.body)],
                hosts: vec![(page.host(), &host, HostStatus::NothingQueued)],
                robots_files: vec![(page.origin(), &robots_file)],
                ..WriteBatch::default()
            };
            store.commit(&batch).unwrap();
            assert_eq!(store.get_crawl_state().unwrap(), crawl_state);
            assert_eq!(
                store.get_records(&[missing.clone(), page.clone(), page.clone()]).unwrap(),
                [None, Some(record.clone()), Some(record)]
            );
            assert_eq!(
                (store.get_outlinks(&page).unwrap(), &store.get_extract(&page).unwrap()),
                (outlinks, &robots_file.body)
            );
            assert_eq!(
                (store.get_host(page.host()).unwrap(), store.get_robots_file(page.origin()).unwrap()),
                (Some(host), Some(robots_file))
            );
        }
    }
    assert_eq!((store.get_outlinks(&missing).unwrap().0, store.get_extract(&missing).unwrap()), (vec![], vec![]));
    assert_eq!(
        (store.get_host(missing.host()).unwrap(), store.get_robots_file(missing.origin()).unwrap()),
        (None, None)
    );
    let mut names_after = |after| {
        store.list_hosts_after(after, 1).unwrap().into_iter().map(|(name, _)| name.to_string()).collect::<String>()
    };
    assert_eq!(["", "a.example", &long_host].map(&mut names_after), ["a.example", &long_host, ""]);
}

fn records_are_listed_in_byte_order_of_origin_and_path(store: &mut dyn StoreWriter, _: OpenReader<'_>) {
    let mut random = fastrand::Rng::with_seed(1);
    let origins =
        ["http://a.example", "http://a.example-b", "http://a.example.org", "http://a.example:81", "https://a.example"];
    let mut urls: Vec<_> = (0..400)
        .map(|_| {
            let stem = generate_random_text([0, 0, 981, 982, 4000][random.usize(..5)]);
            let end: String =
                (0..random.usize(..3)).map(|_| random.choice(['a', 'B', '_', '/', '?', '1']).unwrap()).collect();
            parse_url(&format!("{}/{stem}{end}", origins[random.usize(..origins.len())]))
        })
        .collect();
    urls.sort_by(|a, b| (a.origin(), a.path_and_query()).cmp(&(b.origin(), b.path_and_query())));
    urls.dedup();
    commit_records(
        store,
        &urls.iter().rev().map(|parse_url| (parse_url.clone(), UrlRecord::default())).collect::<Vec<_>>(),
    );
    let mut listed: Vec<PageUrl> = Vec::new();
    while let chunk @ [_, ..] = &store.list_records_after(listed.last(), 7).unwrap()[..] {
        listed.extend(chunk.iter().map(|(parse_url, _)| parse_url.clone()));
    }
    assert!(listed == urls, "{} of {} URLs were listed, or their order differs", listed.len(), urls.len());
}

fn queued_records_are_listed_by_origin_and_rank(store: &mut dyn StoreWriter, _: OpenReader<'_>) {
    let page = |path: &str| parse_url(&format!("http://a.example/{path}"));
    let expected = [
        (page("z"), build_queued_record(-1)),
        (page("a"), build_queued_record(3)),
        (page(&format!("b{}", generate_random_text(9000))), build_queued_record(3)),
    ];
    commit_records(store, &expected);
    commit_records(
        store,
        &[
            (page("done"), UrlRecord::default()),
            (page("late"), build_queued_record(4)),
            (parse_url("http://a.example:81/"), build_queued_record(0)),
        ],
    );
    assert_eq!(store.list_queued_records("http://a.example", 3).unwrap(), expected);
    commit_records(store, &[(page("z"), UrlRecord::default())]);
    assert_eq!(store.list_queued_records("http://a.example", 2).unwrap(), expected[1..]);
}

fn counters_add_up(store: &mut dyn StoreWriter, _: OpenReader<'_>) {
    for count in [5, -2] {
        store.commit(&WriteBatch { counters: build_counters(count), ..WriteBatch::default() }).unwrap();
    }
    assert_eq!(store.get_counters().unwrap(), build_counters(3));
}

fn hosts_are_claimed_once_in_order_of_due_time(store: &mut dyn StoreWriter, _: OpenReader<'_>) {
    let (state, at) = (HostState { pages: (0, 1), ..HostState::default() }, Timestamp::from_micros);
    let statuses = [
        ("second", HostStatus::Due(at(20))),
        ("first", HostStatus::Due(at(10))),
        ("later", HostStatus::Due(at(99))),
        ("next-run", HostStatus::NextRun),
        ("held", HostStatus::Claimed),
        ("empty", HostStatus::NothingQueued),
    ];
    let set = |statuses: &[(&'static str, HostStatus)]| WriteBatch {
        hosts: statuses.iter().map(|(name, status)| (*name, &state, *status)).collect(),
        ..WriteBatch::default()
    };
    let claim = |store: &mut dyn StoreWriter, limit| {
        let mut names: Vec<_> =
            store.claim_due_hosts(at(50), limit).unwrap().iter().map(|(name, _)| name.to_string()).collect();
        names.sort();
        names.join(" ")
    };
    store.commit(&set(&statuses)).unwrap();
    assert_eq!([1, 9, 9].map(|limit| claim(store, limit)), ["first", "second", ""]);
    store.commit(&set(&["first", "second", "held"].map(|name| (name, HostStatus::NothingQueued)))).unwrap();
    store.reset_host_due_times().unwrap();
    assert_eq!(claim(store, 9), "later next-run");
}

fn messages_remain_until_acknowledged(store: &mut dyn StoreWriter, open_reader: OpenReader<'_>) {
    let messages = [HostMessage::RobotsUnreachable {
        robots_url: parse_url("http://a.example/robots.txt"),
        cause: FetchError::Tls("\0".into()),
    }];
    let (state, batches) = (HostState::default(), vec![("a.example", &messages[..]); 2]);
    store
        .commit(&WriteBatch {
            hosts: vec![("a.example", &state, HostStatus::Claimed)],
            messages: batches,
            ..WriteBatch::default()
        })
        .unwrap();
    let [first, second] = store.list_messages_after(0, 9).unwrap().try_into().unwrap();
    assert_eq!((first.host.as_str(), &first.messages[..]), ("a.example", &messages[..]));
    assert_eq!(open_reader().list_messages_after(first.id, 9).unwrap(), std::slice::from_ref(&second));
    store.commit(&WriteBatch { acknowledged_message_ids: &[first.id], ..WriteBatch::default() }).unwrap();
    assert_eq!(store.list_messages_after(0, 9).unwrap(), [second]);
}

fn a_reader_is_a_snapshot(store: &mut dyn StoreWriter, open_reader: OpenReader<'_>) {
    let mut early = open_reader();
    commit_records(store, &[(parse_url("http://a.example/"), build_queued_record(0))]);
    assert_eq!(
        [&mut early, &mut open_reader()].map(|reader| reader.list_records_after(None, 9).unwrap().len()),
        [0, 1]
    );
    assert!(early.has_workers().unwrap());
}
