use super::url_patterns::{get_nested_reference, list_broad_patterns};
use super::views::find_view_pattern;
use super::*;
use crate::model::trap::{PatternKind, TrapState, UrlPattern};

fn build_url(path: &str) -> PageUrl {
    PageUrl::parse(&format!("http://a.example{path}")).unwrap()
}

fn add_unproductive_page(state: &mut TrapState, path: &str) {
    let patterns = list_broad_patterns(&build_url(path)).into_iter();
    let observations = patterns.map(|pattern| (pattern, pattern_table::Observation::Weak));
    state.apply_observations(&build_url(path), observations.collect());
}

fn list_cut_patterns(state: &TrapState) -> Vec<&str> {
    state.patterns.iter().filter(|state| state.is_cut()).map(|state| &*state.pattern.text).collect()
}

#[test]
fn segment_may_occur_three_times() {
    assert!(!has_repeated_segment(&build_url("/a/b/a/b/a/")));
    assert!(has_repeated_segment(&build_url("/a/b/a/a/c/a")));
    assert!(has_repeated_segment(&build_url("/a/////")));
}

#[test]
fn broad_patterns_mask_digits_but_not_escapes() {
    let texts: Vec<_> = list_broad_patterns(&build_url("/v2/caf%C3%A9/2027-1?x")).into_iter().map(|p| p.text).collect();
    assert_eq!(texts, ["/v{n}/caf%C3%A9/{n}-{n}", "/v{n}/*", "/*"]);
}

#[test]
fn view_pattern_replaces_the_name_of_the_referrer() {
    for (referrer, path, expected) in [
        ("/wiki/Io_(moon)", "/w?title=Io_(moon)&action=edit", Some("/w?title=*&action=edit")),
        ("/wiki/Io_(moon)", "/w?title=Special:Login&to=Io+%28moon%29", Some("/w?title=Special:Login&to=*")),
        ("/wiki/Io", "/wiki/Special:Links/Io", Some("/wiki/Special:Links/*")),
        ("/2027/01/rye/", "/2027/01/rye/?replytocom=71", Some("/*/?replytocom={n}")),
        ("/?p=12", "/?p=12&print=yes", Some("/?p=*&print=yes")),
        ("/wiki/Talk:Io", "/w?title=Talk:Io&oldid=7", Some("/w?title=*&oldid={n}")),
        ("/wiki/Io", "/wiki/Ion", None),
        ("/", "/about", None),
    ] {
        let pattern = find_view_pattern(&build_url(path), &build_url(referrer));
        assert_eq!(pattern.map(|pattern| pattern.text).as_deref(), expected, "{referrer} -> {path}");
    }
}

#[test]
fn removing_a_parameter_keeps_the_others_in_order() {
    let pattern = UrlPattern { kind: PatternKind::Parameter, text: "/*?via=*".into() };
    for (path, expected) in [("/a?via=x", Some("/a")), ("/a?z=1&via=x&b", Some("/a?z=1&b")), ("/a?viaduct=1", None)] {
        assert_eq!(remove_parameter(&build_url(path), &pattern), expected.map(build_url));
    }
}

#[test]
fn nested_reference_leads_to_a_subdirectory() {
    assert_eq!(get_nested_reference(&build_url("/a/b/c?d"), &build_url("/a/x")), Some("b/c?d"));
    assert_eq!(get_nested_reference(&build_url("/a/b"), &build_url("/a/x")), None);
}

#[test]
fn interleaved_traps_share_the_limit_and_are_cut_without_their_site() {
    let mut state = TrapState::default();
    for index in 0..1000 {
        add_unproductive_page(&mut state, &format!("/calendar/{index}"));
        add_unproductive_page(&mut state, &format!("/rooms/free/{index}"));
        assert_eq!(list_cut_patterns(&state).is_empty(), index < 499);
    }
    assert_eq!(list_cut_patterns(&state), ["/calendar/{n}", "/rooms/free/{n}"]);
}

#[test]
fn state_is_bounded_and_a_trap_without_a_common_path_cuts_the_site() {
    let (mut state, mut random) = (TrapState::default(), fastrand::Rng::with_seed(1));
    for _ in 0..2000 {
        add_unproductive_page(&mut state, &format!("/{}", (0..9).map(|_| random.lowercase()).collect::<String>()));
        recent_fingerprints::store_fingerprints(&mut state, &[random.u32(..), random.u32(..), random.u32(..)]);
    }
    assert_eq!((list_cut_patterns(&state), state.patterns.len(), state.fingerprints.len()), (vec!["/*"], 128, 4096));
}

#[test]
fn samples_thin_out() {
    assert_eq!((1..200).filter(|index| is_sample_index(*index)).collect::<Vec<_>>(), [1, 9, 33, 73, 129]);
}

#[test]
fn pattern_that_was_cut_in_format_1_stays_cut() {
    use crate::model::outcome::{Outcome, SkipReason};
    use crate::model::record::UrlRecord;
    use crate::model::trap::Trap;

    let hash = xxhash_rust::xxh3::xxh3_64_with_seed(b"/shop/0", xxhash_rust::xxh3::xxh3_64(b"http://a.example"));
    let json = format!(r#"{{"wear":{{"{hash}":{{"repeats":1000,"recombined_in_a_row":1000}}}}}}"#);
    let mut host = crate::model::format1::parse_host_state(&json).unwrap();
    for (path, trap, expected_kind) in [
        ("/shop/12", Trap::Repeats, Some(PatternKind::Path)),
        ("/shop/7?a=1&b=1&c=1", Trap::Filters, Some(PatternKind::Combination)),
        // Format 1 also cut translations.
        ("/shop/7?id=1&lang=fr", Trap::Filters, None),
    ] {
        let (url, outcome) = (build_url(path), Outcome::Skipped(SkipReason::Trap(trap)));
        let mut record = UrlRecord { outcome, is_low_value: trap == Trap::Repeats, ..UrlRecord::default() };
        record.discovery_path.referrer = Some(build_url("/shop/1"));
        convert_format1_counts(&mut host, &url, &build_url("/shop/1"));
        let kind = match TrapGuard::new(&[]).check_url(&mut host.trap_state, &url, &record, false) {
            Verdict::Skip(evidence) => Some(evidence.pattern.kind),
            _ => None,
        };
        assert_eq!(kind, expected_kind, "{path}");
    }
}
