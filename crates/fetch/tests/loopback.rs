//! The fetcher against an HTTP server on loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use mannerly_core::Timestamp;
use mannerly_core::model::record::Validators;
use mannerly_core::model::state::StoredRobotsFile;
use mannerly_core::request::{DownloadOptions, FetchRequest, Payload};
use mannerly_core::response::Response;
use mannerly_core::robots::{Authorization, RobotsManager};
use mannerly_core::scheduler::{RetryDecision, SuspensionReason};
use mannerly_core::settings::Denied;
use mannerly_core::settings::{Settings, Span};
use mannerly_core::{PageUrl, SeedBuffer};
use mannerly_fetch::{
    CancelledRequests, FetchError, FetchResult, Fetcher, FetcherCommand, FetcherEvent, FetcherExit, ReplySender,
    create_reply_channel,
};
use reqwest::Method;

const RECEIVE_TIMEOUT: Duration = Duration::from_secs(60);

/// A payload that holds its body limit.
#[derive(Debug, Clone)]
struct BodyLimit(Option<u64>);

impl Payload for BodyLimit {
    fn validators(&self) -> Option<&Validators> {
        None
    }

    fn is_archived(&self, _: &DownloadOptions) -> bool {
        false
    }

    fn body_limit(&self, _: &Response, _: &DownloadOptions) -> Option<u64> {
        self.0
    }

    fn needs_sniffed_body(&self, _: Option<&str>, _: &[u8]) -> bool {
        true
    }
}

type Request = FetchRequest<BodyLimit>;
type EventReceiver = flume::Receiver<FetcherEvent<BodyLimit>>;

/// Responds with the request's method, path and body. The path `/challenge` adds a bot challenge header.
fn echo_request(mut stream: &TcpStream) {
    let mut reader = BufReader::new(stream);
    let head: Vec<_> = reader.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
    let length = head.iter().find_map(|line| line.strip_prefix("Content-Length: ")).map_or(0, |n| n.parse().unwrap());
    let mut body = format!("{} ", head[0].trim_end_matches(" HTTP/1.1"));
    reader.take(length).read_to_string(&mut body).unwrap();
    let extra_header = if head[0].contains("/challenge") { "cf-mitigated: challenge\r\n" } else { "" };
    let headers = format!("{extra_header}Connection: close\r\nContent-Length: {}\r\n", body.len());
    stream.write_all(format!("HTTP/1.1 200 OK\r\n{headers}\r\n{body}").as_bytes()).unwrap();
}

fn create_fetch_command(request: Request, reply_sender: Option<ReplySender<BodyLimit>>) -> FetcherCommand<BodyLimit> {
    let (mut robots, now) = (RobotsManager::new("bot", Denied::StayOut, None), Timestamp::default());
    let missing_file = StoredRobotsFile { status: 404, fetched_at: now, body: Vec::new() };
    robots.insert_policy(&request.url.robots_txt(), robots.build_policy(&missing_file, None), now);
    let Authorization::Granted(request) = robots.authorize(request, now) else { panic!("a 404 allows every URL") };
    match reply_sender {
        Some(reply_sender) => FetcherCommand::FetchWithReply(request, reply_sender),
        None => FetcherCommand::Fetch(request),
    }
}

/// A running fetcher and an echo server.
struct Fixture {
    origin: String,
    commands: flume::Sender<Vec<FetcherCommand<BodyLimit>>>,
    callback_events: EventReceiver,
    fetcher_thread: JoinHandle<FetcherExit>,
}

impl Fixture {
    fn start(allow_private: bool) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let origin = format!("http://{}", listener.local_addr().unwrap());
        thread::spawn(move || listener.incoming().for_each(|stream| echo_request(&stream.unwrap())));
        let mut settings = Settings::default();
        settings.politeness.delay = Span(Duration::ZERO);
        settings.scope.allow_private = allow_private;
        let fetcher = Fetcher::new(&settings, &SeedBuffer::default()).unwrap();
        let ((commands, command_receiver), (event_sender, callback_events)) = (flume::unbounded(), flume::unbounded());
        let fetcher_thread =
            thread::spawn(move || fetcher.run(command_receiver, |event| event_sender.send(event).unwrap()));
        Self { origin, commands, callback_events, fetcher_thread }
    }

    fn create_request(&self, path: &str) -> Request {
        FetchRequest::new(PageUrl::parse(&format!("{}{path}", self.origin)).unwrap(), BodyLimit(Some(1024)))
    }

    fn send_commands<const N: usize>(&self, commands: [FetcherCommand<BodyLimit>; N]) {
        self.commands.send(commands.into()).unwrap();
    }

    fn fetch(&self, request: Request) -> FetchResult<BodyLimit> {
        self.send_commands([create_fetch_command(request, None)]);
        receive_result(&self.callback_events)
    }

    /// Stops the fetcher, and asserts that the callback received no further event.
    #[track_caller]
    fn stop(self) {
        self.send_commands([FetcherCommand::Stop]);
        assert_eq!(self.fetcher_thread.join().unwrap(), FetcherExit::Stopped);
        assert_disconnected(&self.callback_events);
    }
}

#[track_caller]
fn receive_result(events: &EventReceiver) -> FetchResult<BodyLimit> {
    match events.recv_timeout(RECEIVE_TIMEOUT).unwrap() {
        FetcherEvent::Completed(result) => *result,
        event => panic!("expected a result, got {event:?}"),
    }
}

#[track_caller]
fn assert_cancelled(events: &EventReceiver, expected_paths: &[&str], expected_suspension: Option<SuspensionReason>) {
    let event = events.recv_timeout(RECEIVE_TIMEOUT).unwrap();
    let FetcherEvent::Cancelled(CancelledRequests { host, requests, suspension }) = event else {
        panic!("expected a cancellation, got {event:?}")
    };
    let paths: Vec<_> = requests.iter().map(|request| request.url.path()).collect();
    assert_eq!((&*host, &paths[..], suspension), ("127.0.0.1", expected_paths, expected_suspension));
}

