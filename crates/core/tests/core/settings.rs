use mannerly_core::settings::{Header, Settings};
use serde_json::json;
use xxhash_rust::xxh3::xxh3_64;

fn get_variable(name: &str) -> Option<String> {
    (name == "KEY").then(|| "a/b@${OTHER}".to_owned())
}

fn parse_settings(toml: &str) -> Settings {
    Settings::from_toml(toml.as_bytes(), get_variable).unwrap()
}

#[test]
fn variables_are_expanded_once_through_the_lookup() {
    let settings = parse_settings(
        "seeds = ['http://ann:${KEY}@a.example', 'b.example']\nstore = 'postgres://h/${KEY}'\n\
         http = { headers = ['X-Key: ${KEY}'], proxy = 'proxy.example:3128' }",
    );
    assert_eq!(settings.seeds[0].0.credentials.as_ref().unwrap().password, "a/b@${OTHER}");
    assert_eq!(settings.seeds[1].0.url.as_str(), "https://b.example/");
    assert_eq!(settings.store.unwrap().0, "postgres://h/a/b@${OTHER}");
    assert_eq!(settings.http.headers[0].value(), "a/b@${OTHER}");
    assert_eq!(settings.http.proxy.unwrap().0.as_str(), "http://proxy.example:3128/");
}

#[test]
fn unset_variable_is_reported_with_its_line() {
    let error = Settings::from_toml(b"[http]\nheaders = [\n'A: 1',\n'B: ${UNSET}']", get_variable).unwrap_err();
    assert_eq!(error.to_string(), "line 4: the environment variable UNSET is not set; export it");
}

#[test]
fn variable_is_rejected_without_a_lookup() {
    assert!("X-Key: ${PATH}".parse::<Header>().unwrap_err().contains("parse_with_variables"));
}

#[test]
fn content_options_equal_those_of_format_1() {
    let settings = parse_settings(
        "content = { warc = true, metadata = true, purpose = 'ai-train' }\n\
         extract = { price = ' .price ', 'images[]' = 'img@src' }",
    );
    let fields_hash = xxh3_64(b"price=.price").wrapping_add(xxh3_64(b"images[]=img@src"));
    assert_eq!(
        json!(settings.get_content_options()),
        json!({ "flags": 9, "fields": fields_hash, "purpose": "ai-train" })
    );
    assert_eq!(json!(parse_settings("scope.assets = true").get_content_options()), json!({ "flags": 2 }));
    assert_eq!(json!(parse_settings("content.markdown = true").get_content_options()), json!({ "flags": 4 }));
}

#[test]
fn filter_fingerprint_changes_only_with_settings_that_filter() {
    let get_fingerprint = |toml| parse_settings(toml).get_filter_fingerprint();
    let filtering = [
        "",
        "user_agent = 'other/1'",
        "robots.denied = 'allow'",
        "limits.max_depth = 0",
        "scope.kind = 'any'",
        "scope.include = ['a']",
        "scope.exclude = ['a']",
        "scope.exclude = ['a', 'b']",
        "scope.exclude = ['ab']",
        "scope.sitemaps = true",
        "scope.assets = true",
        "scope.check_external = true",
        "scope.allow_private = true",
        "scope.allow_traps = ['length']",
    ];
    assert_eq!(std::collections::HashSet::from(filtering.map(get_fingerprint)).len(), filtering.len());
    for toml in ["user_agent = 'mannerly/99'", "limits.max_pages = 5", "politeness.delay = '9s'", "content.warc = true"]
    {
        assert_eq!(get_fingerprint(toml), get_fingerprint(""), "{toml}");
    }
}

#[test]
fn shared_settings_ignore_order_and_local_settings() {
    let seeds = ["http://a.example/", "http://b.example/"].map(crate::url);
    let first = parse_settings("scope.exclude = ['a', 'b']").get_shared_settings(seeds.iter().cloned());
    let second = parse_settings("scope.exclude = ['b', 'a']\nlimits.timeout = '1s'\nhttp.headers = ['X-Key: ${KEY}']");
    assert_eq!(second.get_shared_settings(seeds.iter().rev().cloned()), first);
    assert_ne!(second.get_shared_settings(seeds.into_iter().take(1)), first);
    assert_eq!((first["--exclude"].as_str(), first["--robots-denied"].as_str()), ("a and b", "stay-out"));
}
