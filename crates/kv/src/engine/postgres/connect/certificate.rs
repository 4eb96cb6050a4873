//! Checks a server's certificate.
//!
//! `webpki` does that by the rules of the web, which refuse what PostgreSQL's manual teaches to
//! make. So with roots that the user has supplied, three more things pass:
//!
//! - a certificate that is itself one of the roots;
//! - one of version 1, if a root has signed it directly;
//! - a host named in the common name, if there is no alternative name and no constraint on names.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls13_signature_with_raw_key};
use rustls::pki_types::{
    CertificateDer, ServerName, SignatureVerificationAlgorithm, SubjectPublicKeyInfoDer, UnixTime,
};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, OtherError, RootCertStore, SignatureScheme};
use x509_cert::der::oid::db::rfc4519::COMMON_NAME;
use x509_cert::der::{self, Decode, Encode, EncodeValue};
use x509_cert::ext::pkix::name::GeneralName;
use x509_cert::ext::pkix::{KeyUsage, NameConstraints, SubjectAltName};
use x509_cert::{Certificate, Version};

type Result<T> = std::result::Result<T, rustls::Error>;

#[derive(Debug)]
pub(super) struct Verifier {
    /// With none, any certificate passes whose key the server holds.
    pub(super) roots: Option<Roots>,
    pub(super) checks_name: bool,
    pub(super) algorithms: WebPkiSupportedAlgorithms,
}

#[derive(Debug)]
pub(super) struct Roots {
    store: RootCertStore,
    /// The same ones, if the user has supplied them.
    private: Vec<Certificate>,
}

impl Roots {
    pub(super) fn system() -> Self {
        let mut store = RootCertStore::empty();
        store.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        Self { store, private: Vec::new() }
    }

    pub(super) fn private(certificates: Vec<CertificateDer<'static>>) -> Self {
        let private = certificates.iter().flat_map(|root| Certificate::from_der(root)).collect();
        let mut store = RootCertStore::empty();
        store.add_parsable_certificates(certificates);
        Self { store, private }
    }

    /// Returns whether `leaf` is a root, or is of version 1 and signed by one.
    fn vouch_for(&self, leaf: &Certificate, algorithms: &WebPkiSupportedAlgorithms) -> bool {
        let is_issuer = |root: &Certificate| {
            root.tbs_certificate.subject == leaf.tbs_certificate.issuer
                && !constrains_names(root)
                && has_signed(root, leaf, algorithms).unwrap_or(false)
        };
        let is_version_1 = leaf.tbs_certificate.version == Version::V1;
        self.private.contains(leaf) || (is_version_1 && self.private.iter().any(is_issuer))
    }

