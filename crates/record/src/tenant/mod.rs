//! Which tenants there are, and which store each has.

pub(crate) mod directory;
mod ids;
mod path;
pub(crate) mod sweep;

pub use directory::Tenants;
pub(crate) use ids::StoreIds;
pub use path::TenantPath;
