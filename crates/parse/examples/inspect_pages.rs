//! `inspect_pages KIND MODEL FILE...` writes the extractor's view of each HTML file, for `training/train.py`.
//!
//! Each output is preceded by its length, as a little-endian `u64`.

use std::error::Error;
use std::io::Write;
use std::{env, fs, io};

use mannerly_parse::training::PageInspector;

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = env::args().skip(1).collect();
    let [output_kind, model_path, html_paths @ ..] = arguments.as_slice() else {
        return Err("usage: inspect_pages layout|features|markdown MODEL FILE...".into());
    };
    let mut inspector = PageInspector::new(&fs::read(model_path)?).ok_or("MODEL is not a complete model file")?;
    let mut stdout = io::stdout().lock();
    for path in html_paths {
        let output =
            inspector.inspect_page(output_kind, &fs::read(path)?).map_err(|error| format!("{path}: {error}"))?;
        stdout.write_all(&(output.len() as u64).to_le_bytes())?;
        stdout.write_all(&output)?;
    }
    Ok(stdout.flush()?)
}
