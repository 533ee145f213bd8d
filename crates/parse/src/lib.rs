//! Turns a response into a [`ParseResult`]: outlinks, content hashes, robots directives and extracted content.
//!
//! Everything here is synchronous and does no I/O. The caller chooses the thread.

mod app_shell;
mod assets;
mod charset;
mod converted_file;
mod css;
pub mod decompress;
mod dom;
pub mod extract;
mod extractor;
mod file_converter;
pub mod html;
mod link_header;
pub mod login_markers;
mod page_references;
#[cfg(feature = "pdf")]
mod pdf;
mod plain_text;
mod rendered;
mod response_parser;
mod signals;
pub mod sitemap;
mod static_file;
#[cfg(feature = "markdown")]
#[doc(hidden)]
pub mod training;
mod validation;

pub use decompress::decompress_body;
pub use link_header::find_header_canonical;
pub use rendered::{build_rendered_response, merge_rendered_page};
pub use response_parser::{ParseResult, ParsedPage, ResponseParser};
pub use signals::{add_tdmrep_signal, get_header_directives, get_header_signals, has_header_directives};
pub use validation::{ValidationError, validate_file_selectors, validate_settings};
