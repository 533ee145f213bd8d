//! Times URL handling: `cargo bench -p mannerly-parse --bench urls`.

use std::hint::black_box;
use std::time::Instant;

use mannerly_core::{PageUrl, seeds};
use mannerly_parse::html::HtmlParser;
use mannerly_parse::sitemap;

const URL_COUNT: usize = 50_000;
const ROUND_COUNT: usize = 7;

fn main() {
    let base = PageUrl::from_normalised("https://shop.example/tools/hand/index.html");
    let generate_inputs =
        |pattern: &str| (0..URL_COUNT).map(|n| pattern.replace('N', &n.to_string())).collect::<Vec<_>>();

    for (name, pattern) in [
        ("parse", "https://shop.example/tools/N.html"),
        ("parse, with escapes and a session id", "https://shop.example/%7ejo/caf%c3%a9?id=N&phpsessid=9f8e7d"),
    ] {
        let urls = generate_inputs(pattern);
        run_benchmark(name, || urls.iter().flat_map(|url| PageUrl::parse(url)).count());
    }
    let hrefs = generate_inputs("../power/N.html");
    run_benchmark("join", || hrefs.iter().flat_map(|href| base.join(href)).count());

    for (name, pattern) in [
        ("link in a page, relative", "<a href=\"../power/N.html\">"),
        ("link in a page, to another host", "<a href=\"https://other.example/N.html\">"),
    ] {
        let page = generate_inputs(pattern).concat();
        run_benchmark(name, || HtmlParser::new("mannerly").parse(&base, page.as_bytes(), None).links.len());
    }

    let xml =
        format!("<urlset>{}</urlset>", generate_inputs("<url><loc>https://shop.example/N</loc></url>\n").concat());
    run_benchmark("sitemap entry", || {
        sitemap::parse_sitemap(&base, xml.as_bytes()).map_or(0, |sitemap| sitemap.pages.len())
    });

    for (name, header, pattern) in
        [("seed in a list", "", "shopN.example\n"), ("seed in a CSV", "name,url\n", "Shop N,https://shopN.example/\n")]
    {
        let list = header.to_owned() + &generate_inputs(pattern).concat();
        run_benchmark(name, || {
            let mut count = 0;
            seeds::read_list(list.as_bytes(), |_| count += 1).map_or(0, |()| count)
        });
    }
}

/// Prints the fastest round of `operation`, which returns how many URLs it produced.
fn run_benchmark(name: &str, mut operation: impl FnMut() -> usize) {
    let time_round = |_| {
        let start = Instant::now();
        assert_eq!(black_box(operation()), URL_COUNT, "{name}");
        start.elapsed()
    };
    let best = (0..ROUND_COUNT).map(time_round).min().unwrap_or_default();
    println!("{name}: {} ns", best.as_nanos() / URL_COUNT as u128);
}
