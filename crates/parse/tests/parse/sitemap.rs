use std::io::{self, BufReader, Read};

use fastrand::Rng;
use mannerly_core::sitemap::MAX_URLS;
use mannerly_parse::sitemap::{self, Sitemap};

use crate::{ORIGIN, choose_fragment, encode_utf_16, join_random_fragments, parse_url, strip_origin};

fn parse_body(body: impl Read) -> Option<Sitemap> {
    sitemap::parse_sitemap(&parse_url("http://shop.test/maps/map.xml"), BufReader::new(body))
}

/// `expected` lists the pages, each child sitemap after a `+`, any dropped count after a `-`, and `…` if truncated; or is `none`.
#[track_caller]
fn assert_sitemap(body: impl AsRef<[u8]>, expected: &str) {
    let actual = parse_body(body.as_ref()).map_or("none".to_owned(), |sitemap| {
        let pages = sitemap.pages.iter().map(|page| strip_origin(page).to_owned());
        let sitemaps = sitemap.sitemaps.iter().map(|child| format!("+{}", strip_origin(child)));
        let dropped = (sitemap.dropped_count > 0).then(|| format!("-{}", sitemap.dropped_count));
        pages
            .chain(sitemaps)
            .chain(dropped)
            .chain(sitemap.truncated.then(|| "…".to_owned()))
            .collect::<Vec<_>>()
            .join(" ")
    });
    assert_eq!(actual, expected);
}

fn build_urlset(locations: &[&str]) -> String {
    let entries: String = locations.iter().map(|location| format!("<url><loc>{location}</loc></url>")).collect();
    format!("<urlset>{entries}</urlset>")
}

#[test]
fn every_format_is_parsed() {
    assert_sitemap(build_urlset(&["\n http://shop.test/a \n", "b", "", "mailto:x"]), "/a /maps/b -2");
    assert_sitemap("<urlset/>", "");
    assert_sitemap("<sitemapindex><sitemap><lastmod/><loc>/a.xml</loc></sitemap></sitemapindex>", "+/a.xml");
    assert_sitemap("\u{feff}\r\nhttp://shop.test/a\r\nwords\r\n HTTP://shop.test/b\rhttp://shop.test/c", "/a /b /c -1");
    assert_sitemap(
        "<rss><channel><link>/no</link><item><link>/a</link><atom:link>/no</atom:link></item></channel></rss>",
        "/a",
    );
    assert_sitemap("<rdf:RDF><item><link>/a</link></item></rdf:RDF>", "/a");
    assert_sitemap(
        "<feed><link href='/no'/><entry><link rel='edit' href='/no'/><link href='/?a&amp;b'/></entry></feed>",
        "/?a&b",
    );
}

#[test]
fn other_formats_are_rejected() {
    for body in ["", "Not found\nhttp://shop.test/", "<!doctype html><html><url><loc>/a</loc></url>", "{}", "<"] {
        assert_sitemap(body, "none");
    }
}

#[test]
fn only_the_location_of_an_entry_is_a_page() {
    assert_sitemap("<s:urlset><s:url><s:loc>/a</s:loc></s:url></s:urlset>", "/a");
    assert_sitemap(
        "<urlset><url><i:image><i:loc>/no</i:loc></i:image><i:loc>/no</i:loc><loc>/a</loc></url></urlset>",
        "/a",
    );
    assert_sitemap("<urlset><loc>/no</loc><url><image><loc>/no</loc></image></url><!-- <url> --></urlset>", "-2");
}

#[test]
fn references_are_decoded_but_custom_entities_are_not_expanded() {
    assert_sitemap(
        build_urlset(&["/?a&amp;b&#38;c", "<![CDATA[/?a&amp;]]>", "/?a=1&b=2", "/?a&b=2;c"]),
        "/?a&b&c /?a&amp; /?a=1&b=2 /?a&b=2;c",
    );
    assert_sitemap(format!("<!DOCTYPE urlset [<!ENTITY e 'x'>]>{}", build_urlset(&["/&e;", "/a"])), "/a -1");
}

#[test]
fn declared_encodings_are_decoded() {
    assert_sitemap(
        encode_utf_16(&format!("<?xml version='1.0' encoding='UTF-16'?>{}", build_urlset(&["/ü"]))),
        "/%C3%BC",
    );
    assert_sitemap(
        b"<?xml version='1.0' encoding='ISO-8859-1'?><urlset><url><loc>/\xFC</loc></url></urlset>",
        "/%C3%BC",
    );
    assert_sitemap(
        b"\n<?xml version='1.0'?><urlset><url><x>\xFC</x><loc>/a</loc></url></urlset>\n<!-- cached -->\n",
        "/a",
    );
}

#[test]
fn urls_before_a_syntax_error_are_kept() {
    assert_sitemap("<urlset><url><loc>/a</loc></url><url><loc>/cut", "/a -1 …");
    assert_sitemap(format!("<urlset>{}", "<a>".repeat(1000)), "…");
}

#[test]
fn a_missing_or_wrong_end_tag_loses_no_entry() {
    for entry in [
        "<url><loc>/a</loc>",
        "<url><loc>/a</url>",
        "<url><loc>/a<lastmod>1</lastmod></url>",
        "<url><lastmod>1<loc>/a</loc></url>",
        "<url><loc>/a</loc></wrong>",
        "<url><loc>/a</loc><image:image><image:loc>/no</url>",
        "<url><loc>/a</LOC></url></url>",
    ] {
        assert_sitemap(format!("<urlset>{entry}<url><loc>/b</loc></url></urlset>"), "/a /b");
    }
    assert_sitemap("<urlset><url><loc>/a</loc><loc>/b</loc></urlset>", "/a /b");
    assert_sitemap(
        "<rss><item><description>a<br><p>b</description><link>/a</link><item><link>/b</link></rss>",
        "/a /b",
    );
}

