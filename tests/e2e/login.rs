//! Crawls with credentials: actions are not requested, a lost session is detected, and redirects keep their cookies.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use mannerly_tests::Outcome::{Failed, Fetched, Pending, Skipped};
use mannerly_tests::{Invocation, Response, Site, TestDirectory, build_page};

const PAGE_COUNT: usize = 20;

fn list_page_paths() -> Vec<String> {
    (0..PAGE_COUNT).map(|index| format!("/p{index}")).collect()
}

fn build_login_form() -> Response {
    Response::html("<title>Welcome</title><form><input type=password></form>")
}

/// A site whose session lasts for the returned number of requests, and which then responds with `denial`.
fn start_members_site(has_logout_link: bool, denial: Response) -> (Site, Arc<AtomicUsize>) {
    let (site, remaining_requests) = (Site::http(), Arc::new(AtomicUsize::new(usize::MAX)));
    let mut links = list_page_paths();
    links.extend(has_logout_link.then(|| "/logout".to_owned()));
    site.serve("/robots.txt", Response::status(404));
    site.serve("/gate", build_login_form());
    site.serve("/login", build_login_form());
    let counter = remaining_requests.clone();
    site.route_fallback(move |request| match counter.fetch_update(SeqCst, SeqCst, |count| count.checked_sub(1)) {
        Ok(_) => build_page(&request.path, &links),
        Err(_) => denial.clone(),
    });
    (site, remaining_requests)
}

fn crawl_logged_in<'a>(directory: &'a TestDirectory, site: &Site) -> Invocation<'a> {
    directory.crawl(site).args("--header Cookie:session=1")
}

#[track_caller]
fn assert_lost_session_changes_nothing(has_logout_link: bool, denial: Response) {
    let (directory, (site, remaining_requests)) = (TestDirectory::empty(), start_members_site(has_logout_link, denial));
    crawl_logged_in(&directory, &site).run().assert_exit_code(0);
    for (request_count, exit_code) in [(0, 1), (5, 3)] {
        remaining_requests.store(request_count, SeqCst);
        crawl_logged_in(&directory, &site).run().assert_exit_code(exit_code).assert_stderr_contains("session is lost");
        assert_eq!(directory.mannerly("export --dir state --changed").run().stdout, "");
    }
    remaining_requests.store(usize::MAX, SeqCst);
    let run = crawl_logged_in(&directory, &site).run().assert_exit_code(0);
    assert_eq!(run.count_rows(Fetched), PAGE_COUNT + 1);
    assert_eq!(directory.mannerly("export --dir state --changed").run().stdout, "");
}

#[test]
fn lost_session_is_detected_from_redirects() {
    assert_lost_session_changes_nothing(true, Response::redirect("/login"));
    assert_lost_session_changes_nothing(false, Response::redirect("/gate"));
}

#[test]
fn lost_session_is_detected_from_statuses() {
    assert_lost_session_changes_nothing(false, Response::status(401));
    assert_lost_session_changes_nothing(false, Response::status(404));
}

#[test]
fn lost_session_is_detected_from_content() {
    assert_lost_session_changes_nothing(false, build_login_form());
    assert_lost_session_changes_nothing(true, Response::html("<title>For members only</title>"));
}

#[test]
fn first_crawl_stops_when_its_session_is_invalid_or_ends() {
    for (request_count, exit_code, pending_count) in [(0, 1, 1), (6, 3, PAGE_COUNT - 5)] {
        let (site, remaining_requests) = start_members_site(true, Response::redirect("/login"));
        remaining_requests.store(request_count, SeqCst);
        let run = crawl_logged_in(&TestDirectory::empty(), &site).run().assert_exit_code(exit_code);
        assert_eq!(run.assert_stderr_contains("redirects to a login page").count_rows(Pending), pending_count);
    }
}

#[test]
fn pages_that_are_removed_during_a_valid_session_are_reported() {
    for has_logout_link in [true, false] {
        let (directory, (site, _)) =
            (TestDirectory::empty(), start_members_site(has_logout_link, Response::status(404)));
        crawl_logged_in(&directory, &site).run().assert_exit_code(0);
        ["/p1", "/p2", "/p3", "/p9"].iter().for_each(|path| site.serve(path, Response::status(404)));
        site.serve("/p4", Response::redirect("/login"));
        let run = crawl_logged_in(&directory, &site).run().assert_exit_code(0);
        assert_eq!((run.count_rows(Failed), run.count_rows(Pending)), (4, 0));
    }
}

#[test]
fn lost_session_ignore_stores_the_responses() {
    let (directory, (site, remaining_requests)) =
        (TestDirectory::empty(), start_members_site(true, Response::status(404)));
    crawl_logged_in(&directory, &site).run().assert_exit_code(0);
    remaining_requests.store(1, SeqCst);
    let run = crawl_logged_in(&directory, &site).args("--lost-session ignore").run().assert_exit_code(0);
    assert_eq!(run.count_rows(Failed), PAGE_COUNT);
}

#[test]
fn actions_are_skipped_only_with_credentials() {
    let site = Site::http();
    let home = "<a href=/bye>Sign out</a><a href=/moved></a><a href=/i/1/delete></a><a href=/how-to-log-out></a>";
    site.serve("/", Response::html(home));
    site.serve("/moved", Response::redirect("/users/sign_out"));
    let run = crawl_logged_in(&TestDirectory::empty(), &site).run().assert_exit_code(0);
    assert_eq!(site.requested_paths(), ["/", "/how-to-log-out", "/moved"]);
    run.assert_row(&site.url("/bye"), Skipped, "end the session");
    run.assert_row(&site.url("/i/1/delete"), Skipped, "act on the account");
    let run = crawl_logged_in(&TestDirectory::empty(), &site).args("--allow-action /bye$").run();
    assert_eq!((run.count_rows(Skipped), site.requests_for("/bye").len()), (2, 1));
    assert_eq!(TestDirectory::empty().crawl(&site).run().count_rows(Skipped), 0);
}

/// Each page sets the cookie `page` to its own path, and is served only after two redirects with that value.
#[test]
fn redirect_chain_keeps_the_cookie_that_it_set() {
    for flags in ["--per-host 1", "--per-host 4", "--header Authorization:token"] {
        let site = Site::http();
        site.serve("/", build_page("Home", &list_page_paths()));
        for path in list_page_paths() {
            let (cookie, hop, target) = (format!("page={path}"), format!("{path}/hop"), format!("{path}/view"));
            site.serve(&path, Response::redirect(&hop).header("Set-Cookie", &format!("{cookie}; Path=/")));
            site.serve(&hop, Response::redirect(&target));
            site.route(&target, move |request| match request.header("cookie") == Some(&cookie) {
                true => Response::html(request.path.clone()),
                false => Response::status(400),
            });
        }
        let run = TestDirectory::empty().crawl(&site).args(flags).run().assert_exit_code(0);
        assert_eq!(run.count_rows(Fetched), PAGE_COUNT + 1, "{flags}");
    }
}
