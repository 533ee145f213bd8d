//! Input files given on the command line or in the settings.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use crate::error::{Error, Result};

/// The size limit of one kind of input file, which is read into memory.
pub(crate) struct SizeLimit {
    max_mebibytes: u64,
    description: &'static str,
    next_step: &'static str,
}

/// About twenty million URLs.
pub(crate) const URL_LIST_LIMIT: SizeLimit = SizeLimit {
    max_mebibytes: 1024,
    description: "a list of URLs",
    next_step: "keep only its column of URLs, or split it",
};
/// About three million hosts.
pub(crate) const OPT_OUT_LIMIT: SizeLimit =
    SizeLimit { max_mebibytes: 64, description: "an opt-out list", next_step: "list each domain once, without paths" };
const SETTINGS_LIMIT: SizeLimit = SizeLimit {
    max_mebibytes: 8,
    description: "a settings file",
    next_step: "move a long list of seeds to `seed_file`",
};

/// Opens the file at `path`, or stdin if `path` is `-`.
pub(crate) fn open_input(path: &Path) -> io::Result<Box<dyn Read>> {
    Ok(if path == Path::new("-") { Box::new(io::stdin()) } else { Box::new(File::open(path)?) })
}

/// Returns the absolute form of `path`, or `None` if another process cannot read it again, as for stdin or a pipe.
pub(crate) fn get_rereadable_path(path: &Path) -> Option<String> {
    let is_rereadable = path.is_file() && !path.starts_with("/dev");
    std::path::absolute(path).ok().filter(|_| is_rereadable)?.into_os_string().into_string().ok()
}

/// Reads the bytes for [`Settings::from_toml`](crate::Settings::from_toml). A file over 8 MiB is an error.
pub fn read_settings_file(path: &Path) -> Result<Vec<u8>> {
    read_input(path, &SETTINGS_LIMIT)
}

/// Reads the whole of [`open_input`]. A file over `limit` is rejected by its size, and a pipe once it exceeds `limit`.
pub(crate) fn read_input(path: &Path, limit: &SizeLimit) -> Result<Vec<u8>> {
    let (max_bytes, mut bytes) = (limit.max_mebibytes << 20, Vec::new());
    let file_size = path.metadata().map_or(0, |metadata| metadata.len());
    if file_size <= max_bytes {
        let result = open_input(path).and_then(|input| input.take(max_bytes + 1).read_to_end(&mut bytes));
        result.map_err(|cause| Error::Read { file: path.into(), cause })?;
    }
    if file_size.max(bytes.len() as u64) > max_bytes {
        let (SizeLimit { max_mebibytes, description, next_step }, name) = (limit, path.display());
        return Err(Error::Setting(format!(
            "{name} is larger than {max_mebibytes} MiB, the limit for {description}; check its name, or {next_step}"
        )));
    }
    Ok(bytes)
}
