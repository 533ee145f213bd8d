//! Extracts the text, the title and the links of a PDF file.
//!
//! hayro parses objects and fonts, but has no limits of its own, and an allocation or a loop inside it cannot be
//! interrupted. So it sees only the output of `flatten`, which has no compressed stream, and each font is measured
//! before it is loaded. Every other loop is in this module, and checks the deadline.

mod budget;
mod filters;
mod flatten;
mod fonts;
mod interpreter;
mod layout;
mod markdown;
#[cfg(test)]
mod tests;

use std::time::Duration;

use encoding_rs::Encoding;
use foldhash::HashSet;
use hayro_syntax::Pdf;
use hayro_syntax::object::{self, Array, Dict, ObjRef};
use hayro_syntax::xref::XRef;
use indexmap::IndexSet;
use mannerly_core::PageUrl;
use mannerly_core::model::content::{ExtractionError, MAX_SECONDS, PdfError};

use self::budget::{Budget, MAX_OBJECT_COUNT, Result};
use self::interpreter::Interpreter;
use crate::converted_file::ConvertedFile;

const MAX_TITLE_CHARS: usize = 1000;
const MAX_LINK_COUNT: usize = 100_000;
/// The characters of PDFDocEncoding from 0x80 to 0xA0. Its other printable characters are those of ISO 8859-1.
const PDF_DOC_CHARACTERS: &str = "•†‡…—–ƒ⁄‹›−‰„“”‘’‚™ﬁﬂŁŒŠŸŽıłœšž\u{fffd}€";

/// A file that exceeds a limit gives the pages up to that point, and an error.
pub(crate) fn convert_pdf(url: &PageUrl, body: &[u8]) -> ConvertedFile {
    convert_with_timeout(url, body, Duration::from_secs(MAX_SECONDS))
}

fn convert_with_timeout(url: &PageUrl, body: &[u8], timeout: Duration) -> ConvertedFile {
    read_document(url, body, &Budget::new(timeout)).unwrap_or_else(ConvertedFile::from_error)
}

fn read_document(url: &PageUrl, body: &[u8], budget: &Budget) -> Result<ConvertedFile> {
    let invalid = || ExtractionError::Pdf(PdfError::Invalid);
    let flattened = flatten::flatten_file(body, budget)?;
    let pdf = Pdf::new(flattened.bytes).map_err(|_| invalid())?;
    let get_dictionary = |reference: Option<ObjRef>| pdf.xref().get::<Dict<'_>>(reference?.into());
    let page_tree =
        get_dictionary(flattened.catalog).and_then(|catalog| catalog.get_ref("Pages")).ok_or_else(invalid)?;

    let (mut interpreter, mut links, mut page_count) = (Interpreter::new(budget), IndexSet::new(), 0);
    let result = visit_pages(pdf.xref(), page_tree, budget, |page, resources| {
        page_count += 1;
        collect_links(url, page, budget, &mut links)?;
        interpreter.run_page(page, resources)
    });
    let lines = interpreter.into_lines();
    let missing_text_error = if page_count == 0 { invalid() } else { ExtractionError::Pdf(PdfError::NoText) };
    let declared_title = get_dictionary(flattened.information)
        .and_then(|information| information.get::<object::String<'_>>("Title"))
        .and_then(|title| normalize_title(&decode_text_string(title.as_bytes())));
    Ok(ConvertedFile {
        markdown: (!lines.is_empty()).then(|| markdown::format_lines(&lines)),
        title: declared_title.or_else(|| normalize_title(&markdown::find_first_heading(&lines)?)),
        links: links.into_iter().collect(),
        error: result.err().or(lines.is_empty().then_some(missing_text_error)),
    })
}

/// Calls `visit` with each page and its resources, which it may inherit, in document order.
fn visit_pages<'a>(
    xref: &'a XRef,
    root: ObjRef,
    budget: &Budget,
    mut visit: impl FnMut(&Dict<'a>, &Dict<'a>) -> Result<()>,
) -> Result<()> {
    // Each entry is a node, and its nearest ancestor that has resources.
    let (mut pending, mut seen) = (vec![(root, root)], HashSet::from_iter([root]));
    while let Some((reference, ancestor)) = pending.pop() {
        budget.check_deadline()?;
        let Some(node) = xref.get::<Dict<'a>>(reference.into()) else { continue };
        let owner = if node.contains_key("Resources") { reference } else { ancestor };
        if let Some(kids) = node.get::<Array<'a>>("Kids") {
            let first_index = pending.len();
            let kids = kids.raw_iter().filter_map(|kid| kid.as_obj_ref());
            pending.extend(
                kids.take(MAX_OBJECT_COUNT.saturating_sub(seen.len()))
                    .filter(|kid| seen.insert(*kid))
                    .map(|kid| (kid, owner)),
            );
            pending[first_index..].reverse();
        } else {
            let resources = xref.get::<Dict<'a>>(owner.into()).and_then(|owner| owner.get("Resources"));
            visit(&node, &resources.unwrap_or_default())?;
        }
    }
    Ok(())
}

fn collect_links(url: &PageUrl, page: &Dict<'_>, budget: &Budget, links: &mut IndexSet<PageUrl>) -> Result<()> {
    let Some(annotations) = page.get::<Array<'_>>("Annots") else { return Ok(()) };
    for annotation in annotations.filter_iter::<object::Object<'_>>() {
        budget.check_deadline()?;
        let action = annotation.into_dict().and_then(|annotation| annotation.get::<Dict<'_>>("A"));
        let Some(reference) = action.and_then(|action| action.get::<object::String<'_>>("URI")) else { continue };
        let reference = str::from_utf8(&reference).map_or_else(|_| decode_text_string(&reference), str::to_owned);
        // Viewers open a reference such as "www.example.org" as a host name, not as a relative path.
        let scheme = if reference.starts_with("www.") { "http://" } else { "" };
        if let Some(link) = url.join(&format!("{scheme}{reference}")).ok().filter(|link| link != url)
            && links.len() < MAX_LINK_COUNT
            && !links.contains(&link)
        {
            budget.charge_output(link.as_str().len())?;
            links.insert(link);
        }
    }
    Ok(())
}

fn decode_text_string(bytes: &[u8]) -> String {
    let decode_byte = |byte: &u8| match byte {
        0x80..=0xa0 => PDF_DOC_CHARACTERS.chars().nth(usize::from(byte - 0x80)).unwrap_or_default(),
        _ => char::from(*byte),
    };
    match Encoding::for_bom(bytes) {
        Some((encoding, _)) => encoding.decode(bytes).0.into_owned(),
        None => bytes.iter().map(decode_byte).collect(),
    }
}

fn normalize_title(text: &str) -> Option<String> {
    let text: String = text.chars().take(MAX_TITLE_CHARS).collect();
    let words = text.split(|character: char| character.is_whitespace() || character.is_control());
    Some(words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")).filter(|title| !title.is_empty())
}
