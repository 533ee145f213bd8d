//! `--render`, with the Chromium on the `PATH`.

use std::fs;
use std::io::{ErrorKind, Read};
use std::net::{TcpListener, UdpSocket};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::time::Duration;

use mannerly_tests::Outcome::{Fetched, Pending, Skipped};
use mannerly_tests::{Change, Response, Signal, Site, TestDirectory};
use serde_json::{Value, json};

/// Builds a page titled "Raw" that runs `script` as the body of an async function.
fn build_scripted_page(script: &str) -> Response {
    Response::html(format!(
        "<!doctype html><title>Raw</title><body><script>
        const fetchText = (...parameters) => fetch(...parameters).then(response => response.text(), () => 'Failed');
        (async () => {{ {script} }})()</script>"
    ))
}

/// Creates `./browser`, which runs `setup` in a shell and then the headless shell with `switches`.
fn write_browser_wrapper(directory: &TestDirectory, setup: &str, switches: &str) {
    directory.write("browser", format!("#!/bin/sh\n{setup}\nexec chromium-headless-shell {switches} \"$@\"\n"));
    fs::set_permissions(directory.path("browser"), fs::Permissions::from_mode(0o755)).unwrap();
}

fn read_archive(directory: &TestDirectory) -> String {
    let name = directory.list_files().into_iter().find(|name| name.ends_with(".warc.gz")).unwrap();
    let mut bytes = Vec::new();
    flate2::read::MultiGzDecoder::new(fs::File::open(directory.path(name)).unwrap()).read_to_end(&mut bytes).unwrap();
    String::from_utf8_lossy(&bytes).into_owned()
}

#[test]
fn unusable_settings_are_refused_before_any_request() {
    let (directory, site) = (TestDirectory::empty(), Site::http());
    let cases = [
        ("--render auto --browser ./missing", "apt install chromium-headless-shell"),
        ("--render auto --browser /bin/false", "cannot start the browser /bin/false"),
        ("--render auto --wait-for >>", "is not a CSS selector"),
        ("--screenshot", "need --render auto"),
    ];
    for (flags, message) in cases {
        directory.crawl(&site).args(flags).run().assert_exit_code(2).assert_stderr_contains(message);
    }
    let run = directory.crawl(&site).args("--render auto").env("PATH", "/nonexistent").run();
    run.assert_exit_code(2).assert_stderr_contains("none is on the PATH");
    assert_eq!(site.request_count(), 0);
}

