//! The elements and attributes that the streaming parser handles.

/// An element, classified by its effect on parsing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Element {
    /// `a` and `area`.
    Anchor,
    Base,
    Frame,
    Iframe,
    Link,
    Meta,
    Template,
    Title,
    Script,
    /// Raw text that is not rendered: `style`, `noembed` and `noframes`.
    HiddenRawText,
    Textarea,
    Xmp,
    Plaintext,
    /// `svg` and `math`.
    ForeignRoot,
    Other,
}

impl Element {
    /// Classifies a lowercase tag name.
    #[inline(always)]
    pub fn from_name(name: &[u8]) -> Self {
        match name {
            b"a" | b"area" => Self::Anchor,
            b"base" => Self::Base,
            b"frame" => Self::Frame,
            b"iframe" => Self::Iframe,
            b"link" => Self::Link,
            b"meta" => Self::Meta,
            b"template" => Self::Template,
            b"title" => Self::Title,
            b"script" => Self::Script,
            b"style" | b"noembed" | b"noframes" => Self::HiddenRawText,
            b"textarea" => Self::Textarea,
            b"xmp" => Self::Xmp,
            b"plaintext" => Self::Plaintext,
            b"svg" | b"math" => Self::ForeignRoot,
            _ => Self::Other,
        }
    }

    /// Whether its content, in HTML, is tokenized as text instead of markup.
    pub fn has_text_content(self) -> bool {
        use Element::*;
        matches!(self, Iframe | Title | Script | HiddenRawText | Textarea | Xmp | Plaintext)
    }

    pub fn needs_attributes(self) -> bool {
        matches!(
            self,
            Self::Anchor | Self::Base | Self::Frame | Self::Iframe | Self::Link | Self::Meta | Self::Template
        )
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Attribute {
    Charset,
    Content,
    Href,
    HttpEquiv,
    Name,
    Rel,
    ShadowRootMode,
    Src,
    Type,
    XlinkHref,
}

impl Attribute {
    pub const COUNT: usize = Self::XlinkHref as usize + 1;

    /// Looks up a lowercase attribute name.
    #[inline(always)]
    pub fn from_name(name: &[u8]) -> Option<Self> {
        Some(match name {
            b"charset" => Self::Charset,
            b"content" => Self::Content,
            b"href" => Self::Href,
            b"http-equiv" => Self::HttpEquiv,
            b"name" => Self::Name,
            b"rel" => Self::Rel,
            b"shadowrootmode" => Self::ShadowRootMode,
            b"src" => Self::Src,
            b"type" => Self::Type,
            b"xlink:href" => Self::XlinkHref,
            _ => return None,
        })
    }
}

/// A start tag, with character references decoded.
#[derive(Debug)]
pub(super) struct Tag<'a> {
    pub name: &'a [u8],
    pub element: Element,
    pub self_closing: bool,
    /// Indexed by [`Attribute`]; filled only where [`Element::needs_attributes`].
    pub values: [Option<&'a [u8]>; Attribute::COUNT],
}

impl<'a> Tag<'a> {
    pub fn get(&self, attribute: Attribute) -> Option<&'a [u8]> {
        self.values[attribute as usize]
    }

    /// Whether the attribute's trimmed value equals `expected`, ignoring ASCII case.
    pub fn attribute_equals(&self, attribute: Attribute, expected: &str) -> bool {
        self.get(attribute).is_some_and(|value| value.trim_ascii().eq_ignore_ascii_case(expected.as_bytes()))
    }

    pub fn has_rel(&self, keyword: &str) -> bool {
        self.get(Attribute::Rel).is_some_and(|rel| {
            rel.split(|&byte| byte.is_ascii_whitespace() || byte == b',')
                .any(|word| word.eq_ignore_ascii_case(keyword.as_bytes()))
        })
    }
}
