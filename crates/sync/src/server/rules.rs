//! Who may do what.

use lodger::unstable::sync::{Gate, Proposal};
use lodger::{Access, Error, ErrorKind, RecordStore, Result, TenantPath, Writer};

use super::{Server, User};

type Authorize = Box<dyn Fn(&User, &TenantPath) -> Result<Access> + Send + Sync>;
type Validate = Box<dyn Fn(&User, &mut Writer<'_>, &Proposal) -> Result<()> + Send + Sync>;

pub(super) struct Rules {
    pub(super) authorize: Authorize,
    pub(super) validate: Validate,
    /// By the names of record types.
    pub(super) restricted: Vec<(String, Access)>,
}

/// A user at a store.
pub(super) struct Visit<'a> {
    server: &'a Server,
    user: &'a User,
    access: Access,
    pub(super) store: RecordStore,
}

impl Default for Rules {
    fn default() -> Self {
        let authorize = Box::new(|user: &User, tenant: &TenantPath| Ok(user.own_access(tenant)));
        Self { authorize, validate: Box::new(|_, _, _| Ok(())), restricted: Vec::new() }
    }
}

impl Rules {
    /// A device acts on the kinds of errors, so a hook's own must not pass for the protocol's.
    fn access(&self, user: &User, tenant: &TenantPath) -> Result<Access> {
        (self.authorize)(user, tenant).map_err(|error| match error.kind() {
            ErrorKind::PermissionDenied => error,
            _ => Error::new(ErrorKind::Unavailable, format!("can't authorize a call: {error}")),
        })
    }
}

impl<'a> Visit<'a> {
    pub(super) fn begin(server: &'a Server, user: &'a User, tenant: &str) -> Result<Self> {
        if tenant.len() > 3 * lodger::limits::TENANT_PATH_BYTES {
            return Err(Error::new(ErrorKind::InvalidArgument, "the tenant's path is too long"));
        }
        let tenant: TenantPath = tenant.parse()?;
        let access = server.rules.access(user, &tenant)?;
        Ok(Self {
            server,
            user,
            access,
            store: server.stores.open(&tenant, server.schema.clone())?,
        })
    }
}

impl Gate for Visit<'_> {
    fn subject(&self) -> &str {
        &self.user.subject
    }

    fn access(&self) -> Access {
        self.access
    }

    fn limit(&self, record_type: &str) -> Access {
        let restrictions =
            self.server.rules.restricted.iter().filter(|(name, _)| name == record_type);
        restrictions.fold(Access::Write, |access, (_, most)| access.min(*most))
    }

    /// A user's stores are those under the shortest start of this one's path that they may write.
    fn check_creation(&self) -> Result<()> {
        let denied = |message: String| Err(Error::new(ErrorKind::PermissionDenied, message));
        if self.access < Access::Write {
            return denied("the store doesn't exist, and this user can't create it".to_owned());
        }
        let segments = self.store.path().segments();
        let mut home = self.store.path().clone();
        for start in (1..segments.len()).map(|len| TenantPath::new(&segments[..len])) {
            if self.server.rules.access(self.user, &start)? == Access::Write {
                home = start;
                break;
            }
        }
        let most = self.server.limits.stores_per_user;
        let stores = self
            .server
            .stores
            .tenants_under(&home)
            .take(most)
            .try_fold(0, |count, it| it.map(|_| count + 1))?;
        if stores < most { Ok(()) } else { denied(format!("a user can have {most} stores")) }
    }

    fn validate(&self, tx: &mut Writer<'_>, proposal: &Proposal) -> Result<()> {
        (self.server.rules.validate)(self.user, tx, proposal)
    }
}
