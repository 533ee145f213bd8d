//! Replaces `render_pool` in a build that cannot render.

use mannerly_core::settings::Settings;
use mannerly_core::subresource::SubresourceResult;

use super::event::{EngineEvent, RenderJob};
use crate::error::{Error, Result};

pub(super) enum RenderPool {}

impl RenderPool {
    pub fn start(_: &Settings, _: &flume::WeakSender<EngineEvent>) -> Result<Self> {
        Err(Error::Setting(
            "this build cannot render; that needs Unix and the mannerly crate's `render` feature".into(),
        ))
    }

    pub fn submit_job(&self, _: RenderJob) {
        match *self {}
    }

    pub fn complete_subresource(&self, _: SubresourceResult) {
        match *self {}
    }
}
