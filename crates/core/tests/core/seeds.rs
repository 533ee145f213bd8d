use fastrand::Rng;
use mannerly_core::seeds::{Credentials, ListError, Seed, read_list};

use crate::{choose, encode_utf16_le, join_random};

#[track_caller]
fn assert_seed_url(text: &str, expected: &str) {
    assert_eq!(Seed::parse(text).unwrap().url.as_str(), expected);
}

#[track_caller]
fn assert_seed_rejected(text: &str, advice: &str) {
    let message = Seed::parse(text).unwrap_err().to_string();
    assert!(message.contains(advice), "{message}");
}

#[test]
fn host_without_scheme_implies_https() {
    assert_seed_url(" HTTP://Shop.test#x\u{200b}", "http://shop.test/");
    assert_seed_url("shop.test", "https://shop.test/");
    assert_seed_url("shop.test:8080/a?to=http://b.test/@c", "https://shop.test:8080/a?to=http://b.test/@c");
    assert_seed_url("bücher.test/index.html", "https://xn--bcher-kva.test/index.html");
    assert_seed_url("localhost", "https://localhost/");
    assert_seed_url("wiki:8080", "https://wiki:8080/");
    assert_seed_url("127.0.0.1:81", "https://127.0.0.1:81/");
    assert_seed_url("[::1]:81", "https://[::1]:81/");
    assert_seed_url("http://wiki/a//b", "http://wiki/a//b");
    assert_seed_url("http://web//b", "http://web//b");
}

#[test]
fn invalid_seed_error_suggests_a_correction() {
    for text in ["htp://a.test", "http//a.test", "http:/a.test", "http:a.test", "hhtp;//a.test", "http://http://a.test"]
    {
        assert_seed_rejected(text, "did you mean http://a.test?");
    }
    assert_seed_rejected("htps://a.test", "did you mean https://a.test?");
    assert_seed_rejected("//a.test", "did you mean https://a.test?");
    assert_seed_rejected("wiki", "write https://wiki");
    assert_seed_rejected("my shop", "space");
    assert_seed_rejected("seeds.txt", "--seeds");
    assert_seed_rejected("./list", "--seeds");
    assert_seed_rejected("ann@a.test", "user and password");
    for text in ["ftp://a.test", "mailto:a@b.test", "file:///a", "gopher://a.test"] {
        assert_seed_rejected(text, "begins with http:// or https://");
    }
    for text in ["", "42", "3.14", "http://", "a..test", "http://a.test,b.test", "a.test:99999"] {
        assert_seed_rejected(text, "like https://example.org/");
    }
}

#[test]
fn credentials_are_decoded_and_never_shown() {
    let seed = Seed::parse("http://ann%40home:open%2Fsesame@a.test/").unwrap();
    assert_eq!(seed.credentials, Some(Credentials { user: "ann@home".into(), password: "open/sesame".into() }));
    assert_eq!(
        format!("{seed:?}"),
        r#"Seed { url: "http://a.test/", credentials: Some(Credentials { .. }), written_path: "/" }"#
    );

    let mut random = Rng::with_seed(1);
    for _ in 0..1000 {
        let scheme = choose(&mut random, &["", "http://", "htp://", "http//", "ftp://", "http://http://"]);
        let mut random_delimiters = || join_random(&mut random, &["/", "#", "@", ":", " ", "?", "%", "x"], 2);
        let text =
            format!("{scheme}ann:x{}sesame{}@a.test{}", random_delimiters(), random_delimiters(), random_delimiters());
        if let Err(error) = Seed::parse(&text) {
            assert!(!format!("{error} {error:?}").contains("sesame"), "{text}: {error}");
        }
        for list in [format!("{text}\n"), format!("name,url\nA,{text}\n"), format!("{{\"url\": \"{text}\"}}")] {
            assert!(!read_urls(&list).is_err_and(|error| error.message.contains("sesame")), "{list}");
        }
    }
}

fn read_urls(list: impl AsRef<[u8]>) -> Result<Vec<String>, ListError> {
    let mut urls = Vec::new();
    read_list(list.as_ref(), |seed| urls.push(seed.url.to_string())).map(|()| urls)
}

#[track_caller]
fn assert_list_urls(list: impl AsRef<[u8]>) {
    assert_eq!(read_urls(list).unwrap(), ["http://a.test/", "https://b.test/"]);
}

#[track_caller]
fn assert_list_error(list: impl AsRef<[u8]>, line: usize, cause: &str) {
    let error = read_urls(list).unwrap_err();
    assert!(error.line == line && error.message.contains(cause), "{error}");
}

