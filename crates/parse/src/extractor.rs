//! Runs the optional extractions: Markdown, fields, metadata and assets. No DOM is built unless one of them needs it.

use encoding_rs::UTF_8;
use mannerly_core::PageUrl;
use mannerly_core::media_type::is_css;
use mannerly_core::model::content::{Extract, ExtractionError};
use mannerly_core::settings::Settings;

use crate::assets::{self, AssetScanner};
use crate::dom::builder::TreeBuilder;
use crate::dom::fields::{self, CompiledField};
use crate::dom::selector::ContentSelectors;
use crate::dom::{limits, metadata};
use crate::html::Document;
use crate::html::HtmlParser;
use crate::html::base_url::ReferenceResolver;
use crate::html::sink::{StartTag, TokenSink};

/// The extractions that the settings enable.
pub(crate) struct Extractor {
    fields: Vec<CompiledField>,
    markdown: bool,
    #[cfg_attr(not(feature = "markdown"), expect(dead_code))]
    selectors: ContentSelectors,
    metadata: bool,
    assets: bool,
}

/// The output for one response.
#[derive(Default)]
pub(crate) struct ExtractionResult {
    pub extract: Extract,
    pub assets: Vec<PageUrl>,
}

/// What the tokenizer's pass over an HTML page collected for the extractions.
pub(crate) struct CollectedPage {
    collectors: Collectors,
    resolver: ReferenceResolver,
}

struct Collectors {
    tree: Option<TreeBuilder>,
    assets: Option<AssetScanner>,
}

impl TokenSink for Collectors {
    fn reset(&mut self) {
        self.tree.iter_mut().for_each(|builder| *builder = TreeBuilder::new());
        self.assets.iter_mut().for_each(|scanner| *scanner = AssetScanner::default());
    }

    fn handle_start_tag(&mut self, tag: &StartTag) {
        self.tree.iter_mut().for_each(|builder| builder.handle_start_tag(tag));
        self.assets.iter_mut().for_each(|scanner| scanner.handle_start_tag(tag));
    }

    fn handle_end_tag(&mut self, name: &[u8]) {
        self.tree.iter_mut().for_each(|builder| builder.handle_end_tag(name));
        self.assets.iter_mut().for_each(|scanner| scanner.handle_end_tag(name));
    }

    fn handle_text(&mut self, text: &[u8]) {
        self.tree.iter_mut().for_each(|builder| builder.handle_text(text));
        self.assets.iter_mut().for_each(|scanner| scanner.handle_text(text));
    }

    fn handle_comment(&mut self, text: &[u8]) {
        self.tree.iter_mut().for_each(|builder| builder.handle_comment(text));
    }
}

impl Extractor {
    /// Returns `None` if `settings` enables no extraction.
    pub fn from_settings(settings: &Settings) -> Option<Self> {
        let extractor = Self {
            fields: settings.extract.iter().filter_map(CompiledField::compile).collect(),
            markdown: settings.content.markdown,
            selectors: ContentSelectors::compile(&settings.content),
            metadata: settings.content.metadata,
            assets: settings.scope.assets,
        };
        let is_enabled = extractor.markdown || extractor.metadata || extractor.assets || !extractor.fields.is_empty();
        is_enabled.then_some(extractor)
    }

    /// Parses an HTML page, and collects the input of the extractions in the same pass.
    pub fn parse_html(
        &self,
        parser: &mut HtmlParser,
        url: &PageUrl,
        body: &[u8],
        content_type: Option<&str>,
    ) -> (Document, Option<CollectedPage>) {
        let needs_tree = self.markdown || self.metadata || !self.fields.is_empty();
        let mut collectors =
            Collectors { tree: needs_tree.then(TreeBuilder::new), assets: self.assets.then(AssetScanner::default) };
        let document = parser.parse_with_sink(url, body, content_type, &mut collectors);
        let resolver = ReferenceResolver::new(url, document.base_href.as_deref(), document.encoding);
        (document, Some(CollectedPage { collectors, resolver }))
    }

    /// `html_page` is `Some` if `body` is HTML. A page that exceeds a limit gives a partial result and an error.
    pub fn extract_content(
        &self,
        url: &PageUrl,
        body: &[u8],
        content_type: Option<&str>,
        html_page: Option<CollectedPage>,
    ) -> ExtractionResult {
        let mut result = ExtractionResult::default();
        if let Some(CollectedPage { collectors, resolver }) = html_page {
            result.assets = collectors.assets.map(|scanner| scanner.resolve_urls(&resolver)).unwrap_or_default();
            let error = collectors
                .tree
                .and_then(|builder| self.extract_from_tree(builder, &resolver, &mut result.extract).err());
            result.extract.error = error.map(ExtractionError::Limit);
        } else if self.assets && is_css(content_type) {
            result.assets = assets::find_style_sheet_assets(url, &UTF_8.decode(body).0);
        }
        result
    }

    fn extract_from_tree(
        &self,
        builder: TreeBuilder,
        resolver: &ReferenceResolver,
        extract: &mut Extract,
    ) -> limits::Result<()> {
        let (tree, limits) = builder.finish()?;
        if self.metadata {
            extract.metadata = Some(metadata::extract_metadata(&tree, &limits)?);
        }
        if !self.fields.is_empty() {
            extract.fields = Some(fields::extract_fields(&tree, &limits, resolver, &self.fields)?);
        }
        // This comes last, because it changes the tree.
        #[cfg(feature = "markdown")]
        if self.markdown {
            let mut tree = tree;
            let selection = crate::dom::content::select_content(&mut tree, &limits, &self.selectors)?;
            extract.markdown = Some(crate::dom::markdown::convert_to_markdown(&tree, &limits, resolver, &selection)?);
        }
        Ok(())
    }
}
