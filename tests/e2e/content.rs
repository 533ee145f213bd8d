//! Markdown, fields and metadata.

use std::collections::HashMap;

use mannerly_tests::Outcome::Fetched;
use mannerly_tests::{Change, Response, Signal, Site, TestDirectory};
use serde_json::{Value, json};

const TEA_HTML: &[u8] =
    b"<html lang=de><meta charset=latin1><title>Tee</title><meta name=description content=' Gr\xfcn  '>\
    <meta name=author content=Ada><meta property=article:published_time content=2024-03-01>\
    <meta property=og:type content=product><script type=application/ld+json>{\"@type\": \"Product\"}</script>\
    <script type=application/ld+json>{broken</script><nav><a href=/>Home</a></nav>\
    <main><h1>Gr\xfcner Tee</h1><p class=price>=4 <b>EUR</b></p><img class=main src=tea.png>\
    <ul><li class=tag>hot<li class=tag>green</ul></main><footer>Imprint</footer>";
const EXTRACT_FLAGS: &str =
    "--extract price=.price --extract image=img.main@src --extract tags[]=.tag --extract title=h2";

/// Starts a site whose `/tea` page responds with 304 to any conditional request.
fn start_shop_site() -> (TestDirectory, Site) {
    let (directory, site) = (TestDirectory::empty(), Site::http());
    site.serve_page("/", &["/tea", "/missing"]);
    site.route("/tea", |request| match request.header("If-None-Match") {
        Some(_) => Response::status(304),
        None => Response::html(TEA_HTML).header("ETag", "\"1\""),
    });
    (directory, site)
}

fn build_expected_markdown(site: &Site) -> String {
    format!("# Grüner Tee\n\n\\=4 **EUR**\n\n![]({})\n\n- hot\n- green\n", site.url("/tea.png"))
}

fn build_expected_fields(site: &Site) -> Value {
    json!({"price": "=4 EUR", "image": site.url("/tea.png"), "tags": ["hot", "green"], "title": null})
}

#[test]
fn each_flag_adds_its_field_to_every_row() {
    let (directory, site) = start_shop_site();
    directory.crawl(&site).args("--markdown --metadata").args(EXTRACT_FLAGS).run().assert_exit_code(0);
    let tea = directory.read_json_row("pages.jsonl", &site.url("/tea"));
    assert_eq!(tea["markdown"], build_expected_markdown(&site));
    assert_eq!(tea["fields"], build_expected_fields(&site));
    let metadata = json!({
        "description": "Grün", "language": "de", "author": "Ada", "published_at": "2024-03-01", "modified_at": null,
        "open_graph": {"type": "product"}, "json_ld": [{"@type": "Product"}]
    });
    assert_eq!(tea["metadata"], metadata);
    assert_eq!(directory.read_json_row("pages.jsonl", &site.url("/missing")).get("markdown"), Some(&Value::Null));
}

#[test]
fn fields_come_from_toml_and_are_columns_in_csv() {
    let (directory, site) = start_shop_site();
    directory.write("mannerly.toml", "[extract]\nprice = '.price'\n'tags[]' = '.tag'\ntitle = 'h1'\n");
    directory.crawl(&site).args("-o pages.csv").run().assert_exit_code(0);
    let mut reader = csv::Reader::from_path(directory.path("pages.csv")).unwrap();
    let tea: HashMap<String, String> = reader.deserialize().last().unwrap().unwrap();
    let cells = ["title", "fields.title", "price", "tags"].map(|column| tea[column].as_str());
    assert_eq!(cells, ["Tee", "Grüner Tee", "'=4 EUR", "[\"hot\",\"green\"]"]);
}

#[test]
fn bad_field_is_an_error_before_any_request() {
    let (directory, site) = start_shop_site();
    let assert_rejected = |args: &str, expected: &str| {
        drop(directory.crawl(&site).args(args).run().assert_exit_code(2).assert_stderr_contains(expected))
    };
    assert_rejected("--extract price=p[", "\"p[\" is not a CSS selector");
    assert_rejected("--extract .price", "write name=selector");
    assert_rejected("--extract =p", "cannot name a field");
    assert_rejected("--extract a=p --extract A[]=b", "two fields are named");
    assert_rejected("--markdown --exclude-selector p[", "--exclude-selector: \"p[\" is not a CSS selector");
    directory.write("bad.toml", "[extract]\ngood = 'p'\nbad = 'p::'\n");
    assert_rejected("--config bad.toml", "bad.toml, line 3");
    assert_eq!(site.request_count(), 0);
}

