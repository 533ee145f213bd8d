//! Stores cookies by domain, and builds each request's `Cookie` header.

use std::cmp::Reverse;

use foldhash::{HashMap, HashSet};
use mannerly_core::address::get_registrable_domain;
use mannerly_core::settings::Http;
use mannerly_core::{PageUrl, SeedBuffer, Timestamp};
use reqwest::header::{COOKIE, HeaderMap, HeaderValue, SET_COOKIE};

use super::cookie::{Cookie, list_cookie_domains, split_pair};
use super::file::read_cookie_file;
use crate::error::SetupError;

/// nginx and Apache reject a header line of 8 KiB, and Tomcat applies that limit to all headers together.
const MAX_HEADER_BYTES: usize = 7 << 10;
const MAX_DOMAIN_BYTES: usize = 48 << 10;
const MAX_TOTAL_BYTES: usize = 32 << 20;

#[derive(Default)]
pub(crate) struct CookieJar {
    /// By domain, in order of creation.
    entries: HashMap<String, Vec<Entry>>,
    /// The names in the `Cookie` headers of `--header`.
    configured_names: HashSet<Box<[u8]>>,
    /// The cookies from the file whose registrable domain, the key, has no seed yet.
    withheld_cookies: HashMap<String, Vec<Cookie>>,
    total_bytes: usize,
    sequence_number: u64,
}

struct Entry {
    cookie: Cookie,
    /// Sequence numbers.
    created: u64,
    updated: u64,
    /// It is from the user, or replaces one that is. It probably holds the login, so it is evicted last.
    is_credential: bool,
}

impl Entry {
    fn heap_bytes(&self) -> usize {
        2 * size_of::<Self>() + self.cookie.header_bytes() + self.cookie.domain.len() + self.cookie.path.len()
    }
}

impl CookieJar {
    /// Loads only those cookies of `http.cookies` that share a registrable domain with a seed. A browser exports its
    /// logins to all sites, and a link to another site must not use them.
    pub fn new(http: &Http, seeds: &SeedBuffer, now: Timestamp) -> Result<Self, SetupError> {
        let headers = http.headers.iter().filter(|header| header.name().eq_ignore_ascii_case(COOKIE.as_str()));
        let pairs = headers.flat_map(|header| header.value().split(';')).filter_map(|pair| split_pair(pair.as_bytes()));
        let mut jar = Self { configured_names: pairs.map(|(name, _)| name.into()).collect(), ..Self::default() };
        let Some(path) = &http.cookies else { return Ok(jar) };
        for cookie in read_cookie_file(path, now)? {
            jar.withheld_cookies.entry(get_registrable_domain(&cookie.domain).to_owned()).or_default().push(cookie);
        }
        seeds.iter().for_each(|seed| jar.add_seed(&seed, now));
        if jar.entries.is_empty() {
            tracing::warn!("{} has no cookie for the domain of any seed, so none of it is sent", path.display());
        }
        Ok(jar)
    }

    /// Loads the file's cookies for the registrable domain of `seed`.
    pub fn add_seed(&mut self, seed: &PageUrl, now: Timestamp) {
        let cookies = self.withheld_cookies.remove(get_registrable_domain(seed.host()));
        cookies.into_iter().flatten().for_each(|cookie| self.insert_cookie(cookie, true, now));
    }

    /// Merges the cookies for `url` into the `Cookie` headers from `--header`, replacing those of the same name.
    pub fn add_cookie_header(&self, headers: &mut HeaderMap, url: &PageUrl, now: Timestamp) {
        if self.entries.is_empty() && self.configured_names.is_empty() {
            return;
        }
        let stored = list_cookie_domains(url.host()).filter_map(|domain| self.entries.get(domain)).flatten();
        let mut entries: Vec<_> = stored.filter(|entry| entry.cookie.matches_url(url)).collect();
        let is_replaced = |name: &[u8]| entries.iter().any(|entry| *entry.cookie.name == *name);
        let mut pairs: Vec<_> = (headers.get_all(COOKIE).iter())
            .flat_map(|value| value.as_bytes().split(|byte| *byte == b';').map(<[u8]>::trim_ascii))
            .filter(|pair| !pair.is_empty() && !split_pair(pair).is_some_and(|(name, _)| is_replaced(name)))
            .map(<[u8]>::to_vec)
            .collect();

        entries.retain(|entry| !entry.cookie.is_expired(now));
        sort_by_priority(&mut entries);
        let mut header_bytes: usize = pairs.iter().map(|pair| pair.len() + 2).sum();
        entries.retain(|entry| {
            let is_sent = entry.is_credential || header_bytes + entry.cookie.header_bytes() <= MAX_HEADER_BYTES;
            header_bytes += if is_sent { entry.cookie.header_bytes() } else { 0 };
            is_sent
        });
        entries.sort_by_key(|entry| (Reverse(entry.cookie.path.len()), entry.created));
        pairs.extend(entries.iter().map(|entry| [&*entry.cookie.name, &*entry.cookie.value].join(&b'=')));

        headers.remove(COOKIE);
        if let Some(mut value) = HeaderValue::from_bytes(&pairs.join(&b"; "[..])).ok().filter(|_| !pairs.is_empty()) {
            value.set_sensitive(true);
            headers.insert(COOKIE, value);
        }
    }

