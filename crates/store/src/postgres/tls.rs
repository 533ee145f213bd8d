//! The TLS client for the database, configured by libpq's `ssl*` parameters.

use std::path::Path;
use std::sync::Arc;

use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, SupportedProtocolVersion, version};
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

use super::certificate::{NameCheck, Trust, Verifier};
use super::parameters::{Parameters, describe_invalid};

const SYSTEM_ROOTS: &str = "system";
const PROTOCOL_NAMES: [&str; 4] = ["TLSv1", "TLSv1.1", "TLSv1.2", "TLSv1.3"];

/// Consumes the TLS parameters.
pub(super) fn build_connector(parameters: &mut Parameters) -> Result<(SslMode, MakeRustlsConnect), String> {
    #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but builds and starts faster than aws-lc")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let (mode, trust) = take_mode_and_trust(parameters)?;
    let certificate_path = parameters.take_path("sslcert", ".postgresql/postgresql.crt");
    let key_path = parameters.take_path("sslkey", ".postgresql/postgresql.key");
    let builder = ClientConfig::builder_with_provider(provider.clone())
        .with_protocol_versions(&take_protocol_versions(parameters)?)
        .map_err(|_| "its ssl_min_protocol_version and ssl_max_protocol_version must allow TLSv1.2 or TLSv1.3")?;
    let verifier = Verifier { trust, algorithms: provider.signature_verification_algorithms };
    let builder = builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
    let mut config = match certificate_path.filter(|_| mode != SslMode::Disable) {
        Some(path) => builder.with_client_cert_resolver(load_identity(&path, key_path.as_deref(), &provider)?),
        None => builder.with_no_client_auth(),
    };
    config.enable_sni = parameters.take("sslsni").is_none_or(|value| value == "1");
    config.alpn_protocols = vec![b"postgresql".into()];
    Ok((mode, MakeRustlsConnect::new(config)))
}

/// As in libpq, a file of root certificates turns on verification of the issuer in every mode.
fn take_mode_and_trust(parameters: &mut Parameters) -> Result<(SslMode, Option<Trust>), String> {
    let (mode, roots) = (parameters.take("sslmode"), parameters.take_path("sslrootcert", ".postgresql/root.crt"));
    let has_system_roots = roots.as_deref() == Some(Path::new(SYSTEM_ROOTS));
    let (ssl_mode, must_verify) = match mode.as_deref() {
        Some("disable") => return Ok((SslMode::Disable, None)),
        None | Some("allow" | "prefer") if !has_system_roots => (SslMode::Prefer, false),
        Some("require") if !has_system_roots => (SslMode::Require, false),
        None | Some("allow" | "prefer" | "require" | "verify-ca" | "verify-full") => (SslMode::Require, true),
        _ => return Err("its sslmode is unknown; use disable, prefer, require, verify-ca or verify-full".into()),
    };
    let trust = match roots.filter(|_| !has_system_roots) {
        Some(path) => {
            let name_check = if mode.as_deref() == Some("verify-full") { NameCheck::Required } else { NameCheck::None };
            Trust::new(read_certificates("sslrootcert", &path)?, name_check)
        }
        // Anybody can get a certificate from a public authority, so verifying only the issuer is insufficient.
        None if must_verify => Trust::new(rustls_native_certs::load_native_certs().certs, NameCheck::Required),
        None => return Ok((ssl_mode, None)),
    };
    if let Some(path) = parameters.find_home_file(".postgresql/root.crl") {
        return Err(format!("the revocation list {} is not supported; remove it, or set another HOME", path.display()));
    }
    Ok((ssl_mode, Some(trust.ok_or("there is no usable root certificate; give a PEM file as sslrootcert")?)))
}

fn take_protocol_versions(parameters: &mut Parameters) -> Result<Vec<&'static SupportedProtocolVersion>, String> {
    let mut take_index = |key, default_index| match parameters.take(key) {
        Some(name) => PROTOCOL_NAMES
            .iter()
            .position(|known| known.eq_ignore_ascii_case(&name))
            .ok_or_else(|| describe_invalid(key)),
        None => Ok(default_index),
    };
    let range = take_index("ssl_min_protocol_version", 0)?..=take_index("ssl_max_protocol_version", 3)?;
    let versions = [(3, &version::TLS13), (2, &version::TLS12)];
    Ok(versions.into_iter().filter(|(index, _)| range.contains(index)).map(|(_, version)| version).collect())
}

/// `with_client_auth_cert` would reject an X.509 v1 certificate, which `openssl x509 -req` creates.
fn load_identity(
    certificate_path: &Path,
    key_path: Option<&Path>,
    provider: &CryptoProvider,
) -> Result<Arc<SingleCertAndKey>, String> {
    let chain = read_certificates("sslcert", certificate_path)?;
    let key_path =
        key_path.ok_or_else(|| format!("its sslcert {} has no key; set sslkey", certificate_path.display()))?;
    let key = PrivateKeyDer::from_pem_file(key_path)
        .map_err(|error| error.to_string())
        .and_then(|key| provider.key_provider.load_private_key(key).map_err(|error| error.to_string()))
        .map_err(|cause| {
            format!("its sslkey {} cannot be read ({cause}); give an unencrypted PEM key", key_path.display())
        })?;
    Ok(Arc::new(CertifiedKey::new(chain, key).into()))
}

fn read_certificates(key: &str, path: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    let certificates: Vec<_> = CertificateDer::pem_file_iter(path)
        .and_then(Iterator::collect)
        .map_err(|error| format!("its {key} {} cannot be read ({error}); give a PEM file", path.display()))?;
    if certificates.is_empty() {
        return Err(format!("there is no certificate in its {key} ({}); give a PEM file", path.display()));
    }
    Ok(certificates)
}
