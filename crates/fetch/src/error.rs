//! Setup errors, and the conversion of reqwest's errors.

use std::error::Error;
use std::io;
use std::path::PathBuf;

use mannerly_core::model::fetch_error::FetchError;
use rustls::{AlertDescription, CertificateError};

/// Why a fetcher cannot be created.
#[derive(Debug, thiserror::Error)]
pub enum SetupError {
    /// A setting or an environment variable is invalid.
    #[error("{0}")]
    Setting(String),
    /// A line of the cookie file is invalid.
    #[error("{file}, line {line}: {message}")]
    Line { file: PathBuf, line: usize, message: String },
    #[error("cannot read {file}: {cause}")]
    Read { file: PathBuf, cause: io::Error },
    /// The runtime or the TLS configuration cannot be created.
    #[error("{0}")]
    System(String),
}

impl SetupError {
    pub(crate) fn from_system(cause: impl ToString) -> Self {
        Self::System(cause.to_string())
    }
}

pub(crate) fn convert_client_error(error: reqwest::Error) -> FetchError {
    // Only the root cause is kept: the outer errors contain the request URL, or the proxy URL with its password.
    let error = error.without_url();
    let cause = find_root_cause(&error);
    if let Some(tls_error) = cause.downcast_ref().filter(|_| error.is_connect()) {
        FetchError::Tls(format!("{cause}{}", get_tls_remedy(tls_error)))
    } else if error.is_connect() && error.is_timeout() {
        FetchError::Connect("timed out (the limit is half of --timeout)".into())
    } else if error.is_connect() {
        FetchError::Connect(cause.to_string())
    } else if error.is_builder() {
        FetchError::InvalidRequest(cause.to_string())
    } else {
        FetchError::InvalidResponse(cause.to_string())
    }
}

/// Whether an HTTP/2 server refused the request with `HTTP_1_1_REQUIRED` (RFC 9113, section 7).
pub(crate) fn requires_http1(error: &reqwest::Error) -> bool {
    find_root_cause(error).downcast_ref().and_then(h2::Error::reason) == Some(h2::Reason::HTTP_1_1_REQUIRED)
}

/// Returns the next step after a failure that another attempt would repeat.
fn get_tls_remedy(error: &rustls::Error) -> &'static str {
    use AlertDescription::{HandshakeFailure, InsufficientSecurity, ProtocolVersion};
    match error {
        rustls::Error::InvalidCertificate(error) => match error {
            CertificateError::UnknownIssuer => {
                "; the server omits an intermediate certificate or has a private authority: add that certificate to \
                 the file that SSL_CERT_FILE names, or ask the owner to send the full chain"
            }
            CertificateError::ExpiredContext { .. } | CertificateError::NotValidYetContext { .. } => {
                "; check this machine's clock, or ask the owner to renew the certificate"
            }
            CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. } => {
                "; use a host name that the certificate lists"
            }
            _ => {
                "; the server needs a certificate from an authority, with an RSA key of 2,048 to 8,192 bits, a P-256, \
                 P-384 or Ed25519 key, and a SHA-2 signature"
            }
        },
        rustls::Error::PeerIncompatible(_)
        | rustls::Error::AlertReceived(HandshakeFailure | InsufficientSecurity | ProtocolVersion) => {
            "; the server must offer TLS 1.2 or 1.3 with ECDHE and AES-GCM or ChaCha20, have an RSA, P-256, P-384 or \
             Ed25519 key, and need no client certificate: ask the owner, or use the site's http URL"
        }
        rustls::Error::InvalidMessage(_) => "; the port may not serve TLS: try the http URL",
        _ => "",
    }
}

fn find_root_cause<'a>(error: &'a (dyn Error + 'static)) -> &'a (dyn Error + 'static) {
    // An I/O error's `source` skips the error that it wraps.
    let wrapped = error.downcast_ref::<io::Error>().and_then(|error| error.get_ref()).map(|inner| inner as &dyn Error);
    wrapped.or(error.source()).map_or(error, find_root_cause)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn permanent_tls_errors_have_a_remedy() {
        assert!(get_tls_remedy(&CertificateError::UnknownIssuer.into()).contains("SSL_CERT_FILE"));
        assert!(get_tls_remedy(&CertificateError::BadSignature.into()).contains("2,048"));
        assert!(get_tls_remedy(&rustls::Error::AlertReceived(AlertDescription::HandshakeFailure)).contains("ECDHE"));
    }
}