#[test]
#[ignore = "needs chromium-headless-shell"]
fn webrtc_sends_no_packet() {
    let (directory, site) = (TestDirectory::empty(), Site::http());
    let (udp, tcp) = (UdpSocket::bind("127.0.0.1:0").unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
    let (udp_port, tcp_port) = (udp.local_addr().unwrap().port(), tcp.local_addr().unwrap().port());
    // Without this switch, WebRTC does not use the loopback interface at all.
    write_browser_wrapper(&directory, "", "--allow-loopback-in-peer-connection");
    site.serve("/api", Response::text("Done").with_delay(Duration::from_secs(2)));
    site.serve(
        "/",
        build_scripted_page(&format!(
            "const urls = ['stun:127.0.0.1:{udp_port}', 'turn:127.0.0.1:{tcp_port}?transport=tcp'];
            const connection = new RTCPeerConnection({{iceServers: [{{urls, username: 'u', credential: 'p'}}]}});
            connection.createDataChannel('data');
            await connection.setLocalDescription();
            document.title = await fetchText('/api');"
        )),
    );
    let run = directory.crawl(&site).args("--render always --browser ./browser").run().assert_exit_code(0);
    assert_eq!(run.get_row(&site.url("/")).title.as_deref(), Some("Done"));
    udp.set_nonblocking(true).and_then(|()| tcp.set_nonblocking(true)).unwrap();
    assert_eq!(udp.recv(&mut [0; 1500]).map_err(|error| error.kind()), Err(ErrorKind::WouldBlock));
    assert_eq!(tcp.accept().map(drop).map_err(|error| error.kind()), Err(ErrorKind::WouldBlock));
}

#[test]
#[ignore = "needs chromium-headless-shell"]
fn subresources_are_filtered_counted_and_archived() {
    let (directory, site, listed) = (TestDirectory::empty(), Site::http(), Site::http());
    site.serve("/robots.txt", Response::text("User-agent: *\nDisallow: /private"));
    site.serve("/moved", Response::redirect("/private/data"));
    site.serve("/search?utm_source=a", Response::text("Done").header("Connection", "close"));
    site.serve(
        "/",
        build_scripted_page(&format!(
            "await fetchText('{}');
            await fetchText('/moved');
            await fetchText('/beacon', {{keepalive: true}});
            await navigator.serviceWorker.register('/service-worker.js').catch(() => {{}});
            open('/popup');
            document.title = await fetchText('/search?utm_source=a', {{method: 'POST', body: 'q=kettle'}});",
            listed.url("/data")
        )),
    );
    directory.write("opt-out.txt", listed.address().ip().to_string());
    let run = directory.crawl(&site).args("--render auto --warc --opt-out opt-out.txt").run().assert_exit_code(0);
    assert_eq!((run.rows.len(), run.rows[0].title.as_deref()), (1, Some("Done")));
    run.assert_stderr_contains(&format!("robots.txt blocks {}", site.url("/private/data")));
    assert_eq!(site.requested_paths(), ["/", "/moved", "/search?utm_source=a"]);
    assert_eq!(listed.request_count(), 0);

    let query = |command: &str| {
        let run = directory.mannerly(command).args("--dir state --json").run().assert_exit_code(0);
        serde_json::from_str::<Value>(run.stdout.lines().next().unwrap()).unwrap()
    };
    assert_eq!(query("why /")["blocked_subresources"], json!([site.url("/private/data")]));
    assert_eq!(query("status --hosts")["requests"], site.request_count());
    let archive = read_archive(&directory);
    assert!(archive.contains("POST /search?utm_source=a HTTP/1.1\r\n") && archive.contains("\r\n\r\nq=kettle\r\n"));
}

#[test]
#[ignore = "needs chromium-headless-shell"]
fn another_site_cannot_use_the_credentials_of_a_seed() {
    let (directory, site, other) = (TestDirectory::empty(), Site::http(), Site::http());
    site.serve("/", build_scripted_page("await fetchText('/own')").header("Set-Cookie", "session=1"));
    other.serve("/", build_scripted_page(&format!("await fetchText('{}')", site.url("/foreign"))));
    directory
        .crawl(&site)
        .arg(&other.url("/"))
        .args("--render always --header X-Token:secret")
        .run()
        .assert_exit_code(0);
    let get_credentials = |path| {
        let request = site.requests_for(path).pop().unwrap();
        ["x-token", "cookie"].map(|name| request.header(name).map(str::to_owned))
    };
    assert_eq!(get_credentials("/own"), [Some("secret".into()), Some("session=1".into())]);
    assert_eq!(get_credentials("/foreign"), [None, None]);
}

#[test]
#[ignore = "needs chromium-headless-shell"]
fn refresh_renders_again_until_rendering_is_turned_off() {
    let (directory, site) = (TestDirectory::empty(), Site::http());
    site.route("/", |request| match request.header("if-none-match") {
        Some(_) => Response::status(304),
        None => build_scripted_page("document.title = await fetchText('/api')").header("ETag", "\"1\""),
    });
    directory.crawl(&site).run().assert_stderr_contains("try --render auto");
    let passes = [("First", "--render auto", "First"), ("Second", "", "Second"), ("Third", "--render never", "Raw")];
    for (text, flags, expected_title) in passes {
        site.serve("/api", Response::text(text));
        let row = directory.crawl(&site).args(flags).run().assert_exit_code(0).get_row(&site.url("/")).clone();
        assert_eq!((row.title.as_deref(), row.change), (Some(expected_title), Some(Change::Changed)));
    }
}

#[test]
#[ignore = "needs chromium-headless-shell"]
fn selector_replaces_the_idle_check_and_a_screenshot_is_kept() {
    let (directory, site) = (TestDirectory::empty(), Site::http());
    site.serve(
        "/",
        build_scripted_page("setTimeout(() => document.body.innerHTML = '<h1>Late</h1><img src=/a.png>', 2000)"),
    );
    directory.crawl(&site).args("--render always --wait-for h1 --screenshot --markdown").run().assert_exit_code(0);
    let row = directory.read_json_row("pages.jsonl", &site.url("/"));
    assert!(row["markdown"].as_str().unwrap().contains("# Late") && row["rendered"] == true, "{row}");
    let png = fs::read(directory.path("state").join(row["screenshot"].as_str().unwrap())).unwrap();
    assert!(png.starts_with(b"\x89PNG"));
    assert_eq!(site.requested_paths(), ["/", "/a.png"]);

    let run = directory.crawl(&site).args("--wait-for h2 --render-timeout 3s").run().assert_exit_code(0);
    run.assert_row(&site.url("/"), Fetched, "the selector of --wait-for did not match within 3s");
}

#[test]
#[ignore = "needs chromium-headless-shell"]
fn assets_of_the_dom_are_fetched_once_as_rows() {
    let (directory, site) = (TestDirectory::empty(), Site::http());
    site.serve("/", build_scripted_page("new Image().src = '/a.png'; document.body.innerHTML = '<img src=/b.png>'"));
    site.route_fallback(|_| Response::ok("image/png", ""));
    let run = directory.crawl(&site).args("--render always --assets").run().assert_exit_code(0);
    assert_eq!(run.count_rows(Fetched), 3);
    assert_eq!(site.requested_paths(), ["/", "/a.png", "/b.png"]);
}

#[test]
#[ignore = "needs chromium-headless-shell"]
fn polling_reloading_and_failed_scripts_end_with_the_dom() {
    let (directory, site) = (TestDirectory::empty(), Site::http());
    site.serve_page("/", &["/polls", "/reloads", "/lacks-script", "/alerts-once"]);
    site.serve("/polls", build_scripted_page("document.title = 'Done'; setInterval(() => fetchText('/poll'), 20)"));
    site.serve("/reloads", build_scripted_page("document.title = 'Done'; location.reload()"));
    site.serve("/lacks-script", build_scripted_page("document.title = 'Done'; import('/app.js')"));
    site.serve("/alerts-once", build_scripted_page("alert('Hello'); document.title = 'Done'"));
    site.serve("/app.js", Response::status(500));
    let run = directory.crawl(&site).args("--render auto").run().assert_exit_code(0);
    assert_eq!(run.rows.iter().filter(|row| row.title.as_deref() == Some("Done")).count(), 4, "{:#?}", run.rows);
    run.assert_row(&site.url("/lacks-script"), Fetched, "app.js failed: http 500");
    assert_eq!((site.requests_for("/poll").len(), site.requests_for("/reloads").len()), (5, 1));
}

#[test]
#[ignore = "needs chromium-headless-shell"]
fn killed_browser_is_replaced_and_its_page_is_rendered_again() {
    let (directory, site) = (TestDirectory::empty(), Site::http());
    write_browser_wrapper(&directory, "echo $$ >> browser-ids", "");
    site.serve("/", build_scripted_page("document.title = await fetchText('/api')"));
    let ids_path = directory.path("browser-ids");
    site.route("/api", move |_| {
        if let [id] = fs::read_to_string(&ids_path).unwrap().lines().collect::<Vec<_>>()[..] {
            assert!(Command::new("sh").args(["-c", &format!("kill -KILL -{id}")]).status().unwrap().success());
        }
        Response::text("Done")
    });
    let run = directory.crawl(&site).args("--render always --browser ./browser --render-concurrency 1").run();
    assert_eq!(run.assert_exit_code(0).get_row(&site.url("/")).title.as_deref(), Some("Done"));
    assert_eq!((directory.read("browser-ids").lines().count(), site.requests_for("/").len()), (2, 1));
}

#[test]
#[ignore = "needs chromium-headless-shell"]
fn interrupted_page_stays_queued_and_the_profile_is_deleted() {
    let (directory, site) = (TestDirectory::empty(), Site::http());
    site.serve("/", build_scripted_page("await fetchText('/started'); for (;;);"));
    fs::create_dir(directory.path("tmp")).unwrap();
    let crawl = directory.crawl(&site).args("--render always --render-timeout 5m");
    let mut crawl = crawl.env("TMPDIR", directory.path("tmp").to_str().unwrap()).start();
    crawl.run_until(|| !site.requests_for("/started").is_empty());
    crawl.signal(Signal::TERM);
    crawl.wait().assert_row(&site.url("/"), Pending, "");
    assert_eq!(fs::read_dir(directory.path("tmp")).unwrap().count(), 0);

    site.serve("/", build_scripted_page("document.title = 'Done'"));
    assert_eq!(directory.crawl(&site).run().get_row(&site.url("/")).title.as_deref(), Some("Done"));
}

#[test]
#[ignore = "needs chromium-headless-shell"]
fn fetching_waits_for_the_browser_and_keeps_the_page_limit() {
    let (directory, site) = (TestDirectory::empty(), Site::http().with_pages(400));
    site.route_fallback(|_| Response::text("Done"));
    for index in 0..400 {
        site.serve(
            &format!("/p{index}"),
            build_scripted_page(&format!("document.title = await fetchText('/api{index}')")),
        );
    }
    let run = directory.crawl(&site).args("--render auto --max-pages 61").run().assert_exit_code(0);
    assert_eq!(run.rows.iter().filter(|row| row.title.as_deref() == Some("Done")).count(), 60);
    assert_eq!((run.count_rows(Skipped), site.requested_paths().len()), (340, 121));
}

#[test]
#[ignore = "needs chromium-headless-shell"]
fn script_of_a_logged_in_page_cannot_log_out() {
    let site = Site::http();
    site.serve("/", build_scripted_page("await fetchText('/logout'); await fetchText('/data?nonce=1')"));
    TestDirectory::empty().crawl(&site).args("--render always --header Cookie:session=1").run().assert_exit_code(0);
    assert_eq!((site.requests_for("/logout").len(), site.requests_for("/data?nonce=1").len()), (0, 1));
}

#[test]
#[ignore = "needs chromium-headless-shell"]
fn route_that_is_labelled_as_a_logout_is_skipped() {
    let (directory, site) = (TestDirectory::empty(), Site::http());
    let links = "<a href=#/leave>Sign out</a><a href=#/help>Help</a>";
    site.serve("/", build_scripted_page(&format!("document.body.innerHTML = '{links}'")));
    let run = directory.crawl(&site).args("--render auto --header X-Token:secret").run().assert_exit_code(0);
    run.assert_row(&site.url("/#/leave"), Skipped, "--allow-action");
    run.assert_fetched(&site.url("/#/help"));
    assert_eq!(site.requested_paths(), ["/", "/"]);
}

#[test]
#[ignore = "needs chromium-headless-shell"]
fn raw_links_of_a_route_are_resolved_against_its_document() {
    let (directory, site) = (TestDirectory::empty(), Site::http());
    site.serve("/", Response::html("<a href=#/a/b>Route</a><a href=about>About</a><script></script>"));
    let run = directory.crawl(&site).args("--render auto").run().assert_exit_code(0);
    let urls: Vec<_> = run.rows.iter().map(|row| row.url.clone()).collect();
    assert_eq!(urls, ["/", "/#/a/b", "/about"].map(|path| site.url(path)));
}
