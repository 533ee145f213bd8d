//! Applies the `nofollow` of a 304's `X-Robots-Tag` to a page's stored outlinks.
//!
//! Marking the outlinks loses their own `rel` values, so removing the mark needs the body again.

use mannerly_core::PageUrl;
use mannerly_core::model::outlinks::{EncodedOutlinks, Outlink, OutlinkKind};
use mannerly_core::model::record::{Tier, UrlRecord, Validators};
use mannerly_core::response::Response;
use mannerly_core::settings::Nofollow;
use mannerly_parse::{get_header_directives, has_header_directives};

use super::result_handler::{ContentUpdate, PageUpdate};
use super::url_queue::UrlQueue;
use crate::error::Result;

/// Returns `true` if it queued `record` for an unconditional request, in which case `update` must not be applied.
pub(super) fn apply_header_nofollow(
    queue: &mut UrlQueue,
    url: &PageUrl,
    record: &mut UrlRecord,
    response: &Response,
    update: &mut PageUpdate,
) -> Result<bool> {
    let token = queue.robots.agent_token();
    match &mut update.content {
        ContentUpdate::Replaced(page) => {
            page.content.is_nofollow_in_body =
                are_all_nofollow(&page.outlinks) && !get_header_directives(response, token).nofollow;
        }
        ContentUpdate::Revalidated(content) if has_header_directives(response) && !content.is_nofollow_in_body => {
            let is_nofollow = get_header_directives(response, token).nofollow;
            let mut outlinks = queue.tables.get_outlinks(url, record)?;
            if is_nofollow && !are_all_nofollow(&outlinks) {
                let marks_sitemaps = queue.policy.filter.settings.nofollow == Nofollow::Obey;
                for Outlink { kind, .. } in &mut outlinks {
                    if *kind == OutlinkKind::Link || (marks_sitemaps && *kind == OutlinkKind::Sitemap) {
                        *kind = OutlinkKind::Nofollow;
                    }
                }
                queue.tables.put_outlinks(url, EncodedOutlinks::encode(url, &outlinks));
            } else if !is_nofollow && are_all_nofollow(&outlinks) {
                record.content_mut().into_iter().for_each(|stored| stored.validators = Validators::default());
                record.enqueue_with_new_attempts(Tier::Overdue);
                return Ok(true);
            }
        }
        _ => {}
    }
    Ok(false)
}

/// Whether there is a link, and none may be followed. `nofollow` does not apply to assets.
fn are_all_nofollow(outlinks: &[Outlink]) -> bool {
    let mut links = outlinks.iter().filter(|outlink| outlink.kind != OutlinkKind::Asset).peekable();
    links.peek().is_some() && links.all(|outlink| outlink.kind == OutlinkKind::Nofollow)
}
