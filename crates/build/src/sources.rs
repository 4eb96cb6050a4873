//! Finds, reads and parses `.proto` files, and points errors at their lines.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use encoding_rs_io::DecodeReaderBytesBuilder;
use lodger_schema::{Declared, Definition, OPTIONS_PROTO, Site};
use prost_reflect::{DescriptorPool, FileDescriptor};
use protox::file::{File, FileResolver, GoogleFileResolver};

use crate::Error;
use crate::lowering::{Refusal, lower};

const MAX_FILE_BYTES: u64 = 16 << 20;

/// protox parses by recursion, and would run out of stack.
pub(crate) const MAX_NESTING: usize = 64;

/// Compiled files, with the text of those that came from disk.
pub(crate) struct Sources {
    pub(crate) pool: DescriptorPool,
    roots: Vec<FileDescriptor>,
    texts: BTreeMap<String, Text>,
}

struct Text {
    path: PathBuf,
    source: String,
}

struct Resolver {
    includes: Vec<PathBuf>,
    texts: Rc<RefCell<BTreeMap<String, Text>>>,
}

impl Sources {
    pub(crate) fn load(
        protos: &[impl AsRef<Path>],
        includes: &[impl AsRef<Path>],
    ) -> Result<Self, Error> {
        let mut includes: Vec<PathBuf> =
            includes.iter().map(|folder| folder.as_ref().to_owned()).collect();
        let names: Vec<String> = protos
            .iter()
            .map(|proto| import_name(proto.as_ref(), &mut includes))
            .collect::<Result<_, _>>()?;

        let texts = Rc::default();
        let mut compiler =
            protox::Compiler::with_file_resolver(Resolver { includes, texts: Rc::clone(&texts) });
        let opened =
            compiler.include_imports(true).include_source_info(true).open_files(&names).map(drop);
        let texts = texts.take();
        opened.map_err(|error| describe(&error, &texts))?;

        // The compiler's own pool has the options, which a `FileDescriptorSet` would lose.
        let pool = compiler.descriptor_pool();
        Ok(Self {
            roots: names.iter().filter_map(|name| pool.get_file_by_name(name)).collect(),
            pool,
            texts,
        })
    }

    pub(crate) fn paths(&self) -> impl Iterator<Item = &Path> {
        self.texts.values().map(|text| text.path.as_path())
    }

    /// Returns the schema of all the files that were asked for, which must have a record type.
    pub(crate) fn whole_schema(&self, declared: &Declared) -> Result<Definition, Error> {
        let schema = self.schema(&self.roots, declared)?;
        if schema.records().is_empty() {
            return Err(self.no_records());
        }
        Ok(schema)
    }

    pub(crate) fn no_records(&self) -> Error {
        let paths = self.roots.iter().filter_map(|file| self.texts.get(file.name()));
        let paths: Vec<String> = paths.map(|text| text.path.display().to_string()).collect();
        Error::new(format!(
            "{}: no message has a primary key, so there are no record types; import \"{}\" and mark a field \
             with [(lodger.primary_key) = true]",
            paths.join(", "),
            OPTIONS_PROTO.0
        ))
    }

    pub(crate) fn schema(
        &self,
        roots: &[FileDescriptor],
        declared: &Declared,
    ) -> Result<Definition, Error> {
        Definition::collect(roots, declared).map_err(|error| self.locate(&error))
    }

    pub(crate) fn locate(&self, error: &lodger_schema::Error) -> Error {
        match error.site.as_ref().and_then(|site| self.line_of(site)) {
            Some((path, line)) => Error::new(format!("{}:{}: {error}", path.display(), line + 1)),
            None => Error::new(error.to_string()),
        }
    }

