//! Lists every URL of a site with its outcome.
//!
//!     cargo run -p mannerly --example list_site [URL]

mod shop;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (site, builder) = shop::or_given_site()?;
    let mut crawl = builder.build()?.start([site]).await?;
    while let Some(page) = crawl.next().await? {
        let detail = page.reason.as_deref().or(page.title.as_deref()).unwrap_or_default();
        println!("{:<10} {:<34} {detail:?}", page.outcome.as_str(), page.url.as_str());
    }
    Ok(())
}
