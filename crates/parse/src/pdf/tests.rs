//! Valid, damaged and hostile files, built from their source text.

use std::io::Write;

use mannerly_core::model::content::ExtractionLimitError;

use super::*;

const PAGE: &str = "/Type/Page/Contents 4 0 R/Resources<</Font<</F 5 0 R>>/XObject<</X 6 0 R>>>>";
const FONT: &str = "<</Type/Font/Subtype/Type1/BaseFont/Helvetica/Encoding/WinAnsiEncoding>>";
const TEXT: &str = "BT /F 10 Tf 72 700 Td (Kettle) Tj ET";

fn build_stream(entries: &str, data: impl AsRef<[u8]>) -> Vec<u8> {
    let data = data.as_ref();
    [format!("<<{entries}/Length {}>>stream\n", data.len()).as_bytes(), data, b"\nendstream"].concat()
}

fn compress_zlib(data: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(data).unwrap();
    encoder.finish().unwrap()
}

/// A file with one page that runs `content`, and no cross-reference table. `updates` add or replace objects.
fn build_file(content: &str, updates: &[(usize, &[u8])]) -> Vec<u8> {
    let (page, content) = (format!("<<{PAGE}>>"), build_stream("", content));
    let objects: [&[u8]; 5] = [b"<</Pages 2 0 R>>", b"<</Kids[3 0 R]>>", page.as_bytes(), &content, FONT.as_bytes()];
    let mut file = b"%PDF-1.5\n".to_vec();
    for (number, source) in (1..).zip(objects).chain(updates.iter().copied()) {
        file.extend([format!("{number} 0 obj\n").as_bytes(), source, b"\nendobj\n"].concat());
    }
    [&file[..], b"trailer<</Root 1 0 R/Info 9 0 R>>"].concat()
}

fn convert_within(file: &[u8], timeout_ms: u64) -> ConvertedFile {
    let url = PageUrl::from_normalised("http://a.example/docs/manual.pdf");
    convert_with_timeout(&url, file, Duration::from_millis(timeout_ms))
}

#[track_caller]
fn assert_markdown(file: &[u8], expected: &str) {
    let converted = convert_within(file, 600_000);
    assert_eq!((converted.markdown.as_deref(), converted.error), (Some(expected), None));
}

#[track_caller]
fn assert_error(file: &[u8], expected: PdfError) {
    let converted = convert_within(file, 600_000);
    assert_eq!((converted.markdown, converted.error), (None, Some(ExtractionError::Pdf(expected))));
}

#[test]
fn positions_give_words_paragraphs_items_and_headings() {
    let content = r"BT /F 20 Tf 72 700 Td (Care) Tj /F 10 Tf 12 TL 0 -30 Td [(De) 20 (scale) -300 (the ket-)] TJ
        (tle every) ' (*month*) ' 0 -30 Td (Then rinse) Tj (\225 twice) ' ET";
    let file = build_file(content, &[]);
    assert_markdown(&file, "# Care\n\nDescale the kettle every\n\\*month\\*\n\nThen rinse\n\n- twice\n");
    assert_eq!(convert_within(&file, 600_000).title.as_deref(), Some("Care"));
}

#[test]
fn ligatures_are_expanded_and_hebrew_is_in_logical_order() {
    let font = FONT.replace("/WinAnsiEncoding", "<</Differences[65/fi/uni05D0/uni05D1]>>");
    let font = font.replace("/BaseFont", "/FirstChar 65/LastChar 67/Widths[500 500 500]/BaseFont");
    assert_markdown(&build_file("BT /F 10 Tf 12 TL (A) Tj (CB) ' ET", &[(5, font.as_bytes())]), "fi\nאב\n");
}

#[test]
fn title_and_links_are_extracted_even_without_text() {
    let annotations = ["../a#top", "mailto:a@a.example", "www.b.example", "/a", "#page=2"]
        .map(|reference| format!("<</A<</S/URI/URI({reference})>>>>"));
    let page = format!("<<{PAGE}/Annots[{}]>>", annotations.concat());
    for title in ["<FEFF0041000A2014>", r"(A \204)"] {
        let information = format!("<</Title{title}>>");
        let converted = convert_within(&build_file("", &[(3, page.as_bytes()), (9, information.as_bytes())]), 600_000);
        assert_eq!(converted.title.as_deref(), Some("A —"));
        assert!(converted.links.iter().map(PageUrl::as_str).eq(["http://a.example/a", "http://www.b.example/"]));
        assert_eq!(converted.error, Some(ExtractionError::Pdf(PdfError::NoText)));
    }
}

