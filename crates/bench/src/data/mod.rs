//! The records of the workloads. Each is a function of its number and its revision, so that every
//! side can make the same ones without keeping them.

mod generator;
pub(crate) mod searches;

use std::path::Path;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use generator::Generator;
use serde_json::{Value, json};

use crate::schema::Package;

/// About as many as Debian has packages.
const GENERATED_RECORDS: usize = 60_000;

const LONG_BYTES: usize = 5000;

pub(crate) struct Data {
    source: Source,
    seed: u64,
    is_long: bool,
}

enum Source {
    Generated(Generator),
    Corpus(Vec<Package>),
}

impl Data {
    pub(crate) fn new(corpus: Option<&Path>, seed: u64, is_long: bool) -> Result<Self> {
        let source = match corpus {
            Some(path) => Source::Corpus(read(path)?),
            None => Source::Generated(Generator::new(seed)),
        };
        Ok(Self { source, seed, is_long })
    }

    /// Returns how many records a store has at the usual size.
    pub(crate) fn usual_count(&self) -> usize {
        let count = match &self.source {
            Source::Generated(_) => GENERATED_RECORDS,
            Source::Corpus(packages) => packages.len(),
        };
        if self.is_long { count / 10 } else { count }
    }

    /// Returns a record as it is after so many edits. An edit changes its version, its sizes and
    /// its description.
    pub(crate) fn record(&self, number: usize, revision: u32) -> Package {
        let mut rng = self.rng(((number as u64) << 24) + u64::from(revision));
        let mut record = self.original(number);
        if revision > 0 {
            let Package { version, size, installed_size, description, .. } =
                self.original(rng.u32(..) as usize);
            record = Package { version, size, installed_size, description, ..record };
        }
        while self.is_long && record.description.len() < LONG_BYTES {
            record.description += ". ";
            match &self.source {
                Source::Generated(generator) => record.description += &generator.sentence(&mut rng),
                Source::Corpus(all) => {
                    record.description += &all[rng.usize(..all.len())].description
                }
            }
        }
        record
    }

    /// Returns a record in its first revision, with a short description.
    pub(crate) fn original(&self, number: usize) -> Package {
        match &self.source {
            Source::Generated(generator) => generator.package(number, self.rng(!(number as u64))),
            Source::Corpus(packages) => {
                let mut package = packages[number % packages.len()].clone();
                if number >= packages.len() {
                    package.name += &format!("~{}", number / packages.len());
                }
                package
            }
        }
    }

    /// Returns random numbers that depend only on the seed and on `stream`.
    pub(crate) fn rng(&self, stream: u64) -> Rng {
        Rng::with_seed(Rng::with_seed(self.seed).u64(..) ^ stream).fork()
    }
}

fn read(path: &Path) -> Result<Vec<Package>> {
    let file = std::fs::read_to_string(path)
        .with_context(|| format!("can't read {} as unpacked JSON lines", path.display()))?;
    let package = |line| package_from_json(&serde_json::from_str(line)?);
    let lines = (1..).zip(file.lines());
    let packages: Vec<_> = lines
        .map(|(at, line)| package(line).with_context(|| format!("line {at}")))
        .collect::<Result<_>>()?;
    ensure!(!packages.is_empty(), "{} has no records", path.display());
    Ok(packages)
}

pub(crate) fn package_to_json(package: &Package) -> Value {
    json!({
        "name": package.name,
        "version": package.version,
        "section": package.section,
        "maintainer": package.maintainer,
        "size": package.size,
        "installed_size": package.installed_size,
        "description": package.description,
        "depends": package.depends,
        "tags": package.tags,
    })
}

pub(crate) fn package_from_json(json: &Value) -> Result<Package> {
    let text = |name: &str| {
        json[name].as_str().map(str::to_owned).with_context(|| format!("it has no {name}"))
    };
    let number = |name: &str| json[name].as_u64().with_context(|| format!("it has no {name}"));
    let list = |name: &str| {
        let elements = json[name].as_array().into_iter().flatten();
        elements.filter_map(Value::as_str).map(str::to_owned).collect()
    };
    Ok(Package {
        name: text("name")?,
        version: text("version")?,
        section: text("section")?,
        maintainer: number("maintainer")?.try_into()?,
        size: number("size")?,
        installed_size: json["installed_size"].as_u64(),
        description: text("description")?,
        depends: list("depends"),
        tags: list("tags"),
    })
}
