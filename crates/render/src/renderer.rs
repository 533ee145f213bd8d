//! The entry point: it creates tabs, and runs the loader that they share.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use mannerly_core::settings::{RenderMode, Settings};
use mannerly_core::subresource::SubresourceResult;

use crate::browser::Browser;
use crate::process::{LaunchError, LaunchOptions};
use crate::resource_loader::{LoaderCommand, Network, ResourceLoader};
use crate::tab::{Tab, TabContext};

/// Dropping it makes its tabs return [`crate::RenderOutcome::Stopped`].
pub struct Renderer {
    context: Arc<TabContext>,
    /// For the first tab.
    started_browser: Option<Browser>,
}

impl Renderer {
    /// Fails if there is no browser. In `auto` mode, a browser on the PATH is not started until a page needs it.
    pub fn start(settings: &Settings, network: impl Network) -> Result<Self, LaunchError> {
        let launch_options = LaunchOptions::new(settings)?;
        let starts_now = settings.render.mode == Some(RenderMode::Always) || settings.render.browser.is_some();
        let started_browser = starts_now.then(|| Browser::launch(&launch_options)).transpose()?;
        let ((loader, commands), mut resource_loader) = (flume::unbounded(), ResourceLoader::new(network));
        std::thread::Builder::new()
            .name("mannerly-loader".into())
            .spawn(move || commands.into_iter().for_each(|command| resource_loader.handle_command(command)))
            .map_err(|error| launch_options.to_error(error))?;
        let context = TabContext {
            launch_options,
            settings: settings.render.clone(),
            max_body_bytes: settings.limits.max_body.0,
            loader,
            is_stopped: AtomicBool::new(false),
        };
        Ok(Self { context: Arc::new(context), started_browser })
    }

    pub fn create_tab(&mut self) -> Tab {
        Tab::new(self.context.clone(), self.started_browser.take())
    }

    /// Delivers the result of a request that was passed to [`Network::send_request`]. Never blocks.
    pub fn complete_request(&self, result: SubresourceResult) {
        drop(self.context.loader.send(LoaderCommand::Complete(Box::new(result))));
    }
}

impl Drop for Renderer {
    fn drop(&mut self) {
        self.context.is_stopped.store(true, Relaxed);
    }
}
