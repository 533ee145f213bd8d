//! Loads subresources for all tabs, through a bounded cache. Concurrent loads of one static file share a request.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use http::Method;
use http::header::{CACHE_CONTROL, LAST_MODIFIED, REFERER};
use mannerly_core::BoundedCache;
use mannerly_core::model::fetch_error::FetchError;
use mannerly_core::request::FetchRequest;
use mannerly_core::response::Response;
use mannerly_core::subresource::{SubresourceError, SubresourceOptions, SubresourceResult};

use crate::fulfillment::Fulfillment;
use crate::request_policy::{ResourceKind, Subresource};

const MAX_CACHE_BYTES: usize = 64 << 20;
/// Data is cached apart, so that responses that only one page needs do not evict a site's scripts.
const MAX_DATA_CACHE_BYTES: usize = 16 << 20;

/// The caller's fetcher.
pub trait Network: Send + 'static {
    /// Must lead to one call of [`crate::Renderer::complete_request`] with the payload's `id`, unless the crawl stops.
    fn send_request(&self, request: FetchRequest<SubresourceOptions>);

    /// Returns the body of `response` without its content codings, or an error if it is incomplete.
    fn decode_body<'a>(&self, response: &'a Response) -> Result<Cow<'a, [u8]>, FetchError>;
}

#[derive(Clone)]
pub(crate) struct LoadResult {
    pub fulfillment: Result<Arc<Fulfillment>, SubresourceError>,
    /// The status, if it shows that the server could not respond now.
    pub transient_status: Option<u16>,
    /// The duration of the request, without the time for which it was queued.
    pub elapsed: Duration,
}

pub(crate) type LoadCallback = Box<dyn FnOnce(LoadResult) + Send>;

pub(crate) enum LoaderCommand {
    Load(Box<Subresource>, LoadCallback),
    Complete(Box<SubresourceResult>),
}

struct PendingLoad {
    kind: ResourceKind,
    /// `None` unless the method is GET.
    cache_key: Option<String>,
    callbacks: Vec<LoadCallback>,
}

pub(crate) struct ResourceLoader<N> {
    network: N,
    static_cache: BoundedCache<String, Arc<Fulfillment>>,
    data_cache: BoundedCache<String, Arc<Fulfillment>>,
    pending_loads: HashMap<u64, PendingLoad>,
    last_id: u64,
}

impl<N: Network> ResourceLoader<N> {
    pub fn new(network: N) -> Self {
        let (static_cache, data_cache) = (BoundedCache::new(MAX_CACHE_BYTES), BoundedCache::new(MAX_DATA_CACHE_BYTES));
        Self { network, static_cache, data_cache, pending_loads: HashMap::default(), last_id: 0 }
    }

    pub fn handle_command(&mut self, command: LoaderCommand) {
        match command {
            LoaderCommand::Load(subresource, callback) => self.start_load(*subresource, callback),
            LoaderCommand::Complete(result) => self.complete_load(*result),
        }
    }

    fn start_load(&mut self, Subresource { kind, mut request }: Subresource, callback: LoadCallback) {
        let cache_key = build_cache_key(&request);
        if let Some(cached) = cache_key.as_ref().and_then(|key| self.get_cache(kind).get(key)) {
            let fulfillment = Ok(cached.clone());
            return callback(LoadResult { fulfillment, transient_status: None, elapsed: Duration::ZERO });
        }
        let is_shareable = kind != ResourceKind::Data && cache_key.is_some();
        match self.pending_loads.values_mut().find(|load| is_shareable && load.cache_key == cache_key) {
            Some(load) => load.callbacks.push(callback),
            None => {
                self.last_id += 1;
                request.payload.id = self.last_id;
                self.pending_loads.insert(self.last_id, PendingLoad { kind, cache_key, callbacks: vec![callback] });
                self.network.send_request(request);
            }
        }
    }

    fn complete_load(&mut self, SubresourceResult { id, result, elapsed }: SubresourceResult) {
        let Some(PendingLoad { kind, cache_key, callbacks }) = self.pending_loads.remove(&id) else { return };
        let status = result.as_ref().ok().map(|response| response.status.as_u16());
        let transient_status = status.filter(|status| matches!(status, 408 | 429 | 500..));
        let fulfillment = result.and_then(|response| {
            let body = self.network.decode_body(&response).map_err(SubresourceError::Failed)?;
            let fulfillment = Arc::new(Fulfillment::from_subresource(&response, &body));
            let is_reusable = transient_status.is_none() && is_cacheable(kind, &response);
            if let Some(key) = cache_key.filter(|_| is_reusable) {
                let heap_bytes = key.len() + fulfillment.json_members().len();
                self.get_cache(kind).insert(key, fulfillment.clone(), heap_bytes);
            }
            Ok(fulfillment)
        });
        let result = LoadResult { fulfillment, transient_status, elapsed };
        callbacks.into_iter().for_each(|callback| callback(result.clone()));
    }

