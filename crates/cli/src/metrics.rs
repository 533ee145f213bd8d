//! `--metrics`: serves the running crawl's counters to Prometheus. No series has a per-host label.

use std::convert::Infallible;
use std::fmt;
use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Response, StatusCode};
use hyper_util::rt::TokioIo;
use mannerly::{Activity, CrawlHandle, Outcome, Traffic};
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet, text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use crate::exit::{CommandError, Result};

const OPEN_METRICS_CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
/// Limits concurrent connections, so that clients cannot exhaust the crawl's file descriptors.
const MAX_CONNECTIONS: usize = 8;
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(5);

/// Parses `HOST:PORT`, or a bare port, which means loopback.
pub fn parse_address(text: &str) -> std::result::Result<SocketAddr, String> {
    let loopback_address =
        text.trim_start_matches(':').parse().ok().map(|port: u16| (Ipv4Addr::LOCALHOST, port).into());
    loopback_address.or_else(|| text.to_socket_addrs().ok()?.next()).ok_or_else(|| {
        format!("{text:?} is not an address; use a port such as 9184, or HOST:PORT such as 0.0.0.0:9184")
    })
}

/// Binds `address` and returns the bound address. Call it before the crawl starts, so that an error precedes any
/// request.
pub async fn bind_listener(address: SocketAddr) -> Result<(TcpListener, SocketAddr)> {
    let listener = TcpListener::bind(address).await.and_then(|listener| Ok((listener.local_addr()?, listener)));
    let to_usage_error =
        |error| CommandError::usage(format!("--metrics: cannot listen on {address}: {error}; choose another port"));
    listener.map(|(bound, listener)| (listener, bound)).map_err(to_usage_error)
}

/// Serves `/metrics` until the future is dropped.
pub async fn serve(listener: TcpListener, crawl: CrawlHandle) {
    let mut registry = Registry::with_prefix("mannerly");
    registry.register_collector(Box::new(CrawlCollector(crawl)));
    let (registry, mut connections) = (Arc::new(registry), JoinSet::new());
    loop {
        if connections.len() >= MAX_CONNECTIONS {
            connections.join_next().await;
        }
        let Ok((socket, _)) = listener.accept().await else {
            // The likely cause is file descriptor exhaustion; retry after a delay.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        let registry = registry.clone();
        let service = service_fn(move |request| {
            std::future::ready(Ok::<_, Infallible>(build_response(request.uri().path(), &registry)))
        });
        let connection = http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(socket), service);
        connections.spawn(tokio::time::timeout(CONNECTION_TIMEOUT, connection));
    }
}

fn build_response(path: &str, registry: &Registry) -> Response<String> {
    let mut response = Response::new(String::new());
    if path != "/metrics" {
        *response.status_mut() = StatusCode::NOT_FOUND;
        response.body_mut().push_str("The metrics are at /metrics\n");
    } else if text::encode(response.body_mut(), registry).is_ok() {
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(OPEN_METRICS_CONTENT_TYPE));
    } else {
        *response.status_mut() = StatusCode::INTERNAL_SERVER_ERROR;
    }
    response
}

struct CrawlCollector(CrawlHandle);

impl fmt::Debug for CrawlCollector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("CrawlCollector")
    }
}

impl Collector for CrawlCollector {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let (counts, Activity { traffic, queue_estimate, .. }) = (self.0.progress(), self.0.activity());

        let mut urls = encoder.encode_descriptor("urls", "URLs in the crawl, by outcome.", None, MetricType::Gauge)?;
        for (outcome, count) in [
            (Outcome::Fetched, counts.fetched),
            (Outcome::Redirected, counts.redirected),
            (Outcome::Blocked, counts.blocked),
            (Outcome::Failed, counts.failed),
            (Outcome::Skipped, counts.skipped),
            (Outcome::Pending, counts.pending),
        ] {
            urls.encode_family(&[("outcome", outcome.as_str())])?.encode_gauge(&count)?;
        }
        for (name, help, value) in [
            ("busy_hosts", "Active hosts with queued URLs.", queue_estimate.busy_hosts as f64),
            ("time_left_seconds", "Estimated time to fetch the queued URLs.", queue_estimate.time_left.as_secs_f64()),
        ] {
            encoder.encode_descriptor(name, help, None, MetricType::Gauge)?.encode_gauge(&value)?;
        }

        let mut requests = encoder.encode_descriptor("requests", "Completed requests.", None, MetricType::Counter)?;
        for (class, count) in Traffic::CLASSES.into_iter().zip(traffic.by_class) {
            requests.encode_family(&[("status", class)])?.encode_counter::<NoLabelSet, _, u64>(&count, None)?;
        }
        for (name, help, count) in [
            ("received_bytes", "Response body bytes, before decompression.", traffic.bytes),
            ("pauses", "Pauses requested with Retry-After.", traffic.pauses),
        ] {
            encoder
                .encode_descriptor(name, help, None, MetricType::Counter)?
                .encode_counter::<NoLabelSet, _, u64>(&count, None)?;
        }

        // The encoder makes the bucket counts cumulative.
        let bounds = Traffic::TIME_BOUNDS.iter().map(|millis| *millis as f64 / 1000.0).chain([f64::INFINITY]);
        let buckets: Vec<_> = bounds.zip(traffic.by_time).collect();
        encoder
            .encode_descriptor(
                "request_duration_seconds",
                "Time to the last response byte.",
                None,
                MetricType::Histogram,
            )?
            .encode_histogram::<NoLabelSet>(traffic.time.as_secs_f64(), traffic.requests(), &buckets, None)
    }
}

#[cfg(test)]
mod tests {
    #[track_caller]
    fn assert_parsed_address(text: &str, expected: Option<&str>) {
        assert_eq!(super::parse_address(text).ok().map(|address| address.to_string()).as_deref(), expected);
    }

    #[test]
    fn bare_port_means_loopback() {
        assert_parsed_address("9184", Some("127.0.0.1:9184"));
        assert_parsed_address(":9184", Some("127.0.0.1:9184"));
        assert_parsed_address("0.0.0.0:9184", Some("0.0.0.0:9184"));
        assert_parsed_address("[::1]:9184", Some("[::1]:9184"));
        assert_parsed_address("91840", None);
        assert_parsed_address("127.0.0.1", None);
    }
}
