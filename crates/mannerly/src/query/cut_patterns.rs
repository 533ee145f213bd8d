//! The URL patterns that the trap guard has cut.

use std::cmp::Reverse;

use mannerly_core::PageUrl;
use mannerly_core::model::counters;
use mannerly_core::model::trap::{PatternKind, Trap};
use serde::Serialize;

use super::snapshot::CrawlSnapshot;
use crate::error::Result;

/// A URL pattern whose pages yielded nothing new, and whose further URLs are skipped.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct CutPattern {
    /// The host and the pattern, such as `town.example/calendar/{n}`.
    pub pattern: String,
    /// What its pages yielded.
    pub evidence: String,
    /// One of those pages.
    pub example: PageUrl,
    /// The number of URLs that are skipped.
    pub skipped: u64,
    /// The values of `--allow-trap` that accept them.
    pub traps: Vec<Trap>,
}

impl CutPattern {
    /// The flag that accepts its URLs, such as `--allow-trap repeats`.
    pub fn format_remedy(&self) -> String {
        let names: Vec<_> = self.traps.iter().map(|trap| trap.describe().0).collect();
        format!("--allow-trap {}", names.join(","))
    }
}

/// Returns the `max_count` patterns with the most skipped URLs, and the number of others.
pub(crate) fn list_cut_patterns(snapshot: &mut CrawlSnapshot, max_count: usize) -> Result<(Vec<CutPattern>, u64)> {
    let (mut listed, mut unlisted_count) = (Vec::<CutPattern>::new(), 0);
    if snapshot.counters().get(counters::TRAPPED) == 0 {
        return Ok((listed, unlisted_count));
    }
    let mut keep_largest = |listed: &mut Vec<CutPattern>| {
        listed.sort_by_key(|cut| Reverse(cut.skipped));
        unlisted_count += listed.drain(max_count.min(listed.len())..).count() as u64;
    };
    for host in snapshot.iter_hosts() {
        let (name, host) = host?;
        for (evidence, skipped) in host.trap_state.skipped_counts {
            let pattern = match evidence.pattern.kind {
                PatternKind::Subdomains => evidence.pattern.text.clone(),
                _ => format!("{name}{}", evidence.pattern.text),
            };
            // The subdomains of one trap each have an entry, and a pattern has one for each value of `--allow-trap`.
            if let Some(cut) = listed.iter_mut().find(|cut| cut.pattern == pattern) {
                cut.skipped += skipped;
                cut.traps.extend((!cut.traps.contains(&evidence.trap)).then_some(evidence.trap));
            } else {
                let (example, traps) = (evidence.example.clone(), vec![evidence.trap]);
                listed.push(CutPattern { pattern, evidence: evidence.describe_pages(), example, skipped, traps });
            }
        }
        if listed.len() > 2 * max_count {
            keep_largest(&mut listed);
        }
    }
    keep_largest(&mut listed);
    Ok((listed, unlisted_count))
}
