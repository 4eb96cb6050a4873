//! Where keys lie, and how values and tokens are encoded. Nothing here knows a schema.

pub(crate) mod envelope;
pub(crate) mod groups;
pub(crate) mod layout;
pub(crate) mod migration;
pub(crate) mod random;
pub(crate) mod spare;
pub(crate) mod tenants;
pub(crate) mod token;
pub(crate) mod version;
