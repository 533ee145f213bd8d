//! Tests of the contract of every store, and of the cluster operations of a shared one.

mod cluster;
mod rows;
mod stored_keys;

use mannerly_core::PageUrl;
use mannerly_store::{Address, ClusterStore, JoinKind, JoinResponse, PostgresStore, SharedSettings};
use mannerly_tests::Postgres;

fn parse_url(text: &str) -> PageUrl {
    PageUrl::parse(text).unwrap()
}

fn parse_address(postgres: &Postgres) -> Address {
    Address::parse(&postgres.url_with_password()).unwrap()
}

fn open_store(postgres: &Postgres, name: &str) -> PostgresStore {
    PostgresStore::open(&parse_address(postgres), &name.parse().unwrap(), false).unwrap().0
}

fn join_as_new(store: &mut PostgresStore) -> JoinResponse {
    store.join_cluster(&SharedSettings::new(), JoinKind::New).unwrap()
}
