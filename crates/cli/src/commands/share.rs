//! `lodger share`: lets another user's devices sync a zone.

use clap::{ArgGroup, Args};
use lodger::Access;
use serde_json::json;

use crate::address::Store;
use crate::failure::Result;
use crate::output::Output;

/// Share a zone with another user, or revoke that, and list the store's shares
#[derive(Args)]
#[command(group = ArgGroup::new("access").requires("subject"), after_help = "Examples:
  lodger share db user/ada holiday grace --write
  lodger share db user/ada
  lodger sync laptop user/ada https://sync.example.com --zone holiday --token-file grace.jwt --schema notes.proto")]
pub(crate) struct Share {
    #[command(flatten)]
    store: Store,

    /// The zone; without it, the shares are only listed
    #[arg(requires = "subject")]
    zone: Option<String>,

    /// The user, as their JWT names them
    #[arg(requires = "access")]
    subject: Option<String>,

    /// Let them pull the zone
    #[arg(long, group = "access")]
    read: bool,

    /// Let them pull and change it
    #[arg(long, group = "access")]
    write: bool,

    /// End the share; the zone then leaves their devices
    #[arg(long, group = "access")]
    revoke: bool,
}

impl Share {
    pub(crate) fn deletion(&self) -> Option<String> {
        let (zone, subject) =
            self.zone.as_ref().zip(self.subject.as_ref()).filter(|_| self.revoke)?;
        Some(format!("Take the zone {zone} from the devices of {subject}?"))
    }

    pub(crate) fn run(self, out: &mut Output) -> Result<()> {
        let store = self.store.open()?;
        if let Some((zone, subject)) = self.zone.zip(self.subject) {
            let access = match (self.read, self.write) {
                (_, true) => Access::Write,
                (true, _) => Access::Read,
                _ => Access::None,
            };
            store.share(&zone, &subject, access)?;
        }
        let shares = store.read(|tx| tx.shares())?;
        let mut list = out.list("shares");
        for share in shares {
            let access = if share.access == Access::Write { "write" } else { "read" };
            list.push(&json!({"zone": share.zone, "subject": share.subject, "access": access}))?;
        }
        list.end(&[]).map(drop)
    }
}
