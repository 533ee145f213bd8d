//! A throwaway certificate authority, made anew by each test process.

use std::net::{IpAddr, Ipv4Addr};
use std::sync::{Arc, LazyLock};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::ServerConfig;

static AUTHORITY: LazyLock<CertifiedIssuer<KeyPair>> = LazyLock::new(|| {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.distinguished_name.push(DnType::CommonName, "Mannerly test authority");
    CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
});

/// The one root that the crawler under test is given.
pub(crate) fn authority_pem() -> String {
    AUTHORITY.pem()
}

/// What an HTTPS site presents.
#[derive(Clone, Copy, Debug)]
pub enum Certificate {
    /// Signed by the authority that the crawler trusts.
    Valid,
    /// Signed by that authority, but out of date.
    Expired,
    /// Signed by nobody else.
    SelfSigned,
}

impl Certificate {
    pub(crate) fn issue(self, address: IpAddr) -> (rcgen::Certificate, KeyPair) {
        let key = KeyPair::generate().unwrap();
        let mut params = CertificateParams::new([address.to_string()]).unwrap();
        if let Self::Expired = self {
            params.not_after = rcgen::date_time_ymd(2001, 1, 1);
        }
        let certificate = match self {
            Self::Valid | Self::Expired => params.signed_by(&key, &AUTHORITY),
            Self::SelfSigned => params.self_signed(&key),
        };
        (certificate.unwrap(), key)
    }

    pub(crate) fn server_config(self, address: Ipv4Addr) -> Arc<ServerConfig> {
        let (certificate, key) = self.issue(address.into());
        #[expect(deprecated, reason = "ring lacks post-quantum key exchange, which a loopback site does not need")]
        let provider = rustls::crypto::ring::default_provider();
        let mut config = ServerConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![certificate.into()], key.into())
            .unwrap();
        config.alpn_protocols = vec![b"h2".to_vec()];
        Arc::new(config)
    }
}
