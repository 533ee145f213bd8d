use std::time::Duration;

use mannerly_core::model::content::{Extract, ExtractionError, ExtractionLimitError};
use mannerly_core::model::fetch_error::{FaultKind, FetchError};
use mannerly_core::model::format1;
use mannerly_core::model::message::HostMessage;
use mannerly_core::model::outcome::{BlockKind, BlockReason, Outcome, SkipReason};
use mannerly_core::model::politeness::SuspensionReason;
use mannerly_core::model::suspension::SuspensionCause;
use mannerly_core::model::usage::Use;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

#[track_caller]
fn assert_round_trip<T: Serialize + DeserializeOwned + PartialEq + std::fmt::Debug>(value: &T) {
    assert_eq!(&serde_json::from_str::<T>(&serde_json::to_string(value).unwrap()).unwrap(), value);
}

fn parse_outcome(outcome: Value) -> Outcome {
    let record = format1::parse_record(&json!({ "outcome": outcome }).to_string()).unwrap();
    assert_round_trip(&record);
    record.outcome
}

#[test]
fn fetch_errors_keep_their_text_class_and_status() {
    use FaultKind::*;
    let cases = [
        ("DNS knows no such host", Dns, None),
        ("the DNS lookup failed: the name server does not answer", Dns, None),
        ("10.0.0.1 is a private address (--allow-private permits it)", Private, None),
        ("cannot connect: Connection refused (os error 111)", Connect, None),
        ("TLS failed: invalid peer certificate: UnknownIssuer", Tls, None),
        ("timed out after 1m 500ms (--timeout)", Timeout, None),
        ("the answer was cut short or is not HTTP: HTTP 404 --timeout", Broken, None),
        ("the request cannot be made: invalid port", NotAsked, None),
        ("the body cannot be decompressed: corrupt deflate stream", Broken, None),
        ("the compressed body is cut short", Broken, None),
        ("reading it set off a bug in mannerly; please report this URL", Broken, None),
        ("HTTP 404 Not Found", Status, Some(404)),
        ("HTTP 599", Status, Some(599)),
        ("HTTP 413 An Earlier Reason Phrase", Status, Some(413)),
        ("HTTP 302 Found without a Location", Redirect, Some(302)),
        ("HTTP 301 Moved Permanently with a Location that cannot be followed: empty host", Redirect, Some(301)),
        ("more than 10 redirects", Redirect, None),
        ("it redirects to b.example, which is not to be asked now", NotAsked, None),
        ("unknown text \0", Broken, None),
        ("", Broken, None),
    ];
    for (text, kind, status) in cases {
        let Outcome::Failed(error) = parse_outcome(json!({ "failed": text })) else { panic!("{text}") };
        assert_eq!((error.to_string().as_str(), error.kind(), error.status()), (text, kind, status));
    }
    assert_eq!(parse_outcome(json!({ "failed": "HTTP 410 Gone" })), Outcome::Failed(FetchError::Status(410)));
}

#[test]
fn block_reasons_keep_their_text_and_class() {
    let parse_reason = |text: &str, kind| {
        let outcome = parse_outcome(json!({ "blocked": text }));
        assert_eq!(outcome.is_reserved(), kind == BlockKind::Reserved, "{text}");
        let Outcome::Blocked(reason) = outcome else { panic!("{text}") };
        assert_eq!((reason.to_string().as_str(), reason.kind()), (text, kind));
        reason
    };
    assert_eq!(
        parse_reason("robots.txt line 7: Disallow: /reserved against", BlockKind::RobotsRule),
        BlockReason::RobotsRule { line: 7, rule: "Disallow: /reserved against".into() }
    );
    for signal in
        ["robots.txt: content-signal: ai-train=no", "a header: tdm-reservation: 1", "a meta tag: robots: noai"]
    {
        let reason = parse_reason(&format!("reserved against ai-train by {signal}"), BlockKind::Reserved);
        assert!(matches!(reason, BlockReason::Reserved { purpose: Use::AiTrain, .. }), "{reason:?}");
    }
    parse_reason("reserved against an unknown purpose", BlockKind::Reserved);
    parse_reason(
        "robots.txt answered 403, so the whole site is off limits; \
         if the site answers so for any missing file, use --robots-denied allow",
        BlockKind::RobotsDenied,
    );
}

#[test]
fn private_address_becomes_an_ip_address() {
    let expected = Outcome::Skipped(SkipReason::Private("fd00::1".parse().unwrap()));
    assert_eq!(parse_outcome(json!({ "skipped": { "private": "fd00::1" } })), expected);
}

