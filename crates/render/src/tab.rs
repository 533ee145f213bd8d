//! Renders one page at a time, in a browser that it starts on demand and replaces when necessary.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use mannerly_core::PageUrl;
use mannerly_core::model::rendering::{RenderError, Rendering};
use mannerly_core::response::Response;
use mannerly_core::settings::RenderSettings;

use crate::browser::Browser;
use crate::fulfillment::Fulfillment;
use crate::interceptor::Interceptor;
use crate::page_load::{PageLoad, RenderOutcome};
use crate::process::{LaunchError, LaunchOptions};
use crate::resource_loader::LoaderCommand;

/// A browser's memory grows with the pages that it has loaded, so it is replaced after this many.
const MAX_PAGES_PER_BROWSER: usize = 250;

/// What the tabs of one renderer share.
pub(crate) struct TabContext {
    pub launch_options: LaunchOptions,
    pub settings: RenderSettings,
    pub max_body_bytes: u64,
    pub loader: flume::Sender<LoaderCommand>,
    pub is_stopped: AtomicBool,
}

/// Dropping it ends its browser.
pub struct Tab {
    context: Arc<TabContext>,
    browser: Option<Browser>,
    /// The pages that `browser` has loaded.
    page_count: usize,
}

impl Tab {
    pub(crate) fn new(context: Arc<TabContext>, browser: Option<Browser>) -> Self {
        Self { context, browser, page_count: 0 }
    }

    /// Renders the document at `url`. `body` is the decoded body of `response`. Blocks until the page is ready.
    ///
    /// [`Self::unload_page`] must follow.
    pub fn render_page(
        &mut self,
        url: &PageUrl,
        response: &Response,
        body: &[u8],
    ) -> Result<RenderOutcome, LaunchError> {
        let (document, is_browser_running) = (Fulfillment::from_document(response, body), self.browser.is_some());
        match self.load_document(url, &document)? {
            // The browser may have been killed from outside, or have run out of memory because of earlier pages.
            RenderOutcome::Failed(Rendering { error: Some(RenderError::Crash), .. }) if is_browser_running => {
                self.load_document(url, &document)
            }
            outcome => Ok(outcome),
        }
    }

    /// Stops the page's scripts. A browser that does not respond is ended.
    pub fn unload_page(&mut self) {
        let is_expired = self.page_count >= MAX_PAGES_PER_BROWSER;
        self.browser.take_if(|browser| is_expired || browser.unload_page().is_err());
    }

    fn load_document(&mut self, url: &PageUrl, document: &Fulfillment) -> Result<RenderOutcome, LaunchError> {
        let TabContext { launch_options, settings, max_body_bytes, loader, is_stopped } = &*self.context;
        let mut browser = match self.browser.take() {
            Some(browser) => browser,
            None => {
                self.page_count = 0;
                Browser::launch(launch_options)?
            }
        };
        self.page_count += 1;
        let interceptor = Interceptor::new(url, loader, settings.screenshot);
        let outcome =
            PageLoad::new(&mut browser, interceptor, settings, *max_body_bytes, (url, document)).run(is_stopped);
        if matches!(outcome, RenderOutcome::Rendered(_) | RenderOutcome::Redirected(_)) {
            self.browser = Some(browser);
        }
        Ok(outcome)
    }
}
