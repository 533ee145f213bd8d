//! The flag or action that would change a URL's outcome.

use mannerly_core::model::fetch_error::FaultKind;
use mannerly_core::model::outcome::{Outcome, OutcomeKind, SkipReason};
use mannerly_core::model::page::Page;
use mannerly_core::model::record::UrlRecord;

use super::robots_decision::RobotsDecision;

pub(super) fn get_page_remedy(page: &Page, record: &UrlRecord, robots: Option<&RobotsDecision>) -> Option<String> {
    let remedy = match (page.outcome, &record.outcome) {
        (OutcomeKind::Pending, _) => "run the same crawl command again, if it is not still running",
        (OutcomeKind::Skipped, _) if record.rank.is_some() => {
            "raise that limit, and the same command resumes the crawl"
        }
        (_, Outcome::Skipped(reason)) => return Some(get_skip_remedy(reason, page.depth)),
        (_, outcome) if outcome.is_reserved() => "crawl with a --purpose that the owner permits",
        (_, Outcome::Blocked(_)) => get_block_remedy(robots),
        (_, Outcome::Failed(reason)) if reason.kind() == FaultKind::Timeout => "raise --timeout",
        (_, Outcome::Failed(_)) => match page.status {
            Some(404 | 410) => "fix the links to it, which `mannerly export --broken` lists",
            Some(401 | 403) => "if the site is yours, give credentials in the seed URL, or with --cookies or --header",
            Some(429 | 503) => "raise --delay, and run the same command again",
            _ => "run the same crawl command again when the server has recovered",
        },
        _ if page.truncated == Some(true) => "its body or its links exceeded a limit; for the body, raise --max-body",
        _ => return None,
    };
    Some(remedy.to_owned())
}

pub(super) fn get_block_remedy(robots: Option<&RobotsDecision>) -> &'static str {
    match robots {
        Some(robots) if robots.allowed => "robots.txt has changed since; run the same crawl command again",
        Some(RobotsDecision { rule: None, .. }) => {
            "if the site returns that status for every missing file, use --robots-denied allow"
        }
        _ => "no flag overrides robots.txt; only the site's owner can change that line",
    }
}

pub(super) fn get_skip_remedy(reason: &SkipReason, depth: u32) -> String {
    match reason {
        SkipReason::Scope => "give it as a seed, or widen --scope (prefix, host, domain, any)".into(),
        SkipReason::Excluded(pattern) => format!("remove or narrow --exclude {pattern}"),
        SkipReason::NotIncluded => "add an --include that matches it".into(),
        SkipReason::Depth(_) => format!("raise --max-depth to {depth}"),
        SkipReason::Nofollow => "give it as a seed, or use --nofollow ignore if the site is yours".into(),
        SkipReason::IgnoredParameter(name) => format!("remove --ignore-param {name}"),
        SkipReason::Trap(trap) => format!("add --allow-trap {}", trap.describe().0),
        SkipReason::Action(_) => "if a request for it changes nothing, add an --allow-action that matches it".into(),
        SkipReason::TrapPattern(evidence) => format!("add --allow-trap {}", evidence.trap.describe().0),
        SkipReason::OptOut => "its owner opted out; the host is in the --opt-out file".into(),
        SkipReason::Private(_) => "add --allow-private".into(),
        SkipReason::Filtered => "change the link filter of the program that runs the crawl".into(),
    }
}
