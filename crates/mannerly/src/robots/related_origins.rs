//! Finds and compares a site's twins: the origins that differ from it only in http/https or the `www.` prefix.

use std::collections::BTreeSet;

use mannerly_core::{PageUrl, address};
use mannerly_robots::Robots;

use super::inspection::{Difference, Inspection};

/// Returns the robots.txt URLs of the twins of `file`. An IP address has no www twin, and an explicit port has no
/// scheme twin.
pub(super) fn list_twin_urls(file: &PageUrl) -> Vec<PageUrl> {
    let (host, port) = (file.host(), file.port().map(|port| format!(":{port}")));
    let other_host = host.strip_prefix("www.").map_or_else(|| format!("www.{host}"), str::to_owned);
    let hosts = [Some(host), address::parse_ip_literal(host).is_none().then_some(&other_host)];
    let (scheme, other_scheme) = if file.is_https() { ("https", "http") } else { ("http", "https") };
    let schemes = [Some(scheme), port.is_none().then_some(other_scheme)];
    let port = &port.unwrap_or_default();
    let urls = hosts.into_iter().flatten().flat_map(|host| {
        schemes.into_iter().flatten().map(move |scheme| format!("{scheme}://{host}{port}/robots.txt"))
    });
    urls.skip(1).filter_map(|url| PageUrl::parse(&url).ok()).collect()
}

pub(super) fn find_differences(site: &Inspection, twin: &Inspection) -> Vec<Difference> {
    let mut differences = Vec::new();
    let mut compare = |field, site: Option<String>, twin: Option<String>| {
        differences.extend((site != twin).then_some(Difference { field, site, twin }));
    };
    compare("state", Some(site.state.to_string()), Some(twin.state.to_string()));
    let (Some(site_values), Some(twin_values)) = (site.policy.robots(), twin.policy.robots()) else {
        return differences;
    };

    let delay = |robots: &Robots| robots.crawl_delay().map(|delay| humantime::format_duration(delay).to_string());
    compare("crawl_delay", delay(site_values), delay(twin_values));
    let rules = |robots: &Robots| robots.rules().map(|rule| rule.to_string()).collect::<BTreeSet<_>>();
    let sitemaps = |robots: &Robots| robots.sitemaps().iter().cloned().collect::<BTreeSet<_>>();
    for (field, site_values, twin_values) in
        [("rule", rules(site_values), rules(twin_values)), ("sitemap", sitemaps(site_values), sitemaps(twin_values))]
    {
        site_values.difference(&twin_values).for_each(|value| compare(field, Some(value.clone()), None));
        twin_values.difference(&site_values).for_each(|value| compare(field, None, Some(value.clone())));
    }
    if differences.is_empty() && site.body != twin.body {
        differences.push(Difference { field: "sha256", site: site.sha256(), twin: twin.sha256() });
    }
    differences
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn assert_twins(site: &str, expected: &[&str]) {
        let twins = list_twin_urls(&PageUrl::parse(site).unwrap().robots_txt());
        assert_eq!(twins.iter().map(PageUrl::origin).collect::<Vec<_>>(), expected);
    }

    #[test]
    fn twins_differ_in_scheme_or_www() {
        assert_twins("https://a.example", &["http://a.example", "https://www.a.example", "http://www.a.example"]);
        assert_twins("http://www.a.example", &["https://www.a.example", "http://a.example", "https://a.example"]);
        assert_twins("https://a.example:8443", &["https://www.a.example:8443"]);
        assert_twins("http://[2001:db8::1]", &["https://[2001:db8::1]"]);
        assert_twins("http://192.0.2.1:8080", &[]);
    }
}
