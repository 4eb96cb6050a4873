//! Full-text search whose postings live in a [`Subspace`](lodger_kv::Subspace), and commit with the
//! data that they describe.
//!
//! This crate is a part of `lodger`. Only what that re-exports is a promise to applications.
//!
//! ```
//! use lodger_kv::{Database, Subspace};
//! use lodger_search::{Analyzer, Config, Field, Index, Order, Query};
//!
//! let db = Database::temporary()?;
//! let body = Field { name: "body".into(), weight: 1.0 };
//! let config = Config::new(Analyzer::named("english")?, vec![body]);
//! let index = Index::new(&config, Subspace::new("notes"), 0);
//!
//! let texts = [(0, "Planning the annual budget")];
//! let document = config.analyze(texts)?;
//! if db.try_transact(|tx| index.put(tx, b"n1", false, &document))? {
//!     while db.try_transact(|tx| index.upkeep(tx))? {}
//! }
//!
//! let query = Query::parse("plans budg*");
//! let page = db.try_read(|tx| index.search(tx, &query, Order::Relevance, None, 10))?;
//! assert_eq!(page.hits[0].key, b"n1");
//! let snippet = config.snippet(&query, texts, 80)?;
//! assert_eq!(snippet.to_html(), "<b>Planning</b> the annual <b>budget</b>");
//! # Ok::<(), lodger_search::Error>(())
//! ```

mod analysis;
mod cache;
mod codec;
mod config;
mod document;
mod error;
mod highlight;
mod index;
mod layout;
pub mod limits;
mod matching;
mod order;
mod postings;
mod query;
mod segment;
mod snippet;

pub use analysis::{Analyzer, Token};
pub use cache::Cache;
pub use config::{Config, Field};
pub use document::Document;
pub use error::{Error, ErrorKind, Result};
pub use highlight::Highlight;
pub use index::{After, Erasure, Hit, Hits, Index, Order};
pub use matching::Statistics;
pub use query::{Phrase, Query};
pub use snippet::Snippet;
