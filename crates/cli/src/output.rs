//! Prints results to stdout and summaries to stderr. All text passes through here, which escapes control characters.

use std::fmt::{Display, Write as _};
use std::io::{self, BufWriter, StdoutLock, Write};

use anstream::{AutoStream, ColorChoice};
use anstyle::{AnsiColor, Style};
use clap::Args;
use indicatif::HumanCount;
use serde::Serialize;

use crate::exit::{CommandError, Result};
use crate::spool::Spool;
use crate::terminal::{Verbosity, escape_control_characters, is_terminal_control, print_message};

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const SUCCESS: Style = AnsiColor::Green.on_default().bold();
pub const WARNING: Style = AnsiColor::Yellow.on_default().bold();
pub const ERROR: Style = AnsiColor::Red.on_default().bold();

#[derive(Args)]
pub struct OutputFlag {
    /// Print one JSON object per line
    #[arg(long)]
    json: bool,
}

pub struct Output {
    stdout: BufWriter<Sink>,
    output_format: OutputFormat,
    is_quiet: bool,
    /// The first write error. Nothing is written after it.
    write_error: Option<io::Error>,
}

enum Sink {
    Direct(StdoutLock<'static>),
    Spooled(Spool),
}

impl Write for Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self {
            Self::Direct(stdout) => stdout.write(bytes),
            Self::Spooled(spool) => spool.write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        if let Self::Direct(stdout) = self { stdout.flush() } else { Ok(()) }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum OutputFormat {
    Json,
    Plain,
    Coloured,
}

impl OutputFlag {
    pub fn open(&self, verbosity: Verbosity) -> Output {
        self.open_sink(Sink::Direct(io::stdout().lock()), verbosity)
    }

    /// For long output from a stored crawl, which must be dropped before [`Output::close`].
    pub fn open_spooled(&self, verbosity: Verbosity) -> Output {
        self.open_sink(Sink::Spooled(Spool::new()), verbosity)
    }

    fn open_sink(&self, sink: Sink, verbosity: Verbosity) -> Output {
        let output_format = match AutoStream::choice(&io::stdout()) {
            _ if self.json => OutputFormat::Json,
            ColorChoice::Never => OutputFormat::Plain,
            _ => OutputFormat::Coloured,
        };
        Output { stdout: BufWriter::new(sink), output_format, is_quiet: verbosity.quiet, write_error: None }
    }
}

impl Output {
    pub fn is_json(&self) -> bool {
        self.output_format == OutputFormat::Json
    }

    /// Whether a write to stdout has failed, so that the caller can stop early.
    pub fn is_closed(&self) -> bool {
        self.write_error.is_some()
    }

    /// Prints `record` as JSON under `--json`, and otherwise calls `print_text`.
    pub fn print_record<T: Serialize>(&mut self, record: &T, print_text: impl FnOnce(&mut Self, &T)) {
        if !self.is_json() {
            return print_text(self, record);
        }
        match serde_json::to_string(record) {
            Ok(json) => self.write(&escape_json_controls(json)),
            Err(error) => drop(self.write_error.get_or_insert(error.into())),
        }
    }

    /// Prints one line of text from styled `parts`.
    pub fn print_line(&mut self, parts: &[(Style, &dyn Display)]) {
        let mut line = String::new();
        for (style, text) in parts {
            let style = if self.output_format == OutputFormat::Coloured { *style } else { PLAIN };
            let _ = write!(line, "{style}{}{style:#}", escape_to_single_line(text));
        }
        self.write(line.trim_end());
    }

    /// Prints an indented `label` and `value`.
    pub fn print_field(&mut self, label: &str, value: impl Display) {
        self.print_line(&[(DIM, &format_args!("  {label:13}")), (PLAIN, &value)]);
    }

    /// Flushes stdout, then prints `message` to stderr unless `--quiet` is set.
    pub fn print_note(&mut self, message: impl Display) {
        self.flush();
        if !self.is_quiet {
            print_message(escape_to_single_line(&message));
        }
    }

    pub fn flush(&mut self) {
        if !self.is_closed() {
            self.write_error = self.stdout.flush().err();
        }
    }

    /// Flushes stdout and returns the first write error, except a broken pipe, which `head` causes in normal use.
    pub fn close(mut self) -> Result<()> {
        self.flush();
        if let Sink::Spooled(spool) = self.stdout.into_parts().0 {
            self.write_error = spool.finish().err().or(self.write_error);
        }
        match self.write_error.filter(|error| error.kind() != io::ErrorKind::BrokenPipe) {
            Some(cause) => Err(CommandError::usage(format!(
                "cannot write to standard output: {cause}; redirect it to a writable file"
            ))),
            None => Ok(()),
        }
    }

    fn write(&mut self, line: &str) {
        if !self.is_closed() {
            self.write_error = writeln!(self.stdout, "{line}").err();
        }
    }
}

/// Formats `count` with `noun`, such as `1 URL` or `1,200 URLs`.
pub fn format_count(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", HumanCount(count), if count == 1 { "" } else { "s" })
}

fn escape_to_single_line(text: &dyn Display) -> String {
    escape_control_characters(&text.to_string()).replace('\n', "\\n")
}

/// Escapes DEL, C1 and bidirectional control characters, which JSON permits but a terminal interprets.
fn escape_json_controls(json: String) -> String {
    if json.bytes().all(|byte| byte < 0x7f) {
        return json;
    }
    json.chars().fold(String::with_capacity(json.len()), |mut escaped, character| {
        if is_terminal_control(character) {
            let _ = write!(escaped, "\\u{:04x}", u32::from(character));
        } else {
            escaped.push(character);
        }
        escaped
    })
}
