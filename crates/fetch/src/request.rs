//! Sends one request and downloads the response.

use std::cell::Cell;
use std::io::ErrorKind;
use std::net::IpAddr;
use std::rc::Rc;
use std::time::{Duration, SystemTime};

use mannerly_core::model::fetch_error::FetchError;
use mannerly_core::request::{DownloadOptions, FetchRequest, Payload};
use mannerly_core::settings::Settings;
use reqwest::header::{CONTENT_ENCODING, HeaderMap, IF_MODIFIED_SINCE, IF_NONE_MATCH, TRANSFER_ENCODING};
use reqwest::{Client, Version};
use tokio::time::{Instant, timeout_at};

use crate::body_buffer::BodyBuffer;
use crate::error::{convert_client_error, requires_http1};
use crate::memory_budget::{Reservation, estimate_read_buffer_bytes};
use crate::reply::Envelope;
use crate::spool::Spool;
use mannerly_core::response::{Body, Response, SentRequest, decode_validator};

/// Each time this much is received, the deadline moves by one second.
const BYTES_PER_EXTRA_SECOND: u64 = 64 << 10;
const SNIFFED_BYTES: usize = 1024;
const MAX_SNIFFED_CHUNK_BYTES: usize = 8 << 10;
/// Draining a skipped body up to this size costs the server less than a new connection.
const MAX_DRAINED_BYTES: u64 = 16 << 10;
const DRAIN_TIMEOUT: Duration = Duration::from_millis(500);

/// What all requests share.
pub(crate) struct RequestLimits {
    timeout: Duration,
    options: DownloadOptions,
    spool: Spool,
    stop_deadline: Cell<Option<Instant>>,
}

/// What an attempt showed about the host's connections.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct ConnectionReport {
    /// Present if response headers arrived.
    pub remote_address: Option<IpAddr>,
    pub requires_http1: bool,
    /// The size of the read buffer that the connection keeps while it is idle.
    pub read_buffer_bytes: usize,
}

impl RequestLimits {
    pub fn new(settings: &Settings) -> Rc<Self> {
        Rc::new(Self {
            timeout: settings.limits.timeout.0.min(Duration::from_secs(u32::MAX.into())),
            options: settings.into(),
            spool: Spool::new(settings.dir.clone()),
            stop_deadline: Cell::new(None),
        })
    }

    /// Makes every request in flight end within one timeout of the first call. Returns that deadline.
    pub fn start_stop_timer(&self) -> Instant {
        let deadline = self.stop_deadline.get().unwrap_or_else(|| Instant::now() + self.timeout);
        self.stop_deadline.set(Some(deadline));
        deadline
    }

    pub fn is_past_stop_deadline(&self) -> bool {
        self.stop_deadline.get().is_some_and(|deadline| Instant::now() >= deadline)
    }

    /// The deadline for the next chunk. It is never more than one timeout away, so a stop need not wake the request.
    fn get_chunk_deadline(&self, started_at: Instant, received_bytes: u64, now: Instant) -> Instant {
        let extension = Duration::from_secs_f64(received_bytes as f64 / BYTES_PER_EXTRA_SECOND as f64);
        let deadline = (started_at + extension).min(now) + self.timeout;
        self.stop_deadline.get().map_or(deadline, |stop_deadline| deadline.min(stop_deadline))
    }
}

pub(crate) async fn send_request<P: Payload>(
    request: &FetchRequest<Envelope<P>>,
    client: Client,
    mut headers: HeaderMap,
    request_limits: &RequestLimits,
    reservation: &mut Reservation,
    report: &mut ConnectionReport,
) -> Result<Response, FetchError> {
    let payload = &request.payload.payload;
    payload.adjust_headers(&mut headers);
    if let Some(validators) = payload.validators() {
        let conditions = [(IF_NONE_MATCH, &validators.etag), (IF_MODIFIED_SINCE, &validators.last_modified)];
        headers.extend(
            conditions.into_iter().filter_map(|(name, value)| Some((name, decode_validator(value.as_ref()?)?))),
        );
    }
    let url = url::Url::parse(request.url.to_requested().as_str())
        .map_err(|error| FetchError::InvalidRequest(error.to_string()))?;
    let mut http_request = reqwest::Request::new(request.method.clone(), url);
    let sent_request = payload.is_archived(&request_limits.options).then(|| {
        Box::new(SentRequest {
            sent_at: SystemTime::now(),
            method: request.method.clone(),
            headers: headers.clone(),
            body: request.body.clone(),
        })
    });
    *http_request.headers_mut() = headers;
    *http_request.body_mut() = request.body.clone().map(Into::into);

    let started_at = Instant::now();
    let mut http_response = timeout_at(started_at + request_limits.timeout, client.execute(http_request))
        .await
        .map_err(|_| FetchError::Timeout(request_limits.timeout))?
        .inspect_err(|error| report.requires_http1 = requires_http1(error))
        .map_err(convert_client_error)?;
    report.remote_address = http_response.remote_addr().map(|address| address.ip());
    let is_http1 = http_response.version() < Version::HTTP_2;
    let headers = std::mem::take(http_response.headers_mut());
    let mut response = Response {
        status: http_response.status(),
        headers,
        body: None,
        drained_bytes: 0,
        time_to_first_byte: started_at.elapsed(),
        sent_request,
    };
    match payload.body_limit(&response, &request_limits.options) {
        Some(limit) => {
            let download =
                download_body(http_response, &response, payload, limit, started_at, request_limits, reservation);
            response.body = match download.await {
                // The status of a redirect or an error is reported even if its body fails to download.
                Err(_) if !response.status.is_success() => None,
                body => body?,
            };
        }
        None if http_response
            .content_length()
            .map_or(!response.status.is_success(), |length| length <= MAX_DRAINED_BYTES) =>
        {
            response.drained_bytes = drain_body(http_response).await
        }
        None => {}
    }
    report.read_buffer_bytes = if is_http1 { estimate_read_buffer_bytes(response.bytes_received()) } else { 0 };
    Ok(response)
}

