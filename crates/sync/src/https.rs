//! The HTTP client of a device, and of a server that fetches its keys.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use lodger::{Error, ErrorKind, Result};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use ureq::Agent;
use ureq::http::Uri;
use ureq::tls::{Certificate, RootCerts, TlsConfig};

#[allow(deprecated, reason = "the other provider is a long C build, for post-quantum ciphers")]
pub(crate) fn ciphers() -> Arc<rustls::crypto::CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

/// Whom to trust on the way to a URL.
#[derive(Clone, Default)]
pub(crate) struct Trust {
    /// Certificates in PEM, in place of the system's.
    pub(crate) authority: Option<Vec<u8>>,
    /// Whether another machine may be reached without TLS.
    pub(crate) allows_http: bool,
}

impl Trust {
    /// Returns a client for `url` alone. It follows no redirect, which could carry a JWT elsewhere.
    pub(crate) fn agent(&self, url: &str) -> Result<Agent> {
        let invalid = |cause: &str| Error::new(ErrorKind::InvalidArgument, cause);
        let uri = url
            .parse::<Uri>()
            .ok()
            .filter(|uri| matches!(uri.scheme_str(), Some("http" | "https")));
        let uri = uri.ok_or_else(|| invalid("the URL must be like https://example.com"))?;
        let host = uri.host().unwrap_or_default().trim_matches(['[', ']']);
        let is_local =
            host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback());

        let mut config = Agent::config_builder()
            .http_status_as_error(false)
            .max_redirects(0)
            .timeout_resolve(Some(Duration::from_secs(30)))
            .timeout_connect(Some(Duration::from_secs(30)))
            .timeout_send_request(Some(Duration::from_secs(30)))
            .timeout_recv_response(Some(Duration::from_secs(120)))
            .timeout_global(Some(Duration::from_secs(15 * 60)));
        if is_local {
            config = config.proxy(None);
        }
        if uri.scheme_str() == Some("https") {
            let tls = TlsConfig::builder().unversioned_rustls_crypto_provider(ciphers());
            config = config.tls_config(tls.root_certs(self.roots()?).build());
        } else if !is_local && !self.allows_http {
            return Err(invalid(
                "over http:// anybody on the way could read and change everything; use https://",
            ));
        }
        Ok(config.build().into())
    }

    fn roots(&self) -> Result<RootCerts> {
        let certificates = match &self.authority {
            Some(pem) => CertificateDer::pem_slice_iter(pem).flatten().collect(),
            None => rustls_native_certs::load_native_certs().certs,
        };
        if certificates.is_empty() {
            let message =
                "there is no certificate to trust; name the server's authority in a PEM file";
            return Err(Error::new(ErrorKind::InvalidArgument, message));
        }
        Ok(certificates.iter().map(|der| Certificate::from_der(der).to_owned()).into())
    }
}
