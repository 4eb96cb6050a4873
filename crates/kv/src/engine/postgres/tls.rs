//! TLS, with the meaning that `sslmode` has in PostgreSQL's own clients: the server's certificate
//! is checked only on request.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::address::Address;
use crate::{Error, Result};

pub(super) fn connector(address: &Address) -> Result<MakeRustlsConnect> {
    #[allow(deprecated, reason = "the other provider is a long C build, for post-quantum ciphers")]
    let provider = Arc::new(crypto::ring::default_provider());
    let unchecked = Arc::new(AnyCertificate(provider.signature_verification_algorithms));
    let builder = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(|error| Error::invalid(format!("can't set up TLS: {error}")))?;
    let builder = match address.verifies {
        true => builder.with_root_certificates(roots(address)?),
        false => builder.dangerous().with_custom_certificate_verifier(unchecked),
    };
    Ok(MakeRustlsConnect::new(builder.with_no_client_auth()))
}

fn roots(address: &Address) -> Result<RootCertStore> {
    let certificates = match &address.root_certificates {
        None => rustls_native_certs::load_native_certs().certs,
        Some(file) => {
            CertificateDer::pem_file_iter(file).and_then(Iterator::collect).map_err(|error| {
                Error::invalid(format!("can't read sslrootcert {}: {error}", file.display()))
            })?
        }
    };
    let mut roots = RootCertStore::empty();
    match roots.add_parsable_certificates(certificates) {
        (0, _) => {
            Err(Error::invalid("found no root certificate; name a PEM file with sslrootcert"))
        }
        _ => Ok(roots),
    }
}

/// Takes any certificate whose key the server holds.
#[derive(Debug)]
struct AnyCertificate(WebPkiSupportedAlgorithms);

impl ServerCertVerifier for AnyCertificate {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}
