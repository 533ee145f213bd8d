//! Predicts the outcome of a URL that the crawl has not discovered.

use mannerly_core::PageUrl;
use mannerly_core::filter::opt_out::OptOut;
use mannerly_core::filter::scope::Scope;
use mannerly_core::filter::url_filter::UrlFilter;
use mannerly_core::model::outcome::SkipReason;
use mannerly_core::model::record::{DiscoveryPath, UrlRecord};
use mannerly_core::model::trap::MAX_REDIRECTS;
use mannerly_core::settings::ScopeSettings;

use super::opt_out::load_opt_out;
use super::remedy::{get_block_remedy, get_skip_remedy};
use super::robots_decision::RobotsDecision;
use crate::cursor::CHUNK_SIZE;
use crate::error::Result;
use crate::query::snapshot::CrawlSnapshot;

const ADD_SEED_REMEDY: &str = "give it as a seed, or try --sitemaps";

pub(super) struct Prediction {
    pub in_scope: Option<bool>,
    pub reason: String,
    pub remedy: String,
}

/// Returns whether `reason` comes from the scope, `--include` or `--exclude`.
pub(super) fn is_scope_exclusion(reason: &SkipReason) -> bool {
    matches!(reason, SkipReason::Scope | SkipReason::Excluded(_) | SkipReason::NotIncluded)
}

/// Applies the last run's URL filter and then `robots` to `url`, as if it were an outlink at depth 1.
pub(super) fn predict_outcome(
    snapshot: &mut CrawlSnapshot,
    url: &PageUrl,
    robots: Option<&RobotsDecision>,
) -> Result<Prediction> {
    let discovery_path = DiscoveryPath { depth: 1, referrer: Some(url.clone()), ..DiscoveryPath::default() };
    let record = UrlRecord { discovery_path, ..UrlRecord::default() };
    let skip_reason = restore_url_filter(snapshot, url)?.get_skip_reason(url, &record, snapshot.state().pass);
    let mut in_scope = Some(!skip_reason.as_ref().is_some_and(is_scope_exclusion));
    let opt_out_reason = load_opt_out(snapshot).covers(url.host()).then_some(SkipReason::OptOut);
    let (outcome, remedy) = match (opt_out_reason.or(skip_reason), robots) {
        (Some(SkipReason::Scope), _) if snapshot.state().settings_snapshot.has_more_seeds => {
            in_scope = None;
            let outcome = "it is out of scope of the first 100 seeds and of those found on its site";
            (outcome.to_owned(), get_skip_remedy(&SkipReason::Scope, 1))
        }
        (Some(reason), _) => (format!("it would be skipped: {reason}"), get_skip_remedy(&reason, 1)),
        (None, Some(RobotsDecision { allowed: false, .. })) => {
            ("it is in scope, but robots.txt would block it".into(), get_block_remedy(robots).into())
        }
        (None, Some(_)) => ("scope and robots.txt would allow it".into(), ADD_SEED_REMEDY.into()),
        (None, None) => ("it is in scope, and its robots.txt has not been fetched".into(), ADD_SEED_REMEDY.into()),
    };
    Ok(Prediction { in_scope, reason: format!("no fetched page links to it; {outcome}"), remedy })
}

/// Rebuilds the last run's URL filter. The settings snapshot holds only the first 100 seeds, so further seeds are
/// looked up among the records of the origin of `url`.
fn restore_url_filter(snapshot: &mut CrawlSnapshot, url: &PageUrl) -> Result<UrlFilter> {
    let (stored_settings, pass) = (snapshot.state().settings_snapshot.clone(), snapshot.state().pass);
    let mut seeds = stored_settings.seeds.clone();
    if stored_settings.has_more_seeds {
        let root = PageUrl::from_normalised(&format!("{}/", url.origin()));
        let mut candidates = snapshot.store().list_records_after(Some(&root), CHUNK_SIZE)?;
        candidates.extend(snapshot.get_record(&root)?.map(|record| (root, record)));
        candidates.retain(|(_, record)| record.is_seed(pass) && record.discovery_path.referrer.is_none());
        seeds.extend(candidates.into_iter().map(|(seed, _)| seed).filter(|seed| seed.origin() == url.origin()));
    }
    let settings = ScopeSettings::from(&*stored_settings);
    let mut scope = Scope::new(settings.kind);
    seeds.iter().for_each(|seed| scope.add_seed(seed));
    for mut source in seeds {
        for _ in 0..=MAX_REDIRECTS {
            let Some(target) = snapshot.get_record(&source)?.as_ref().and_then(UrlRecord::get_move_target).cloned()
            else {
                break;
            };
            scope.follow_seed_redirect(&source, &target);
            source = target;
        }
    }
    Ok(UrlFilter { scope, settings, max_depth: None, opt_out: OptOut::default() })
}
