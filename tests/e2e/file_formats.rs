//! `--markdown` for PDF, plain text and Markdown responses.

use mannerly_tests::{Outcome, Response, Site, TestDirectory};
use serde_json::{Value, json};

/// A PDF with a title, a sentence and a link. The padding makes it long enough to be sniffed during its download.
fn build_pdf(link: &str) -> String {
    format!(
        "%PDF-1.4\n{}1 0 obj<</Pages 2 0 R>>endobj 2 0 obj<</Kids[3 0 R]>>endobj\n\
         3 0 obj<</Contents 4 0 R/Annots[<</A<</URI({link})>>>>]\
         /Resources<</Font<</F<</Subtype/Type1/BaseFont/Helvetica>>>>>>>>endobj\n\
         4 0 obj<<>>stream\nBT /F 12 Tf (Descale monthly) Tj ET\nendstream endobj\n\
         5 0 obj<</Title(Manual)>>endobj trailer<</Root 1 0 R/Info 5 0 R>>",
        "% padding\n".repeat(1000)
    )
}

#[test]
fn files_are_converted_only_with_the_flag_and_pdf_links_are_followed() {
    let (directory, site) = (TestDirectory::empty(), Site::http());
    let download = Response::ok("application/octet-stream", build_pdf("/unfollowed"));
    let cases = [
        ("/manual.pdf", Response::ok("Application/PDF", build_pdf("/linked")), json!("Descale monthly\n")),
        ("/download", download.header("X-Robots-Tag", "nofollow"), json!("Descale monthly\n")),
        ("/archive", Response::ok("application/octet-stream", "PK".repeat(5000)), Value::Null),
        ("/long.txt", Response::text("Boil.\r\n".repeat(1000)), json!("Boil.\n".repeat(1000))),
        ("/latin.txt", Response::ok("text/plain; charset=latin1", *b"<b>Gr\xfcn"), json!("```\n<b>Grün\n```\n")),
        ("/readme.md", Response::text("\u{feff}# *Hot*"), json!("# *Hot*")),
        ("/guide", Response::ok("text/markdown", "# *Hot*"), json!("# *Hot*")),
    ];
    site.serve_page("/", &cases.each_ref().map(|(path, ..)| *path));
    site.serve_page("/linked", &[]);
    cases.iter().for_each(|(path, response, _)| site.serve(path, response.clone()));
    assert_eq!(directory.crawl(&site).run().assert_exit_code(0).rows.len(), 8);

    let run = directory.crawl(&site).args("--markdown -o pages.jsonl").run().assert_exit_code(0);
    for (path, _, expected) in &cases {
        assert_eq!(directory.read_json_row("pages.jsonl", &site.url(path))["markdown"], *expected, "{path}");
    }
    assert_eq!(run.get_row(&site.url("/manual.pdf")).title.as_deref(), Some("Manual"));
    run.assert_fetched(&site.url("/linked"));
    assert!(site.requests_for("/unfollowed").is_empty());
}

#[test]
fn unreadable_pdf_is_fetched_with_a_reason() {
    let site = Site::http();
    site.serve_page("/", &["/large.pdf", "/damaged.pdf"]);
    site.serve("/large.pdf", Response::ok("application/pdf", build_pdf("/")));
    site.serve("/damaged.pdf", Response::ok("application/pdf", "%PDF-1.4"));
    let run = TestDirectory::empty().crawl(&site).args("--markdown --max-body 4KiB").run().assert_exit_code(0);
    run.assert_row(&site.url("/large.pdf"), Outcome::Fetched, "--max-body");
    run.assert_row(&site.url("/damaged.pdf"), Outcome::Fetched, "is damaged");
}