/// Parses `text` as the suspension of both a host and its origin. Returns the typed cause, if it is recognized.
fn parse_suspension(text: &str) -> Option<SuspensionCause> {
    let suspension = json!({ "reason": text, "run": 2, "retry_at": null, "strikes": 3 });
    let json = json!({ "trouble": suspension, "origins": [{ "origin": "http://a.example", "trouble": suspension }] });
    let host = format1::parse_host_state(&json.to_string()).unwrap();
    assert_round_trip(&host);
    assert_eq!(host.origins[0].suspension, host.suspension);
    let suspension = host.suspension.unwrap();
    assert_eq!((suspension.reason.to_string().as_str(), suspension.consecutive_count), (text, 3));
    match suspension.reason {
        SuspensionCause::Format1 { parsed, .. } => parsed.map(|cause| *cause),
        cause => Some(cause),
    }
}

#[test]
fn suspensions_keep_their_text_and_evidence() {
    let until = mannerly_core::Timestamp::from_micros(1_500_000);
    let cases = [
        (
            "robots.txt asks for a Crawl-delay of 1h, too long to wait for; run again after 1970-01-01T00:00:01.500Z",
            SuspensionReason::CrawlDelay { delay: Duration::from_secs(3600), until },
            None,
        ),
        (
            "the host asked for a pause with Retry-After; run again after 1970-01-01T00:00:01.500Z",
            SuspensionReason::RetryAfter { until },
            None,
        ),
        ("the host only fails (no answer); run again later", SuspensionReason::Down, None),
        (
            "the host only fails (cannot connect: refused (os error 111)); run again later",
            SuspensionReason::Down,
            Some(FetchError::Connect("refused (os error 111)".into())),
        ),
        ("the host answered with a bot challenge, so crawlers are not wanted", SuspensionReason::Challenge, None),
        ("the host answered 403 to twenty pages in a row", SuspensionReason::Forbidden, None),
    ];
    for (text, reason, last_error) in cases {
        assert_eq!(parse_suspension(text), Some(SuspensionCause::Host { reason, last_error }));
    }
    let text = "http://a.example/robots.txt is unreachable (HTTP 503 Service Unavailable), \
                so nothing there may be fetched; run again when it answers";
    let robots_url = crate::url("http://a.example/robots.txt");
    assert_eq!(
        parse_suspension(text),
        Some(SuspensionCause::RobotsUnreachable { robots_url, cause: FetchError::Status(503) })
    );
    assert_eq!(parse_suspension("unknown text"), None);
}

#[test]
fn record_and_host_keys_are_unchanged() {
    let record = json!({
        "route": { "pass": 1, "depth": 2, "hops": 3, "nofollow": true, "from": "http://a.example/" },
        "outcome": "fetched", "only_from_repeats": true, "is_sitemap": true, "is_asset": true, "cookie": "asked_again",
        "visit": { "tries": 1, "content": { "hash": u64::MAX, "agent_changes": 2, "recipe": { "flags": 5, "fields": 9 } } },
    });
    assert_eq!(json!(format1::parse_record(&record.to_string()).unwrap()), record);
    let host = json!({
        "origins": [],
        "account": { "requests": 1, "bytes": 2, "busy_us": 3, "most_at_once": 4, "robots": [], "robots_forgotten": 5 },
        "wear": { "18446744073709551615": { "repeats": 1, "recombined_in_a_row": 2 } },
        "errands": [{ "url": "http://a.example/r", "file": "http://b.example/robots.txt", "hops": 1 }],
    });
    assert_eq!(json!(format1::parse_host_state(&host.to_string()).unwrap()), host);
}

#[test]
fn messages_keep_their_keys_and_get_a_typed_cause() {
    let url = "http://a.example/robots.txt";
    let unchanged = json!([
        { "offer": [url, { "route": { "depth": 1 }, "is_weak": true }] },
        { "redirect": [url, "set"] },
        { "pass_on": url },
        { "robots_read": { "file": url, "copy": { "status": 200, "fetched_at": 1, "body": [35] }, "expires": 2 } },
    ]);
    assert_eq!(json!(format1::parse_messages(&unchanged.to_string()).unwrap()), unchanged);
    let unreachable = json!([{ "robots_unreachable": { "file": url, "cause": "more than 10 redirects" } }]);
    assert_eq!(
        format1::parse_messages(&unreachable.to_string()).unwrap(),
        [HostMessage::RobotsUnreachable {
            robots_url: crate::url(url),
            cause: FetchError::TooManyRedirects { limit: 10 }
        }]
    );
}

#[test]
fn extraction_error_is_read_in_both_formats() {
    let text = "too costly to convert: it took over 5 s";
    let extract: Extract = serde_json::from_value(json!({ "trouble": text })).unwrap();
    assert_eq!(extract.error.unwrap().to_string(), text);
    assert_round_trip(&ExtractionError::Limit(ExtractionLimitError::Depth));
}
