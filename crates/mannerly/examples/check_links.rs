//! Prints each broken link of a site, with the page that contains it, as CSV.
//!
//!     cargo run -p mannerly --example check_links [URL]

mod shop;

use mannerly::export::{Export, Format, List};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (site, builder) = shop::or_given_site()?;
    let crawler = builder.configure(|settings| settings.scope.check_external = true).build()?;
    let mut stored = crawler.start([site]).await?.finish().await?.stored;
    let broken = Export { list: List::Broken, format: Format::Csv, ..Export::default() };
    Ok(stored.export_to(std::io::stdout(), "stdout".as_ref(), broken)?)
}
