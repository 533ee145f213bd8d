use std::io::{self, ErrorKind, Write};
use std::path::PathBuf;

use clap::Subcommand;
use clap_complete::{Generator, Shell};
use mannerly::Settings;

use crate::exit::{CommandError, Exit, Result};

#[derive(Subcommand)]
pub enum Command {
    /// Print a shell's completions
    Completions {
        #[arg(ignore_case = true)]
        shell: Shell,
    },
    /// Write a man page for each command
    Man {
        /// The output directory, such as ~/.local/share/man/man1
        dir: PathBuf,
    },
    /// Print the JSON Schema of mannerly.toml
    Schema,
}

/// `cli` is the definition of the whole command line.
pub fn run(command: &Command, cli: clap::Command) -> Result {
    let mut cli = cli.bin_name("mannerly").disable_help_subcommand(true);
    let write_result = match command {
        Command::Completions { shell } => {
            cli.build();
            // Buffered, because some shells' generators panic on a closed pipe.
            let mut script = Vec::new();
            shell.try_generate(&cli, &mut script).and_then(|()| io::stdout().write_all(&script))
        }
        Command::Man { dir } => {
            let write_result = std::fs::create_dir_all(dir).and_then(|()| clap_mangen::generate_to(cli, dir));
            write_result.map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", dir.display())))
        }
        Command::Schema => writeln!(io::stdout(), "{:#}", Settings::json_schema()),
    };
    match write_result {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(CommandError::usage(format!("cannot write the output: {error}; choose a writable destination")))
        }
        _ => Ok(Exit::Success),
    }
}
