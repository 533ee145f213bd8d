//! Renders one page at a time, and replaces its parse result with that of the DOM.

use std::fs;
use std::path::PathBuf;

use mannerly_core::PageUrl;
use mannerly_core::login::classify_link_text;
use mannerly_core::model::login::AccountAction;
use mannerly_core::model::outlinks::{Outlink, OutlinkKind};
use mannerly_core::model::record::Validators;
use mannerly_core::model::rendering::Rendering;
use mannerly_core::request::{FetchRequest, RequestKind, SessionUse};
use mannerly_core::response::Response;
use mannerly_core::settings::Settings;
use mannerly_parse::{
    ParseResult, ParsedPage, ResponseParser, build_rendered_response, decompress_body, merge_rendered_page,
};
use mannerly_render::{RenderOutcome, RenderedPage, RouteLink, Tab};

use super::event::{EngineEvent, RenderJob};
use crate::error::{Error, Result, map_write_error};

const SCREENSHOT_DIRECTORY: &str = "screenshots";

pub(super) struct RenderWorker {
    tab: Tab,
    parser: ResponseParser,
    crawl_directory: PathBuf,
    max_body_bytes: u64,
    fetches_assets: bool,
}

impl RenderWorker {
    pub fn new(settings: &Settings, tab: Tab) -> Self {
        Self {
            tab,
            parser: ResponseParser::new(settings),
            crawl_directory: settings.dir.clone().unwrap_or_default(),
            max_body_bytes: settings.limits.max_body.0,
            fetches_assets: settings.scope.assets,
        }
    }

    /// Returns when the pool has been dropped.
    pub fn run(mut self, jobs: &flume::Receiver<RenderJob>, events: &flume::WeakSender<EngineEvent>) {
        for job in jobs.iter().take_while(|_| !jobs.is_disconnected()) {
            let _span = tracing::debug_span!("render", url = %job.result.request.url).entered();
            let Some(result) = self.render_job(job).transpose() else { return };
            if let Some(events) = events.upgrade() {
                drop(events.send(result.map_or_else(EngineEvent::Failed, EngineEvent::Rendered)));
            }
            self.tab.unload_page();
        }
    }

    /// Returns `None` if the crawl has stopped.
    fn render_job(&mut self, job: RenderJob) -> Result<Option<RenderJob>> {
        let RenderJob { result, parse_result, received_at } = job;
        let parse_result = match (&result.result, parse_result) {
            (Ok(response), ParseResult::Page(raw)) => {
                let body =
                    decompress_body(response).and_then(|body| body.ok()).map(|body| body.bytes).unwrap_or_default();
                match self.tab.render_page(&result.request.url, response, &body).map_err(Error::system)? {
                    RenderOutcome::Rendered(page) => self.parse_dom(&result.request, response, *raw, *page)?,
                    RenderOutcome::Redirected(target) => ParseResult::ScriptRedirect(target),
                    RenderOutcome::Failed(rendering) => attach_rendering(raw, rendering),
                    RenderOutcome::Stopped => return Ok(None),
                }
            }
            (_, parse_result) => parse_result,
        };
        Ok(Some(RenderJob { result, parse_result, received_at }))
    }

    fn parse_dom(
        &mut self,
        request: &FetchRequest<RequestKind>,
        raw_response: &Response,
        raw: ParsedPage,
        page: RenderedPage,
    ) -> Result<ParseResult> {
        let RenderedPage { html, content_type, url, route_links, skipped_media_urls, screenshot, mut rendering } = page;
        let response = build_rendered_response(raw_response, html, content_type, self.max_body_bytes);
        let result = self.parser.parse(url.as_ref().unwrap_or(&request.url), &request.payload, &response);
        let is_reserved = self.parser.is_reserved(None, &response, &result);
        let ParseResult::Page(mut rendered) = result else { return Ok(result) };
        let assets = skipped_media_urls.into_iter().filter(|_| self.fetches_assets && !is_reserved);
        if matches!(&request.payload, RequestKind::Page(options) if options.session_use != SessionUse::Anonymous) {
            rendered.login_markers.action_links.extend(route_links.iter().filter_map(find_route_action));
        }
        let extra_outlinks = route_links.iter().filter_map(convert_route_link);
        let extra_outlinks = extra_outlinks.chain(assets.map(|to| Outlink { to, kind: OutlinkKind::Asset })).collect();
        merge_rendered_page(&request.url, &mut rendered, raw, extra_outlinks);
        if let Some(png) = screenshot.filter(|_| !is_reserved) {
            rendering.screenshot = Some(self.write_screenshot(&request.url, &png)?);
        }
        Ok(attach_rendering(rendered, rendering))
    }

    /// Returns the file's path relative to the crawl directory.
    fn write_screenshot(&self, url: &PageUrl, png: &[u8]) -> Result<String> {
        let hash = crate::hash::compute_sha256_hex(&[url.as_str().as_bytes()]);
        let relative_path = format!("{SCREENSHOT_DIRECTORY}/{hash:.32}.png");
        let path = self.crawl_directory.join(&relative_path);
        fs::create_dir_all(self.crawl_directory.join(SCREENSHOT_DIRECTORY))
            .and_then(|()| fs::write(&path, png))
            .map_err(map_write_error(&path))?;
        Ok(relative_path)
    }
}

fn convert_route_link(RouteLink { href, nofollow, .. }: &RouteLink) -> Option<Outlink> {
    let to = PageUrl::parse_with_route(href).ok().filter(|_| href.len() <= mannerly_parse::html::MAX_HREF_BYTES)?;
    Some(Outlink { to, kind: if *nofollow { OutlinkKind::Nofollow } else { OutlinkKind::Link } })
}

/// The parser's scan for action links does not see fragments.
fn find_route_action(link: &RouteLink) -> Option<(PageUrl, AccountAction)> {
    let url = convert_route_link(link)?.to;
    classify_link_text(&url, &link.label).map(|action| (url, action))
}

/// Also discards the validators: a 304 for the document would not show that its subresources are unchanged.
fn attach_rendering(mut page: Box<ParsedPage>, rendering: Rendering) -> ParseResult {
    page.content.validators = Validators::default();
    page.content.rendering = Some(Box::new(rendering));
    ParseResult::Page(page)
}
