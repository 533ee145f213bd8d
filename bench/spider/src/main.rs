//! `spider-baseline CONNECTIONS DELAY_MS SEED...` crawls with the spider crate, robots.txt on, and prints the URLs.

use std::error::Error;
use std::io::{BufWriter, Write, stdout};

use spider::tokio;
use spider::website::Website;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().collect();
    let [_, connections, delay, seeds @ ..] = &arguments[..] else {
        return Err("usage: spider-baseline CONNECTIONS DELAY_MS SEED...".into());
    };
    let mut crawls = Vec::new();
    for seed in seeds {
        let mut site = Website::new(seed);
        site.with_respect_robots_txt(true).with_modify_headers(false).with_retry(2);
        site.with_concurrency_limit(Some(connections.parse()?)).with_delay(delay.parse()?);
        crawls.push(tokio::spawn(async move {
            site.crawl().await;
            site.get_links()
        }));
    }
    let mut output = BufWriter::new(stdout());
    for crawl in crawls {
        crawl.await?.iter().try_for_each(|url| writeln!(output, "{}", url.inner()))?;
    }
    Ok(output.flush()?)
}