    fn get_cache(&mut self, kind: ResourceKind) -> &mut BoundedCache<String, Arc<Fulfillment>> {
        if kind == ResourceKind::Data { &mut self.data_cache } else { &mut self.static_cache }
    }
}

/// The key has every header that `Vary` can usefully name.
fn build_cache_key(request: &FetchRequest<SubresourceOptions>) -> Option<String> {
    let headers: Vec<_> = request.payload.headers.iter().filter(|(name, _)| *name != REFERER).collect();
    (request.method == Method::GET).then(|| format!("{} {} {headers:?}", request.url, request.payload.is_cross_site))
}

/// Scripts, style sheets and media are reused for the whole run. Data is reused only if its headers show that it is static.
fn is_cacheable(kind: ResourceKind, response: &Response) -> bool {
    let cache_control = response.header(CACHE_CONTROL).unwrap_or_default().to_ascii_lowercase();
    let is_static = match response.max_age() {
        Some(max_age) => !max_age.is_zero(),
        None => response.headers.contains_key(LAST_MODIFIED),
    };
    // A redirect that sets a cookie may lead back to its own URL.
    let is_cookie_redirect = response.is_redirect() && response.headers.contains_key("set-cookie");
    let is_forbidden = ["no-store", "no-cache"].iter().any(|directive| cache_control.contains(directive));
    !is_cookie_redirect && (kind != ResourceKind::Data || (is_static && !is_forbidden))
}

#[cfg(test)]
mod tests {
    use http::{HeaderMap, StatusCode};
    use mannerly_core::PageUrl;

    use super::*;

    impl Network for flume::Sender<u64> {
        fn send_request(&self, request: FetchRequest<SubresourceOptions>) {
            self.send(request.payload.id).unwrap();
        }

        fn decode_body<'a>(&self, _: &'a Response) -> Result<Cow<'a, [u8]>, FetchError> {
            Ok(Cow::Borrowed(b""))
        }
    }

    /// Loads one URL twice concurrently and then once more, and returns the number of requests.
    fn count_requests(kind: ResourceKind, method: Method, status: u16, header: Option<(&'static str, &str)>) -> usize {
        let ((id_sender, ids), (result_sender, results)) = (flume::unbounded(), flume::unbounded());
        let (mut loader, mut request_count) = (ResourceLoader::new(id_sender), 0);
        for load_count in [2, 1] {
            for _ in 0..load_count {
                let options = SubresourceOptions { id: 0, headers: HeaderMap::new(), is_cross_site: false };
                let request = FetchRequest::for_subresource(
                    options,
                    PageUrl::parse("http://a.example/").unwrap(),
                    method.clone(),
                    None,
                );
                let sender = result_sender.clone();
                loader.start_load(Subresource { kind, request }, Box::new(move |_| sender.send(()).unwrap()));
            }
            for id in ids.drain() {
                let mut response = Response { status: StatusCode::from_u16(status).unwrap(), ..Response::default() };
                header.map(|(name, value)| response.headers.insert(name, value.parse().unwrap()));
                loader.complete_load(SubresourceResult { id, result: Ok(response), elapsed: Duration::ZERO });
                request_count += 1;
            }
        }
        assert_eq!(results.len(), 3);
        request_count
    }

    #[test]
    fn a_script_is_requested_once_unless_the_server_fails() {
        assert_eq!(count_requests(ResourceKind::Script, Method::GET, 200, Some(("cache-control", "no-store"))), 1);
        assert_eq!(count_requests(ResourceKind::Script, Method::GET, 404, None), 1);
        assert_eq!(count_requests(ResourceKind::Script, Method::GET, 503, None), 2);
    }

    #[test]
    fn data_is_reused_only_if_it_is_static() {
        let max_age = Some(("cache-control", "max-age=60"));
        assert_eq!(count_requests(ResourceKind::Data, Method::GET, 200, None), 3);
        assert_eq!(count_requests(ResourceKind::Data, Method::GET, 200, max_age), 2);
        assert_eq!(count_requests(ResourceKind::Data, Method::GET, 200, Some(("last-modified", "x"))), 2);
        assert_eq!(count_requests(ResourceKind::Data, Method::POST, 200, max_age), 3);
    }
}
