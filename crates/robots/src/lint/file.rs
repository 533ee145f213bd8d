//! Checks on the file as a whole.

use std::ops::ControlFlow;

use super::{
    finding::Code,
    report::{Report, format_excerpt},
};
use crate::syntax::{MAX_BYTES, Source, detect_utf16};

/// The minimum size that a crawler must parse (RFC 9309, 2.5), and the maximum that Google parses.
const MAX_PORTABLE_BYTES: usize = 500 * 1024;

/// The source of a file. A field that is `None` is not checked.
#[derive(Clone, Copy, Debug, Default)]
pub struct Provenance<'a> {
    /// The file name, without directories. Omit it for a draft, which may have any name.
    pub file_name: Option<&'a str>,
    /// The path of the URL at which the file is published, such as `/blog/robots.txt`.
    pub url_path: Option<&'a str>,
    /// The `Content-Type` with which it was served; empty if the response had none.
    pub content_type: Option<&'a str>,
}

pub(super) fn check_location(provenance: Provenance<'_>, report: &mut Report) {
    let (directory, served_name) = provenance.url_path.and_then(|path| path.rsplit_once('/')).unzip();
    if let Some(name) = served_name.or(provenance.file_name).filter(|&name| name != "robots.txt") {
        let message = format!("crawlers request `robots.txt`, in lower case, and not `{}`", format_excerpt(name));
        report.add(Code::FileName, None, message, "publish the file as `robots.txt`");
    }
    if let Some(directory) = directory.filter(|directory| !directory.is_empty()) {
        let message =
            format!("crawlers request the file only at the root of a site, never in `{}/`", format_excerpt(directory));
        report.add(Code::NotAtRoot, None, message, "move the rules to `/robots.txt`, with their full paths");
    }
}

pub(super) fn check_content_type(provenance: Provenance<'_>, report: &mut Report) {
    let Some(content_type) = provenance.content_type else { return };
    let media_type = content_type.split_once(';').map_or(content_type, |(media_type, _)| media_type);
    if !media_type.trim().eq_ignore_ascii_case("text/plain") {
        let served_as = if content_type.is_empty() {
            "without a content type".into()
        } else {
            format!("as `{}`", format_excerpt(content_type))
        };
        let message = format!("the file is served {served_as}, so a strict crawler may ignore it");
        report.add(Code::ContentType, None, message, "serve it as `text/plain; charset=utf-8`");
    }
}

pub(super) fn check_size(bytes: &[u8], report: &mut Report) {
    if bytes.len() <= MAX_PORTABLE_BYTES {
        return;
    }
    let line = Source::new(&bytes[..=MAX_PORTABLE_BYTES]).raw_lines().count() as u32;
    let mut message = String::from("the file exceeds 500 KiB at this line, where Google and others stop reading");
    if bytes.len() >= MAX_BYTES {
        message += "; Mannerly stops at 2 MiB, and nothing after that is checked";
    }
    report.add(Code::TooLarge, line, message, "replace lists of single pages with path prefixes or wildcards");
}

/// Checks the encoding. Returns `Break` if the file is binary, so that line checks are skipped.
pub(super) fn check_text(bytes: &[u8], report: &mut Report) -> ControlFlow<()> {
    const FIX: &str = "save the file as plain text in UTF-8";
    if detect_utf16(bytes).is_some() {
        report.add(Code::Encoding, None, "the file is UTF-16: Mannerly reads it, but Google finds no rules in it", FIX);
    } else if bytes.iter().take(16).any(|&byte| byte == 0) {
        let message = "the file is not plain text: it may be compressed, or UTF-16 without a byte order mark";
        report.add(Code::Encoding, None, message, FIX);
        return ControlFlow::Break(());
    }
    ControlFlow::Continue(())
}
