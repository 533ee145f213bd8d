//! End-to-end tests: the `mannerly` binary against sites on loopback sockets.
//!
//! They assert only lower bounds on time, so a busy machine cannot fail them.

mod abnormal_responses;
mod cluster;
mod cluster_faults;
mod cluster_recovery;
mod content;
mod credentials;
mod database;
mod database_connection;
mod docs_commands;
mod export;
mod export_filters;
mod export_lists;
mod generate;
mod input_files;
mod interruption;
mod library;
mod limits;
mod login;
mod migration;
mod network;
mod opt_out;
mod politeness;
mod progress;
mod protocols;
mod refresh;
mod remembered_settings;
mod render;
mod report;
mod revalidation;
mod robots_audit;
mod robots_files;
mod robots_inspect;
mod robots_support;
mod settings;
mod sitemaps;
mod status;
mod storage;
mod summary;
mod tdmrep;
mod traps;
mod url_identity;
mod usage;
mod warc;
mod why;
