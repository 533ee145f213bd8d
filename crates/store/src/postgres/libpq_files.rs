//! libpq's password file and connection service file.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

/// libpq's own default is set when it is compiled. This is Debian's.
const SYSTEM_DIRECTORY: &str = "/etc/postgresql-common";

/// Returns the parameters of `service` from the user's service file, or else from the system's.
pub(super) fn read_service(
    service: &str,
    environment: &dyn Fn(&str) -> Option<String>,
    home_directory: Option<&Path>,
) -> Result<Vec<(String, String)>, String> {
    let named_file = environment("PGSERVICEFILE").map(PathBuf::from);
    let user_file = named_file.clone().or_else(|| Some(home_directory?.join(".pg_service.conf")));
    let system_directory = PathBuf::from(environment("PGSYSCONFDIR").unwrap_or_else(|| SYSTEM_DIRECTORY.into()));
    for path in user_file.into_iter().chain([system_directory.join("pg_service.conf")]) {
        let text = match fs::read_to_string(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound && named_file.as_ref() != Some(&path) => continue,
            result => {
                result.map_err(|error| format!("the service file {} cannot be read ({error})", path.display()))?
            }
        };
        let section = find_section(&text, service)
            .map_err(|number| format!("line {number} of {} is not keyword=value; correct it", path.display()))?;
        if let Some(parameters) = section {
            return Ok(parameters);
        }
    }
    Err(format!("no service file defines the service {service}; add it to ~/.pg_service.conf, or unset PGSERVICE"))
}

/// The error is the number of an invalid line in the section.
fn find_section(file: &str, service: &str) -> Result<Option<Vec<(String, String)>>, usize> {
    let lines = file.trim_start_matches('\u{feff}').lines().map(str::trim).zip(1..);
    let mut lines = lines.filter(|(line, _)| !line.is_empty() && !line.starts_with('#'));
    let header = format!("[{service}]");
    if !lines.any(|(line, _)| line.starts_with(&header)) {
        return Ok(None);
    }
    let parse_line = |(line, number): (&str, usize)| {
        let (key, value) =
            line.split_once('=').filter(|(key, _)| !key.contains(' ') && *key != "service").ok_or(number)?;
        Ok((key.to_owned(), value.to_owned()))
    };
    lines.take_while(|(line, _)| !line.starts_with('[')).map(parse_line).collect::<Result<_, _>>().map(Some)
}

/// Returns the password of the first `host:port:database:user:password` line that matches `identity`. `*` matches
/// anything, and `\` escapes.
pub(super) fn find_password(file: &str, identity: &[String; 4]) -> Option<String> {
    file.trim_start_matches('\u{feff}').lines().find_map(|line| {
        let mut characters = line.chars();
        let mut read_field = || {
            let mut text = String::new();
            while let Some(character) = characters.next().filter(|character| *character != ':') {
                text.extend(if character == '\\' { characters.next() } else { Some(character) });
            }
            text
        };
        identity.iter().all(|part| [part, "*"].contains(&read_field().as_str())).then(read_field)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_matching_line_gives_the_password() {
        let assert_password = |file: &str, expected: Option<&str>| {
            let identity = ["db", "5432", "crawls", "ann"].map(str::to_owned);
            assert_eq!(find_password(file, &identity).as_deref(), expected, "{file}");
        };
        assert_password("db:5432:crawls:ann:one\n*:*:*:*:two", Some("one"));
        assert_password("# db:5432:crawls:ann:one\r\n\r\ndb:*:*:bob:two\r\n*:*:*:ann:three\r\n", Some("three"));
        assert_password(r"db:*:*:*:a\:b\\c", Some(r"a:b\c"));
        assert_password("db:5433:*:*:one", None);
    }
}
