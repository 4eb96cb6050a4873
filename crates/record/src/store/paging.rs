//! Continuations, which are good only for the store and the request that gave them.

use super::Reader;
use crate::error::{Error, ErrorKind, Result};
use crate::format::secret::Secret;
use crate::format::token::{self, Scope};
use crate::kv::tuple::{Pack, Unpack};
use crate::typed::page::{Continuation, Page, Paging, Stop};

impl Reader<'_> {
    /// Returns where the last page ended. `request` must say all that decides the rows and their order.
    pub(crate) fn last_place<T: for<'a> Unpack<'a>>(
        &self,
        paging: &Paging,
        request: impl Pack,
    ) -> Result<Option<T>> {
        let Some(continuation) = &paging.after else { return Ok(None) };
        let refusal = "the continuation is damaged, or belongs to another store, query or index; start again without it";
        let place = self.decrypt(continuation).and_then(|it| self.page_scope(request).open(&it));
        place.map(Some).ok_or_else(|| Error::new(ErrorKind::InvalidToken, refusal))
    }

    /// Returns the start of that place, which may yet turn out to be another request's.
    pub(crate) fn peek_place<T: for<'a> Unpack<'a>>(&self, after: &Continuation) -> Option<T> {
        Scope::peek(&self.decrypt(after)?)
    }

    pub(crate) fn cut_page<T>(
        &self,
        items: Vec<T>,
        stop: Stop,
        request: impl Pack,
        place: impl Pack,
    ) -> Result<Page<T>> {
        let encrypted = self.secret().encrypt(self.page_scope(request).seal(place))?;
        Ok(Page { items, next: Some(token::encode(&encrypted).into()), stop, facets: Vec::new() })
    }

    fn decrypt(&self, continuation: &Continuation) -> Option<Vec<u8>> {
        self.secret().decrypt(token::decode(continuation.as_str())?)
    }

    /// A store of format 1 gets its secret when it is first opened. If it can't be written to then,
    /// its random identity stands in.
    fn secret(&self) -> Secret {
        let header = &self.state.header;
        header.secret.unwrap_or(Secret(u128::from(header.identity).to_be_bytes()))
    }

    fn page_scope(&self, request: impl Pack) -> Scope {
        let identity = self.exists().then_some(self.state.header.identity);
        Scope::new((self.store.path().segments(), identity, request))
    }
}
