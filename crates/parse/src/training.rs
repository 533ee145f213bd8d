//! The extractor's side of `training/train.py`. It is not a stable API.

use std::error::Error;

use mannerly_core::PageUrl;

use crate::dom::builder::TreeBuilder;
use crate::dom::content::training::{CandidateModel, describe_layout};
use crate::dom::markdown::convert_to_markdown;
use crate::html::HtmlParser;
use crate::html::base_url::ReferenceResolver;

/// Runs the extractor with a model from a file.
pub struct PageInspector {
    parser: HtmlParser,
    model: CandidateModel,
}

impl PageInspector {
    /// Returns `None` if `model_bytes` is not a complete model.
    pub fn new(model_bytes: &[u8]) -> Option<Self> {
        Some(Self { parser: HtmlParser::new("mannerly"), model: CandidateModel::read(model_bytes)? })
    }

    /// `output_kind` is `layout` (JSON), `features` (little-endian `f32`) or `markdown`. `html` is in UTF-8.
    pub fn inspect_page(&mut self, output_kind: &str, html: &[u8]) -> Result<Vec<u8>, Box<dyn Error>> {
        let (url, mut builder) = (PageUrl::parse("http://page.example/")?, TreeBuilder::new());
        let document = self.parser.parse_with_sink(&url, html, Some("text/html; charset=utf-8"), &mut builder);
        let (mut tree, limits) = builder.finish()?;
        Ok(match output_kind {
            "layout" => serde_json::to_vec(&describe_layout(&mut tree, &limits)?)?,
            "features" => {
                self.model.compute_features(&mut tree, &limits)?.into_iter().flat_map(f32::to_le_bytes).collect()
            }
            "markdown" => {
                let selection = self.model.select_content(&mut tree, &limits)?;
                let resolver = ReferenceResolver::new(&url, document.base_href.as_deref(), document.encoding);
                convert_to_markdown(&tree, &limits, &resolver, &selection)?.into_bytes()
            }
            _ => return Err(format!("output kind must be layout, features or markdown, got {output_kind:?}").into()),
        })
    }
}
