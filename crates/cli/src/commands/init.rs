use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::PathBuf;

use clap::Args;

use crate::arguments::DEFAULT_CONFIG;
use crate::exit::{CommandError, Exit, Result};
use crate::terminal::print_message;

const TEMPLATE: &str = include_str!("mannerly.toml");

#[derive(Args)]
pub struct Arguments {
    /// The file to write
    #[arg(default_value = DEFAULT_CONFIG)]
    file: PathBuf,
}

pub fn run(Arguments { file }: &Arguments) -> Result {
    let name = file.display();
    match File::create_new(file).and_then(|mut file| file.write_all(TEMPLATE.as_bytes())) {
        Ok(()) => print_message(format_args!("Wrote {name}. Put your seeds in it, then run `mannerly crawl`.")),
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            return Err(CommandError::usage(format!("{name} already exists; edit it, or name another file")));
        }
        Err(error) => {
            return Err(CommandError::usage(format!("cannot write {name}: {error}; choose another directory")));
        }
    }
    Ok(Exit::Success)
}
