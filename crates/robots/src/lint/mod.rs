//! The linter: reports lines and files that probably do not have their intended effect.

mod file;
mod finding;
mod groups;
mod lines;
mod paths;
mod report;

pub use file::Provenance;
pub use finding::{Code, Finding, Severity};

use self::report::Report;
use crate::{response::State, syntax::Source};

/// Checks a file. Findings about the whole file come first, and the rest in line order.
///
/// Each code yields at most 100 findings, and `noindex` one; the last of them counts the omitted ones.
pub fn lint(bytes: &[u8], provenance: Provenance<'_>) -> Vec<Finding> {
    let source = Source::new(bytes);
    let mut report = Report::default();
    file::check_location(provenance, &mut report);
    if State::from_source(&source) == State::Html {
        // Skip the other checks, which would report every line of an HTML page.
        report.add(
            Code::Html,
            None,
            "this is a web page, not a robots.txt file",
            "serve plain text at /robots.txt, or respond with 404 if there are no rules",
        );
    } else {
        file::check_content_type(provenance, &mut report);
        file::check_size(bytes, &mut report);
        if file::check_text(bytes, &mut report).is_continue() {
            lines::check_lines(&source, &mut report);
            groups::check_groups(&source, &mut report);
        }
    }
    report.finish(&source)
}