    pub fn store_cookies(&mut self, headers: &HeaderMap, url: &PageUrl, now: Timestamp) {
        for header in headers.get_all(SET_COOKIE) {
            if let Some(cookie) = Cookie::parse_header(header.as_bytes(), url, now) {
                self.insert_cookie(cookie, false, now);
            }
        }
        if self.total_bytes > MAX_TOTAL_BYTES {
            self.evict_oldest_domains();
        }
    }

    fn insert_cookie(&mut self, cookie: Cookie, is_from_file: bool, now: Timestamp) {
        self.sequence_number += 1;
        let (domain, updated) = (cookie.domain.clone(), self.sequence_number);
        let mut entries = self.entries.remove(&domain).unwrap_or_default();
        self.total_bytes -= count_bytes(&entries);
        match entries.iter_mut().find(|entry| entry.cookie.name == cookie.name && entry.cookie.path == cookie.path) {
            Some(entry) => (entry.cookie, entry.updated) = (cookie, updated),
            None => {
                let is_credential = is_from_file || self.configured_names.contains(&cookie.name);
                entries.push(Entry { cookie, created: updated, updated, is_credential });
            }
        }
        // An expired cookie stays if it suppresses one from `--header`.
        entries.retain(|entry| !entry.cookie.is_expired(now) || self.configured_names.contains(&entry.cookie.name));
        while count_bytes(&entries) > MAX_DOMAIN_BYTES {
            let mut by_priority: Vec<_> = entries.iter().collect();
            sort_by_priority(&mut by_priority);
            let evicted = by_priority.last().map(|entry| entry.created);
            entries.retain(|entry| Some(entry.created) != evicted);
        }
        self.total_bytes += count_bytes(&entries);
        if !entries.is_empty() {
            self.entries.insert(domain, entries);
        }
    }

    /// Removes the half of the domains that set a cookie least recently. Domains with a credential go last.
    fn evict_oldest_domains(&mut self) {
        let get_rank = |entries: &Vec<Entry>| entries.iter().map(|entry| (entry.is_credential, entry.updated)).max();
        let mut ranks: Vec<_> = self.entries.values().map(get_rank).collect();
        let median = *ranks.select_nth_unstable(self.entries.len() / 2).1;
        self.entries.retain(|_, entries| get_rank(entries) >= median);
        self.total_bytes = self.entries.values().map(|entries| count_bytes(entries)).sum();
    }
}

fn count_bytes(entries: &[Entry]) -> usize {
    entries.iter().map(Entry::heap_bytes).sum()
}