    /// `webpki` applies constraints to alternative names only.
    fn allow_common_name(&self, intermediates: &[CertificateDer<'_>]) -> bool {
        let is_free = |it: &CertificateDer<'_>| {
            Certificate::from_der(it).is_ok_and(|it| !constrains_names(&it))
        };
        !self.private.is_empty()
            && !self.private.iter().any(constrains_names)
            && intermediates.iter().all(is_free)
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        encoded: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified> {
        let Some(roots) = &self.roots else { return Ok(ServerCertVerified::assertion()) };
        let leaf = Certificate::from_der(encoded).ok();
        match &leaf {
            Some(leaf) if roots.vouch_for(leaf, &self.algorithms) => check_dates(leaf, now)?,
            Some(leaf) if leaf.tbs_certificate.version == Version::V1 => return Err(too_old()),
            _ => verify_server_cert_signed_by_trust_anchor(
                &encoded.try_into()?,
                &roots.store,
                &Vec::from_iter(intermediates.iter().filter(|it| may_sign(it)).cloned()),
                now,
                self.algorithms.all,
            )?,
        }
        if self.checks_name {
            let leaf = leaf.filter(|_| roots.allow_common_name(intermediates));
            match leaf.and_then(|leaf| common_name(&leaf, host)) {
                Some(name) => check_name(name, host)?,
                None => verify_server_name(&encoded.try_into()?, host)?,
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid> {
        let schemes = self.algorithms.mapping.iter().filter(|(scheme, _)| *scheme == signed.scheme);
        let algorithms = schemes.flat_map(|(_, algorithms)| *algorithms);
        if is_signature(&public_key(certificate)?, algorithms, message, signed.signature()) {
            Ok(HandshakeSignatureValid::assertion())
        } else {
            Err(CertificateError::BadSignature.into())
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid> {
        let key = public_key(certificate)?;
        verify_tls13_signature_with_raw_key(message, &key, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

/// Takes a certificate of any version.
pub(super) fn public_key(encoded: &CertificateDer<'_>) -> Result<SubjectPublicKeyInfoDer<'static>> {
    ParsedCertificate::try_from(encoded).map(|it| it.subject_public_key_info()).or_else(|error| {
        Certificate::from_der(encoded).and_then(|it| key_of(&it)).map_err(|_| error)
    })
}

/// Says what is wrong, and what to change.
pub(super) fn explain(error: &rustls::Error) -> String {
    use CertificateError::{BadSignature, NotValidForName, NotValidForNameContext, UnknownIssuer};
    let rustls::Error::InvalidCertificate(fault) = error else {
        return format!("TLS failed: {error}");
    };
    let trust =
        "name the PEM file of its authority, or of the certificate itself, with sslrootcert";
    match fault {
        UnknownIssuer | BadSignature => {
            format!("its certificate is from no authority that is trusted here; {trust}")
        }
        NotValidForName | NotValidForNameContext { .. } => format!(
            "{fault}; use a name in its subjectAltName, or sslmode=verify-ca with sslrootcert"
        ),
        CertificateError::Other(cause) => format!("its certificate fails: {cause}; {trust}"),
        _ => format!("its certificate fails: {fault}"),
    }
}

fn too_old() -> rustls::Error {
    let cause = std::io::Error::other(
        "it has version 1 and no subjectAltName, and its direct issuer isn't among the roots",
    );
    CertificateError::Other(OtherError(Arc::new(cause))).into()
}

fn key_of(certificate: &Certificate) -> der::Result<SubjectPublicKeyInfoDer<'static>> {
    certificate.tbs_certificate.subject_public_key_info.to_der().map(Into::into)
}

fn constrains_names(authority: &Certificate) -> bool {
    authority.tbs_certificate.filter::<NameConstraints>().next().is_some()
}

/// `webpki` doesn't look at the usage of an authority's key.
fn may_sign(authority: &CertificateDer<'_>) -> bool {
    let usage =
        Certificate::from_der(authority).and_then(|it| it.tbs_certificate.get::<KeyUsage>());
    usage.ok().flatten().is_none_or(|(_, usage)| usage.key_cert_sign())
}

fn has_signed(
    issuer: &Certificate,
    leaf: &Certificate,
    algorithms: &WebPkiSupportedAlgorithms,
) -> der::Result<bool> {
    let mut named = Vec::new();
    leaf.tbs_certificate.signature.encode_value(&mut named)?;
    let algorithms = algorithms.all.iter().filter(|it| *it.signature_alg_id() == *named);
    let message = leaf.tbs_certificate.to_der()?;
    Ok(is_signature(&key_of(issuer)?, algorithms, &message, leaf.signature.raw_bytes()))
}

fn is_signature<'a>(
    key: &SubjectPublicKeyInfoDer<'_>,
    mut algorithms: impl Iterator<Item = &'a &'a dyn SignatureVerificationAlgorithm>,
    message: &[u8],
    signature: &[u8],
) -> bool {
    webpki::RawPublicKeyEntity::try_from(key).is_ok_and(|key| {
        algorithms.any(|algorithm| key.verify_signature(*algorithm, message, signature).is_ok())
    })
}

fn check_dates(certificate: &Certificate, time: UnixTime) -> Result<()> {
    let validity = certificate.tbs_certificate.validity;
    let [not_before, not_after] = [validity.not_before, validity.not_after]
        .map(|date| UnixTime::since_unix_epoch(date.to_unix_duration()));
    if time > not_after {
        return Err(CertificateError::ExpiredContext { time, not_after }.into());
    }
    if time < not_before {
        return Err(CertificateError::NotValidYetContext { time, not_before }.into());
    }
    Ok(())
}

/// Returns the common name, unless there is an alternative name of the same kind as `host`.
fn common_name(leaf: &Certificate, host: &ServerName<'_>) -> Option<String> {
    let alternatives = leaf.tbs_certificate.get::<SubjectAltName>().ok()?;
    let is_alike = |name: &GeneralName| match host {
        ServerName::IpAddress(_) => matches!(name, GeneralName::IpAddress(_)),
        _ => matches!(name, GeneralName::DnsName(_)),
    };
    if alternatives.is_some_and(|(_, names)| names.0.iter().any(is_alike)) {
        return None;
    }
    let mut attributes = leaf.tbs_certificate.subject.0.iter().flat_map(|set| set.0.iter());
    let name = attributes.find(|attribute| attribute.oid == COMMON_NAME)?;
    String::from_utf8(name.value.value().to_vec()).ok()
}

/// A star at the start of `name` stands for one label.
fn check_name(name: String, host: &ServerName<'_>) -> Result<()> {
    let wanted = host.to_str();
    let is_match = match (name.strip_prefix("*."), wanted.split_once('.')) {
        (Some(domain), Some((_, rest))) => domain.eq_ignore_ascii_case(rest),
        _ => name.eq_ignore_ascii_case(&wanted),
    };
    if is_match {
        return Ok(());
    }
    let presented = vec![name.escape_debug().to_string()];
    Err(CertificateError::NotValidForNameContext { expected: host.to_owned(), presented }.into())
}
