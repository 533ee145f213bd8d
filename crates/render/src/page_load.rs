//! The rendering of one page, from its navigation to its snapshot.

use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use mannerly_core::PageUrl;
use mannerly_core::model::rendering::{MAX_DIALOGS, RenderError, Rendering};
use mannerly_core::settings::RenderSettings;
use serde_json::{Value, json};

use crate::browser::{Browser, BrowserEvent};
use crate::connection::Message;
use crate::fulfillment::Fulfillment;
use crate::interceptor::Interceptor;
use crate::readiness::{DomSnapshot, RouteLink, build_readiness_call, build_snapshot_call};
use crate::request_policy::PausedRequest;

/// How often the timeouts and the stop flag are checked.
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// After the render timeout, a page that has not hung gets this long to return its DOM.
const SNAPSHOT_TIMEOUT: Duration = Duration::from_secs(3);
const SCREENSHOT_TIMEOUT: Duration = Duration::from_secs(30);
const SCREENSHOT_WIDTH: u32 = 1280;
const MAX_SCREENSHOT_HEIGHT: u32 = 8192;

/// How the rendering of a page ended.
#[derive(Debug)]
pub enum RenderOutcome {
    Rendered(Box<RenderedPage>),
    /// A script or a `<meta>` refresh navigated to this URL, which was not requested.
    Redirected(PageUrl),
    /// There is no DOM. The value has the error.
    Failed(Rendering),
    /// The [`crate::Renderer`] was dropped.
    Stopped,
}

#[derive(Debug)]
pub struct RenderedPage {
    /// The serialized DOM, in which open shadow roots are declarative.
    pub html: String,
    pub content_type: &'static str,
    /// The document's final URL, which `history.pushState` can change.
    pub url: Option<PageUrl>,
    pub route_links: Vec<RouteLink>,
    /// The images, fonts and media that the page requested and did not get.
    pub skipped_media_urls: Vec<PageUrl>,
    /// In PNG format.
    pub screenshot: Option<Vec<u8>>,
    pub rendering: Rendering,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Stage {
    /// Waiting for the browser to request the document.
    Navigating,
    /// Waiting for the fulfilled document to replace `about:blank`.
    Committing,
    /// Waiting for the pending requests before the next readiness check.
    Loading,
    /// `accepted_count` is the number of requests when the check began. A later request invalidates it.
    Checking {
        command_id: u64,
        accepted_count: usize,
    },
    Serializing {
        command_id: u64,
    },
    Capturing {
        command_id: u64,
    },
}

enum LoadEnd {
    Complete,
    Redirected(PageUrl),
    Failed(RenderError),
    Stopped,
}

pub(crate) struct PageLoad<'a> {
    browser: &'a mut Browser,
    interceptor: Interceptor<'a>,
    settings: &'a RenderSettings,
    max_body_bytes: u64,
    url: &'a PageUrl,
    document: &'a Fulfillment,
    stage: Stage,
    /// Once set, it replaces the render timeout.
    deadline: Option<Instant>,
    dialog_count: usize,
    snapshot: Option<DomSnapshot>,
    screenshot: Option<Vec<u8>>,
    /// An error that leaves the DOM usable.
    warning: Option<RenderError>,
}

impl<'a> PageLoad<'a> {
    pub fn new(
        browser: &'a mut Browser,
        interceptor: Interceptor<'a>,
        settings: &'a RenderSettings,
        max_body_bytes: u64,
        (url, document): (&'a PageUrl, &'a Fulfillment),
    ) -> Self {
        let (stage, (deadline, dialog_count, snapshot, screenshot, warning)) = (Stage::Navigating, Default::default());
        Self {
            browser,
            interceptor,
            settings,
            max_body_bytes,
            url,
            document,
            stage,
            deadline,
            dialog_count,
            snapshot,
            screenshot,
            warning,
        }
    }

