//! Continuations, which are good only for the store and the request that gave them.

use super::Reader;
use crate::error::Result;
use crate::format::token::Scope;
use crate::kv::tuple::{Pack, Unpack};
use crate::typed::page::{Page, Paging, Stop};

impl Reader<'_> {
    /// Returns where the last page ended. `request` must say all that decides the rows and their order.
    pub(crate) fn last_place<T: for<'a> Unpack<'a>>(
        &self,
        paging: &Paging,
        request: impl Pack,
    ) -> Result<Option<T>> {
        let refusal = "the continuation is damaged, or belongs to another store, query or index; start again without it";
        paging
            .after
            .as_ref()
            .map(|token| self.page_scope(request).open(&token.0, refusal))
            .transpose()
    }

    pub(crate) fn cut_page<T>(
        &self,
        items: Vec<T>,
        stop: Stop,
        request: impl Pack,
        place: impl Pack,
    ) -> Page<T> {
        Page { items, next: Some(self.page_scope(request).seal(place).into()), stop }
    }

    fn page_scope(&self, request: impl Pack) -> Scope {
        let identity = self.exists().then_some(self.state.header.identity);
        Scope::new((self.store.path().segments(), identity, request))
    }
}
