//! Plain indexed tables in PostgreSQL, with one prepared statement and one round trip for each call.

use std::cell::RefCell;

use anyhow::Result;
use postgres::{Client, NoTls, Row, Statement};

use super::{PAGE, Store};
use crate::schema::Package;

const TENANT: i32 = 0;

pub(crate) struct Packages {
    client: RefCell<Client>,
    save: Statement,
    get: Statement,
    page: Statement,
}

impl Packages {
    pub(crate) fn open(url: &str) -> Result<Self> {
        let mut client = Client::connect(url, NoTls)?;
        client.batch_execute(
            r#"SET search_path = public;
            CREATE TABLE IF NOT EXISTS packages (
                name text COLLATE "C", version text, section text COLLATE "C", maintainer bigint,
                size bigint, installed_size bigint, description text, depends text[], tags text[],
                tenant int, seq bigserial, PRIMARY KEY (tenant, name));
            CREATE INDEX IF NOT EXISTS by_section ON packages (tenant, section, size DESC, name) INCLUDE (version);
            CREATE INDEX IF NOT EXISTS by_maintainer ON packages (tenant, maintainer);
            CREATE INDEX IF NOT EXISTS by_change ON packages (tenant, seq);
            SET plan_cache_mode = force_generic_plan"#,
        )?;
        let save = client.prepare(
            "INSERT INTO packages VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10) \
             ON CONFLICT (tenant, name) DO UPDATE SET version = $2, section = $3, maintainer = $4, \
             size = $5, installed_size = $6, description = $7, depends = $8, tags = $9, seq = excluded.seq",
        )?;
        let get = client.prepare("SELECT * FROM packages WHERE tenant = $1 AND name = $2")?;
        let page = client.prepare(&format!(
            "SELECT * FROM packages WHERE tenant = $1 AND section = $2 AND size <= $3 \
             ORDER BY size DESC, name LIMIT {PAGE}"
        ))?;
        Ok(Self { client: client.into(), save, get, page })
    }
}

fn package(row: &Row) -> Result<Package> {
    Ok(Package {
        name: row.try_get(0)?,
        version: row.try_get(1)?,
        section: row.try_get(2)?,
        maintainer: row.try_get::<_, i64>(3)? as u32,
        size: row.try_get::<_, i64>(4)? as u64,
        installed_size: row.try_get::<_, Option<i64>>(5)?.map(|size| size as u64),
        description: row.try_get(6)?,
        depends: row.try_get(7)?,
        tags: row.try_get(8)?,
    })
}

impl Store for Packages {
    fn save(&mut self, records: Vec<Package>) -> Result<()> {
        let client = self.client.get_mut();
        let is_batch = records.len() > 1;
        is_batch.then(|| client.batch_execute("BEGIN")).transpose()?;
        for it in &records {
            let maintainer = i64::from(it.maintainer);
            let size = it.size as i64;
            let installed = it.installed_size.map(|size| size as i64);
            client.execute(
                &self.save,
                &[
                    &it.name,
                    &it.version,
                    &it.section,
                    &maintainer,
                    &size,
                    &installed,
                    &it.description,
                    &it.depends,
                    &it.tags,
                    &TENANT,
                ],
            )?;
        }
        is_batch.then(|| client.batch_execute("COMMIT")).transpose()?;
        Ok(())
    }

    fn tidy(&mut self) -> Result<()> {
        Ok(self.client.get_mut().batch_execute("VACUUM ANALYZE packages")?)
    }

    fn get(&self, name: &str) -> Result<Option<Package>> {
        let row = self.client.borrow_mut().query_opt(&self.get, &[&TENANT, &name])?;
        row.as_ref().map(package).transpose()
    }

    fn page(&self, section: &str, size: u64) -> Result<Vec<Package>> {
        let rows =
            self.client.borrow_mut().query(&self.page, &[&TENANT, &section, &(size as i64)])?;
        rows.iter().map(package).collect()
    }
}