    pub fn run(mut self, is_stopped: &AtomicBool) -> RenderOutcome {
        let url = [self.url.to_requested().as_str(), self.url.route()].concat();
        let navigation_id = self.browser.send_page_command("Page.navigate", &json!({"url": url}));
        loop {
            let step = match self.browser.receive_event(POLL_INTERVAL) {
                _ if is_stopped.load(Relaxed) => Break(LoadEnd::Stopped),
                Some(BrowserEvent::Message(message)) if message.id == Some(navigation_id) => check_navigation(&message),
                Some(BrowserEvent::Message(message)) if message.id.is_some() => self.handle_response(message),
                Some(BrowserEvent::Message(message)) => self.handle_event(message),
                Some(BrowserEvent::Loaded(request_id, result)) => {
                    self.interceptor.handle_load_result(self.browser, &request_id, result);
                    Continue(())
                }
                Some(BrowserEvent::Disconnected) => Break(LoadEnd::Failed(RenderError::Crash)),
                None => Continue(()),
            };
            if let Some(end) = step.break_value().or_else(|| self.advance_stage().break_value()) {
                return self.build_outcome(end);
            }
        }
    }

    /// Applies the timeouts, and starts a readiness check if one is due.
    fn advance_stage(&mut self) -> ControlFlow<LoadEnd> {
        let timeout = self.settings.timeout.0;
        let is_expired = match self.deadline {
            Some(deadline) => Instant::now() >= deadline,
            None => self.interceptor.get_elapsed() >= timeout,
        };
        let selector = self.settings.wait_for.as_deref();
        match self.stage {
            Stage::Loading | Stage::Checking { .. } if is_expired => {
                self.warning = Some(
                    selector.map_or(RenderError::StillLoading(timeout), |_| RenderError::SelectorMissing(timeout)),
                );
                self.request_snapshot(SNAPSHOT_TIMEOUT);
            }
            _ if is_expired => return Break(LoadEnd::Failed(RenderError::Timeout(timeout))),
            Stage::Loading if self.interceptor.is_idle() || selector.is_some() => {
                let command_id = self.browser.send_page_command("Runtime.evaluate", &build_readiness_call(selector));
                self.stage = Stage::Checking { command_id, accepted_count: self.interceptor.accepted_count() };
            }
            _ => {}
        }
        Continue(())
    }

    fn handle_event(&mut self, Message { method, params, .. }: Message) -> ControlFlow<LoadEnd> {
        match method.as_str() {
            "Fetch.requestPaused" => return self.handle_request(serde_json::from_value(params).unwrap_or_default()),
            "Page.frameNavigated" if params["frame"]["id"] == self.browser.main_frame_id() => match self.stage {
                Stage::Navigating => {}
                Stage::Committing => self.stage = Stage::Loading,
                _ => return Break(LoadEnd::Failed(RenderError::DocumentReplaced)),
            },
            "Page.javascriptDialogOpening" if self.dialog_count == MAX_DIALOGS => {
                return Break(LoadEnd::Failed(RenderError::Dialogs));
            }
            "Page.javascriptDialogOpening" => {
                self.dialog_count += 1;
                self.browser.send_page_command("Page.handleJavaScriptDialog", &json!({"accept": false}));
            }
            "Inspector.targetCrashed" | "Inspector.detached" => return Break(LoadEnd::Failed(RenderError::Crash)),
            _ => {}
        }
        Continue(())
    }

    fn handle_request(&mut self, paused: PausedRequest) -> ControlFlow<LoadEnd> {
        let is_navigation = paused.resource_type == "Document" && paused.frame_id == self.browser.main_frame_id();
        match (self.stage, is_navigation) {
            (Stage::Navigating, true) => {
                self.browser.fulfill_request(&paused.request_id, self.document);
                self.stage = Stage::Committing;
            }
            // It comes from the previous page, or too late to affect the DOM.
            (Stage::Navigating | Stage::Serializing { .. }, false) => self.browser.abort_request(&paused.request_id),
            (_, false) => self.interceptor.handle_request(self.browser, paused),
            (_, true) => {
                self.browser.abort_request(&paused.request_id);
                let request = paused.request;
                let target = PageUrl::parse_with_route(&(request.url + &request.url_fragment)).ok();
                // A reload is not a redirect.
                if let Some(target) = target.filter(|target| target != self.url && request.method == "GET") {
                    return Break(LoadEnd::Redirected(target));
                }
            }
        }
        Continue(())
    }

