//! The servers that a `postgres://` URL names, and how to connect to each.

use std::path::PathBuf;
use std::time::Duration;
use std::{env, fmt, fs};

use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::libpq_files::find_password;
use super::parameters::{Environment, MALFORMED_URL, Parameters, describe_invalid};
use super::tls;
use crate::StoreError;

const DEFAULT_PORT: u16 = 5432;
/// The default of `connect_timeout`, and the time after which an established connection to a dead peer fails.
pub(super) const CONNECTION_TIMEOUT: Duration = Duration::from_secs(10);

/// A database's connection parameters. `Display` and `Debug` omit the password.
#[derive(Clone)]
pub struct Address {
    /// One for each host, in the order in which they are tried. Never empty.
    pub(super) servers: Vec<Config>,
    pub(super) tls: MakeRustlsConnect,
}

impl Address {
    /// Parses a `postgres://` URL. libpq's environment variables and files supply what it omits.
    pub fn parse(url: &str) -> crate::Result<Self> {
        let environment = |name: &str| env::var(name).ok().filter(|value| !value.is_empty());
        Self::resolve(url, &environment, env::home_dir()).map_err(StoreError::Address)
    }

    fn resolve(url: &str, environment: Environment<'_>, home_directory: Option<PathBuf>) -> Result<Self, String> {
        let mut parameters = Parameters::resolve(url, environment, home_directory)?;
        let endpoints = take_endpoints(&mut parameters)?;
        let (ssl_mode, tls) = tls::build_connector(&mut parameters)?;
        let password_file = parameters.take_path("passfile", ".pgpass").and_then(|path| fs::read_to_string(path).ok());
        let shared_config = build_shared_config(parameters)?;
        let build_server = |endpoint: Endpoint| {
            let mut server = shared_config.clone();
            // As in libpq, sslmode does not apply to a Unix socket.
            let is_unix_socket = endpoint.host.starts_with('/') && endpoint.ip.is_none();
            server.host(endpoint.host).port(endpoint.port);
            server.ssl_mode(if is_unix_socket { SslMode::Disable } else { ssl_mode });
            if let Some(ip) = endpoint.ip {
                server.hostaddr(ip);
            }
            if server.get_password().is_none()
                && let Some(file) = &password_file
                && let Some(password) = find_password(file, &get_identity_fields(&server))
            {
                server.password(password);
            }
            server
        };
        Ok(Self { servers: endpoints.into_iter().map(build_server).collect(), tls })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [host, port, database, user] = self.servers.first().map(get_identity_fields).unwrap_or_default();
        let host = if host.contains(':') { format!("[{host}]") } else { host };
        write!(f, "postgres://{user}@{host}:{port}/{database}")
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

struct Endpoint {
    host: String,
    ip: Option<std::net::IpAddr>,
    port: u16,
}

/// Combines the comma-separated lists `host`, `hostaddr` and `port`. A single port applies to every host.
fn take_endpoints(parameters: &mut Parameters) -> Result<Vec<Endpoint>, String> {
    let [hosts, ips, ports] = ["host", "hostaddr", "port"].map(|key| {
        parameters.take(key).map_or_else(Vec::new, |list| list.split(',').map(|item| item.trim().to_owned()).collect())
    });
    let count = hosts.len().max(ips.len()).max(1);
    if ![0, count].contains(&hosts.len()) || ![0, count].contains(&ips.len()) || ![0, 1, count].contains(&ports.len()) {
        return Err("its host, hostaddr and port lists differ in length; give one value for each host".into());
    }
    let get_item =
        |list: &[String], index: usize| list.get(index).or(list.first()).filter(|item| !item.is_empty()).cloned();
    let build_endpoint = |index| {
        let (ip, port) = (get_item(&ips, index), get_item(&ports, index));
        Ok(Endpoint {
            // TLS requires a server name.
            host: get_item(&hosts, index).or(ip.clone()).unwrap_or_else(|| "localhost".into()),
            ip: ip.map(|ip| ip.parse()).transpose().map_err(|_| describe_invalid("hostaddr"))?,
            port: port.map_or(Ok(DEFAULT_PORT), |port| port.parse()).map_err(|_| describe_invalid("port"))?,
        })
    };
    (0..count).map(build_endpoint).collect()
}

/// Applies the parameters that tokio-postgres implements, and rejects all others.
fn build_shared_config(mut parameters: Parameters) -> Result<Config, String> {
    let user = parameters.take("user").or_else(|| whoami::username().ok()).ok_or("it specifies no user; set PGUSER")?;
    let database = parameters.take("dbname").unwrap_or_else(|| user.clone());
    let fallback_name = parameters.take("fallback_application_name");
    let application_name = parameters.take("application_name").or(fallback_name).unwrap_or_else(|| "mannerly".into());
    let mut connection_string = String::new();
    for (key, text) in parameters.into_connection_strings() {
        // The parser's own message may quote part of a password.
        text.parse::<Config>().map_err(|_| describe_invalid(&key))?;
        connection_string += &text;
    }
    let mut config: Config = connection_string.parse().map_err(|_| MALFORMED_URL)?;
    config
        .user(user)
        .dbname(database)
        .application_name(application_name)
        .keepalives_idle(CONNECTION_TIMEOUT / 2)
        .keepalives_interval(Duration::from_secs(1))
        .tcp_user_timeout(CONNECTION_TIMEOUT);
    Ok(config)
}

/// Host, port, database and user, in the password file's order.
fn get_identity_fields(server: &Config) -> [String; 4] {
    let host = match server.get_hosts().first() {
        Some(Host::Tcp(name)) => name.as_str(),
        _ => "localhost",
    };
    let port = server.get_ports().first().unwrap_or(&DEFAULT_PORT).to_string();
    [host, &port, server.get_dbname().unwrap_or_default(), server.get_user().unwrap_or_default()].map(str::to_owned)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `variables` holds `NAME=value` pairs, separated by spaces.
    fn resolve_address(url: &str, variables: &str) -> Result<Address, String> {
        let home = tempfile::tempdir().unwrap();
        let services = "\u{feff}# Crawls\r\n[shop]\r\nhost=service-db\r\nport=7000\r\n\r\n[broken]\r\nhost = db\r\n";
        fs::write(home.path().join(".pg_service.conf"), services).unwrap();
        fs::write(home.path().join(".pgpass"), "one:*:*:*:first\ntwo:*:*:*:second").unwrap();
        let environment = |name: &str| {
            variables.split(' ').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('=')).map(str::to_owned)
        };
        Address::resolve(url, &environment, Some(home.path().into()))
    }

    #[test]
    fn the_url_overrides_the_service_which_overrides_the_environment() {
        for (url, variables, expected) in [
            ("postgres://ann@db/crawls", "PGPORT=6000", "ann@db:6000/crawls"),
            ("postgres://ann@db:5432/crawls", "PGPORT=6000", "ann@db:5432/crawls"),
            ("postgres://ann@db:1/crawls?port=2&host=other", "", "ann@other:2/crawls"),
            ("postgresql://a%40b@[::1]", "PGPORT=6000", "a@b@[::1]:6000/a@b"),
            ("postgres://:6001", "PGHOST=db PGUSER=bob PGDATABASE=shops", "bob@db:6001/shops"),
            ("postgres://ann@", "PGHOSTADDR=192.0.2.1", "ann@192.0.2.1:5432/ann"),
            ("postgres://ann@", "PGSERVICE=shop PGHOST=db PGPORT=6000", "ann@service-db:7000/ann"),
            ("postgres://ann@db?service=shop", "PGSERVICE=broken PGGSSENCMODE=disable", "ann@db:7000/ann"),
        ] {
            assert_eq!(resolve_address(url, variables).unwrap().to_string(), format!("postgres://{expected}"));
        }
    }

    #[test]
    fn an_unsupported_or_invalid_parameter_is_rejected() {
        for (variables, expected) in [
            ("PGSERVICE=missing", "defines the service missing"),
            ("PGSERVICE=broken", "line 7 of"),
            ("PGSERVICE=shop PGSERVICEFILE=missing.conf", "missing.conf cannot be read"),
            ("PGPORT=high", "PGPORT"),
            ("PGPORT=1,2", "differ in length"),
            ("PGGSSENCMODE=require", "PGGSSENCMODE"),
            ("PGREQUIREAUTH=scram-sha-256", "PGREQUIREAUTH"),
            ("PGREQUIREPEER=postgres", "PGREQUIREPEER"),
            ("PGSSLCRL=root.crl", "PGSSLCRL"),
            ("PGSSLMAXPROTOCOLVERSION=TLSv1.1", "TLSv1.2"),
            ("PGTARGETSESSIONATTRS=standby", "PGTARGETSESSIONATTRS"),
        ] {
            let message = resolve_address("postgres://ann@db/crawls", variables).unwrap_err();
            assert!(message.contains(expected), "{variables}: {message}");
        }
    }

    #[test]
    fn each_host_has_its_own_password_and_tls_mode() {
        let servers = resolve_address("postgres://ann@one,two:6000,%2Frun/crawls", "PGREQUIRESSL=1").unwrap().servers;
        let actual: Vec<_> = servers
            .iter()
            .map(|server| (server.get_ports()[0], server.get_password(), server.get_ssl_mode()))
            .collect();
        let expected = [
            (5432, Some(&b"first"[..]), SslMode::Require),
            (6000, Some(&b"second"[..]), SslMode::Require),
            (5432, None, SslMode::Disable),
        ];
        assert_eq!(actual, expected);
    }

    #[test]
    fn a_password_is_never_formatted() {
        for url in [
            "postgres://ann:sesame@db/crawls",
            "postgres://ann@db/crawls?password=sesame",
            "postgres://ann:open@sesame@db/crawls",
            "postgres://ann:open@x/sesame@db/crawls",
            "postgres://ann:open?sesame=1@db/crawls",
            "postgres://ann:sesame@db:port/crawls",
        ] {
            let formatted = format!("{:?}", Address::parse(url));
            assert!(!formatted.contains("sesame"), "{formatted}");
        }
    }
}
