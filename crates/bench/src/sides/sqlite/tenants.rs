//! Many tenants in SQLite: all in one file, or in a file each.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, ensure};
use parking_lot::Mutex;

use super::packages::{File, Packages, package};
use super::tables::{Statements, Tables};
use super::{connect, create, create_only, tune};
use crate::schema::Package;
use crate::sides::{Indexes, Setup, Store, Tenants};

const OWN: Tables = Tables { indexes: Indexes::TextAndRank, is_clustered: false, is_shared: false };
const SHARED: Tables = Tables { is_shared: true, ..OWN };

/// Each table and index takes a page at least, so small pages suit small tenants.
const OWN_PAGE_BYTES: u32 = 1024;

const LEAST_CACHE_BYTES: u64 = 256 << 10;
const SUBFOLDERS: usize = 256;

pub(crate) struct OneFile(Arc<Mutex<File>>);

impl OneFile {
    pub(crate) fn open(setup: &Setup) -> Result<Self> {
        let db = create_only(setup, &SHARED.definition())?;
        Ok(Self(File::share(db, SHARED, SHARED.statements().into())))
    }
}

impl Tenants for OneFile {
    fn open(&self, tenant: usize) -> Result<Box<dyn Store>> {
        Ok(Box::new(Packages::new(Arc::clone(&self.0), tenant)))
    }

    fn populate(&self, count: usize, records: &[Package]) -> Result<()> {
        let mut tenants = (0..count).zip(records.iter().cycle());
        tenants.try_for_each(|(tenant, record)| {
            Tenants::open(self, tenant)?.save(vec![record.clone()])
        })
    }
}

pub(crate) struct Files {
    setup: Setup,
    /// A file with empty tables. Copying it is faster than creating them.
    template: Vec<u8>,
    sql: Arc<Statements>,
}

impl Files {
    pub(crate) fn new(setup: &Setup, open_at_once: usize) -> Result<Self> {
        let descriptors = 3 * open_at_once as u64 + 64;
        let allowed = rlimit::increase_nofile_limit(descriptors)?;
        ensure!(allowed >= descriptors, "a file per tenant needs {descriptors} open files");
        for subfolder in 0..SUBFOLDERS {
            fs::create_dir(setup.folder.join(subfolder.to_string()))?;
        }
        let path = setup.folder.join("template.sqlite");
        drop(create(&path, OWN_PAGE_BYTES, &OWN.definition())?);
        let template = fs::read(&path)?;
        fs::remove_file(path)?;
        let cache_bytes = (setup.cache_bytes / open_at_once as u64).max(LEAST_CACHE_BYTES);
        Ok(Self {
            setup: Setup { cache_bytes, ..setup.clone() },
            template,
            sql: OWN.statements().into(),
        })
    }

    fn path(&self, tenant: usize) -> PathBuf {
        self.setup.folder.join(format!("{}/{tenant}.sqlite", tenant % SUBFOLDERS))
    }
}

impl Tenants for Files {
    /// Only a new tenant is opened for writing, so its changes are numbered from the start.
    fn open(&self, tenant: usize) -> Result<Box<dyn Store>> {
        let path = self.path(tenant);
        std::io::Write::write_all(&mut fs::File::create_new(&path)?, &self.template)?;
        let db = connect(&path)?;
        tune(&db, &self.setup)?;
        Ok(Box::new(Packages::new(File::share(db, OWN, Arc::clone(&self.sql)), tenant)))
    }

    /// One read needs none of the settings.
    fn visit(&self, tenant: usize, name: &str) -> Result<Option<Package>> {
        let db = connect(&self.path(tenant))?;
        db.prepare(&self.sql.get)?.query((0, name))?.next()?.map(package).transpose()
    }

    fn populate(&self, count: usize, records: &[Package]) -> Result<()> {
        for (first, record) in records.iter().enumerate().take(count) {
            self.open(first)?.save(vec![record.clone()])?;
            let file = fs::read(self.path(first))?;
            for tenant in (first..count).step_by(records.len()).skip(1) {
                fs::write(self.path(tenant), &file)?;
            }
        }
        Ok(())
    }
}
