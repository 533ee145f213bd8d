//! The meaning of each response while robots.txt is fetched (RFC 9309, section 2.3.1).

use std::time::Duration;

use mannerly_robots::{MAX_REDIRECTS, Robots, State};

use crate::Timestamp;
use crate::model::fetch_error::FetchError;
use crate::model::state::{RobotsFetch, StoredRobotsFile};
use crate::response::Response;

/// The rules and the decompressed body of a response. Both are empty unless its status is 2xx, except for the
/// body of an object store's 403.
pub type ParsedRobotsFile = Result<(Robots, Vec<u8>), FetchError>;

/// What follows the last attempt of one hop.
#[derive(Debug)]
pub enum RobotsFetchStep {
    /// The next hop.
    Redirected(RobotsFetch),
    /// The file was read, or found to be missing or denied.
    Received {
        file: StoredRobotsFile,
        robots: Robots,
        lifetime: Duration,
    },
    Unreachable(FetchError),
}

pub fn interpret_response(
    fetch: &RobotsFetch,
    result: Result<&Response, &FetchError>,
    parsed: ParsedRobotsFile,
    received_at: Timestamp,
) -> RobotsFetchStep {
    let step = result.map_err(FetchError::clone).and_then(|response| match response.is_redirect() {
        true => follow_redirect(fetch, response),
        false => read_file(response, parsed, received_at),
    });
    step.unwrap_or_else(RobotsFetchStep::Unreachable)
}

fn follow_redirect(fetch: &RobotsFetch, response: &Response) -> Result<RobotsFetchStep, FetchError> {
    let url = response.redirect_target(&fetch.url)?.require_written_target();
    if fetch.redirect_count >= MAX_REDIRECTS {
        return Err(FetchError::TooManyRedirects { limit: MAX_REDIRECTS });
    }
    let (robots_url, redirect_count) = (fetch.robots_url.clone(), fetch.redirect_count + 1);
    Ok(RobotsFetchStep::Redirected(RobotsFetch { url, robots_url, redirect_count }))
}

fn read_file(
    response: &Response,
    parsed: ParsedRobotsFile,
    fetched_at: Timestamp,
) -> Result<RobotsFetchStep, FetchError> {
    let (status, (robots, body)) = (response.status.as_u16(), parsed?);
    if State::of(status, &body) == State::Unreachable {
        return Err(FetchError::Status(status));
    }
    let lifetime = mannerly_robots::lifetime(response.max_age());
    Ok(RobotsFetchStep::Received { file: StoredRobotsFile { status, fetched_at, body }, robots, lifetime })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::PageUrl;

    fn interpret(status: u16, redirect_count: u8) -> RobotsFetchStep {
        let robots_url = PageUrl::from_normalised("http://a.example/robots.txt");
        let mut response = Response { status: status.try_into().unwrap(), ..Response::default() };
        response.headers.insert("location", "//b.example/rules".parse().unwrap());
        let fetch = RobotsFetch { url: robots_url.clone(), robots_url, redirect_count };
        interpret_response(&fetch, Ok(&response), Ok(Default::default()), Timestamp::default())
    }

    #[test]
    fn a_redirect_keeps_the_first_url_for_ten_hops() {
        let RobotsFetchStep::Redirected(next) = interpret(301, 9) else { panic!("the tenth redirect is followed") };
        assert_eq!((next.url.as_str(), next.robots_url.host()), ("http://b.example/rules", "a.example"));
        assert!(matches!(
            interpret(301, next.redirect_count),
            RobotsFetchStep::Unreachable(FetchError::TooManyRedirects { limit: 10 })
        ));
    }

    #[test]
    fn server_errors_leave_the_rules_unknown() {
        for (status, is_received) in
            [(200, true), (403, true), (404, true), (408, false), (429, false), (500, false), (503, false)]
        {
            assert_eq!(matches!(interpret(status, 0), RobotsFetchStep::Received { .. }), is_received, "{status}");
        }
    }
}