    /// Returns the file and the line, counted from zero.
    fn line_of(&self, site: &Site) -> Option<(&Path, usize)> {
        let message = self.pool.get_message_by_name(&site.message)?;
        let file = message.parent_file();
        let text = self.texts.get(file.name())?;
        let field = site.field.as_ref().and_then(|name| message.get_field_by_name(name));
        let path = field.as_ref().map_or(message.path(), |field| field.path());

        let locations = &file.file_descriptor_proto().source_code_info.as_ref()?.location;
        let lines = match locations.iter().find(|location| location.path == path)?.span[..] {
            [first, _, last, _] => first as usize..last as usize + 1,
            [only, ..] => only as usize..only as usize + 1,
            [] => return None,
        };
        // An option's value has no locations inside it, so an index is found by its name.
        let quoted = site.index.as_ref().map(|name| format!("\"{name}\""));
        let mut within = text.source.lines().enumerate().take(lines.end).skip(lines.start);
        let named = quoted.and_then(|quoted| {
            within.find(|(_, line)| line.contains("name") && line.contains(&quoted))
        });
        Some((&text.path, named.map_or(lines.start, |(line, _)| line)))
    }
}

/// Returns the name by which `proto` is imported. If no folder in `includes` holds it, its own is added.
fn import_name(proto: &Path, includes: &mut Vec<PathBuf>) -> Result<String, Error> {
    let unreadable =
        |error: io::Error| Error::new(format!("can't read {}: {error}", proto.display()));
    let file_name = proto
        .file_name()
        .filter(|_| !proto.is_dir())
        .ok_or_else(|| unreadable(io::ErrorKind::IsADirectory.into()))?;
    let real = proto.canonicalize().map_err(unreadable)?;
    let folder = proto.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
    let full = folder.canonicalize().map_err(unreadable)?.join(file_name);

    let within = includes
        .iter()
        .find_map(|include| Some(full.strip_prefix(include.canonicalize().ok()?).ok()?.to_owned()));
    let relative = within.unwrap_or_else(|| file_name.into());
    includes.push(folder.to_owned());

    let found = includes.iter().map(|include| include.join(&relative)).find(|path| path.exists());
    if let Some(other) = found.filter(|path| path.canonicalize().is_ok_and(|path| path != real)) {
        let proto = proto.display();
        let other = other.display();
        return Err(Error::new(format!(
            "{proto} is hidden by {other}, which has the same import path"
        )));
    }
    let parts: Option<Vec<&str>> = relative.iter().map(|part| part.to_str()).collect();
    Ok(parts.ok_or_else(|| unreadable(io::Error::other("its name is not Unicode")))?.join("/"))
}

impl FileResolver for Resolver {
    fn open_file(&self, name: &str) -> Result<File, protox::Error> {
        if name == OPTIONS_PROTO.0 {
            return File::from_source(name, OPTIONS_PROTO.1);
        }
        if let Ok(well_known) = GoogleFileResolver::new().open_file(name) {
            return Ok(well_known);
        }
        let path = self.includes.iter().map(|folder| folder.join(name)).find(|path| path.is_file());
        let path = path.ok_or_else(|| protox::Error::file_not_found(name))?;
        let source = read(&path).map_err(|error| {
            protox::Error::new(Error::new(format!("can't read {}: {error}", path.display())))
        })?;
        let source = lower(&source).map_err(|Refusal { line, cause }| {
            protox::Error::new(Error::new(format!("{}:{line}: {cause}", path.display())))
        })?;
        let file = File::from_source(name, &source);
        self.texts.borrow_mut().insert(name.to_owned(), Text { path, source });
        file
    }
}

fn read(path: &Path) -> io::Result<String> {
    let file = std::fs::File::open(path)?;
    if file.metadata()?.len() > MAX_FILE_BYTES {
        return Err(io::Error::other(format!("it is over the limit of {MAX_FILE_BYTES} bytes")));
    }
    let mut source = String::new();
    DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(file)
        .read_to_string(&mut source)?;

    let mut depth: usize = 0;
    for byte in source.bytes() {
        depth = (depth + usize::from(byte == b'{')).saturating_sub(usize::from(byte == b'}'));
        if depth > MAX_NESTING {
            return Err(io::Error::other(format!(
                "its braces are nested more than {MAX_NESTING} deep"
            )));
        }
    }
    Ok(source)
}

fn describe(error: &protox::Error, texts: &BTreeMap<String, Text>) -> Error {
    // protox's `Debug` is the form with `name:line:column:` in front.
    let mut message = format!("{error:?}");
    if let Some((name, text)) = error.file().and_then(|name| texts.get_key_value(name)) {
        message = format!(
            "{}{}",
            text.path.display(),
            message.strip_prefix(name).unwrap_or(&format!(": {message}"))
        );
    }
    Error::new(message)
}
