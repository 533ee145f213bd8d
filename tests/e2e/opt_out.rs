//! `--opt-out`: the list of hosts that must receive no request.

use mannerly_tests::Outcome::{Fetched, Pending, Skipped};
use mannerly_tests::{Response, Site, TestDirectory};

#[test]
fn listed_host_gets_no_request_by_seed_link_or_redirect() {
    let (directory, site, listed) = (TestDirectory::empty(), Site::http(), Site::http());
    site.serve_page("/", &[&listed.url("/linked"), "/out"]);
    site.serve("/out", Response::redirect(&listed.url("/moved")));
    directory.write("opt-out.txt", format!("\u{feff}# asked by e-mail\r\n\r\n {} \r\n", listed.address().ip()));
    let run = directory.crawl(&site).arg(&listed.url("/")).args("--opt-out opt-out.txt").run().assert_exit_code(0);
    for path in ["/", "/linked", "/moved"] {
        run.assert_row(&listed.url(path), Skipped, "opt-out");
    }
    assert_eq!(listed.request_count(), 0);
}

#[test]
fn robots_txt_redirect_to_a_listed_host_is_not_followed() {
    let (directory, site, listed) = (TestDirectory::empty(), Site::http(), Site::http());
    site.serve("/robots.txt", Response::redirect(&listed.url("/robots.txt")));
    directory.write("opt-out.txt", listed.address().ip().to_string());
    directory.crawl(&site).args("--opt-out opt-out.txt --max-time 5s").run();
    assert_ne!(site.request_count(), 0);
    assert_eq!(listed.request_count(), 0);
}

#[test]
fn entry_covers_subdomains_in_any_case() {
    let (directory, site, listed) = (TestDirectory::empty(), Site::http(), Site::localhost());
    let subdomain = format!("http://shop.localhost:{}/", listed.address().port());
    site.serve_page("/", &[&subdomain]);
    directory.write("opt-out.txt", "LocalHost\n");
    let run = directory.crawl(&site).args("--scope any --opt-out opt-out.txt").run().assert_exit_code(0);
    run.assert_row(&subdomain, Skipped, "opt-out");
    assert_eq!(listed.request_count(), 0);
}

#[test]
fn list_is_reloaded_during_the_crawl_despite_an_invalid_line() {
    let (directory, site) = (TestDirectory::empty(), Site::http().with_pages(300));
    directory.write("opt-out.txt", "");
    let mut crawl = directory.crawl(&site).args("--delay 100ms --opt-out opt-out.txt").start();
    crawl.run_until(|| site.request_count() >= 4);
    directory.write("opt-out.txt", format!("a.example\nnot a host name\n{}\n", site.address().ip()));
    let run = crawl.wait().assert_exit_code(0);
    assert!(run.rows.iter().filter(|row| row.has_outcome(Skipped, "opt-out")).count() >= 100, "{run}");
    assert_eq!((run.count_rows(Fetched), run.count_rows(Pending)), (site.requested_paths().len(), 0));
}
