//! What `sslmode` and the other parameters for TLS ask for. They mean what they do to `psql`.
//!
//! Only the default differs: with no `sslmode`, a host that isn't this machine must prove its name.

use std::env;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::ClientConfig;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::certificate::{Roots, Verifier, public_key};
use crate::engine::postgres::address::{Address, Host, SslMode};
use crate::{Error, Result};

/// How one try at a login treats TLS.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Encryption {
    Never,
    IfOffered,
    Always,
}

/// How to secure the connections to one host.
pub(super) struct Policy {
    mode: SslMode,
    pub(super) connector: MakeRustlsConnect,
}

impl Policy {
    pub(super) fn new(address: &Address, host: &Host) -> Result<Self> {
        #[allow(
            deprecated,
            reason = "the other provider is a long C build, for post-quantum ciphers"
        )]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let mode = mode(address, host);
        let verifier = Verifier {
            roots: roots(address, mode)?,
            checks_name: mode == SslMode::VerifyFull,
            algorithms: provider.signature_verification_algorithms,
        };
        let builder = ClientConfig::builder_with_provider(Arc::clone(&provider))
            .with_safe_default_protocol_versions()
            .map_err(|error| Error::invalid(format!("can't set up TLS: {error}")))?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let mut config = match file(&address.client_certificate, "postgresql.crt") {
            Some(certificate) if mode != SslMode::Disable => {
                let identity = identity(address, &certificate, &provider)?;
                builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity)))
            }
            _ => builder.with_no_client_auth(),
        };
        config.alpn_protocols = vec![b"postgresql".to_vec()];
        Ok(Self { mode, connector: MakeRustlsConnect::new(config) })
    }

    pub(super) fn first_try(&self) -> Encryption {
        match self.mode {
            SslMode::Disable | SslMode::Allow => Encryption::Never,
            SslMode::Prefer => Encryption::IfOffered,
            SslMode::Require | SslMode::VerifyCa | SslMode::VerifyFull => Encryption::Always,
        }
    }

    /// Returns what to try after the first try has been denied.
    pub(super) fn second_try(&self, was_encrypted: bool) -> Option<Encryption> {
        match self.mode {
            SslMode::Allow => Some(Encryption::Always),
            SslMode::Prefer if was_encrypted => Some(Encryption::Never),
            _ => None,
        }
    }
}

fn mode(address: &Address, host: &Host) -> SslMode {
    match address.ssl_mode {
        _ if host.is_socket_file() => SslMode::Disable,
        _ if names_system_roots(address) => SslMode::VerifyFull,
        // Anybody can get a public authority's certificate for some name, so only the name counts.
        Some(SslMode::VerifyCa) if root_file(address).is_none() => SslMode::VerifyFull,
        Some(mode) => mode,
        None if host.is_loopback() && address.root_certificates.is_none() => SslMode::Prefer,
        None => SslMode::VerifyFull,
    }
}

/// Returns `None` if any certificate will do.
fn roots(address: &Address, mode: SslMode) -> Result<Option<Roots>> {
    Ok(match (mode, root_file(address)) {
        (SslMode::Disable, _) => None,
        (_, Some(file)) => Some(Roots::private(certificates(&file)?)),
        (SslMode::VerifyFull, None) => Some(Roots::system()),
        (_, None) => None,
    })
}

fn names_system_roots(address: &Address) -> bool {
    address.root_certificates.as_deref() == Some(Path::new("system"))
}

fn root_file(address: &Address) -> Option<PathBuf> {
    file(&address.root_certificates, "root.crt").filter(|_| !names_system_roots(address))
}

fn identity(
    address: &Address,
    certificate: &Path,
    provider: &CryptoProvider,
) -> Result<CertifiedKey> {
    let chain = certificates(certificate)?;
    let key_file = file(&address.client_key, "postgresql.key");
    let key_file = key_file.as_deref().unwrap_or(certificate);
    let unusable = |cause: String| {
        Error::invalid(format!(
            "can't read a private key from {}: {cause}; name it with sslkey, as PEM with no \
             passphrase, which `openssl pkey -in FILE` writes",
            key_file.display()
        ))
    };
    let key = PrivateKeyDer::from_pem_file(key_file).map_err(|it| unusable(it.to_string()))?;
    let key = provider.key_provider.load_private_key(key).map_err(|it| unusable(it.to_string()))?;
    if key.public_key() != chain.first().and_then(|own| public_key(own).ok()) {
        let message = format!("{} is not the key of {}", key_file.display(), certificate.display());
        return Err(Error::invalid(message));
    }
    Ok(CertifiedKey::new(chain, key))
}

fn certificates(file: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let found: Result<Vec<_>, _> = CertificateDer::pem_file_iter(file).and_then(Iterator::collect);
    let cause = match found {
        Ok(certificates) if !certificates.is_empty() => return Ok(certificates),
        Ok(_) => "it has none in PEM form".to_owned(),
        Err(error) => error.to_string(),
    };
    Err(Error::invalid(format!("can't read certificates from {}: {cause}", file.display())))
}

/// Returns the file that was named, or else the one with the usual name if the user has it.
fn file(named: &Option<PathBuf>, usual: &str) -> Option<PathBuf> {
    named.clone().or_else(|| Some(settings_folder()?.join(usual)).filter(|file| file.exists()))
}

pub(super) fn settings_folder() -> Option<PathBuf> {
    if cfg!(windows) {
        Some(PathBuf::from(env::var_os("APPDATA")?).join("postgresql"))
    } else {
        Some(env::home_dir()?.join(".postgresql"))
    }
}
