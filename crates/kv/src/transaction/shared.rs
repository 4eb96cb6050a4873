//! The state that a transaction's reads change through a shared reference.

use std::path::Path;
use std::sync::Arc;

use tempfile::TempDir;

use super::idempotency::Sweep;
use crate::engine::{self, Engine};
use crate::lease::Lessor;
use crate::reservation::Reservations;
use crate::stats::Meter;
use crate::{Options, Result};

/// What all transactions of one database have in common. Each keeps it open.
pub(crate) struct Shared {
    pub(crate) engine: Box<dyn Engine>,
    pub(crate) options: Options,
    pub(crate) lessor: Lessor,
    pub(crate) reservations: Reservations,
    pub(crate) sweep: Sweep,
    pub(crate) meter: Arc<Meter>,
    /// Declared last, so that it is removed after the engine has closed.
    _temporary: Option<TempDir>,
}

impl Shared {
    pub(crate) fn open(
        path: &Path,
        options: Options,
        temporary: Option<TempDir>,
    ) -> Result<Arc<Self>> {
        let _span = tracing::info_span!("open").entered();
        let meter = Arc::<Meter>::default();
        let engine = engine::open(path, &options, Arc::clone(&meter))?;
        let lessor = Lessor::start(options.max_age)?;
        Ok(Arc::new(Self {
            engine,
            options,
            lessor,
            reservations: Reservations::default(),
            sweep: Sweep::default(),
            meter,
            _temporary: temporary,
        }))
    }
}
