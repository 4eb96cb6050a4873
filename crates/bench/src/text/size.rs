//! Measures how much space a text index takes beside its text.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use lodger_search::Analyzer;
use walkdir::WalkDir;

use super::fts5::Fts5;
use super::ours::Ours;

const DOCUMENT_BYTES: usize = 5000;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A folder of English `.txt`, `.md`, `.rst` or `.pod` files. May be repeated.
    #[arg(long, value_name = "FOLDER", required = true)]
    prose: Vec<PathBuf>,
    /// The most documents to index.
    #[arg(long, default_value_t = 1000)]
    documents: usize,
}

pub(crate) fn run(args: &Args) -> Result<ExitCode> {
    let mut prose = String::new();
    let mut seen = HashSet::new();
    for folder in &args.prose {
        let paragraphs = paragraphs(folder)?.into_iter();
        prose.extend(paragraphs.filter(|paragraph| seen.insert(paragraph.clone())));
    }
    let documents: Vec<_> = cut(&prose).take(args.documents).collect();
    ensure!(!documents.is_empty(), "there is less than {DOCUMENT_BYTES} bytes of prose");

    let english = Analyzer::named("english")?;
    let sides = [
        ("default", Analyzer::default(), "unicode61"),
        ("english", english.clone(), "porter"),
        ("english, stop words", english.with_stop_words()?, "porter"),
    ];
    println!("Bytes for each of {} documents, saved one at a time:", documents.len());
    println!("{:<20} {:>6}   {:<10} {:>6}", "analyzer", "Lodger", "tokenizer", "FTS5");
    for (name, analyzer, tokenizer) in sides {
        fastrand::seed(1);
        let ours = Ours::load(analyzer, &documents, 1)?.payload_bytes()?;
        let fts5 = Fts5::load(tokenizer, &documents, 1)?.payload_bytes()?;
        let count = documents.len() as u64;
        println!("{name:<20} {:>6}   {tokenizer:<10} {:>6}", ours / count, fts5 / count);
    }
    Ok(ExitCode::SUCCESS)
}

/// Returns the paragraphs that are sentences and not code or tables, each as one line.
fn paragraphs(folder: &Path) -> Result<Vec<String>> {
    let mut paragraphs = Vec::new();
    for entry in WalkDir::new(folder).sort_by_file_name() {
        let path = entry?.into_path();
        let extension = path.extension().and_then(|extension| extension.to_str());
        if !matches!(extension, Some("txt" | "md" | "rst" | "pod")) || !path.is_file() {
            continue;
        }
        let bytes =
            std::fs::read(&path).with_context(|| format!("can't read {}", path.display()))?;
        for paragraph in String::from_utf8_lossy(&bytes).split("\n\n") {
            let line = paragraph.split_whitespace().collect::<Vec<_>>().join(" ");
            let plain = line.bytes().filter(|&byte| byte.is_ascii_alphabetic() || byte == b' ');
            if line.len() >= 150 && plain.count() * 100 >= line.len() * 93 {
                paragraphs.push(line + "\n");
            }
        }
    }
    Ok(paragraphs)
}

fn cut(mut prose: &str) -> impl Iterator<Item = String> {
    std::iter::from_fn(move || {
        let length = (DOCUMENT_BYTES..=prose.len()).find(|&at| prose.is_char_boundary(at))?;
        let document;
        (document, prose) = prose.split_at(length);
        Some(document.to_owned())
    })
}
