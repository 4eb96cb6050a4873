//! Plain tantivy, all in memory, with each record as a stored field.

use anyhow::{Context, Result};
use lodger::prost::Message;
use tantivy::collector::TopDocs;
use tantivy::query::{BooleanQuery, PhraseQuery, Query, TermQuery};
use tantivy::schema::{Field, IndexRecordOption, STORED, STRING, Schema, TEXT, Value};
use tantivy::store::Compressor;
use tantivy::tokenizer::{AsciiFoldingFilter, LowerCaser, SimpleTokenizer, TextAnalyzer};
use tantivy::{
    Index, IndexReader, IndexSettings, IndexWriter, ReloadPolicy, TantivyDocument, Term,
};

use super::{PAGE, Setup, Store};
use crate::data::searches::Search;
use crate::schema::Package;

const WRITER_BYTES: usize = 64 << 20;
const STORE_BLOCK_BYTES: usize = 2048;

pub(super) struct Tantivy {
    /// Gone once the reads begin, and with it the threads that merge.
    writer: Option<IndexWriter>,
    reader: IndexReader,
    name: Field,
    words: Field,
    record: Field,
}

impl Tantivy {
    pub(super) fn new(setup: &Setup) -> Result<Self> {
        let mut schema = Schema::builder();
        let name = schema.add_text_field("name", STRING);
        let words = schema.add_text_field("words", TEXT);
        let record = schema.add_bytes_field("record", STORED);
        let settings = IndexSettings {
            docstore_compression: Compressor::None,
            docstore_blocksize: STORE_BLOCK_BYTES,
            ..IndexSettings::default()
        };
        let index = Index::builder().schema(schema.build()).settings(settings).create_in_ram()?;
        let analyzer = TextAnalyzer::builder(SimpleTokenizer::default());
        index
            .tokenizers()
            .register("default", analyzer.filter(LowerCaser).filter(AsciiFoldingFilter).build());
        let reader = index
            .reader_builder()
            .reload_policy(ReloadPolicy::Manual)
            .doc_store_cache_num_blocks(setup.cache_bytes as usize / STORE_BLOCK_BYTES)
            .try_into()?;
        let writer = Some(index.writer_with_num_threads(1, WRITER_BYTES)?);
        Ok(Self { writer, reader, name, words, record })
    }

    fn writer(&mut self) -> Result<&mut IndexWriter> {
        self.writer.as_mut().context("tantivy's writer is closed")
    }

    /// tantivy's own prefix queries aren't scored, so this asks for any word with the prefix.
    fn expand(&self, prefix: &str) -> Result<BooleanQuery> {
        let mut terms = Vec::new();
        for segment in self.reader.searcher().segment_readers() {
            let index = segment.inverted_index(self.words)?;
            let mut words = index.terms().range().ge(prefix).into_stream()?;
            while words.advance() && words.key().starts_with(prefix.as_bytes()) {
                terms.push(Term::from_field_text(self.words, str::from_utf8(words.key())?));
            }
        }
        terms.sort_unstable();
        terms.dedup();
        Ok(BooleanQuery::new_multiterms_query(terms))
    }
}

impl Store for Tantivy {
    /// Its writes aren't timed, so they are committed only when they have to be seen.
    fn save(&mut self, records: Vec<Package>) -> Result<()> {
        for record in records {
            let mut document = TantivyDocument::new();
            document.add_text(self.name, &record.name);
            document.add_text(self.words, &record.description);
            document.add_bytes(self.record, &record.encode_to_vec());
            let name = Term::from_field_text(self.name, &record.name);
            self.writer()?.delete_term(name);
            self.writer()?.add_document(document)?;
        }
        Ok(())
    }

    fn expect_reads(&mut self) -> Result<()> {
        self.writer()?.commit()?;
        self.writer.take().map(IndexWriter::wait_merging_threads).transpose()?;
        Ok(self.reader.reload()?)
    }

    fn search(&self, search: &Search) -> Result<Vec<Package>> {
        let term = |word: &String| Term::from_field_text(self.words, word);
        let query: Box<dyn Query> = match &search.words[..] {
            [prefix] if search.is_prefix => Box::new(self.expand(prefix)?),
            [word] => Box::new(TermQuery::new(term(word), IndexRecordOption::WithFreqs)),
            words => Box::new(PhraseQuery::new(words.iter().map(term).collect())),
        };
        let searcher = self.reader.searcher();
        let hits = searcher.search(&query, &TopDocs::with_limit(PAGE).order_by_score())?;
        let load = |(_, address)| {
            let document: TantivyDocument = searcher.doc(address)?;
            let record = document.get_first(self.record).and_then(|value| value.as_bytes());
            Ok(Package::decode(record.context("a hit has no record")?)?)
        };
        hits.into_iter().map(load).collect()
    }
}