#[test]
fn plain_lists_are_parsed() {
    assert_list_urls("\u{feff}# shops, \"all\r\n\r\n  http://a.test  # ours\r\n,,\r\nb.test");
    assert_list_urls("http://a.test\rb.test\r");
    assert_list_urls(encode_utf16_le("http://a.test\r\nb.test\r\n"));
    assert_list_urls("Our shops\n\"Start URLs\"\n\"http://a.test\"\nb.test\n");
    assert_list_urls("{\"referrer\":\"http://no.test\",\"url\":\"http:\\/\\/a.test\"}\n\n{\"url\":\"b.test\"}\n");
    assert_eq!(read_urls("# nothing\n").unwrap(), [""; 0]);
    for header in ["", "url\n", "sep=,\nurl\n"] {
        assert_eq!(read_urls(format!("{header}\"http://a.test/1,2;3\"\n")).unwrap(), ["http://a.test/1,2;3"]);
    }
    assert_eq!(read_urls("url\nhttp://a.test/1,2\n").unwrap(), ["http://a.test/1,2"]);
    assert_eq!(read_urls("http://a.test/1,2\n").unwrap(), ["http://a.test/1,2"]);
}

#[test]
fn tables_are_parsed() {
    assert_list_urls("url,outcome,referrer\nhttp://a.test/,fetched,\nhttps://b.test/,failed,http://a.test/\n");
    assert_list_urls("#,Referrer,URL\n1,http://no.test,http://a.test\n2,,b.test\nTotal,2,\n");
    assert_list_urls("sep=|\nName|Address\nA, Inc.|http://a.test\nB|b.test\n");
    assert_list_urls("Shops, spring;;\n;;\nSite;Price;Web site\n\"A\n1\";1,5;http://a.test\nB;2,5;b.test\n");
    assert_list_urls("Name\tInternetadresse\nA\thttp://a.test\nB\tb.test\n");
    assert_list_urls("Shops\nName,Internetadresse\nA,http://a.test\nB,b.test\n");
    assert_list_urls("A,http://a.test\nB,b.test\n");
    assert_list_urls("http://a.test,Shop.com\nb.test,B\n");
    assert_list_urls("http://a.test/,A\nhttps://b.test/,B\n");
    assert_list_urls("http://a.test/;;\nhttps://b.test/;;\n");
    assert_list_urls(b"Name;URL\nM\xFCller;http://a.test\nB;b.test\n");
}

#[test]
fn invalid_line_is_never_skipped() {
    assert_list_error("a.test\r\n\r\nhtp://b.test\r\n", 3, "did you mean http://b.test?");
    assert_list_error("htp://a.test\nb.test\n", 1, "did you mean");
    assert_list_error("htp://a.test\nurl\nb.test\n", 1, "did you mean");
    assert_list_error("Our shops\na.test\n", 1, "#");
    assert_list_error("a.test\nurl\n", 2, "not a URL");
    assert_list_error("name,url\r\n\"A\r\nA\",a.test\r\n\r\nB,b test\r\n", 5, "space");
    assert_list_error("A,htp://a.test\nB,b.test\n", 1, "did you mean");
    assert_list_error("name,url\nA,a.test\nb.test\n", 3, "column 2");
    assert_list_error("name,url\nA,http://a.test/1,2\n", 2, "more cells");
    assert_list_error("url,name\na.test,\"A\nb.test,B\n", 2, "quote");
    assert_list_error("a.test,b.test\n", 1, "several URLs");
    assert_list_error("http://a.test/,http://b.test/\n", 1, "several URLs");
    assert_list_error("{\"url\":\"a.test\"}\n{\"link\":\"b.test\"}\n", 2, "JSON");
    assert_list_error(b"a.test\nb\xFCcher.test\n", 2, "UTF-8");
    assert_list_error("[\n\"a.test\"\n]", 1, "JSON array");
    assert_list_error(b"PK\x03\x04\0\0", 1, "CSV");
}

#[test]
fn random_tables_parse_under_any_delimiter_and_encoding() {
    let mut random = Rng::with_seed(2);
    for _ in 0..300 {
        let (width, count) = (random.usize(1..5), random.usize(1..30));
        let column = random.usize(..width);
        let delimiter = choose(&mut random, &[",", ";", "\t"]);
        let urls: Vec<String> =
            (0..count).map(|n| format!("https://s{n}.test/{}", choose(&mut random, &["", "a,b", "?c;d"]))).collect();
        let mut lines = vec![choose(&mut random, &["", "Our shops", "# saved today"]).to_owned()];
        let heading = choose(&mut random, &["url", "URL", "Website", "Start URL"]);
        for url_cell in [heading].into_iter().chain(urls.iter().map(String::as_str)) {
            let cell = |index| {
                let cell =
                    if index == column { url_cell } else { choose(&mut random, &["x", "1,5", "a; b", "two\nlines"]) };
                if cell.contains([delimiter.chars().next().unwrap(), '\n']) {
                    format!("\"{cell}\"")
                } else {
                    cell.to_owned()
                }
            };
            lines.push((0..width).map(cell).collect::<Vec<_>>().join(delimiter));
            lines.extend((random.u8(..8) == 0).then(|| delimiter.repeat(width - 1)));
        }
        let text = lines.join(choose(&mut random, &["\n", "\r\n", "\r"]));
        let bytes = if random.bool() { encode_utf16_le(&text) } else { text.clone().into_bytes() };
        assert_eq!(read_urls(bytes), Ok(urls), "{text:?}");
    }
}
