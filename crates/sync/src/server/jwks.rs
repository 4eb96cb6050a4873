//! An identity provider's public keys, which it changes now and then.

use std::time::{Duration, Instant};

use jsonwebtoken::jwk::{AlgorithmParameters, Jwk, PublicKeyUse};
use jsonwebtoken::{Algorithm, DecodingKey, Header};
use lodger::{Error, ErrorKind, Result};
use parking_lot::{Mutex, RwLock};
use serde_json::Value;
use ureq::Agent;

use super::auth::denied;
use crate::https::Trust;

/// So that a key which has been withdrawn stops working.
const LONGEST_KEPT: Duration = Duration::from_secs(600);

/// So that JWTs with made-up keys can't flood the provider.
const SHORTEST_KEPT: Duration = Duration::from_secs(5);

const SET_BYTES: u64 = 1 << 20;

pub(super) struct Jwks {
    location: String,
    /// `None` for a file.
    agent: Option<Agent>,
    keys: RwLock<Vec<Jwk>>,
    /// It is held while they are read.
    last_attempt: Mutex<Instant>,
}

impl Jwks {
    pub(super) fn load(location: &str) -> Result<Self> {
        let agent =
            location.contains("://").then(|| Trust::default().agent(location)).transpose()?;
        let jwks = Self {
            location: location.to_owned(),
            agent,
            keys: RwLock::default(),
            last_attempt: Instant::now().into(),
        };
        *jwks.keys.write() = jwks.read()?;
        Ok(jwks)
    }

    /// The header's algorithm counts only if the key is one for it.
    pub(super) fn key_for(&self, header: &Header) -> Result<(DecodingKey, Algorithm)> {
        let find = || {
            let keys = self.keys.read();
            let mut named = keys.iter().filter(|key| {
                key.common.key_id == header.kid || header.kid.is_none() && keys.len() == 1
            });
            named.next().cloned()
        };
        self.refresh(if find().is_some() { LONGEST_KEPT } else { SHORTEST_KEPT });
        let key = find().ok_or_else(|| denied("names a key that the server doesn't know"))?;
        let is_meant =
            key.common.key_algorithm.is_none_or(|it| it.to_string() == format!("{:?}", header.alg));
        let is_shared =
            matches!(header.alg, Algorithm::HS256 | Algorithm::HS384 | Algorithm::HS512);
        let key = DecodingKey::from_jwk(&key).ok().filter(|_| is_meant && !is_shared);
        Ok((
            key.ok_or_else(|| denied("is signed by an algorithm that its key isn't for"))?,
            header.alg,
        ))
    }

    /// While another call reads them, or if the provider is down, the old keys go on working.
    fn refresh(&self, age: Duration) {
        let Some(mut last_attempt) =
            self.last_attempt.try_lock().filter(|last| last.elapsed() >= age)
        else {
            return;
        };
        match self.read() {
            Ok(keys) => *self.keys.write() = keys,
            Err(error) => tracing::warn!(%error, "the keys of the JWKS stay as they were"),
        }
        *last_attempt = Instant::now();
    }

    fn read(&self) -> Result<Vec<Jwk>> {
        let fails = |kind, cause: &dyn std::fmt::Display| {
            Error::new(kind, format!("can't read the JWKS {}: {cause}", self.location))
        };
        let text = match &self.agent {
            Some(agent) => {
                let request = agent.get(&self.location).config().http_status_as_error(true);
                let response = request.timeout_global(Some(Duration::from_secs(10))).build().call();
                let body = response
                    .and_then(|it| it.into_body().with_config().limit(SET_BYTES).read_to_vec());
                body.map_err(|error| fails(ErrorKind::Unavailable, &error))?
            }
            None => {
                std::fs::read(&self.location).map_err(|error| fails(ErrorKind::NotFound, &error))?
            }
        };
        let text = text.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&text);
        let set: Value = serde_json::from_slice(text)
            .map_err(|error| fails(ErrorKind::InvalidArgument, &error))?;

        // A set may also have keys for encryption, or of kinds that we don't know.
        let keys = set["keys"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|key| serde_json::from_value(key.clone()).ok());
        let is_for_signatures = |key: &Jwk| {
            !matches!(key.algorithm, AlgorithmParameters::OctetKey(_))
                && key
                    .common
                    .public_key_use
                    .as_ref()
                    .is_none_or(|it| *it == PublicKeyUse::Signature)
        };
        let keys = Vec::from_iter(keys.filter(is_for_signatures));
        if keys.is_empty() {
            return Err(fails(ErrorKind::InvalidArgument, &"it has no public key for signatures"));
        }
        Ok(keys)
    }
}
