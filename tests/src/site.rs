//! A web site on a loopback socket, with a request log.

use std::collections::HashMap;
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Instant;
use std::{io, thread};

use http::HeaderMap;

use crate::{Certificate, Response, build_page, http1, http2};

/// One request, as the server saw it.
#[derive(Clone, Debug)]
pub struct Request {
    /// Path and query; the whole URL when the site is used as a proxy.
    pub path: String,
    /// Which of the site's connections carried it, counting from 0.
    pub connection: usize,
    /// When its head had arrived.
    pub started: Instant,
    /// When the response was about to be sent, so never later than the crawler saw it end.
    pub ended: Option<Instant>,
    headers: HeaderMap,
}

impl Request {
    /// The value of a header, whatever the case of its name.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }
}

type Route = Arc<dyn Fn(&Request) -> Response + Send + Sync>;

/// The state that a site shares with the threads that serve it.
#[derive(Default)]
struct State {
    routes: Mutex<HashMap<String, Route>>,
    fallback: Mutex<Option<Route>>,
    log: Mutex<Vec<Arc<Mutex<Request>>>>,
    closed: AtomicBool,
}

/// One connection's handle to the routes and the log.
#[derive(Clone)]
pub(crate) struct Responder {
    state: Arc<State>,
    connection: usize,
}

impl Responder {
    /// Logs a request, and blocks until its response is due.
    pub(crate) fn handle_request(&self, path: String, headers: HeaderMap) -> Response {
        let request = Request { path, connection: self.connection, started: Instant::now(), ended: None, headers };
        let entry = Arc::new(Mutex::new(request.clone()));
        self.state.log.lock().unwrap().push(entry.clone());
        let route = self.state.routes.lock().unwrap().get(&request.path).cloned();
        let route = route.or_else(|| self.state.fallback.lock().unwrap().clone());
        let response = route.map_or_else(|| Response::status(404), |route| route(&request));
        thread::sleep(response.delay);
        entry.lock().unwrap().ended = Some(Instant::now());
        response
    }
}

/// A host that responds with 404 until it is given routes, and stops listening when dropped.
///
/// Each connection has a thread, so a route may block. Routes can be replaced while a crawl runs.
pub struct Site {
    scheme: &'static str,
    address: SocketAddr,
    state: Arc<State>,
}

impl Site {
    /// A site that serves plaintext HTTP/1.1.
    pub fn http() -> Self {
        Self::listen("http", allocate_address(), http1::serve)
    }

    /// Like [`Site::http`], on the address that `localhost` resolves to.
    pub fn localhost() -> Self {
        Self::listen("http", Ipv4Addr::LOCALHOST, http1::serve)
    }

    /// A site that serves only HTTP/2 over TLS.
    pub fn https(certificate: Certificate) -> Self {
        let address = allocate_address();
        let config = certificate.build_server_config(address);
        Self::listen("https", address, move |socket, responder| http2::serve(socket, config.clone(), responder))
    }

    /// A site that offers HTTP/2 over TLS, but serves only HTTP/1.1, as IIS does with Windows authentication.
    pub fn https_requiring_http1() -> Self {
        let address = allocate_address();
        let mut config = Certificate::Valid.build_server_config(address);
        Arc::make_mut(&mut config).alpn_protocols.push(b"http/1.1".to_vec());
        Self::listen("https", address, move |socket, responder| {
            http2::serve_http1_only(socket, config.clone(), responder)
        })
    }

    fn listen(
        scheme: &'static str,
        address: Ipv4Addr,
        serve: impl Fn(TcpStream, Responder) -> io::Result<()> + Clone + Send + 'static,
    ) -> Self {
        let listener = TcpListener::bind((address, 0)).expect("all of 127.0.0.0/8 should be loopback");
        let site = Self { scheme, address: listener.local_addr().unwrap(), state: Arc::default() };
        let state = site.state.clone();
        thread::spawn(move || {
            let sockets = listener.incoming().take_while(|_| !state.closed.load(Ordering::SeqCst)).flatten();
            for (connection, socket) in sockets.enumerate() {
                let (serve, responder) = (serve.clone(), Responder { state: state.clone(), connection });
                // An error here means that the crawler closed the connection, which is allowed.
                thread::spawn(move || socket.set_nodelay(true).and_then(|()| serve(socket, responder)));
            }
        });
        site.serve("/robots.txt", Response::status(404));
        site
    }

    /// The host and port.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The URL of a path on this site.
    pub fn url(&self, path: &str) -> String {
        format!("{}://{}{path}", self.scheme, self.address)
    }

    /// Handles requests for `path` (with its query) by calling `route`.
    pub fn route(&self, path: &str, route: impl Fn(&Request) -> Response + Send + Sync + 'static) {
        self.state.routes.lock().unwrap().insert(path.to_owned(), Arc::new(route));
    }

    /// Handles every path without a route, except `/robots.txt`.
    pub fn route_fallback(&self, route: impl Fn(&Request) -> Response + Send + Sync + 'static) {
        *self.state.fallback.lock().unwrap() = Some(Arc::new(route));
    }

    /// Serves `response` for every request for `path`.
    pub fn serve(&self, path: &str, response: Response) {
        self.route(path, move |_| response.clone());
    }

    /// Serves a page, titled with its path, that has these links.
    pub fn serve_page(&self, path: &str, links: &[&str]) {
        self.serve(path, build_page(path, links));
    }

    /// Serves a home page that links to `/p0`, `/p1` and so on, and those pages.
    pub fn with_pages(self, count: usize) -> Self {
        let paths: Vec<_> = (0..count).map(|number| format!("/p{number}")).collect();
        self.serve("/", build_page("Home", &paths));
        for (number, path) in paths.iter().enumerate() {
            self.serve(path, build_page(&crate::generate_words(number), &["/"]));
        }
        self
    }

    /// Every request so far, in order of arrival.
    pub fn requests(&self) -> Vec<Request> {
        self.state.log.lock().unwrap().iter().map(|entry| entry.lock().unwrap().clone()).collect()
    }

    /// The requests for one path.
    pub fn requests_for(&self, path: &str) -> Vec<Request> {
        self.requests().into_iter().filter(|request| request.path == path).collect()
    }

    /// How many requests have arrived. Cheap enough to poll.
    pub fn request_count(&self) -> usize {
        self.state.log.lock().unwrap().len()
    }

    /// The requested paths, sorted, with duplicates and without `/robots.txt`.
    pub fn requested_paths(&self) -> Vec<String> {
        let requested = self.requests().into_iter().map(|request| request.path);
        let mut paths: Vec<_> = requested.filter(|path| path != "/robots.txt").collect();
        paths.sort();
        paths
    }

    /// Clears the request log, so that assertions see only the next run.
    pub fn clear_requests(&self) {
        self.state.log.lock().unwrap().clear();
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        self.state.closed.store(true, Ordering::SeqCst);
        // The listener sees the flag only when a connection wakes it.
        let _ = TcpStream::connect(self.address);
    }
}

/// Allocates a loopback address. Politeness is per host, not per port, so sites must not share an address.
pub(crate) fn allocate_address() -> Ipv4Addr {
    static NEXT: AtomicU32 = AtomicU32::new(Ipv4Addr::new(127, 1, 0, 1).to_bits());
    Ipv4Addr::from_bits(NEXT.fetch_add(1, Ordering::Relaxed))
}
