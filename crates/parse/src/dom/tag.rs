//! Element names, and their categories in the HTML standard.

macro_rules! define_tags {
    ($($variant:ident = $name:literal,)*) => {
        /// The kind of a node: an element that some rule refers to, or one of the first five variants.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum NodeTag {
            Document,
            Text,
            /// The comment `<!--$-->`, `<!--$?-->` or `<!--$!-->`, which opens a React Suspense boundary.
            SuspenseStart,
            /// The comment `<!--/$-->`.
            SuspenseEnd,
            /// Any other element.
            Other,
            $($variant,)*
        }

        impl NodeTag {
            /// Classifies a lowercase element name.
            pub fn from_name(name: &[u8]) -> Self {
                match name {
                    $($name => Self::$variant,)*
                    _ => Self::Other,
                }
            }
        }
    };
}

define_tags! {
    A = b"a", Address = b"address", Annotation = b"annotation", Applet = b"applet", Area = b"area",
    Article = b"article", Aside = b"aside", Audio = b"audio", B = b"b", Base = b"base", Big = b"big",
    Blockquote = b"blockquote", Body = b"body", Br = b"br", Button = b"button", Canvas = b"canvas",
    Caption = b"caption", Center = b"center", Cite = b"cite", Code = b"code", Col = b"col", Colgroup = b"colgroup",
    Datalist = b"datalist", Dd = b"dd", Del = b"del", Details = b"details", Dfn = b"dfn", Dialog = b"dialog",
    Div = b"div", Dl = b"dl", Dt = b"dt", Em = b"em", Embed = b"embed", Fieldset = b"fieldset",
    Figcaption = b"figcaption", Figure = b"figure", Font = b"font", Footer = b"footer",
    Foreignobject = b"foreignobject", Form = b"form", Frame = b"frame", H1 = b"h1", H2 = b"h2", H3 = b"h3",
    H4 = b"h4", H5 = b"h5", H6 = b"h6", Head = b"head", Header = b"header", Hgroup = b"hgroup", Hr = b"hr",
    Html = b"html", I = b"i", Iframe = b"iframe", Img = b"img", Input = b"input", Kbd = b"kbd", Label = b"label",
    Legend = b"legend", Li = b"li", Link = b"link", Listing = b"listing", Main = b"main", Marquee = b"marquee",
    Math = b"math", Menu = b"menu", Meta = b"meta", Nav = b"nav", Nobr = b"nobr", Noembed = b"noembed",
    Noframes = b"noframes", Noscript = b"noscript", Object = b"object", Ol = b"ol", Optgroup = b"optgroup",
    OptionElement = b"option", P = b"p", Param = b"param", Pre = b"pre", Rp = b"rp", Rt = b"rt", S = b"s", Samp = b"samp",
    Script = b"script", Search = b"search", Section = b"section", Select = b"select", Slot = b"slot",
    Small = b"small", Source = b"source", Span = b"span", Strike = b"strike", Strong = b"strong", Style = b"style",
    Sub = b"sub", Summary = b"summary", Sup = b"sup", Svg = b"svg", Table = b"table", Tbody = b"tbody", Td = b"td",
    Template = b"template", Textarea = b"textarea", Tfoot = b"tfoot", Th = b"th", Thead = b"thead", Time = b"time",
    Title = b"title", Tr = b"tr", Track = b"track", Tt = b"tt", U = b"u", Ul = b"ul", Var = b"var", Video = b"video",
    Wbr = b"wbr", Xmp = b"xmp",
}

use NodeTag::*;

#[rustfmt::skip]
impl NodeTag {
    pub fn is_element(self) -> bool {
        !matches!(self, Document | Text | SuspenseStart | SuspenseEnd)
    }

    pub fn heading_level(self) -> Option<usize> {
        matches!(self, H1 | H2 | H3 | H4 | H5 | H6).then(|| self as usize - H1 as usize + 1)
    }

    pub fn is_heading(self) -> bool {
        self.heading_level().is_some()
    }

    pub fn is_void(self) -> bool {
        matches!(self, Area | Base | Br | Col | Embed | Frame | Hr | Img | Input | Link | Meta | Param | Source | Track | Wbr)
    }

    pub fn is_formatting(self) -> bool {
        matches!(self, A | B | Big | Code | Em | Font | I | Nobr | S | Small | Strike | Strong | Tt | U)
    }

    #[cfg(feature = "markdown")]
    pub fn is_preformatted(self) -> bool {
        matches!(self, Pre | Xmp | Listing)
    }

    /// Whether its start tag closes an open `<p>`.
    pub fn closes_paragraph(self) -> bool {
        matches!(
            self,
            Address | Article | Aside | Blockquote | Center | Dd | Details | Dialog | Div | Dl | Dt | Fieldset
                | Figcaption | Figure | Footer | Form | H1 | H2 | H3 | H4 | H5 | H6 | Header | Hgroup | Hr | Li
                | Listing | Main | Menu | Nav | Ol | P | Pre | Search | Section | Summary | Table | Ul | Xmp
        )
    }

    /// Whether the element is block-level by default.
    pub fn is_block(self) -> bool {
        self.closes_paragraph() || matches!(self, Caption | Tr | Td | Th | Legend)
    }

    pub fn is_table_part(self) -> bool {
        matches!(self, Caption | Col | Colgroup | Tbody | Td | Tfoot | Th | Thead | Tr)
    }

    /// Whether it hides the elements outside it from end tags: the standard's "in scope".
    pub fn is_scope_boundary(self) -> bool {
        matches!(self, Applet | Caption | Html | Table | Td | Th | Marquee | Object | Template | Foreignobject)
    }

    /// The standard's "special" category, without the elements that never have element children.
    pub fn is_special(self) -> bool {
        self.closes_paragraph() || self.is_table_part() || self.is_scope_boundary()
            || matches!(self, Body | Button | Head | Noscript | Select)
    }

    /// Whether it stays in `<head>`. Any other element begins the body.
    pub fn is_metadata(self) -> bool {
        matches!(self, Base | Link | Meta | Noframes | Noscript | Script | Style | Template | Title)
    }
}
