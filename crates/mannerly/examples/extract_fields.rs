//! Prints the price on each page that has one.
//!
//!     cargo run -p mannerly --example extract_fields [URL]

mod shop;

use mannerly::FieldValue;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (site, builder) = shop::or_given_site()?;
    let mut crawl = builder.extract("price=.price").build()?.start([site]).await?;
    while let Some(page) = crawl.next().await? {
        if let Some(FieldValue::First(Some(price))) = page.fields.as_ref().and_then(|fields| fields.get("price")) {
            println!("{} {price:?}", page.url);
        }
    }
    Ok(())
}
