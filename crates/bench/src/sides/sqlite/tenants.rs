//! Many tenants in SQLite: all in one file, or in a file each.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, ensure};
use parking_lot::Mutex;

use super::packages::{File, Packages, package};
use super::tables::{Statements, Tables};
use super::{connect, create, open_only, tune};
use crate::schema::Package;
use crate::sides::{Indexes, Setup, Store, Tenants};

/// Each table and index takes a page at least, so small pages suit small tenants.
const OWN_PAGE_BYTES: u32 = 1024;

const LEAST_CACHE_BYTES: u64 = 256 << 10;
const SUBFOLDERS: usize = 256;

pub(crate) struct OneFile(Arc<Mutex<File>>);

impl OneFile {
    pub(crate) fn open(setup: &Setup, indexes: Indexes) -> Result<Self> {
        let tables = Tables { indexes, is_clustered: false, is_shared: true };
        let db = open_only(setup, &tables.definition())?;
        Ok(Self(File::resume(db, tables, tables.statements().into())?))
    }
}

impl Tenants for OneFile {
    fn open(&self, tenant: usize) -> Result<Box<dyn Store>> {
        Ok(Box::new(Packages::new(Arc::clone(&self.0), tenant)))
    }

    fn tidy(&self) -> Result<()> {
        self.open(0)?.tidy()
    }
}

pub(crate) struct Files {
    setup: Setup,
    /// A file with empty tables. Copying it is faster than creating them.
    template: Vec<u8>,
    tables: Tables,
    sql: Arc<Statements>,
}

impl Files {
    pub(crate) fn new(setup: &Setup, indexes: Indexes, open_at_once: usize) -> Result<Self> {
        let tables = Tables { indexes, is_clustered: false, is_shared: false };
        let descriptors = 3 * open_at_once as u64 + 64;
        let allowed = rlimit::increase_nofile_limit(descriptors)?;
        ensure!(allowed >= descriptors, "a file per tenant needs {descriptors} open files");
        for subfolder in 0..SUBFOLDERS {
            fs::create_dir_all(setup.folder.join(subfolder.to_string()))?;
        }
        let path = setup.folder.join("template.sqlite");
        drop(create(&path, OWN_PAGE_BYTES, &tables.definition())?);
        let template = fs::read(&path)?;
        fs::remove_file(path)?;
        let cache_bytes = (setup.cache_bytes / open_at_once as u64).max(LEAST_CACHE_BYTES);
        Ok(Self {
            setup: Setup { cache_bytes, ..setup.clone() },
            template,
            tables,
            sql: tables.statements().into(),
        })
    }

    fn path(&self, tenant: usize) -> PathBuf {
        self.setup.folder.join(format!("{}/{tenant}.sqlite", tenant % SUBFOLDERS))
    }
}

impl Tenants for Files {
    fn create(&self, tenant: usize) -> Result<Box<dyn Store>> {
        let path = self.path(tenant);
        std::io::Write::write_all(&mut fs::File::create_new(&path)?, &self.template)?;
        let db = connect(&path)?;
        tune(&db, &self.setup)?;
        Ok(Box::new(Packages::new(File::share(db, self.tables, Arc::clone(&self.sql)), tenant)))
    }

    fn open(&self, tenant: usize) -> Result<Box<dyn Store>> {
        let db = connect(&self.path(tenant))?;
        tune(&db, &self.setup)?;
        Ok(Box::new(Packages::new(File::resume(db, self.tables, Arc::clone(&self.sql))?, tenant)))
    }

    /// One read needs none of the settings.
    fn load_once(&self, tenant: usize, name: &str) -> Result<Option<Package>> {
        let db = connect(&self.path(tenant))?;
        db.prepare(&self.sql.get)?.query((0, name))?.next()?.map(package).transpose()
    }

    fn populate(&self, count: usize, records: &[Package]) -> Result<()> {
        for (first, record) in records.iter().enumerate().take(count) {
            self.create(first)?.save(vec![record.clone()])?;
            let file = fs::read(self.path(first))?;
            for tenant in (first..count).step_by(records.len()).skip(1) {
                fs::write(self.path(tenant), &file)?;
            }
        }
        Ok(())
    }
}