#[test]
fn error_messages_before_the_root_are_skipped() {
    let sitemap = format!("<?xml version='1.0'?>{}", build_urlset(&["/a"]));
    assert_sitemap(
        format!("<br />\n<b>Warning</b>: Undefined $x in <b>/a.php</b> on line <b>3</b><br />{sitemap}"),
        "/a",
    );
    assert_sitemap(format!("Deprecated: f() isn't supported in /a.php on line 3\n{sitemap}"), "/a");
    assert_sitemap(format!("<title>About sitemaps</title>{sitemap}"), "none");
}

#[test]
fn html_entities_are_decoded() {
    assert_sitemap(build_urlset(&["&nbsp;/caf&eacute;", "/?a&copy=1", "/&notaname;"]), "/caf%C3%A9 /?a&copy=1 -1");
    assert_sitemap("<feed><entry><link href='/caf&eacute;?a&copy=1'/></entry></feed>", "/caf%C3%A9?a&copy=1");
}

#[test]
fn a_guid_is_a_link_only_if_it_is_a_permalink_that_the_link_does_not_replace() {
    let items = [
        "<guid>http://shop.test/a</guid>",
        "<guid isPermaLink='false'>http://shop.test/no</guid>",
        "<guid>12345</guid>",
        "<guid>http://shop.test/no</guid><link>/b</link>",
        "<link>http://clicks.test/1</link><guid isPermaLink='true'>http://shop.test/c</guid>",
    ];
    let feed = format!("<rss><channel><item>{}</item></channel></rss>", items.join("</item><item>"));
    assert_sitemap(feed, "/a /b http://clicks.test/1 /c -2");
}

#[test]
fn xml_base_is_inherited() {
    let entries = "<entry xml:base='2/'><link href='a'/></entry><entry><link href='b'/></entry>";
    assert_sitemap(format!("<feed xml:base='/blog/'>{entries}</feed>"), "/blog/2/a /blog/b");
}

#[test]
fn sitemaps_in_a_urlset_are_children() {
    assert_sitemap(
        build_urlset(&["/sitemap.html", "/post-sitemap.xml", "/data.xml"]),
        "/sitemap.html /data.xml +/post-sitemap.xml",
    );
    assert_sitemap(build_urlset(&["/1.xml", "/2.xml.gz"]), "+/1.xml +/2.xml.gz");
    assert_sitemap("<urlset><sitemap><loc>/more</loc></sitemap></urlset>", "+/more");
}

#[test]
fn llms_txt_is_a_list_of_links() {
    let text = "# Shop\n- [A](a_(1).md 'title'): see http://shop.test/b_c_d.\n- [D][d] <http://shop.test/e> [F](#f)\n\n\
        [d]: /d/llms.txt\n```\nhttp://shop.test/no\n```\n";
    let sitemap = sitemap::parse_sitemap(&parse_url("http://shop.test/llms.txt"), text.as_bytes()).unwrap();
    let paths: Vec<_> = sitemap.pages.iter().chain(&sitemap.sitemaps).map(strip_origin).collect();
    assert_eq!(paths, ["/a_(1).md", "/b_c_d", "/e", "/d/llms.txt"]);
}

#[test]
fn url_count_and_size_limits_truncate() {
    for (count, truncated) in [(MAX_URLS, false), (MAX_URLS + 1, true)] {
        let sitemap = parse_body(build_urlset(&vec!["/a"; count]).as_bytes()).unwrap();
        assert_eq!((sitemap.pages.len(), sitemap.truncated), (MAX_URLS, truncated));
    }
    for start in ["<urlset><url><loc>/a</loc></url><!--", "http://shop.test/a\nhttp://shop.test/"] {
        let unbounded = parse_body(start.as_bytes().chain(io::repeat(b'x'))).unwrap();
        assert_eq!((unbounded.pages.len(), unbounded.truncated), (1, true));
    }
}

#[test]
fn url_lists_round_trip_and_truncation_gives_a_prefix() {
    let mut random = Rng::with_seed(1);
    for _ in 0..1000 {
        let path = |_| {
            format!(
                "{ORIGIN}/{}",
                join_random_fragments(&mut random, &["a", "/", "?", "&", "=", ";", "é", "<", "'"], 6)
            )
        };
        let locations: Vec<String> = (0..5).map(path).collect();
        let mut xml = "<urlset>".to_owned();
        for location in &locations {
            let encoded_forms = [
                format!("<![CDATA[{location}]]>"),
                quick_xml::escape::escape(location).into_owned(),
                location.chars().map(|c| format!("&#{};", u32::from(c))).collect(),
            ];
            let extra = choose_fragment(
                &mut random,
                &["", "\r\n", "<!-- <loc> -->", "<x:a><x:loc>/no</x:loc></x:a>", "<lastmod/>"],
            );
            xml += &format!("<url>{extra}<loc> {}\n</loc></url>", encoded_forms[random.usize(..3)]);
        }
        xml += "</urlset>";
        let pages: Vec<_> = locations.iter().map(|location| parse_url(location)).collect();
        assert_eq!(parse_body(xml.as_bytes()), Some(Sitemap { pages: pages.clone(), ..Sitemap::default() }), "{xml}");
        let partial = parse_body(&xml.as_bytes()[..random.usize("<urlset>".len()..xml.len())]).unwrap();
        assert!(partial.truncated && pages.starts_with(&partial.pages), "{xml}");
    }
}
