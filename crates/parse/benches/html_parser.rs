//! Benchmarks the HTML parser: `cargo bench -p mannerly-parse --bench html_parser -- [DIRECTORY...]`.
//!
//! Each directory's `.html` files are parsed as one site. Without a directory, a generated site is used.

use std::hint::black_box;
use std::path::Path;
use std::time::Instant;
use std::{env, fs, io};

use mannerly_core::PageUrl;
use mannerly_parse::html::HtmlParser;

const ROUND_COUNT: usize = 7;

type Site = Vec<(PageUrl, Vec<u8>)>;

fn main() -> io::Result<()> {
    let root = PageUrl::from_normalised("http://docs.example/");
    let directories: Vec<String> = env::args().skip(1).filter(|argument| !argument.starts_with("--")).collect();
    if directories.is_empty() {
        run_benchmark("generated site", &generate_site(&root));
    }
    for directory in directories {
        let mut site = Site::new();
        load_site(Path::new(&directory), root.as_str(), &mut site)?;
        run_benchmark(&directory, &site);
    }
    Ok(())
}

fn load_site(directory: &Path, url: &str, site: &mut Site) -> io::Result<()> {
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        let url = format!("{url}{}", entry.file_name().display());
        if entry.file_type()?.is_dir() {
            load_site(&entry.path(), &format!("{url}/"), site)?;
        } else if url.ends_with(".html") {
            site.push((PageUrl::parse(&url).map_err(io::Error::other)?, fs::read(entry.path())?));
        }
    }
    Ok(())
}

fn generate_site(root: &PageUrl) -> Site {
    let mut random = fastrand::Rng::with_seed(1);
    let page = |number| {
        let mut html = format!("<!doctype html><meta charset=utf-8><title>Shelf {number}</title><ul>\n");
        for _ in 0..150 {
            let (item, words) = (random.u32(..2000), "Sturdy and light. ".repeat(random.usize(..6)));
            html += &format!("<li class=\"item\"><a href=\"../shelf/{item}.html\">Nuts &amp; bolts</a> {words}</li>\n");
        }
        (PageUrl::from_normalised(&format!("{root}shelf/{number}.html")), html.into_bytes())
    };
    (0..2000).map(page).collect()
}

/// Prints the fastest round, which has the least interference. Each round starts with an empty cache.
fn run_benchmark(name: &str, site: &Site) {
    let mut links = 0;
    let time_round = |_| {
        let mut parser = HtmlParser::new("mannerly");
        let start = Instant::now();
        links = site.iter().map(|(url, body)| black_box(parser.parse(url, body, Some("text/html"))).links.len()).sum();
        start.elapsed()
    };
    let seconds = (0..ROUND_COUNT).map(time_round).min().unwrap_or_default().as_secs_f64();
    let megabytes = site.iter().map(|(_, body)| body.len()).sum::<usize>() as f64 / 1e6;
    let (pages, rate) = (site.len(), megabytes / seconds);
    println!("{name}: {pages} pages, {megabytes:.0} MB, {links} links in {seconds:.3} s: {rate:.0} MB/s");
}
