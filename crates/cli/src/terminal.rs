//! Messages and logs on stderr.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::sync::{LazyLock, OnceLock};
use std::time::SystemTime;

use clap::{ArgAction, Args, ValueEnum};
use indicatif::MultiProgress;
use mannerly::Timestamp;
use serde::Serialize;
use tracing_subscriber::EnvFilter;

static LOG_FORMAT: OnceLock<LogFormat> = OnceLock::new();
/// The progress display at the bottom of the terminal. Log lines are written above it.
static PROGRESS_DISPLAY: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

#[derive(Args, Clone, Copy)]
#[command(next_help_heading = "Messages")]
pub struct Verbosity {
    /// Log more: -v host delays and suspensions, -vv every request. RUST_LOG overrides it
    #[arg(short, long, action = ArgAction::Count, global = true)]
    pub verbose: u8,
    /// Print only errors
    #[arg(short, long, global = true, conflicts_with = "verbose")]
    pub quiet: bool,
    /// The format of messages, progress and logs on stderr
    #[arg(long, value_name = "FORMAT", default_value = "text", global = true, ignore_case = true)]
    pub log_format: LogFormat,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

/// A message in the format of a JSON log line.
#[derive(Serialize)]
struct LogEntry<'a, T> {
    timestamp: String,
    level: &'a str,
    message: &'a str,
    #[serde(flatten)]
    fields: T,
}

/// Writes to stderr above the progress display. The logger calls `write` once per event.
struct StderrWriter;

impl Write for StderrWriter {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        PROGRESS_DISPLAY.suspend(|| io::stderr().write_all(line)).map(|()| line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn start_logging(verbosity: Verbosity) {
    let level = match verbosity.verbose {
        _ if verbosity.quiet => "error",
        0 => "warn",
        1 => "info",
        _ => "debug",
    };
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new(format!("mannerly={level}")));
    let subscriber = tracing_subscriber::fmt().with_env_filter(filter).with_writer(|| StderrWriter).with_target(false);
    let subscriber = subscriber.log_internal_errors(false);
    match LOG_FORMAT.get_or_init(|| verbosity.log_format) {
        LogFormat::Text => subscriber.with_ansi(has_colour()).init(),
        LogFormat::Json => subscriber.json().flatten_event(true).init(),
    }
}

pub fn has_colour() -> bool {
    io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

/// Returns the progress display, if stderr is a terminal and the log format is text.
pub fn get_progress_display() -> Option<&'static MultiProgress> {
    (!is_json() && !PROGRESS_DISPLAY.is_hidden()).then(|| &*PROGRESS_DISPLAY)
}

/// Prints `message` to stderr. Write errors are ignored.
pub fn print_message(message: impl Display) {
    print_structured_message(message, ());
}

/// Prints `message` to stderr, with `fields` added under `--log-format json`.
pub fn print_structured_message(message: impl Display, fields: impl Serialize) {
    write_line("INFO", &message.to_string(), fields);
}

/// Prints `message` to stderr as an error.
pub fn print_error(message: impl Display) {
    write_line("ERROR", &if is_json() { message.to_string() } else { format!("error: {message}") }, ());
}

fn write_line(level: &str, message: &str, fields: impl Serialize) {
    let mut line = escape_control_characters(message);
    if is_json() {
        let timestamp = Timestamp::from(SystemTime::now()).to_string();
        line = serde_json::to_string(&LogEntry { timestamp, level, message: line.trim(), fields }).unwrap_or_default();
    }
    let _ = StderrWriter.write_all(format!("{line}\n").as_bytes());
}

fn is_json() -> bool {
    LOG_FORMAT.get() == Some(&LogFormat::Json)
}

/// Escapes control characters, so that text from a site cannot inject terminal commands.
pub fn escape_control_characters(text: &str) -> String {
    text.chars().fold(String::with_capacity(text.len()), |mut escaped, character| {
        if is_terminal_control(character) {
            escaped.extend(character.escape_default());
        } else {
            escaped.push(character);
        }
        escaped
    })
}

/// Whether a terminal interprets `character` instead of displaying it.
pub fn is_terminal_control(character: char) -> bool {
    (character.is_control() && character != '\n')
        || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}