#[track_caller]
fn assert_disconnected(events: &EventReceiver) {
    assert_eq!(events.recv_timeout(RECEIVE_TIMEOUT).unwrap_err(), flume::RecvTimeoutError::Disconnected);
}

fn get_body_text(result: FetchResult<BodyLimit>) -> String {
    String::from_utf8(result.result.unwrap().body.unwrap().read_bytes().unwrap().into()).unwrap()
}

#[test]
fn method_and_body_reach_the_server() {
    let fixture = Fixture::start(true);
    assert_eq!(get_body_text(fixture.fetch(fixture.create_request("/a"))), "GET /a ");
    let post = FetchRequest { method: Method::POST, body: Some("q=1".into()), ..fixture.create_request("/b") };
    assert_eq!(get_body_text(fixture.fetch(post)), "POST /b q=1");
    let options = FetchRequest { method: Method::OPTIONS, ..fixture.create_request("/c") };
    assert_eq!(get_body_text(fixture.fetch(options)), "OPTIONS /c ");
    fixture.stop();
}

#[test]
fn payload_truncates_or_skips_the_body() {
    let fixture = Fixture::start(true);
    let fetch = |limit| fixture.fetch(FetchRequest { payload: BodyLimit(limit), ..fixture.create_request("/a") });
    let body = fetch(Some(3)).result.unwrap().body.unwrap();
    assert_eq!((&body.read_bytes().unwrap()[..], body.is_truncated), (&b"GET"[..], true));
    let response = fetch(None).result.unwrap();
    assert_eq!((response.body.is_none(), response.drained_bytes), (true, 7));
    fixture.stop();
}

#[test]
fn private_address_is_rejected_by_default() {
    let fixture = Fixture::start(false);
    let error = fixture.fetch(fixture.create_request("/a")).result.unwrap_err();
    assert_eq!(error, FetchError::Private([127, 0, 0, 1].into()));
    fixture.stop();
}

#[test]
fn reply_channel_receives_the_result_instead_of_the_callback() {
    let (fixture, (reply_sender, replies)) = (Fixture::start(true), create_reply_channel());
    fixture.send_commands([create_fetch_command(fixture.create_request("/a"), Some(reply_sender))]);
    assert_eq!(get_body_text(receive_result(&replies)), "GET /a ");
    assert_disconnected(&replies);
    fixture.stop();
}

#[test]
fn dropped_reply_receiver_does_not_block_other_requests() {
    let (fixture, reply_sender) = (Fixture::start(true), create_reply_channel().0);
    fixture.send_commands([create_fetch_command(fixture.create_request("/a"), Some(reply_sender))]);
    assert_eq!(get_body_text(fixture.fetch(fixture.create_request("/b"))), "GET /b ");
    fixture.stop();
}

#[test]
fn cancellation_is_split_between_reply_channel_and_callback() {
    let (fixture, (reply_sender, replies)) = (Fixture::start(true), create_reply_channel());
    fixture.send_commands([
        create_fetch_command(fixture.create_request("/a"), Some(reply_sender)),
        create_fetch_command(fixture.create_request("/b"), None),
        FetcherCommand::CancelHost("127.0.0.1".into()),
    ]);
    assert_cancelled(&replies, &["/a"], None);
    assert_disconnected(&replies);
    assert_cancelled(&fixture.callback_events, &["/b"], None);
    fixture.stop();
}

#[test]
fn suspension_reaches_both_reply_channel_and_callback() {
    let (fixture, (reply_sender, replies)) = (Fixture::start(true), create_reply_channel());
    fixture.send_commands([create_fetch_command(fixture.create_request("/challenge"), Some(reply_sender))]);
    assert_eq!(receive_result(&replies).retry_decision, RetryDecision::Retry);
    assert_cancelled(&replies, &["/challenge"], Some(SuspensionReason::Challenge));
    assert_cancelled(&fixture.callback_events, &[], Some(SuspensionReason::Challenge));
    fixture.stop();
}

#[test]
fn stop_disconnects_the_reply_channel_of_a_queued_request() {
    let (fixture, (reply_sender, replies)) = (Fixture::start(true), create_reply_channel());
    fixture
        .send_commands([create_fetch_command(fixture.create_request("/a"), Some(reply_sender)), FetcherCommand::Stop]);
    assert_disconnected(&replies);
    assert_eq!(fixture.fetcher_thread.join().unwrap(), FetcherExit::Stopped);
}

#[test]
fn reply_requests_proceed_while_spooled_results_exhaust_the_budget() {
    let (fixture, (reply_sender, replies)) = (Fixture::start(true), create_reply_channel());
    let text = "0123456789".repeat(400_000);
    let large_request = FetchRequest {
        method: Method::POST,
        body: Some(text.clone().into()),
        payload: BodyLimit(Some(u64::MAX)),
        ..fixture.create_request("/large")
    };
    let held_results: Vec<_> = (0..4).map(|_| fixture.fetch(large_request.clone())).collect();
    fixture.send_commands([
        create_fetch_command(fixture.create_request("/page"), None),
        create_fetch_command(fixture.create_request("/script"), Some(reply_sender)),
    ]);
    assert_eq!(get_body_text(receive_result(&replies)), "GET /script ");
    assert!(fixture.callback_events.is_empty());
    assert!(held_results.into_iter().all(|result| get_body_text(result) == format!("POST /large {text}")));
    assert_eq!(get_body_text(receive_result(&fixture.callback_events)), "GET /page ");
    fixture.stop();
}
