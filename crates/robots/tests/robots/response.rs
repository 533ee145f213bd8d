use std::time::Duration;

use mannerly_robots::{State, lifetime};

#[track_caller]
fn assert_state(status: u16, body: &str, expected: &str) {
    assert_eq!(State::of(status, body.as_bytes()).as_str(), expected);
}

#[test]
fn body_determines_the_state_of_a_2xx_response() {
    assert_state(200, "User-agent: *\nDisallow: /", "rules");
    assert_state(200, "<!-- cached -->\nUser-agent: *\nDisallow: /", "rules");
    assert_state(204, "", "empty");
    assert_state(200, "\u{feff} \r\n# nothing yet\n", "empty");
    assert_state(200, "\n <!DOCTYPE html><title>Shop</title>", "html");
    assert_state(200, "<h1>Not found</h1>", "html");
    assert_state(200, "<html><pre>\nUser-agent: *\nDisallow: /\n</pre>", "html");
}

#[test]
fn only_the_access_denied_document_of_an_object_store_is_a_missing_file() {
    let denial = "<?xml version='1.0'?>\n<Error><Code>AccessDenied</Code><Message>Access Denied</Message></Error>";
    assert_state(403, denial, "missing");
    assert_state(403, "<Error>\n <Code>AccessDenied</Code></Error>", "missing");
    assert_state(401, denial, "denied");
    assert_state(403, &denial.replace("AccessDenied", "AllAccessDisabled"), "denied");
    assert_state(403, &format!("<html>{denial}</html>"), "denied");
}

#[test]
fn status_determines_the_state_of_other_responses() {
    let states: [(&[u16], _); 3] = [
        (&[400, 404, 410, 451], "missing"),
        (&[401, 403], "denied"),
        (&[101, 301, 304, 407, 408, 421, 425, 429, 500, 999], "unreachable"),
    ];
    for (statuses, state) in states {
        statuses.iter().for_each(|&status| assert_state(status, "User-agent: *\nDisallow: /", state));
    }
}

#[test]
fn cache_lifetime_is_between_a_minute_and_a_day() {
    for (max_age, expected) in [(None, 86_400), (Some(0), 60), (Some(600), 600), (Some(u64::MAX), 86_400)] {
        assert_eq!(lifetime(max_age.map(Duration::from_secs)).as_secs(), expected);
    }
}