#[test]
fn filters_object_streams_and_inline_images_are_read() {
    let hex: String = compress_zlib(TEXT.as_bytes()).iter().map(|byte| format!("{byte:02x}")).collect();
    let content = build_stream("/Filter[/ASCIIHexDecode/FlateDecode]", hex + ">");
    let objects =
        build_stream("/Type/ObjStm/First 4/Filter/FlateDecode", compress_zlib(format!("5 0 {FONT}").as_bytes()));
    assert_markdown(&build_file("", &[(4, &content), (5, b"null"), (7, &objects)]), "Kettle\n");
    assert_markdown(&build_file(&format!("BI /W 1 /H 1 ID ((EIx EI {TEXT}"), &[]), "Kettle\n");
}

#[test]
fn unreadable_files_have_a_reason() {
    let file = build_file(TEXT, &[]);
    assert_error(&file[..90], PdfError::Invalid);
    assert_error(b"<html>", PdfError::Invalid);
    assert_error(&[&file[..], b"trailer<</Encrypt 8 0 R>>"].concat(), PdfError::Encrypted);
    assert_error(&build_file("/X Do", &[(6, &build_stream("/Subtype/Image", "pixels"))]), PdfError::NoText);
}

#[test]
fn cycles_and_deep_nesting_are_skipped() {
    let (form, nested) = (build_stream("/Subtype/Form", format!("{TEXT} /X Do /X Do")), "[".repeat(100_000));
    let updates: [(_, &[u8]); 3] = [(2, b"<</Kids[2 0 R 3 0 R 3 0 R]>>"), (6, &form), (7, nested.as_bytes())];
    assert_markdown(&build_file(&format!("{} /X Do", "q ".repeat(5000)), &updates), "Kettle\n");
}

#[test]
fn decompression_bombs_are_rejected() {
    let compressed = compress_zlib(&compress_zlib(&vec![0; 65 << 20]));
    for entries in ["", "/Type/ObjStm/First 0"] {
        let bomb = build_stream(&format!("{entries}/Filter[/FlateDecode/FlateDecode]"), &compressed);
        assert_error(&build_file(TEXT, &[(7, &bomb)]), PdfError::TooLarge);
    }
    assert_error(&build_file(TEXT, &[(7, &build_stream("/Filter/LZWDecode", [0; 1 << 16]))]), PdfError::TooLarge);
}

#[test]
fn font_that_expands_through_references_is_rejected() {
    let font = FONT.replace("/BaseFont", &format!("/Widths[{}]/BaseFont", "7 0 R ".repeat(1000)));
    let shared = build_stream("", [b' '; 1 << 16]);
    assert_error(&build_file(TEXT, &[(5, font.as_bytes()), (7, &shared)]), PdfError::TooLarge);
    let cmaps: Vec<_> = (7..30).map(|number| build_stream(&format!("/UseCMap {} 0 R", number + 1), "")).collect();
    let updates: Vec<_> = (7..).zip(cmaps.iter().map(Vec::as_slice)).chain([(5, font.as_bytes())]).collect();
    assert_error(&build_file(TEXT, &updates), PdfError::TooLarge);
}

#[test]
fn exponential_forms_and_quadratic_syntax_end_at_the_deadline() {
    let build_form =
        |number| build_stream(&format!("/Resources<</XObject<</X {} 0 R>>>>", number + 1), "/X Do ".repeat(50));
    let forms: Vec<_> = (6..20).map(|number| (number, build_form(number))).collect();
    let updates: Vec<_> = forms.iter().map(|(number, form)| (*number, &form[..])).collect();
    for file in [build_file("/X Do", &updates), "1 0 obj (".repeat(500_000).into_bytes()] {
        assert_eq!(convert_within(&file, 100).error, Some(ExtractionError::Limit(ExtractionLimitError::Time)));
    }
}

#[test]
fn mutated_files_give_markdown_or_a_reason() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..300 {
        let mut file = build_file(TEXT, &[]);
        for _ in 0..random.usize(1..6) {
            let (source, target) = (random.usize(..file.len()), random.usize(..file.len()));
            file[target] = file[source];
        }
        let converted = convert_within(&file, 600_000);
        assert!(converted.markdown.is_some() || converted.error.is_some());
    }
}