async fn download_body(
    mut http_response: reqwest::Response,
    head: &Response,
    payload: &impl Payload,
    limit: u64,
    started_at: Instant,
    request_limits: &RequestLimits,
    reservation: &mut Reservation,
) -> Result<Option<Body>, FetchError> {
    let length = http_response.content_length();
    let is_close_delimited =
        length.is_none() && http_response.version() < Version::HTTP_2 && !head.headers.contains_key(TRANSFER_ENCODING);
    let expected_bytes = length.unwrap_or(0).min(limit).try_into().unwrap_or(usize::MAX);
    let mut buffer = BodyBuffer::new(&request_limits.spool, reservation, expected_bytes);
    let needs_sniffing = head.sent_request.is_none() && !head.headers.contains_key(CONTENT_ENCODING);
    let (mut prefix, mut received_bytes) = (needs_sniffing.then(Vec::new), 0);
    while received_bytes <= limit {
        // `timeout_at` would still return a chunk that is ready, however late.
        if request_limits.is_past_stop_deadline() {
            return Err(FetchError::Timeout(request_limits.timeout));
        }
        let deadline = request_limits.get_chunk_deadline(started_at, received_bytes, Instant::now());
        let chunk = match timeout_at(deadline, http_response.chunk()).await {
            Ok(Ok(Some(chunk))) => chunk,
            Ok(Ok(None)) => break,
            Ok(Err(error)) if is_close_delimited && lacks_close_notify(&error) => break,
            Ok(Err(error)) => return Err(convert_client_error(error)),
            Err(_) => return Err(FetchError::Timeout(request_limits.timeout)),
        };
        if let Some(bytes) = &mut prefix {
            bytes.extend_from_slice(&chunk[..chunk.len().min(MAX_SNIFFED_CHUNK_BYTES)]);
        }
        if let Some(bytes) = prefix.take_if(|bytes| bytes.len() >= SNIFFED_BYTES)
            && !payload.needs_sniffed_body(head.content_type(), &bytes)
        {
            return Ok(None);
        }
        let kept_bytes = (limit - received_bytes).min(chunk.len() as u64) as usize;
        buffer.append_chunk(&chunk[..kept_bytes]).map_err(|error| FetchError::TemporaryFile(error.to_string()))?;
        received_bytes += chunk.len() as u64;
    }
    Ok(Some(Body { content: buffer.into_content(), limit, is_truncated: received_bytes > limit }))
}

/// Many servers close a TLS connection without `close_notify`, which browsers treat as the end of the body.
fn lacks_close_notify(error: &reqwest::Error) -> bool {
    let mut causes = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
    causes.any(|cause| {
        cause.downcast_ref::<std::io::Error>().is_some_and(|error| error.kind() == ErrorKind::UnexpectedEof)
    })
}

async fn drain_body(mut http_response: reqwest::Response) -> u64 {
    let (mut bytes, deadline) = (0, Instant::now() + DRAIN_TIMEOUT);
    while bytes <= MAX_DRAINED_BYTES
        && let Ok(Ok(Some(chunk))) = timeout_at(deadline, http_response.chunk()).await
    {
        bytes += chunk.len() as u64;
    }
    bytes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn deadline_grows_with_the_bytes_received_but_not_past_a_stall_or_a_stop() {
        let (limits, started_at) = (RequestLimits::new(&Settings::default()), Instant::now());
        let get_seconds = |received_bytes, elapsed_seconds| {
            let now = started_at + Duration::from_secs(elapsed_seconds);
            (limits.get_chunk_deadline(started_at, received_bytes, now) - started_at).as_secs()
        };
        assert_eq!([get_seconds(0, 20), get_seconds(640 << 10, 20), get_seconds(16 << 20, 20)], [30, 40, 50]);
        limits.stop_deadline.set(Some(started_at + Duration::from_secs(45)));
        assert_eq!(get_seconds(16 << 20, 20), 45);
    }
}
