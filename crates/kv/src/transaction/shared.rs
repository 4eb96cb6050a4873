//! The engine, and all else that the transactions of one database share.

use std::path::Path;
use std::sync::Arc;

use tempfile::TempDir;

use super::idempotency::Sweep;
use crate::engine::{self, Context, Engine};
use crate::lease::Lessor;
use crate::reservation::Reservations;
use crate::stats::Meter;
use crate::{Options, Result};

/// What all transactions of one database have in common. Each keeps it open.
pub(crate) struct Shared {
    pub(crate) engine: Box<dyn Engine>,
    pub(crate) options: Options,
    pub(crate) lessor: Lessor,
    pub(crate) reservations: Arc<Reservations>,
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
        let context = Context { options, meter: Arc::default(), reservations: Arc::default() };
        let engine = engine::open(path, &context)?;
        let Context { options, meter, reservations } = context;
        let lessor = Lessor::start(options.max_age)?;
        Ok(Arc::new(Self {
            engine,
            options,
            lessor,
            reservations,
            sweep: Sweep::default(),
            meter,
            _temporary: temporary,
        }))
    }
}