#[test]
fn content_flag_enabled_later_forces_an_unconditional_request() {
    let (directory, site) = start_shop_site();
    let refresh_tea_row = |args: &str, is_conditional: bool| {
        site.clear_requests();
        let run = directory.crawl(&site).args(args).run().assert_exit_code(0);
        assert_eq!(site.requests_for("/tea")[0].header("If-None-Match").is_some(), is_conditional, "{args}");
        assert_eq!(run.get_row(&site.url("/tea")).change, Some(Change::Unchanged), "{args}");
        directory.read_json_row("pages.jsonl", &site.url("/tea"))
    };
    directory.crawl(&site).run().assert_exit_code(0);
    assert_eq!(refresh_tea_row("--markdown", false)["markdown"], build_expected_markdown(&site));
    assert_eq!(refresh_tea_row("--markdown", true)["markdown"], build_expected_markdown(&site));
    assert_eq!(refresh_tea_row("-q", true)["markdown"], build_expected_markdown(&site));
    for is_conditional in [false, true] {
        let args = "--markdown --content-selector .price --exclude-selector b";
        assert_eq!(refresh_tea_row(args, is_conditional)["markdown"], "\\=4\n");
    }
    assert_eq!(
        refresh_tea_row("--no-content-selector --no-exclude-selector", false)["markdown"],
        build_expected_markdown(&site)
    );
    assert_eq!(refresh_tea_row(EXTRACT_FLAGS, false)["fields"], build_expected_fields(&site));
    assert_eq!(refresh_tea_row("--extract price=h1", false)["fields"], json!({"price": "Grüner Tee"}));
    for flag in ["--metadata", "--warc", "--assets"] {
        refresh_tea_row(flag, false);
        refresh_tea_row(flag, true);
    }
}

#[test]
fn content_flag_enabled_after_a_crash_applies_to_earlier_pages() {
    let (directory, site) = (TestDirectory::empty(), Site::http().with_pages(30));
    let mut crawl = directory.crawl(&site).args("--delay 300ms").start();
    crawl.run_until(|| site.request_count() >= 5);
    crawl.signal(Signal::KILL);
    crawl.wait();
    directory.crawl(&site).arg("--markdown").run().assert_exit_code(0);
    assert_eq!(directory.read_json_lines("pages.jsonl").iter().filter(|row| row["markdown"].is_string()).count(), 31);
}

#[test]
fn stream_includes_content_after_a_304() {
    let (directory, site) = start_shop_site();
    for _ in 0..2 {
        let run = directory.mannerly("crawl --delay 0ms --markdown").arg(&site.url("/")).run().assert_exit_code(0);
        directory.write("streamed", run.stdout);
        assert_eq!(directory.read_json_row("streamed", &site.url("/tea"))["markdown"], build_expected_markdown(&site));
    }
}

#[test]
fn page_over_the_extraction_limits_gets_a_reason_and_its_links_are_followed() {
    let (directory, site) = start_shop_site();
    site.serve("/", Response::html(format!("{}<a href=/tea>", "<div>".repeat(300_000))));
    let run = directory.crawl(&site).arg("--markdown").run().assert_exit_code(0);
    run.assert_row(&site.url("/"), Fetched, "nested over 512 deep");
    assert_eq!(directory.read_json_row("pages.jsonl", &site.url("/tea"))["markdown"], build_expected_markdown(&site));
}

#[test]
fn markdown_files_stay_in_the_output_directory_and_never_collide() {
    let (directory, site) = (TestDirectory::empty(), Site::http());
    let long = "/long".to_owned() + &"x".repeat(400);
    let paths = ["/a", "/A", "/a/", "/a?", "/a?../../x", "/..%2F..%2Fx", "/%00", "/con", &long, &format!("{long}y")];
    site.serve_page("/", &paths);
    site.route_fallback(|request| Response::html(format!("<title>a \"b\"</title>{}", request.path.len())));
    directory.crawl(&site).run().assert_exit_code(0);
    directory.mannerly("export --markdown-dir out").run().assert_exit_code(2).assert_stderr_contains("--markdown");
    directory.crawl(&site).arg("--markdown").run().assert_exit_code(0);
    directory.mannerly("export --markdown-dir out").run().assert_exit_code(0);

    let files: Vec<_> = directory.list_files().into_iter().filter(|file| file.ends_with(".md")).collect();
    assert_eq!(files.len(), paths.len() + 1);
    assert!(files.iter().all(|file| file.starts_with("out/") && file.matches(['/', '.']).count() == 2), "{files:?}");
    let expected = format!("---\nurl: \"{}\"\ntitle: \"a \\\"b\\\"\"\n---\n\n4\n", site.url("/con"));
    assert!(files.iter().any(|file| directory.read(file) == expected));
}