    fn handle_response(&mut self, Message { id, mut result, .. }: Message) -> ControlFlow<LoadEnd> {
        let value = result.pointer_mut("/result/value").map(Value::take).unwrap_or_default();
        match self.stage {
            Stage::Checking { command_id, accepted_count } if id == Some(command_id) => {
                let is_current =
                    accepted_count == self.interceptor.accepted_count() || self.settings.wait_for.is_some();
                // If the check threw an exception, repeating it would not help.
                if is_current && value != false {
                    let remaining = self.settings.timeout.0.saturating_sub(self.interceptor.get_elapsed());
                    self.request_snapshot(remaining.max(SNAPSHOT_TIMEOUT));
                } else {
                    self.stage = Stage::Loading;
                }
            }
            Stage::Serializing { command_id } if id == Some(command_id) => {
                self.snapshot = serde_json::from_value(value).ok();
                match &self.snapshot {
                    None => return Break(LoadEnd::Failed(RenderError::DocumentReplaced)),
                    Some(snapshot) if self.settings.screenshot => self.request_screenshot(snapshot.height),
                    Some(_) => return Break(LoadEnd::Complete),
                }
            }
            Stage::Capturing { command_id } if id == Some(command_id) => {
                self.screenshot = result["data"].as_str().and_then(|data| BASE64_STANDARD.decode(data).ok());
                return Break(LoadEnd::Complete);
            }
            _ => {}
        }
        Continue(())
    }

    fn request_snapshot(&mut self, timeout: Duration) {
        let call = build_snapshot_call(self.max_body_bytes.saturating_add(1));
        self.stage = Stage::Serializing { command_id: self.browser.send_page_command("Runtime.evaluate", &call) };
        self.deadline = Instant::now().checked_add(timeout);
    }

    fn request_screenshot(&mut self, page_height: u32) {
        let height = page_height.clamp(1, MAX_SCREENSHOT_HEIGHT);
        let clip = json!({"x": 0, "y": 0, "width": SCREENSHOT_WIDTH, "height": height, "scale": 1});
        let params = json!({"clip": clip, "captureBeyondViewport": true});
        self.stage = Stage::Capturing { command_id: self.browser.send_page_command("Page.captureScreenshot", &params) };
        self.deadline = Some(Instant::now() + SCREENSHOT_TIMEOUT);
    }

    fn build_outcome(self, end: LoadEnd) -> RenderOutcome {
        let (mut rendering, skipped_media_urls) = self.interceptor.finish();
        let error = match end {
            LoadEnd::Redirected(target) => return RenderOutcome::Redirected(target),
            LoadEnd::Stopped => return RenderOutcome::Stopped,
            LoadEnd::Failed(error) => Some(error),
            LoadEnd::Complete => None,
        };
        let Some(DomSnapshot { html, is_xml, url, route_links, .. }) = self.snapshot else {
            return RenderOutcome::Failed(Rendering { error, ..rendering });
        };
        let lacks_screenshot = self.settings.screenshot && self.screenshot.is_none();
        rendering.error = rendering.error.or(self.warning).or(lacks_screenshot.then_some(RenderError::Screenshot));
        rendering.is_rendered = true;
        RenderOutcome::Rendered(Box::new(RenderedPage {
            html,
            content_type: if is_xml { "application/xhtml+xml; charset=utf-8" } else { "text/html; charset=utf-8" },
            url: PageUrl::parse(&url).ok().filter(|url| url.origin() == self.url.origin()),
            route_links,
            skipped_media_urls,
            screenshot: self.screenshot,
            rendering,
        }))
    }
}

/// `response` is that of `Page.navigate`.
fn check_navigation(response: &Message) -> ControlFlow<LoadEnd> {
    let cause = response.error.as_ref().map_or(&response.result["errorText"], |error| &error["message"]);
    cause.as_str().map_or(Continue(()), |cause| Break(LoadEnd::Failed(RenderError::Navigation(cause.into()))))
}
