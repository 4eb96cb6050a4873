//! Sharing from a device. Each call goes to the server at once, and fails while the device is offline.

use lodger::unstable::sync::messages::{
    ListSharesRequest, ListSharesResponse, ShareAccess, ShareRequest, ShareResponse, ZoneShare,
};
use lodger::{Access, Result, Share, TenantPath};

use super::Client;
use super::http::Http;
use crate::connect;

impl Client {
    /// Shares a zone of the server's store `tenant` with the user `subject`, or with [`Access::None`] revokes that.
    ///
    /// It takes write access to the whole store. A user can always give up a share of their own.
    pub fn share(
        &self,
        tenant: impl IntoIterator<Item = impl AsRef<str>>,
        zone: &str,
        subject: &str,
        access: Access,
    ) -> Result<()> {
        let tenant = TenantPath::new(tenant);
        let share = ZoneShare {
            tenant: tenant.to_string(),
            zone: zone.to_owned(),
            subject: subject.to_owned(),
            access: ShareAccess::from(access).into(),
        };
        Http::new(self, &tenant)?
            .call::<ShareResponse>(connect::SHARE, &ShareRequest { share: Some(share) })
            .map(drop)
    }

    /// Returns the shares of a store that this user can write.
    pub fn shares(&self, tenant: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Vec<Share>> {
        self.list(Some(TenantPath::new(tenant).to_string()))
    }

    /// Returns the zones that others have shared with this user. To sync those of one tenant, give a
    /// local store to a client with that [`tenant`](Self::tenant) and those [`zones`](Self::zones).
    pub fn shared_with_me(&self) -> Result<Vec<Share>> {
        self.list(None)
    }

    fn list(&self, tenant: Option<String>) -> Result<Vec<Share>> {
        let http = Http::new(self, &TenantPath::default())?;
        let mut shares = Vec::new();
        let mut next = Some(Vec::new());
        while let Some(after) = next {
            let page: ListSharesResponse = http
                .call(connect::LIST_SHARES, &ListSharesRequest { tenant: tenant.clone(), after })?;
            shares.extend(page.shares);
            next = page.next;
        }
        shares.iter().map(Share::try_from).collect()
    }
}
