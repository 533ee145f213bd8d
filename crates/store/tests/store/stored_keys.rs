//! Pins the stored JSON. Under `#[serde(default)]`, a renamed key would silently read as its default value.
//!
//! Each sample sets every key to a value other than its default, so a renamed key is missing after a round trip.

use mannerly_core::model::content::Extract;
use mannerly_core::model::message::{HostMessage, ScopeChange};
use mannerly_core::model::record::UrlRecord;
use mannerly_core::model::state::{CrawlState, HostState};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

const EVIDENCE: &str = r#"{"trap":"repeats","pattern":{"kind":"site","text":"t"},"page_count":1,"example":URL}"#;

/// `variants` lists, by JSON pointer, the other values of each enum in `sample`.
#[track_caller]
fn assert_round_trips<T: Serialize + DeserializeOwned>(sample: &str, variants: &[(&str, &str)]) {
    let parse = |text: &str| {
        let text = text.replace("EVIDENCE", EVIDENCE);
        let text = text.replace("URL", r#""http://a.example/""#).replace("SPAN", r#"{"secs":1,"nanos":2}"#);
        serde_json::from_str::<Value>(&text).unwrap()
    };
    let mut documents = vec![parse(sample)];
    for (pointer, values) in variants {
        for value in parse(&format!("[{values}]")).as_array().unwrap() {
            let mut document = parse(sample);
            *document.pointer_mut(pointer).unwrap() = value.clone();
            documents.push(document);
        }
    }
    for expected in documents {
        let value: T =
            serde_json::from_str(&expected.to_string()).unwrap_or_else(|error| panic!("{error}: {expected}"));
        assert_eq!(serde_json::to_value(value).unwrap(), expected);
    }
}

#[test]
fn record_keys_are_pinned() {
    let sample = r#"{
        "route":{"pass":1,"depth":2,"hops":3,"nofollow":true,"from":URL},"outcome":{"failed":"no_such_host"},
        "only_from_repeats":true,"is_sitemap":true,"is_asset":true,"is_added_seed":true,"priority":4,"cookie":"set",
        "is_trap_sample":true,"has_other_referrers":true,"labelled_action":"logout",
        "written_target":{"path_and_query":"/","usage":"fallback"},
        "visit":{"settled_in":1,"tries":2,"change":"new","is_away":true,"is_long_gone":true,
            "answer":{"status":200,"type":"t","bytes":1,"at":2,"ms":3,"redirect_to":URL},
            "content":{"title":"t","canonical":URL,"noindex":true,"truncated":true,"scripted":true,"has_logout_link":true,"is_repeat":true,
                "is_recursive":true,"refresh_target":URL,"dropped_entry_count":1,
                "hash":1,"validators":{"etag":"e","modified":"m"},"text":2,"is_unread":true,"agent_changes":3,
                "usage":[{"source":"robots.txt","name":"content-signal","value":"v"}],"has_extract":true,
                "is_canonical_from_header":true,"is_nofollow_in_body":true,"saved_content_type":"t",
                "rendering":{"is_rendered":true,"error":"crash","blocked_urls":[URL],"screenshot":"s"},
                "recipe":{"flags":1,"fields":2,"selectors":3,"purpose":"search","render":"auto"}}}}"#;
    let outcomes = r#""fetched","redirected",{"skipped":"scope"},{"skipped":{"excluded":"x"}},{"skipped":"not_included"},
        {"skipped":{"depth":1}},{"skipped":"nofollow"},{"skipped":{"trap":"length"}},{"skipped":"opt_out"},
        {"skipped":{"private":"127.0.0.1"}},{"skipped":"filtered"},{"skipped":{"action":"logout"}},{"skipped":{"ignored_parameter":"p"}},
        {"skipped":{"trap_pattern":EVIDENCE}},
        {"blocked":{"robots_rule":{"line":1,"rule":"r"}}},{"blocked":{"robots_denied":{"status":403}}},
        {"blocked":{"reserved":{"purpose":"search","signal":{"source":"meta","name":"robots","value":"v"}}}},
        {"blocked":{"format1":{"kind":"robots_rule","text":"t"}}},{"blocked":{"format1":{"kind":"reserved","text":"t"}}},
        {"blocked":{"format1":{"kind":"robots_denied","text":"t"}}}"#;
    let errors = r#"{"dns":"d"},{"private":"127.0.0.1"},{"connect":"c"},{"tls":"t"},{"timeout":SPAN},{"status":404},
        {"invalid_response":"r"},{"invalid_request":"r"},{"missing_location":{"status":302}},"parser_panic",
        {"invalid_redirect":{"status":302,"cause":"c"}},{"too_many_redirects":{"limit":5}},{"decompression":"d"},
        {"temporary_file":"t"},
        "truncated_compressed_body",{"challenge":{"host":"h"}},{"opted_out":{"host":"h"}},
        {"host_suspended":{"host":"h","reason":"down"}},{"redirect_target_unavailable":{"host":"h"}}"#;
    let variants = [
        ("/outcome", outcomes),
        ("/outcome/failed", errors),
        ("/written_target/usage", r#""session","always""#),
        ("/labelled_action", r#""command","csrf_token","administration""#),
        ("/cookie", r#""asked_again""#),
        ("/visit/change", r#""changed","unchanged","gone""#),
        ("/visit/content/recipe/render", r#""always""#),
        (
            "/visit/content/rendering/error",
            r#"{"timeout":SPAN},"dialogs","document_replaced",{"navigation":"n"},{"still_loading":SPAN},"screenshot",
            {"selector_missing":SPAN},"too_many_requests",{"subresource":{"url":URL,"cause":"no_such_host"}}"#,
        ),
        ("/visit/content/recipe/purpose", r#""ai-input","ai-train""#),
        ("/visit/content/usage/0/source", r#""header","tdmrep.json""#),
        ("/visit/content/usage/0/name", r#""content-usage","tdm-reservation""#),
    ];
    assert_round_trips::<UrlRecord>(sample, &variants);
    assert_round_trips::<UrlRecord>(
        r#"{"route":{"depth":1},"outcome":{"failed":{"format1":{"kind":"dns","status":1,"text":"t"}}}}"#,
        &[(
            "/outcome/failed/format1/kind",
            r#""private","connect","tls","timeout","broken","redirect","status","challenge","not-asked""#,
        )],
    );
}

#[test]
fn host_keys_are_pinned() {
    let sample = r#"{
        "origins":[{"origin":"o","queued":1,"crawl_delay":SPAN,"robots_until":[1,2],"awaits_errand_in":3,
            "tdmrep_expiry":[1,2],
            "trouble":{"reason":{"robots_unreachable":{"robots_url":URL,"cause":"no_such_host"}},
                "run":1,"retry_at":2,"strikes":3}}],
        "account":{"requests":1,"unsent":2,"bytes":3,"busy_us":4,"min_gap_us":5,"most_at_once":6,"pauses":7,
            "paused_us":8,"blocked":9,"robots_forgotten":10,
            "robots":[{"origin":"o","status":200,"sha256":"s","first":1,"last":2}]},
        "pace":{"last_start":1,"last_end":2,"think_ms":3,"paused_until":4,"crawl_delay_ms":5,"backoff_ms":6},
        "trouble":{"reason":{"host":{"reason":"down","last_error":"no_such_host"}},"run":1,"retry_at":2,"strikes":3},
        "traps":{"update_count":1,"fingerprints":[2],"indexable_count":3,"skipped_counts":[[EVIDENCE,4]],
            "needs_refilter":true,"patterns":[{"pattern":{"kind":"site","text":"t"},"page_count":1,"score":2,
                "productive_count":3,"updated_at":4,"was_suspect":true,"last_page":URL,"cut_example":URL,"match_count":5}]},
        "pages":[1,2],"wear":{"7":{"repeats":1,"recombined_in_a_row":2}},"errands":[{"url":URL,"file":URL,"hops":1}]}"#;
    let reasons = r#"{"crawl_delay":{"delay":SPAN,"until":1}},{"retry_after":{"until":1}},"challenge","forbidden""#;
    let symptoms =
        [r#""login_redirect""#, r#""redirect""#, r#"{"status":401}"#, r#""login_form""#, r#""no_logout_link""#];
    let lost_sessions =
        symptoms.map(|symptom| format!(r#"{{"session_lost":{{"url":URL,"symptom":{symptom}}}}}"#)).join(",");
    let variants = [
        ("/trouble/reason", &*lost_sessions),
        (
            "/traps/patterns/0/pattern/kind",
            r#""section","path","view","redirect","archive","parameter","combination","nesting","subdomains""#,
        ),
        ("/trouble/reason/host/reason", reasons),
        ("/trouble/reason", r#"{"format1":{"parsed":null,"text":"t"}}"#),
    ];
    assert_round_trips::<HostState>(sample, &variants);
}

#[test]
fn crawl_state_keys_are_pinned() {
    let sample = r#"{
        "pass":1,"pass_began":2,"run":3,"stage":"running","crash_noticed":4,"user_agent":"u","agent_changes":5,
        "has_only_current_urls":true,
        "budget":{"pages":1,"pages_per_host":2,"depth":3},"reviewed":[1,2],"private_seeds":[1,true],
        "is_partial_copy":true,"recipe":{"flags":1},"unread":[URL],"remembered":{"--extract":["a=b"]},
        "columns":{"rendered":true,"screenshot":true,"markdown":true,"metadata":true,"fields":[["a","first"],["b","all"]]},
        "setup":{"seeds":[URL],"has_more_seeds":true,"denied":"allow","overall_gap":SPAN,"delay":SPAN,"per_host":1,
            "concurrency":2,"opt_out_file":"f","scope":"any","include":["i"],"exclude":["e"],
            "ignore_params":["p"],
            "allow_traps":["redirects","segments","length","repeats","filters"]}}"#;
    let variants = [
        ("/stage", r#""not_begun","stopped","finished""#),
        ("/setup/denied", r#""stay-out""#),
        ("/setup/scope", r#""host","prefix","domain""#),
    ];
    assert_round_trips::<CrawlState>(sample, &variants);
}

#[test]
fn message_keys_are_pinned() {
    let messages = r#"[{"offer":[URL,{"route":{"depth":1},"is_weak":true,"is_added_seed":true,"is_sitemap":true,"is_asset":true,
        "labelled_action":"logout","written_target":{"path_and_query":"/","usage":"session"}}]},
        {"redirect":[URL,"none"]},{"pass_on":URL},{"unacknowledged":URL},{"errand":{"url":URL,"file":URL,"hops":1}},
        {"robots_read":{"file":URL,"copy":{"status":200,"fetched_at":1,"body":[2]},"expires":3}},
        {"robots_unreachable":{"file":URL,"cause":"no_such_host"}},{"pace":{"last_start":1,"last_end":2,"think_ms":3}}]"#;
    assert_round_trips::<Vec<HostMessage>>(messages, &[]);
    assert_round_trips::<Vec<ScopeChange>>(r#"[{"seed":URL},{"moved":{"from":URL,"to":URL}}]"#, &[]);
}

#[test]
fn extract_keys_are_pinned() {
    let sample = r#"{"markdown":"m","fields":{"a":"x","b":["y"],"c":null},"trouble":{"limit":"depth"},
        "metadata":{"description":"d","language":"l","author":"a","published_at":"p","modified_at":"m",
        "open_graph":{"a":"b"},"json_ld":[1]}}"#;
    let variants =
        [("/trouble", r#""corrupt","stale_fields","format-1 text""#), ("/trouble/limit", r#""nodes","output","time""#)];
    assert_round_trips::<Extract>(sample, &variants);
}
