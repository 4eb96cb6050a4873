//! The key with which a store encrypts its continuations.
//!
//! It lies in the store's header, so every process and every copy has it. The cipher is AES-GCM-SIV,
//! which needs no fresh nonce: with a fixed one, it shows only that two tokens are the same.

use aes_gcm_siv::aead::{AeadInOut, KeyInit};
use aes_gcm_siv::{Aes128GcmSiv, Nonce};

use crate::error::{Error, ErrorKind, Result};

/// The first byte of an encrypted token. Its base64 starts with `A`, as that of a plain one does.
const ENCRYPTED: u8 = 2;

/// A token is padded to a multiple of this, so that its length says little about the key in it.
const PADDED_BYTES: usize = 64;
const PADDING_STARTS: u8 = 0x80;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Secret(pub(crate) [u8; 16]);

impl Secret {
    pub(crate) fn random() -> Result<Self> {
        let mut key = [0; 16];
        getrandom::fill(&mut key).map_err(|error| {
            Error::new(ErrorKind::Storage, format!("the system gives no random bytes: {error}"))
        })?;
        Ok(Self(key))
    }

    pub(crate) fn encrypt(self, mut token: Vec<u8>) -> Result<Vec<u8>> {
        token.push(PADDING_STARTS);
        token.resize(token.len().next_multiple_of(PADDED_BYTES), 0);
        let encrypted = self.cipher().encrypt_in_place(&Nonce::default(), &[], &mut token);
        encrypted.map_err(|_| Error::new(ErrorKind::TooLarge, "the continuation is too long"))?;
        token.insert(0, ENCRYPTED);
        Ok(token)
    }

    /// Returns `None` unless this key has encrypted the token, or it is a plain one of format 1. Nobody
    /// can make one of those for a later store, since their checksums rest on its random identity.
    pub(crate) fn decrypt(self, mut token: Vec<u8>) -> Option<Vec<u8>> {
        if token.first() != Some(&ENCRYPTED) {
            return Some(token);
        }
        token.remove(0);
        self.cipher().decrypt_in_place(&Nonce::default(), &[], &mut token).ok()?;
        token.truncate(token.iter().rposition(|&byte| byte == PADDING_STARTS)?);
        Some(token)
    }

    fn cipher(self) -> Aes128GcmSiv {
        Aes128GcmSiv::new(&self.0.into())
    }
}
