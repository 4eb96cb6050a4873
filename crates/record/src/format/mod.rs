//! Where keys lie, and how values and tokens are encoded. Nothing here knows a schema.

pub(crate) mod agenda;
pub(crate) mod areas;
pub(crate) mod envelope;
pub(crate) mod groups;
pub(crate) mod ids;
pub(crate) mod layout;
pub(crate) mod migration;

pub(crate) mod secret;
pub(crate) mod spare;
pub(crate) mod tenants;
pub(crate) mod token;
pub(crate) mod version;
