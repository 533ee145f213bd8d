//! Verifies the database's certificate.
//!
//! The recipes in PostgreSQL's manual create certificates that libpq accepts and webpki rejects: X.509 v1 ones, ones
//! that are their own authority, and ones that name the host only in the common name. Those cases are verified here.

use std::net::IpAddr;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls13_signature_with_raw_key};
use rustls::pki_types::{CertificateDer, ServerName, SignatureVerificationAlgorithm, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use x509_cert::der::oid::db::rfc4519::COMMON_NAME;
use x509_cert::der::{Any, Decode, Encode};
use x509_cert::ext::pkix::name::GeneralName;
use x509_cert::ext::pkix::{BasicConstraints, NameConstraints, SubjectAltName};
use x509_cert::{Certificate, TbsCertificate, Version};

type Algorithms<'a> = &'a [&'static dyn SignatureVerificationAlgorithm];

#[derive(Debug, PartialEq, Eq)]
pub(super) enum NameCheck {
    None,
    Required,
}

/// The root certificates, and whether the server's certificate must also name the host.
#[derive(Debug)]
pub(super) struct Trust {
    roots: Vec<Certificate>,
    anchors: RootCertStore,
    name_check: NameCheck,
}

impl Trust {
    /// Returns `None` if none of `certificates` can be parsed.
    pub fn new(certificates: Vec<CertificateDer<'static>>, name_check: NameCheck) -> Option<Self> {
        let roots = certificates.iter().filter_map(|root| parse_certificate(root).ok()).collect();
        let mut anchors = RootCertStore::empty();
        anchors.add_parsable_certificates(certificates);
        (!anchors.is_empty()).then_some(Self { roots, anchors, name_check })
    }

    fn verify_issuer(
        &self,
        encoded: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        now: UnixTime,
        algorithms: Algorithms<'_>,
    ) -> Result<(), Error> {
        let certificate = parse_certificate(encoded)?;
        if self.roots.contains(&certificate) {
            return verify_validity(&certificate, now);
        } else if certificate.tbs_certificate.version == Version::V3 {
            let parsed = ParsedCertificate::try_from(encoded)?;
            return verify_server_cert_signed_by_trust_anchor(&parsed, &self.anchors, chain, now, algorithms);
        }
        // A v1 certificate has no extensions to check. It must be signed by a root directly.
        let content = certificate.tbs_certificate.to_der().map_err(|_| CertificateError::BadEncoding)?;
        let is_issuer = |root: &&Certificate| {
            let fields = &root.tbs_certificate;
            fields.subject == certificate.tbs_certificate.issuer
                && is_unconstrained(fields)
                && fields.get::<BasicConstraints>().is_ok_and(|found| found.is_none_or(|(_, basic)| basic.ca))
                && is_signed_by(fields, &content, certificate.signature.raw_bytes(), algorithms)
        };
        verify_validity(self.roots.iter().find(is_issuer).ok_or(CertificateError::UnknownIssuer)?, now)?;
        verify_validity(&certificate, now)
    }

    /// As in libpq, the common name counts unless a `subjectAltName` has the type of `host`.
    fn verify_name(
        &self,
        encoded: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        host: &ServerName<'_>,
    ) -> Result<(), Error> {
        let fields = parse_certificate(encoded)?.tbs_certificate;
        let has_type_of_host = |name: &GeneralName| match host {
            ServerName::DnsName(_) => matches!(name, GeneralName::DnsName(_)),
            _ => matches!(name, GeneralName::IpAddress(_)),
        };
        let alternative_names = fields.get::<SubjectAltName>().map_err(|_| CertificateError::BadEncoding)?;
        // webpki applies name constraints only to a `subjectAltName`, so the common name could evade them.
        let is_unconstrained_issuer =
            |issuer| parse_certificate(issuer).is_ok_and(|issuer| is_unconstrained(&issuer.tbs_certificate));
        let has_constraints = self.anchors.roots.iter().any(|root| root.name_constraints.is_some())
            || !chain.iter().all(is_unconstrained_issuer);
        if has_constraints || alternative_names.is_some_and(|(_, names)| names.0.iter().any(has_type_of_host)) {
            return verify_server_name(&ParsedCertificate::try_from(encoded)?, host);
        }
        let mut attributes = fields.subject.0.iter().flat_map(|component| component.0.iter());
        let common_name = attributes.find(|attribute| attribute.oid == COMMON_NAME);
        let common_name = common_name.map(|name| String::from_utf8_lossy(name.value.value())).unwrap_or_default();
        if matches_host(&common_name, &host.to_str()) {
            return Ok(());
        }
        let presented = vec![format!("CN={common_name}")];
        Err(CertificateError::NotValidForNameContext { expected: host.to_owned(), presented }.into())
    }
}

/// Without `trust` it accepts any certificate. The server must still prove that it has the certificate's key.
#[derive(Debug)]
pub(super) struct Verifier {
    pub trust: Option<Trust>,
    pub algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if let Some(trust) = &self.trust {
            trust.verify_issuer(certificate, chain, now, self.algorithms.all)?;
            if trust.name_check == NameCheck::Required {
                trust.verify_name(certificate, chain, host)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let signer = parse_certificate(certificate)?.tbs_certificate;
        let is_valid = self.algorithms.mapping.iter().any(|(scheme, algorithms)| {
            *scheme == signature.scheme && is_signed_by(&signer, message, signature.signature(), algorithms)
        });
        is_valid.then(HandshakeSignatureValid::assertion).ok_or(CertificateError::BadSignature.into())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let key = parse_certificate(certificate)?.tbs_certificate.subject_public_key_info;
        let key = key.to_der().map_err(|_| CertificateError::BadEncoding)?;
        verify_tls13_signature_with_raw_key(message, &key.into(), signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

fn parse_certificate(encoded: &CertificateDer<'_>) -> Result<Certificate, Error> {
    Certificate::from_der(encoded).map_err(|_| CertificateError::BadEncoding.into())
}

fn is_unconstrained(issuer: &TbsCertificate) -> bool {
    matches!(issuer.get::<NameConstraints>(), Ok(None))
}

fn is_signed_by(signer: &TbsCertificate, message: &[u8], signature: &[u8], algorithms: Algorithms<'_>) -> bool {
    let key = &signer.subject_public_key_info;
    Any::encode_from(&key.algorithm).is_ok_and(|key_algorithm| {
        algorithms.iter().any(|algorithm| {
            algorithm.public_key_alg_id().as_ref() == key_algorithm.value()
                && algorithm.verify_signature(key.subject_public_key.raw_bytes(), message, signature).is_ok()
        })
    })
}

fn verify_validity(certificate: &Certificate, now: UnixTime) -> Result<(), Error> {
    let validity = certificate.tbs_certificate.validity;
    if now.as_secs() < validity.not_before.to_unix_duration().as_secs() {
        Err(CertificateError::NotValidYet.into())
    } else if now.as_secs() > validity.not_after.to_unix_duration().as_secs() {
        Err(CertificateError::Expired.into())
    } else {
        Ok(())
    }
}

/// A leading `*.` in `pattern` matches one label of a DNS name.
fn matches_host(pattern: &str, host: &str) -> bool {
    match (pattern.strip_prefix("*."), host.split_once('.')) {
        (Some(suffix), Some((_, parent))) => host.parse::<IpAddr>().is_err() && suffix.eq_ignore_ascii_case(parent),
        _ => pattern.eq_ignore_ascii_case(host),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wildcard_matches_exactly_one_label() {
        let hosts = ["db.shop.test", "DB.Shop.test", "shop.test", "a.db.shop.test"];
        assert_eq!(hosts.map(|host| matches_host("*.shop.test", host)), [true, true, false, false]);
        assert!(!matches_host("*.0.0.1", "127.0.0.1") && !matches_host("", "db"));
    }
}
