//! Malformed and oversized responses, cookie redirects, bot challenges and repeated 403s.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use mannerly_tests::Outcome::{Failed, Fetched, Pending};
use mannerly_tests::{Outcome, Response, Site, TestDirectory, build_page};

/// Asserts that the page with `response` gets `outcome`, and the rest of the site is crawled.
#[track_caller]
fn assert_outcome(response: Response, outcome: Outcome, reason: &str) {
    let site = Site::http().with_pages(2);
    site.serve("/p0", response);
    let run = TestDirectory::empty().crawl(&site).run().assert_exit_code(0);
    run.assert_row(&site.url("/p0"), outcome, reason);
    run.assert_fetched(&site.url("/p1"));
}

fn build_raw_response(bytes: &'static [u8]) -> Response {
    Response::raw(move |socket| socket.write_all(bytes))
}

#[test]
fn invalid_redirect_fails_only_its_url() {
    assert_outcome(Response::status(302), Failed, "location");
    assert_outcome(Response::redirect("http://[broken/"), Failed, "");
    assert_outcome(Response::redirect("javascript:go()"), Failed, "");
}

#[test]
fn unreadable_body_fails_only_its_url() {
    assert_outcome(
        build_raw_response(b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\nContent-Length: 900\r\n\r\n<p>cut"),
        Failed,
        "",
    );
    assert_outcome(
        Response::html(*b"\x1f\x8b\x08\0\0\0\0\0\0\xff\xff\xff\xff").header("Content-Encoding", "gzip"),
        Failed,
        "",
    );
}

#[test]
fn malformed_headers_that_browsers_accept_are_accepted() {
    assert_outcome(build_raw_response(b"HTTP/1.0 200 OK\nContent-Type: text/html\n\n<p>bare line feeds"), Fetched, "");
    assert_outcome(
        build_raw_response(b"HTTP/1.0 200 OK\r\nContent-Type : text/html\r\n\r\n<p>space before the colon"),
        Fetched,
        "",
    );
    assert_outcome(build_raw_response(b"HTTP/1.0 200 OK\r\nX-Long: one\r\n two\r\n\r\n<p>folded"), Fetched, "");
    assert_outcome(build_raw_response(b"HTTP/1.0 200 OK\r\nno colon here\r\n\r\n<p>stray line"), Fetched, "");
    assert_outcome(Response::html("<p>a charset for an encoding").header("Content-Encoding", "utf-8"), Fetched, "");
}

#[test]
fn raw_utf8_location_is_followed() {
    let site = Site::http();
    site.serve("/", Response::redirect("/grüner tee"));
    site.serve_page("/gr%C3%BCner%20tee", &[]);
    TestDirectory::empty().crawl(&site).run().assert_exit_code(0).assert_fetched(&site.url("/gr%C3%BCner%20tee"));
}

/// The home page redirects requests without a cookie to `redirect_target`, and the last redirect sets one.
#[track_caller]
fn assert_cookie_redirect_is_followed(redirect_target: &'static str) {
    let site = Site::http().with_pages(1);
    let redirect_with_cookie = Response::redirect("/").header("Set-Cookie", "seen=yes; Path=/");
    site.serve("/consent", redirect_with_cookie.clone());
    site.route("/", move |request| match request.header("cookie") {
        Some("seen=yes") => build_page("Home", &["/p0"]),
        _ if redirect_target == "/" => redirect_with_cookie.clone(),
        _ => Response::redirect(redirect_target),
    });
    let run = TestDirectory::empty().crawl(&site).run().assert_exit_code(0);
    run.assert_fetched(&site.url("/"));
    run.assert_fetched(&site.url("/p0"));
}

#[test]
fn redirect_that_requires_a_cookie_is_followed() {
    assert_cookie_redirect_is_followed("/");
    assert_cookie_redirect_is_followed("/consent");
}

#[test]
fn self_redirect_that_keeps_setting_cookies_is_retried_once() {
    let site = Site::http().with_pages(1);
    site.route("/p0", |request| {
        Response::redirect("/p0").header("Set-Cookie", &format!("try=again{}", request.header("cookie").unwrap_or("")))
    });
    TestDirectory::empty().crawl(&site).run().assert_exit_code(0);
    assert_eq!(site.requests_for("/p0").len(), 2);
}

/// Serves a 1 GiB body with `headers`. The server must send no more than the socket buffers hold.
#[track_caller]
fn assert_body_not_downloaded(headers: &'static str) {
    const MEBIBYTE: usize = 1 << 20;
    let sent_mebibytes = Arc::new(AtomicUsize::new(0));
    let counter = sent_mebibytes.clone();
    let response = Response::raw(move |socket| {
        write!(socket, "HTTP/1.1 200 OK\r\n{headers}\r\n\r\n")?;
        let chunk = vec![0; MEBIBYTE];
        for _ in 0..1024 {
            socket.write_all(&chunk)?;
            counter.fetch_add(1, Ordering::SeqCst);
        }
        Ok(())
    });
    assert_outcome(response, Fetched, "");
    assert!(sent_mebibytes.load(Ordering::SeqCst) < 16, "{sent_mebibytes:?} MiB were downloaded");
}

#[test]
fn large_files_and_streams_are_listed_but_not_downloaded() {
    assert_body_not_downloaded("Content-Type: application/zip\r\nContent-Length: 1073741824");
    assert_body_not_downloaded("Content-Type: audio/mpeg");
    assert_body_not_downloaded("Content-Type: text/event-stream");
    assert_body_not_downloaded("Content-Length: 1073741824");
}

#[test]
fn bot_challenge_suspends_the_host() {
    let (directory, site) = (TestDirectory::empty(), Site::http());
    site.serve_page("/", &["/a", "/b", "/c"]);
    site.route_fallback(|_| Response::status(403).header("cf-mitigated", "challenge"));
    let run = directory.crawl(&site).run().assert_exit_code(3).assert_stderr_contains("challenge");
    for path in ["/a", "/b", "/c"] {
        run.assert_row(&site.url(path), Pending, "challenge");
    }
    assert_eq!(site.requested_paths().len(), 2, "{:?}", site.requested_paths());

    site.route_fallback(|request| build_page(&request.path, &["/"]));
    assert_eq!(directory.crawl(&site).run().assert_exit_code(0).count_rows(Fetched), 4);
}

fn start_forbidding_site(paths: impl Iterator<Item = String>) -> Site {
    let site = Site::http();
    site.serve("/", build_page("Home", &paths.collect::<Vec<_>>()));
    site.route_fallback(|_| Response::status(403));
    site
}

#[test]
fn consecutive_403s_across_directories_suspend_the_host() {
    let site = start_forbidding_site((0..60).map(|number| format!("/directory{number}/page")));
    let run = TestDirectory::empty().crawl(&site).run().assert_exit_code(3).assert_stderr_contains("403");
    assert_eq!(site.requested_paths().len(), 21);
    assert!(run.count_rows(Pending) >= 40, "{run}");
}

#[test]
fn consecutive_403s_in_one_directory_do_not_suspend_the_host() {
    let site = start_forbidding_site((0..60).map(|number| format!("/members/page{number}")));
    assert_eq!(TestDirectory::empty().crawl(&site).run().assert_exit_code(0).count_rows(Failed), 60);
}

#[test]
fn all_gzip_members_of_robots_txt_are_parsed_and_trailing_bytes_ignored() {
    let compress_gzip = |text: &str| {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        std::io::Write::write_all(&mut encoder, text.as_bytes()).unwrap();
        encoder.finish().unwrap()
    };
    let site = Site::http().with_pages(2);
    let body = [compress_gzip("User-agent: *\n"), compress_gzip("Disallow: /p1\n"), b"\n".to_vec()].concat();
    site.serve("/robots.txt", Response::text(body).header("Content-Encoding", "gzip"));
    let run = TestDirectory::empty().crawl(&site).run().assert_exit_code(0);
    run.assert_fetched(&site.url("/p0"));
    run.assert_row(&site.url("/p1"), Outcome::Blocked, "line 2");
}

#[test]
fn unannounced_close_of_keep_alive_connections_loses_no_page() {
    let site = Site::http().with_pages(200);
    for index in 0..200 {
        site.serve(&format!("/p{index}"), build_raw_response(b"HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\n<p>"));
    }
    assert_eq!(TestDirectory::empty().crawl(&site).run().assert_exit_code(0).count_rows(Fetched), 201);
}
