//! A kind that the application has registered.

use std::sync::Arc;

use super::CompiledKind;
use crate::error::Result;
use crate::indexing::{Audit, Change, IndexKind, Update};

pub(super) struct Custom(pub(super) Arc<dyn IndexKind>);

impl IndexKind for Custom {
    fn prepare<'a>(&self, change: &Change<'a>, update: &mut Update<'a>) -> Result<()> {
        self.0.prepare(change, update)
    }

    fn verify(&self, audit: &mut Audit<'_>) -> Result<()> {
        self.0.verify(audit)
    }

    fn keeps_history(&self) -> bool {
        self.0.keeps_history()
    }
}

impl CompiledKind for Custom {}
