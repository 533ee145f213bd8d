//! Headers, credentials, cookies and proxies, and that their secrets are never written to output or disk.

use base64::prelude::{BASE64_STANDARD, Engine};
use mannerly_tests::{Invocation, Response, RunResult, Site, TestDirectory, build_page};

const SECRET: &str = "swordfish";

fn encode_basic_auth(user: &str) -> String {
    format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{SECRET}")))
}

/// Runs with trace logging and `${KEY}` set, then asserts that no file or output contains the secret.
#[track_caller]
fn run_with_secret(directory: &TestDirectory, command: Invocation) -> RunResult {
    let run = command.env("KEY", SECRET).env("RUST_LOG", "trace").run();
    let files = directory.list_files().into_iter().map(|name| {
        let content = String::from_utf8_lossy(&std::fs::read(directory.path(&name)).unwrap()).into_owned();
        (name, content)
    });
    for (name, content) in files.chain([("the output".to_owned(), format!("{}{}", run.stdout, run.stderr))]) {
        for secret in [SECRET, &encode_basic_auth("user")] {
            assert!(!content.contains(secret), "{secret} is in {name}");
        }
    }
    run
}

/// `header` must have `value` on every request to the seed's origin, and be absent from all other requests.
#[track_caller]
fn assert_header_sent_to_seed_origin_only(user_info: &str, flags: &[&str], header: &str, value: &str) {
    let (directory, site, other) = (TestDirectory::empty(), Site::http(), Site::http().with_pages(2));
    site.serve_page("/", &["/out", &other.url("/p0")]);
    site.serve("/out", Response::redirect(&other.url("/p1")));
    let command = directory.crawl_with(&format!("http://{user_info}{}/ --scope any", site.address()));
    let run =
        run_with_secret(&directory, flags.iter().fold(command, |command, flag| command.arg(flag))).assert_exit_code(0);
    run.assert_fetched(&site.url("/"));
    run.assert_fetched(&other.url("/p1"));
    assert!(site.requests().iter().all(|request| request.header(header) == Some(value)), "{:#?}", site.requests());
    assert!(other.requests().iter().all(|request| request.header(header).is_none()), "{:#?}", other.requests());
}

#[test]
fn headers_are_sent_only_to_seed_origins() {
    assert_header_sent_to_seed_origin_only("", &["--header", "X-Key: swordfish"], "x-key", SECRET);
    assert_header_sent_to_seed_origin_only(
        "",
        &["--header", "Authorization: Bearer ${KEY}"],
        "authorization",
        "Bearer swordfish",
    );
    assert_header_sent_to_seed_origin_only(
        "",
        &["--header", "X-One: 1", "--header", "Cookie: id=${KEY}"],
        "cookie",
        "id=swordfish",
    );
}

#[test]
fn credentials_are_sent_only_to_their_seed_origin() {
    assert_header_sent_to_seed_origin_only("user:swordfish@", &[], "authorization", &encode_basic_auth("user"));
    assert_header_sent_to_seed_origin_only("user:${KEY}@", &[], "authorization", &encode_basic_auth("user"));
    assert_header_sent_to_seed_origin_only(
        "user%40shop:${KEY}@",
        &[],
        "authorization",
        &encode_basic_auth("user@shop"),
    );
}

#[test]
fn validation_errors_do_not_contain_the_secret() {
    let (directory, site) = (TestDirectory::empty(), Site::http());
    run_with_secret(&directory, directory.crawl_with("http://user:swordfish@[broken/")).assert_exit_code(2);
    run_with_secret(&directory, directory.crawl(&site).args("--proxy http://user:${KEY}@[broken/")).assert_exit_code(2);
    run_with_secret(&directory, directory.crawl(&site).arg("--header").arg("Bad Name: ${KEY}")).assert_exit_code(2);
}

