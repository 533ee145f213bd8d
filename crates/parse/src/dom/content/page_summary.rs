//! What a page declares about its type and its subject.

use std::sync::LazyLock;

use regex::Regex;

use super::layout::Layout;
use super::text_statistics::TextStatistics;
use crate::dom::tag::NodeTag;
use crate::dom::tree::Node;

/// Only this much of each JSON-LD script is searched for types.
const MAX_SCHEMA_BYTES: usize = 16 << 10;

/// A set of word hashes, with false positives.
pub(super) struct WordSet([u64; 64]);

impl WordSet {
    fn from_text(text: &str) -> Self {
        let (mut bits, mut hashes) = ([0; 64], Vec::new());
        TextStatistics::default().add_text(text, &mut hashes);
        hashes.into_iter().for_each(|hash| bits[usize::from(hash / 64 % 64)] |= 1 << (hash % 64));
        Self(bits)
    }

    /// The share of `hashes` that are in the set.
    pub fn measure_overlap(&self, hashes: &[u16]) -> f32 {
        let count = hashes.iter().filter(|hash| self.0[usize::from(*hash / 64 % 64)] >> (*hash % 64) & 1 == 1).count();
        count as f32 / hashes.len().max(1) as f32
    }
}

pub(super) struct PageSummary {
    pub title: WordSet,
    pub description: WordSet,
    /// Whether the page declares an article, a product, a list and a discussion: 0 or 1 for each.
    pub declared_types: [f32; 4],
}

impl PageSummary {
    pub fn is_product(&self) -> bool {
        self.declared_types[1] > 0.0
    }

    pub fn read(layout: &Layout) -> Self {
        static SCHEMA_TYPE: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r#""@type" ?: ?\[?"[A-Za-z]+"#).ok());
        let (mut title, mut description, mut declared_types) = (None, None, [0.0; 4]);
        let mut add_type = |name: &str| match name.rsplit(['/', '"']).next().unwrap_or_default() {
            "article" | "Article" | "NewsArticle" | "BlogPosting" => declared_types[0] = 1.0,
            "product" | "Product" | "ProductGroup" => declared_types[1] = 1.0,
            "product.group" | "CollectionPage" | "ItemList" | "OfferCatalog" => declared_types[2] = 1.0,
            "DiscussionForumPosting" | "QAPage" | "SocialMediaPosting" => declared_types[3] = 1.0,
            _ => {}
        };
        for element in layout.regions[0].element.descendants() {
            let get_text = || element.first_child().and_then(Node::text);
            match element.tag() {
                NodeTag::Title => title = title.or_else(get_text),
                NodeTag::Meta => match element.get_attribute("property").or(element.get_attribute("name")) {
                    Some("description" | "og:description") => {
                        description = description.or(element.get_attribute("content"))
                    }
                    Some("og:type") => add_type(element.get_attribute("content").unwrap_or_default()),
                    _ => {}
                },
                NodeTag::Script if element.get_attribute("type") == Some("application/ld+json") => {
                    let json = get_text().unwrap_or_default();
                    let json = &json[..json.floor_char_boundary(MAX_SCHEMA_BYTES)];
                    SCHEMA_TYPE
                        .iter()
                        .flat_map(|pattern| pattern.find_iter(json))
                        .for_each(|found| add_type(found.as_str()));
                }
                NodeTag::Div | NodeTag::Article | NodeTag::Html => {
                    element.get_attribute("itemtype").into_iter().for_each(&mut add_type)
                }
                _ => {}
            }
        }
        let [title, description] = [title, description].map(|text| WordSet::from_text(text.unwrap_or_default()));
        Self { title, description, declared_types }
    }
}
