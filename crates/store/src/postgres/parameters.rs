//! libpq's connection parameters, by keyword: from the URL, then the service file, then the environment.
//!
//! An error names keywords and never a value, which may be part of a password.

use std::collections::BTreeMap;
use std::path::PathBuf;

use percent_encoding::percent_decode_str;

use super::libpq_files::read_service;

/// Looks up an environment variable. An empty value counts as unset.
pub(super) type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

/// Each keyword, and the variable that supplies its default.
const VARIABLES: &[(&str, &str)] = &[
    ("application_name", "PGAPPNAME"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("dbname", "PGDATABASE"),
    ("gssencmode", "PGGSSENCMODE"),
    ("host", "PGHOST"),
    ("hostaddr", "PGHOSTADDR"),
    ("load_balance_hosts", "PGLOADBALANCEHOSTS"),
    ("options", "PGOPTIONS"),
    ("passfile", "PGPASSFILE"),
    ("password", "PGPASSWORD"),
    ("port", "PGPORT"),
    ("require_auth", "PGREQUIREAUTH"),
    ("requirepeer", "PGREQUIREPEER"),
    ("requiressl", "PGREQUIRESSL"),
    ("ssl_max_protocol_version", "PGSSLMAXPROTOCOLVERSION"),
    ("ssl_min_protocol_version", "PGSSLMINPROTOCOLVERSION"),
    ("sslcert", "PGSSLCERT"),
    ("sslcertmode", "PGSSLCERTMODE"),
    ("sslcrl", "PGSSLCRL"),
    ("sslcrldir", "PGSSLCRLDIR"),
    ("sslkey", "PGSSLKEY"),
    ("sslmode", "PGSSLMODE"),
    ("sslnegotiation", "PGSSLNEGOTIATION"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslsni", "PGSSLSNI"),
    ("target_session_attrs", "PGTARGETSESSIONATTRS"),
    ("user", "PGUSER"),
];

/// Keywords whose feature is not implemented, each with the values that do not require it.
const UNSUPPORTED: &[(&str, &[&str])] = &[
    ("gssencmode", &["disable", "prefer"]),
    ("replication", &["0", "false", "off", "no"]),
    ("require_auth", &[]),
    ("requirepeer", &[]),
    ("sslcertmode", &["allow"]),
    ("sslcompression", &["0"]),
    ("sslcrl", &[]),
    ("sslcrldir", &[]),
    ("sslpassword", &[]),
];

pub(super) const MALFORMED_URL: &str = "it is not a URL such as postgres://user@host:5432/database?sslmode=require, \
                                        or has an unknown parameter; put the password in PGPASSWORD";

pub(super) struct Parameters {
    values: BTreeMap<String, String>,
    home_directory: Option<PathBuf>,
}

impl Parameters {
    pub fn resolve(url: &str, environment: Environment<'_>, home_directory: Option<PathBuf>) -> Result<Self, String> {
        let mut values = parse_url(url).ok_or(MALFORMED_URL)?;
        let mut defaults = match values.remove("service").or_else(|| environment("PGSERVICE")) {
            Some(service) => read_service(&service, environment, home_directory.as_deref())?,
            None => Vec::new(),
        };
        let from_variables = VARIABLES.iter().filter_map(|(key, name)| Some(((*key).to_owned(), environment(name)?)));
        defaults.extend(from_variables);
        for (key, value) in defaults {
            values.entry(key).or_insert(value);
        }
        let mut parameters = Self { values, home_directory };
        if parameters.take("requiressl").is_some_and(|value| value.starts_with('1')) {
            parameters.values.entry("sslmode".into()).or_insert("require".into());
        }
        for (key, harmless_values) in UNSUPPORTED {
            if parameters.take(key).is_some_and(|value| !harmless_values.contains(&value.as_str())) {
                return Err(format!("{} is not supported, and ignoring it would be unsafe; remove it", describe(key)));
            }
        }
        Ok(parameters)
    }

    /// Removes `key`, and returns its value unless that is empty.
    pub fn take(&mut self, key: &str) -> Option<String> {
        self.values.remove(key).filter(|value| !value.is_empty())
    }

    /// The path in `key`, or else `default_path` under the home directory, if that file exists.
    pub fn take_path(&mut self, key: &str, default_path: &str) -> Option<PathBuf> {
        self.take(key).map(PathBuf::from).or_else(|| self.find_home_file(default_path))
    }

    pub fn find_home_file(&self, relative_path: &str) -> Option<PathBuf> {
        Some(self.home_directory.as_ref()?.join(relative_path)).filter(|path| path.exists())
    }

    /// Formats the remaining parameters as a `key='value'` connection string.
    pub fn into_connection_strings(self) -> impl Iterator<Item = (String, String)> {
        self.values.into_iter().filter(|(_, value)| !value.is_empty()).map(|(key, value)| {
            let text = format!("{key}='{}' ", value.replace('\\', r"\\").replace('\'', r"\'"));
            (key, text)
        })
    }
}

/// The message for an unknown `key`, or for an invalid value of a known one.
pub(super) fn describe_invalid(key: &str) -> String {
    match find_variable(key) {
        Some(_) => format!("{} has an invalid or unsupported value; correct or remove it", describe(key)),
        None => MALFORMED_URL.into(),
    }
}

fn describe(key: &str) -> String {
    find_variable(key).map_or_else(|| format!("its {key}"), |variable| format!("its {key} (or {variable})"))
}

fn find_variable(key: &str) -> Option<&'static str> {
    VARIABLES.iter().find(|(known_key, _)| *known_key == key).map(|(_, variable)| *variable)
}

/// Parses `postgres://[user[:password]@][host[:port][,...]][/dbname][?key=value&...]`. The `url` crate cannot, because
/// of the list of hosts, and tokio-postgres reports an omitted port as 5432.
fn parse_url(url: &str) -> Option<BTreeMap<String, String>> {
    let decode = |text: &str| percent_decode_str(text).decode_utf8().ok().map(String::from);
    let rest = url.strip_prefix("postgres://").or_else(|| url.strip_prefix("postgresql://"))?;
    let (base, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (credentials, location) = base.split_once('@').unwrap_or(("", base));
    if location.contains('@') {
        return None;
    }
    let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
    let (authority, database) = location.split_once('/').unwrap_or((location, ""));
    let endpoints = authority.split(',').map(|endpoint| match endpoint.strip_prefix('[') {
        Some(bracketed) => bracketed.split_once("]:").or_else(|| Some((bracketed.strip_suffix(']')?, ""))),
        None => endpoint.split_once(':').or(Some((endpoint, ""))),
    });
    let (hosts, ports): (Vec<_>, Vec<_>) = endpoints.collect::<Option<_>>()?;
    let (hosts, ports) = (hosts.join(","), ports.join(","));
    let ports = if ports.trim_matches(',').is_empty() { "" } else { &ports };

    let mut values = BTreeMap::new();
    let parts = [("user", user), ("password", password), ("host", &hosts), ("port", ports), ("dbname", database)];
    for (key, value) in parts.into_iter().filter(|(_, value)| !value.is_empty()) {
        values.insert(key.to_owned(), decode(value)?);
    }
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        let (key, value) = match pair.split_once('=')? {
            ("ssl", "true") => ("sslmode", "require"),
            ("requiressl", "1") => ("sslmode", "require"),
            pair => pair,
        };
        let is_keyword = |key: &String| key.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_');
        values.insert(decode(key).filter(is_keyword)?, decode(value)?);
    }
    Some(values)
}
