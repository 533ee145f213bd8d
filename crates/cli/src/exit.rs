//! Exit codes and the error type of the commands.

use std::process::ExitCode;

use mannerly::Error;

/// The exit codes. Scripts depend on their values.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    Success,
    Failed,
    /// Invalid arguments or input, detected before any request.
    BadUsage,
    /// Pages were fetched, but URLs of a suspended host are still pending.
    LeftPending,
    Signal(u8),
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit.code())
    }
}

impl Exit {
    pub fn code(self) -> u8 {
        match self {
            Self::Success => 0,
            Self::Failed => 1,
            Self::BadUsage => 2,
            Self::LeftPending => 3,
            Self::Signal(number) => 128 + number,
        }
    }
}

/// The error that ended a command.
#[derive(Debug)]
pub struct CommandError {
    pub exit: Exit,
    pub message: String,
}

impl CommandError {
    pub fn usage(message: impl Into<String>) -> Self {
        Self { exit: Exit::BadUsage, message: message.into() }
    }
}

impl From<Error> for CommandError {
    fn from(error: Error) -> Self {
        let is_usage_error = matches!(error, Error::Setting(_) | Error::Line { .. } | Error::Read { .. });
        Self { exit: if is_usage_error { Exit::BadUsage } else { Exit::Failed }, message: error.to_string() }
    }
}

pub type Result<T = Exit> = std::result::Result<T, CommandError>;
