//! The HTML report, as text and in a browser.

use mannerly_tests::{Browser, Response, Site, TestDirectory, build_page};
use serde_json::{Value, json};

const INJECTION_TEXT: &str = "</td></script><img src=x onerror=\"window.ran=1\"><script>window.ran=1</script>";
const INJECTION_PATH: &str = "/x'onfocus='window.ran=1'autofocus='&lt;b&gt;";

/// Crawls a site with one of each kind of finding twice, and writes the report.
fn crawl_and_write_report() -> (Site, TestDirectory) {
    let (site, directory) = (Site::http(), TestDirectory::empty());
    let injection_page = build_page(&INJECTION_TEXT.replace('<', "&lt;"), &["/gone10"]);
    site.serve("/robots.txt", Response::text("User-agent: *\nDisallow: /private\nDisallow: /*<i>"));
    site.serve_page(
        "/",
        &["/a", "/b", "/bare", "/old", "/private/1", "/private/2", "/<i>", "/gone2", "/gone10", "/brief"],
    );
    site.serve("/a", injection_page.clone());
    site.serve("/b", injection_page);
    site.serve("/bare", Response::html(format!("<p>No title <a href=\"{}\">", INJECTION_PATH.replace('&', "&amp;"))));
    site.serve("/old", Response::redirect("/older"));
    site.serve("/older", Response::redirect("/lost"));
    site.serve_page("/brief", &[]);
    directory.crawl(&site).run().assert_exit_code(0);
    site.serve("/brief", Response::status(410));
    directory.crawl(&site).run().assert_exit_code(0);
    directory.mannerly("report").run().assert_exit_code(0).assert_stderr_contains("report.html");
    (site, directory)
}

#[track_caller]
fn assert_section_contains(report: &str, section: &str, texts: &[&str]) {
    let html = report.split("<section").find(|html| html.starts_with(&format!(" id=\"{section}\""))).unwrap();
    texts.iter().for_each(|text| assert!(html.contains(text), "no {text:?} in {html}"));
}

#[test]
fn each_finding_is_in_its_section() {
    let (site, directory) = crawl_and_write_report();
    let report = directory.read("report.html");
    assert_section_contains(
        &report,
        "broken",
        &[">/gone10<", ">/a<", ">/b<", "HTTP 404 Not Found", ">/lost<", "via /old"],
    );
    assert_section_contains(&report, "redirects", &[">/old<", ">/older<", ">/lost<", "data-value=\"2\"", "failed"]);
    assert_section_contains(&report, "blocked", &["line 2: Disallow: /private", "data-value=\"2\"", ">/private/2<"]);
    assert_section_contains(&report, "untitled", &[">/bare<"]);
    assert_section_contains(&report, "duplicates", &["onerror", ">/a<", ">/b<"]);
    assert_section_contains(&report, "changes", &["1 gone, 0 changed", ">/brief<"]);
    assert_section_contains(
        &report,
        "receipt",
        &[&format!("data-value=\"{}\"", site.request_count()), "HTTP 200, SHA-256"],
    );
    assert!(report.contains("<polyline") && !report.contains("<img") && !report.contains("omits"));
    assert!(directory.mannerly("report -o -").run().assert_exit_code(0).stdout.starts_with("<!doctype html>"));
    directory
        .mannerly("report -o none/report.html")
        .run()
        .assert_exit_code(2)
        .assert_stderr_contains("directory does not exist");
}

#[test]
fn truncated_table_states_the_omitted_row_count() {
    let (site, directory) = (Site::http(), TestDirectory::empty());
    let links: Vec<_> = (0..2100).map(|number| format!("/gone{number}")).collect();
    site.serve("/", build_page("Home", &links));
    directory.crawl(&site).run().assert_exit_code(0);
    assert_section_contains(
        &directory.mannerly("report -o -").run().assert_exit_code(0).stdout,
        "broken",
        &["omits 100 of 2,100 rows"],
    );
}

fn get_visible_text(browser: &mut Browser, cells: &str) -> Value {
    let cells = format!("[...document.querySelectorAll('{cells}')]");
    browser.evaluate(&format!("{cells}.filter(cell => cell.checkVisibility()).map(cell => cell.textContent)"))
}

fn focus_with_tab_key(browser: &mut Browser, selector: &str) {
    let is_focused = format!("document.activeElement.matches('{selector}')");
    let is_reached = (0..100).any(|_| {
        browser.press_key("Tab");
        browser.evaluate(&is_focused) == true
    });
    assert!(is_reached, "the keyboard cannot reach {selector}");
}

#[test]
#[ignore = "needs Chromium"]
fn report_works_offline_by_keyboard_and_escapes_site_text() {
    const URL_CELLS: &str = "#broken td:first-child";
    let (site, directory) = crawl_and_write_report();
    let request_count = site.request_count();
    let browser = &mut Browser::open(&directory.path("report.html"));

    focus_with_tab_key(browser, "#broken th:nth-child(1) button");
    browser.press_key("Enter");
    assert_eq!(get_visible_text(browser, URL_CELLS), json!(["/brief", "/gone2", "/gone10", "/lost", INJECTION_PATH]));
    browser.press_key("Enter");
    assert_eq!(get_visible_text(browser, URL_CELLS), json!([INJECTION_PATH, "/lost", "/gone10", "/gone2", "/brief"]));
    focus_with_tab_key(browser, "#broken th:nth-child(3) button");
    browser.press_key("Enter");
    assert_eq!(get_visible_text(browser, URL_CELLS)[0], "/gone10");
    assert_eq!(get_visible_text(browser, "[aria-sort=descending]"), json!(["Links"]));

    focus_with_tab_key(browser, "#blocked input");
    browser.send_command("Input.insertText", json!({ "text": "PRIVATE/2 line" }));
    assert_eq!(get_visible_text(browser, "#blocked td:first-child"), json!(["robots.txt line 2: Disallow: /private"]));
    assert_eq!(get_visible_text(browser, "#blocked output"), json!(["1 of 2 shown"]));

    assert_eq!(get_visible_text(browser, "#duplicates td:first-child"), json!([INJECTION_TEXT]));
    let injected = "[typeof ran, document.scripts.length, document.querySelectorAll('img, td i, [onfocus]').length]";
    assert_eq!(browser.evaluate(injected), json!(["undefined", 1, 0]));

    let backgrounds = ["light", "dark"].map(|scheme| {
        let features = json!([{ "name": "prefers-color-scheme", "value": scheme }]);
        browser.send_command("Emulation.setEmulatedMedia", json!({ "features": features }));
        browser.evaluate("getComputedStyle(document.body).backgroundColor")
    });
    assert_ne!(backgrounds[0], backgrounds[1]);
    let mobile_viewport = json!({ "width": 360, "height": 700, "deviceScaleFactor": 2, "mobile": true });
    browser.send_command("Emulation.setDeviceMetricsOverride", mobile_viewport);
    assert_eq!(browser.evaluate("document.documentElement.scrollWidth"), 360);

    let requested = browser.get_events("Network.requestWillBeSent");
    let requested: Vec<_> = requested.iter().filter_map(|event| event["request"]["url"].as_str()).collect();
    let fetched: Vec<_> = requested.into_iter().filter(|url| !url.starts_with("data:")).collect();
    assert_eq!(fetched, [format!("file://{}", directory.path("report.html").display())]);
    let console_errors = [browser.get_events("Log.entryAdded"), browser.get_events("Runtime.exceptionThrown")].concat();
    assert!(console_errors.is_empty(), "{console_errors:?}");
    assert_eq!(site.request_count(), request_count);
}