#[test]
fn cookies_are_host_scoped_and_not_persisted() {
    let (directory, site, other) = (TestDirectory::empty(), Site::http(), Site::http().with_pages(0));
    site.serve("/", Response::redirect("/home").header("Set-Cookie", "id=swordfish; Max-Age=9999"));
    site.serve_page("/home", &[&other.url("/")]);
    run_with_secret(&directory, directory.crawl(&site).args("--scope any")).assert_exit_code(0);
    assert_eq!(site.requests_for("/home")[0].header("cookie"), Some("id=swordfish"));
    assert_eq!(other.requests_for("/")[0].header("cookie"), None);
}

#[test]
fn cookie_file_is_sent_to_the_seeds_only_and_is_never_written() {
    let (directory, input_directory) = (TestDirectory::empty(), TestDirectory::empty());
    let (site, other) = (Site::http().with_pages(1), Site::http().with_pages(0));
    site.serve_page("/", &["/p0", &other.url("/")]);
    let lines =
        [&site, &other].map(|site| format!("#HttpOnly_{}\tFALSE\t/\tFALSE\t0\tid\t{SECRET}\r\n", site.address()));
    input_directory.write("cookies.txt", format!("\u{feff}# Netscape HTTP Cookie File\r\n{}", lines.concat()));
    let file = input_directory.path("cookies.txt");
    let crawl = || directory.crawl(&site).args("--scope any --warc --cookies").arg(file.to_str().unwrap());
    run_with_secret(&directory, crawl()).assert_exit_code(0);
    assert!(site.requests().iter().all(|request| request.header("cookie") == Some("id=swordfish")));
    assert_eq!(other.requests_for("/")[0].header("cookie"), None);
    assert_eq!(site.requests_for("/p0")[0].header("accept-encoding"), Some("gzip, br"));

    input_directory.write("cookies.txt", format!("\nid={SECRET}"));
    run_with_secret(&directory, crawl()).assert_exit_code(2).assert_stderr_contains("line 2: expected 7 fields");
    input_directory.write("cookies.txt", lines[0].replace("\t0\t", "\t1000\t"));
    run_with_secret(&directory, crawl()).assert_exit_code(2).assert_stderr_contains("has no unexpired cookie");
}

/// Starts a proxy that responds for `origin` itself and forwards nothing.
fn start_proxy(origin: &str) -> Site {
    let proxy = Site::http();
    proxy.serve(&format!("{origin}/robots.txt"), Response::text("User-agent: *\nDisallow: /private\n"));
    proxy.serve(&format!("{origin}/"), build_page("Home", &["/a", "/private"]));
    proxy.serve(&format!("{origin}/a"), build_page("A", &["/"]));
    proxy
}

#[track_caller]
fn assert_requests_proxied(proxy: &Site, origin: &str) {
    assert_eq!(proxy.requested_paths(), ["/", "/a", "/robots.txt"].map(|path| format!("{origin}{path}")));
}

#[test]
fn every_request_uses_the_proxy_with_its_credentials() {
    let (directory, site) = (TestDirectory::empty(), Site::http());
    let proxy = start_proxy(&site.url(""));
    let command = directory.crawl(&site).args(&format!("--proxy http://user:${{KEY}}@{}", proxy.address()));
    run_with_secret(&directory, command).assert_exit_code(0).assert_fetched(&site.url("/a"));
    assert_requests_proxied(&proxy, &site.url(""));
    assert!(
        proxy
            .requests()
            .iter()
            .all(|request| request.header("proxy-authorization") == Some(&encode_basic_auth("user")))
    );
    assert_eq!(site.request_count(), 0);
}

#[test]
fn proxy_variable_applies_to_unresolvable_names_but_not_to_loopback() {
    let (site, proxy) = (Site::http().with_pages(0), start_proxy("http://shop.invalid"));
    TestDirectory::empty()
        .crawl(&site)
        .arg("http://shop.invalid/")
        .env("http_proxy", &proxy.url(""))
        .run()
        .assert_exit_code(0);
    assert_requests_proxied(&proxy, "http://shop.invalid");
    assert_eq!(site.requested_paths(), ["/"]);
}