/// Credentials come first. Then the most recently set cookies, which a redirect may be waiting for, alternate with the
/// oldest, which usually hold the session and the consent.
fn sort_by_priority(entries: &mut [&Entry]) {
    let mut creations: Vec<_> = entries.iter().map(|entry| entry.created).collect();
    let mut updates: Vec<_> = entries.iter().map(|entry| entry.updated).collect();
    creations.sort_unstable();
    updates.sort_unstable();
    entries.sort_by_cached_key(|entry| {
        let older_count = creations.partition_point(|created| *created < entry.created);
        let newer_count = updates.len() - updates.partition_point(|updated| *updated <= entry.updated);
        (!entry.is_credential, (2 * newer_count).min(2 * older_count + 1))
    });
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    const NOW: Timestamp = Timestamp::from_micros(1_700_000_000_000_000);

    fn set_cookie(jar: &mut CookieJar, url: &str, header: impl AsRef<[u8]>) {
        let headers = HeaderMap::from_iter([(SET_COOKIE, HeaderValue::from_bytes(header.as_ref()).unwrap())]);
        jar.store_cookies(&headers, &PageUrl::parse(url).unwrap(), NOW);
    }

    fn get_header(jar: &CookieJar, url: &str, mut headers: HeaderMap) -> String {
        jar.add_cookie_header(&mut headers, &PageUrl::parse(url).unwrap(), NOW + Duration::from_secs(10));
        headers.get(COOKIE).map_or(String::new(), |value| value.as_bytes().escape_ascii().to_string())
    }

    #[track_caller]
    fn assert_sent(setter_url: &str, attributes: &str, request_url: &str, expected: bool) {
        let mut jar = CookieJar::default();
        set_cookie(&mut jar, setter_url, format!("id=1; {attributes}"));
        assert_eq!(get_header(&jar, request_url, HeaderMap::new()), if expected { "id=1" } else { "" });
    }

    #[test]
    fn domain_attribute_reaches_subdomains_but_no_other_site() {
        assert_sent("http://www.a.test/", "Domain=.A.test", "http://shop.a.test:81/", true);
        assert_sent("http://a.test/", "", "http://shop.a.test/", false);
        assert_sent("http://a.test/", "Domain=b.test", "http://b.test/", false);
        assert_sent("http://a.test/", "Domain=shop.a.test", "http://shop.a.test/", false);
        assert_sent("http://a.co.uk/", "Domain=co.uk", "http://b.co.uk/", false);
        assert_sent("http://a.github.io/", "Domain=github.io", "http://a.github.io/", false);
        assert_sent("http://github.io/", "Domain=github.io", "http://a.github.io/", false);
        assert_sent("http://localhost/", "Domain=localhost", "http://localhost/", true);
        assert_sent("http://10.0.0.1/", "Domain=0.0.1", "http://11.0.0.1/", false);
    }

    #[test]
    fn path_secure_and_expiry_restrict_a_cookie() {
        assert_sent("http://a.test/x/y", "", "http://a.test/x", true);
        assert_sent("http://a.test/x/y", "", "http://a.test/xy", false);
        assert_sent("http://a.test/x/y", "Path=/", "http://a.test/z", true);
        assert_sent("https://a.test/", "Secure", "http://a.test/", false);
        assert_sent("https://a.test/", "Secure; HttpOnly", "https://a.test/", true);
        assert_sent("http://a.test/", "Max-Age=5", "http://a.test/", false);
        assert_sent("http://a.test/", "Expires=Thu, 01-Jan-1970 00:00:01 GMT", "http://a.test/", false);
        assert_sent("http://a.test/", "Max-Age=60; Expires=Thu, 01 Jan 1970 00:00:01 GMT", "http://a.test/", true);
    }

    #[test]
    fn values_keep_their_bytes_and_are_ordered_by_path_length_and_creation() {
        let mut jar = CookieJar::default();
        for header in [&b"b=0"[..], b"a=\"\xe9\"", b"c=\xc3\xa0; Path=/x", b"b=1"] {
            set_cookie(&mut jar, "http://a.test/", header);
        }
        assert_eq!(get_header(&jar, "http://a.test/x", HeaderMap::new()), r#"c=\xc3\xa0; b=1; a=\"\xe9\""#);
    }

    #[test]
    fn full_jar_sends_the_oldest_and_the_newest_cookies_within_the_limit() {
        let mut jar = CookieJar::default();
        (0..500).for_each(|index| set_cookie(&mut jar, "http://a.test/", format!("c{index}={}", "x".repeat(300))));
        let header = get_header(&jar, "http://a.test/", HeaderMap::new());
        assert!(header.starts_with("c0=") && header.contains("c499="), "{header}");
        assert!((6 << 10..=MAX_HEADER_BYTES).contains(&header.len()) && jar.total_bytes <= MAX_DOMAIN_BYTES);
    }

    #[test]
    fn set_cookie_replaces_or_deletes_a_configured_cookie() {
        let mut http = Http::default();
        http.headers.push("Cookie: id=old; theme=dark".parse().unwrap());
        let mut jar = CookieJar::new(&http, &SeedBuffer::default(), NOW).unwrap();
        let headers = HeaderMap::from_iter([(COOKIE, HeaderValue::from_static("id=old; theme=dark"))]);
        set_cookie(&mut jar, "http://a.test/", "id=new");
        assert_eq!(get_header(&jar, "http://a.test/", headers.clone()), "theme=dark; id=new");
        set_cookie(&mut jar, "http://a.test/", "id=; Max-Age=0");
        assert_eq!(get_header(&jar, "http://a.test/", headers), "theme=dark");
    }

    #[test]
    fn total_limit_evicts_the_least_recently_set_domains() {
        let (mut jar, header) = (CookieJar::default(), format!("id={}", "x".repeat(4000)));
        (0..9000).for_each(|index| set_cookie(&mut jar, &format!("http://a{index}.test/"), &header));
        assert!(jar.total_bytes <= MAX_TOTAL_BYTES);
        assert_eq!(["a0.test", "a8999.test"].map(|domain| jar.entries.contains_key(domain)), [false, true]);
    }
}
